//! Publishes a transition's work: a push, the pull request, and the replies. Each is queued once the one before has landed.

use super::{Context, writing};
use crate::engine::calls::{Call, CodeCall, CodeReturned, ReplyTo, Returned};
use crate::engine::card::{
    CodeWrite, Opening, PendingWrite, PullRequestRecord, PullRequestReply, Purpose, Round, TrackedCard, Transition,
    WriteKind,
};
use crate::engine::storage::BlobId;
use crate::model::error::Error;
use crate::model::publishing::{BaseMerge, Destination, PublishFailure, Pushed};
use crate::model::pull_request::Found;
use crate::model::reasons::{Hold, Note, Notice};
use crate::model::workspace::WorkspaceId;

/// Whether the work of this run is published.
pub fn is_published(transition: &Transition, agent: &str, cx: &Context<'_>) -> bool {
    let rules = cx.board.settings.rules.pull_requests.as_ref();
    rules.is_some_and(|rules| rules.agents.iter().any(|listed| listed == agent || listed == transition.agent()))
}

/// The write that publishes the transition's work, if any of it is to be published.
pub fn first_write(
    transition: &Transition,
    workspace: WorkspaceId,
    result: BlobId,
    cx: &Context<'_>,
) -> Option<WriteKind> {
    let has_work = transition.runs().iter().any(|run| is_published(transition, run.agent(), cx));
    has_work.then(|| CodeWrite::Push { workspace, result }.into())
}

pub fn call_for(card: &TrackedCard, write: &PendingWrite) -> Option<Call> {
    let code = write.kind.code()?;
    let summary = &card.record.summary;
    let title = summary.title.clone();
    Some(Call::Code(match code.clone() {
        CodeWrite::Push { workspace, .. } => {
            CodeCall::Push { workspace, key: summary.key.clone(), title, reply: reply_to(CodeReturned::Pushed) }
        }
        CodeWrite::Open(opening) => {
            let title = summary.key.as_ref().map_or(title.clone(), |key| format!("{key}: {title}"));
            CodeCall::Open { opening, title, card_url: summary.url.clone(), reply: reply_to(CodeReturned::Opened) }
        }
        CodeWrite::Reply(comment) => CodeCall::Reply {
            comment,
            token: write.token.clone(),
            resend: write.resend,
            reply: reply_to(|()| CodeReturned::Done),
        },
        CodeWrite::MergeBase(request) => CodeCall::MergeBase(request, reply_to(CodeReturned::BaseMerged)),
        CodeWrite::RemoveWorkspace(workspace) => {
            CodeCall::RemoveWorkspace(workspace, reply_to(|()| CodeReturned::Done))
        }
    }))
}

fn reply_to<T: 'static>(wrap: fn(T) -> CodeReturned) -> ReplyTo<T> {
    ReplyTo::new(move |result| Returned::Code(result.map(wrap)))
}

pub fn handle(card: &mut TrackedCard, cx: &mut Context<'_>, returned: CodeReturned) {
    cx.out.durable = true;
    match returned {
        CodeReturned::Pushed(outcome) => pushed(card, cx, outcome),
        CodeReturned::Opened(found) => opened(card, cx, found),
        CodeReturned::BaseMerged(merge) => base_merged(card, cx, merge),
        CodeReturned::Done => writing::landed(card, cx),
    }
}

pub fn refused(card: &mut TrackedCard, cx: &mut Context<'_>, error: &Error) {
    hold(card, cx, PublishFailure::Refused(error.message.clone()));
}

fn sent_write(card: &TrackedCard) -> Option<(CodeWrite, Purpose)> {
    let write = card.record.outbox.sent_batch()?.writes.into_iter().next()?;
    if let WriteKind::Code(code) = write.kind { Some((*code, write.purpose)) } else { None }
}

