// Reads what the connector wrote, writes a card of its own, and prints that card's id.

import assert from "node:assert/strict";
import type { Issue, Mutation, Organization, ProjectV2SingleSelectField } from "@octokit/graphql-schema";
import { Webhooks } from "@octokit/webhooks";
import { Octokit } from "octokit";

type Setup = Record<"baseUrl" | "token" | "secret" | "body" | "signature", string>;

const { baseUrl, token, secret, body, signature }: Setup = JSON.parse(process.argv[2]);
// Throttling would put a second between two mutations.
const options = { baseUrl, throttle: { enabled: false }, retry: { enabled: false } };
const github = new Octokit({ ...options, auth: token });

const { repositoryOwner } = await github.graphql.paginate<{ repositoryOwner: Organization }>(`
  query ($cursor: String) { repositoryOwner(login: "acme") { ... on ProjectV2Owner { projectV2(number: 7) { id
    field(name: "Status") { ... on ProjectV2SingleSelectField { id options { id name } } }
    items(first: 25, after: $cursor) { pageInfo { hasNextPage endCursor } nodes { id
      fieldValueByName(name: "Status") { ... on ProjectV2ItemFieldSingleSelectValue { name } }
      content { ... on Issue { id title repository { id } labels(first: 5) { nodes { id name } }
        comments(first: 5) { nodes { body author { login } } } } } } } } } } }`);
const project = repositoryOwner.projectV2!;
assert.equal(project.items.nodes!.length, 61);
const ours = project.items.nodes![60]!;
const issue = ours.content as Issue;
assert.deepEqual([issue.title, ours.fieldValueByName], ["Tides 🌊", { name: "Done" }]);
assert.equal(issue.labels!.nodes![0]!.name, "Editor");
assert.match(issue.comments.nodes![0]!.body, /^## Tides\n\n`kanbridge · result 1/);

const webhooks = new Webhooks({ secret });
const moved: string[] = [];
webhooks.on("projects_v2_item.edited", ({ payload }) => moved.push(payload.projects_v2_item.node_id ?? ""));
await webhooks.verifyAndReceive({ id: "1", name: "projects_v2_item", payload: body, signature });
assert.deepEqual(moved, [ours.id]);

async function mutate(name: string, input: object, selection = "clientMutationId"): Promise<Mutation> {
  const type = `${name[0].toUpperCase()}${name.slice(1)}Input`;
  return github.graphql(`mutation ($input: ${type}!) { ${name}(input: $input) { ${selection} } }`, { input });
}
const labelIds = [issue.labels!.nodes![0]!.id];
const fresh = { repositoryId: issue.repository.id, title: "From Octokit", body: "**Short**", labelIds };
const issueId = (await mutate("createIssue", fresh, "issue { id }")).createIssue!.issue!.id;
const added = await mutate("addProjectV2ItemById", { projectId: project.id, contentId: issueId }, "item { id }");
const itemId = added.addProjectV2ItemById!.item!.id;
const status = project.field as ProjectV2SingleSelectField;
const value = { singleSelectOptionId: status.options.find((option) => option.name === "Draft")!.id };
await mutate("updateProjectV2ItemFieldValue", { projectId: project.id, itemId, fieldId: status.id, value });
await mutate("addBlockedBy", { issueId, blockingIssueId: issue.id });
await mutate("addComment", { subjectId: issueId, body: "Mind the units." });

const repository = { owner: "acme", repo: "app" };
const { data } = await github.rest.repos.getCollaboratorPermissionLevel({ ...repository, username: "member" });
assert.deepEqual([data.permission, data.role_name], ["read", "triage"]);
const job = { ...repository, job_id: 5, request: { redirect: "manual" as const } };
const log = await github.rest.actions.downloadJobLogsForWorkflowRun(job);
assert.equal(await (await fetch(log.headers.location!)).text(), "It failed.");

await assert.rejects(github.graphql(`{ node(id: "I_gone") { id } }`), { name: "GraphqlResponseError", data: { node: null } });
await assert.rejects(new Octokit({ ...options, auth: "ghp_wrong" }).graphql("{ viewer { login } }"), { status: 401 });

console.log(itemId);
