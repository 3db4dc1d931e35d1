//! Tells people once when a board or an executor stays out of use, and once when it works again.

use std::time::Duration;

use super::board::TrackedBoard;
use super::state::State;
use super::steps::alerts;
use crate::model::ids::{CardKey, ExecutorName};
use crate::model::reasons::{AlertKind, Note, Outage};
use crate::model::time::after;

const BOARD_OUTAGE: Duration = Duration::from_secs(60);

pub fn update(state: &mut State) {
    let mut changes = Vec::new();
    for board in state.boards.awake().filter(|board| board.is_configured()) {
        for (outage, reason) in present_outages(state, board) {
            if !board.record.outages.contains(&outage) {
                let text = Note::OutageBegan { outage: &outage, reason }.to_string();
                changes.push((board.name().clone(), outage, text));
            }
        }
        for outage in board.record.outages.iter().filter(|outage| has_ended(state, board, outage)) {
            changes.push((board.name().clone(), outage.clone(), Note::OutageEnded(outage).to_string()));
        }
    }
    for (board, outage, text) in changes {
        state.update(&CardKey::of_board(&board), |card, cx| {
            cx.board.record.update(|record| {
                if !record.outages.remove(&outage) {
                    record.outages.insert(outage);
                }
            });
            alerts::raise(card, cx, AlertKind::Outage, &text);
        });
    }
}

/// Each with its reason. An executor's outage concerns only the boards that have cards for it.
fn present_outages<'a>(state: &'a State, board: &'a TrackedBoard) -> Vec<(Outage, &'a str)> {
    let mut outages = Vec::new();
    if let Some(error) = board.poller.error()
        && board.poller.failing_since().is_some_and(|since| after(since, BOARD_OUTAGE) <= state.now)
    {
        outages.push((Outage::Board, error.message.as_str()));
    }
    for (executor, pause) in state.scheduler.controls.executors.iter().filter(|(_, pause)| pause.is_outage()) {
        if state.scheduler.admission.executors_with_queue(board.name()).any(|queued| queued == executor) {
            outages.push((Outage::Executor(executor.clone()), pause.reason.as_str()));
        }
    }
    outages
}

fn has_ended(state: &State, board: &TrackedBoard, outage: &Outage) -> bool {
    match outage {
        Outage::Board => board.poller.error().is_none() && board.poller.last_success().is_some(),
        Outage::Executor(executor) => state.scheduler.is_working(executor),
    }
}

/// Lets the cards that now face a long wait say so. A paused fallback can be what makes it long.
pub fn revisit_waiting_cards(state: &mut State, paused: &ExecutorName) {
    let settings = state.settings.clone();
    let replaced = settings.fallbacks.iter().filter(|(_, fallbacks)| fallbacks.contains(paused));
    for executor in replaced.map(|(executor, _)| executor).chain([paused]) {
        if state.scheduler.lasting_wait(executor, &settings).is_some() {
            for card in state.scheduler.admission.waiting_for(executor) {
                state.update(&card, |_, _| {});
            }
        }
    }
}
