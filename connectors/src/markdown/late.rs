//! Saves that land in a file after we have replaced it, because the program had opened it before.
//!
//! A replaced file stays in the hidden folder for as long as someone may write to it. Its name says how much of it the
//! board has, so the watch goes on after a restart.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::access::Access;
use super::file::{self, CLOCK_STEP, Fingerprint, LARGEST_BOARD};
use super::{hidden_folder, writers};

const QUICK_CHECK: Duration = Duration::from_millis(25);
const SLOW_CHECK: Duration = Duration::from_secs(1);
/// For programs that we cannot see, a file is kept this long, or until this many have followed it.
const KEPT_FOR: Duration = Duration::from_secs(60);
const MOST_KEPT: usize = 64;
const CLEAN_UP_EVERY: Duration = Duration::from_secs(10);
/// So much of a file's end tells whether it was appended to or rewritten.
const END_LENGTH: usize = 4096;

/// What the board already has of a replaced file.
pub struct Merged {
    fingerprint: String,
    length: usize,
    end: String,
}

impl Merged {
    pub fn new(fingerprint: Fingerprint, text: &[u8]) -> Self {
        Self { fingerprint: fingerprint.to_string(), length: text.len(), end: end_digest(text) }
    }

    /// `draft` is the inode of our next version, which has this name until the exchange.
    pub fn file_name(&self, draft: u64) -> String {
        format!("{}.{}.{}.{draft}", self.fingerprint, self.length, self.end)
    }

    fn from_file_name(name: &str) -> Option<(Self, u64)> {
        let [fingerprint, length, end, draft] = <[&str; 4]>::try_from(Vec::from_iter(name.split('.'))).ok()?;
        let merged = Self { fingerprint: fingerprint.to_owned(), length: length.parse().ok()?, end: end.to_owned() };
        Some((merged, draft.parse().ok()?))
    }

    /// What `text` adds at the end. `None` if it was rewritten.
    pub fn appended<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (old, added) = text.split_at_checked(self.length)?;
        (end_digest(old) == self.end && !added.is_empty()).then_some(added)
    }
}

fn end_digest(text: &[u8]) -> String {
    hex::encode(&Sha256::digest(&text[text.len().saturating_sub(END_LENGTH)..])[..8])
}

/// A version of the board that another has replaced.
struct Displaced {
    path: PathBuf,
    merged: Merged,
    since: Instant,
    /// Someone has saved the board itself since.
    overtaken: bool,
    /// A program had it open at the last look.
    open: bool,
}

impl Displaced {
    /// Its fingerprint, if it has been written to.
    fn change(&self) -> Option<Fingerprint> {
        Fingerprint::at(&self.path).filter(|fingerprint| fingerprint.to_string() != self.merged.fingerprint)
    }

    fn note_merged(&mut self, merged: Merged) -> io::Result<()> {
        let path = self.path.with_file_name(merged.file_name(0));
        self.merged = merged;
        self.since = Instant::now();
        self.overtaken = true;
        fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(())
    }
}

#[derive(Default)]
pub struct LateSaves {
    /// Oldest first.
    files: Vec<Displaced>,
    checked: Option<Instant>,
    cleaned_up: Option<Instant>,
    /// A save is still under way, or could not be brought to the board yet.
    pending: bool,
    failure: Option<String>,
}

impl LateSaves {
    pub fn watch(&mut self, path: PathBuf, merged: Merged) {
        self.files.push(Displaced { path, merged, since: Instant::now(), overtaken: false, open: false });
    }

