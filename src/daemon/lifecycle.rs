//! Starts a daemon, and shuts it down.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use async_trait::async_trait;
use jiff::Timestamp;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Engine, Event, Snapshot};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::backend::{Backend, Standalone};
use super::board_names::BoardNames;
use super::connections::{self, Connections};
use super::driver::{Driver, Resources, StoreHealth};
use super::events::Events;
use super::inbox::Inbox;
use super::installation::Installation;
use super::replica::{self, Identity, Replica, retry_while_unreachable};
use super::run_log::RunLogs;
use super::signals::Signals;
use super::state_dir::{self, Lock};
use super::tokens::TokenSigner;
use super::{Operations, StateDir, retention};
use crate::config::Server;
use crate::setup::{Setup, Source};
use crate::store::Store;
use crate::{process, workspace};

/// A command such as `status` holds the state folder's lock for a moment.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long parked runs and writes under way get to end. With the default grace it fits in a container's 10 seconds.
const PARK_TIMEOUT: Duration = Duration::from_secs(4);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Options {
    pub until_idle: bool,
    /// Receives the link that signs a browser in, which must stay out of the log.
    pub show_link: fn(String),
}

/// Serves the daemon's operations to people and programs.
#[async_trait]
pub trait ApiServer: Send + Sync {
    /// Binds the listeners, and adds the tasks that serve them to `services`.
    async fn listen(
        &self,
        config: &Server,
        operations: Operations,
        services: &mut JoinSet<()>,
    ) -> anyhow::Result<ApiEndpoint>;
}

#[derive(Clone)]
pub struct ApiEndpoint {
    /// Where programs on this machine reach the API.
    pub address: SocketAddr,
    pub signer: TokenSigner,
    pub sign_in_link: String,
}

/// Why the daemon stops before the driver has finished by itself.
enum StopReason {
    Signal,
    StateFolderGone,
    ServicePanicked(tokio::task::JoinError),
}

pub async fn run(source: Source, options: Options, api: impl ApiServer) -> anyhow::Result<()> {
    process::limits::raise_file_limit();
    process::limits::return_large_buffers();
    let as_written = Connections::open(Setup::load(&source)?, None)?;
    let config = &as_written.setup.config;
    let state_dir = StateDir(config.state_dir.clone());
    let lock = Arc::new(lock(&state_dir).await?);
    state_dir.make_private(&lock)?;
    state_dir.remove_addresses();
    let mut signals = Signals::new()?;
    process::reap(&state_dir.0).await;
    let waits_for_database = !options.until_idle;
    let replicas = match &config.database_url_env {
        Some(url) => {
            let open = || replica::open_for_daemon(url, config, &state_dir);
            tokio::select! {
                opened = retry_while_unreachable(waits_for_database, open) => Some(opened?),
                () = signals.next() => return Ok(()),
            }
        }
        None => None,
    };
    let store: Arc<dyn Store> = match &replicas {
        Some(replicas) => Arc::new(replicas.database.clone()),
        None => state_dir.open_store(&lock).await?,
    };

    let logs = RunLogs::new(&state_dir);
    let mut names = BoardNames::follow(&*store, config, &logs).await?;
    let connections = Arc::new(Connections::open(names.apply(Setup::clone(&as_written.setup))?, Some(&as_written))?);
    drop(as_written);
    let config = &connections.setup.config;
    workspace::claim_root(config);
    let installation = Installation::of(&state_dir, replicas.as_ref()).await?;
    installation.claim_all(&connections)?;

    let (inbox, messages) = Inbox::new();
    let (publish_connections, latest) = watch::channel(connections.clone());
    let setup_problem = watch::Sender::new(None);
    let health = StoreHealth::default();
    let operations = Operations {
        inbox: inbox.clone(),
        store: store.clone(),
        connections: latest.clone(),
        setup_problem: setup_problem.subscribe(),
        store_problem: health.subscribe(),
        running: true,
        listings: Default::default(),
        edits: Default::default(),
        events: Events::new(),
        state_dir: state_dir.clone(),
        replicas,
    };
    let mut services = JoinSet::new();
    if !options.until_idle {
        services.spawn(tasks::task(retention::keep_removing_workspaces(operations.clone())));
    }
    let endpoint = api.listen(&config.server, operations.clone(), &mut services).await?;
    let (backend, snapshot) = tokio::select! {
        opened = open_backend(&operations, endpoint.address.port(), waits_for_database, &mut services) => opened?,
        () = signals.next() => return Ok(()),
    };
    if !options.until_idle {
        (options.show_link)(endpoint.sign_in_link.clone());
    }
    services.spawn(tasks::task(retention::keep_pruning_history(store.clone(), logs.clone(), latest.clone())));
    services.spawn(tasks::task(retention::keep_logs_under_limit(logs.clone(), latest.clone())));
    services.spawn(tasks::task(connections::reload(
        source,
        latest.clone(),
        inbox.clone(),
        names,
        setup_problem,
        operations.events.clone(),
    )));
    announce(&connections, operations.replicas.is_some(), options.until_idle);

    let settings = connections.settings_for(|board| backend.owns(board));
    let engine = Engine::new(snapshot, settings, Timestamp::now(), fastrand::u64(..));
    let resources = Resources {
        store,
        inbox,
        connections: publish_connections,
        installation,
        logs,
        health,
        events: operations.events.clone(),
        api: Some(endpoint),
    };
    let mut driver = Driver::new(engine, backend, resources, options.until_idle);
    let mut stop_reason = None;
    let stop = async {
        let reason = wait_for_stop(&operations, lock.clone(), &mut signals, &mut services).await;
        let grace = shutdown_grace(&operations, &reason);
        stop_reason = Some(reason);
        wind_down(&operations.inbox, grace, &mut signals).await;
    };
    tokio::select! {
        () = driver.run(messages) => {}
        () = stop => process::reap(&state_dir.0).await,
    }

    let (engine, backend) = driver.into_parts();
    let mut unfinished: Vec<String> = engine.view().unfinished().iter().map(ToString::to_string).collect();
    unfinished.extend(backend.unserved_boards());
    // If this takes too long, the other replicas wait for our leases to expire.
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, backend.close()).await;
    services.shutdown().await;
    if let Some(reason) = stop_reason {
        return finish_after_stop(reason, &state_dir);
    }
    state_dir.remove_addresses();

    // The driver has become idle. A replica knows only the cards of its own boards.
    let connections = latest.borrow().clone();
    let status = engine.view().status();
    let mut logged = Default::default();
    tokio::select! {
        () = retention::remove_workspaces(&connections, &status, &mut logged) => {}
        () = signals.next() => {}
    }
    if !unfinished.is_empty() {
        bail!("some work could not be done\n  {}", unfinished.join("\n  "));
    }
    Ok(())
}

