//! What a decision about one card may use besides that card.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

use crate::engine::board::TrackedBoard;
use crate::engine::calls::Call;
use crate::engine::card::{Loss, TrackedCard};
use crate::engine::protocol::{Action, Decisions};
use crate::engine::scheduler::Scheduler;
use crate::engine::storage::{BlobId, StoreChange};
use crate::engine::timers::{BoardTimer, CardTimer, Timer, Timers};
use crate::model::ids::{CardId, CardKey, ExecutorName};
use crate::model::reasons::Notice;
use crate::model::settings::Settings;
use crate::model::time::after;
use crate::model::write::NewCard;

pub struct Context<'a> {
    pub key: &'a CardKey,
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub board: &'a mut TrackedBoard,
    pub scheduler: &'a mut Scheduler,
    pub timers: &'a mut Timers,
    pub random: &'a mut fastrand::Rng,
    pub out: &'a mut Decisions,
    pub follow_ups: &'a mut Vec<(CardKey, FollowUp)>,
}

/// What a decision about one card means for another. It is carried out later in the same round.
pub enum FollowUp {
    Read,
    /// Its next step is to be worked out again.
    Revisit,
    /// A plan has just added it.
    Added(Box<NewCard>),
    /// It went in the save of an old copy, or of what may be one, from about this time.
    RemovedByOldCopy {
        copied: Timestamp,
        loss: Loss,
    },
    /// A person has said that its last save was an old copy, which matters to the cards that went in that save.
    OldCopyConfirmed,
    /// Its attempt has paused this executor, which matters to the cards that wait for that.
    ExecutorPaused(ExecutorName),
}

impl Context<'_> {
    pub fn follow_up(&mut self, other: &CardId, follow_up: FollowUp) {
        self.follow_ups.push((CardKey::new(&self.key.board, other), follow_up));
    }

    pub fn report(&mut self, card: &TrackedCard, notice: Notice<'_>) {
        self.out.report(Some(&self.key.board), Some(card.in_report()), notice);
    }

    pub fn call(&mut self, card: &mut TrackedCard, call: Call) {
        card.calls.begin();
        self.board.activity.begin_call();
        self.out.act(Action::Call(self.key.clone(), call));
    }

    pub fn store(&mut self, id: BlobId, bytes: impl Into<Bytes>) {
        self.out.durable = true;
        self.out.changes.push(StoreChange::Blob(self.key.clone(), id, bytes.into()));
    }

    pub fn start_timer(&mut self, timer: CardTimer, wait: Duration) {
        self.set_timer(timer, after(self.now, wait));
    }

    pub fn set_timer(&mut self, timer: CardTimer, at: Timestamp) {
        self.timers.set(self.timer(timer), at);
    }

    pub fn cancel_timer(&mut self, timer: CardTimer) {
        self.timers.cancel(&self.timer(timer));
    }

    pub fn poll_pull_requests_now(&mut self) {
        self.timers.cancel(&self.board.timer(BoardTimer::PullRequests));
    }

    pub fn timer_due(&self, timer: CardTimer) -> Option<Timestamp> {
        self.timers.due(&self.timer(timer))
    }

    pub fn is_timer_running(&self, timer: CardTimer) -> bool {
        self.timer_due(timer).is_some()
    }

    fn timer(&self, timer: CardTimer) -> Timer {
        Timer::Card(self.key.clone(), timer)
    }
}
