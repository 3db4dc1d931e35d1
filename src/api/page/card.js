// One card: its text, its actions, and its timeline.

import { cardLink, cardPath, get, newIdempotencyKey, path, send } from "./api.js";
import { action, badge, h, notice, redraw, toast } from "./dom.js";
import { moment } from "./format.js";
import { runPanel } from "./run.js";

/** @import { CardRef, Content, PullRequestStatus, TransitionView, Why } from "./types.js" */
/** @import { View } from "./main.js" */

/** @param {Why} why */
function actions(why) {
  const act = (/** @type {string} */ label, /** @type {string} */ verb, kind = "") =>
    action(label, () => send("POST", `${cardPath(why)}/${verb}`), kind);
  const cancel = act("Cancel", "cancel");
  if (why.awaits_approval) return [act("Approve", "approve", "primary"), act("Deny", "deny"), cancel];
  if (why.state === "held") return [act("Release", "retry", "primary"), cancel];
  if (why.state === "waiting") return [act("Start now", "retry"), cancel];
  if (why.state === "running" || why.state === "queued" || why.state === "writing") return [cancel];
  return why.state === "failed" || why.column === why.transition.column ? [act("Retry", "retry", "primary")] : [];
}

/**
 * @param {Why | Content} card
 * @param {Why | null} why
 */
function heading(card, why) {
  const isWebAddress = /^https?:/.test(card.url ?? "");
  return [
    h("p", { class: "faint" }, h("a", { href: path`/boards/${card.board}` }, card.board), card.column && ` / ${card.column}`,
      card.key && ` · ${card.key}`, isWebAddress && " · ", isWebAddress && h("a", { href: card.url, rel: "noreferrer" }, "Open on its board")),
    h("div", { class: "row title" }, h("h1", {}, card.title), h("div", { class: "buttons" }, why && actions(why))),
    h("p", { class: "meta" }, badge(card.state), card.reason),
    why?.pull_request && pullRequest(why.pull_request),
  ];
}

/** @param {PullRequestStatus} status */
function pullRequest({ number, url, state, branch, checks, reviews }) {
  const link = (/** @type {string} */ label, /** @type {string | null | undefined} */ address) =>
    address && /^https?:/.test(address) ? h("a", { href: address, rel: "noreferrer" }, label) : label;
  return h("div", { class: "panel pull-request" },
    h("p", {}, h("strong", {}, link(`Pull request #${number}`, url)), ` is ${state} `, h("span", { class: "faint" }, branch)),
    ...checks.map((check) => h("p", {}, "Check ", link(check.name, check.url), `: ${check.state}`)),
    ...reviews.map((review) => h("p", {}, `Review by ${review.by}: ${review.verdict.replace("_", " ")}`)));
}

/** @param {Content} content */
function bodyAndComments({ body, comments }) {
  return [
    h("p", { class: body ? "text" : "faint" }, body || "This card has no details."),
    ...comments.map(({ by, text }) => h("div", { class: "comment" }, by && h("strong", {}, by), h("p", { class: "text" }, text))),
  ];
}

/**
 * @param {CardRef} card
 * @returns {View}
 */
export function cardView(card) {
  const head = h("div");
  const details = h("div");
  const timeline = h("ol", { class: "timeline" });
  /** @type {Map<string, ReturnType<typeof runPanel>>} */
  const panels = new Map();
  /** @type {Content | null} */
  let content = null;
  /** The state that the card had when its content was last read. */
  let readAt = "";
  let commentKey = newIdempotencyKey();

  const text = h("textarea", { rows: 3, required: true, "aria-label": "Comment", placeholder: "Feedback, or the reply to a question" });
  text.addEventListener("input", () => (commentKey = newIdempotencyKey()));
  const post = h("button", {}, "Comment");
  async function submit(/** @type {SubmitEvent} */ event) {
    event.preventDefault();
    post.disabled = true;
    try {
      card = await send("POST", `${cardPath(card)}/comments`, { text: text.value }, commentKey);
      text.value = "";
      readAt = "";
      element.dispatchEvent(new Event("outdated"));
    } catch (error) {
      toast(error);
    }
    post.disabled = false;
  }
  const element = h("div", { class: "page" }, head, h("div", { class: "split" },
    h("section", {}, h("h2", {}, "Timeline"), timeline),
    h("section", {}, h("h2", {}, "On the card"), h("div", { class: "panel" }, details, h("form", { submit }, text, post)))));

  /** Each step's element is made once, so that what a person has opened or selected is kept. */
  function drawStep(/** @type {TransitionView} */ step, /** @type {boolean} */ latest) {
    const key = step.began;
    const item = [...timeline.children].find((child) => child.getAttribute("data-step") === key) ?? timeline.appendChild(h("li", { "data-step": key }, h("div")));
    redraw(/** @type {HTMLElement} */ (item.firstChild),
      h("div", { class: "row" }, h("span", { class: "meta" }, h("strong", {}, step.column), badge(step.state)), h("span", { class: "faint" }, moment(step.began))),
      ["failed", "cancelled"].includes(step.state) && h("p", { class: "faint" }, step.reason));
    return step.runs.filter((run) => run.started).map((run, index, runs) => {
      const panel = panels.get(run.key) ?? runPanel(card, latest && index === runs.length - 1);
      if (!panels.has(run.key)) item.append(panel.element);
      panels.set(run.key, panel);
      return panel.update(run, latest && !run.ended);
    });
  }

  /** A card that had no id is found again by its title once it has changed. */
  async function readContent() {
    const byTitle = (/** @type {Error} */ error) =>
      card.id.startsWith("~") && content ? get(path`/api/cards/${content.title}/content`) : Promise.reject(error);
    /** @type {Content} */
    const read = await get(`${cardPath(card)}/content`).catch(byTitle);
    if (read.id !== card.id) element.dispatchEvent(new Event("outdated"));
    if (JSON.stringify([read.body, read.comments]) !== JSON.stringify([content?.body, content?.comments])) redraw(details, bodyAndComments(read));
    card = read;
    content = read;
    history.replaceState(null, "", cardLink(card));
  }

  async function refresh() {
    /** @type {Why | null} Null for a card that has never reached a route. */
    const why = await get(cardPath(card)).catch(() => null);
    // On a hosted board a read costs requests, so it waits for a change of state.
    const now = `${why?.state} ${why?.transition.began}`;
    if (!content?.url || readAt !== now) await readContent().catch((error) => redraw(details, notice(error.message)));
    readAt = now;
    const shown = why ?? content;
    if (shown) {
      redraw(head, heading(shown, why));
      document.title = `${shown.title} · kanbridge`;
    }
    const steps = why ? [...why.history, why.transition] : [];
    await Promise.all(steps.flatMap((step) => drawStep(step, step === why?.transition)));
  }

  return { title: "Card", element, refresh, concerns: (news) => news.board === card.board && (news.type === "board" || news.id === card.id) };
}
