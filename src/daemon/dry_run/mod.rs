//! `run --dry-run`: the real driver takes a card through one transition, over a store in memory and a board that
//! only records what would be written.

mod backend;
mod board;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use kanbridge_connectors::{Card, Change, Column};
use kanbridge_core::engine::{Command, Engine, Event, Match, Snapshot};
use kanbridge_core::model::ids::CardKey;
use kanbridge_core::model::reasons::{CardState, Hold, Refusal};
use kanbridge_core::model::routing::Routing;
use kanbridge_core::model::settings::{Existing, Settings};
use tokio::sync::watch;

use super::board_calls::material::CardReader;
use super::driver::{Driver, Resources, StoreHealth};
use super::events::Events;
use super::inbox::Inbox;
use super::installation::Installation;
use super::meter::{Ledger, Meter};
use super::operations::id_or_provisional;
use super::run_log::RunLogs;
use super::signals::Signals;
use super::state_dir::Lock;
use super::{Connections, StateDir};
use crate::config::Config;
use crate::setup::{Setup, Source};
use crate::store::{Memory, Postgres, Store};
use backend::MeteredBackend;
use board::RecordingBoard;

const SUPERVISE_EVERY: Duration = Duration::from_millis(50);

/// What the daemon would do with a card.
pub struct Forecast {
    pub title: String,
    pub column: String,
    /// In the order of the writes, without the move. A result that goes to several places is listed once.
    pub changes: Vec<Change>,
    /// The title and the column name of each card that a plan would add.
    pub new_cards: Vec<(String, String)>,
    /// The name of the column that the card would move to.
    pub next: Option<String>,
    pub next_assignee: Option<String>,
    pub ending: Ending,
}

pub enum Ending {
    Done,
    /// The agent has asked a question.
    Asked,
    /// Its plan is whole. This has the words of `status`.
    AwaitsChildren(String),
    Failed,
    /// The card is held or has to wait, for this reason.
    Stopped(String),
}

/// An open card at a route, as a listing shows it.
#[derive(Clone)]
struct Candidate {
    key: CardKey,
    card: Card,
    columns: Arc<[Column]>,
}

/// Runs the cards of these names, or else the first card at a route, and passes each forecast to `show`.
pub async fn run(
    source: &Source,
    names: &[String],
    ledger: Arc<dyn Ledger>,
    mut show: impl FnMut(Forecast),
) -> anyhow::Result<()> {
    let connections = Connections::open(Setup::load(source)?, None)?;
    let chosen = choose(&candidates(&connections).await?, names)?;
    let meter = Arc::new(Meter::new(ledger, &connections.setup.config));
    for candidate in chosen {
        show(forecast(&connections, meter.clone(), candidate).await?);
    }
    Ok(())
}

async fn candidates(connections: &Connections) -> anyhow::Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for config in &connections.setup.config.boards {
        let Some(board) = connections.boards.get(&config.name) else { continue };
        let listing = board.list().await.with_context(|| format!("board {}", config.name))?;
        let columns: Arc<[Column]> = listing.columns.clone().into();
        let routing = Routing::new(&config.rules, &connections.setup.roster, listing.columns);
        for problem in &routing.problems {
            tracing::warn!("{problem}");
        }
        for card in listing.cards {
            if !card.closed && routing.route(&card.place).is_some() {
                let key = CardKey { board: config.name.clone(), id: id_or_provisional(&card) };
                candidates.push(Candidate { key, card, columns: columns.clone() });
            }
        }
    }
    Ok(candidates)
}

fn choose(candidates: &[Candidate], names: &[String]) -> anyhow::Result<Vec<Candidate>> {
    if names.is_empty() {
        let first = candidates.first().context("no card is at a route; `kanbridge check` shows the routes")?;
        return Ok(vec![first.clone()]);
    }
    let mut chosen = Vec::new();
    for name in names {
        let matches = candidates.iter().filter_map(|candidate| Match::of(name, candidate.key.clone(), &candidate.card));
        let key = match Match::closest(name, matches.collect()) {
            Ok(key) => key,
            Err(Refusal::NoSuchCard(_)) => bail!("no card `{name}` is at a route; `kanbridge cards` lists the cards"),
            Err(refusal) => bail!(refusal),
        };
        chosen.extend(candidates.iter().find(|candidate| candidate.key == key).cloned());
    }
    Ok(chosen)
}

