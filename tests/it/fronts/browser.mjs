import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const { scene, folder, origin, link } = JSON.parse(process.argv[2]);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1600, height: 900 } });
page.setDefaultTimeout(60_000);
const [faults, requests] = [[], []];
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", () => faults.push("a script ran"));
page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => requests.push(request.url()));

const column = (name) => page.getByRole("region", { name, exact: true });
const button = (name) => page.getByRole("button", { name, exact: true });
const go = (name) => page.getByRole("link", { name, exact: true }).first().click();
const centre = async (it) => it.boundingBox().then(({ x, y, width, height }) => [x + width / 2, y + height / 2]);

const scenes = {
  async work() {
    const title = "潮汐 tables";
    await go("blog");
    await button("Add to Ideas").click();
    await page.getByLabel("Title").fill(title);
    await page.keyboard.press("Enter");
    await column("Ideas").locator(".card").dragTo(column("Review"));
    await column("Review").locator(".badge", { hasText: "running" }).waitFor();
    await go("Flow");
    await page.locator(".tile.lit", { hasText: "Review" }).waitFor();
    await go("blog");
    await go(title);
    await page.locator(".log", { hasText: "thinking" }).waitFor();
    writeFileSync(`${folder}/go`, "");
    await page.locator(".prose strong", { hasText: "Long" }).waitFor();

    await page.getByLabel("Comment").fill("Shorter");
    await button("Comment").click();
    await page.locator(".comment", { hasText: "Shorter" }).waitFor();
    await go("blog");
    await column("Done").getByRole("link").press("Shift+ArrowLeft");
    await page.getByText("Moved to Review").waitFor();
    await column("Done").locator(".badge", { hasText: "done" }).waitFor();
    await go(title);
    await button("Changes").click();
    assert.equal(await page.locator(".diff ins").textContent(), "**Brief** tides");
  },

  async canvas() {
    await go("Flow");
    await button("TrendAnalyst → Writer: on-complete").click();
    await page.getByLabel("Trigger").selectOption("on-keyword");
    await page.getByLabel("Keyword", { exact: true }).fill("就绪");
    await button("Save").click();
    await button("TrendAnalyst → Writer: on-keyword").waitFor();
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await page.locator("[data-agent=Writer] .port").hover();
    await page.mouse.down();
    await page.mouse.move(...(await centre(page.locator(".tray [data-agent=Editor]"))), { steps: 4 });
    await page.mouse.up();
    await button("Writer → Editor: on-complete").waitFor();
  },

  async hostile() {
    const inert = async () => assert.equal(await page.locator("main :is(img, script, [href^=javascript])").count(), 0);
    await page.getByText("Editor failed").waitFor();
    await inert();
    await go("blog");
    await column("Failed").getByRole("link", { name: "<img src=x onerror=alert(1)>" }).click();
    await page.locator("summary", { hasText: "Writer" }).click();
    await page.locator(".prose", { hasText: "<script>alert(2)</script>" }).waitFor();
    await inert();
    await button("Retry").click();
    await page.locator(".prose", { hasText: "Editor on" }).waitFor();
    await inert();
  },

  async large() {
    await page.clock.install();
    await go("blog");
    await button("4,940 more").waitFor();
    assert.equal(await page.locator(".card").count(), 60);
    await page.getByRole("link", { name: "Card 4999" }).waitFor();
    await page.getByLabel("Find a card").fill("4321");
    await page.getByRole("link", { name: "Card 4321" }).waitFor();
    const requestsInTenMinutes = async () => {
      const before = requests.length;
      await page.clock.runFor("10:00");
      await page.evaluate(() => fetch("/readyz"));
      return requests.length - before - 1;
    };
    // The first may finish what the search began.
    const counts = [];
    while (counts.length < 5) counts.push(await requestsInTenMinutes());
    assert.deepEqual(counts.slice(3), [0, 0]);
    await page.setViewportSize({ width: 375, height: 700 });
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= 375));
  },

  async steering() {
    const panel = (name) => page.locator("section.panel", { has: page.getByRole("heading", { name }) });
    await panel("Time per stage").getByRole("cell", { name: "Review" }).waitFor();
    await panel("Spending").getByRole("cell", { name: "Editor" }).waitFor();
    await panel("Boards").locator(".badge", { hasText: "up" }).waitFor();
    await panel("Needs a person").getByRole("link", { name: "Slow" }).click();
    await button("Release").click();
    await page.locator(".log", { hasText: "thinking" }).waitFor();
    await button("Cancel").click();
    await page.locator(".timeline .badge", { hasText: "cancelled" }).first().waitFor();
  },

  async approval() {
    await go("Tides");
    await button("Approve").click();
    await page.locator("summary").first().waitFor();
    await page.locator(".timeline .badge", { hasText: "done" }).first().waitFor();
  },
};

try {
  await page.goto(link);
  await scenes[scene]();
  assert.deepEqual(faults, []);
  assert.deepEqual(requests.filter((url) => !url.startsWith(origin)), []);
} finally {
  await browser.close();
}
