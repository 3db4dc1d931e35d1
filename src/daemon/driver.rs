//! The loop around the engine: events in, one commit for all that they decide, then the actions.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::board_calls;
use super::events::{Events, News};
use super::passes::{Claim, Passes};
use super::peers::Peers;
use super::run_log::RunLogs;
use super::tries::{Reins, Task};
use crate::engine::record::{Alert, CardKey};
use crate::engine::{Action, Change, Decisions, Engine, Event, Reply, Report, RunEvent};
use crate::executors::{CardAccess, RunKey};
use crate::notify;
use crate::store::Store;

/// How long changes that nothing hangs on may wait for a commit.
const LAZY_COMMIT: Duration = Duration::from_millis(50);
/// Deadlines are wall-clock times, and the clock can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
const MESSAGES_PER_COMMIT: usize = 1024;

pub enum Message {
    Event(Event),
    Reloaded(Arc<Peers>),
    /// Work on the engine. The sender hears once all that is decided by then has been stored.
    Visit(Box<dyn FnOnce(&mut Engine) + Send>, oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Inbox(pub mpsc::Sender<Message>);

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Message>) {
        let (sender, receiver) = mpsc::channel(MESSAGES_PER_COMMIT);
        (Self(sender), receiver)
    }

    /// A daemon that has stopped has no use for it.
    pub async fn send(&self, message: Message) {
        let _ = self.0.send(message).await;
    }

    pub async fn event(&self, event: Event) {
        self.send(Message::Event(event)).await;
    }
}

pub struct Driver {
    pub engine: Engine,
    pub store: Arc<dyn Store>,
    pub inbox: Inbox,
    pub peers: watch::Sender<Arc<Peers>>,
    pub logs: RunLogs,
    /// Why commits are failing, while they are.
    pub store_trouble: watch::Sender<Option<String>>,
    pub until_idle: bool,
    pub events: Events,
    /// For agents that get a token for their card.
    pub api: Option<(SocketAddr, Passes)>,
}

#[derive(Default)]
struct Work {
    unsaved: Vec<Change>,
    save_by: Option<Instant>,
    visitors: Vec<oneshot::Sender<()>>,
    tries: BTreeMap<RunKey, Reins>,
    board_watchers: JoinSet<()>,
    draining: bool,
}

