//! Polls: when a board gets one, and what its answer changes.

pub mod pull_requests;
mod renames;
mod sweep;

use std::time::Duration;

pub use sweep::BACKLOG_LIMIT;

use super::board::TrackedBoard;
use super::protocol::Action;
use super::scheduler::Progress;
use super::state::State;
use super::steps::{self, FollowUp};
use super::timers::{BoardTimer, CardTimer, Timers};
use crate::model::board::Poll;
use crate::model::card::Column;
use crate::model::error::{Error, ErrorClass};
use crate::model::ids::{BoardName, CardKey};
use crate::model::reasons::Notice;
use crate::model::routing::Routing;
use crate::model::time::{after, board_backoff};

/// How long starts wait for the reads of several new cards.
const GATHERING: Duration = Duration::from_secs(1);

pub fn wake(state: &mut State, name: &BoardName) {
    if let Some(board) = state.boards.get_mut(name) {
        board.poller.wake();
    }
}

pub fn start_due_polls(state: &mut State) {
    if state.scheduler.is_draining() {
        return;
    }
    state.boards.for_each_awake(|board| {
        if !is_due(board, &state.timers) {
            return;
        }
        let sweep = !board.poller.has_swept() || !state.timers.is_running(&board.timer(BoardTimer::Sweep));
        let mut known = Vec::new();
        if sweep && board.settings.capabilities.stale_saves {
            known.extend(state.cards.of_board(board.name()).filter_map(steps::old_copies::as_known));
        }
        board.poller.begin(sweep);
        state.timers.cancel(&board.timer(BoardTimer::Poll));
        state.out.act(Action::Poll {
            board: board.name().clone(),
            cursor: board.record.cursor.clone(),
            sweep,
            known,
            tracked: board.routing.tracked_columns(),
        });
    });
}

fn is_due(board: &TrackedBoard, timers: &Timers) -> bool {
    board.is_configured()
        && !board.poller.is_in_flight()
        && (board.poller.is_woken() || !timers.is_running(&board.timer(BoardTimer::Poll)))
        && !timers.is_running(&board.timer(BoardTimer::RateLimit))
}

pub fn failed(state: &mut State, name: &BoardName, error: Error, rest: Duration) {
    let Some(board) = state.boards.get_mut(name) else { return };
    if let ErrorClass::Wait(wait) = error.class {
        state.timers.set(board.timer(BoardTimer::RateLimit), after(state.now, wait));
    }
    if board.poller.error().is_none_or(|last| last.message != error.message) {
        state.out.report(Some(name), None, Notice::BoardPaused(&error));
    }
    let wait = board_backoff(board.poller.fail(error, state.now), &mut state.random);
    state.timers.set(board.timer(BoardTimer::Poll), after(state.now, wait.max(rest)));
}

pub fn succeeded(state: &mut State, name: &BoardName, poll: Poll, rest: Duration) {
    renames::follow(state, name, &poll.columns);
    let Some(board) = state.boards.get_mut(name) else { return };
    let was_usable = board.is_usable();
    if board.poller.error().is_some() {
        state.out.report(Some(name), None, Notice::BoardRecovered);
    }
    let was_sweep = board.poller.succeed(state.now);
    state.timers.set(board.timer(BoardTimer::Poll), after(state.now, board.settings.poll().max(rest)));
    // The cursor moves past these hints, so they are stored with it.
    let store_hints = poll.cursor.is_some();
    board.record.update(|record| {
        record.cursor = poll.cursor;
        record.columns = poll.columns.iter().map(|column| (column.id.clone(), column.heading.clone())).collect();
    });
    if update_routing(state, name, poll.columns, was_sweep) {
        sweep::follow(state, name, &poll.hints);
    }
    check_blockers(state, name);
    let mut new_cards = 0;
    for hint in poll.hints {
        let key = CardKey::new(name, &hint.card);
        new_cards += usize::from(state.cards.get(&key).is_none());
        state.update(&key, |card, cx| steps::listing::handle(card, cx, hint, store_hints));
    }
    if new_cards > 1
        && let Some(board) = state.boards.get(name)
    {
        state.timers.set(board.timer(BoardTimer::Gather), after(state.now, GATHERING));
    }
    if !was_usable {
        state.update_board(name, |_, cx| cx.cancel_timer(CardTimer::CallBackoff));
    }
}

/// Matches the routes against the columns. Returns true if the poll was a sweep that listed all that they need.
fn update_routing(state: &mut State, name: &BoardName, columns: Vec<Column>, was_sweep: bool) -> bool {
    let Some(board) = state.boards.get_mut(name) else { return false };
    if !was_sweep && columns == board.routing.columns {
        return false;
    }
    let routing = Routing::new(&board.settings.rules, &state.settings.roster, columns);
    for problem in routing.problems.iter().filter(|problem| !board.routing.problems.contains(problem)) {
        state.out.report(Some(name), None, Notice::BadRoute(problem));
    }
    board.record.update(|record| record.remember_heading_agents(&routing.columns, &state.settings.roster));
    let same_columns_tracked = routing.tracked_columns() == board.routing.tracked_columns();
    let same_routes = routing.routes == board.routing.routes;
    board.routing = routing;
    if !same_columns_tracked || (!was_sweep && !same_routes) {
        board.poller.require_sweep();
        return false;
    }
    if was_sweep {
        board.poller.mark_swept();
        state.timers.set(board.timer(BoardTimer::Sweep), after(state.now, board.settings.rules.sweep));
    }
    was_sweep
}

/// Polls need not show cards outside our routes, or a blocker on another board, so those are read now and then.
fn check_blockers(state: &mut State, name: &BoardName) {
    let Some(board) = state.boards.get(name) else { return };
    let timer = board.timer(BoardTimer::BlockerCheck);
    if state.timers.is_running(&timer) && board.blockers.watched().next().is_some() {
        return;
    }
    state.timers.set(timer, after(state.now, board.settings.recheck()));
    let mut to_read = Vec::new();
    for (id, progress) in board.blockers.watched() {
        let key = CardKey::new(name, id);
        let is_at_route = state.cards.get(&key).is_some_and(|card| card.record.current().is_some());
        match progress {
            Progress::Missing => {
                to_read.extend(board.blockers.waiters(id).map(|waiter| CardKey::new(name, waiter)));
                to_read.push(key);
            }
            Progress::Open { .. } if !is_at_route => to_read.push(key),
            _ => {}
        }
    }
    for key in to_read {
        state.follow_up(key, FollowUp::Read);
    }
}
