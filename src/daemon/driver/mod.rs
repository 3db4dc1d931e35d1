//! The loop around the engine: it takes in events, stores all that they decide in one commit, and then acts.

mod dispatcher;
mod store_health;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Action, Decisions, Engine, Event, RunEvent, StoreChange};
use kanbridge_core::model::ids::BoardName;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use store_health::StoreHealth;

use super::backend::{Backend, Upkeep};
use super::events::{Events, Update};
use super::inbox::{CAPACITY, Inbox, Message};
use super::installation::Installation;
use super::run_log::RunLogs;
use super::{ApiEndpoint, Connections};
use crate::store::{self, Store};
use dispatcher::Dispatcher;

/// How long a change that no action depends on may wait for a commit.
const LAZY_COMMIT: Duration = Duration::from_millis(50);
/// Deadlines are wall-clock times, and the clock can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// What the driver shares with the rest of the daemon.
#[derive(Clone)]
pub struct Resources {
    /// Tasks read from it. Commits go through the backend.
    pub store: Arc<dyn Store>,
    pub inbox: Inbox,
    pub connections: watch::Sender<Arc<Connections>>,
    pub installation: Installation,
    pub logs: RunLogs,
    pub health: StoreHealth,
    pub events: Events,
    /// Needed for agents that get a token for their card.
    pub api: Option<ApiEndpoint>,
}

pub struct Driver {
    engine: Engine,
    backend: Box<dyn Backend>,
    dispatcher: Dispatcher,
    resources: Resources,
    until_idle: bool,
    unsaved: Vec<StoreChange>,
    save_by: Option<Instant>,
    /// Each is signalled once everything decided so far is stored.
    commit_waiters: Vec<oneshot::Sender<()>>,
    log_removals: JoinSet<()>,
}

impl Driver {
    pub fn new(engine: Engine, backend: Box<dyn Backend>, resources: Resources, until_idle: bool) -> Self {
        Self {
            engine,
            backend,
            dispatcher: Dispatcher::new(resources.clone()),
            resources,
            until_idle,
            unsaved: Vec::new(),
            save_by: None,
            commit_waiters: Vec::new(),
            log_removals: JoinSet::new(),
        }
    }

    pub fn into_parts(self) -> (Engine, Box<dyn Backend>) {
        (self.engine, self.backend)
    }

    /// Returns once the engine has drained or, with `until_idle`, has become idle.
    pub async fn run(&mut self, mut messages: mpsc::Receiver<Message>) {
        let mut received = Vec::new();
        self.dispatcher.watch_boards(&*self.backend);
        loop {
            let decisions = self.engine.decide(Timestamp::now());
            let is_done = self.is_done();
            let upkeep = self.backend.due_upkeep();
            let store_all = is_done || matches!(upkeep, Some(Upkeep::Ownership));
            let took_back = self.carry_out(decisions, store_all).await;
            if took_back {
                // That is a new decision, and no board may be given up before it is stored.
                continue;
            }
            if is_done {
                break;
            }
            let wake = match upkeep {
                Some(upkeep) => {
                    self.do_upkeep(upkeep).await;
                    Instant::now()
                }
                None => self.next_wake(),
            };
            let _ = tokio::time::timeout_at(wake, messages.recv_many(&mut received, CAPACITY)).await;
            for message in received.drain(..) {
                self.receive(message);
            }
        }
        while self.log_removals.join_next().await.is_some() {}
    }

    fn is_done(&self) -> bool {
        let view = self.engine.view();
        if view.is_draining() {
            return view.has_nothing_in_flight();
        }
        self.until_idle && view.is_idle() && self.backend.has_settled()
    }

