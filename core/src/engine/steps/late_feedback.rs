//! What a person writes on a card during a run is never passed over. The card is checked for it in the read that
//! comes before the move. The result is posted either way, and the agent then gets another turn.

use super::{Context, arrival, writing};
use crate::engine::card::{PendingWrite, Purpose, TrackedCard, TransitionState, WriteKind};
use crate::engine::scheduler::Spender;
use crate::model::card::CardText;
use crate::model::reasons::{Note, Notice};
use crate::model::routing::Route;
use crate::model::spending::Spent;
use crate::prompt::LateFeedback;

const MOST_EXTRA_TURNS: u8 = 2;

/// True if nothing more can be written before the check.
pub fn is_check_due(card: &TrackedCard, cx: &Context<'_>) -> bool {
    let outbox = &card.record.outbox;
    if !outbox.awaits_feedback_check() || outbox.has_sent() || outbox.hold().is_some() || card.record.location.is_gone()
    {
        return false;
    }
    let needs_check = |write: &PendingWrite| write.purpose == Purpose::Outcome && write.needs_fresh_read();
    outbox.writes().is_empty()
        || (writing::has_writes(card, cx) && writing::next_batch(card, cx).iter().any(needs_check))
}

pub fn check(card: &mut TrackedCard, cx: &mut Context<'_>, text: &CardText) {
    if !is_check_due(card, cx) {
        return;
    }
    let agents = card.record.outbox.finish_feedback_check();
    let allow_users = &cx.board.settings.rules.allow_users;
    let late = card.record.prompts.late_feedback(&agents, text, allow_users);
    // No board tells who edited a brief, so that starts nothing where only some users may.
    let may_any_editor = allow_users.is_empty() && card.record.accepted_brief.is_none();
    let calls_for_turn = !late.comments.is_empty() || (late.brief_was_edited && may_any_editor);
    if calls_for_turn && let Some(route) = route_for_extra_turn(card, cx) {
        begin_extra_turn(card, cx, &route);
    } else if !late.is_empty() {
        note_unseen(card, cx, &late);
    }
}

/// `None` if a limit forbids the turn, or if the card is no longer at a route.
fn route_for_extra_turn(card: &TrackedCard, cx: &Context<'_>) -> Option<Route> {
    let spender = Spender { run: Spent::default(), card: &card.record.spending, released: false };
    if card.record.summary.closed
        || card.record.current()?.extra_turns() >= MOST_EXTRA_TURNS
        || cx.scheduler.ledger.reached_limit(cx.settings, &spender, cx.now).is_some()
    {
        return None;
    }
    cx.board.routing.route(card.record.location.place()?).cloned()
}

/// The turn has a transition of its own, as after `retry`, so that each transition has one result.
fn begin_extra_turn(card: &mut TrackedCard, cx: &mut Context<'_>, route: &Route) {
    let Some(transition) = card.record.current() else { return };
    let number = transition.extra_turns() + 1;
    let kept_fields = card.reads.just_read().map(|read| transition.changed_fields(read)).unwrap_or_default();
    cx.out.durable = true;
    cx.report(card, Notice::ExtraTurn { agent: &route.agent });
    card.record.outbox.give_up_move();
    arrival::begin(card, cx, route, TransitionState::Active);
    if let Some(transition) = card.record.current_mut() {
        transition.make_extra_turn(number, kept_fields);
    }
}

fn note_unseen(card: &mut TrackedCard, cx: &mut Context<'_>, late: &LateFeedback<'_>) {
    let Some(transition) = card.record.current() else { return };
    let note = Note::NotSeen {
        agent: transition.agent(),
        brief_was_edited: late.brief_was_edited,
        comments: late.comments.iter().map(|comment| comment.text.as_str()).collect(),
    };
    let text = note.to_string();
    cx.report(card, Notice::Noted(note));
    let write = card.record.new_write(&card.key, WriteKind::Note(text), Purpose::Outcome);
    card.record.outbox.push_after_result(write);
}
