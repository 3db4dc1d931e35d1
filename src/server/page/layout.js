// Where a graph's tiles and lines go.

export const TILE = { width: 148, height: 58 };
const [GAP_X, GAP_Y, MARGIN, ARC] = [140, 30, 16, 46];

/** @typedef {{x: number, y: number}} Point */

/**
 * Each tile stands one step right of all that lead to it, lines back to an earlier tile aside.
 * @param {Graph} graph
 */
function ranks({ tiles, lines }) {
  const rank = new Map(tiles.map((tile) => [tile.id, 0]));
  const order = tiles.map((tile) => tile.id);
  for (const id of order) {
    const earlier = lines.filter((line) => line.to === id && order.indexOf(line.from) < order.indexOf(id));
    rank.set(id, Math.max(0, ...earlier.map((line) => (rank.get(line.from) ?? 0) + 1)));
  }
  return rank;
}

/**
 * @param {Graph} graph
 * @param {boolean} inRow A board's columns keep their order.
 */
export function layOut(graph, inRow) {
  const rank = inRow ? new Map(graph.tiles.map((tile, index) => [tile.id, index])) : ranks(graph);
  const step = (/** @type {Line} */ line) => (rank.get(line.to) ?? 0) - (rank.get(line.from) ?? 0);
  const [top, bottom] = [graph.lines.some((it) => step(it) > 1), graph.lines.some((it) => step(it) < 1)].map((arcs) => MARGIN + (arcs ? ARC : 0));
  const stacks = [...new Set(rank.values())].map((at) => graph.tiles.filter((tile) => rank.get(tile.id) === at));
  const rows = Math.max(1, ...stacks.map((stack) => stack.length));
  const gap = inRow ? GAP_X * 0.4 : GAP_X;
  /** @type {Map<string, Point>} */
  const places = new Map(stacks.flatMap((stack) => stack.map((tile, row) => [tile.id, {
    x: MARGIN + (rank.get(tile.id) ?? 0) * (TILE.width + gap),
    y: top + (row + (rows - stack.length) / 2) * (TILE.height + GAP_Y),
  }])));
  const height = top + rows * (TILE.height + GAP_Y) - GAP_Y + bottom;

  /** A line's curve, and the place for its label. One that skips tiles arcs above, and one that goes back, below. */
  function route(/** @type {Line} */ line) {
    const [from, to] = [line.from, line.to].map((id) => places.get(id) ?? { x: 0, y: 0 });
    let points;
    if (step(line) === 1) {
      const [start, end] = [{ x: from.x + TILE.width, y: from.y + TILE.height / 2 }, { x: to.x, y: to.y + TILE.height / 2 }];
      points = [start, { x: start.x + gap / 2, y: start.y }, { x: end.x - gap / 2, y: end.y }, end];
    } else {
      const [edge, y, lean] = step(line) > 1 ? [0, 0, 20] : [TILE.height, height, -20];
      const [start, end] = [{ x: from.x + TILE.width / 2 + lean, y: from.y + edge }, { x: to.x + TILE.width / 2 - lean, y: to.y + edge }];
      points = [start, { x: start.x, y }, { x: end.x, y }, end];
    }
    const [a, b, c, d] = points;
    const middle = { x: (a.x + 3 * b.x + 3 * c.x + d.x) / 8, y: (a.y + 3 * b.y + 3 * c.y + d.y) / 8 };
    return { curve: `M${a.x},${a.y} C${b.x},${b.y} ${c.x},${c.y} ${d.x},${d.y}`, middle };
  }

  return { places, route, height, width: Math.max(0, ...[...places.values()].map((it) => it.x)) + TILE.width + MARGIN };
}
