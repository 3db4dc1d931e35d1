//! Starts a task for each of the engine's actions. Each task ends by sending the engine an event, even if it panics.

use std::collections::BTreeMap;

use kanbridge_connectors::Error;
use kanbridge_connectors::http::metered;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Action, Alert, BlobId, Event, Report};
use kanbridge_core::model::attempt::{Attempt, Stop};
use kanbridge_core::model::ids::{BoardName, CardKey, ExecutorName, RunKey};
use kanbridge_core::model::settings::BoardRules;
use tokio::task::JoinSet;

use super::Resources;
use crate::daemon::attempt::{AttemptTask, RunHandle};
use crate::daemon::backend::Backend;
use crate::daemon::inbox::Inbox;
use crate::daemon::tokens::Claim;
use crate::daemon::{Connections, board_calls, panics};
use crate::executors::CardAccess;
use crate::notify;

pub struct Dispatcher {
    resources: Resources,
    attempts: BTreeMap<RunKey, RunHandle>,
    board_watchers: JoinSet<()>,
}

impl Dispatcher {
    pub fn new(resources: Resources) -> Self {
        Self { resources, attempts: BTreeMap::new(), board_watchers: JoinSet::new() }
    }

    pub fn dispatch(&mut self, action: Action, backend: &dyn Backend) {
        let connections = self.resources.connections.borrow().clone();
        match action {
            Action::Poll { board: name, cursor, sweep, known, tracked } => {
                let installation = self.resources.installation.clone();
                self.inbox_of(&name, backend).spawn(async move {
                    let poll = async {
                        let board = &**connections.boards.get(&name).ok_or_else(board_calls::not_configured)?;
                        installation.claim(&name, board)?;
                        let setup = &connections.setup;
                        board_calls::poll(board, setup, &name, cursor.as_ref(), sweep, &known, &tracked).await
                    };
                    let has_own_interval = rules_of(&connections, &name).is_some_and(|rules| rules.poll.is_some());
                    let (outcome, rest) = metered(has_own_interval, panics::catch(poll)).await;
                    Event::Polled(name, outcome.unwrap_or_else(|panic| Err(Error::board(panic.to_string()))), rest)
                });
            }
            Action::PollPullRequests { board, numbers } => self.inbox_of(&board, backend).spawn(async move {
                let rules = rules_of(&connections, &board).and_then(|rules| rules.pull_requests.as_ref());
                let has_own_interval = rules.is_some_and(|rules| rules.poll.is_some());
                let (poll, rest) =
                    metered(has_own_interval, board_calls::code::poll(&connections, &board, numbers)).await;
                Event::PullRequestsPolled(board, poll, rest)
            }),
            Action::AddCard(name, card) => self.inbox_of(&name, backend).spawn(async move {
                let add = async {
                    connections.boards.get(&name).ok_or_else(board_calls::not_configured)?.create(&card).await
                };
                let outcome = panics::catch(add).await.unwrap_or_else(|panic| Err(Error::passing(panic.to_string())));
                Event::CardAdded(name, Box::new(card), outcome)
            }),
            Action::Call(card, call) => {
                let (store, handover) = (self.resources.store.clone(), backend.handover());
                self.inbox_of(&card.board, backend).spawn(async move {
                    let reply = match connections.boards.get(&card.board) {
                        Some(board) => {
                            board_calls::call(&**board, &connections, &*store, &*handover, &card, call).await
                        }
                        None => call.fail(board_calls::not_configured()),
                    };
                    Event::Replied(card, reply)
                });
            }
            Action::Start { card, executor, request, attempt, watched, rules } => {
                let key = attempt.key.clone();
                let access = self.card_access(&connections, &executor, &key);
                let task = self.attempt_task(card, executor, request, attempt, backend);
                let handle = task.start(&self.resources.logs, self.resources.events.clone(), watched, rules, access);
                self.attempts.insert(key, handle);
            }
            Action::Abandon { card, executor, request, attempt } => {
                let inbox = self.inbox_of(&card.board, backend);
                inbox.spawn(self.attempt_task(card, executor, request, attempt, backend).abandon());
            }
            Action::Stop(run, stop) => self.with_attempt(&run, |handle| handle.stop(stop)),
            Action::StopAgent(run) => self.with_attempt(&run, RunHandle::stop_agent),
            Action::Approve(run, allow) => self.with_attempt(&run, |handle| handle.approve(allow)),
            Action::Notify { card, title, url, alert } => self.inbox_of(&card.board, backend).spawn(async move {
                let Alert { id, to, kind, text, .. } = alert;
                let event = notify::Event::Alert(kind);
                let about = if card.is_of_board() { None } else { Some(card.id.clone()) };
                let message = notify::Message { id, event, board: card.board.clone(), card: about, title, url, text };
                let outcome = match connections.setup.config.notifiers.get(&to) {
                    Some(notifier) => panics::catch(notify::send(&notifier.settings, &message))
                        .await
                        .unwrap_or_else(|panic| Err(Error::permanent(panic.to_string()))),
                    None => Ok(()),
                };
                Event::Notified(card, outcome)
            }),
            Action::Report(report) => {
                log(&report);
                self.resources.events.reported(report);
            }
        }
    }

