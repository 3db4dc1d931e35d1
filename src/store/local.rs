//! The store on this machine's disk: sled, with its traps handled.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::{Error, FORMAT, Result, Store, keys};
use crate::engine::record::{BlobId, CardKey, Past};
use crate::engine::{Change, Snapshot};

/// sled puts large leaves into files that it never syncs. Values in pieces of this size stay out of them.
const CHUNK: usize = 2048;
const CACHE_BYTES: u64 = 2 << 20;

/// In bytes, over all.
const FRESH_BLOBS: usize = 2 << 20;

/// Whoever opens it must hold the state folder's lock.
pub struct Local {
    /// To the one thread that uses sled, which frees memory only as the threads that used it go on doing so.
    jobs: mpsc::Sender<Job>,
    fresh: Mutex<FreshBlobs>,
}

/// It gets `None` after an error, since sled refuses all work from then until it is opened again.
type Job = Box<dyn FnOnce(&Path, &mut Option<Database>) + Send>;

/// A request or a result is read once, right after its commit. From here, that read waits for no later sync.
#[derive(Default)]
struct FreshBlobs {
    unread: BTreeMap<(CardKey, BlobId), Bytes>,
    bytes: usize,
}

impl FreshBlobs {
    fn committed(&mut self, change: &Change) {
        match change {
            Change::Blob(card, id, bytes) => {
                self.bytes += bytes.len() + size_of::<Change>();
                self.unread.insert((card.clone(), *id), bytes.clone());
            }
            Change::Card(_, None) => self.bytes = usize::MAX,
            _ => {}
        }
        if self.bytes > FRESH_BLOBS {
            *self = Self::default();
        }
    }
}

struct Database {
    tree: sled::Db,
    /// sled's own flush does not sync it.
    file: File,
}

/// The last word on each key.
type Edits = BTreeMap<Vec<u8>, Option<Bytes>>;

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Io(error.into())
    }
}

impl Local {
    pub async fn open(dir: &Path) -> Result<Self> {
        let ((jobs, queue), dir) = (mpsc::channel::<Job>(), dir.to_owned());
        std::thread::Builder::new().name("store".into()).spawn(move || {
            let mut open = None;
            queue.into_iter().for_each(|job| job(&dir, &mut open));
        })?;
        let store = Self { jobs, fresh: Mutex::default() };
        store.with(|_| Ok(())).await?;
        Ok(store)
    }

    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Database) -> Result<T> + Send + 'static) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |dir, open| {
            let attempt = || {
                let database = open.take().map_or_else(|| Database::open(dir), Ok)?;
                let outcome = work(&database)?;
                *open = Some(database);
                Ok(outcome)
            };
            let _ = catch_unwind(AssertUnwindSafe(attempt)).map(|outcome| answer.send(outcome));
        }));
        answered.await.map_err(|_| std::io::Error::other("sled has panicked"))?
    }

    fn fresh(&self) -> MutexGuard<'_, FreshBlobs> {
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Database {
    fn open(dir: &Path) -> Result<Self> {
        fs::create_dir_all(dir)?;
        // A crash can leave a half-written snapshot, which sled takes for corruption.
        for file in fs::read_dir(dir)? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        let tree = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        let database = Self { tree, file: File::open(dir.join("db"))? };
        match database.get(keys::FORMAT)?.map(|format| serde_json::from_slice(&format)).transpose()? {
            Some(format) if format > FORMAT => return Err(Error::TooNew(format)),
            Some(_) => {}
            None => database.apply(Edits::from([(keys::FORMAT.to_vec(), Some(FORMAT.to_string().into()))]))?,
        }
        for folder in dir.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
        Ok(database)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut value: Option<Vec<u8>> = None;
        for index in 0.. {
            let Some(chunk) = self.tree.get(chunk_key(key, index))? else { break };
            value.get_or_insert_default().extend_from_slice(&chunk);
            if chunk.len() < CHUNK {
                break;
            }
        }
        Ok(value)
    }

    fn keys(&self, prefix: &[u8]) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
        let first_chunks =
            self.tree.scan_prefix(prefix).keys().map(|key| Ok(key?.strip_suffix(&[0; 4]).map(Vec::from)));
        first_chunks.filter_map(Result::transpose)
    }

    fn each(&self, prefix: &[u8], mut visit: impl FnMut(Change) -> Result<()>) -> Result<()> {
        for key in self.keys(prefix) {
            let key = key?;
            keys::decode(&key, self.get(&key)?.unwrap_or_default())?.map(&mut visit).transpose()?;
        }
        Ok(())
    }

    fn remove_all(&self, prefix: &[u8], edits: &mut Edits) -> Result<()> {
        let pending = edits.range_mut(prefix.to_vec()..).take_while(|(key, _)| key.starts_with(prefix));
        pending.for_each(|(_, value)| *value = None);
        self.keys(prefix).try_for_each(|key| key.map(|key| drop(edits.insert(key, None))))
    }

    fn apply(&self, edits: Edits) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in edits {
            let mut index = 0;
            let empty = value.as_ref().filter(|value| value.is_empty()).map(|value| &value[..]);
            for chunk in value.iter().flat_map(|value| value.chunks(CHUNK)).chain(empty) {
                batch.insert(chunk_key(&key, index), chunk);
                index += 1;
            }
            while self.tree.contains_key(chunk_key(&key, index))? {
                batch.remove(chunk_key(&key, index));
                index += 1;
            }
        }
        self.tree.apply_batch(batch)?;
        self.tree.flush()?;
        Ok(self.file.sync_data()?)
    }
}

