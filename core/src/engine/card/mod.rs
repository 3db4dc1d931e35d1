//! One card's state. Each part keeps its own invariant, and `steps` makes the decisions that involve several.

mod alerts;
mod calls;
mod cancelled;
mod code_writes;
mod ids;
mod location;
mod outbox;
mod pull_request;
mod pull_request_reads;
mod reads;
mod record;
mod run;
mod stored_run;
mod trail;
mod transition;
mod writes;

use jiff::Timestamp;

pub use alerts::{Alert, AlertDelivery};
pub use calls::{Calls, MOST_FAILURES};
pub use cancelled::{Abandonments, CancelledAttempt};
pub use code_writes::{BaseMergeRequest, CodeWrite, Opening, PullRequestReply};
pub use location::Movement;
pub use outbox::{Batch, RequestState};
pub use pull_request::{PullRequestRecord, Round};
pub use pull_request_reads::PullRequestReads;
pub use reads::Reads;
pub use record::{AddedCard, CardRecord, ChildCard, Conversation, Loss};
pub use run::{Run, RunState};
pub use trail::Step;
pub use transition::{Transition, TransitionState};
pub use writes::{NewChild, PendingWrite, Purpose, WriteKind};

use super::protocol::ReportedCard;
use super::team::Streams;
use crate::model::ids::CardKey;
use crate::model::pull_request::PullRequestState;

/// A card that the engine knows of. Only `record` outlasts a restart.
pub struct TrackedCard {
    pub key: CardKey,
    pub record: CardRecord,
    pub reads: Reads,
    pub pull_request_reads: PullRequestReads,
    pub calls: Calls,
    pub alert_delivery: AlertDelivery,
    pub abandonments: Abandonments,
    pub streams: Streams,
    pub typing: Typing,
}

/// Whether a person has finished writing the card, as far as the looks before its first run have shown.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum Typing {
    /// Nothing has shown otherwise.
    #[default]
    Done,
    Blank {
        since: Timestamp,
    },
    /// It is finished if the next look finds the same digest of its text.
    Unsure {
        text: String,
        since: Timestamp,
    },
}

impl TrackedCard {
    pub fn new(key: CardKey, record: CardRecord) -> Self {
        Self {
            key,
            record,
            reads: Reads::default(),
            pull_request_reads: PullRequestReads::default(),
            calls: Calls::default(),
            alert_delivery: AlertDelivery::default(),
            abandonments: Abandonments::default(),
            streams: Streams::default(),
            typing: Typing::default(),
        }
    }

    /// What people call the card: its key, or else its id.
    pub fn name(&self) -> &str {
        self.record.summary.key.as_deref().unwrap_or(self.key.id.as_str())
    }

    pub fn in_report(&self) -> ReportedCard {
        ReportedCard { id: self.key.id.clone(), name: self.name().to_owned(), title: self.record.summary.title.clone() }
    }

    /// True while a read is due or a call is under way.
    pub fn is_being_looked_at(&self) -> bool {
        self.reads.is_hinted() || self.calls.is_in_flight()
    }

    /// Since when the card has been deleted, or has been at no route with nothing left to do.
    pub fn idle_since(&self) -> Option<Timestamp> {
        let record = &self.record;
        let has_loose_ends = self.is_being_looked_at() || !record.cancelled.is_empty() || record.alerts.has_unsent();
        if has_loose_ends || !record.is_worth_storing() {
            return None;
        }
        if let Some(gone) = record.location.gone_since() {
            return Some(gone);
        }
        if record.current().is_some() || !record.outbox.is_empty() || record.alerts.announced_in().is_some() {
            return None;
        }
        if record.pull_request.as_ref().is_some_and(|it| it.state() == PullRequestState::Open) {
            return None;
        }
        Some(record.location.placed_at().max(record.ids.created()))
    }

    /// Gives back the memory that only a card at work needs. There can be many thousands of others.
    pub fn shrink(&mut self) {
        self.reads.forget_card();
        self.record.outbox.shrink();
        self.record.trail.shrink();
    }
}