    pub fn forget_attempt(&mut self, run: &RunKey) {
        self.attempts.remove(run);
    }

    pub fn park_attempts(&mut self) {
        for handle in std::mem::take(&mut self.attempts).values() {
            handle.stop(Stop::Park);
        }
    }

    /// Replaces the tasks that wake the engine when one of our boards reports a change.
    pub fn watch_boards(&mut self, backend: &dyn Backend) {
        self.board_watchers = JoinSet::new();
        let boards = self.resources.connections.borrow().boards.clone();
        for (name, board) in boards.into_iter().filter(|(name, _)| backend.owns(name)) {
            let inbox = self.inbox_of(&name, backend);
            self.board_watchers.spawn(tasks::task(async move {
                loop {
                    if let Err(panic) = panics::catch(board.changed()).await {
                        tracing::error!(board = name.as_str(), "only polls will find changes from now on: {panic}");
                        return;
                    }
                    inbox.event(Event::Wake(name.clone())).await;
                }
            }));
        }
    }

    fn with_attempt(&self, run: &RunKey, act: impl FnOnce(&RunHandle)) {
        if let Some(handle) = self.attempts.get(run) {
            act(handle);
        }
    }

    fn inbox_of(&self, board: &BoardName, backend: &dyn Backend) -> Inbox {
        self.resources.inbox.under_lease(backend.lease(board))
    }

    fn attempt_task(
        &self,
        card: CardKey,
        executor: ExecutorName,
        request: BlobId,
        attempt: Attempt,
        backend: &dyn Backend,
    ) -> AttemptTask {
        AttemptTask {
            inbox: self.inbox_of(&card.board, backend),
            connections: self.resources.connections.borrow().clone(),
            store: self.resources.store.clone(),
            handover: backend.handover(),
            card,
            executor,
            request,
            attempt,
        }
    }

    fn card_access(&self, connections: &Connections, executor: &ExecutorName, run: &RunKey) -> Option<CardAccess> {
        let api = self.resources.api.as_ref()?;
        if !connections.setup.config.executors.get(executor)?.card_token {
            return None;
        }
        let token = api.signer.issue(&Claim::Run(run.clone())).into();
        Some(CardAccess { url: format!("http://{}", api.address), token })
    }
}

fn rules_of<'a>(connections: &'a Connections, name: &BoardName) -> Option<&'a BoardRules> {
    connections.setup.config.boards.iter().find(|board| board.name == *name).map(|board| &board.rules)
}

fn log(Report { is_warning, board, card, message }: &Report) {
    let board = board.as_ref().map(|board| board.as_str());
    let (card, title) = card.as_ref().map(|card| (card.name.as_str(), card.title.as_str())).unzip();
    if *is_warning {
        tracing::warn!(board, card, title, "{message}");
    } else {
        tracing::info!(board, card, title, "{message}");
    }
}
