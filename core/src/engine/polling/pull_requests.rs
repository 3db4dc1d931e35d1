//! Polls of a board's pull requests: all of one repository in one read.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::board::TrackedBoard;
use crate::engine::protocol::{Action, PullRequestPoll};
use crate::engine::state::State;
use crate::engine::steps;
use crate::engine::timers::{BoardTimer, Timers};
use crate::model::error::{Error, ErrorClass};
use crate::model::ids::{BoardName, CardKey};
use crate::model::reasons::Notice;
use crate::model::time::{DAY, after};

/// A busy repository sends many webhooks. Those within this time lead to one poll.
const WEBHOOK_DELAY: Duration = Duration::from_secs(1);

fn is_due(board: &TrackedBoard, timers: &Timers) -> bool {
    board.is_configured()
        && board.settings.rules.pull_requests.is_some()
        && !board.forge.watched().is_empty()
        && !board.forge.is_in_flight()
        && !timers.is_running(&board.timer(BoardTimer::PullRequests))
        && !timers.is_running(&board.timer(BoardTimer::ForgeRateLimit))
}

pub fn start_due_polls(state: &mut State) {
    if state.scheduler.is_draining() {
        return;
    }
    state.boards.for_each_awake(|board| {
        let Some(rules) = board.settings.rules.pull_requests.as_ref().filter(|_| is_due(board, &state.timers)) else {
            return;
        };
        // The end of this poll brings the next one forward, and so can a webhook before that.
        state.timers.set(board.timer(BoardTimer::PullRequests), after(state.now, rules.poll().saturating_add(DAY)));
        let mut numbers: BTreeMap<_, Vec<u64>> = BTreeMap::new();
        for (repository, number) in board.forge.watched().values() {
            numbers.entry(repository.clone()).or_default().push(*number);
        }
        board.forge.begin(state.now);
        state.out.act(Action::PollPullRequests { board: board.name().clone(), numbers });
    });
}

pub fn wake(state: &mut State, name: &BoardName) {
    if let Some(board) = state.boards.get(name) {
        state.timers.bring_forward(board.timer(BoardTimer::PullRequests), after(state.now, WEBHOOK_DELAY));
    }
}

pub fn handle(state: &mut State, name: &BoardName, poll: PullRequestPoll, rest: Duration) {
    let Some(board) = state.boards.get_mut(name) else { return };
    let Some(began) = board.forge.end() else { return };
    let wait = board.settings.rules.pull_requests.as_ref().map_or(Duration::ZERO, |rules| rules.poll().max(rest));
    state.timers.bring_forward(board.timer(BoardTimer::PullRequests), after(state.now, wait));
    let mut errors: BTreeMap<Option<String>, Error> = BTreeMap::new();
    let mut reads = BTreeMap::new();
    for (repository, result) in poll {
        match result {
            Ok(list) => reads.extend(list.into_iter().map(|read| ((repository.clone(), read.number), read))),
            Err(error) => {
                errors.insert(repository, error);
            }
        }
    }
    let known = board.forge.replace_errors(errors.clone());
    for (repository, error) in &errors {
        if let ErrorClass::Wait(wait) = error.class {
            state.timers.set(board.timer(BoardTimer::ForgeRateLimit), after(state.now, wait));
        }
        if known.get(repository) != Some(error) {
            state.out.report(Some(name), None, Notice::ForgeFailing(error));
        }
    }
    for (id, key) in board.forge.watched().clone() {
        let read = reads.remove(&key);
        state.update(&CardKey::new(name, &id), |card, cx| match read {
            Some(read) => steps::pull_requests::observe(card, cx, read, began),
            // Nothing is decided on a read that the forge no longer confirms.
            None => card.pull_request_reads.forget(began),
        });
    }
}
