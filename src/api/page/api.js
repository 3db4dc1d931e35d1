// The daemon's API.

/** @import { CardRef, Done } from "./types.js" */

const WRITE_KEY = "kanbridge.write";
const MAX_KEEPALIVE_LENGTH = 1000;

/** The sign-in link puts the write key in the fragment. */
export function keepWriteKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("write");
  if (key) {
    localStorage.setItem(WRITE_KEY, key);
    history.replaceState(null, "", location.pathname);
  }
}

/**
 * A path whose values are escaped.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** @param {CardRef} card */
export const cardPath = ({ board, id }) => path`/api/cards/${`${board}/${id}`}`;

/** @param {CardRef} card */
export const cardLink = ({ board, id }) => path`/boards/${board}/cards/${id}`;

/** @param {Response} response */
async function answer(response) {
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** A redraw between a press and its release would lose the click, so answers wait for the release. */
let released = Promise.resolve();
addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    const done = new AbortController();
    const release = () => {
      done.abort();
      setTimeout(resolve);
    };
    for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, release, done);
  });
});

/**
 * @template T
 * @param {string} address
 * @returns {Promise<T>}
 */
export async function get(address) {
  const body = await answer(await fetch(address));
  await released;
  return body;
}

/**
 * @template [T=Done]
 * @param {string} method
 * @param {string} address
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<T>}
 */
export async function send(method, address, body = {}, headers = {}) {
  const all = { ...headers, "Content-Type": "application/json", "X-Kanbridge-Write": localStorage.getItem(WRITE_KEY) ?? "" };
  const text = JSON.stringify(body);
  // With `keepalive`, leaving the page does not abort the request. Browsers allow that only for small ones.
  const request = fetch(address, { method, headers: all, body: text, keepalive: text.length < MAX_KEEPALIVE_LENGTH });
  return answer(await request.catch(() => Promise.reject(new Error("kanbridge does not answer. Try again once it does."))));
}
