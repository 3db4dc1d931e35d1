//! Locks on folders. One daemon owns a state folder's workspaces, so they need not reach beyond this process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::RwLock;

type Locks = BTreeMap<(Lock, PathBuf), Weak<RwLock<()>>>;

/// The locks outlast a reload of the config, as the attempts that hold them do.
static LOCKS: Mutex<Locks> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// Shared by the attempts in a workspace, and held exclusively to remove it.
    Use,
    /// Held exclusively to make a workspace or run its hooks.
    Hooks,
    /// Held exclusively to fetch, and to add or remove a worktree.
    Repository,
}

impl Lock {
    pub fn on(self, folder: &Path) -> Arc<RwLock<()>> {
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let known = locks.entry((self, folder.to_owned())).or_default();
        let lock = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&lock);
        lock
    }
}
