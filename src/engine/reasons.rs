//! Why a card is where it is, in words.

use jiff::{Timestamp, Unit};

use super::Engine;
use super::blockers::{Standing, cycle_in_words};
use super::board::BoardState;
use super::card::{Entry, Live, Turn};
use super::record::{CardKey, CardRecord, RunState, Transition};
use super::room::Claim;
use super::view::{CardState, TransitionView};
use crate::config::ExecutorName;

impl Engine {
    pub(super) fn standing(
        &self,
        key: &CardKey,
        entry: &Entry,
        transition: &Transition,
        board: Option<&BoardState>,
    ) -> (CardState, String) {
        let Entry { record, live } = entry;
        let waiting = |reason: String| (CardState::Waiting, reason);
        let runs = record.active().into_iter().flat_map(|transition| &transition.runs);
        let running = runs.clone().find_map(|run| Some((run, self.shared.slots.get(&run.key).filter(|s| s.started)?)));
        if let Some((run, slot)) = running {
            return match &slot.approval {
                Some(what) => {
                    (CardState::Held, format!("{} waits for `kanbridge approve` to do this: {what}", run.agent))
                }
                None => {
                    let (agent, attempt) = (&run.agent, run.attempts_spent + 1);
                    let turn =
                        transition.exchange.as_ref().map(|_| format!(", turn {}", run.round)).unwrap_or_default();
                    (CardState::Running, format!("{agent} is working on {}{turn}, attempt {attempt}", slot.executor))
                }
            };
        }
        if let Some(hold) = record.hold().filter(|_| record.gone.is_none()) {
            return (CardState::Held, hold.reason());
        }
        let writing = !record.outbox.writes.is_empty();
        if record.gone.is_some() || !(writing || record.active().is_some() || record.moved_by_us) {
            let TransitionView { state, reason, .. } = transition.into();
            return (state, reason);
        }
        let Some(board) = board else { return waiting("its board is no longer in the config".into()) };
        if let Some(trouble) = board.trouble.clone().or_else(|| live.trouble.as_ref().map(ToString::to_string)) {
            return waiting(format!("waiting for the board: {trouble}"));
        }
        if let Some(until) = live.may_land_until.filter(|until| *until > self.shared.now) {
            return waiting(format!("a write got no answer; it is sent again if it is not there by {}", clock(until)));
        }
        let wait = if board.swept { flow_wait(key, record, live, board) } else { record.last_wait.clone() };
        if let Some(standing) = wait {
            return standing;
        }
        if writing {
            return (CardState::Writing, "the outcome is stored, and is being written to the card".into());
        }
        if !record.stopping.is_empty() {
            return waiting("waiting for its cancelled run to end".into());
        }
        for run in runs {
            if let RunState::RetryAt(at) = run.state {
                let (attempt, error) = (run.attempts_spent, run.last_error.as_deref().unwrap_or_default());
                return waiting(format!("attempt {attempt} failed, and the next starts at {}: {error}", clock(at)));
            }
        }
        let exchange = transition.exchange.as_ref().filter(|_| live.tickets.is_empty());
        if let Some((it, until)) = exchange.and_then(|exchange| exchange.cooling(self.shared.now).next()) {
            return waiting(format!("`{} -> {}` cools down until {}", it.from, it.to, clock(until)));
        }
        self.place_in_line(live.tickets.first().map(|(executor, _)| executor))
    }

    fn place_in_line(&self, executor: Option<&ExecutorName>) -> (CardState, String) {
        let shared = &self.shared;
        let limit = shared.setup.config.limits.concurrency;
        let pause = executor.and_then(|name| shared.controls.executors.get_key_value(name));
        match (pause, executor) {
            _ if shared.controls.paused => {
                (CardState::Waiting, "kanbridge is paused; `kanbridge resume` ends that".into())
            }
            (Some((name, pause)), _) => (
                CardState::Waiting,
                format!("executor {name} is paused until {}: {}", clock(pause.until), pause.reason),
            ),
            (_, Some(name)) if !shared.has_room(name) => {
                (CardState::Queued, format!("executor {name} is running as many as its `concurrency` allows"))
            }
            _ if shared.slots.len() >= limit => {
                (CardState::Queued, format!("all {limit} places of `limits.concurrency` are taken"))
            }
            _ => (CardState::Queued, "waiting to start".into()),
        }
    }
}

impl Turn<'_> {
    pub fn note_wait(&mut self) {
        if self.board.is_usable() {
            self.record.last_wait = flow_wait(self.key, self.record, self.live, self.board);
        }
    }
}

/// A wait for other cards, or for room in a column.
fn flow_wait(key: &CardKey, record: &CardRecord, live: &Live, board: &BoardState) -> Option<(CardState, String)> {
    if let Some(titles) = board.watches.cycle(&key.id, &live.awaited) {
        return Some((CardState::Held, cycle_in_words(&titles)));
    }
    let awaited = board.watches.unfinished(&live.awaited).map(|(id, standing)| match standing {
        Standing::Open { title, column, .. } => format!("\"{title}\" in {}", board.routing.column_name(column)),
        Standing::Missing => format!("{id}, which is not on this board"),
        Standing::Unread | Standing::Finished => id.to_string(),
    });
    let awaited = awaited.collect::<Vec<_>>().join("; ");
    if !awaited.is_empty() {
        let whom = if record.active().is_some() { "is blocked by" } else { "waits for its child cards:" };
        return Some((CardState::Waiting, format!("it {whom} {awaited}. `kanbridge retry` goes ahead without them")));
    }
    let (claim, _) = live.claims.iter().find(|(claim, _)| board.rooms.is_waiting(claim, &key.id))?;
    let (column, limit) = (board.routing.column_name(claim.column()), board.routing.limits.get(claim.column())?);
    Some(match claim {
        Claim::Work(_) => (CardState::Queued, format!("{column} is at its work-in-progress limit of {limit}")),
        Claim::Enter(_) => (
            CardState::Waiting,
            format!("its work is done, and {column} is full: its work-in-progress limit is {limit}"),
        ),
    })
}

fn clock(time: Timestamp) -> Timestamp {
    time.round(Unit::Second).unwrap_or(time)
}
