//! What a command or a request did, or why it did nothing.

use serde::{Deserialize, Serialize};

use crate::model::ids::CardKey;

/// What a command has done.
#[derive(Clone, Debug, PartialEq)]
pub enum Confirmation {
    Paused,
    Resumed,
    Card { title: String, effect: Effect },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Queued,
    QueuedAsNewCard,
    TakenForOldCopy,
    SkipsBlockers,
    ResumesWrites,
    GoesBack,
    GetsMoreRounds,
    StartsFromBase,
    Cancelled,
    Approved,
    Denied,
}

/// Why a command has done nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NoSuchCard(String),
    /// The name, and the cards that it fits, with their titles.
    Ambiguous(String, Vec<(CardKey, String)>),
    Card {
        title: String,
        obstacle: Obstacle,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    BoardRemoved,
    Gone,
    Running,
    Writing,
    NotAtRoute,
    NothingToCancel,
    NothingToApprove,
}

/// Why a write that was requested through the API has been dropped. It is part of the state format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestFailure {
    CardGone,
    ColumnGone,
    /// The board's own message.
    Refused(String),
    /// The board cannot show whether the move was lost or was undone by a person.
    UnsureMove,
}