async fn lock(state_dir: &StateDir) -> anyhow::Result<Lock> {
    let start = Instant::now();
    while start.elapsed() < LOCK_TIMEOUT {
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

/// Returns the backend, and the state that the engine starts from.
async fn open_backend(
    operations: &Operations,
    port: u16,
    waits_for_database: bool,
    services: &mut JoinSet<()>,
) -> anyhow::Result<(Box<dyn Backend>, Snapshot)> {
    let Some(replicas) = operations.replicas.clone() else {
        let snapshot = operations.store.load().await?;
        return Ok((Box::new(Standalone::new(operations.store.clone())), snapshot));
    };
    services.spawn(tasks::task(replica::updates::forward(replicas.clone(), operations.events.clone())));
    let name = format!("{}:{port}", state_dir::host_name());
    tracing::info!("joining the replicas as {name}");
    let identity = Identity {
        name,
        replicas,
        state_dir: operations.state_dir.clone(),
        inbox: operations.inbox.clone(),
        events: operations.events.clone(),
    };
    let (replica, snapshot) = retry_while_unreachable(waits_for_database, || Replica::join(identity.clone())).await?;
    Ok((Box::new(replica), snapshot))
}

fn announce(connections: &Connections, as_replica: bool, until_idle: bool) {
    for warning in &connections.setup.roster.warnings {
        tracing::warn!("{warning}");
    }
    if let Some(warning) = workspace::stray_roster(&connections.setup) {
        tracing::warn!("{warning}");
    }
    if let Some(warning) = process::limits::lack_of_room(connections.setup.config.limits.concurrency) {
        tracing::warn!("{warning}");
    }
    if as_replica {
        for (name, board) in &connections.boards {
            if let Err(error) = board.account() {
                tracing::warn!(board = name.as_str(), "left to other replicas: {error}");
            }
        }
    } else if !until_idle {
        for board in &connections.setup.config.boards {
            tracing::info!(board = board.name.as_str(), "watching this {} board", board.settings.kind());
        }
    }
}

async fn wait_for_stop(
    operations: &Operations,
    lock: Arc<Lock>,
    signals: &mut Signals,
    services: &mut JoinSet<()>,
) -> StopReason {
    let local_store = if operations.replicas.is_none() { Some(operations.state_dir.store_dir()) } else { None };
    let service_panic = async {
        loop {
            match services.join_next().await {
                Some(Err(error)) => return error,
                Some(Ok(())) => {}
                None => std::future::pending().await,
            }
        }
    };
    tokio::select! {
        () = signals.next() => StopReason::Signal,
        () = lock.lost(local_store) => StopReason::StateFolderGone,
        error = service_panic => StopReason::ServicePanicked(error),
    }
}

/// How long the runs under way get to finish.
fn shutdown_grace(operations: &Operations, reason: &StopReason) -> Duration {
    if operations.replicas.is_none() {
        if matches!(reason, StopReason::StateFolderGone) {
            // No result can be stored any more, so a run that continued would be paid for in vain.
            return Duration::ZERO;
        }
        if operations.store_problem().is_some() {
            tracing::warn!("unless the state can be stored before the end, runs whose results wait here are repeated");
        }
    }
    operations.connections.borrow().setup.config.limits.shutdown_grace
}

/// Returns when the driver has had its time to end by itself. A second signal cuts the grace short.
async fn wind_down(inbox: &Inbox, grace: Duration, signals: &mut Signals) {
    tracing::info!("stopping: nothing new starts");
    let steps = async {
        inbox.event(Event::Drain).await;
        let _ = tokio::time::timeout(grace, signals.next()).await;
        inbox.event(Event::Park).await;
        tokio::time::sleep(PARK_TIMEOUT).await;
    };
    // While commits fail, the driver takes no messages.
    let _ = tokio::time::timeout(grace.saturating_add(PARK_TIMEOUT), steps).await;
}

fn finish_after_stop(reason: StopReason, state_dir: &StateDir) -> anyhow::Result<()> {
    let outcome = match reason {
        StopReason::Signal => Ok(()),
        StopReason::ServicePanicked(error) => {
            Err(anyhow!("kanbridge has stopped after an internal error, which is a bug to report: {error}"))
        }
        // A folder of that name now belongs to another daemon, so its addresses stay.
        StopReason::StateFolderGone => bail!(
            "the state in {} was deleted or moved while kanbridge ran, so it has stopped. Put it back, restore a backup \
             with `kanbridge import`, or just start again: cards that already have results are then held",
            state_dir.0.display()
        ),
    };
    state_dir.remove_addresses();
    outcome
}
