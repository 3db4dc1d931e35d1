//! Replaces sled's file by a compact copy.
//!
//! sled reuses a segment of its file only once every page has moved out of it, and it moves the busy pages first. A few
//! small records that never change, such as those of forgotten cards, can therefore keep the file growing for ever.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;

use super::{Error, Result};

/// In bytes. A smaller file is not worth the work.
pub const SMALLEST: u64 = 16 << 20;
/// Even a fresh copy of small records takes about five times their size, and a copy should halve the file.
const MOST_OVERHEAD: u64 = 10;
/// What sled needs for an entry besides its key and its value.
const BYTES_PER_ENTRY: usize = 32;
/// The folder in which the copy is made.
const DRAFT: &str = "compacting";

/// How much of the file is in use. Counting that reads the whole store, so it is done only after a large change.
#[derive(Default)]
pub struct Census {
    file_size: u64,
    in_use: u64,
    removed_since: Cell<u64>,
}

impl Census {
    pub fn take(tree: &sled::Db, file_size: u64) -> Result<Self> {
        let mut in_use = 0;
        for entry in tree.iter() {
            let (key, value) = entry?;
            in_use += size_of_entry(&key, &value);
        }
        Ok(Self { file_size, in_use, removed_since: Cell::new(0) })
    }

    pub fn note_removal(&self, key: &[u8], value: &[u8]) {
        self.removed_since.update(|removed| removed + size_of_entry(key, value));
    }

    pub fn is_outdated(&self, file_size: u64) -> bool {
        file_size >= self.file_size * 2 || self.removed_since.get() * 2 >= self.in_use
    }

    pub fn shows_waste(&self) -> bool {
        self.file_size > self.in_use * MOST_OVERHEAD
    }
}

fn size_of_entry(key: &[u8], value: &[u8]) -> u64 {
    (key.len() + value.len() + BYTES_PER_ENTRY) as u64
}

/// A crash at any moment leaves the old file or the new one. Afterwards `tree` must be opened again.
pub fn replace_file(tree: &sled::Db, dir: &Path, open: fn(&Path) -> Result<sled::Db>) -> Result<()> {
    let draft = dir.join(DRAFT);
    remove_draft(dir);
    let outcome = copy(tree, &draft, open).and_then(|()| put_in_place(&draft, dir));
    remove_draft(dir);
    outcome
}

pub fn remove_draft(dir: &Path) {
    let _ = fs::remove_dir_all(dir.join(DRAFT));
}

fn copy(tree: &sled::Db, draft: &Path, open: fn(&Path) -> Result<sled::Db>) -> Result<()> {
    let copy = open(draft)?;
    for entry in tree.iter() {
        let (key, value) = entry?;
        copy.insert(key, value)?;
    }
    copy.flush()?;
    drop(copy);
    // Only the one file is moved, so it must hold everything.
    let has_other_files = fs::read_dir(draft.join("blobs"))?.next().is_some();
    if has_other_files || open(draft)?.checksum()? != tree.checksum()? {
        return Err(Error::Io(std::io::Error::other("the compact copy differs from the store")));
    }
    Ok(File::open(draft.join("db"))?.sync_all()?)
}

fn put_in_place(draft: &Path, dir: &Path) -> Result<()> {
    // A snapshot describes the old file. It only speeds up the start, so the old file does not need it either.
    for file in fs::read_dir(dir)? {
        let file = file?;
        if file.file_name().as_encoded_bytes().starts_with(b"snap.") {
            fs::remove_file(file.path())?;
        }
    }
    File::open(dir)?.sync_all()?;
    fs::rename(draft.join("db"), dir.join("db"))?;
    Ok(File::open(dir)?.sync_all()?)
}
