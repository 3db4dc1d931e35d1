//! A repository's pull requests.

mod check;
mod ci;
mod remarks;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::json;
use tokio::time::Instant;

use self::remarks::Remarks;
use self::wire::Pull;
use super::client::Client;
use crate::cache::Cache;
use crate::forge::{
    Commit, Forge, Found, Mergeable, NewPullRequest, PullRequest, PullRequestState, Repository, ThreadId, text,
};
use crate::http::{Method, Request, StatusCode};
use crate::{Finding, Result, Token};

const TITLE_UNITS: usize = 255;
/// Gitea has no limit of its own, but a page with much more is of no use to a reviewer.
const TEXT_UNITS: usize = 60_000;
/// For about two seconds after either branch moves, Gitea calls a pull request unmergeable while it tests the merge.
const MERGE_TEST: Duration = Duration::from_secs(5);

/// Opens a repository on Gitea or Forgejo. It does no I/O.
pub fn forge(repository: Repository) -> Result<Arc<dyn Forge>> {
    let client = Client::new(repository, None)?;
    Ok(Arc::new(GiteaForge { client, remarks: Remarks::default(), unmergeable: Cache::default() }))
}

struct GiteaForge {
    client: Client,
    remarks: Remarks,
    /// For each pull request that is not mergeable: its head and base, and when they were first seen so.
    unmergeable: Cache<u64, ([Commit; 2], Instant)>,
}

impl GiteaForge {
    async fn read_one(&self, number: u64) -> Result<Option<PullRequest>> {
        let Some(answer) = self.client.if_present(self.client.get(&["pulls", &number.to_string()])).await? else {
            return Ok(None);
        };
        let mut pull: Pull = answer.json()?;
        if pull.state() == PullRequestState::Merged {
            pull.head.sha = self.merged_head(number).await?.unwrap_or(pull.head.sha);
        }
        let mergeable = self.mergeable(&pull);
        let checks = ci::checks(&self.client, &pull).await?;
        let remarks = self.remarks.read(&self.client, &pull, answer.date().unwrap_or(Timestamp::MIN)).await?;
        Ok(Some(PullRequest {
            number,
            state: pull.state(),
            url: pull.html_url,
            head: pull.head.sha,
            base: pull.base.label,
            base_head: pull.base.sha,
            mergeable,
            checks,
            remarks,
        }))
    }

    /// A merged pull request goes on showing its branch's newest commit, which may never have been merged.
    async fn merged_head(&self, number: u64) -> Result<Option<Commit>> {
        let request = self.client.get(&["git", "refs", "pull", &number.to_string(), "head"]);
        let Some(answer) = self.client.if_present(request).await? else { return Ok(None) };
        let references: serde_json::Value = answer.json()?;
        Ok(references.pointer("/0/object/sha").and_then(|sha| sha.as_str()).map(Commit::from))
    }

    fn mergeable(&self, pull: &Pull) -> Mergeable {
        let is_open = pull.state() == PullRequestState::Open;
        let contains_base = pull.merge_base == pull.base.sha;
        if pull.mergeable || pull.draft || contains_base || !is_open {
            self.unmergeable.remove(&pull.number);
            return match (is_open, pull.mergeable) {
                (true, true) => Mergeable::Yes,
                (true, false) if !contains_base => Mergeable::NotReported,
                _ => Mergeable::Unknown,
            };
        }
        let commits = [pull.head.sha.clone(), pull.base.sha.clone()];
        match self.unmergeable.get(&pull.number).filter(|(seen, _)| *seen == commits) {
            Some((_, since)) if since.elapsed() >= MERGE_TEST => Mergeable::Conflicting,
            Some(_) => Mergeable::NotReported,
            None => {
                self.unmergeable.insert(pull.number, (commits, Instant::now()));
                Mergeable::NotReported
            }
        }
    }
}

#[async_trait]
impl Forge for GiteaForge {
    async fn git_password(&self) -> Result<SecretString> {
        self.client.token()
    }

    async fn find(&self, branch: &str, base: &str) -> Result<Option<Found>> {
        let Some(answer) = self.client.if_present(self.client.get(&["pulls", base, branch])).await? else {
            return Ok(None);
        };
        let oldest: Pull = answer.json()?;
        if oldest.state() == PullRequestState::Open && oldest.is_from(branch, base) {
            return Ok(Some(oldest.found()));
        }
        // The listing is newest first, and has no filter for the head.
        let mut pages = self.client.pages(self.client.get(&["pulls"]).query("state", "all").query("base_branch", base));
        while let Some(page) = pages.next::<Vec<Option<Pull>>>().await? {
            let mut pulls = page.iter().flatten();
            if let Some(newest) = pulls.clone().find(|pull| pull.is_from(branch, base)) {
                return Ok(Some(newest.found()));
            }
            if pulls.any(|pull| pull.number <= oldest.number) {
                break;
            }
        }
        Ok(oldest.is_from(branch, base).then(|| oldest.found()))
    }

    async fn open(&self, new: &NewPullRequest<'_>) -> Result<Found> {
        let body = json!({
            "head": new.branch,
            "base": new.base,
            "title": text::title(new.title, TITLE_UNITS),
            "body": text::markdown_within(new.body, TEXT_UNITS),
        });
        let request = Request::write(Method::POST, self.client.url(&["pulls"])).json(&body);
        let failure = match self.client.http.try_send(request).await {
            Ok(answer) => return Ok(answer.json::<Pull>()?.found()),
            Err(failure) => failure,
        };
        if failure.answer.as_ref().is_some_and(|answer| answer.status == StatusCode::CONFLICT)
            && let Some(found) = self.find(new.branch, new.base).await?
            && found.state == PullRequestState::Open
        {
            return Ok(found);
        }
        Err(failure.error)
    }

    async fn read(&self, numbers: &[u64]) -> Result<Vec<PullRequest>> {
        let mut pulls = Vec::new();
        for &number in numbers {
            pulls.extend(self.read_one(number).await?);
        }
        Ok(pulls)
    }

    async fn job_log(&self, job: u64, limit: usize) -> Result<Option<String>> {
        ci::job_log(&self.client, job, limit).await
    }

    async fn reply(&self, number: u64, thread: Option<&ThreadId>, text: &str, token: &Token) -> Result<()> {
        remarks::reply(&self.client, number, thread, text, token).await
    }

    async fn check(&self, branch: &str) -> Vec<Finding> {
        check::findings(&self.client, branch).await.unwrap_or_else(|error| vec![error.into()])
    }
}
