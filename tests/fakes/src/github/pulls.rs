//! Pull requests, their reviews and their checks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Failure, Outcome};
use super::git::Git;
use super::query::page;
use super::state::{BRIDGE, NAME, ORGANISATION, State, now, text};
use crate::kit::graphql::Field;

impl State {
    pub(super) fn git(&self) -> Git {
        self.git.clone().expect("a fake that was started as a repository")
    }

    /// The id of a pull request.
    pub fn pull(&self, number: u64) -> String {
        self.find("PullRequest", "number", number).expect("a pull request with that number")
    }

    /// Brings open pull requests up to date with what has been pushed.
    pub(super) fn follow_git(&mut self) {
        let is_followed = |pull: &&Value| pull["state"] == "OPEN" && pull["isCrossRepository"] == false;
        let open: Vec<Value> = self.all("PullRequest").filter(is_followed).cloned().collect();
        if open.is_empty() {
            return;
        }
        let git = self.git();
        let branches = git.branches();
        for mut pull in open {
            match (branches.get(text(&pull["headRefName"])), branches.get(text(&pull["baseRefName"]))) {
                (Some(head), Some(base)) => follow(&git, &mut pull, head, base),
                _ => pull["state"] = json!("CLOSED"),
            }
            *self.node(text(&pull["id"].clone())) = pull.clone();
        }
    }

    pub(super) fn create_pull_request(&mut self, input: &Value) -> Outcome<String> {
        let [branch, base] = ["headRefName", "baseRefName"].map(|key| text(&input[key]));
        let git = self.git();
        if git
            .try_run(&["rev-list", &format!("refs/heads/{base}..refs/heads/{branch}")], "")
            .unwrap_or_default()
            .is_empty()
        {
            return Err(Failure::unprocessable(format!("No commits between {base} and {branch}")));
        }
        let is_same = |pull: &Value| {
            let is_open_here = pull["state"] == "OPEN" && pull["isCrossRepository"] == false;
            is_open_here && pull["headRefName"] == branch && pull["baseRefName"] == base
        };
        if self.all("PullRequest").any(is_same) {
            return Err(Failure::unprocessable(format!("A pull request already exists for {ORGANISATION}:{branch}.")));
        }
        if text(&input["title"]).trim().is_empty() {
            return Err(Failure::unprocessable("Title can't be blank"));
        }
        let id = self.add_pull_request(BRIDGE, input);
        self.follow_git();
        Ok(id)
    }

    pub(super) fn add_pull_request(&mut self, login: &str, input: &Value) -> String {
        let repository = self.repository.clone();
        let number = self.next_number(&repository);
        let pull = json!({
            "number": number, "url": format!("https://github.com/{ORGANISATION}/{NAME}/pull/{number}"),
            "title": input["title"], "headRefName": input["headRefName"], "baseRefName": input["baseRefName"],
            "state": "OPEN", "isDraft": false, "isCrossRepository": login != BRIDGE, "mergeable": "UNKNOWN",
            "headRefOid": "0".repeat(40), "baseRefOid": "0".repeat(40), "baseRef": null,
            "projectItemsIds": [], "commentsIds": [], "reviewsIds": [], "reviewThreadsIds": [],
        });
        let id = self.add_words("PullRequest", login, text(&input["body"]), pull);
        self.link(&repository, "pullRequests", &id);
        id
    }

    /// `state` is a `PullRequestReviewState`.
    pub fn add_review(&mut self, login: &str, pull: &str, state: &str, body: &str) -> String {
        let submitted = (state != "PENDING").then(now);
        let review = json!({ "state": state, "submittedAt": submitted, "pullRequestId": pull });
        let id = self.add_words("PullRequestReview", login, body, review);
        self.link(pull, "reviews", &id);
        self.touch(pull);
        id
    }

    /// Starts a thread as part of a review. Without a line it is on the whole file.
    pub fn add_thread(&mut self, review: &str, path: &str, line: Option<u32>, body: &str) -> String {
        let pull = text(&self.node(review)["pullRequestId"]).to_owned();
        let thread = json!({
            "path": path, "line": line.unwrap_or(1), "originalLine": line.unwrap_or(1), "isResolved": false,
            "subjectType": if line.is_some() { "LINE" } else { "FILE" }, "pullRequestId": pull, "commentsIds": [],
        });
        let thread = self.add("PullRequestReviewThread", thread);
        self.link(&pull, "reviewThreads", &thread);
        self.add_to_thread(review, &thread, body);
        thread
    }

    /// A reply joins its author's draft review, or else gets a review of its own.
    pub fn reply_in_thread(&mut self, login: &str, thread: &str, body: &str) -> String {
        let pull = text(&self.node(thread)["pullRequestId"]).to_owned();
        let is_draft =
            |review: &&Value| review["state"] == "PENDING" && self.linked(review, "author")["login"] == login;
        let draft = self.listed(self.get(&pull).expect("a pull request"), "reviews").into_iter().find(is_draft);
        let draft = draft.map(|review| text(&review["id"]).to_owned());
        let review = draft.unwrap_or_else(|| self.add_review(login, &pull, "COMMENTED", ""));
        self.add_to_thread(&review, thread, body)
    }

