//! The store on this machine's disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{BlobId, BoardRecord, PastTransition, Snapshot, StoreChange};
use kanbridge_core::model::ids::{BoardName, CardKey};
use tokio::sync::oneshot;

use super::counter::Counter;
use super::sled_database::{Database, Edits};
use super::{Error, Result, Sink, Store, age_of, expired, keys};
use crate::config::Renames;
use crate::private;

const FOLDER: &str = "store";

/// In bytes, for all fresh blobs together.
const FRESH_BLOBS_LIMIT: usize = 2 << 20;

/// Whoever opens it must hold the state folder's lock.
pub struct Local {
    /// One thread does all work on sled, because sled frees memory only while the threads that used it keep using it.
    jobs: mpsc::Sender<Job>,
    fresh: Mutex<FreshBlobs>,
}

/// The database is `None` after an error, since sled refuses all work from then until it is opened again.
type Job = Box<dyn FnOnce(&Path, &mut Option<Database>) + Send>;

/// A request or a result is read once, right after its commit. Served from here, that read waits for no later sync.
#[derive(Default)]
struct FreshBlobs {
    unread: BTreeMap<(CardKey, BlobId), Bytes>,
    bytes: usize,
}

impl FreshBlobs {
    fn committed(&mut self, change: &StoreChange) {
        match change {
            StoreChange::Blob(card, id, bytes) => {
                self.bytes += bytes.len() + size_of::<StoreChange>();
                self.unread.insert((card.clone(), *id), bytes.clone());
            }
            StoreChange::Card(_, None) => self.bytes = usize::MAX,
            _ => {}
        }
        if self.bytes > FRESH_BLOBS_LIMIT {
            *self = Self::default();
        }
    }
}

impl Local {
    pub fn folder(state_dir: &Path) -> PathBuf {
        state_dir.join(FOLDER)
    }

    /// Opens the store in this state folder, or starts an empty one there.
    pub async fn open(state_dir: &Path) -> Result<Self> {
        let dir = state_dir.to_owned();
        tasks::spawn_blocking(move || create_folder(&dir)).await.map_err(std::io::Error::from)??;
        let (jobs, queue) = mpsc::channel::<Job>();
        let dir = state_dir.to_owned();
        std::thread::Builder::new().name("store".into()).spawn(move || {
            let mut open = None;
            for job in queue {
                job(&dir, &mut open);
            }
        })?;
        let store = Self { jobs, fresh: Mutex::default() };
        store.with(|_| Ok(())).await.map_err(panic_as_damage)?;
        Ok(store)
    }

    /// Moves the store of the state folder `from` into `to`, in place of the one there.
    pub fn replace(from: &Path, to: &Path) -> Result<()> {
        Counter::remove(to)?;
        fs::remove_dir_all(Self::folder(to))?;
        fs::rename(Self::folder(from), Self::folder(to))?;
        Ok(File::open(to)?.sync_all()?)
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |dir, open| {
            let attempt = || {
                let mut database = match open.take() {
                    Some(database) => database,
                    None => Database::open(dir)?,
                };
                let outcome = work(&mut database)?;
                *open = Some(database);
                Ok(outcome)
            };
            if let Ok(outcome) = catch_unwind(AssertUnwindSafe(attempt)) {
                let _ = answer.send(outcome);
            }
        }));
        answered.await.map_err(|_| Error::Panicked)?
    }

    fn fresh(&self) -> MutexGuard<'_, FreshBlobs> {
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn create_folder(state_dir: &Path) -> std::io::Result<()> {
    let folder = Local::folder(state_dir);
    if !folder.exists() {
        Counter::remove(state_dir)?;
    }
    private::create_dir(&folder)
}

/// sled panics at bytes that it cannot parse, so a panic during a plain read means that the store is damaged.
fn panic_as_damage(error: Error) -> Error {
    match error {
        Error::Panicked | Error::Unreadable(_) => Error::Damaged(error.to_string()),
        other => other,
    }
}

#[async_trait]
impl Store for Local {
    async fn load(&self) -> Result<Snapshot> {
        self.with(|database| {
            let mut snapshot = Snapshot::default();
            for kind in keys::LOADED {
                database.each(&[kind], |change| {
                    snapshot.apply(change);
                    Ok(())
                })?;
            }
            Ok(snapshot)
        })
        .await
        .map_err(panic_as_damage)
    }

