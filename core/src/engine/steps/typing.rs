//! A card that is blank, or that a person is still typing, is not work yet.
//!
//! Boards save a new card before its text is complete. So one that was added where it stands starts once its text has
//! stayed the same for a while. Dragging a card says that it is ready, and such a card waits only if it is blank.

use std::time::Duration;

use jiff::Timestamp;

use super::Context;
use crate::engine::card::{TrackedCard, Typing};
use crate::engine::timers::CardTimer;
use crate::model::board::Listed;
use crate::model::card::Card;
use crate::model::ids::digest;
use crate::model::reasons::{Notice, Situation};
use crate::model::time::after;

/// For how long a card counts as new. It also ends the wait for a text that a program keeps changing.
const NEW_FOR: Duration = Duration::from_secs(600);
/// A card that stays blank is read less and less often, down to this.
const LONGEST_BLANK_WAIT: Duration = Duration::from_secs(300);

/// Judges the card as its first prompt would show it. If it must wait, it is looked at again when the timer ends.
pub fn must_wait(card: &mut TrackedCard, cx: &mut Context<'_>, filled: &Card) -> bool {
    let before = std::mem::take(&mut card.typing);
    if !may_be_unfinished(card) {
        return false;
    }
    let pause = cx.board.settings.typing_pause();
    let wait = if is_blank(filled) {
        let since = if let Typing::Blank { since } = before { since } else { cx.now };
        if since == cx.now {
            cx.report(card, Notice::Held(Situation::Blank));
        }
        card.typing = Typing::Blank { since };
        let blank_for = cx.now.duration_since(since).unsigned_abs();
        blank_for.min(LONGEST_BLANK_WAIT).max(cx.board.settings.poll())
    } else {
        let text = text_digest(filled);
        let since = match before {
            Typing::Done if filled.added_here.is_some_and(|added| is_recent(added, cx.now)) => cx.now,
            Typing::Blank { .. } => cx.now,
            Typing::Unsure { text: earlier, since } if earlier != text && is_recent(since, cx.now) => since,
            _ => return false,
        };
        if pause.is_zero() {
            return false;
        }
        card.typing = Typing::Unsure { text, since };
        pause
    };
    cx.start_timer(CardTimer::Typing, wait);
    card.reads.forget_card();
    true
}

pub fn is_waiting(card: &TrackedCard, cx: &Context<'_>) -> bool {
    card.typing != Typing::Done && cx.is_timer_running(CardTimer::Typing) && may_be_unfinished(card)
}

/// A title in a listing shows that a blank card is worth another look.
pub fn note_listing(card: &TrackedCard, cx: &mut Context<'_>, listed: &Listed) {
    if matches!(card.typing, Typing::Blank { .. }) && !listed.title.trim().is_empty() {
        cx.cancel_timer(CardTimer::Typing);
    }
}

/// False once work has begun or a person has asked for it, and for a card that we added or moved.
fn may_be_unfinished(card: &TrackedCard) -> bool {
    let record = &card.record;
    let is_ours = record.location.is_allowed() || record.created_by.is_some();
    !is_ours && record.active().is_some_and(|it| !it.has_started() && !it.is_released() && it.extra_turns() == 0)
}

fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now < after(time, NEW_FOR)
}

fn texts(card: &Card) -> impl Iterator<Item = &str> {
    let comments = card.comments.iter().filter(|comment| !comment.is_from_bot).map(|comment| comment.text.as_str());
    let files = card.attachments.iter().map(|file| file.name.as_str());
    [card.title.as_str(), card.body.as_str()].into_iter().chain(comments).chain(files)
}

fn is_blank(card: &Card) -> bool {
    card.results.is_empty() && card.attachments.is_empty() && texts(card).all(|text| text.trim().is_empty())
}

fn text_digest(card: &Card) -> String {
    digest(&texts(card).collect::<Vec<_>>().join("\n"))
}
