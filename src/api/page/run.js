// One run: its output, log, prompt, and what changed since the round before. Fetched only while it is open.

import { cardPath, get, path } from "./api.js";
import { h, redraw, toast } from "./dom.js";
import { dollars, duration, number, tokensOf } from "./format.js";
import { prose } from "./prose.js";

/** @import { CardRef, LogPiece, RunDetail, RunView } from "./types.js" */

const MAX_LOG_LENGTH = 1 << 20;

/** @param {RunDetail["changes"]} changes */
function differences(changes) {
  const tags = /** @type {const} */ ({ same: "span", removed: "del", added: "ins" });
  return h("pre", { class: "diff", tabindex: 0 }, changes.map(({ change, text }) => h(tags[change], {}, text)));
}

/** @param {RunView} run */
function summary({ agent, round, executor, started, ended, usage }) {
  const tokens = tokensOf(usage);
  const facts = [
    executor,
    started && ended && duration((Date.parse(ended) - Date.parse(started)) / 1000),
    usage.runs > 1 && `${usage.runs} attempts`,
    tokens === null ? "tokens unknown" : `${number(tokens)} tokens`,
    usage.cost_usd === null ? "cost unknown" : dollars(usage.cost_usd) + (usage.estimated_usd ? " (estimate)" : ""),
  ];
  return [h("strong", {}, agent, round > 1 && `, round ${round}`), h("span", { class: "faint" }, facts.filter(Boolean).join(" · "))];
}

/**
 * @param {CardRef} card
 * @param {boolean} open
 */
export function runPanel(card, open) {
  const line = h("summary");
  const tabs = h("div", { class: "tabs" });
  const body = h("div");
  const log = h("pre", { class: "log", tabindex: 0 });
  const element = h("details", { class: "panel run", open, toggle: () => load().catch(toast) }, line, tabs, body);
  let address = "";
  /** Changes whenever the run's details have to be fetched again. */
  let version = "";
  let loadedVersion = "";
  let chosenTab = "";
  let growing = false;
  let logEnd = "";
  /** @type {Record<string, HTMLElement | false>} */
  let views = {};

  function show() {
    const names = Object.keys(views).filter((name) => views[name]);
    const current = names.includes(chosenTab) ? chosenTab : names[0];
    const choose = (/** @type {string} */ name) => () => {
      chosenTab = name;
      show();
    };
    redraw(tabs, names.map((name) => h("button", { "data-key": name, "aria-pressed": String(name === current), click: choose(name) }, name)));
    redraw(body, views[current]);
  }

  async function followLog() {
    const from = logEnd;
    /** @type {LogPiece} */
    const piece = await get(`${address}/log${from && `?from=${from}`}`);
    if (from !== logEnd || !piece.text) return;
    const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    log.textContent = (log.textContent + piece.text).trimStart().slice(-MAX_LOG_LENGTH);
    logEnd = String(piece.next);
    if (atEnd) log.scrollTop = log.scrollHeight;
  }

  async function load() {
    if (!element.open || !address) return;
    if (growing || loadedVersion !== version) await followLog();
    if (loadedVersion === version) return;
    const wanted = version;
    /** @type {RunDetail} */
    const detail = await get(address);
    const prompt = h("div", {}, h("h3", {}, "System prompt"), h("pre", { tabindex: 0 }, detail.system_prompt), h("h3", {}, "Prompt"), h("pre", { tabindex: 0 }, detail.prompt));
    views = { Output: detail.output !== null && prose(detail.rendered), Log: log, Changes: detail.changes.length > 0 && differences(detail.changes), Prompt: prompt };
    loadedVersion = wanted;
    show();
  }

  /**
   * @param {RunView} run
   * @param {boolean} mayGrow
   */
  function update(run, mayGrow) {
    address = cardPath(card) + path`/runs/${run.key}`;
    version = `${run.usage.runs} ${run.ended} ${mayGrow}`;
    growing = mayGrow;
    redraw(line, summary(run));
    return load();
  }

  return { element, update };
}
