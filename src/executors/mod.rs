//! What runs an agent: one module per kind behind one trait.

mod contract;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use kanbridge_connectors::{Finding, SecretEnv};
use serde::Deserialize;
use tokio::sync::{mpsc, watch};

pub use contract::*;

use crate::config::{Config, ExecutorName};

/// The keys of an `[executors.NAME]` table that belong to its kind.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Settings {
    Command { command: Vec<String> },
}

impl Settings {
    /// The executors that exist without being declared.
    pub fn built_in() -> Vec<(&'static str, Self)> {
        Vec::new()
    }

    /// The secrets that this executor uses, named or by default.
    pub fn secrets(&self) -> Vec<SecretEnv> {
        Vec::new()
    }
}

/// One try, with the places where it may put things.
#[derive(Clone, Debug)]
pub struct Call {
    pub job: Job,
    pub this_try: Try,
    /// The card's own folder. It exists if [`Executor::uses_workspace`].
    pub workspace: PathBuf,
}

/// The daemon's line to a try while it works.
pub struct Link {
    pub progress: mpsc::Sender<Progress>,
    pub stop: watch::Receiver<Option<Stop>>,
    /// A person's answers to [`Progress::Approval`]: true to allow.
    pub approvals: mpsc::Receiver<bool>,
}

#[async_trait]
trait Executor: Send + Sync {
    /// Starts the try, or picks it up again, and follows it to its end.
    async fn run(&self, call: &Call, link: Link) -> Result<Answer, Failure>;
}

/// A configured executor, with what all kinds share: the timeouts, the output limit and keeping secrets out.
pub struct Runner {
    executor: Box<dyn Executor>,
}

impl Runner {
    /// One for each executor in the config. Does no I/O.
    pub fn all(_config: &Config) -> BTreeMap<ExecutorName, Arc<Self>> {
        BTreeMap::new()
    }

    /// Whether it works in the card's folder on this machine.
    pub fn uses_workspace(&self) -> bool {
        true
    }

    pub async fn run(&self, call: &Call, link: Link) -> Result<Answer, Failure> {
        self.executor.run(call, link).await
    }

    /// Ends whatever an earlier daemon left running of a try that is no longer wanted. Best effort.
    pub async fn abandon(&self, _job: &Job, _this_try: &Try) {}

    /// Tests the executor without spending anything, and warns of what it would ignore in these agents.
    pub async fn check(&self, _agents: &[&crate::roster::Agent]) -> Vec<Finding> {
        Vec::new()
    }
}

/// Ends every process that a crashed daemon on this state folder left behind.
pub async fn reap(_state_dir: &Path) {}
