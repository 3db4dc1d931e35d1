// One run: its output, log, prompt, and what changed since the round before. Fetched only while it is open.

import { cardPath, get, path } from "./api.js";
import { h, redraw, toast } from "./dom.js";
import { dollars, duration, number, tokensOf } from "./format.js";

const LONGEST_LOG = 1 << 20;
const DEEPEST = 100;

/** @param {Piece[]} pieces */
function rendered(pieces) {
  /** @type {HTMLElement[]} */
  const open = [h("div", { class: "prose" })];
  for (const piece of pieces) {
    const parent = open[Math.min(open.length, DEEPEST) - 1];
    if (piece.type === "close") open.pop();
    else if (piece.type === "text") parent.append(piece.value);
    else if (piece.type === "link") open.push(parent.appendChild(h("a", { href: piece.value, rel: "noreferrer nofollow", target: "_blank" })));
    else if (piece.type === "numbered") open.push(parent.appendChild(h("ol", { start: piece.value })));
    else open.push(parent.appendChild(document.createElement(piece.value)));
  }
  return open[0];
}

/** @param {RunDetail["changes"]} changes */
function differences(changes) {
  const tags = /** @type {const} */ ({ same: "span", removed: "del", added: "ins" });
  return h("pre", { class: "diff" }, changes.map(({ change, text }) => h(tags[change], {}, text)));
}

/** @param {Run} run */
function summary({ agent, round, executor, started, ended, usage }) {
  const tokens = tokensOf(usage);
  const facts = [
    executor,
    started && ended && duration((Date.parse(ended) - Date.parse(started)) / 1000),
    usage.runs > 1 && `${usage.runs} tries`,
    tokens === null ? "tokens unknown" : `${number(tokens)} tokens`,
    usage.cost_usd === null ? "cost unknown" : dollars(usage.cost_usd),
  ];
  return [h("strong", {}, agent, round > 1 && `, turn ${round}`), h("span", { class: "faint" }, facts.filter(Boolean).join(" · "))];
}

/**
 * @param {CardRef} card
 * @param {boolean} open
 */
export function runPanel(card, open) {
  const [line, tabs, body, log] = [h("summary"), h("div", { class: "tabs" }), h("div"), h("pre", { class: "log", tabindex: 0 })];
  const element = h("details", { class: "panel run", open, toggle: () => load().catch(toast) }, line, tabs, body);
  let [address, version, loaded, chosen, growing, logEnd] = ["", "", "", "", false, ""];
  /** @type {Record<string, HTMLElement | false>} */
  let views = {};

  function show() {
    const names = Object.keys(views).filter((name) => views[name]);
    const current = names.includes(chosen) ? chosen : names[0];
    const choose = (/** @type {string} */ name) => () => {
      chosen = name;
      show();
    };
    redraw(tabs, names.map((name) => h("button", { "data-key": name, "aria-pressed": String(name === current), click: choose(name) }, name)));
    redraw(body, views[current]);
  }

  async function followLog() {
    const from = logEnd;
    /** @type {{text: string, next: number}} */
    const piece = await get(`${address}/log${from && `?from=${from}`}`);
    if (from !== logEnd || !piece.text) return;
    const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    log.textContent = (log.textContent + piece.text).trimStart().slice(-LONGEST_LOG);
    logEnd = String(piece.next);
    if (atEnd) log.scrollTop = log.scrollHeight;
  }

  async function load() {
    if (!element.open || !address) return;
    if (growing || loaded !== version) await followLog();
    if (loaded === version) return;
    const wanted = version;
    /** @type {RunDetail} */
    const detail = await get(address);
    const prompt = h("div", {}, h("h3", {}, "System prompt"), h("pre", {}, detail.system_prompt), h("h3", {}, "Prompt"), h("pre", {}, detail.prompt));
    views = { Output: detail.output !== null && rendered(detail.rendered), Log: log, Changes: detail.changes.length > 0 && differences(detail.changes), Prompt: prompt };
    loaded = wanted;
    show();
  }

  /**
   * @param {Run} run
   * @param {boolean} mayGrow
   */
  function update(run, mayGrow) {
    [address, version, growing] = [cardPath(card) + path`/runs/${run.key}`, `${run.usage.runs} ${run.ended} ${mayGrow}`, mayGrow];
    redraw(line, summary(run));
    return load();
  }

  return { element, update };
}
