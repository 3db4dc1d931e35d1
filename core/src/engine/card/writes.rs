//! A write that waits in a card's outbox. Large contents stay in the store, and are named here.

use serde::{Deserialize, Serialize};

use super::code_writes::CodeWrite;
use crate::engine::storage::BlobId;
use crate::model::card::{Card, fold_name};
use crate::model::ids::{ColumnId, digest};
use crate::model::routing::Target;
use crate::model::write::{Output, Token};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingWrite {
    pub token: Token,
    #[serde(rename = "what")]
    pub kind: WriteKind,
    pub purpose: Purpose,
    /// Some or all of it may be on the board already.
    pub resend: bool,
    /// For a write that replaces a field, the digest of the text that it may replace.
    pub replaces: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// It shows how the transition ended. The card is held if the board refuses it.
    Outcome,
    /// Nothing depends on it any more, so a refusal only drops it.
    Leftover,
    /// It says why the card is held, and so goes out despite the hold.
    Explanation,
    /// It puts back what the save of an old copy undid.
    Restoration,
    /// It was asked for through the API. Like a person's own change, it does not wait for a hold.
    Requested,
    /// The pull request calls for it. It is dropped if a person moves the card first.
    PullRequest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteKind {
    Result { agent: String, number: u32, text: BlobId, to: Output },
    Attachment { agent: String, number: u32, name: String, bytes: BlobId },
    Note(String),
    Comment(String),
    Field { name: String, value: String },
    Child(NewChild),
    Move(Target),
    Code(Box<CodeWrite>),
}

impl From<CodeWrite> for WriteKind {
    fn from(write: CodeWrite) -> Self {
        Self::Code(Box::new(write))
    }
}

/// A card that a plan adds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewChild {
    pub column: ColumnId,
    pub title: String,
    pub body: String,
    pub assignee: Option<String>,
    /// Its blockers, as indexes into the transition's children.
    pub after: Vec<usize>,
}

impl WriteKind {
    /// The field whose text this replaces.
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Field { name, .. } | Self::Result { to: Output::Field(name), .. } => Some(name),
            _ => None,
        }
    }

    pub fn is_move(&self) -> bool {
        matches!(self, Self::Move(_))
    }

    pub fn code(&self) -> Option<&CodeWrite> {
        if let Self::Code(write) = self { Some(write) } else { None }
    }

    /// True unless it goes to another card, or to the repository.
    pub fn is_on_card(&self) -> bool {
        !matches!(self, Self::Child(_) | Self::Code(_))
    }

    pub fn is_child(&self) -> bool {
        matches!(self, Self::Child(_))
    }
}

impl PendingWrite {
    /// The target, if this is the move with which a transition ends.
    pub fn final_move(&self) -> Option<&Target> {
        match &self.kind {
            WriteKind::Move(target) if self.purpose == Purpose::Outcome => Some(target),
            _ => None,
        }
    }

    /// True if it could undo a person's change, or is pointless once a person has moved the card.
    pub fn needs_fresh_read(&self) -> bool {
        self.kind.is_move()
            || self.kind.is_child()
            || self.kind.field().is_some()
            || self.purpose == Purpose::Restoration
    }

    /// True if it replaces a field in which a person has typed since the run began.
    pub fn would_overwrite(&self, card: &Card) -> bool {
        let (Some(name), Some(expected)) = (self.kind.field(), &self.replaces) else { return false };
        let present = card.fields.iter().find(|(known, _)| fold_name(known) == fold_name(name));
        present.is_some_and(|(_, text)| !text.is_empty() && digest(text) != *expected)
    }
}