fn pushed(card: &mut TrackedCard, cx: &mut Context<'_>, outcome: Result<Pushed, PublishFailure>) {
    let Some((CodeWrite::Push { result, .. }, purpose)) = sent_write(card) else { return };
    let pushed = match outcome {
        Ok(pushed) if leaves_round_unanswered(card, &pushed) => return hold(card, cx, PublishFailure::Unchanged),
        Ok(pushed) => pushed,
        Err(failure) => return hold(card, cx, failure),
    };
    writing::landed(card, cx);
    if pushed.to != Destination::Forge {
        card.record.has_unpublished_work = false;
        let note = Note::Branch { branch: &pushed.branches.branch, is_pushed: pushed.to == Destination::Remote };
        return add_note(card, cx, note, result, purpose);
    }
    let Some(route) = card.record.transition.as_ref().map(|transition| transition.route_key().clone()) else { return };
    card.pull_request_reads.forget(cx.now);
    let (branches, commit) = (pushed.branches.clone(), pushed.commit.clone());
    let mut opening = Opening { branches, commit, result, route, known: None, replaces_closed: true };
    let mut replies = Vec::new();
    if let Some(record) = card.record.pull_request.as_mut().filter(|record| holds(record, &pushed)) {
        opening.known = Some(record.number());
        if let Some(round) = record.finish_round(&pushed.commit) {
            opening.replaces_closed = !round.is_automatic;
            replies = replies_to(round, record, &pushed, result);
        }
    }
    let mut writes = vec![card.record.new_write(&card.key, CodeWrite::Open(opening).into(), purpose)];
    for reply in replies {
        writes.push(card.record.new_write(&card.key, CodeWrite::Reply(reply).into(), Purpose::Leftover));
    }
    card.record.outbox.push_front(writes);
}

fn holds(record: &PullRequestRecord, pushed: &Pushed) -> bool {
    record.branches.repository == pushed.branches.repository && record.branches.branch == pushed.branches.branch
}

/// A reviewer's question can be answered in words. A failed check or a conflict cannot.
fn leaves_round_unanswered(card: &TrackedCard, pushed: &Pushed) -> bool {
    let round = card.record.pull_request.as_ref().filter(|record| holds(record, pushed)).and_then(|it| it.round());
    round.is_some_and(|round| round.head == pushed.commit && (round.has_conflict || !round.failed_checks.is_empty()))
}

fn replies_to(round: Round, record: &PullRequestRecord, pushed: &Pushed, result: BlobId) -> Vec<PullRequestReply> {
    let commit = Some(&pushed.commit).filter(|commit| **commit != round.head);
    let reply = |thread| PullRequestReply {
        repository: record.branches.repository.clone(),
        number: record.number(),
        thread,
        commit: commit.cloned(),
        result,
    };
    round.reply_to.into_iter().map(reply).collect()
}

fn opened(card: &mut TrackedCard, cx: &mut Context<'_>, found: Found) {
    let Some((CodeWrite::Open(opening), purpose)) = sent_write(card) else { return };
    let Opening { branches, result, route, .. } = opening;
    writing::landed(card, cx);
    card.pull_request_reads.forget(cx.now);
    card.record.has_unpublished_work = false;
    if let Some(known) = &mut card.record.pull_request
        && (known.number(), &known.branches.repository) == (found.number, &branches.repository)
    {
        known.route = route;
        return;
    }
    let url = found.url.clone();
    card.record.pull_request = Some(Box::new(PullRequestRecord::new(found, branches, route)));
    add_note(card, cx, Note::PullRequest { url: &url }, result, purpose);
}

/// The note belongs to the result, and is put back with it if an old copy of the board removes them.
fn add_note(card: &mut TrackedCard, cx: &mut Context<'_>, note: Note<'_>, result: BlobId, purpose: Purpose) {
    let write = card.record.new_write(&card.key, WriteKind::Note(note.to_string()), purpose);
    cx.report(card, Notice::PullRequest(note));
    card.record.trail.add_write(result.transition, write.clone());
    card.record.outbox.push_front([write]);
}

fn base_merged(card: &mut TrackedCard, cx: &mut Context<'_>, merge: BaseMerge) {
    writing::landed(card, cx);
    card.pull_request_reads.forget(cx.now);
    cx.poll_pull_requests_now();
    if let Some(record) = card.record.pull_request.as_mut().filter(|_| merge == BaseMerge::Conflicts) {
        record.confirm_conflict();
    }
}

fn hold(card: &mut TrackedCard, cx: &mut Context<'_>, failure: PublishFailure) {
    let error = match &failure {
        PublishFailure::Refused(message) => Error::permanent(message),
        other => Error::permanent(other.to_string()),
    };
    writing::drop_or_hold(card, cx, &error, Hold::NotPublished(failure));
}
