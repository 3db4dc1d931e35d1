import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { chromium } from "playwright-core";

const { scene: card, folder, origin, link, program } = JSON.parse(process.argv[2]);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: program, args: ["mcp"], cwd: folder }));
const { pull_request } = (await client.callTool({ name: "get_card", arguments: { card } })).structuredContent;
await client.close();
assert.deepEqual([pull_request.checks[0].state, pull_request.reviews[0].verdict], ["passed", "approved"]);

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
try {
  const page = await browser.newPage();
  await page.goto(link);
  await page.getByRole("link", { name: "code", exact: true }).first().waitFor();
  await page.goto(`${origin}/boards/code/cards/${card}`);
  assert.equal(await page.getByRole("link", { name: /^Pull request #/ }).getAttribute("href"), pull_request.url);
  await page.getByText("Check <b>unit</b>: passed").waitFor();
  await page.getByText("Review by owner: approved").waitFor();
} finally {
  await browser.close();
}