    fn next_wake(&self) -> Instant {
        let mut sleep = LONGEST_SLEEP;
        if let Some(deadline) = self.engine.view().next_deadline() {
            let remaining = Duration::try_from(deadline.duration_since(Timestamp::now())).unwrap_or_default();
            sleep = sleep.min(remaining);
        }
        let deadlines = [self.save_by, self.backend.next_upkeep()];
        deadlines.into_iter().flatten().fold(Instant::now() + sleep, Instant::min)
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Event(_, Some(lease)) if lease.has_ended() => {}
            Message::Event(event, _) => self.handle(event),
            Message::Reloaded(connections) => self.reload(connections),
            Message::Visit(visit, stored) => {
                visit(&mut self.engine);
                self.commit_waiters.push(stored);
            }
            Message::Upkeep(upkeep) => self.backend.request_upkeep(upkeep),
        }
    }

    fn handle(&mut self, event: Event) {
        let events = &self.resources.events;
        match &event {
            Event::Run(_, run, RunEvent::Ended(_)) => self.dispatcher.forget_attempt(run),
            Event::Wake(board) | Event::PollRequested(board) | Event::CardAdded(board, ..) => {
                events.board_changed(board)
            }
            Event::Replied(card, reply) if reply.changed_board() => events.board_changed(&card.board),
            Event::Polled(board, Ok(poll), _) if !poll.hints.is_empty() => events.board_changed(board),
            Event::Drain => self.backend.request_upkeep(Upkeep::Ownership),
            _ => {}
        }
        self.engine.handle(event, Timestamp::now());
    }

    fn reload(&mut self, connections: Arc<Connections>) {
        let settings = connections.settings_for(|board| self.backend.owns(board));
        self.engine.handle(Event::Reloaded(settings), Timestamp::now());
        self.backend.request_upkeep(Upkeep::Ownership);
        for board in connections.boards.keys() {
            self.resources.events.board_changed(board);
        }
        self.resources.connections.send_replace(connections);
        self.resources.events.publish(|| Update::All);
        self.dispatcher.watch_boards(&*self.backend);
        tracing::info!("the config and roster are reloaded");
    }

    /// Returns true if a start had to be taken back.
    async fn carry_out(&mut self, decisions: Decisions, store_all: bool) -> bool {
        for change in &decisions.changes {
            self.resources.events.decided(change);
        }
        self.unsaved.extend(decisions.changes);
        let mut after_commit = Vec::new();
        for action in decisions.actions {
            if action.has_effect() || matches!(action, Action::Report(_)) {
                after_commit.push(action);
            } else {
                // A read changes nothing, so it can run while the disk syncs.
                self.dispatcher.dispatch(action, &*self.backend);
            }
        }
        let mut took_back = false;
        if self.is_commit_due(decisions.durable || store_all) {
            if !self.commit().await {
                self.lose_boards();
                return false;
            }
            took_back = self.backend.take_back(&mut self.engine, &mut after_commit);
        }
        for action in after_commit {
            self.dispatcher.dispatch(action, &*self.backend);
        }
        // An attempt that waits here must first be told if it is to stop.
        for waiter in self.commit_waiters.drain(..) {
            let _ = waiter.send(());
        }
        took_back
    }

    fn is_commit_due(&mut self, is_urgent: bool) -> bool {
        if self.backend.needs_commit() {
            return true;
        }
        if self.unsaved.is_empty() {
            return false;
        }
        let save_by = *self.save_by.get_or_insert_with(|| Instant::now() + LAZY_COMMIT);
        is_urgent || !self.commit_waiters.is_empty() || save_by <= Instant::now()
    }

    /// Nothing may go ahead of a commit, so one that fails, as on a full disk, is retried until it succeeds. Returns
    /// false if the boards have another owner.
    async fn commit(&mut self) -> bool {
        self.save_by = None;
        let changes = std::mem::take(&mut self.unsaved);
        let longest_delay = self.backend.longest_retry_delay();
        let slow_after = self.backend.slow_after();
        let mut delays = ExponentialBuilder::new().with_max_delay(longest_delay).build();
        loop {
            let commit = self.backend.commit(&changes, &mut self.engine);
            match self.resources.health.observe(commit, slow_after).await {
                Ok(()) => break,
                Err(store::Error::NotTheOwner) => return false,
                Err(_) => tokio::time::sleep(delays.next().unwrap_or(longest_delay)).await,
            }
        }
        self.remove_logs_of_forgotten_cards(changes);
        true
    }

    fn remove_logs_of_forgotten_cards(&mut self, changes: Vec<StoreChange>) {
        while self.log_removals.try_join_next().is_some() {}
        let mut forgotten = Vec::new();
        for change in changes {
            if let StoreChange::Card(card, None) = change {
                forgotten.push((card, None));
            }
        }
        if !forgotten.is_empty() {
            let logs = self.resources.logs.clone();
            self.log_removals.spawn(tasks::task(async move { logs.remove(forgotten).await }));
        }
    }

    async fn do_upkeep(&mut self, upkeep: Upkeep) {
        let before = self.own_boards();
        let connections = self.resources.connections.borrow().clone();
        let slow_after = self.backend.slow_after();
        let work = self.backend.do_upkeep(upkeep, &mut self.engine, connections);
        let outcome = self.resources.health.observe(work, slow_after).await;
        if self.own_boards() != before {
            self.boards_changed(before);
        }
        if matches!(outcome, Err(store::Error::NotTheOwner)) {
            self.lose_boards();
        }
    }

    fn own_boards(&self) -> Vec<BoardName> {
        self.resources.connections.borrow().boards.keys().filter(|board| self.backend.owns(board)).cloned().collect()
    }

    fn lose_boards(&mut self) {
        let before = self.own_boards();
        self.backend.lose_boards(&mut self.engine);
        // The attempts are not cancelled, because the new owner may have attached to them.
        self.dispatcher.park_attempts();
        self.unsaved.clear();
        self.commit_waiters.clear();
        self.boards_changed(before);
    }

    /// Reopens the boards that have gone: what their connectors remember would be out of date if they came back.
    fn boards_changed(&mut self, before: Vec<BoardName>) {
        let gone: Vec<_> = before.into_iter().filter(|board| !self.backend.owns(board)).collect();
        self.resources.connections.send_modify(|connections| *connections = Arc::new(connections.reopened(&gone)));
        for board in &gone {
            self.resources.events.board_changed(board);
        }
        self.dispatcher.watch_boards(&*self.backend);
    }
}
