//! What people and programs can ask of kanbridge. Every front, whether API or command line, goes through here.

mod boards;
mod cards;
mod flow;
mod listings;
mod markup;
mod overview;
mod runs;

use std::sync::Arc;

use jiff::Timestamp;
use kanbridge_connectors::{Board, CardId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

pub use boards::Selection;
pub use cards::{CardToAdd, Destination, Patience, Words};
pub use overview::Overview;

use super::driver::{Inbox, Message};
use super::events::Events;
use super::run_log::RunLogs;
use super::{Peers, StateDir};
use crate::config::BoardName;
use crate::engine::record::{BlobId, CardKey, Part, Transition};
use crate::engine::view::{self, CardStatus, TransitionView};
use crate::engine::{Command, Engine, Event, Refusal};
use crate::executors::{Job, RunKey};
use crate::problem::suggest;
use crate::store::{self, Store, export};

#[derive(Clone)]
pub struct Operations {
    pub(super) inbox: Inbox,
    pub(super) store: Arc<dyn Store>,
    pub(super) peers: watch::Receiver<Arc<Peers>>,
    pub(super) setup_problem: watch::Receiver<Option<String>>,
    pub(super) store_trouble: watch::Receiver<Option<String>>,
    pub(super) running: bool,
    pub(super) listings: listings::Listings,
    pub events: Events,
    pub state_dir: StateDir,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("the board: {0}")]
    Board(String),
    #[error("{0}")]
    Unavailable(String),
}

