//! The statuses of a commit, and the logs of the jobs that Gitea Actions ran.

use serde::Deserialize;
use url::Url;

use super::wire::Pull;
use crate::Result;
use crate::forge::{Check, CheckState};
use crate::gitea::client::{Client, Page};
use crate::gitea::wire::or_default;
use crate::http::{Request, StatusCode};

/// Actions reports a cancelled job as a failure and, before 1.25, a skipped one as a success. Only these fixed
/// descriptions tell them apart.
const NO_VERDICT: [&str; 2] = ["Has been cancelled", "Has been skipped"];

#[derive(Deserialize)]
struct Statuses {
    #[serde(default, deserialize_with = "or_default")]
    statuses: Vec<Status>,
}

impl Page for Statuses {
    fn len(&self) -> usize {
        self.statuses.len()
    }
}

#[derive(Deserialize)]
struct Status {
    context: String,
    status: StatusState,
    description: String,
    target_url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum StatusState {
    Pending,
    Success,
    Failure,
    Error,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Runs {
    #[serde(default, deserialize_with = "or_default")]
    workflow_runs: Vec<Linked>,
}

#[derive(Deserialize)]
struct Jobs {
    #[serde(default, deserialize_with = "or_default")]
    jobs: Vec<Linked>,
}

/// A run or a job.
#[derive(Deserialize)]
struct Linked {
    id: u64,
    html_url: String,
}

/// The two numbers in the address of a job's page. A status has nothing else to name its job by, and up to Gitea 1.25
/// they are not the ids that the API takes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct JobPage {
    run: u32,
    job: u32,
}

impl JobPage {
    fn parse(address: &str) -> Option<Self> {
        let (run, job) = address.rsplit_once("/actions/runs/")?.1.split_once("/jobs/")?;
        Some(Self { run: run.parse().ok()?, job: job.parse().ok()? })
    }

    fn pack(self) -> u64 {
        u64::from(self.run) << 32 | u64::from(self.job)
    }

    fn unpack(packed: u64) -> Self {
        Self { run: (packed >> 32) as u32, job: packed as u32 }
    }
}

pub(super) async fn checks(client: &Client, pull: &Pull) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    let mut pages = client.pages(client.get(&["commits", pull.head.sha.as_str(), "status"]));
    while let Some(page) = pages.next::<Statuses>().await? {
        checks.extend(page.statuses.into_iter().map(|status| check(status, &pull.html_url)));
    }
    checks.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(checks)
}

fn check(status: Status, pull_url: &str) -> Check {
    // Only Actions gives an address without a host.
    let job = JobPage::parse(&status.target_url).filter(|_| status.target_url.starts_with('/'));
    let state = match status.status {
        _ if job.is_some() && NO_VERDICT.contains(&status.description.as_str()) => CheckState::Inconclusive,
        StatusState::Pending => CheckState::Pending,
        StatusState::Success => CheckState::Passed,
        StatusState::Failure | StatusState::Error => CheckState::Failed,
        StatusState::Other => CheckState::Inconclusive,
    };
    let url = match status.target_url.as_str() {
        "" => None,
        target => Url::parse(pull_url).and_then(|base| base.join(target)).ok().map(String::from),
    };
    Check { name: status.context, state, summary: status.description, url, job: job.map(JobPage::pack) }
}

pub(super) async fn job_log(client: &Client, job: u64, limit: usize) -> Result<Option<String>> {
    let page = JobPage::unpack(job);
    // The page's download takes no token, so it serves for a public repository only.
    let download = client.page(&["actions", "runs", &page.run.to_string(), "jobs", &page.job.to_string(), "logs"]);
    if let Some(log) = tail(client, Request::get(download).anonymous(), limit).await? {
        return Ok(Some(log));
    }
    match job_id(client, page).await? {
        Some(id) => tail(client, client.get(&["actions", "jobs", &id.to_string(), "logs"]), limit).await,
        None => Ok(None),
    }
}

/// The repository's latest runs, which only its owners may list.
fn runs(client: &Client) -> Request {
    client.get(&["actions", "runs"]).query("limit", 50)
}

pub(super) async fn can_list_runs(client: &Client) -> Result<bool> {
    Ok(client.if_visible::<Runs>(runs(client)).await?.is_some())
}

async fn job_id(client: &Client, page: JobPage) -> Result<Option<u64>> {
    let listed = client.if_visible::<Runs>(runs(client)).await?.map(|it| it.workflow_runs).unwrap_or_default();
    let run = listed.iter().find(|run| run.html_url.ends_with(&format!("/runs/{}", page.run)));
    let run_id = run.map_or(u64::from(page.run), |run| run.id);
    let request = client.get(&["actions", "runs", &run_id.to_string(), "jobs"]).query("limit", 50);
    let jobs = client.if_visible::<Jobs>(request).await?.map(|it| it.jobs).unwrap_or_default();
    Ok(jobs.iter().find(|job| JobPage::parse(&job.html_url) == Some(page)).map(|job| job.id))
}

/// The last `limit` bytes, or `None` if the log is gone or not shown.
async fn tail(client: &Client, request: Request, limit: usize) -> Result<Option<String>> {
    let absent = [
        StatusCode::SEE_OTHER,
        StatusCode::FOUND,
        StatusCode::UNAUTHORIZED,
        StatusCode::FORBIDDEN,
        StatusCode::NOT_FOUND,
        StatusCode::RANGE_NOT_SATISFIABLE,
    ];
    let request = absent.into_iter().fold(request, Request::tolerate).header("range", format!("bytes=-{limit}"));
    let answer = client.http.send(request).await?;
    let is_page = answer.header::<String>("content-type").is_some_and(|kind| kind.contains("html"));
    if !answer.status.is_success() || is_page {
        return Ok(None);
    }
    let end = String::from_utf8_lossy(&answer.body[answer.body.len().saturating_sub(limit)..]);
    Ok(Some(end.trim_start_matches(char::REPLACEMENT_CHARACTER).to_owned()))
}
