//! A change to a card's repository or pull request. It waits in the outbox among the writes to the board, and each can
//! be sent again without landing twice.

use serde::{Deserialize, Serialize};

use crate::engine::storage::BlobId;
use crate::model::publishing::Branches;
use crate::model::pull_request::{Commit, PullRequest, PullRequestState, ThreadId};
use crate::model::routing::RouteKey;
use crate::model::workspace::WorkspaceId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CodeWrite {
    /// Commits what is in the workspace, and pushes it.
    Push {
        workspace: WorkspaceId,
        result: BlobId,
    },
    Open(Opening),
    Reply(PullRequestReply),
    /// Merges the base into the branch on the remote, unless they conflict.
    MergeBase(BaseMergeRequest),
    /// Removes the workspace, unless it holds work that has not been pushed.
    RemoveWorkspace(WorkspaceId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseMergeRequest {
    pub branches: Branches,
    /// The forge has reported no conflict, so a clean merge is not pushed.
    pub only_looks: bool,
}

/// Finds the branch's pull request, or opens one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub branches: Branches,
    pub commit: Commit,
    /// It becomes the description.
    pub result: BlobId,
    pub route: RouteKey,
    /// The number of the pull request that the branch had so far.
    pub known: Option<u64>,
    /// False where no person has asked for the work, so that their closing of the pull request stands.
    pub replaces_closed: bool,
}

impl Opening {
    /// Whether an earlier pull request of the branch makes a new one needless.
    pub fn is_served_by(&self, earlier: &PullRequest) -> bool {
        match earlier.state {
            PullRequestState::Open => true,
            PullRequestState::Merged => earlier.head == self.commit,
            // One that we do not know, and that has our commit, was opened just before a restart.
            PullRequestState::Closed if self.known != Some(earlier.number) => earlier.head == self.commit,
            PullRequestState::Closed => !self.replaces_closed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestReply {
    pub repository: Option<String>,
    pub number: u64,
    /// `None` is the conversation.
    pub thread: Option<ThreadId>,
    /// `None` if the agent has changed nothing.
    pub commit: Option<Commit>,
    pub result: BlobId,
}

impl CodeWrite {
    /// Whether it is dropped when a person takes the card. What has been pushed is still opened and answered.
    pub fn yields_to_person(&self) -> bool {
        matches!(self, Self::Push { .. } | Self::MergeBase(_))
    }
}
