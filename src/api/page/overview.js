// All boards at a glance.

import { get, path, send } from "./api.js";
import { action, h, notice, redraw, table } from "./dom.js";
import { dollars, duration, moment, number, sum, tokensOf } from "./format.js";
import { todoList } from "./todo.js";

/** @import { BoardOverview, CardState, Overview } from "./types.js" */
/** @import { Child } from "./dom.js" */
/** @import { View } from "./main.js" */

const FIRST_LIMIT = 8;

/**
 * @param {string} title
 * @param {...(Child | Child[])} content
 */
const panel = (title, ...content) => h("section", { class: "panel" }, h("h2", {}, title), ...content);

/** @param {string} text */
const empty = (text) => h("p", { class: "faint" }, text);

/** @param {Overview} all */
function figures({ boards, hours, needs_person_total }) {
  /** @param {CardState[]} states */
  const cards = (...states) => sum(boards.flatMap((board) => states.map((state) => board.cards[state] ?? 0))) ?? 0;
  const shown = [
    ["Running", number(cards("running", "writing"))],
    ["In the queue", number(cards("queued", "waiting"))],
    ["Need a person", number(needs_person_total)],
    ["Attempts in 24 hours", number(sum(hours.map((hour) => hour.runs)))],
    ["Cost in 24 hours", dollars(sum(hours.map((hour) => hour.cost_usd)))],
  ];
  return h("dl", { class: "stats" }, shown.map(([name, value]) => h("div", { class: "panel" }, h("dt", {}, name), h("dd", {}, value))));
}

/** @param {BoardOverview} board */
function health({ name, kind, error, problems, rate, cards }) {
  const counts = Object.entries(cards).map(([state, count]) => `${number(count)} ${state}`).join(" · ");
  return h("li", {},
    h("div", { class: "row" },
      h("a", { href: path`/boards/${name}`, "data-key": name }, name),
      h("span", { class: `badge ${error ? "failed" : "done"}` }, error ? "down" : "up")),
    h("p", { class: "faint" }, kind, counts && ` · ${counts}`),
    rate && h("label", { class: "faint rate" }, h("progress", { value: rate.used, max: rate.limit }),
      `${number(rate.used)} of ${number(rate.limit)} requests in ${duration(rate.window_seconds)}`),
    [error, ...problems].map(notice));
}

/** @param {Overview["hours"]} hours */
function chart(hours) {
  const inDollars = hours.some((hour) => hour.cost_usd);
  const values = hours.map((hour) => (inDollars ? hour.cost_usd : hour.runs) ?? 0);
  const most = Math.max(...values);
  const format = inDollars ? dollars : (/** @type {number} */ attempts) => `${number(attempts)} attempts`;
  const bars = values.map((value, index) => {
    const bar = h("div", { title: `${moment(hours[index].start)}: ${format(value)}` });
    bar.style.height = `${most ? (100 * value) / most : 0}%`;
    return bar;
  });
  const caption = `Per hour, at most ${format(most)}`;
  return [
    h("div", { class: "chart", role: "img", "aria-label": caption }, bars),
    h("div", { class: "row faint axis" }, h("span", {}, "24 hours ago"), h("span", {}, caption), h("span", {}, "now")),
  ];
}

/**
 * @param {Overview} all
 * @param {() => void} showMore
 */
function page(all, showMore) {
  /** @param {string} board */
  const on = (board) => (all.boards.length > 1 ? ` · ${board}` : "");
  const stages = all.stages.map(({ board, column, done, failed, waited_seconds, worked_seconds }) =>
    [column + on(board), number(done), number(failed), duration(waited_seconds / (done + failed)), duration(worked_seconds / (done + failed))]);
  const usage = all.usage.map((row) => [row.agent + on(row.board), number(row.runs), number(tokensOf(row)), dollars(row.cost_usd) + (row.estimated_usd ? " (estimate)" : "")]);
  return [
    h("div", { class: "row title" }, h("h1", {}, "Overview"),
      action(all.paused ? "Resume" : "Pause", () => send("POST", all.paused ? "/api/resume" : "/api/pause"), "", "pause")),
    notice(all.paused && "Paused: nothing new starts."),
    ...all.paused_executors.map(({ name, reason }) => notice(`Executor ${name} is paused: ${reason}`)),
    figures(all),
    h("div", { class: "panels" },
      panel("Needs a person", todoList(all, showMore)),
      panel("Boards", h("ul", { class: "list" }, all.boards.map(health))),
      panel("Time per stage", stages.length ? table(["Column", "Done", "Failed", "Mean wait", "Mean work"], stages) : empty("No stage has ended yet.")),
      panel("Spending", chart(all.hours), usage.length > 0 && table(["Agent", "Attempts", "Tokens", "Cost"], usage))),
  ];
}

/** @returns {View} */
export function overview() {
  const element = h("div", { class: "page" });
  let limit = FIRST_LIMIT;
  const showMore = () => {
    limit *= 4;
    element.dispatchEvent(new Event("outdated"));
  };
  return {
    title: "Overview",
    element,
    concerns: (news) => news.type !== "log",
    refresh: async () => redraw(element, page(await get(`/api/overview?limit=${limit}`), showMore)),
  };
}
