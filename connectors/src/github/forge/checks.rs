//! Reads a commit's check runs and statuses into one list.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::{GitHub, queries};
use crate::Result;
use crate::forge::{Check, CheckState};
use crate::graphql::{Call, GraphQl};

#[derive(Clone, Default)]
pub(super) struct Checks {
    pub latest: Vec<Check>,
    /// A workflow is between two jobs. No summary shows its end, so the checks must be read again.
    pub awaits_workflow: bool,
}

#[derive(Deserialize)]
#[serde(tag = "__typename")]
enum Context {
    CheckRun(Run),
    StatusContext(Status),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    /// In Actions, also the id of the job.
    database_id: Option<u64>,
    name: String,
    status: String,
    conclusion: Option<String>,
    title: Option<String>,
    summary: Option<String>,
    details_url: Option<String>,
    check_suite: Suite,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
    status: String,
    app: Option<App>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct App {
    slug: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct WorkflowRun {
    workflow: Workflow,
    event: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Workflow {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl From<Run> for Check {
    fn from(run: Run) -> Self {
        let state = match run.conclusion.as_deref() {
            // It waits for a person to approve a deployment, which may never happen.
            _ if run.status == "WAITING" => CheckState::Inconclusive,
            _ if run.status != "COMPLETED" => CheckState::Pending,
            Some("SUCCESS") => CheckState::Passed,
            Some("FAILURE" | "TIMED_OUT") => CheckState::Failed,
            _ => CheckState::Inconclusive,
        };
        let said: Vec<_> = [run.title, run.summary].into_iter().flatten().filter(|text| !text.is_empty()).collect();
        let job = run.check_suite.workflow_run.and(run.database_id);
        Self { name: run.name, state, summary: said.join("\n\n"), url: run.details_url, job }
    }
}

impl From<Status> for Check {
    fn from(status: Status) -> Self {
        let state = match status.state.as_str() {
            "SUCCESS" => CheckState::Passed,
            "FAILURE" | "ERROR" => CheckState::Failed,
            _ => CheckState::Pending,
        };
        let summary = status.description.unwrap_or_default();
        Self { name: status.context, state, summary, url: status.target_url, job: None }
    }
}

impl GitHub {
    pub(super) async fn fetch_checks(&self, commit: &str) -> Result<Checks> {
        let call = Call::new(queries::CHECKS, self.variables(json!({ "commit": commit })));
        let mut runs = Vec::new();
        let mut statuses = Vec::new();
        for context in self.client.all(call).await? {
            match context {
                Context::CheckRun(run) => runs.push(run),
                Context::StatusContext(status) => statuses.push(Check::from(status)),
            }
        }
        let runs = latest_of_each(runs);
        let unfinished = unfinished_workflows(&runs);
        let mut latest: Vec<_> = runs.into_iter().map(Check::from).chain(statuses).collect();

        // A job that needs another has no check run until that one has ended.
        let awaits_workflow = !unfinished.is_empty() && latest.iter().all(|it| it.state != CheckState::Pending);
        if awaits_workflow {
            let pending =
                |name| Check { name, state: CheckState::Pending, summary: String::new(), url: None, job: None };
            latest.extend(unfinished.into_iter().map(pending));
        }
        Ok(Checks { latest, awaits_workflow })
    }
}

/// A workflow that runs again on the same commit leaves its earlier runs in the list.
fn latest_of_each(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_by_key(|run| run.database_id);
    let key = |run: &Run| (run.check_suite.app.clone(), run.check_suite.workflow_run.clone(), run.name.clone());
    let latest: BTreeMap<_, _> = runs.into_iter().map(|run| (key(&run), run)).collect();
    latest.into_values().collect()
}

fn unfinished_workflows(runs: &[Run]) -> BTreeSet<String> {
    let suites = runs.iter().map(|run| &run.check_suite);
    let unfinished = suites.filter(|suite| !matches!(suite.status.as_str(), "COMPLETED" | "WAITING"));
    unfinished.filter_map(|suite| Some(suite.workflow_run.as_ref()?.workflow.name.clone())).collect()
}
