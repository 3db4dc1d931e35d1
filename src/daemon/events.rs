//! Updates for the dashboard. They say what is worth fetching again, and cost nothing while nobody is subscribed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use jiff::Timestamp;
use kanbridge_connectors::CardId;
use kanbridge_core::engine::{Report, StoreChange};
use kanbridge_core::model::ids::{BoardName, CardKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

const BACKLOG: usize = 1024;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "News")]
pub enum Update {
    /// Its cards or columns may have changed.
    Board { board: BoardName },
    /// Its state has changed.
    Card { board: BoardName, id: CardId },
    /// The log of one of its runs has grown.
    Log { board: BoardName, id: CardId },
    /// A line of the daemon's log.
    Progress { board: Option<BoardName>, id: Option<CardId>, message: String, trouble: bool },
    /// Anything may have changed: the set-up, or updates that a slow reader has missed.
    All,
}

#[derive(Clone)]
pub struct Events {
    sender: broadcast::Sender<Update>,
    /// Carries only the updates that arose here, to be sent to the other replicas.
    own: Arc<OnceLock<broadcast::Sender<Update>>>,
    boards_changed: Arc<Mutex<BTreeMap<BoardName, Timestamp>>>,
}

impl Events {
    pub fn new() -> Self {
        Self { sender: broadcast::Sender::new(BACKLOG), own: Arc::default(), boards_changed: Arc::default() }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Update> {
        self.sender.subscribe()
    }

    pub fn subscribe_to_own(&self) -> broadcast::Receiver<Update> {
        self.own.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }

    pub fn publish(&self, update: impl FnOnce() -> Update) {
        if self.sender.receiver_count() == 0 && self.own.get().is_none() {
            return;
        }
        let update = update();
        if let Some(own) = self.own.get() {
            let _ = own.send(update.clone());
        }
        self.publish_locally(update);
    }

    /// Publishes an update without sending it to the other replicas.
    pub fn publish_locally(&self, update: Update) {
        let _ = self.sender.send(update);
    }

    pub fn board_changed(&self, board: &BoardName) {
        self.boards_changed.lock().unwrap_or_else(PoisonError::into_inner).insert(board.clone(), Timestamp::now());
        self.publish(|| Update::Board { board: board.clone() });
    }

    pub fn has_changed_since(&self, board: &BoardName, since: Timestamp) -> bool {
        self.boards_changed.lock().unwrap_or_else(PoisonError::into_inner).get(board).is_some_and(|at| *at >= since)
    }

    pub fn decided(&self, change: &StoreChange) {
        match change {
            StoreChange::Card(CardKey { board, id }, _) => {
                self.publish(|| Update::Card { board: board.clone(), id: id.clone() })
            }
            StoreChange::Controls(_) => self.publish(|| Update::All),
            _ => {}
        }
    }

    pub fn reported(&self, Report { is_warning, board, card, message }: Report) {
        self.publish(|| Update::Progress { board, id: card.map(|card| card.id), message, trouble: is_warning });
    }
}
