//! Stands in for a runner of Gitea Actions, so that the server has real jobs, statuses and logs.

use serde_json::{Value, json};

use super::server::{text, unique};
use super::{Forge, Gitea};
use crate::kit::forge::TestForge;
use crate::kit::{OWNER, wait_until};

#[derive(Clone, Copy, Debug)]
pub enum JobResult {
    Failure,
    Cancelled,
}

impl Forge {
    /// Commits a workflow to a branch, and ends its one job with this log. The check is called `CI / test (push)`.
    pub fn run_job(&self, branch: &str, result: JobResult, log: &[&str]) {
        let gitea = Gitea::shared();
        let rpc = |name: &str, body: Value| {
            gitea.request("POST", &format!("/api/actions/runner.v1.RunnerService/{name}")).json(&body)
        };
        let token = self.repository.call(OWNER, "POST", "/actions/runners/registration-token", Value::Null);
        let registration = json!({ "name": "runner", "token": token["token"], "labels": ["any"] });
        let runner = gitea.json(rpc("Register", registration))["runner"].take();
        let as_runner = |name: &str, body: Value| {
            let request = rpc(name, body).header("x-runner-uuid", text(&runner["uuid"]));
            gitea.json(request.header("x-runner-token", text(&runner["token"])))
        };

        let job = format!("{{ runs-on: any, steps: [{{ run: {} }}] }}", unique("step"));
        self.commit(branch, ".gitea/workflows/ci.yml", &format!("name: CI\non: push\njobs:\n  test: {job}\n"));
        let mut task = Value::Null;
        wait_until("the job waits for a runner", || {
            task = as_runner("FetchTask", json!({}))["task"]["id"].clone();
            !task.is_null()
        });
        let now = jiff::Timestamp::now();
        let rows: Vec<Value> = log.iter().map(|line| json!({ "time": now, "content": line })).collect();
        as_runner("UpdateLog", json!({ "taskId": task, "index": 0, "rows": rows, "noMore": true }));
        let result = match result {
            JobResult::Failure => "RESULT_FAILURE",
            JobResult::Cancelled => "RESULT_CANCELLED",
        };
        as_runner("UpdateTask", json!({ "state": { "id": task, "result": result, "stoppedAt": now } }));
    }
}
