//! What lets the next daemon end the processes of one that crashed.
//!
//! Each process has a private folder among the temporary files, named after the state folder. In it is a record that
//! its daemon keeps locked, so a record that can be locked was left behind. Nothing is synced: no process outlives a
//! power cut.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use kanbridge_connectors::tasks;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::tree::{GRACE, Tree};

/// The number is the version of its format.
const RECORD: &str = "process.1.json";

/// A private folder that lasts for one process.
pub struct Scratch {
    dir: TempDir,
    record: File,
}

impl Scratch {
    pub(super) fn new(state_dir: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix(&prefix(state_dir)).rand_bytes(12).permissions(private).tempdir()?;
        let record = File::create(dir.path().join(RECORD))?;
        record.lock()?;
        Ok(Self { dir, record })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Makes a folder for the program's own files. The record is outside it, since that says which processes to end.
    pub fn program_folder(&self) -> io::Result<PathBuf> {
        let folder = self.path().join("run");
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    pub(super) fn mark(&self) -> &str {
        mark(self.path())
    }

    pub(super) fn record(&self, tree: &Tree) -> io::Result<()> {
        (&self.record).write_all(&serde_json::to_vec(&tree.leader)?)
    }
}

fn prefix(state_dir: &Path) -> String {
    let state_dir = state_dir.canonicalize().unwrap_or_else(|_| state_dir.to_owned());
    format!("kanbridge-{}-", hex::encode(&Sha256::digest(state_dir.as_os_str().as_encoded_bytes())[..8]))
}

fn mark(scratch: &Path) -> &str {
    scratch.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Ends every process that a crashed daemon on this state folder left behind.
pub async fn reap(state_dir: &Path) {
    let prefix = prefix(state_dir);
    let user = rustix::process::geteuid().as_raw();
    let folders = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten().filter(|folder| {
        folder.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && folder.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
    });
    let reaping = folders.map(|folder| tasks::spawn_blocking(move || reap_one(&folder.path())));
    futures_util::future::join_all(reaping).await;
}

fn reap_one(scratch: &Path) {
    let record = File::open(scratch.join(RECORD)).ok();
    if record.as_ref().is_some_and(|record| record.try_lock().is_err()) {
        return;
    }
    // A crash just after the start leaves the record empty, so only the mark identifies the processes.
    let leader = record.and_then(|record| serde_json::from_reader(record).ok());
    Tree::left_behind(leader, mark(scratch)).end(GRACE);
    let _ = fs::remove_dir_all(scratch);
}
