// Markdown that the daemon has parsed, as elements.

import { h } from "./dom.js";

/** @import { Piece } from "./types.js" */

const MAX_NESTING = 100;

/** @param {Piece[]} pieces */
export function prose(pieces) {
  /** @type {HTMLElement[]} */
  const open = [h("div", { class: "prose" })];
  for (const piece of pieces) {
    const parent = open[Math.min(open.length, MAX_NESTING) - 1];
    if (piece.type === "close") open.pop();
    else if (piece.type === "text") parent.append(piece.value);
    else if (piece.type === "link") open.push(parent.appendChild(h("a", { href: piece.value, rel: "noreferrer nofollow", target: "_blank" })));
    else if (piece.type === "numbered") open.push(parent.appendChild(h("ol", { start: piece.value })));
    else open.push(parent.appendChild(document.createElement(piece.value)));
  }
  for (const list of open[0].querySelectorAll("ol")) {
    // Numbers stand in the list's padding, so it must fit the longest.
    list.style.paddingLeft = `${String(list.start + list.children.length - 1).length + 2}ch`;
  }
  // A text may start at any level of heading, or skip some. Screen readers need them to go down one at a time.
  /** @type {string[]} */
  let outer = [];
  for (const heading of open[0].querySelectorAll("h3, h4, h5, h6")) {
    outer = [...outer.filter((tag) => tag < heading.tagName), heading.tagName];
    heading.setAttribute("aria-level", String(2 + outer.length));
  }
  // It can scroll, so the keyboard must reach it.
  for (const block of open[0].querySelectorAll("pre")) block.tabIndex = 0;
  return open[0];
}
