// Where a graph's tiles and lines go.

/** @import { Graph, Line } from "./types.js" */

export const TILE = { width: 148, height: 58 };
const GAP_X = 190;
const GAP_Y = 44;
const MARGIN = 20;
/** The room for a line that runs above or below the tiles, with its label. */
const LANE = { ofTeam: 60, ofBoard: 28 };
const LABEL_HEIGHT = 54;
const CORNER = 8;

/** @typedef {{x: number, y: number}} Point */

/**
 * Puts each tile one step to the right of all tiles that lead to it. Lines back to an earlier tile do not count.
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
 * A path through the points, with round corners.
 * @param {Point[]} points
 */
function rounded(points) {
  const toward = (/** @type {Point} */ from, /** @type {Point} */ to) => `${from.x + Math.sign(to.x - from.x) * CORNER},${from.y + Math.sign(to.y - from.y) * CORNER}`;
  const steps = points.map((point, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return `${before ? "L" : "M"}${point.x},${point.y}`;
    return `L${toward(point, before)} Q${point.x},${point.y} ${toward(point, after)}`;
  });
  return steps.join(" ");
}

/**
 * Lines keep to the gaps between the stacks of tiles, and to lanes of their own above and below them. So none runs
 * behind a tile.
 * @param {Graph} graph
 * @param {boolean} inRow A board's columns keep their order.
 */
export function layOut(graph, inRow) {
  const rank = inRow ? new Map(graph.tiles.map((tile, index) => [tile.id, index])) : ranks(graph);
  const step = (/** @type {Line} */ line) => (rank.get(line.to) ?? 0) - (rank.get(line.from) ?? 0);
  const shortestFirst = [...graph.lines].sort((a, b) => Math.abs(step(a)) - Math.abs(step(b)));
  const skipping = shortestFirst.filter((line) => step(line) > 1);
  const returning = shortestFirst.filter((line) => step(line) < 1);
  const lane = inRow ? LANE.ofBoard : LANE.ofTeam;
  const hasLabelInGap = graph.lines.some((line) => step(line) === 1 && line.label);
  const gap = hasLabelInGap ? GAP_X : GAP_X * 0.27;
  const stacks = [...new Set(rank.values())].map((at) => graph.tiles.filter((tile) => rank.get(tile.id) === at));
  const rows = Math.max(1, ...stacks.map((stack) => stack.length));
  const top = MARGIN + skipping.length * lane;
  const bottom = top + rows * (TILE.height + GAP_Y) - GAP_Y;
  /** @type {Map<string, Point>} */
  const places = new Map(stacks.flatMap((stack) => stack.map((tile, row) => [tile.id, {
    x: MARGIN + (rank.get(tile.id) ?? 0) * (TILE.width + gap),
    y: top + (row + (rows - stack.length) / 2) * (TILE.height + GAP_Y),
  }])));
  const placeOf = (/** @type {string} */ id) => places.get(id) ?? { x: 0, y: 0 };

  /**
   * The points from a tile to the lane at `y`: straight if no tile is in the way, and otherwise through the gap.
   * @param {string} id
   * @param {number} y
   * @param {number} side 1 for the right of the tile, and -1 for the left.
   * @param {number} order The lane's index, which keeps lines of one tile apart.
   */
  function wayToLane(id, y, side, order) {
    const at = placeOf(id);
    const centre = at.x + TILE.width / 2;
    const isBlocked = [...places.values()].some((other) => other.x === at.x && Math.sign(other.y - at.y) === Math.sign(y - at.y));
    if (!isBlocked) {
      const x = centre + side * (20 + (order % 5) * 9);
      return [{ x, y: y < at.y ? at.y : at.y + TILE.height }, { x, y }];
    }
    const edge = { x: centre + (side * TILE.width) / 2, y: at.y + TILE.height / 2 + Math.sign(y - at.y) * 16 };
    const x = edge.x + side * (10 + (order % 3) * 4);
    return [edge, { x, y: edge.y }, { x, y }];
  }

  /** @type {Point[]} */
  const labels = [];
  /** A line's path, and the place for its label. */
  function route(/** @type {Line} */ line) {
    if (step(line) === 1) {
      const start = { x: placeOf(line.from).x + TILE.width, y: placeOf(line.from).y + TILE.height / 2 };
      const end = { x: placeOf(line.to).x, y: placeOf(line.to).y + TILE.height / 2 };
      const middle = { x: start.x + gap / 2, y: (start.y + end.y) / 2 };
      const height = inRow ? LANE.ofBoard : LABEL_HEIGHT;
      while (line.label && labels.some((other) => other.x === middle.x && Math.abs(other.y - middle.y) < height - 6)) middle.y += 6;
      if (line.label) labels.push(middle);
      const curve = `M${start.x},${start.y} C${middle.x},${start.y} ${middle.x - 40},${middle.y} ${middle.x},${middle.y} S${middle.x},${end.y} ${end.x},${end.y}`;
      const plain = `M${start.x},${start.y} C${middle.x},${start.y} ${middle.x},${end.y} ${end.x},${end.y}`;
      return { line, curve: middle.y === (start.y + end.y) / 2 ? plain : curve, middle };
    }
    const isAbove = step(line) > 1;
    const order = (isAbove ? skipping : returning).indexOf(line);
    const y = isAbove ? top - (order + 0.7) * lane : bottom + (order + 0.7) * lane;
    const out = wayToLane(line.from, y, 1, order);
    const back = wayToLane(line.to, y, -1, order).reverse();
    return { line, curve: rounded([...out, ...back]), middle: { x: (out[out.length - 1].x + back[0].x) / 2, y } };
  }

  const routes = graph.lines.map(route);
  const height = Math.max(bottom + returning.length * lane, ...labels.map((label) => label.y + LABEL_HEIGHT / 2)) + MARGIN;
  return { places, routes, height, width: Math.max(0, ...[...places.values()].map((place) => place.x)) + TILE.width + 2 * MARGIN };
}
