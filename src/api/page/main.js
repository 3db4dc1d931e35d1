// Chooses the view, and refreshes it when the daemon sends an event. An idle page makes no requests.

import { get, keepWriteKey, path } from "./api.js";
import { boardView } from "./board.js";
import { cardView } from "./card.js";
import { h, redraw, toast } from "./dom.js";
import { flowView } from "./flow.js";
import { overview } from "./overview.js";

/** @import { News, Overview } from "./types.js" */

/**
 * @typedef {object} View
 * @property {string} title
 * @property {HTMLElement} element
 * @property {(news: Exclude<News, {type: "all"}>) => boolean} concerns Whether the event calls for a refresh.
 * @property {() => Promise<boolean | void>} refresh Resolves to true if it should be called again soon.
 */

const MIN_PAUSE_MS = 200;
const REPEAT_AFTER_MS = 1500;
const THEME_KEY = "kanbridge.theme";

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

function chooseView() {
  const [section, board, , id] = location.pathname.split("/").slice(1).map(decodeURIComponent);
  if (section === "boards") return id ? cardView({ board, id }) : boardView(board);
  return section === "flow" ? flowView() : overview();
}

/** Draws what every view shows. */
async function drawFrame() {
  /** @type {Overview} */
  const { boards, setup_error } = await get("/api/overview?limit=0");
  part("#setup-error").hidden = !setup_error;
  part("#setup-error").textContent = setup_error;
  const links = [["/", "Overview"], ...boards.map(({ name }) => [path`/boards/${name}`, name]), ["/flow", "Flow"]];
  redraw(part("nav"), links.map(([href, text]) => {
    const here = `${location.pathname}/`.startsWith(href === "/" ? "//" : `${href}/`);
    return h("a", { href, "data-key": href, "aria-current": here && "page" }, text);
  }));
}

/**
 * Runs `work` when asked, one at a time, and then pauses for a few times as long as it took.
 * @param {() => Promise<boolean | void>} work
 */
function paced(work) {
  let busy = false;
  let again = false;
  let repeat = 0;
  return async function run() {
    again = true;
    while (again && !busy) {
      busy = true;
      again = false;
      const start = performance.now();
      clearTimeout(repeat);
      if (await work().catch(toast)) repeat = setTimeout(run, REPEAT_AFTER_MS);
      await new Promise((resolve) => setTimeout(resolve, Math.max(MIN_PAUSE_MS, 3 * (performance.now() - start))));
      busy = false;
    }
  };
}

/**
 * Browsers allow few connections to a host, so a hidden tab closes its own.
 * @param {(news: News) => void} onNews
 */
function listen(onNews) {
  /** @type {EventSource | undefined} */
  let source;
  const follow = () => {
    source?.close();
    if (document.hidden) return;
    source = new EventSource("/api/events");
    source.onmessage = (event) => onNews(JSON.parse(event.data));
    source.onopen = source.onerror = (event) => (part("#offline").hidden = event.type === "open");
  };
  document.addEventListener("visibilitychange", follow);
  follow();
}

function keepTheme() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
  part("#theme").addEventListener("click", () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    localStorage.setItem(THEME_KEY, root.dataset.theme);
  });
}

keepWriteKey();
keepTheme();
const view = chooseView();
const refresh = paced(view.refresh);
const refreshFrame = paced(drawFrame);
document.title = `${view.title} · kanbridge`;
part("main").append(view.element);
view.element.addEventListener("outdated", refresh);
listen((news) => {
  if (news.type === "all") refreshFrame();
  if (news.type === "all" || view.concerns(news)) refresh();
});
