//! A pull request in the one form that every forge is read into.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::write::Token;
use crate::string_id;

string_id! {
    /// The full hash of a commit.
    Commit
}
string_id! {
    /// Names a remark among all those of its pull request, whether it is a review, a comment or part of a thread.
    RemarkId
}
string_id! {
    /// Names a thread on a line of the change. It holds what the forge needs to reply there.
    ThreadId
}

/// A pull request as one read found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub head: Commit,
    /// The branch that it is to be merged into.
    pub base: String,
    /// The newest commit of that branch.
    pub base_head: Commit,
    pub mergeable: Mergeable,
    /// The latest result of each check on `head`.
    pub checks: Vec<Check>,
    /// Everything that people and bots have sent, oldest first. An unsent draft is not among them.
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    Open,
    Merged,
    /// Closed without a merge.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mergeable {
    Yes,
    Conflicting,
    /// The forge has not worked it out, or does not say.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What the check says of its result. It may be empty.
    pub summary: String,
    pub url: Option<String>,
    /// The forge's id of the job, if the forge has a log of it.
    pub job: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Pending,
    Passed,
    /// It failed or timed out.
    Failed,
    /// It ended with no verdict on the code, such as a job that was cancelled or skipped.
    Inconclusive,
}

/// The summary of a review, a comment on the pull request, or a comment in a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub id: RemarkId,
    pub author: Author,
    /// When it was sent or last edited.
    pub at: Timestamp,
    /// Markdown. A review may have none.
    pub text: String,
    pub place: RemarkPlace,
    /// Set if it is a reply of ours. The author does not tell, since a person may review with our account.
    pub token: Option<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    pub name: String,
    /// They can write to the repository. A bot that the repository's owners installed counts.
    pub can_write: bool,
    pub bot: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RemarkPlace {
    Conversation,
    Review(ReviewVerdict),
    Thread(Thread),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub id: ThreadId,
    pub path: String,
    /// `None` for a thread on the whole file.
    pub line: Option<u32>,
    pub resolved: bool,
}
