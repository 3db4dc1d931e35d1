//! The decisions about one card. Each is a function of the card and its [`Context`].
//!
//! In the order of a card's life: `listing` and `arrival` judge what the board shows, `queueing` puts runs in line,
//! `starting` begins an attempt, `attempts` follows it, `ending` turns its outcome into writes, and `writing` sends
//! those. `next_call` chooses the card's one call to its board, and `replies` takes the answer.
//! `publishing` turns the work into a pull request, and `pull_requests` follows that.

pub mod alerts;
pub mod arrival;
pub mod attempts;
pub mod commands;
mod context;
mod ending;
mod late_feedback;
pub mod listing;
mod lost_state;
pub mod next_call;
pub mod old_copies;
mod outsiders;
mod publishing;
pub mod pull_requests;
pub mod queueing;
pub mod replies;
mod repositories;
mod results;
mod rounds;
pub mod starting;
mod stopping;
mod teams;
mod typing;
mod writing;

pub use context::{Context, FollowUp};

use super::card::TrackedCard;
use super::storage::StoreChange;
use super::timers::CardTimer;

/// Has the card read, also if the daemon stops before that.
pub fn hint_durably(card: &mut TrackedCard, cx: &mut Context<'_>) {
    if card.reads.hint_durably() {
        cx.out.changes.push(StoreChange::Hint(card.key.clone(), true));
    }
}

/// Picks up a card that has just been loaded from the store.
pub fn resume(card: &mut TrackedCard, cx: &mut Context<'_>) {
    for (id, child) in &card.record.children {
        cx.board.children.insert(id, child);
    }
    // The request may have gone out just before the last daemon stopped.
    if card.record.outbox.has_sent() {
        cx.start_timer(CardTimer::WriteDeadline, writing::deadline(card, cx));
    }
}
