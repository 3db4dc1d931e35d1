// What needs a person, the most pressing first.

import { cardLink, path, send } from "./api.js";
import { action, h } from "./dom.js";
import { number } from "./format.js";

/** @import { BulkHold, CardStatus, Overview } from "./types.js" */

const MAX_REASON_LENGTH = 240;
const LABELS = { approval: "approval", answer: "question", decision: "held", repair: "failed", release: "held" };

/** @param {CardStatus} card */
const link = (card) => h("a", { href: cardLink(card), "data-key": cardLink(card) }, card.title || "Untitled");

/** @param {CardStatus} card */
function single(card) {
  const label = h("span", { class: `badge ${card.needs === "repair" ? "failed" : "held"}` }, card.needs && LABELS[card.needs]);
  const letters = [...card.reason];
  const reason = letters.length > MAX_REASON_LENGTH
    ? [letters.slice(0, MAX_REASON_LENGTH).join(""), "… ", h("a", { href: cardLink(card), "aria-label": `More on ${card.title}` }, "more")]
    : card.reason;
  return h("li", {}, h("div", { class: "row" }, link(card), label), h("p", { class: "faint" }, reason));
}

/**
 * @param {Overview} all
 * @param {() => void} showMore
 */
export function todoList({ needs_person, needs_person_total, bulk_holds }, showMore) {
  if (!needs_person_total) return h("p", { class: "faint" }, "No card needs a person.");
  const more = (/** @type {number} */ hidden, /** @type {string} */ key) =>
    hidden > 0 && h("button", { class: "quiet", "data-key": `more ${key}`, click: showMore }, `${number(hidden)} more`);

  /** @param {BulkHold} hold */
  function group({ board, reason, total, cards }) {
    const release = () => send("POST", path`/api/boards/${board}/release`, { reason });
    return h("li", {},
      h("div", { class: "row" }, h("strong", {}, `${number(total)} held on ${board}`), action(`Release ${number(total)}`, release, "", `${board} ${reason}`)),
      h("p", { class: "faint" }, reason),
      h("p", { class: "titles" }, cards.map(link), more(total - cards.length, `${board} ${reason}`)));
  }

  const singles = needs_person.filter((card) => card.needs !== "release");
  const hidden = needs_person_total - singles.length - bulk_holds.reduce((all, hold) => all + hold.total, 0);
  return h("ul", { class: "list" }, singles.map(single), hidden > 0 && h("li", {}, more(hidden, "cards")), bulk_holds.map(group));
}