fn chunk_key(key: &[u8], index: u32) -> Vec<u8> {
    [key, &index.to_be_bytes()].concat()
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
    }

    async fn commit(&self, changes: &[Change]) -> Result<()> {
        let forgotten = |change: &Change| if let Change::Card(card, None) = change { Some(card.clone()) } else { None };
        let encoded = changes.iter().map(|change| Ok((keys::encode(change)?, forgotten(change))));
        let encoded = encoded.collect::<Result<Vec<_>>>()?;
        self.with(|database| {
            let mut edits = Edits::new();
            for ((key, value), forgotten) in encoded {
                for (card, kind) in forgotten.iter().flat_map(|card| [(card, keys::PAST), (card, keys::BLOB)]) {
                    database.remove_all(&keys::prefix(kind, (&card.board, &card.id))?, &mut edits)?;
                }
                edits.insert(key, value);
            }
            database.apply(edits)
        })
        .await?;
        changes.iter().for_each(|change| self.fresh().committed(change));
        Ok(())
    }

    async fn blob(&self, card: &CardKey, id: BlobId) -> Result<Option<Bytes>> {
        if let Some(bytes) = self.fresh().unread.remove(&(card.clone(), id)) {
            return Ok(Some(bytes));
        }
        let key = keys::blob(card, id)?;
        self.with(move |database| Ok(database.get(&key)?.map(Bytes::from))).await
    }

    async fn history(&self, card: &CardKey) -> Result<Vec<Past>> {
        let prefix = keys::prefix(keys::PAST, (&card.board, &card.id))?;
        self.with(move |database| {
            let mut history = Vec::new();
            database.each(&prefix, |change| {
                history.extend(if let Change::Past(past) = change { Some(*past) } else { None });
                Ok(())
            })?;
            history.sort_by_key(|past| past.transition.number);
            Ok(history)
        })
        .await
    }

    async fn prune(&self, cutoff: Timestamp, keep: u64) -> Result<Vec<(CardKey, u32)>> {
        *self.fresh() = FreshBlobs::default();
        self.with(move |database| {
            let mut all = Vec::new();
            database.each(&[keys::PAST], |change| {
                if let Change::Past(past) = change {
                    let Past { card, transition, .. } = *past;
                    all.push((transition.ended.unwrap_or(transition.began), card, transition.number));
                }
                Ok(())
            })?;
            all.sort();
            let surplus = all.len().saturating_sub(usize::try_from(keep).unwrap_or(usize::MAX));
            all.truncate(all.partition_point(|(ended, ..)| *ended < cutoff).max(surplus));
            let mut edits = Edits::new();
            for (_, card, number) in &all {
                edits.insert(keys::past(card, *number)?, None);
                for key in database.keys(&keys::prefix(keys::BLOB, (&card.board, &card.id, number))?) {
                    edits.insert(key?, None);
                }
            }
            if !edits.is_empty() {
                database.apply(edits)?;
            }
            Ok(all.into_iter().map(|(_, card, number)| (card, number)).collect())
        })
        .await
    }

    async fn dump(&self, mut sink: Box<dyn FnMut(Change) -> std::io::Result<()> + Send>) -> Result<()> {
        self.with(move |database| database.each(&[], |change| Ok(sink(change)?))).await
    }
}
