//! The runs that wait to start, and those that hold one of the places of `limits.concurrency`. No run does both.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::model::card::Priority;
use crate::model::ids::{BoardName, CardId, CardKey, ExecutorName, RunKey};
use crate::model::reasons::Limit;

/// A run's place in the queue. The least goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// A run that was interrupted goes first, since it may still be working, and spending, out of our sight.
    pub resumes: Reverse<bool>,
    /// A run that keeps being turned away lets the others go first, in case the fault is its own.
    pub repeated_refusals: u32,
    pub priority: Priority,
    /// Later columns go first, so that cards get finished before more are started.
    pub column: Reverse<usize>,
    pub position: i64,
    pub card: CardId,
    pub run: RunKey,
}

/// It is held from a run's admission until its attempt has ended.
pub struct Slot {
    pub card: CardKey,
    pub executor: ExecutorName,
    /// False while the card is read and its prompt made.
    pub started: bool,
    /// What the agent is asking approval for.
    pub approval: Option<String>,
    /// The budget for which the agent is being stopped.
    pub over_budget: Option<Limit>,
}

#[derive(Default)]
pub struct Admission {
    slots: BTreeMap<RunKey, Slot>,
    /// A board is here only while one of its runs waits.
    queues: BTreeMap<BoardName, BTreeMap<ExecutorName, BTreeSet<Ticket>>>,
    /// The same tickets, by card.
    tickets: BTreeMap<CardKey, Vec<(ExecutorName, Ticket)>>,
    /// The board that last had a run admitted. Boards take turns, so that none starves another.
    last_served: Option<BoardName>,
}

impl Admission {
    pub fn enqueue(&mut self, card: &CardKey, executor: ExecutorName, ticket: Ticket) {
        let queue = self.queues.entry(card.board.clone()).or_default().entry(executor.clone()).or_default();
        queue.insert(ticket.clone());
        self.tickets.entry(card.clone()).or_default().push((executor, ticket));
    }

    /// Takes all of a card's runs out of the queue.
    pub fn dequeue(&mut self, card: &CardKey) {
        for (executor, ticket) in self.tickets.remove(card).unwrap_or_default() {
            let Some(queues) = self.queues.get_mut(&card.board) else { continue };
            if let Some(queue) = queues.get_mut(&executor) {
                queue.remove(&ticket);
            }
            if queues.values().all(BTreeSet::is_empty) {
                self.queues.remove(&card.board);
            }
        }
    }

    /// The executor that the card's first queued run waits for.
    pub fn queued_on(&self, card: &CardKey) -> Option<&ExecutorName> {
        let (executor, _) = self.tickets.get(card)?.first()?;
        Some(executor)
    }

    pub fn executors_with_queue(&self, board: &BoardName) -> impl Iterator<Item = &ExecutorName> {
        let queues = self.queues.get(board).into_iter().flatten();
        queues.filter(|(_, queue)| !queue.is_empty()).map(|(executor, _)| executor)
    }

    /// The cards that wait for this executor.
    pub fn waiting_for(&self, executor: &ExecutorName) -> Vec<CardKey> {
        let waiting = self.tickets.iter().filter(|(_, tickets)| tickets.iter().any(|(wanted, _)| wanted == executor));
        waiting.map(|(card, _)| card.clone()).collect()
    }

    /// The run to admit next, and where. `taker_for` gives the executor that can take a run from an executor's queue.
    pub fn first_in_line<'a>(
        &'a self,
        board_is_ready: impl Fn(&BoardName) -> bool,
        taker_for: impl Fn(&'a ExecutorName) -> Option<&'a ExecutorName>,
    ) -> Option<(CardKey, ExecutorName, RunKey)> {
        let head = |(executor, queue): (&'a ExecutorName, &'a BTreeSet<Ticket>)| {
            queue.first()?;
            let taker = taker_for(executor)?;
            // A request with an unknown outcome can be found only where it was sent.
            let ticket = queue.iter().find(|ticket| taker == executor || !ticket.resumes.0)?;
            Some((ticket, taker))
        };
        let last_served = self.last_served.as_ref();
        let later = self.queues.range((last_served.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let earlier = self.queues.iter().take_while(|(board, _)| Some(*board) <= last_served);
        for (board, queues) in later.chain(earlier) {
            if let Some((ticket, executor)) = queues.iter().filter_map(head).min()
                && board_is_ready(board)
            {
                return Some((CardKey::new(board, &ticket.card), executor.clone(), ticket.run.clone()));
            }
        }
        None
    }

    pub fn admit(&mut self, card: &CardKey, run: RunKey, executor: ExecutorName) {
        self.dequeue(card);
        self.last_served = Some(card.board.clone());
        self.slots
            .insert(run, Slot { card: card.clone(), executor, started: false, approval: None, over_budget: None });
    }

    pub fn mark_started(&mut self, run: &RunKey) {
        if let Some(slot) = self.slots.get_mut(run) {
            slot.started = true;
        }
    }

    pub fn release(&mut self, run: &RunKey) -> Option<Slot> {
        self.slots.remove(run)
    }

    /// Frees the place of a run that was admitted and has not started.
    pub fn release_unstarted(&mut self, run: &RunKey) {
        if !self.is_running(run) {
            self.slots.remove(run);
        }
    }

    pub fn slot(&self, run: &RunKey) -> Option<&Slot> {
        self.slots.get(run)
    }

    pub fn is_running(&self, run: &RunKey) -> bool {
        self.slots.get(run).is_some_and(|slot| slot.started)
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = &Slot> {
        self.slots.values()
    }

    pub fn slots_on(&self, executor: &ExecutorName) -> usize {
        self.slots.values().filter(|slot| slot.executor == *executor).count()
    }

    pub fn running(&self) -> impl Iterator<Item = (&RunKey, &Slot)> {
        self.slots.iter().filter(|(_, slot)| slot.started)
    }

    pub fn set_approval(&mut self, run: &RunKey, request: Option<String>) {
        if let Some(slot) = self.slots.get_mut(run) {
            slot.approval = request;
        }
    }

    /// The card's run that waits for approval. It waits no longer.
    pub fn take_approval(&mut self, card: &CardKey) -> Option<RunKey> {
        let (run, slot) = self.slots.iter_mut().find(|(_, slot)| slot.card == *card && slot.approval.is_some())?;
        slot.approval = None;
        Some(run.clone())
    }

    /// Returns true if the run has yet to be stopped for it.
    pub fn mark_over_budget(&mut self, run: &RunKey, budget: Limit) -> bool {
        match self.slots.get_mut(run) {
            Some(slot) if slot.over_budget.is_none() => {
                slot.over_budget = Some(budget);
                true
            }
            _ => false,
        }
    }

    pub fn forget_boards(&mut self, boards: &BTreeSet<BoardName>) {
        self.slots.retain(|_, slot| !boards.contains(&slot.card.board));
        self.queues.retain(|board, _| !boards.contains(board));
        self.tickets.retain(|card, _| !boards.contains(&card.board));
    }
}