    fn add_to_thread(&mut self, review: &str, thread: &str, body: &str) -> String {
        let review = self.node(review).clone();
        let login = text(&self.linked(&review, "author")["login"]).to_owned();
        let state = if review["state"] == "PENDING" { "PENDING" } else { "SUBMITTED" };
        let comment = json!({ "state": state, "pullRequestReviewId": review["id"], "threadId": thread });
        let id = self.add_words("PullRequestReviewComment", &login, body, comment);
        self.link(thread, "comments", &id);
        id
    }

    /// Adds a job of the workflow `CI`, beside any earlier run of it, and gives its node. `result` is a
    /// `CheckConclusionState`, or the `CheckStatusState` of a job that has not ended.
    pub fn add_job(&mut self, commit: &str, name: &str, result: &str, summary: &str) -> String {
        let has_ended = !["QUEUED", "IN_PROGRESS", "WAITING"].contains(&result);
        let status = if has_ended { "COMPLETED" } else { result };
        let workflow_run = json!({ "event": "pull_request", "workflow": { "name": "CI" } });
        let run = json!({
            "commit": commit, "name": name, "status": status, "conclusion": has_ended.then_some(result),
            "title": null, "summary": summary, "detailsUrl": "https://github.com/acme/app/actions/runs/1",
            "checkSuite": { "status": status, "app": { "slug": "github-actions" }, "workflowRun": workflow_run },
        });
        self.add("CheckRun", run)
    }

    /// Sets a commit status, as CI outside Actions does. `state` is a `StatusState`.
    pub fn set_status(&mut self, commit: &str, context: &str, state: &str, description: &str) {
        let earlier = self.all("StatusContext").find(|it| it["commit"] == commit && it["context"] == context);
        self.remove(text(&earlier.map(|status| status["id"].clone()).unwrap_or_default()));
        let status = json!({
            "commit": commit, "context": context, "state": state, "description": description, "targetUrl": null,
        });
        self.add("StatusContext", status);
    }

    /// `None` for a field that is not about pull requests, or that needs no rule.
    pub(super) fn resolve_for_pulls(&self, parent: &Value, field: &Field) -> Option<Outcome> {
        let given = &field.arguments;
        let commit = |oid: &Value| json!({ "__typename": "Commit", "oid": oid });
        Some(Ok(match (text(&parent["__typename"]), field.name.as_str()) {
            ("Repository", "pullRequest") => {
                json!(self.find("PullRequest", "number", given["number"].clone()).unwrap_or_default())
            }
            ("Repository", "pullRequests") => {
                let mut pulls = self.listed(parent, "pullRequests");
                for key in ["headRefName", "baseRefName"] {
                    pulls.retain(|pull| given[key].is_null() || pull[key] == given[key]);
                }
                pulls.retain(|pull| given["states"].as_array().is_none_or(|states| states.contains(&pull["state"])));
                if given["orderBy"]["direction"] == "DESC" {
                    pulls.reverse();
                }
                page(pulls, field)
            }
            ("Repository", "object") => commit(&given["oid"]),
            ("Repository", "defaultBranchRef") => json!({ "target": commit(&json!(self.git().branches()["main"])) }),
            ("PullRequest", "totalCommentsCount") => {
                let threads = self.listed(parent, "reviewThreads");
                json!(threads.into_iter().chain([parent]).map(|it| self.listed(it, "comments").len()).sum::<usize>())
            }
            ("PullRequest" | "Commit", "statusCheckRollup") => {
                let oid = parent.get("oid").unwrap_or(&parent["headRefOid"]);
                json!((!self.contexts(oid).is_empty()).then(|| json!({ "__typename": "Rollup", "oid": oid })))
            }
            ("Rollup", "contexts") if self.narrow_token => return Some(Err(Failure::forbidden())),
            ("Rollup", "contexts") => {
                let contexts = self.contexts(&parent["oid"]);
                let mut connection = page(contexts.clone(), field);
                connection["checkRunCountsByState"] = counts(&contexts, "CheckRun");
                connection["statusContextCountsByState"] = counts(&contexts, "StatusContext");
                connection
            }
            _ => return None,
        }))
    }

    fn contexts(&self, commit: &Value) -> Vec<&Value> {
        self.all("CheckRun").chain(self.all("StatusContext")).filter(|it| it["commit"] == *commit).collect()
    }
}

/// Only a push changes `updatedAt` and `baseRefOid`.
fn follow(git: &Git, pull: &mut Value, head: &str, base: &str) {
    let was_pushed = pull["headRefOid"] != head;
    if was_pushed {
        git.run(&["update-ref", &format!("refs/pull/{}/head", pull["number"]), head]);
        pull["headRefOid"] = json!(head);
        pull["baseRefOid"] = json!(base);
        pull["updatedAt"] = json!(now());
    }
    if was_pushed || pull["baseRef"]["target"]["oid"] != base {
        pull["baseRef"] = json!({ "target": { "oid": base } });
        pull["mergeable"] = json!(if git.merged_tree(base, head).is_some() { "MERGEABLE" } else { "CONFLICTING" });
    }
}

fn counts(contexts: &[&Value], kind: &str) -> Value {
    let mut counts = BTreeMap::<&str, usize>::new();
    for context in contexts.iter().filter(|context| context["__typename"] == kind) {
        let state = ["conclusion", "status", "state"].iter().find_map(|key| context[key].as_str());
        *counts.entry(state.expect("a state")).or_default() += 1;
    }
    counts.into_iter().map(|(state, count)| json!({ "state": state, "count": count })).collect()
}
