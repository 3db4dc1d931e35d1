// Columns and teams as tiles and lines, highlighted where work is under way. A click on any of them edits it.

import { get } from "./api.js";
import { labelLines, sentence } from "./connection.js";
import { action, h, redraw, svg } from "./dom.js";
import { askForAgent, askForLine, askForTeam, askToChangeAgent, askToChangeLine, askToGiveColumn, connect, isInLoop, undoBar } from "./edits.js";
import { TILE, layOut } from "./layout.js";

/** @import { Flow, Graph, Line, Tile } from "./types.js" */
/** @import { View } from "./main.js" */

/** A board's event can come before the daemon has read its new columns, so the view goes on looking for this long. */
const FOLLOW_BOARD_MS = 10_000;

/** True while a line is being drawn. */
let drawing = false;
/** @type {Flow} */
let flow = { boards: [], teams: [], agents: [] };

/**
 * @template {HTMLElement} E
 * @param {E} element
 * @param {import("./layout.js").Point} [at]
 */
function placed(element, at) {
  Object.assign(element.style, { left: `${at?.x}px`, top: `${at?.y}px` });
  return element;
}

/**
 * The dot from which a line is drawn to another tile.
 * @param {Graph} team
 * @param {Tile} tile
 * @param {SVGPathElement} sketch
 * @param {import("./layout.js").Point} at
 */
function port(team, tile, sketch, at) {
  const pointerdown = (/** @type {PointerEvent} */ event) => {
    event.preventDefault();
    dot.setPointerCapture(event.pointerId);
    drawing = true;
  };
  const pointermove = (/** @type {PointerEvent} */ event) => {
    const canvas = sketch.ownerSVGElement?.getBoundingClientRect();
    if (drawing && canvas) sketch.setAttribute("d", `M${at.x + TILE.width},${at.y + TILE.height / 2} L${event.clientX - canvas.x},${event.clientY - canvas.y}`);
  };
  const pointerup = (/** @type {PointerEvent} */ event) => {
    const under = document.elementFromPoint(event.clientX, event.clientY);
    const to = dot.closest("section")?.contains(under) && under?.closest("[data-agent]")?.getAttribute("data-agent");
    if (drawing && to && to !== tile.id) connect(team, flow.agents, tile.id, to);
  };
  const lostpointercapture = () => {
    drawing = false;
    sketch.removeAttribute("d");
  };
  const dot = h("span", { class: "port", title: "Drag to another agent", pointerdown, pointermove, pointerup, lostpointercapture });
  return dot;
}

/**
 * @param {Graph} graph
 * @param {Line} line
 */
function label(graph, line) {
  const { from, to, keys } = line;
  if (!keys) return h("span", { class: "label", title: line.label }, line.label);
  const lines = labelLines(keys);
  const attributes = {
    class: "label",
    title: sentence(from, to, keys, isInLoop(graph, from, to)),
    "aria-label": `${from} → ${to}: ${lines.join(" ")}`,
    "data-key": `line ${graph.name} ${from} ${to}`,
    click: () => askToChangeLine(graph, line, flow.agents),
  };
  return h("button", attributes, lines.map((text) => h("span", {}, `${text} `)));
}

/**
 * @param {Graph} graph
 * @param {boolean} isTeam
 */
function canvas(graph, isTeam) {
  const { places, routes, width, height } = layOut(graph, !isTeam);
  const sketch = svg("path", { class: "line lit" });
  const curves = routes.map(({ line, curve }) => svg("path", { class: line.lit ? "line lit" : "line", d: curve, "marker-end": "url(#arrow)" }));
  const labels = routes.filter(({ line }) => line.label).map(({ line, middle }) => placed(label(graph, line), middle));
  const tiles = graph.tiles.map((tile) => {
    const at = places.get(tile.id) ?? { x: 0, y: 0 };
    const load = [tile.running && (isTeam ? "running" : `${tile.running} running`), tile.waiting && `${tile.waiting} waiting`];
    const edit = async () => (isTeam ? askToChangeAgent(tile.id) : askToGiveColumn(graph, tile, flow));
    const button = action("", edit, "face", `tile ${isTeam} ${graph.name} ${tile.id}`);
    const detail = [tile.detail, tile.gives_result && (tile.detail ? "result" : "gives the result")].filter(Boolean).join(" · ");
    button.append(h("strong", {}, tile.name), " ", h("span", { class: "faint" }, detail));
    return placed(h("div", { class: `tile ${tile.running ? "lit" : ""} ${tile.gives_result ? "gives-result" : ""}`, title: tile.name, "data-agent": isTeam && tile.id },
      button,
      load.some(Boolean) && h("span", { class: `badge ${tile.running ? "running" : "waiting"}` }, load.filter(Boolean).join(", ")),
      isTeam && port(graph, tile, sketch, at)), at);
  });
  return h("div", { class: "canvas", "data-key": `canvas ${isTeam} ${graph.name}` }, svg("svg", { width, height, "aria-hidden": "true" }, curves, sketch), tiles, labels);
}

/** @param {Graph} team */
function teamPanel(team) {
  const others = flow.agents.filter((agent) => team.tiles.every((tile) => tile.id !== agent));
  const givers = team.tiles.filter((tile) => tile.gives_result).map((tile) => tile.name);
  return h("section", { class: "panel", "aria-label": team.name },
    h("div", { class: "row" }, h("h2", {}, team.name, h("span", { class: "faint count" }, "team")),
      h("button", { "data-key": `connect ${team.name}`, click: () => askForLine(team, flow.agents) }, "Add a connection")),
    givers.length > 0 && h("p", { class: "faint" }, `The card gets the last answer of ${new Intl.ListFormat("en").format(givers)}.`),
    canvas(team, true),
    others.length > 0 && h("div", { class: "tray faint" }, "Drag a dot to an agent to add it:", others.map((agent) => h("span", { "data-agent": agent }, agent))));
}

/** @param {Graph} board */
const boardPanel = (board) => h("section", { class: "panel" }, h("h2", {}, board.name, h("span", { class: "faint count" }, "board")), canvas(board, false));

const agentsPanel = () => h("section", { class: "panel", "aria-label": "Agents" }, h("h2", {}, "Agents"),
  h("div", { class: "tray" }, flow.agents.map((agent) => action(agent, () => askToChangeAgent(agent), "", `agent ${agent}`))));

/** @returns {View} */
export function flowView() {
  const content = h("div", { class: "stack" });
  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" }, svg("path", { d: "M0,0 L8,4 L0,8z" }));
  const buttons = h("div", { class: "buttons" }, h("button", { click: askForAgent }, "New agent"), h("button", { click: () => askForTeam(flow.agents) }, "New team"));
  const element = h("div", { class: "page" }, h("div", { class: "row title" }, h("h1", {}, "Flow"), buttons), undoBar, content,
    svg("svg", { width: 0, height: 0, "aria-hidden": "true" }, arrow));
  let boardChangedAt = 0;
  async function refresh() {
    flow = await get("/api/flow");
    if (drawing) return true;
    redraw(content, flow.boards.map(boardPanel), flow.teams.map(teamPanel), agentsPanel());
    return Date.now() - boardChangedAt < FOLLOW_BOARD_MS;
  }
  /** @type {View["concerns"]} */
  function concerns(news) {
    if (news.type === "board") boardChangedAt = Date.now();
    return news.type !== "log";
  }
  return { title: "Flow", element, refresh, concerns };
}
