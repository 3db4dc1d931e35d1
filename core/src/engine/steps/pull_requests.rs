//! A pull request drives its card: feedback sends the card back, and a merge sends it on.

use jiff::Timestamp;

use super::{Context, alerts, arrival, stopping, writing};
use crate::engine::card::{
    BaseMergeRequest, CodeWrite, PullRequestRecord, Purpose, TrackedCard, TransitionState, WriteKind,
};
use crate::engine::timers::BoardTimer;
use crate::model::card::Place;
use crate::model::pull_request::{Mergeable, PullRequest, PullRequestState};
use crate::model::reasons::{AlertKind, Cancellation, Hold, Note, Notice};
use crate::model::routing::{Route, Target};
use crate::model::time::after;
use crate::model::workspace::WorkspaceId;

/// What the pull request calls for next.
enum Next {
    Nothing,
    /// Reviewers may still be writing, until this time.
    Settle(Timestamp),
    MergeBase,
    SendBack,
    FollowEnd,
}

/// Takes note of a read that began at this time.
pub fn observe(card: &mut TrackedCard, cx: &Context<'_>, read: PullRequest, began: Timestamp) {
    let Some(record) = card.record.pull_request.as_mut().filter(|record| record.number() == read.number) else {
        return;
    };
    if card.pull_request_reads.is_news(began, cx.now) {
        record.observe(&read);
        let unhandled = record.new_remarks(&read).map(|remark| (remark.id.clone(), remark.at)).collect();
        card.pull_request_reads.keep(read, unhandled, began);
    }
}

pub fn advance(card: &mut TrackedCard, cx: &mut Context<'_>) {
    let is_watched = |record: &&PullRequestRecord| record.state() != PullRequestState::Merged;
    let watched = card.record.pull_request.as_deref().filter(is_watched).filter(|_| !card.record.location.is_gone());
    cx.board.forge.watch(&card.key.id, watched.map(|it| (it.branches.repository.clone(), it.number())));
    give_up_round_if_ended(card, cx);
    match next(card, cx) {
        Next::Nothing => {}
        Next::Settle(until) => cx.timers.bring_forward(cx.board.timer(BoardTimer::PullRequests), until),
        // A person may have moved the card since it was last read.
        _ if card.reads.just_read().is_none() => card.reads.hint(),
        Next::MergeBase => merge_base(card),
        Next::SendBack => send_back(card, cx),
        Next::FollowEnd => follow_end(card, cx),
    }
}

pub fn has_work(card: &TrackedCard, cx: &Context<'_>) -> bool {
    !matches!(next(card, cx), Next::Nothing)
}

fn next(card: &TrackedCard, cx: &Context<'_>) -> Next {
    let (Some(record), Some(rules)) = (&card.record.pull_request, &cx.board.settings.rules.pull_requests) else {
        return Next::Nothing;
    };
    if card.record.location.is_gone() || !card.record.outbox.is_empty() || card.record.outbox.hold().is_some() {
        return Next::Nothing;
    }
    if record.has_unhandled_end() {
        let waits = match card.record.current().filter(|transition| transition.is_open()) {
            // Work that has yet to be published must first get a workspace that starts from the merged code.
            Some(transition) => transition.has_started() || !rules.publishes(transition.agent(), &cx.settings.roster),
            None => !is_resting(card, cx) && !card.record.summary.closed,
        };
        return if waits { Next::Nothing } else { Next::FollowEnd };
    }
    let Some(read) = card.pull_request_reads.last() else { return Next::Nothing };
    if record.state() != PullRequestState::Open || !awaits_review(card, cx) || route_back(record, cx).is_none() {
        return Next::Nothing;
    }
    if record.has_untried_merge(read) {
        return Next::MergeBase;
    }
    if record.new_remarks(read).next().is_some()
        && let Some((since, confirmed)) = card.pull_request_reads.quiet_period()
        && confirmed < after(since, rules.settle)
    {
        return Next::Settle(after(since, rules.settle));
    }
    if record.has_new_feedback(read) { Next::SendBack } else { Next::Nothing }
}

/// Whether the card rests where we left it, or in a review column. Anywhere else is a person's choice.
fn awaits_review(card: &TrackedCard, cx: &Context<'_>) -> bool {
    let Some(place) = card.record.location.place().filter(|_| is_resting(card, cx)) else { return false };
    let ended = TransitionState::Cancelled(Cancellation::PullRequestEnded);
    let was_cut_off = card.record.current().is_some_and(|transition| *transition.state() == ended);
    !card.record.summary.closed
        && (was_cut_off || card.record.is_where_result_led() || cx.board.routing.review_columns.contains(&place.column))
}

/// Whether no work awaits the card where it is.
fn is_resting(card: &TrackedCard, cx: &Context<'_>) -> bool {
    match card.record.current() {
        Some(transition) => !transition.is_open() && !card.record.location.was_moved_by_us(),
        None => card.record.location.place().is_some_and(|place| cx.board.routing.route(place).is_none()),
    }
}

/// The route whose work the pull request holds, or else another whose work is published.
fn route_back<'a>(record: &PullRequestRecord, cx: &'a Context<'_>) -> Option<&'a Route> {
    let rules = cx.board.settings.rules.pull_requests.as_ref()?;
    let publishes = |route: &&Route| rules.publishes(&route.agent, &cx.settings.roster);
    let routing = &cx.board.routing;
    routing.by_key(&record.route).filter(publishes).or_else(|| routing.routes.iter().find(publishes))
}