    async fn commit(&self, changes: &[StoreChange]) -> Result<()> {
        let mut encoded = Vec::new();
        for change in changes {
            let removed_prefixes = match change {
                StoreChange::Card(card, None) => {
                    let name = (&card.board, &card.id);
                    vec![keys::prefix(keys::PAST, name)?, keys::prefix(keys::BLOB, name)?]
                }
                _ => Vec::new(),
            };
            encoded.push((keys::encode(change)?, removed_prefixes));
        }
        self.with(|database| {
            let mut edits = Edits::new();
            for ((key, value), removed_prefixes) in encoded {
                for prefix in removed_prefixes {
                    database.remove_all(&prefix, &mut edits)?;
                }
                edits.insert(key, value);
            }
            database.apply(edits)
        })
        .await?;
        for change in changes {
            self.fresh().committed(change);
        }
        Ok(())
    }

    async fn blob(&self, card: &CardKey, id: BlobId) -> Result<Option<Bytes>> {
        if let Some(bytes) = self.fresh().unread.remove(&(card.clone(), id)) {
            return Ok(Some(bytes));
        }
        let key = keys::blob(card, id)?;
        self.with(move |database| Ok(database.get(&key)?.map(Bytes::from))).await
    }

    async fn history(&self, card: &CardKey) -> Result<Vec<PastTransition>> {
        let prefix = keys::prefix(keys::PAST, (&card.board, &card.id))?;
        self.with(move |database| {
            let mut history = Vec::new();
            database.each(&prefix, |change| {
                if let StoreChange::Past(past) = change {
                    history.push(*past);
                }
                Ok(())
            })?;
            history.sort_by_key(|past| past.transition.number());
            Ok(history)
        })
        .await
    }

    async fn prune(&self, cutoff: Timestamp, keep: u64) -> Result<Vec<(CardKey, u32)>> {
        *self.fresh() = FreshBlobs::default();
        self.with(move |database| {
            let mut all = Vec::new();
            database.each(&[keys::PAST], |change| {
                if let StoreChange::Past(past) = change {
                    all.push(age_of(*past));
                }
                Ok(())
            })?;
            let pruned = expired(all, cutoff, keep);
            let mut edits = Edits::new();
            for (card, number) in &pruned {
                edits.insert(keys::past(card, *number)?, None);
                for key in database.keys(&keys::prefix(keys::BLOB, (&card.board, &card.id, number))?) {
                    edits.insert(key?, None);
                }
            }
            if !edits.is_empty() {
                database.apply(edits)?;
            }
            Ok(pruned)
        })
        .await
    }

    async fn compact(&self) -> Result<()> {
        self.with(Database::compact).await
    }

    async fn board_records(&self) -> Result<BTreeMap<BoardName, BoardRecord>> {
        let read = self.with(|database| {
            let mut snapshot = Snapshot::default();
            database.each(&[keys::BOARD], |change| {
                snapshot.apply(change);
                Ok(())
            })?;
            Ok(snapshot.boards)
        });
        read.await.map_err(panic_as_damage)
    }

    async fn rename_boards(&self, renames: &Renames) -> Result<bool> {
        *self.fresh() = FreshBlobs::default();
        let renames = renames.clone();
        self.with(move |database| {
            let mut edits = Edits::new();
            for key in database.keys(&[]) {
                let key = key?;
                let change = keys::decode(&key, database.get(&key)?.unwrap_or_default())?;
                if let Some(renamed) = change.and_then(|change| keys::renamed(change, &renames)) {
                    // Where two boards swap names, the old key may have been given its new value already.
                    edits.entry(key).or_insert(None);
                    let (new_key, value) = keys::encode(&renamed)?;
                    edits.insert(new_key, value);
                }
            }
            database.apply(edits)?;
            Ok(true)
        })
        .await
    }

    async fn dump(&self, mut sink: Sink) -> Result<()> {
        self.with(move |database| database.each(&[], |change| Ok(sink(change)?))).await
    }
}
