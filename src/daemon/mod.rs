//! The thin async driver: intake, dispatch, write-back, reload, shutdown.

mod board_calls;
mod driver;
pub mod dry_run;
pub mod events;
pub mod offline;
pub mod operations;
pub mod passes;
mod peers;
pub mod replay;
mod run_log;
mod state_dir;
mod steps;
mod tries;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use operations::Operations;
pub use state_dir::StateDir;

use crate::engine::{Engine, Event};
use crate::setup::{Setup, Source};
use crate::store::Store;
use crate::{executors, server, workspace};
use driver::{Driver, Inbox};
use events::Events;
use peers::Peers;
use run_log::RunLogs;
use state_dir::Lock;

/// A command such as `status` holds the state folder for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// For parked runs and writes under way to end. With the default grace it fits in a container's 10 seconds.
const PARKING: Duration = Duration::from_secs(4);
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);

pub struct Options {
    pub until_idle: bool,
    /// Gets the link that signs a browser in, which must stay out of the log.
    pub show_link: fn(String),
}

pub async fn run(source: Source, options: Options) -> anyhow::Result<()> {
    let peers = Arc::new(Peers::open(Setup::load(&source)?, None)?);
    let config = &peers.setup.config;
    let state_dir = StateDir(config.state_dir.clone());
    let lock = lock(&state_dir).await?;
    state_dir.withdraw_addresses();
    let mut signals = Signals::new()?;
    let store = state_dir.open_store(&lock).await?;
    executors::reap(&state_dir.0).await;
    let engine = Engine::new(store.load().await?, peers.plan(), Timestamp::now(), fastrand::u64(..));

    let (inbox, messages) = Inbox::new();
    let (setup_problem, logs) = (watch::Sender::new(None), RunLogs::new(&state_dir));
    let mut driver = Driver {
        engine,
        store: store.clone(),
        inbox: inbox.clone(),
        peers: watch::Sender::new(peers.clone()),
        logs: logs.clone(),
        store_trouble: watch::Sender::new(None),
        until_idle: options.until_idle,
        events: Events::new(),
        api: None,
    };
    let operations = Operations {
        inbox: inbox.clone(),
        store: store.clone(),
        peers: driver.peers.subscribe(),
        setup_problem: setup_problem.subscribe(),
        store_trouble: driver.store_trouble.subscribe(),
        running: true,
        listings: Default::default(),
        events: driver.events.clone(),
        state_dir: state_dir.clone(),
    };
    let mut services = JoinSet::new();
    if !options.until_idle {
        services.spawn(remove_old_workspaces(operations.clone()));
    }
    let access = server::listen(&config.server, operations, &mut services).await?;
    driver.api = Some((server::reachable(access.address), access.passes.clone()));
    if !options.until_idle {
        (options.show_link)(access.link());
    }
    services.spawn(prune(store, logs, driver.peers.subscribe()));
    services.spawn(peers::reload(source, peers.clone(), inbox.clone(), setup_problem));
    peers.setup.roster.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    workspace::stray_roster(&peers.setup).into_iter().for_each(|warning| tracing::warn!("{warning}"));
    for board in config.boards.iter().filter(|_| !options.until_idle) {
        tracing::info!(board = board.name.as_str(), "watching this {} board", board.settings.kind());
    }

    let (mut stopped, latest) = (false, driver.peers.subscribe());
    let stop = async {
        signals.next().await;
        stopped = true;
        tracing::info!("stopping: nothing new starts");
        let grace = latest.borrow().setup.config.limits.shutdown_grace;
        let wind_down = async {
            inbox.event(Event::Drain).await;
            let _ = tokio::time::timeout(grace, signals.next()).await;
            inbox.event(Event::Park).await;
            tokio::time::sleep(PARKING).await;
        };
        // While commits fail, the driver takes no messages.
        let _ = tokio::time::timeout(grace.saturating_add(PARKING), wind_down).await;
    };
    tokio::select! {
        () = driver.run(messages) => {}
        () = stop => executors::reap(&state_dir.0).await,
    }
    services.shutdown().await;
    state_dir.withdraw_addresses();
    if options.until_idle && !stopped {
        let (peers, cards, mut told) = (latest.borrow().clone(), driver.engine.status().cards, Default::default());
        tokio::select! {
            () = workspace::remove_old(&peers.setup.config, &cards, &mut told) => {}
            () = signals.next() => {}
        }
    }
    let unfinished = driver.engine.unfinished();
    if !stopped && !unfinished.is_empty() {
        bail!("some work could not be done\n  {}", unfinished.join("\n  "));
    }
    Ok(())
}

async fn lock(state_dir: &StateDir) -> anyhow::Result<Lock> {
    let start = std::time::Instant::now();
    while start.elapsed() < LOCK_PATIENCE {
        if let Some(lock) = state_dir.try_lock()? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    bail!(
        "another kanbridge is already running on the state folder {}; `kanbridge status` shows it. Stop it first, or \
         give this one another `state_dir` and other boards",
        state_dir.0.display()
    )
}

struct Signals([tokio::signal::unix::Signal; 2]);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

async fn remove_old_workspaces(operations: Operations) {
    let mut told = Default::default();
    loop {
        let peers = operations.peers.borrow().clone();
        if let Ok(status) = operations.status().await {
            workspace::remove_old(&peers.setup.config, &status.engine.cards, &mut told).await;
        }
        tokio::time::sleep(peers.setup.config.workspaces.keep().clamp(Duration::from_secs(1), PRUNE_EVERY)).await;
    }
}

async fn prune(store: Arc<dyn Store>, logs: RunLogs, peers: watch::Receiver<Arc<Peers>>) {
    loop {
        let history = peers.borrow().setup.config.history.clone();
        let cutoff = Timestamp::now().checked_sub(history.keep).unwrap_or(Timestamp::MIN);
        match store.prune(cutoff, history.max_transitions).await {
            Ok(pruned) => {
                for (card, transition) in pruned {
                    logs.remove(&card, Some(transition)).await;
                }
            }
            Err(error) => tracing::warn!("the history cannot be pruned: {error}"),
        }
        tokio::time::sleep(history.keep.clamp(Duration::from_secs(1), PRUNE_EVERY)).await;
    }
}
