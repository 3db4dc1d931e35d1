//! The state folder: its lock, and the small files beside the store.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kanbridge_connectors::tasks;
use kanbridge_core::model::ids::BoardName;
use secrecy::{ExposeSecret, SecretString};

use crate::private;
use crate::store::postgres::ReplicaId;
use crate::store::{Local, Store, is_at};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const IGNORE_ALL: &str = "*\n";

#[derive(Clone)]
pub struct StateDir(pub PathBuf);

/// The folder is ours for as long as this lives.
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Resolves once the folder has been deleted or moved, and so is no longer ours.
    pub async fn lost(self: Arc<Self>, also_needed: Option<PathBuf>) {
        loop {
            let (lock, also_needed) = (self.clone(), also_needed.clone());
            let is_in_place = move || {
                is_at(&lock.file, &lock.path) && also_needed.is_none_or(|path| path.try_exists().unwrap_or(true))
            };
            if !tasks::spawn_blocking(is_in_place).await.unwrap_or(true) {
                return;
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }
}

impl StateDir {
    /// `None` while another kanbridge has it.
    pub fn try_lock(&self) -> anyhow::Result<Option<Lock>> {
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let path = self.0.join("lock");
            let file = File::create(&path)?;
            match file.try_lock() {
                Ok(()) => self.hide_from_git().map(|()| Some(Lock { file, path })),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        lock().with_context(|| format!("the state folder {} cannot be used; set `state_dir`", self.0.display()))
    }

    /// A `state_dir` that holds other things, such as the project itself, is not ours to hide.
    fn hide_from_git(&self) -> io::Result<()> {
        if fs::read_dir(&self.0)?.count() == 1 { fs::write(self.0.join(".gitignore"), IGNORE_ALL) } else { Ok(()) }
    }

    /// A volume or a service manager may have made the folder, open to all. One that holds other things too stays
    /// open, so each of our folders in it is closed as well.
    pub fn make_private(&self, _: &Lock) -> anyhow::Result<()> {
        let mut folders = vec![self.0.join("logs"), self.0.join("boards")];
        if fs::read_to_string(self.0.join(".gitignore")).is_ok_and(|text| text == IGNORE_ALL) {
            folders.push(self.0.clone());
        }
        for folder in folders {
            private::create_dir(&folder).with_context(|| format!("{} cannot be made", folder.display()))?;
        }
        Ok(())
    }

    pub fn store_dir(&self) -> PathBuf {
        Local::folder(&self.0)
    }

    pub async fn open_store(&self, _: &Lock) -> anyhow::Result<Arc<dyn Store>> {
        let store = Local::open(&self.0).await;
        Ok(Arc::new(store.with_context(|| format!("the state in {} cannot be opened", self.0.display()))?))
    }

    pub fn address(&self) -> Option<SocketAddr> {
        fs::read_to_string(self.0.join("address")).ok()?.trim().parse().ok()
    }

    pub fn publish_address(&self, address: SocketAddr) -> io::Result<()> {
        write_private(&self.0.join("address"), &address.to_string())
    }

    pub fn publish_webhook_address(&self, address: SocketAddr) -> io::Result<()> {
        write_private(&self.0.join("webhook-address"), &address.to_string())
    }

    pub fn remove_addresses(&self) {
        for name in ["address", "webhook-address"] {
            let _ = fs::remove_file(self.0.join(name));
        }
    }

    pub fn token(&self) -> Option<SecretString> {
        let token = fs::read_to_string(self.0.join("token")).ok()?;
        Some(token.trim()).filter(|token| !token.is_empty()).map(SecretString::from)
    }

    pub fn token_or_new(&self) -> io::Result<SecretString> {
        if let Some(token) = self.token() {
            return Ok(token);
        }
        let mut random = [0; 32];
        io::Read::read_exact(&mut File::open("/dev/urandom")?, &mut random)?;
        let token = SecretString::from(hex::encode(random));
        self.save_token(&token).map(|()| token)
    }

    pub fn save_token(&self, token: &SecretString) -> io::Result<()> {
        write_private(&self.0.join("token"), token.expose_secret())
    }

    pub fn last_replica(&self) -> Option<ReplicaId> {
        let note = fs::read_to_string(self.0.join("replica")).ok()?;
        Some(note.trim().strip_suffix(&self.identity()?)?.trim().into())
    }

    /// An error is ignored: a restart then has to wait for the old leases to expire.
    pub fn save_replica_id(&self, id: &ReplicaId) {
        if let Some(identity) = self.identity() {
            let _ = write_private(&self.0.join("replica"), &format!("{id} {identity}"));
        }
    }

    /// Tells the folder from a copy, whose lock says nothing of the daemon on the original.
    fn identity(&self) -> Option<String> {
        let lock = self.0.join("lock").metadata().ok()?;
        Some(format!("on {} {} {}", host_name(), lock.dev(), lock.ino()))
    }

    pub fn save_handshake(&self, board: &BoardName, text: &str) -> io::Result<PathBuf> {
        let path = self.0.join(format!("{board}.handshake"));
        write_private(&path, text).map(|()| path)
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Writes the file atomically, readable only by its owner.
fn write_private(path: &Path, line: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{line}")?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
