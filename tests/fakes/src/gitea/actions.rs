//! Stands in for a runner of Gitea Actions, so that the server has real jobs, statuses and logs.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::forge::commit_to;
use super::server::{text, unique};
use super::{Forge, Gitea, Repository};
use crate::kit::{OWNER, wait_until};

#[derive(Clone, Copy, Debug)]
pub enum JobResult {
    Failure,
    Cancelled,
}

/// A job that is running.
pub(super) struct Job {
    runner: Value,
    task: Value,
}

fn rpc(name: &str, body: &Value) -> RequestBuilder {
    Gitea::shared().request("POST", &format!("/api/actions/runner.v1.RunnerService/{name}")).json(body)
}

impl Job {
    /// Commits a workflow to a branch, and takes its one job.
    pub fn start(repository: &Repository, branch: &str) -> Self {
        let token = repository.call(OWNER, "POST", "/actions/runners/registration-token", Value::Null);
        let registration = json!({ "name": "runner", "token": token["token"], "labels": ["any"] });
        let runner = Gitea::shared().json(rpc("Register", &registration))["runner"].take();
        let mut job = Self { runner, task: Value::Null };

        let steps = format!("{{ runs-on: any, steps: [{{ run: {} }}] }}", unique("step"));
        let workflow = format!("name: CI\non: push\njobs:\n  test: {steps}\n");
        commit_to(repository, OWNER, branch, ".gitea/workflows/ci.yml", &workflow);
        wait_until("the job waits for a runner", || {
            job.task = job.call("FetchTask", &json!({}))["task"].clone();
            !job.task.is_null()
        });
        job
    }

    /// What its steps use for the API.
    pub fn token(&self) -> String {
        text(&self.task["context"]["token"])
    }

    fn call(&self, name: &str, body: &Value) -> Value {
        let request = rpc(name, body).header("x-runner-uuid", text(&self.runner["uuid"]));
        Gitea::shared().json(request.header("x-runner-token", text(&self.runner["token"])))
    }
}

impl Forge {
    /// Commits a workflow to a branch, and ends its one job with this log. The check is called `CI / test (push)`.
    pub fn run_job(&self, branch: &str, result: JobResult, log: &[&str]) {
        let job = Job::start(&self.repository, branch);
        let (id, now) = (&job.task["id"], jiff::Timestamp::now());
        let rows: Vec<Value> = log.iter().map(|line| json!({ "time": now, "content": line })).collect();
        job.call("UpdateLog", &json!({ "taskId": id, "index": 0, "rows": rows, "noMore": true }));
        let result = match result {
            JobResult::Failure => "RESULT_FAILURE",
            JobResult::Cancelled => "RESULT_CANCELLED",
        };
        job.call("UpdateTask", &json!({ "state": { "id": id, "result": result, "stoppedAt": now } }));
    }
}