    /// Takes over the files that an earlier daemon left, and rescues what was written to them meanwhile.
    pub fn adopt(&mut self, board: &Path) {
        let Ok(real) = fs::canonicalize(board) else { return };
        for entry in fs::read_dir(hidden_folder::path(&real)).into_iter().flatten().flatten() {
            let Some((merged, draft)) = entry.file_name().to_str().and_then(Merged::from_file_name) else { continue };
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_file()) || self.files.iter().any(|it| it.path == path) {
                continue;
            }
            if Fingerprint::at(&path).is_some_and(|fingerprint| fingerprint.inode == draft) {
                let _ = fs::remove_file(&path);
            } else {
                self.files.push(Displaced { path, merged, since: Instant::now(), overtaken: true, open: false });
            }
        }
        if self.files.iter().any(|file| file.change().is_some()) {
            std::thread::sleep(CLOCK_STEP);
            self.checked = None;
            self.rescue(board);
        }
    }

    /// How soon [`Self::rescue`] should be called again. Most late saves come at once, so the looks thin out.
    pub fn next_check(&self) -> Duration {
        match self.files.last() {
            None => Duration::MAX,
            Some(_) if self.pending && self.failure.is_none() => QUICK_CHECK,
            Some(newest) => newest.since.elapsed().clamp(QUICK_CHECK, SLOW_CHECK),
        }
    }

    pub fn note_other_save(&mut self) {
        for file in &mut self.files {
            file.overtaken = true;
        }
    }

    /// Brings each finished late save to the board, where it counts as a save made now.
    pub fn rescue(&mut self, board: &Path) {
        if self.checked.is_some_and(|at| at.elapsed() < QUICK_CHECK) {
            return;
        }
        self.checked = Some(Instant::now());
        self.pending = false;
        for index in 0..self.files.len() {
            let Some(fingerprint) = self.files[index].change() else { continue };
            match self.merge(board, index, fingerprint) {
                Ok(true) => self.failure = None,
                Ok(false) => self.pending = true,
                Err(error) => {
                    let failure = Some(error.to_string());
                    if self.failure != failure {
                        let kept = self.files[index].path.display();
                        tracing::warn!("a late save of {} waits in {kept}: {error}", board.display());
                    }
                    self.failure = failure;
                }
            }
        }
        let crowded = self.files.iter().filter(|file| !file.open).count() > 2 * MOST_KEPT;
        let expired = self.files.iter().any(|file| file.since.elapsed() > KEPT_FOR);
        if crowded || expired && self.cleaned_up.is_none_or(|at| at.elapsed() > CLEAN_UP_EVERY) {
            self.clean_up(MOST_KEPT);
        }
    }

    /// Deletes the files that nobody has open or has written to, but for the newest few while they are young.
    pub fn clean_up(&mut self, newest: usize) {
        let Some(folder) = self.files.last().and_then(|file| file.path.parent()) else { return };
        // This comes first, so that a program which writes and closes meanwhile is caught by the fingerprint.
        let open = writers::open_under(folder);
        self.cleaned_up = Some(Instant::now());
        let mut newer = self.files.len();
        self.files.retain_mut(|file| {
            newer -= 1;
            file.open = open.contains(&file.path);
            let keep = file.open || file.change().is_some() || newer < newest && file.since.elapsed() <= KEPT_FOR;
            if !keep {
                let _ = fs::remove_file(&file.path);
            }
            keep
        });
    }

    /// `false` if it has to be tried again.
    fn merge(&mut self, board: &Path, index: usize, fingerprint: Fingerprint) -> io::Result<bool> {
        if !fingerprint.is_old() {
            return Ok(false);
        }
        let displaced = &self.files[index];
        let mut bytes = Vec::new();
        File::open(&displaced.path)?.take(LARGEST_BOARD as u64).read_to_end(&mut bytes)?;
        if displaced.change() != Some(fingerprint) {
            return Ok(false);
        }
        let now = file::read(board).map_err(|error| io::Error::other(error.message))?;
        let text = match displaced.merged.appended(&bytes) {
            Some(added) => Some([now.text.as_bytes(), added].concat()),
            None if displaced.overtaken || bytes.is_empty() => None,
            None => Some(bytes.clone()),
        };
        match text {
            Some(text) => {
                // The rest of a character that was cut comes with the program's next write.
                let text = String::from_utf8(text).map_err(io::Error::other)?;
                if file::replace(board, &now, text, self)?.is_none() {
                    return Ok(false);
                }
            }
            // The program has emptied the file, and has yet to write.
            None if bytes.is_empty() => return Ok(false),
            None => Access::of(board)?.create_file(&file::copy_name(board))?.write_all(&bytes)?,
        }
        self.files[index].note_merged(Merged::new(fingerprint, &bytes))?;
        Ok(true)
    }
}
