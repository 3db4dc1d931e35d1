//! What the driver needs from the place where the state is kept: commits, and which boards are this daemon's.
//!
//! The default methods describe a daemon that has all boards to itself. A replica overrides them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use kanbridge_core::answer::Outcome;
use kanbridge_core::engine::{Action, Engine, StoreChange};
use kanbridge_core::model::ids::{BoardName, CardKey};
use tokio::time::Instant;

use super::Connections;
use super::attempt::AttemptTask;
use super::replica::Lease;
use crate::store::{Result, Store};
use crate::workspace::Workspace;

/// Work that a backend has to do between commits.
#[derive(Clone, Copy)]
pub enum Upkeep {
    /// Check which boards this daemon should own.
    Ownership,
    /// Pick up the hints that were stored for its boards.
    Hints,
}

#[async_trait]
pub trait Backend: Send {
    /// Stores the changes, and tells the engine what that shows of other engines. After an error the driver calls it
    /// again with the same changes, except after `NotTheOwner`.
    async fn commit(&mut self, changes: &[StoreChange], engine: &mut Engine) -> Result<()>;

    /// Removes the starts that the last commit has shown to be forbidden. Returns true if there were any.
    fn take_back(&self, _engine: &mut Engine, _actions: &mut Vec<Action>) -> bool {
        false
    }

    /// Whether it needs a commit even if the engine has changed nothing.
    fn needs_commit(&self) -> bool {
        false
    }

    fn longest_retry_delay(&self) -> Duration {
        Duration::from_secs(10)
    }

    /// How long a commit or upkeep may take before the store is reported as unreachable.
    fn slow_after(&self) -> Option<Duration> {
        None
    }

    fn owns(&self, _board: &BoardName) -> bool {
        true
    }

    /// Work on a board that has a lease continues only while the lease is valid.
    fn lease(&self, _board: &BoardName) -> Option<Lease> {
        None
    }

    fn handover(&self) -> Arc<dyn Handover> {
        Arc::new(NoHandover)
    }

    fn request_upkeep(&mut self, _upkeep: Upkeep) {}

    fn due_upkeep(&self) -> Option<Upkeep> {
        None
    }

    fn next_upkeep(&self) -> Option<Instant> {
        None
    }

    /// Before [`Upkeep::Ownership`], all that the engine has decided must have been stored.
    async fn do_upkeep(&mut self, _upkeep: Upkeep, _engine: &mut Engine, _connections: Arc<Connections>) -> Result<()> {
        Ok(())
    }

    /// Gives up every board, after a `NotTheOwner` error.
    fn lose_boards(&mut self, _engine: &mut Engine) {}

    /// False while a board that this daemon could own has no working owner.
    fn has_settled(&self) -> bool {
        true
    }

    /// A message for each board that no daemon is able to work on.
    fn unserved_boards(&self) -> Vec<String> {
        Vec::new()
    }

    async fn close(self: Box<Self>) {}
}

/// What an attempt does so that another daemon can take over its card.
#[async_trait]
pub trait Handover: Send + Sync {
    /// Wraps the steps of an attempt that uses a workspace.
    async fn in_workspace(
        &self,
        _task: &AttemptTask,
        _workspace: &Workspace<'_>,
        steps: BoxFuture<'_, Outcome>,
    ) -> Outcome {
        steps.await
    }

    /// The work in the workspace has been pushed.
    async fn workspace_published(&self, _card: &CardKey, _workspace: &Workspace<'_>) {}

    /// Saves a copy of the answer until the store has it, and returns the file.
    async fn save_answer(&self, _task: &AttemptTask, _outcome: &Outcome) -> Option<PathBuf> {
        None
    }

    /// Awaits `report`, which gives the engine the answer, and then disposes of the saved copy.
    async fn report_saved_answer(&self, _task: &AttemptTask, _file: &Path, report: BoxFuture<'_, ()>) {
        report.await;
    }
}

struct NoHandover;

impl Handover for NoHandover {}

/// A daemon that is the only one on its store.
pub struct Standalone {
    store: Arc<dyn Store>,
}

impl Standalone {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store }
    }
}

#[async_trait]
impl Backend for Standalone {
    async fn commit(&mut self, changes: &[StoreChange], _engine: &mut Engine) -> Result<()> {
        self.store.commit(changes).await
    }
}
