//! Keys and values in sled, with workarounds for the ways in which sled can lose data.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kanbridge_core::engine::StoreChange;

use super::compaction::{self, Census};
use super::counter::Counter;
use super::large_values::{self, LargeValues};
use super::{Error, FORMAT, Local, Result, keys};

/// How long sled may take to let go of its file after it was dropped.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// sled puts large leaves into files that it never syncs. Values in pieces of this size stay out of them.
const CHUNK: usize = 2048;
const CACHE_BYTES: u64 = 2 << 20;
/// A large value has one empty piece, and under this index the name of its file.
const FILE_NAME: u32 = u32::MAX;

pub struct Database {
    tree: sled::Db,
    /// sled's own flush does not sync it.
    file: File,
    path: PathBuf,
    state_dir: PathBuf,
    commits: Cell<u64>,
    counter: Counter,
    large: LargeValues,
    census: Census,
}

/// The final value of each key in a commit. `None` removes the key.
pub type Edits = BTreeMap<Vec<u8>, Option<Bytes>>;

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => Self::Io(error),
            other => Self::Damaged(other.to_string()),
        }
    }
}

/// sled locks its file, and fails at once if the last user in this process has yet to let go of it.
fn wait_until_closed(path: &Path) {
    let start = Instant::now();
    while File::open(path).is_ok_and(|file| file.try_lock().is_err()) && start.elapsed() < CLOSE_TIMEOUT {
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn open_tree(dir: &Path) -> Result<sled::Db> {
    wait_until_closed(&dir.join("db"));
    Ok(sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?)
}

impl Database {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let dir = &Local::folder(state_dir);
        if !dir.exists() {
            return Err(Error::Gone);
        }
        // A crash can leave a half-written snapshot, which sled takes for corruption.
        for file in fs::read_dir(dir)? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        let (tree, path) = (open_tree(dir)?, dir.join("db"));
        compaction::remove_draft(dir);
        let (counter, counted) = Counter::open(state_dir)?;
        let database = Self {
            tree,
            file: File::open(&path)?,
            path,
            state_dir: state_dir.to_owned(),
            commits: Cell::new(0),
            counter,
            large: LargeValues::open(dir)?,
            census: Census::default(),
        };
        if let Some(commits) = database.get(keys::COMMITS)? {
            database.commits.set(serde_json::from_slice(&commits)?);
        }
        if database.commits.get() < counted {
            return Err(Error::Damaged(format!("it holds {} of its {counted} commits", database.commits.get())));
        }
        match database.get(keys::FORMAT)?.map(|format| serde_json::from_slice(&format)).transpose()? {
            Some(format) if format > FORMAT => return Err(Error::TooNew(format)),
            Some(FORMAT) => {}
            // Older records are read as they are. The mark keeps an older kanbridge away from the new ones.
            Some(_) | None => {
                database.apply(Edits::from([(keys::FORMAT.to_vec(), Some(FORMAT.to_string().into()))]))?
            }
        }
        for name in database.large.names()? {
            if !database.tree.contains_key(keys::large_file(&name))? {
                database.large.remove(&name);
            }
        }
        for folder in dir.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
        Ok(database)
    }

    /// Gives back the room of removed values, once they take most of the file.
    pub fn compact(&mut self) -> Result<()> {
        let size = self.file.metadata()?.len();
        if size < compaction::SMALLEST || !self.census.is_outdated(size) || !is_at(&self.file, &self.path) {
            return Ok(());
        }
        self.census = Census::take(&self.tree, size)?;
        if self.census.shows_waste() {
            compaction::replace_file(&self.tree, &Local::folder(&self.state_dir), open_tree)?;
            *self = Self::open(&self.state_dir)?;
            self.census = Census::take(&self.tree, self.file.metadata()?.len())?;
        }
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut value: Option<Vec<u8>> = None;
        for index in 0.. {
            let Some(chunk) = self.tree.get(chunk_key(key, index))? else { break };
            value.get_or_insert_default().extend_from_slice(&chunk);
            if chunk.len() < CHUNK {
                break;
            }
        }
        if value.as_ref().is_some_and(Vec::is_empty)
            && let Some(name) = self.file_of(key)?
        {
            return self.large.read(&name).map(Some);
        }
        Ok(value)
    }

    /// The name of the file that has the key's value, if that is large.
    fn file_of(&self, key: &[u8]) -> Result<Option<String>> {
        Ok(self.tree.get(chunk_key(key, FILE_NAME))?.map(|name| String::from_utf8_lossy(&name).into_owned()))
    }

    pub fn keys(&self, prefix: &[u8]) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
        let first_chunks =
            self.tree.scan_prefix(prefix).keys().map(|key| Ok(key?.strip_suffix(&[0; 4]).map(Vec::from)));
        first_chunks.filter_map(Result::transpose)
    }

    pub fn each(&self, prefix: &[u8], mut visit: impl FnMut(StoreChange) -> Result<()>) -> Result<()> {
        for key in self.keys(prefix) {
            let key = key?;
            if let Some(change) = keys::decode(&key, self.get(&key)?.unwrap_or_default())? {
                visit(change)?;
            }
        }
        Ok(())
    }

    pub fn remove_all(&self, prefix: &[u8], edits: &mut Edits) -> Result<()> {
        let pending = edits.range_mut(prefix.to_vec()..).take_while(|(key, _)| key.starts_with(prefix));
        for (_, value) in pending {
            *value = None;
        }
        for key in self.keys(prefix) {
            edits.insert(key?, None);
        }
        Ok(())
    }

    pub fn apply(&self, mut edits: Edits) -> Result<()> {
        let commits = self.commits.get() + 1;
        edits.insert(keys::COMMITS.to_vec(), Some(commits.to_string().into()));
        let mut batch = sled::Batch::default();
        let (mut added_files, mut dropped_files) = (0, Vec::new());
        for (key, value) in edits {
            if let Some(name) = self.file_of(&key)? {
                batch.remove(chunk_key(&key, FILE_NAME));
                batch.remove(keys::large_file(&name));
                dropped_files.push(name);
            }
            let chunks: Vec<&[u8]> = match &value {
                None => Vec::new(),
                Some(value) if value.len() >= large_values::SMALLEST => {
                    added_files += 1;
                    let name = format!("{commits}-{added_files}");
                    self.large.write(&name, value)?;
                    batch.insert(chunk_key(&key, FILE_NAME), name.as_bytes());
                    batch.insert(keys::large_file(&name), &[]);
                    vec![&[]]
                }
                Some(value) if value.is_empty() => vec![&[]],
                Some(value) => value.chunks(CHUNK).collect(),
            };
            let mut index = 0;
            for chunk in chunks {
                batch.insert(chunk_key(&key, index), chunk);
                index += 1;
            }
            while let Some(chunk) = self.tree.get(chunk_key(&key, index))? {
                self.census.note_removal(&key, &chunk);
                batch.remove(chunk_key(&key, index));
                index += 1;
            }
        }
        if added_files > 0 {
            self.large.sync()?;
        }
        self.tree.apply_batch(batch)?;
        self.tree.flush()?;
        self.file.sync_data()?;
        // A deleted file takes writes as before, but no later start would find them.
        if !is_at(&self.file, &self.path) {
            return Err(Error::Gone);
        }
        self.commits.set(commits);
        self.counter.set(commits);
        for name in dropped_files {
            self.large.remove(&name);
        }
        Ok(())
    }
}

/// Whether the path still leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => open.dev() == named.dev() && open.ino() == named.ino(),
        (_, Err(error)) => error.kind() != std::io::ErrorKind::NotFound,
        (Err(_), _) => true,
    }
}

fn chunk_key(key: &[u8], index: u32) -> Vec<u8> {
    [key, &index.to_be_bytes()].concat()
}
