//! Which run starts next.

use std::cmp::Reverse;

use kanbridge_connectors::{CardId, Priority};

use super::card::Turn;
use super::record::{CardKey, Hold, RunState, State};
use super::time::after;
use super::{Engine, Shared};
use crate::config::{BoardName, ExecutorName};
use crate::executors::RunKey;

/// A run's place in line. The least goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// A run that was cut off may still be working, and spending, out of our sight.
    resumes: Reverse<bool>,
    priority: Priority,
    /// Finishing cards comes before starting them.
    column: Reverse<usize>,
    position: i64,
    card: CardId,
    run: RunKey,
}

/// A place in `concurrency`, held from admission until the result is stored.
pub struct Slot {
    pub card: CardKey,
    pub executor: ExecutorName,
    /// False while the card is read and its prompt made.
    pub started: bool,
    /// What the agent is asking leave to do.
    pub approval: Option<String>,
    /// The budget for which it is being stopped.
    pub over_budget: Option<String>,
}

impl Engine {
    /// Boards take turns, so that none starves another.
    pub(super) fn admit(&mut self) {
        let limit = self.shared.setup.config.limits.concurrency;
        while self.shared.slots.len() < limit && self.shared.takes_work() {
            let is_later = |name: &&BoardName| Some(*name) > self.last_served.as_ref();
            let names = self.boards.keys();
            let mut in_turn = names.clone().filter(is_later).chain(names.filter(|name| !is_later(name)));
            let Some((card, executor, run)) = in_turn.find_map(|name| self.first_in_line(name)) else { return };
            self.last_served = Some(card.board.clone());
            self.touch(&card, |turn| turn.admit(run, executor));
        }
    }

    fn first_in_line(&self, name: &BoardName) -> Option<(CardKey, ExecutorName, RunKey)> {
        let board = self.boards.get(name).filter(|board| board.is_usable() && !board.is_gathering(self.shared.now))?;
        let open = board.queues.iter().filter(|(executor, _)| self.shared.has_room(executor));
        let (ticket, executor) = open.filter_map(|(executor, queue)| Some((queue.first()?, executor))).min()?;
        Some((CardKey { board: name.clone(), id: ticket.card.clone() }, executor.clone(), ticket.run.clone()))
    }
}

impl Shared {
    fn takes_work(&self) -> bool {
        !self.controls.paused && !self.draining
    }

    pub(super) fn has_room(&self, executor: &ExecutorName) -> bool {
        let limit = match self.controls.executors.get(executor) {
            Some(pause) => Some(usize::from(pause.until <= self.now)),
            None => self.setup.config.executors.get(executor).and_then(|config| config.concurrency),
        };
        limit.is_none_or(|limit| self.slots.values().filter(|slot| slot.executor == *executor).count() < limit)
    }

    pub(super) fn executor_of(&self, agent: &str) -> Result<ExecutorName, String> {
        let agent = self.setup.roster.get(agent).ok_or_else(|| format!("the roster no longer has {agent}"))?;
        self.setup.executor_of(agent).map_err(|problem| problem.to_string())
    }
}

impl Turn<'_> {
    /// Brings the card's places in line up to date.
    pub fn queue_runs(&mut self) {
        self.leave_line();
        let outbox = &self.record.outbox;
        let ready = self.record.stopping.is_empty()
            && self.record.gone.is_none()
            && outbox.writes.is_empty()
            && outbox.hold.is_none()
            && self.live.ask_at <= self.now
            && !self.live.is_stuck();
        let ready = ready && !self.awaits_cards() && !self.awaits_room();
        let may_start = ready && self.board.is_usable() && self.shared.takes_work();
        let Some(transition) = self.record.transition.as_mut() else { return };
        let active = !transition.left && transition.state == State::Active;
        let (mut waiting, now) = (Vec::new(), self.now);
        for run in &mut transition.runs {
            // No wait is longer than this, unless the clock has been set back.
            if matches!(run.state, RunState::RetryAt(at) if at <= now || after(now, self.shared.setup.config.retry.max) < at)
            {
                run.state = RunState::Open;
            }
            if !(active && may_start) && self.shared.slots.get(&run.key).is_some_and(|slot| !slot.started) {
                self.shared.slots.remove(&run.key);
            }
            if active && ready && run.state == RunState::Open && !self.shared.slots.contains_key(&run.key) {
                waiting.push(run.clone());
            }
        }
        let column = Reverse(self.board.routing.column_index(&transition.route.column).unwrap_or_default());
        for run in waiting {
            // A try with an unknown outcome can only be found where it was sent.
            let sent_to =
                run.executor.filter(|name| run.unsettled && self.shared.setup.config.executors.contains_key(name));
            let executor = match sent_to.map_or_else(|| self.shared.executor_of(&run.agent), Ok) {
                Ok(executor) => executor,
                Err(problem) => return self.hold(Hold::Unconfigured(problem)),
            };
            let ticket = Ticket {
                resumes: Reverse(run.unsettled),
                priority: self.record.priority,
                column,
                position: self.record.position,
                card: self.key.id.clone(),
                run: run.key,
            };
            self.board.queues.entry(executor.clone()).or_default().insert(ticket.clone());
            self.live.tickets.push((executor, ticket));
        }
    }

    fn leave_line(&mut self) {
        for (executor, ticket) in self.live.tickets.drain(..) {
            self.board.queues.entry(executor).or_default().remove(&ticket);
        }
    }

    fn admit(&mut self, run: RunKey, executor: ExecutorName) {
        self.leave_line();
        if !self.hold_if_spent(&run) && !self.hold_if_too_deep() {
            let slot = Slot { card: self.key.clone(), executor, started: false, approval: None, over_budget: None };
            self.shared.slots.insert(run, slot);
        }
    }

    fn slots(&self) -> impl Iterator<Item = (&RunKey, &Slot)> {
        let runs = self.record.current().into_iter().flat_map(|transition| &transition.runs);
        runs.filter_map(|run| self.shared.slots.get_key_value(&run.key))
    }

    /// A run that has its place and has not started.
    pub fn admitted_run(&self) -> Option<(RunKey, ExecutorName)> {
        self.slots().find(|(_, slot)| !slot.started).map(|(run, slot)| (run.clone(), slot.executor.clone()))
    }

    pub fn is_running(&self) -> bool {
        self.slots().any(|(_, slot)| slot.started)
    }
}
