// Chooses the view, and refreshes it when the daemon has news. An idle page asks nothing.

import { get, keepWriteKey, path } from "./api.js";
import { boardView } from "./board.js";
import { cardView } from "./card.js";
import { h, redraw, toast } from "./dom.js";
import { flowView } from "./flow.js";
import { overview } from "./overview.js";

const SHORTEST_REST = 200;
const ASK_AGAIN = 1500;
const THEME_KEY = "kanbridge.theme";

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

function chooseView() {
  const [section, board, , id] = location.pathname.split("/").slice(1).map(decodeURIComponent);
  if (section === "boards") return id ? cardView({ board, id }) : boardView(board);
  return section === "flow" ? flowView() : overview();
}

async function drawNavigation() {
  /** @type {Overview} */
  const { boards } = await get("/api/overview");
  const links = [["/", "Overview"], ...boards.map(({ name }) => [path`/boards/${name}`, name]), ["/flow", "Flow"]];
  redraw(part("nav"), links.map(([href, text]) => {
    const here = `${location.pathname}/`.startsWith(href === "/" ? "//" : `${href}/`);
    return h("a", { href, "data-key": href, "aria-current": here && "page" }, text);
  }));
}

/**
 * Runs `work` when asked, one at a time, and rests for a few times as long as it took.
 * @param {() => Promise<boolean | void>} work
 */
function paced(work) {
  let [busy, again] = [false, false];
  return async function run() {
    again = true;
    while (again && !busy) {
      [busy, again] = [true, false];
      const start = performance.now();
      if (await work().catch(toast)) setTimeout(run, ASK_AGAIN);
      await new Promise((rested) => setTimeout(rested, Math.max(SHORTEST_REST, 3 * (performance.now() - start))));
      busy = false;
    }
  };
}

/**
 * Browsers allow few connections to a host, so a hidden tab gives its own up.
 * @param {(news: News) => void} hear
 */
function listen(hear) {
  /** @type {EventSource | undefined} */
  let source;
  const follow = () => {
    source?.close();
    if (document.hidden) return;
    source = new EventSource("/api/events");
    source.onmessage = (event) => hear(JSON.parse(event.data));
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
    localStorage.setItem(THEME_KEY, (root.dataset.theme = dark ? "light" : "dark"));
  });
}

keepWriteKey();
keepTheme();
const view = chooseView();
const [refresh, refreshNavigation] = [paced(view.refresh), paced(drawNavigation)];
document.title = `${view.title} · kanbridge`;
part("main").append(view.element);
view.element.addEventListener("outdated", refresh);
listen((news) => {
  if (news.type === "all") refreshNavigation();
  if (news.type === "all" || view.concerns(news)) refresh();
});
