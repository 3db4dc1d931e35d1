//! On a board with several repositories, a card's labels say which one it is for.

use super::Context;
use crate::engine::card::{TrackedCard, TransitionState};
use crate::model::card::Card;
use crate::model::pull_request::PullRequestState;
use crate::model::reasons::Hold;
use crate::model::workspace::WorkspaceId;

/// The workspace for a new request, or the hold that says why there is none.
pub fn workspace_for(card: &TrackedCard, cx: &Context<'_>, read: &Card) -> Result<WorkspaceId, Hold> {
    let open = card.record.pull_request.as_ref().filter(|record| record.state() == PullRequestState::Open);
    // The work on an open pull request stays in its repository, whatever becomes of the labels.
    let repository = match open {
        Some(record) => record.branches.repository.clone(),
        None => cx.board.settings.rules.repositories.choose(&read.labels)?,
    };
    Ok(WorkspaceId { repository, ..card.record.workspace.clone() })
}

pub fn awaits_label(card: &TrackedCard) -> bool {
    !card.record.location.is_gone() && card.record.hold().is_some_and(Hold::awaits_label)
}

pub fn resume_on_label(card: &mut TrackedCard, cx: &Context<'_>, read: &Card) {
    if awaits_label(card)
        && workspace_for(card, cx, read).is_ok()
        && let Some(transition) = card.record.current_mut()
    {
        transition.set_state(TransitionState::Active);
    }
}
