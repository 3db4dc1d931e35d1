// Reads what the connector wrote, writes a card of its own, and prints that card's id.

import assert from "node:assert/strict";
import {
  APIErrorCode,
  Client,
  LogLevel,
  collectPaginatedAPI,
  extractNotionId,
  isFullBlock,
  isFullComment,
  isFullDataSource,
  isFullDatabase,
  isFullPage,
  isFullUser,
  verifyWebhookSignature,
} from "@notionhq/client";
import type { BlockObjectResponse, RichTextItemResponse } from "@notionhq/client";

type Setup = Record<"baseUrl" | "token" | "url" | "secret" | "body" | "signature", string>;

const { baseUrl, token, url, secret, body, signature }: Setup = JSON.parse(process.argv[2]);
const options = { baseUrl, notionVersion: "2026-03-11", logLevel: LogLevel.ERROR };
const notion = new Client({ ...options, auth: token });

const plain = (text: RichTextItemResponse[]): string => text.map((item) => item.plain_text).join("");
const rich = (content: string) => [{ text: { content } }];
const children = async (block_id: string): Promise<BlockObjectResponse[]> =>
  (await collectPaginatedAPI(notion.blocks.children.list, { block_id })).filter(isFullBlock);

assert(isFullUser(await notion.users.me({})));
assert(await verifyWebhookSignature({ body, signature, verificationToken: secret }));

const database = await notion.databases.retrieve({ database_id: extractNotionId(url) ?? "" });
assert(isFullDatabase(database));
const data_source_id = database.data_sources[0].id;
const source = await notion.dataSources.retrieve({ data_source_id });
assert(isFullDataSource(source) && source.properties.Status.type === "status");
const inColumn = async (equals: string) => {
  const filter = { property: "Status", status: { equals } };
  return (await collectPaginatedAPI(notion.dataSources.query, { data_source_id, filter })).filter(isFullPage);
};
assert.equal((await inColumn("Review")).length, 120);

const [ours] = await inColumn("Done");
const { Name, Agent } = ours.properties;
assert(Name.type === "title" && plain(Name.title) === "Tides 🌊");
assert(Agent.type === "select" && Agent.select?.name === "Editor");
const blocks = await children(ours.id);
assert(blocks.some((block) => block.type === "heading_2" && plain(block.heading_2.rich_text) === "Tides 🌊"));
assert(blocks.some((block) => block.type === "code" && block.code.language === "rust"));
assert(blocks.some((block) => block.type === "file" && block.file.name.endsWith(".csv")));
const rows = await children(blocks.find((block) => block.type === "table")?.id ?? "");
const cells = rows.flatMap((row) => (row.type === "table_row" ? row.table_row.cells.map(plain) : []));
assert.deepEqual(cells, ["Port", "Height", "Brest", "4.2 m"]);
const [note] = (await notion.comments.list({ block_id: ours.id })).results;
assert(isFullComment(note) && plain(note.rich_text).startsWith("It failed."));

const page = await notion.pages.create({
  parent: { data_source_id },
  properties: { Name: { title: rich("From the SDK") } },
});
await notion.pages.update({
  page_id: page.id,
  properties: { Status: { status: { name: "Draft" } }, Agent: { select: { name: "Translator" } } },
});
await notion.blocks.children.append({
  block_id: page.id,
  children: [
    { heading_1: { rich_text: rich("Brief") } },
    { bulleted_list_item: { rich_text: [{ text: { content: "Short" }, annotations: { bold: true } }] } },
  ],
});
const filename = "潮汐 notes.txt";
const file_upload_id = (await notion.fileUploads.create({ filename, content_type: "text/plain" })).id;
const file = { filename, data: new Blob(["High at noon."], { type: "text/plain" }) };
await notion.fileUploads.send({ file_upload_id, file });
const parent = { page_id: page.id };
await notion.comments.create({ parent, rich_text: rich("Mind the units."), attachments: [{ file_upload_id }] });
assert.equal((await notion.fileUploads.retrieve({ file_upload_id })).expiry_time, null);

const invalid = { code: APIErrorCode.ValidationError };
await assert.rejects(notion.comments.create({ parent, rich_text: rich(`${"a".repeat(1999)}🚀`) }), invalid);
await assert.rejects(notion.fileUploads.send({ file_upload_id, file }), invalid);
await assert.rejects(notion.dataSources.retrieve({ data_source_id: database.id }), { code: APIErrorCode.ObjectNotFound });
await assert.rejects(new Client({ ...options, auth: "ntn_wrong" }).users.me({}), { code: APIErrorCode.Unauthorized });

console.log(page.id);
