//! What comes of publishing a card's work.

use serde::{Deserialize, Serialize};

use super::pull_request::Commit;

/// A card's branch, and the one that it is to be merged into. It is part of the state format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branches {
    /// See [`WorkspaceId::repository`](super::workspace::WorkspaceId).
    pub repository: Option<String>,
    pub branch: String,
    pub base: String,
}

/// A card's work, committed and pushed as far as its repository allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pushed {
    pub branches: Branches,
    pub commit: Commit,
    pub to: Destination,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The repository has no remote.
    Local,
    /// The remote is on no known forge.
    Remote,
    Forge,
}

/// Why a card's work is not published. It is part of the state format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PublishFailure {
    /// The branch does not differ from its base.
    Empty,
    /// The agent was called for a failed check or a conflict, and has changed nothing.
    Unchanged,
    /// These files conflict with commits that someone else has pushed to the branch.
    Diverged(Vec<String>),
    /// This folder is a repository of its own, and has changes.
    NestedRepository(String),
    /// The workspace is not on this machine.
    NoWorkspace,
    /// git or the forge has refused, with this message.
    Refused(String),
}

impl PublishFailure {
    /// Whether it takes another run to get past it. For the others, the same work is published again.
    pub fn needs_agent(&self) -> bool {
        matches!(self, Self::Empty | Self::Unchanged | Self::Diverged(_) | Self::NoWorkspace)
    }
}

/// What came of merging the base into a card's branch on the remote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BaseMerge {
    /// The branch has all of the base now, or had it already.
    Clean,
    /// Nothing was pushed.
    Conflicts,
}
