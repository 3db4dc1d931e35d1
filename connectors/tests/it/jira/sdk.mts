// Reads what the connector wrote, writes an issue of its own, and prints that issue's id.

import assert from "node:assert/strict";
import { createAgileClient, createCloudClient } from "jira.js";
import { createClient } from "jira.js/core";

const { host, email, apiToken }: Record<"host" | "email" | "apiToken", string> = JSON.parse(process.argv[2]);
const connect = (apiToken: string) =>
  createClient({ host, auth: { type: "basic", email, apiToken }, onSchemaMismatch: "throw" });
const jira = createCloudClient(connect(apiToken));

const bold = (text: string) => ({
  type: "doc" as const,
  version: 1,
  content: [{ type: "paragraph", content: [{ type: "text", text, marks: [{ type: "strong" }] }] }],
});

async function inStatus(status: string) {
  const query = { jql: `project = OPS AND status = "${status}"`, fields: ["summary", "labels"], maxResults: 50 };
  const issues = [];
  let nextPageToken: string | undefined;
  do {
    const page = await jira.issueSearch.searchAndReconsileIssuesUsingJqlPost({ ...query, nextPageToken });
    issues.push(...(page.issues ?? []));
    nextPageToken = page.nextPageToken ?? undefined;
  } while (nextPageToken);
  return issues;
}

const me = await jira.myself.getCurrentUser();
const board = await createAgileClient(connect(apiToken)).board.getConfiguration({ boardId: 12 });
assert(board.columnConfig?.columns?.some((column) => column.name === "Draft"));
assert.equal((await inStatus("Review")).length, 120);

const [ours] = await inStatus("Done");
assert.deepEqual(ours.fields, { summary: "Tides 🌊", labels: ["Editor"] });
const done = { issueIdOrKey: ours.key ?? "" };
const [comment] = (await jira.issueComments.getComments(done)).comments ?? [];
assert.equal(comment.author?.accountId, me.accountId);
assert.match(JSON.stringify(comment.body), /"heading".*"rust".*kanbridge · result 1/);
const moves = (await jira.issues.getChangeLogs(done)).values?.flatMap((entry) => entry.items ?? []);
assert.deepEqual(
  moves?.filter((item) => item.fieldId === "status").map((item) => item.toString),
  ["Draft", "Done"],
);
const [chart] = (await jira.issues.getIssue({ ...done, fields: ["attachment"] })).fields?.attachment ?? [];
assert.match(chart.filename, /chart.*csv$/);

const { id } = await jira.issues.createIssue({
  fields: { project: { key: "OPS" }, issuetype: { id: "10002" }, summary: "From jira.js", description: bold("Short") },
});
const theirs = { issueIdOrKey: id ?? "" };
const { transitions } = await jira.issues.getTransitions({ ...theirs, expand: "transitions.fields" });
await jira.issues.doTransition({ ...theirs, transition: { id: transitions?.find((it) => it.to?.name === "Draft")?.id } });
await jira.issues.editIssue({
  ...theirs,
  fields: { priority: { name: "High" } },
  update: { labels: [{ add: "Translator" }] },
});
await jira.issueComments.addComment({ ...theirs, body: bold("Mind the units.") });
await jira.issueAttachments.addAttachment({
  ...theirs,
  attachments: { filename: "潮汐 notes.txt", content: "High at noon." },
});
await jira.issueLinks.linkIssues({ type: { name: "Blocks" }, inwardIssue: { id: ours.id }, outwardIssue: { id } });

await assert.rejects(jira.issueComments.addComment({ ...theirs, body: bold("a".repeat(32768)) }), { status: 400 });
await assert.rejects(jira.issues.doTransition({ ...theirs, transition: { id: "1" } }), { status: 400 });
await assert.rejects(jira.issues.getIssue({ issueIdOrKey: "OPS-999" }), { status: 404 });
await assert.rejects(createCloudClient(connect("wrong")).myself.getCurrentUser(), { status: 401 });

console.log(id);