impl From<kanbridge_connectors::Error> for Error {
    fn from(error: kanbridge_connectors::Error) -> Self {
        Self::Board(error.message)
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Unavailable(format!("the state cannot be read: {error}"))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// False when the answer comes from the state folder alone.
    pub running: bool,
    /// Why the config or roster on disk is not the one in use.
    pub setup_error: Option<String>,
    #[serde(flatten)]
    pub engine: view::Status,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Why {
    pub running: bool,
    #[serde(flatten)]
    pub card: CardStatus,
    /// Those before the present one, oldest first.
    pub history: Vec<TransitionView>,
    pub transition: TransitionView,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Logs {
    /// Oldest first.
    pub runs: Vec<RunLog>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunLog {
    pub column: String,
    pub agent: String,
    pub round: u32,
    pub key: String,
    pub prompt: Option<String>,
    /// The end of the prompt that says why an earlier answer was turned down, or what the agent had asked.
    pub feedback: Option<String>,
    pub log: String,
    pub output: Option<String>,
}

impl Operations {
    /// Returns once all that `work` decided is stored.
    async fn visit<T: Send + 'static>(&self, work: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Result<T, Error> {
        let ((answer, answered), (stored, was_stored)) = (oneshot::channel(), oneshot::channel());
        let visit = async {
            self.inbox.send(Message::Visit(Box::new(|engine| drop(answer.send(work(engine)))), stored)).await;
            was_stored.await.ok().and(answered.await.ok())
        };
        let mut store_trouble = self.store_trouble.clone();
        let trouble = async { store_trouble.wait_for(Option::is_some).await.ok().and_then(|trouble| trouble.clone()) };
        tokio::select! {
            biased;
            Some(trouble) = trouble => Err(Error::Unavailable(trouble)),
            outcome = visit => outcome.ok_or_else(|| Error::Unavailable("kanbridge is stopping".to_owned())),
        }
    }

    async fn look<T: Send + 'static>(&self, work: impl FnOnce(&Engine) -> T + Send + 'static) -> Result<T, Error> {
        self.visit(|engine| work(engine)).await
    }

    pub async fn is_ready(&self) -> bool {
        self.look(|engine| !engine.is_draining()).await.unwrap_or(false)
    }

    pub async fn card_of_run(&self, run: RunKey) -> Result<Option<CardKey>, Error> {
        self.look(move |engine| engine.card_of_run(&run).cloned()).await
    }

    fn needed_board(&self, name: &BoardName) -> Result<Arc<dyn Board>, Error> {
        self.board(name).ok_or_else(|| {
            let remedy = suggest(name.as_str(), self.peers.borrow().boards.keys().map(BoardName::as_str));
            Error::NotFound(format!("there is no board `{name}`; {remedy}"))
        })
    }

    pub fn store_trouble(&self) -> Option<String> {
        self.store_trouble.borrow().clone()
    }

    pub fn board(&self, name: &BoardName) -> Option<Arc<dyn Board>> {
        self.peers.borrow().boards.get(name).cloned()
    }

    pub async fn hint(&self, board: BoardName, cards: Vec<CardId>) -> Result<(), Error> {
        self.visit(|engine| engine.handle(Event::Hinted(board, cards), Timestamp::now())).await
    }

    pub async fn wake(&self, board: BoardName) -> Result<(), Error> {
        self.visit(|engine| engine.handle(Event::Wake(board), Timestamp::now())).await
    }

    pub async fn command(&self, command: Command) -> Result<String, Error> {
        Ok(self.visit(|engine| engine.command(command, Timestamp::now())).await??)
    }

    pub async fn status(&self) -> Result<Status, Error> {
        let mut engine = self.visit(|engine| engine.status()).await?;
        for status in &mut engine.boards {
            status.problems.extend(self.board(&status.name).and_then(|board| board.warning()));
        }
        Ok(Status { running: self.running, setup_error: self.setup_problem.borrow().clone(), engine })
    }

    /// A card, and its transitions with the present one last.
    async fn card(&self, name: String) -> Result<(CardKey, CardStatus, Vec<Transition>, Transition), Error> {
        let found = self.visit(move |engine| {
            let key = engine.card_called(&name)?;
            let known = engine.card_status(&key).zip(engine.transition(&key).cloned());
            known.map(|known| (key, known)).ok_or(Refusal::NoSuchCard(name))
        });
        let (key, (status, present)) = found.await??;
        let past = self.store.history(&key).await?.into_iter().map(|past| past.transition);
        Ok((key, status, past.filter(|past| past.number < present.number).collect(), present))
    }

    pub async fn why(&self, name: String) -> Result<Why, Error> {
        let (_, card, past, present) = self.card(name).await?;
        let transition = TransitionView { state: card.state, reason: card.reason.clone(), ..(&present).into() };
        Ok(Why { running: self.running, card, history: past.iter().map(Into::into).collect(), transition })
    }

    pub async fn logs(&self, name: String) -> Result<Logs, Error> {
        let (card, _, past, present) = self.card(name).await?;
        let (files, mut runs) = (RunLogs::new(&self.state_dir), Vec::new());
        for transition in past.into_iter().chain([present]) {
            for (index, run) in transition.runs.into_iter().enumerate().filter(|(_, run)| run.tries > 0) {
                let blob = |part| self.store.blob(&card, BlobId { transition: transition.number, run: index, part });
                let job = blob(Part::Request).await?.and_then(|bytes| serde_json::from_slice::<Job>(&bytes).ok());
                let log = tokio::fs::read(files.path(&card, transition.number, index)).await.unwrap_or_default();
                runs.push(RunLog {
                    column: transition.column.clone(),
                    agent: run.agent,
                    round: run.round,
                    key: run.key.to_string(),
                    prompt: job.map(|job| job.prompt),
                    feedback: run.feedback,
                    log: String::from_utf8_lossy(&log).into_owned(),
                    output: blob(Part::Output).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
                });
            }
        }
        Ok(Logs { runs })
    }

    /// Goes through a file, so that a slow reader does not hold up the store.
    pub async fn export(&self) -> Result<std::fs::File, Error> {
        self.visit(|_| ()).await?;
        let mut file = tempfile::tempfile_in(&self.state_dir.0).map_err(store::Error::from)?;
        export::export(&*self.store, &mut file).await?;
        Ok(file)
    }
}
