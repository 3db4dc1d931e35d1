//! What a run gets from its card's pull request. That is read again for each request, so that a card which a person has
//! sent back gets the review that they have just written, and is not sent back for it a second time.

use super::{Context, publishing, pull_requests};
use crate::engine::calls::PullRequestQuery;
use crate::engine::card::{CardRecord, PullRequestRecord, Run, TrackedCard};
use crate::model::attempt::Publishing;
use crate::model::card::Card;
use crate::model::pull_request::PullRequestState;
use crate::model::workspace::WorkspaceId;
use crate::prompt::{Extras, PullRequestFeedback};

fn open_pull_request<'a>(record: &'a CardRecord, workspace: &WorkspaceId) -> Option<&'a PullRequestRecord> {
    let found = record.pull_request.as_deref()?;
    (found.state() == PullRequestState::Open && found.branches.repository == workspace.repository).then_some(found)
}

pub fn query_for(card: &TrackedCard, cx: &Context<'_>, run: &Run, workspace: &WorkspaceId) -> Option<PullRequestQuery> {
    if run.sent_request().is_some() || !publishing::is_published(card.record.current()?, run.agent(), cx) {
        return None;
    }
    let record = open_pull_request(&card.record, workspace)?;
    let failed_checks = record.round().into_iter().flat_map(|round| &round.failed_checks);
    Some(PullRequestQuery {
        number: record.number(),
        failed_jobs: failed_checks.filter_map(|check| check.job).collect(),
        is_required: record.round().is_some_and(|round| round.is_automatic || !round.reply_to.is_empty()),
    })
}

/// Puts the new feedback in the round. Returns false if the pull request has ended, which must be followed first.
pub fn gather(card: &mut TrackedCard, cx: &Context<'_>, extras: &Extras) -> bool {
    let Some(read) = &extras.pull_request else { return true };
    pull_requests::observe(card, cx, read.clone(), cx.now);
    let Some(record) = card.record.pull_request.as_mut().filter(|record| record.number() == read.number) else {
        return false;
    };
    if record.state() != PullRequestState::Open {
        return false;
    }
    record.gather(read);
    true
}

pub fn instruction(record: &CardRecord, extras: &Extras) -> Option<String> {
    let round = record.pull_request.as_ref()?.round()?;
    let feedback = PullRequestFeedback {
        pull_request: extras.pull_request.as_ref()?,
        remarks: &round.remarks,
        failed_checks: &round.failed_checks,
        logs: &extras.job_logs,
    };
    feedback.instruction()
}

/// For a run whose work is published.
pub fn publishing(record: &CardRecord, read: &Card) -> Publishing {
    let open = open_pull_request(record, &record.workspace);
    let has_conflict = open.and_then(PullRequestRecord::round).is_some_and(|round| round.has_conflict);
    Publishing {
        // Its blockers' code may have been merged since its branch began.
        merges_base: has_conflict || !read.blockers.is_empty(),
        base: open.map(|record| record.branches.base.clone()),
    }
}
