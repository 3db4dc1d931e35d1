//! Reads the board's file, and replaces it without losing a save that lands meanwhile.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::access::Access;
use super::hidden_folder;
use super::late::{LateSaves, Merged};
use crate::{Error, Result};

pub const LARGEST_BOARD: usize = 32 << 20;
/// File systems round their times, so two saves this close together can look alike.
pub const CLOCK_STEP: Duration = Duration::from_millis(50);

/// What a `stat` tells of a version of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub inode: u64,
    size: u64,
    modified: Option<SystemTime>,
}

impl Fingerprint {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), modified: metadata.modified().ok() }
    }

    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| Self::of(&metadata))
    }

    /// Whether the last save is so long ago that another would get a different time.
    pub fn is_old(&self) -> bool {
        self.modified.is_some_and(|time| time.elapsed().is_ok_and(|age| age > CLOCK_STEP))
    }
}

/// Fit for a file's name.
impl std::fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let modified = self.modified.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        write!(f, "{}-{}-{}", self.inode, self.size, modified.unwrap_or_default().as_nanos())
    }
}

pub struct Saved {
    pub text: String,
    pub fingerprint: Fingerprint,
    /// Any later save is sure to change the fingerprint.
    pub is_fingerprint_reliable: bool,
}

pub fn problem(path: &Path, message: impl std::fmt::Display) -> Error {
    Error::board(format!("{}: {message}", path.display()))
}

pub fn too_large(path: &Path) -> Error {
    problem(path, format!("a board may be up to {} MiB; move finished cards to another file", LARGEST_BOARD >> 20))
}

pub fn read(path: &Path) -> Result<Saved> {
    let unreadable = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => problem(path, "there is no such file; create it, or correct the board's `path`"),
        _ => problem(path, format!("cannot be read: {error}")),
    };
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(problem(path, "this is not a file; set the board's `path` to a Markdown file"));
    }
    if metadata.len() > LARGEST_BOARD as u64 {
        return Err(too_large(path));
    }
    let fingerprint = Fingerprint::of(&metadata);
    let is_fingerprint_reliable = fingerprint.is_old();
    let text = String::from_utf8(fs::read(path).map_err(unreadable)?).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::board(format!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display()))
    })?;
    if text.contains('\0') {
        return Err(problem(path, "this is not UTF-8 text, or it is only partly saved; save the file as UTF-8"));
    }
    Ok(Saved { text, fingerprint, is_fingerprint_reliable })
}

/// Puts `text` in place of `old`. `None` when the file has been saved since, in which case that save stands.
pub fn replace(path: &Path, old: &Saved, text: String, late: &mut LateSaves) -> io::Result<Option<Saved>> {
    let path = &fs::canonicalize(path)?;
    // A rename would get past a file that was made read-only on purpose.
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
    let _turn = hidden_folder::wait_for_turn(path)?;
    let (new, now) = (text.as_str(), SystemTime::now());
    let merged = Merged::new(old.fingerprint, old.text.as_bytes());
    let (spare, ours) = Spare::beside(path, new, now, &merged)?;
    if Fingerprint::at(path) != Some(old.fingerprint) {
        return Ok(None);
    }
    let spare_path = spare.path.clone();
    let exchange = || rustix::fs::renameat_with(CWD, &spare_path, CWD, path, RenameFlags::EXCHANGE);
    match exchange() {
        Ok(()) if holds(&spare.path, old.fingerprint, &old.text) => late.watch(spare.keep(), merged),
        Ok(()) => {
            // It holds someone's save now.
            let spare = spare.keep();
            exchange()?;
            let withdrawn = Merged::new(ours, new.as_bytes());
            if holds(&spare, ours, new) || withdrawn.appended(&fs::read(&spare)?).is_some() {
                let kept = spare.with_file_name(withdrawn.file_name(0));
                fs::rename(&spare, &kept)?;
                late.watch(kept, withdrawn);
            } else {
                // Saved again between the two exchanges. The later save stands, and the earlier one is kept.
                exchange()?;
                fs::rename(&spare, copy_name(path))?;
            }
            return Ok(None);
        }
        Err(Errno::NOENT) => return Ok(None),
        // This file system cannot exchange files.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if holds(path, old.fingerprint, &old.text) => {
            let kept = spare.path.with_file_name(merged.file_name(0));
            if fs::hard_link(path, &kept).is_ok() {
                late.watch(kept, merged);
            }
            fs::rename(&spare.path, path)?;
        }
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => return Ok(None),
        Err(error) => return Err(error.into()),
    }
    File::open(path.parent().unwrap_or(path))?.sync_all()?;
    // Where the time is kept to the nanosecond as we set it, no other save will have the same.
    Ok(Some(Saved { is_fingerprint_reliable: ours.modified == Some(now), fingerprint: ours, text }))
}

fn holds(path: &Path, fingerprint: Fingerprint, text: &str) -> bool {
    let mut bytes = Vec::with_capacity(text.len() + 1);
    Fingerprint::at(path) == Some(fingerprint)
        && File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).is_ok()
        && bytes == text.as_bytes()
}

/// Where to keep a save that another has crossed. It tells the person.
pub fn copy_name(board: &Path) -> PathBuf {
    let kept = board.with_added_extension(format!("saved-{}", jiff::Timestamp::now().as_microsecond()));
    tracing::warn!("two saves of {} crossed; one of them is kept as {}", board.display(), kept.display());
    kept
}

/// The next version of the board, in the hidden folder. It is deleted unless it is kept.
struct Spare {
    path: PathBuf,
    kept: bool,
}

impl Spare {
    /// It has the name that the file it replaces will need, so that a crash after the exchange loses no save.
    fn beside(board: &Path, text: &str, modified: SystemTime, replaces: &Merged) -> io::Result<(Self, Fingerprint)> {
        let access = Access::of(board)?;
        let mut spare = Self { path: hidden_folder::prepare(board, &access)?.join("next"), kept: false };
        let _ = fs::remove_file(&spare.path);
        let mut file = access.create_next_version(&spare.path)?;
        file.write_all(text.as_bytes())?;
        let _ = file.set_modified(modified);
        file.sync_all()?;
        let fingerprint = Fingerprint::of(&file.metadata()?);
        let named = spare.path.with_file_name(replaces.file_name(fingerprint.inode));
        fs::rename(&spare.path, &named)?;
        spare.path = named;
        Ok((spare, fingerprint))
    }

    fn keep(mut self) -> PathBuf {
        self.kept = true;
        self.path.clone()
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        if !self.kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}
