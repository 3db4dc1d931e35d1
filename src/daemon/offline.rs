//! The state folder while no daemon runs. Nothing here touches a board or an agent.

use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use tokio::sync::watch;

use super::driver::{Inbox, Message};
use super::state_dir::Lock;
use super::{Operations, Peers, StateDir};
use crate::engine::Engine;
use crate::setup::Setup;
use crate::store::{Local, export};

pub async fn operations(setup: Setup, state_dir: StateDir, lock: Lock) -> anyhow::Result<Operations> {
    let peers = Arc::new(Peers::open(setup, None)?);
    let store = state_dir.open_store(&lock).await?;
    let mut engine = Engine::new(store.load().await?, peers.plan(), Timestamp::now(), 0);
    let ((inbox, mut messages), store_trouble) = (Inbox::new(), watch::Sender::new(None));
    let operations = Operations {
        inbox,
        store: store.clone(),
        peers: watch::channel(peers).1,
        setup_problem: watch::channel(None).1,
        store_trouble: store_trouble.subscribe(),
        running: false,
        listings: Default::default(),
        events: super::Events::new(),
        state_dir,
    };
    tokio::spawn(async move {
        let _lock = lock;
        while let Some(Message::Visit(visit, stored)) = messages.recv().await {
            visit(&mut engine);
            // Only a command is worth storing.
            let decided = engine.decided();
            if decided.durable
                && let Err(error) = store.commit(&decided.changes).await
            {
                store_trouble.send_replace(Some(format!("the state cannot be stored: {error}")));
                continue;
            }
            let _ = stored.send(());
        }
    });
    Ok(operations)
}

/// Builds the store aside and then puts it in place, so that a bad export leaves nothing behind.
pub async fn import(state_dir: &StateDir, name: &str, input: impl BufRead) -> anyhow::Result<usize> {
    let lock = state_dir.try_lock()?.context("kanbridge is running on this state folder; stop it first")?;
    let present = state_dir.open_store(&lock).await?.load().await?;
    ensure!(
        present.cards.is_empty(),
        "the state folder {} already holds cards; move it aside, or set another `state_dir`",
        state_dir.0.display()
    );
    let aside = tempfile::tempdir_in(&state_dir.0)?;
    let count = export::import(&Local::open(aside.path()).await?, name, input).await?;
    std::fs::remove_dir_all(state_dir.store_dir())?;
    std::fs::rename(aside.keep(), state_dir.store_dir())?;
    std::fs::File::open(&state_dir.0)?.sync_all()?;
    Ok(count)
}
