//! What an engine must know and undo when several engines divide the boards among them.

use std::collections::BTreeSet;

use super::protocol::{Action, Report};
use super::scheduler::Controls;
use super::state::State;
use super::steps;
use crate::model::ids::CardKey;
use crate::model::spending::Spent;

/// What the other engines have done.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedState {
    pub controls: Controls,
    /// In the last day, on the boards that this engine does not have.
    pub elsewhere: Spent,
}

/// Drops each start that is no longer allowed, the latest first, with the line that reports it.
pub fn take_back(state: &mut State, actions: &mut Vec<Action>) -> bool {
    let count = actions.len();
    let mut unreported = BTreeSet::new();
    actions.reverse();
    actions.retain(|action| match action {
        Action::Start { card, attempt, .. } => {
            if state.visit(card, |card, cx| steps::starting::is_overtaken(card, cx, attempt)) != Some(true) {
                return true;
            }
            state.update(card, |card, cx| steps::starting::undo(card, cx, attempt));
            unreported.insert(card.clone());
            false
        }
        Action::Report(Report { is_warning: false, board: Some(board), card: Some(card), .. }) => {
            !unreported.remove(&CardKey::new(board, &card.id))
        }
        _ => true,
    });
    actions.reverse();
    actions.len() < count
}
