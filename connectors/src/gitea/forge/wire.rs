//! Gitea's JSON for pull requests and reviews.

use jiff::Timestamp;
use serde::Deserialize;

use crate::forge::{Commit, Found, PullRequestState};
use crate::gitea::wire::{State, User, or_default};

#[derive(Deserialize)]
pub(super) struct Pull {
    pub number: u64,
    pub html_url: String,
    state: State,
    merged: bool,
    #[serde(default)]
    pub draft: bool,
    /// Also false for a draft, after the merge, and while the server is working it out.
    pub mergeable: bool,
    pub head: Branch,
    pub base: Branch,
    pub merge_base: Commit,
    pub comments: u64,
    pub updated_at: Timestamp,
}

#[derive(Deserialize)]
pub(super) struct Branch {
    /// The branch's name, which `ref` loses when the branch is deleted.
    pub label: String,
    pub sha: Commit,
    pub repo_id: i64,
}

impl Pull {
    pub fn state(&self) -> PullRequestState {
        match self.state {
            _ if self.merged => PullRequestState::Merged,
            State::Open => PullRequestState::Open,
            State::Closed => PullRequestState::Closed,
        }
    }

    pub fn is_from(&self, branch: &str, base: &str) -> bool {
        self.head.repo_id == self.base.repo_id && self.head.label == branch && self.base.label == base
    }

    pub fn found(&self) -> Found {
        Found { number: self.number, url: self.html_url.clone(), state: self.state() }
    }
}

#[derive(Deserialize)]
pub(super) struct Review {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub state: ReviewState,
    pub body: String,
    #[serde(default)]
    pub dismissed: bool,
    pub comments_count: usize,
    /// `submitted_at` is when its draft was begun.
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum ReviewState {
    Approved,
    RequestChanges,
    Comment,
    /// A draft that has not been sent.
    Pending,
    /// Such as a request for a review.
    #[serde(other)]
    Other,
}

#[derive(Clone, Deserialize)]
pub(super) struct LineComment {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub body: String,
    pub path: String,
    /// The line in the new file, or 0.
    pub position: u32,
    /// The line in the old file, or 0.
    pub original_position: u32,
    /// Set on a thread's first comment only.
    pub resolver: Option<User>,
    pub updated_at: Timestamp,
}
