//! The pull requests of one repository.

mod check;
mod checks;
mod log;
mod publish;
mod queries;
mod read;
mod remarks;

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use self::read::Known;
use super::client::Client;
use super::site::Site;
use crate::cache::Cache;
use crate::forge::{Forge, Found, NewPullRequest, PullRequest, PullRequestState, Repository, ThreadId};
use crate::{Error, Finding, Result, Token};

/// How many pull requests are kept in memory. One that is forgotten is read in full again.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(500).unwrap();

/// Fails only on an invalid address. A missing token is reported by the first call.
pub fn forge(repository: Repository) -> Result<Arc<dyn Forge>> {
    let Repository { site, owner, name, api_url, token_env, secrets } = repository;
    let client = Client::new(Site::new(&site, api_url.as_ref())?, token_env, secrets, None)?;
    Ok(Arc::new(GitHub { client, owner, name, known: Cache::of(REMEMBERED) }))
}

struct GitHub {
    client: Client,
    owner: String,
    name: String,
    /// Each pull request as it was last read.
    known: Cache<u64, Arc<Known>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum State {
    Open,
    Merged,
    Closed,
}

impl From<State> for PullRequestState {
    fn from(state: State) -> Self {
        match state {
            State::Open => Self::Open,
            State::Merged => Self::Merged,
            State::Closed => Self::Closed,
        }
    }
}

impl GitHub {
    fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    /// Adds the variables that name the repository.
    fn variables(&self, mut others: Value) -> Value {
        others["owner"] = json!(self.owner);
        others["name"] = json!(self.name);
        others
    }

    fn not_visible(&self) -> Error {
        Error::board(format!(
            "GitHub shows the token no repository {}; check the remote's address, and that the token may read it",
            self.full_name()
        ))
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn git_password(&self) -> Result<SecretString> {
        self.client.token().await
    }

    async fn find(&self, branch: &str, base: &str) -> Result<Option<Found>> {
        self.newest(json!({ "branch": branch, "base": base })).await
    }

    async fn open(&self, new: &NewPullRequest<'_>) -> Result<Found> {
        self.open_pull_request(new).await
    }

    async fn read(&self, numbers: &[u64]) -> Result<Vec<PullRequest>> {
        self.read_pull_requests(numbers).await
    }

    async fn job_log(&self, job: u64, limit: usize) -> Result<Option<String>> {
        self.end_of_log(job, limit).await
    }

    async fn reply(&self, number: u64, thread: Option<&ThreadId>, text: &str, token: &Token) -> Result<()> {
        self.send_reply(number, thread, text, token).await
    }

    async fn check(&self, branch: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Err(error) = self.add_findings(&mut findings, branch).await {
            findings.push(error.into());
        }
        findings
    }
}