impl Driver {
    pub async fn run(&mut self, mut messages: mpsc::Receiver<Message>) {
        let mut work = Work::default();
        let mut received = Vec::new();
        self.watch_boards(&mut work);
        loop {
            let decisions = self.engine.decide(Timestamp::now());
            let done = if work.draining { self.engine.is_drained() } else { self.until_idle && self.engine.is_idle() };
            self.carry_out(decisions, done, &mut work).await;
            if done {
                return;
            }
            let until = |due: Timestamp| Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
            let wake = Instant::now() + self.engine.next_deadline().map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP);
            let wake = work.save_by.map_or(wake, |save_by| save_by.min(wake));
            let _ = tokio::time::timeout_at(wake, messages.recv_many(&mut received, MESSAGES_PER_COMMIT)).await;
            for message in received.drain(..) {
                self.receive(message, &mut work);
            }
        }
    }

    fn receive(&mut self, message: Message, work: &mut Work) {
        match message {
            Message::Event(event) => {
                match &event {
                    Event::Run(_, run, RunEvent::Ended(_)) => drop(work.tries.remove(run)),
                    Event::Wake(board) | Event::Replied(CardKey { board, .. }, Ok(Reply::Sent | Reply::Created(_))) => {
                        self.events.board_changed(board)
                    }
                    Event::Polled(board, Ok(poll)) if !poll.hints.is_empty() => self.events.board_changed(board),
                    Event::Drain => work.draining = true,
                    _ => {}
                }
                self.engine.handle(event, Timestamp::now());
            }
            Message::Reloaded(peers) => {
                self.engine.handle(Event::Reloaded(peers.plan()), Timestamp::now());
                peers.boards.keys().for_each(|board| self.events.board_changed(board));
                self.peers.send_replace(peers);
                self.events.tell(|| News::All);
                self.watch_boards(work);
                tracing::info!("the config and roster are reloaded");
            }
            Message::Visit(visit, stored) => {
                visit(&mut self.engine);
                work.visitors.push(stored);
            }
        }
    }

    async fn carry_out(&self, decisions: Decisions, last: bool, work: &mut Work) {
        decisions.changes.iter().for_each(|change| self.events.decided(change));
        work.unsaved.extend(decisions.changes);
        // Reading changes nothing, so it goes on while the disk syncs.
        let waits = |action: &Action| action.has_effect() || matches!(action, Action::Report(_));
        let (after_commit, at_once): (Vec<_>, Vec<_>) = decisions.actions.into_iter().partition(waits);
        at_once.into_iter().for_each(|action| self.dispatch(action, work));
        if !work.unsaved.is_empty() {
            let save_by = *work.save_by.get_or_insert_with(|| Instant::now() + LAZY_COMMIT);
            if decisions.durable || last || !work.visitors.is_empty() || save_by <= Instant::now() {
                self.commit(&std::mem::take(&mut work.unsaved)).await;
                work.save_by = None;
            }
        }
        for visitor in work.visitors.drain(..) {
            let _ = visitor.send(());
        }
        after_commit.into_iter().for_each(|action| self.dispatch(action, work));
    }

    /// Nothing may go ahead of a commit, so one that fails, as on a full disk, is tried until it works.
    async fn commit(&self, changes: &[Change]) {
        let waits = ExponentialBuilder::new().with_max_delay(Duration::from_secs(10)).without_max_times();
        let committed = (|| self.store.commit(changes)).retry(waits).notify(|error, _| {
            let trouble = format!("the state cannot be stored, so all work waits: {error}");
            if self.store_trouble.send_replace(Some(trouble.clone())).is_none() {
                tracing::error!("{trouble}");
            }
        });
        if committed.await.is_ok() && self.store_trouble.send_if_modified(|trouble| trouble.take().is_some()) {
            tracing::info!("the state can be stored again");
        }
        for change in changes {
            if let Change::Card(card, None) = change {
                self.logs.remove(card, None).await;
            }
        }
    }

    fn dispatch(&self, action: Action, work: &mut Work) {
        let (peers, store, inbox) = (self.peers.borrow().clone(), self.store.clone(), self.inbox.clone());
        match action {
            Action::Poll { board: name, cursor, sweep, known, tracked } => drop(tokio::spawn(async move {
                let outcome = match peers.boards.get(&name) {
                    Some(board) => {
                        board_calls::poll(&**board, &peers.setup, &name, cursor.as_ref(), sweep, &known, &tracked).await
                    }
                    None => Err(board_calls::not_configured()),
                };
                inbox.event(Event::Polled(name, outcome)).await;
            })),
            Action::Ask(card, ask) => drop(tokio::spawn(async move {
                let reply = match peers.boards.get(&card.board) {
                    Some(board) => board_calls::ask(&**board, &peers, &*store, &card, ask).await,
                    None => Err(board_calls::not_configured()),
                };
                inbox.event(Event::Replied(card, reply)).await;
            })),
            Action::Start { card, executor, request, this_try, watched } => {
                let key = this_try.key.clone();
                let granted = peers.setup.config.executors.get(&executor).is_some_and(|config| config.card_token);
                let access = self.api.as_ref().filter(|_| granted).map(|(address, passes)| CardAccess {
                    url: format!("http://{address}"),
                    token: passes.issue(&Claim::Run(key.clone())).into(),
                });
                work.tries.insert(
                    key,
                    Task { card, executor, request, this_try, peers, store, inbox }.start(
                        &self.logs,
                        self.events.clone(),
                        watched,
                        access,
                    ),
                );
            }
            Action::Abandon { card, executor, request, this_try } => {
                tokio::spawn(Task { card, executor, request, this_try, peers, store, inbox }.abandon());
            }
            Action::Stop(run, stop) => {
                if let Some(reins) = work.tries.get(&run) {
                    reins.stop.send_modify(|asked| *asked = asked.or(Some(stop)));
                }
            }
            Action::Approve(run, allow) => drop(work.tries.get(&run).map(|reins| reins.approvals.try_send(allow))),
            Action::Notify { card, title, url, alert } => drop(tokio::spawn(async move {
                let Alert { id, to, occasion: event, text, .. } = alert;
                let message =
                    notify::Message { id, event, board: card.board.clone(), card: card.id.clone(), title, url, text };
                let outcome = match peers.setup.config.notifiers.get(&to) {
                    Some(notifier) => notifier.settings.send(&message).await,
                    None => Ok(()),
                };
                inbox.event(Event::Notified(card, outcome)).await;
            })),
            Action::Report(report) => {
                log(&report);
                self.events.reported(report);
            }
        }
    }

    fn watch_boards(&self, work: &mut Work) {
        work.board_watchers = JoinSet::new();
        for (name, board) in self.peers.borrow().boards.clone() {
            let inbox = self.inbox.clone();
            work.board_watchers.spawn(async move {
                loop {
                    board.changed().await;
                    inbox.event(Event::Wake(name.clone())).await;
                }
            });
        }
    }
}

fn log(Report { trouble, board, card, message }: &Report) {
    let board = board.as_ref().map(|board| board.as_str());
    let (card, title) = card.as_ref().map(|(id, title)| (id.as_str(), title.as_str())).unzip();
    if *trouble {
        tracing::warn!(board, card, title, "{message}");
    } else {
        tracing::info!(board, card, title, "{message}");
    }
}
