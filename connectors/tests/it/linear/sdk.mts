// Reads what the connector wrote, writes an issue of its own, and prints that issue's id.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mock } from "node:test";
import { AuthenticationLinearError, InvalidInputLinearError, IssueRelationType, LinearClient } from "@linear/sdk";
import { LinearWebhookClient } from "@linear/sdk/webhooks";

type Setup = Record<"apiUrl" | "apiKey" | "secret" | "body" | "signature", string>;

const { apiUrl, apiKey, secret, body, signature }: Setup = JSON.parse(process.argv[2]);
const linear = new LinearClient({ apiUrl, apiKey });

// As of the time of sending, however long this script took to compile.
const clock = mock.method(Date, "now", () => JSON.parse(body).webhookTimestamp);
assert(new LinearWebhookClient(secret).verify(Buffer.from(body), signature));
clock.mock.restore();

async function inState(name: string) {
  const issues = await linear.issues({ first: 25, filter: { state: { name: { eq: name } } } });
  while (issues.pageInfo.hasNextPage) await issues.fetchNext();
  return issues.nodes;
}
assert.equal((await inState("Review")).length, 60);

const [ours] = await inState("Done");
assert.equal(ours.title, "Tides 🌊");
assert.deepEqual(
  (await ours.labels()).nodes.map((label) => label.name),
  ["Editor"],
);
const [comment] = (await ours.comments()).nodes;
assert.match(comment.body, /^## Tides\n\n`kanbridge · result 1/);
assert.equal(comment.userId, (await linear.viewer).id);
assert.match((await ours.attachments()).nodes[0].title, /chart.*csv$/);

const [draft] = (await linear.workflowStates({ filter: { name: { eq: "Draft" } } })).nodes;
const [writer] = (await linear.issueLabels({ filter: { name: { eq: "Writer" } } })).nodes;
const issueId = randomUUID();
await linear.createIssue({ id: issueId, teamId: ours.teamId ?? "", title: "From the SDK", description: "**Short**" });
await linear.updateIssue(issueId, { stateId: draft.id, priority: 2, addedLabelIds: [writer.id] });
await linear.createIssueRelation({ type: IssueRelationType.Blocks, issueId: ours.id, relatedIssueId: issueId });
const remark = { id: randomUUID(), issueId, body: "Mind the units." };
await linear.createComment(remark);

const [title, content] = ["潮汐 notes.txt", "High at noon."];
const { uploadFile } = await linear.fileUpload("text/plain", title, content.length);
assert(uploadFile);
const headers = { "content-type": "text/plain", ...Object.fromEntries(uploadFile.headers.map((it) => [it.key, it.value])) };
assert((await fetch(uploadFile.uploadUrl, { method: "PUT", headers, body: content })).ok);
await linear.createAttachment({ issueId, title, url: uploadFile.assetUrl });

await assert.rejects(linear.createComment(remark), InvalidInputLinearError);
await assert.rejects(linear.issue(randomUUID()), InvalidInputLinearError);
await assert.rejects(new LinearClient({ apiUrl, apiKey: "lin_api_wrong" }).viewer, AuthenticationLinearError);

console.log(issueId);
