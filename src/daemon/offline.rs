//! The state while no daemon runs on it. Nothing here touches a board or an agent.

use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Engine, StoreChange};
use tokio::sync::watch;

use super::board_names::BoardNames;
use super::events::Events;
use super::inbox::{Inbox, Message};
use super::state_dir::Lock;
use super::{Connections, Operations, StateDir, replica};
use crate::config::Config;
use crate::setup::Setup;
use crate::store::postgres::Session;
use crate::store::{self, Local, Store, export};

/// Stores a command's changes, under the lock or lease that allows it.
pub(super) enum Committer {
    Folder(Arc<dyn Store>, Lock),
    Lease(Session),
}

impl Committer {
    async fn commit(&mut self, changes: &[StoreChange]) -> store::Result<()> {
        match self {
            Self::Folder(store, _lock) => store.commit(changes).await,
            Self::Lease(session) => session.commit(changes, &[], &[]).await.map(drop),
        }
    }
}

/// With a database, the operations act as a replica that owns no board, and so reach the replicas that are running.
pub async fn operations(setup: Setup, state_dir: StateDir, lock: Lock) -> anyhow::Result<Operations> {
    let (store, snapshot, committer, replicas): (Arc<dyn Store>, _, _, _) = match &setup.config.database_url_env {
        Some(url) => {
            let replicas = replica::open(url, &state_dir).await?;
            (Arc::new(replicas.database.clone()), replicas.database.load_boards(Some(&[])).await?, None, Some(replicas))
        }
        None => {
            let store = state_dir.open_store(&lock).await?;
            (store.clone(), store.load().await?, Some(Committer::Folder(store, lock)), None)
        }
    };
    let connections = Arc::new(Connections::open(BoardNames::load(&*store).await?.apply(setup)?, None)?);
    let engine = Engine::new(snapshot, connections.settings_for(|_| replicas.is_none()), Timestamp::now(), 0);
    let operations = Operations {
        inbox: Inbox::new().0,
        store,
        connections: watch::channel(connections).1,
        setup_problem: watch::channel(None).1,
        store_problem: watch::channel(None).1,
        running: false,
        listings: Default::default(),
        edits: Default::default(),
        events: Events::new(),
        state_dir,
        replicas,
    };
    Ok(with_passive_engine(engine, operations, committer))
}

/// Connects the operations to an engine that only answers them, and starts no work.
pub(super) fn with_passive_engine(
    mut engine: Engine,
    operations: Operations,
    mut committer: Option<Committer>,
) -> Operations {
    let (inbox, mut messages) = Inbox::new();
    let (problem, store_problem) = watch::channel(None);
    tasks::spawn(async move {
        while let Some(Message::Visit(visit, stored)) = messages.recv().await {
            visit(&mut engine);
            // Only a command is worth storing.
            let decided = engine.decided();
            if decided.durable
                && let Some(committer) = &mut committer
                && let Err(error) = committer.commit(&decided.changes).await
            {
                problem.send_replace(Some(format!("the state cannot be stored: {error}")));
                continue;
            }
            let _ = stored.send(());
        }
    });
    Operations { inbox, store_problem, listings: Default::default(), ..operations }
}

/// A bad export leaves nothing behind: a local store is built aside, and then put in place.
pub async fn import(config: &Config, name: &str, input: impl BufRead) -> anyhow::Result<usize> {
    let state_dir = StateDir(config.state_dir.clone());
    let lock = state_dir.try_lock()?.context("kanbridge is running on this state folder; stop it first")?;
    if let Some(url) = &config.database_url_env {
        return replica::open(url, &state_dir).await?.database.import(name, input).await;
    }
    let present = state_dir.open_store(&lock).await?.load().await?;
    ensure!(
        present.cards.is_empty(),
        "the state folder {} already holds cards; move it aside, or set another `state_dir`",
        state_dir.0.display()
    );
    let aside = tempfile::tempdir_in(&state_dir.0)?;
    let store = Local::open(aside.path()).await?;
    let count = export::import(async |changes| store.commit(changes).await, name, input).await?;
    drop(store);
    Local::replace(aside.path(), &state_dir.0)?;
    Ok(count)
}
