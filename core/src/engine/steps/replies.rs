//! Takes the board's reply to a card's call.

use super::old_copies::added_cards;
use super::{Context, arrival, ending, late_feedback, listing, publishing, queueing, starting, teams, writing};
use crate::engine::calls::Returned;
use crate::engine::card::TrackedCard;
use crate::engine::storage::StoreChange;
use crate::engine::timers::CardTimer;
use crate::model::card::{Card, CardText};
use crate::model::error::{Error, ErrorClass};
use crate::model::reasons::{Notice, RunFailure};
use crate::model::time::board_backoff;

pub fn handle(card: &mut TrackedCard, cx: &mut Context<'_>, returned: Returned) {
    if !card.calls.end() {
        return;
    }
    cx.board.activity.end_call();
    if let Returned::Read { from_queue: true, .. } = returned {
        cx.board.read_queue.end_read();
    }
    match returned {
        Returned::Read { result: Ok(read), .. } => {
            clear_failures_unless_work_follows(card, cx);
            take_read(card, cx, read);
        }
        Returned::ReadWithText(Ok(found)) => {
            clear_failures_unless_work_follows(card, cx);
            let (read, text) = found.unzip();
            if take_read(card, cx, read)
                && let Some(text) = text
            {
                late_feedback::check(card, cx, &text);
            }
        }
        Returned::Fill(Ok(filled)) => {
            card.calls.clear_failures();
            ending::resume_on_reply(card, cx, &filled);
        }
        Returned::Prepare(run, Ok(inputs)) => {
            card.calls.clear_failures();
            starting::start(card, cx, &run, &inputs);
        }
        Returned::Prepare(run, Err(error)) if error.class == ErrorClass::Permanent => {
            ending::fail_run(card, cx, &run, &RunFailure::UnreadableCard(error));
        }
        Returned::Read { result: Err(error), .. }
        | Returned::ReadWithText(Err(error))
        | Returned::Fill(Err(error))
        | Returned::Prepare(_, Err(error)) => {
            card.reads.hint();
            retry_later(card, cx, error);
        }

        Returned::LoadAnswers(Ok(answers)) => {
            clear_failures_unless_work_follows(card, cx);
            teams::finish(card, cx, answers);
        }
        Returned::LoadAnswers(Err(error)) => retry_later(card, cx, error),

        Returned::Send { expected, result: Ok(read) } => take_landing(card, cx, read, expected),
        Returned::Create(Ok(id)) => writing::child_added(card, cx, id),
        Returned::Find { could_still_land, result: Ok(landed) } => writing::found(card, cx, landed, could_still_land),
        Returned::Send { result: Err(error), .. }
        | Returned::Create(Err(error))
        | Returned::Find { result: Err(error), .. }
            if error.class == ErrorClass::Permanent =>
        {
            writing::refused(card, cx, &error);
        }
        Returned::Send { result: Err(error), .. } | Returned::Create(Err(error)) => retry_write(card, cx, error),
        Returned::Find { result: Err(error), .. } => retry_later(card, cx, error),

        Returned::Code(Ok(returned)) => publishing::handle(card, cx, returned),
        Returned::Code(Err(error)) if matches!(error.class, ErrorClass::Permanent | ErrorClass::Board) => {
            publishing::refused(card, cx, &error);
        }
        // No poll of the board would show that the forge is down, so the card itself has to count as stuck.
        Returned::Code(Err(error)) if error.class == ErrorClass::Passing => {
            retry_later(card, cx, Error::board(error.message));
        }
        Returned::Code(Err(error)) => retry_write(card, cx, error),

        Returned::AddAgain(Ok(_)) => added_cards::recovered(card, cx),
        Returned::AddAgain(Err(error)) if error.class == ErrorClass::Permanent => {
            added_cards::recovery_refused(card, cx, &error);
        }
        Returned::AddAgain(Err(error)) => {
            card.reads.hint();
            retry_later(card, cx, error);
        }

        // A board cannot change a card in its trash, so the mark counts as showing in case the card comes back.
        Returned::Mark { .. } if card.record.location.is_gone() => card.reads.note_mark_stuck(),
        Returned::Mark { working, result: Ok(()) } => {
            card.calls.clear_failures();
            card.record.marked = working;
        }
        // No result waits for the mark. Only its removal is worth another call.
        Returned::Mark { working: true, result: Err(error) } => cx.report(card, Notice::MarkFailed(&error)),
        // The card may be in a column that forbids edits, and leave it later.
        Returned::Mark { result: Err(error), .. } if error.class == ErrorClass::Permanent => {
            card.reads.note_mark_stuck();
            cx.report(card, Notice::MarkFailed(&error));
        }
        Returned::Mark { result: Err(error), .. } => retry_later(card, cx, error),
    }
}

/// A write has landed. The read that would follow it is saved if the board has returned the card, or if we can tell
/// what our move has made of it.
fn take_landing(
    card: &mut TrackedCard,
    cx: &mut Context<'_>,
    read: Option<(Card, CardText)>,
    expected: Option<Box<Card>>,
) {
    let was_hinted = card.reads.is_hinted();
    writing::landed(card, cx);
    let is_due_to_our_move = !was_hinted && card.record.location.was_moved_by_us();
    if let Some((read, text)) = read {
        if is_due_to_our_move {
            card.reads.begin();
        }
        if take_read(card, cx, Some(read)) {
            late_feedback::check(card, cx, &text);
        }
    } else if is_due_to_our_move && let Some(expected) = expected {
        card.reads.begin();
        if take_read(card, cx, Some(*expected)) {
            card.reads.mark_assumed();
        }
    }
}

/// A failing write is preceded by a read each time, and that read's success says nothing about the write.
fn clear_failures_unless_work_follows(card: &mut TrackedCard, cx: &Context<'_>) {
    if !writing::has_writes(card, cx) && queueing::admitted_run(card, cx).is_none() && !card.record.marked {
        card.calls.clear_failures();
    }
}

/// Returns false if the read cannot be judged until the board has been swept.
fn take_read(card: &mut TrackedCard, cx: &mut Context<'_>, read: Option<Card>) -> bool {
    if !cx.board.is_usable() {
        card.reads.hint();
        return false;
    }
    if read.as_ref().is_some_and(|read| cx.board.may_be_renamed(&read.place.column)) {
        card.reads.hint();
        cx.board.poller.require_sweep();
        return false;
    }
    arrival::judge(card, cx, read);
    listing::compare_with_read(card, cx);
    if card.reads.take_stored_hint() {
        cx.out.changes.push(StoreChange::Hint(card.key.clone(), false));
    }
    true
}

fn retry_write(card: &mut TrackedCard, cx: &mut Context<'_>, error: Error) {
    if error.class == ErrorClass::Unanswered {
        cx.start_timer(CardTimer::WriteDeadline, writing::deadline(card, cx));
    }
    retry_later(card, cx, error);
}

fn retry_later(card: &mut TrackedCard, cx: &mut Context<'_>, error: Error) {
    let failures = card.calls.count_failure();
    let wait = match error.class {
        ErrorClass::Wait(wait) => wait,
        _ => board_backoff(failures, cx.random),
    };
    cx.start_timer(CardTimer::CallBackoff, wait);
    if error.class == ErrorClass::Board {
        cx.board.poller.wake();
    }
    if card.calls.last_error() != Some(&error) {
        cx.report(card, Notice::CallFailed(&error));
        card.calls.set_error(error);
    }
}
