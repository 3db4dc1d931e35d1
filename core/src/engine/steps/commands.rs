//! What a person can tell one card to do.

use super::{Context, arrival, hint_durably, old_copies, outsiders, queueing, stopping};
use crate::engine::card::{Purpose, TrackedCard, Transition, TransitionState, WriteKind};
use crate::engine::protocol::{Action, RequestedWrite};
use crate::engine::timers::CardTimer;
use crate::model::pull_request::PullRequestState;
use crate::model::reasons::{Cancellation, Effect, Hold, Note, Obstacle};
use crate::model::routing::Target;
use crate::model::write::Token;

pub fn retry(card: &mut TrackedCard, cx: &mut Context<'_>) -> Result<Effect, Obstacle> {
    if !card.record.is_on_board() {
        return Err(Obstacle::Gone);
    }
    cx.cancel_timer(CardTimer::CallBackoff);
    if card.record.may_be_old_copy() {
        return Ok(old_copies::take_for_new_card(card, cx));
    }
    queueing::follow_blockers(card, cx);
    if card.record.hold().is_none() && cx.board.blockers.is_waiting(&card.key.id) {
        if let Some(transition) = card.record.current_mut() {
            transition.skip_blockers();
        }
        return Ok(Effect::SkipsBlockers);
    }
    if let Some(Hold::OutOfRounds(_)) = card.record.outbox.hold() {
        card.record.outbox.release();
        card.record.pull_request.iter_mut().for_each(|record| record.restart_count());
        hint_durably(card, cx);
        return Ok(Effect::GetsMoreRounds);
    }
    if matches!(card.record.outbox.hold(), Some(Hold::NotPublished(failure)) if failure.needs_agent()) {
        card.record.outbox.give_up_move();
    } else if card.record.outbox.release() || (!card.record.outbox.is_empty() && card.record.hold().is_none()) {
        resume_writes(card, cx);
        return Ok(Effect::ResumesWrites);
    }
    let effect = run_again(card, cx)?;
    card.record.spending.reset();
    outsiders::accept(card);
    Ok(effect)
}

/// Runs the card again from its base. Its workspace, its branch and its pull request stay as they are.
pub fn retry_fresh(card: &mut TrackedCard, cx: &mut Context<'_>) -> Result<Effect, Obstacle> {
    let transition = card.record.transition.as_ref().filter(|_| card.record.is_on_board()).ok_or(Obstacle::Gone)?;
    if queueing::is_running(card, cx) {
        return Err(Obstacle::Running);
    }
    if card.record.outbox.has_sent() {
        return Err(Obstacle::Writing);
    }
    let key = card.record.pull_request.as_ref().map_or(transition.route_key(), |record| &record.route);
    let route = cx.board.routing.by_key(key).cloned().ok_or(Obstacle::NotAtRoute)?;
    stopping::cancel_transition(card, cx, Cancellation::Requested);
    cx.cancel_timer(CardTimer::CallBackoff);
    card.record.outbox.give_up_move();
    card.record.outbox.remove_code_writes();
    card.record.spending.reset();
    let awaited_merge = card.record.awaits_merge();
    card.record.leave_workspace(&card.key);
    card.record.has_unpublished_work = awaited_merge;
    card.pull_request_reads.forget(cx.now);
    if let Some(left) = card.record.pull_request.take().filter(|record| record.state() == PullRequestState::Open) {
        let note = Note::PullRequestLeft { url: left.url() }.to_string();
        card.record.queue_write(&card.key, WriteKind::Note(note), Purpose::Leftover);
    }
    if card.record.current().is_some_and(|transition| *transition.route_key() == route.key) {
        arrival::begin(card, cx, &route, TransitionState::Active);
        card.record.current_mut().into_iter().for_each(Transition::release);
    } else {
        card.record.queue_write(&card.key, WriteKind::Move(route.entrance()), Purpose::PullRequest);
    }
    Ok(Effect::StartsFromBase)
}

/// The move follows the config as it is now, so that a fixed route takes effect.
fn resume_writes(card: &mut TrackedCard, cx: &mut Context<'_>) {
    card.record.trail.reset_restorations();
    if let Some(transition) = card.record.current()
        && *transition.state() == TransitionState::Done
        && let Some(target) = transition.configured_target(&cx.board.routing)
    {
        card.record.outbox.retarget(target);
    }
    hint_durably(card, cx);
}

fn run_again(card: &mut TrackedCard, cx: &mut Context<'_>) -> Result<Effect, Obstacle> {
    if card.record.active().is_some() && queueing::is_running(card, cx) {
        return Err(Obstacle::Running);
    }
    let transition = card.record.transition.as_mut().ok_or(Obstacle::Gone)?;
    if !transition.is_current() {
        let TransitionState::Failed(_) = transition.state() else { return Err(Obstacle::NotAtRoute) };
        card.record.conversations.clear();
        let back = Target::column(transition.route_key().column.clone());
        card.record.queue_write(&card.key, WriteKind::Move(back), Purpose::Outcome);
        return Ok(Effect::GoesBack);
    }
    if let Some(Hold::Question(_)) = transition.hold() {
        transition.resume_after_questions(&card.record.ids, &card.key);
    } else if !transition.is_open() {
        let routing = &cx.board.routing;
        let route = routing.by_key(transition.route_key()).or(transition.route(routing));
        let route = route.cloned().ok_or(Obstacle::NotAtRoute)?;
        // An earlier conversation may be why the last transition went wrong.
        card.record.conversations.clear();
        arrival::begin(card, cx, &route, TransitionState::Active);
    }
    if let Some(transition) = card.record.current_mut() {
        transition.release();
    }
    Ok(Effect::Queued)
}

pub fn cancel(card: &mut TrackedCard, cx: &mut Context<'_>) -> Result<Effect, Obstacle> {
    if card.record.may_be_old_copy() {
        return Ok(old_copies::take_for_old_copy(card, cx));
    }
    let is_open = card.record.current().is_some_and(|transition| transition.is_open());
    if !is_open && card.record.outbox.is_empty() {
        return Err(Obstacle::NothingToCancel);
    }
    stopping::cancel_transition(card, cx, Cancellation::Requested);
    card.record.outbox.give_up_move();
    Ok(Effect::Cancelled)
}

pub fn approve(card: &mut TrackedCard, cx: &mut Context<'_>, allow: bool) -> Result<Effect, Obstacle> {
    let run = cx.scheduler.admission.take_approval(&card.key).ok_or(Obstacle::NothingToApprove)?;
    cx.out.act(Action::Approve(run, allow));
    Ok(if allow { Effect::Approved } else { Effect::Denied })
}

pub fn request_write(card: &mut TrackedCard, cx: &mut Context<'_>, token: Token, write: RequestedWrite) {
    let kind = match write {
        RequestedWrite::Move { column, assignee } => {
            outsiders::accept(card);
            WriteKind::Move(Target { column, unassign: None, assign: assignee })
        }
        RequestedWrite::Comment(text) => WriteKind::Comment(text),
        RequestedWrite::Note(text) => WriteKind::Note(text),
    };
    card.record.outbox.request(token, kind);
    // The card may have come back since a read found it gone.
    if card.record.location.is_gone() {
        hint_durably(card, cx);
    }
}