fn merge_base(card: &mut TrackedCard) {
    let (Some(record), Some(read)) = (&mut card.record.pull_request, card.pull_request_reads.last()) else { return };
    record.mark_merge_tried(read);
    let only_looks = read.mergeable != Mergeable::Conflicting;
    let write = CodeWrite::MergeBase(BaseMergeRequest { branches: record.branches.clone(), only_looks });
    card.record.queue_write(&card.key, write.into(), Purpose::PullRequest);
}

fn send_back(card: &mut TrackedCard, cx: &mut Context<'_>) {
    let (Some(record), Some(read)) = (&mut card.record.pull_request, card.pull_request_reads.last()) else { return };
    let (Some(route), Some(rules)) = (route_back(record, cx).cloned(), &cx.board.settings.rules.pull_requests) else {
        return;
    };
    let most = rules.max_rounds;
    let is_over = !record.begin_round(read, most);
    let Some(round) = record.round().cloned() else { return };
    let note = Note::SentBack {
        agent: &route.agent,
        has_remarks: !round.reply_to.is_empty(),
        failed_checks: &round.failed_checks,
        has_conflict: round.has_conflict,
    };
    cx.out.durable = true;
    card.record.queue_write(&card.key, WriteKind::Note(note.to_string()), Purpose::PullRequest);
    card.record.queue_write(&card.key, WriteKind::Move(route.entrance()), Purpose::PullRequest);
    if is_over {
        writing::hold_writes(card, cx, Hold::OutOfRounds(most));
    } else {
        cx.report(card, Notice::PullRequest(note));
    }
}

/// A round is of no use to a pull request that has been merged or closed, and neither is a hold before one.
fn give_up_round_if_ended(card: &mut TrackedCard, cx: &mut Context<'_>) {
    let ended = card.record.pull_request.as_mut().filter(|record| record.has_unhandled_end());
    let Some(is_automatic) = ended.map(|record| record.cut_off_round()) else { return };
    let is_held = matches!(card.record.outbox.hold(), Some(Hold::OutOfRounds(_) | Hold::NotPublished(_)));
    let is_on_its_way = card.record.outbox.writes().iter().any(|write| write.purpose == Purpose::PullRequest);
    if is_automatic {
        stopping::cancel_transition(card, cx, Cancellation::PullRequestEnded);
    }
    if is_on_its_way || (is_held && is_automatic) {
        card.record.outbox.give_up_move();
    }
}

fn follow_end(card: &mut TrackedCard, cx: &mut Context<'_>) {
    let Some(record) = card.record.pull_request.clone() else { return };
    let (url, is_merged) = (record.url(), record.state() == PullRequestState::Merged);
    let note = if is_merged { Note::Merged { url } } else { Note::ClosedUnmerged { url } };
    let text = note.to_string();
    cx.out.durable = true;
    cx.report(card, Notice::PullRequest(note));
    card.record.queue_write(&card.key, WriteKind::Note(text.clone()), Purpose::Leftover);
    if is_merged {
        follow_merge(card, cx, &record);
    } else {
        alerts::raise(card, cx, AlertKind::Failure, &text);
    }
    if let Some(record) = &mut card.record.pull_request {
        record.mark_end_handled();
    }
}

fn follow_merge(card: &mut TrackedCard, cx: &mut Context<'_>, record: &PullRequestRecord) {
    // Any later work on the card starts from the merged code.
    let left = card.record.leave_workspace(&card.key);
    let workspace = WorkspaceId { repository: record.branches.repository.clone(), ..left };
    card.record.queue_write(&card.key, CodeWrite::RemoveWorkspace(workspace).into(), Purpose::Leftover);
    if let (Some(place), Some(column)) = (card.record.location.place(), cx.board.routing.merged_column.clone())
        && moves_on_merge(card, cx, record, place)
    {
        card.record.queue_write(&card.key, WriteKind::Move(Target::column(column)), Purpose::PullRequest);
    }
}

/// A card that a person has finished, has put back or has given more work stays where it is.
fn moves_on_merge(card: &TrackedCard, cx: &Context<'_>, record: &PullRequestRecord, place: &Place) -> bool {
    let routing = &cx.board.routing;
    let Some(target) = routing.merged_column.as_ref().filter(|column| **column != place.column) else { return false };
    if card.record.summary.closed || routing.done_columns.contains(&place.column) || !is_resting(card, cx) {
        return false;
    }
    let on_the_way = routing.column_index(&record.route.column)..routing.column_index(target);
    awaits_review(card, cx)
        || on_the_way.contains(&routing.column_index(&place.column))
        || (record.round().is_some() && routing.failed_column.as_ref() == Some(&place.column))
}

/// If our move back has found the card at its route already, no arrival will follow.
pub fn begin_in_place(card: &mut TrackedCard, cx: &mut Context<'_>) {
    let Some(route) = card.record.location.place().and_then(|place| cx.board.routing.route(place)).cloned() else {
        return;
    };
    if card.record.current().is_some_and(|transition| !transition.is_open() && *transition.route_key() == route.key) {
        arrival::begin(card, cx, &route, TransitionState::Active);
    }
}
