//! What every forge can do with the pull requests of one repository.

pub mod text;

mod address;
pub mod webhook;

use std::sync::Arc;

pub use address::{Address, ForgeKind, ForgeSettings};
use async_trait::async_trait;
pub use kanbridge_core::model::pull_request::*;
use secrecy::SecretString;
use url::Url;

use crate::{Finding, Result, SecretEnv, Secrets, Token};

/// One repository on a forge. Opening one does no I/O. No method repeats a request that may have landed.
///
/// Text is passed as it was written. The forge sends it so that it mentions nobody and closes no issue, and shortens
/// what is past its limits.
#[async_trait]
pub trait Forge: Send + Sync {
    /// The password with which git reaches the repository over HTTP.
    async fn git_password(&self) -> Result<SecretString>;

    /// The newest pull request from this branch into `base`, in any state. One from a fork is never found.
    async fn find(&self, branch: &str, base: &str) -> Result<Option<Found>>;

    /// Opens a pull request. If the branch has an open one already, that one is returned.
    async fn open(&self, new: &NewPullRequest<'_>) -> Result<Found>;

    /// The pull requests with these numbers, as they are now. One that no longer exists is left out. A part that
    /// cannot be read fails the call, and is never taken to be empty.
    async fn read(&self, numbers: &[u64]) -> Result<Vec<PullRequest>>;

    /// The last `limit` bytes of the log of a [`Check::job`], or `None` if the forge no longer has it.
    async fn job_log(&self, job: u64, limit: usize) -> Result<Option<String>>;

    /// Replies in a thread, or else in the conversation. A later read shows the reply with its token.
    async fn reply(&self, number: u64, thread: Option<&ThreadId>, text: &str, token: &Token) -> Result<()>;

    /// Tests the token, its right to push and to open pull requests, and whether a rule protects `branch`, which
    /// stands for the cards' branches and need not exist. It changes nothing.
    async fn check(&self, branch: &str) -> Vec<Finding>;
}

/// What a forge needs to be opened.
#[derive(Clone)]
pub struct Repository {
    /// The forge's own pages, such as `https://github.com/` or `https://example.com/git/`.
    pub site: Url,
    pub owner: String,
    pub name: String,
    /// The address of the forge's API, if it does not follow from `site`.
    pub api_url: Option<Url>,
    /// If unset, the forge's usual variable.
    pub token_env: Option<SecretEnv>,
    pub secrets: Arc<dyn Secrets>,
}

#[derive(Clone, Copy, Debug)]
pub struct NewPullRequest<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    /// Markdown.
    pub body: &'a str,
}
