//! The replies to commands and requests.

use std::fmt::{Display, Formatter, Result};

use crate::model::reasons::{Confirmation, Effect, Obstacle, Refusal, RequestFailure};

/// How many of the cards that an ambiguous name fits are listed.
const MOST_LISTED: usize = 5;

impl Display for Confirmation {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Paused => {
                f.write_str("Paused. What is running will finish; nothing starts until `kanbridge resume`.")
            }
            Self::Resumed => f.write_str("Resumed."),
            Self::Card { title, effect } => write!(f, "\"{title}\" {effect}."),
        }
    }
}

impl Display for Effect {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Queued => "is queued",
            Self::QueuedAsNewCard => "is queued as a new card",
            Self::TakenForOldCopy => "is taken for an old copy, and will get its results back",
            Self::SkipsBlockers => "no longer waits for other cards",
            Self::ResumesWrites => "will have its stored result written; no agent runs again",
            Self::GoesBack => "goes back to its column and starts afresh",
            Self::GetsMoreRounds => "goes back to its agent with the feedback on its pull request",
            Self::StartsFromBase => "starts again in a new workspace; the old one and its branch are kept",
            Self::Cancelled => "is cancelled, and stays where it is",
            Self::Approved => "may go ahead",
            Self::Denied => "had its request denied",
        })
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::NoSuchCard(name) => {
                write!(f, "no card `{name}` has been at a route; `kanbridge status` lists those that have")
            }
            Self::Ambiguous(name, cards) => {
                let listed = cards.iter().take(MOST_LISTED);
                let listed: Vec<_> =
                    listed.map(|(card, title)| format!("{}/{} ({title})", card.board, card.id)).collect();
                write!(f, "`{name}` fits {} cards; name one by its id: {}", cards.len(), listed.join(", "))
            }
            Self::Card { title, obstacle } => write!(f, "\"{title}\" {obstacle}."),
        }
    }
}

impl std::error::Error for Refusal {}

impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::BoardRemoved => "is on a board that is no longer in the config",
            Self::Gone => "is no longer on its board",
            Self::Running => "is running; `kanbridge cancel` stops it",
            Self::Writing => "has a write under way; try again in a moment",
            Self::NotAtRoute => "is not at a route; drag it to an agent's column to run it again",
            Self::NothingToCancel => "has nothing running or waiting",
            Self::NothingToApprove => "is not waiting for an approval",
        })
    }
}

impl Display for RequestFailure {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::CardGone => f.write_str("the card is no longer on its board"),
            Self::ColumnGone => f.write_str("the column is no longer on the board"),
            Self::Refused(message) => f.write_str(message),
            Self::UnsureMove => f.write_str(
                "the board does not show whether the move was lost or undone by a person; look at the card, and move \
                 it again if need be",
            ),
        }
    }
}