async fn forecast(connections: &Connections, meter: Arc<Meter>, candidate: Candidate) -> anyhow::Result<Forecast> {
    let key = candidate.key.clone();
    let board = Arc::new(copy_card(connections, &candidate).await?);
    let scratch = tempfile::tempdir()?;
    let connections = connections.in_scratch_folder(scratch.path().join("work"), key.board.clone(), board.clone());

    let mut snapshot = Snapshot::default();
    // Without this, the results that are on the card would look like those of a lost state.
    snapshot.pruned.insert(key.clone(), board.last_result_number());
    let mut engine = Engine::new(snapshot, settings(&connections), Timestamp::now(), fastrand::u64(..));
    engine.limit_to_one_transition(key.clone());

    let store = Arc::new(Memory::default());
    let backend = MeteredBackend::new(store.clone(), meter);
    let refusal = backend.refusal();
    let (inbox, messages) = Inbox::new();
    let resources = Resources {
        store,
        inbox: inbox.clone(),
        connections: watch::Sender::new(Arc::new(connections)),
        installation: Installation::default(),
        logs: RunLogs::new(&StateDir(scratch.path().to_owned())),
        health: StoreHealth::default(),
        events: Events::new(),
        api: None,
    };
    let mut driver = Driver::new(engine, Box::new(backend), resources, true);
    let mut signals = Signals::new()?;
    let mut interrupted = false;
    let supervise = async {
        loop {
            tokio::select! {
                () = signals.next() => interrupted = true,
                () = tokio::time::sleep(SUPERVISE_EVERY) => {}
            }
            let (key, cancel) = (key.clone(), interrupted);
            inbox.visit(move |engine| supervise(engine, &key, cancel)).await;
        }
    };
    tokio::select! {
        () = driver.run(messages) => {}
        () = supervise => {}
    }
    if interrupted {
        bail!("interrupted");
    }

    let (engine, _) = driver.into_parts();
    let ending = match refusal.get() {
        Some(reason) => Ending::Stopped(reason.clone()),
        None => ending(&engine, &key),
    };
    Ok(board.forecast(ending))
}

/// Reads the card and its blockers in full, with their results as the real state has them.
async fn copy_card(connections: &Connections, candidate: &Candidate) -> anyhow::Result<RecordingBoard> {
    let Candidate { key, card: listed, columns } = candidate;
    let config = &connections.setup.config;
    let board_config = config.boards.iter().find(|board| board.name == key.board).context("the board has gone")?;
    let board = connections.boards.get(&key.board).context("the board has gone")?;
    // A listing may hold less than a read, but a card without an id cannot be read.
    let read = if listed.id.as_str().is_empty() { None } else { board.read(&listed.id).await? };
    let state = open_state(config).await.unwrap_or_else(|error| {
        tracing::warn!("earlier results are taken as the board shows them, since {error:#}");
        None
    });
    let store = state.as_ref().map(|(store, _lock)| &**store);
    let reader = CardReader { board: &**board, config: board_config, store, repairs: false };
    let (mut card, extras) = reader.with_blockers(read.unwrap_or_else(|| listed.clone())).await?;
    card.id = key.id.clone();
    Ok(RecordingBoard::new(board.clone(), columns.to_vec(), card, extras.blockers))
}

/// Opens the real state for reading. Returns `None` if there is none yet.
async fn open_state(config: &Config) -> anyhow::Result<Option<(Arc<dyn Store>, Option<Lock>)>> {
    if let Some(url) = &config.database_url_env {
        return Ok(Some((Arc::new(Postgres::open(&url.load()?).await?), None)));
    }
    let state_dir = StateDir(config.state_dir.clone());
    if !state_dir.store_dir().exists() {
        return Ok(None);
    }
    let lock = state_dir.try_lock()?.context("a running kanbridge has the state")?;
    Ok(Some((state_dir.open_store(&lock).await?, Some(lock))))
}

/// The card runs at once, and nobody is notified.
fn settings(connections: &Connections) -> Arc<Settings> {
    let mut settings = connections.settings_for(|_| true);
    let changed = Arc::make_mut(&mut settings);
    changed.notifiers.clear();
    for board in &mut changed.boards {
        board.rules.existing = Some(Existing::Run);
        board.rules.settle = Some(Duration::ZERO);
        board.rules.pull_requests = None;
    }
    settings
}

/// Stands in for the person: it denies requests for approval, and does not wait for a paused executor.
fn supervise(engine: &mut Engine, key: &CardKey, cancel: bool) {
    let now = Timestamp::now();
    let name = format!("{}/{}", key.board, key.id);
    let status = engine.view().status();
    // A command is refused only if the card has finished meanwhile.
    if cancel {
        let _ = engine.command(Command::Cancel(name), now);
    } else if status.cards.iter().any(|card| card.awaits_approval) {
        let _ = engine.command(Command::Approve { card: name, allow: false }, now);
    }
    if cancel || !status.paused_executors.is_empty() {
        engine.handle(Event::Drain, now);
    }
}

fn ending(engine: &Engine, key: &CardKey) -> Ending {
    let view = engine.view();
    let Some(status) = view.card_status(key) else {
        return Ending::Stopped("it is no longer at a route".to_owned());
    };
    let has_children = view.transition(key).is_some_and(|transition| !transition.children().is_empty());
    match (status.state, view.transition(key).and_then(|transition| transition.hold())) {
        (CardState::Done, _) => Ending::Done,
        (CardState::Failed, _) => Ending::Failed,
        (_, Some(Hold::Question(_))) => Ending::Asked,
        (CardState::Waiting | CardState::Queued, _) if has_children => Ending::AwaitsChildren(status.reason),
        _ => Ending::Stopped(status.reason),
    }
}
