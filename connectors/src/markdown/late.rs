//! Saves that land in a file after we have replaced it, because the editor had opened it before.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

use super::file::{self, LARGEST_BOARD, Stamp};

pub const CHECK_EVERY: Duration = Duration::from_millis(25);
const KEPT_FOR: Duration = Duration::from_secs(2);
/// Each holds a file descriptor.
const MOST_KEPT: usize = 64;
/// So much of a file's end tells whether it was appended to or rewritten.
const END_LENGTH: usize = 4096;

/// A version of the board that no longer has a name.
pub struct Displaced {
    file: File,
    stamp: Stamp,
    length: usize,
    end: Vec<u8>,
    since: Instant,
    /// Someone has saved the board itself since.
    overtaken: bool,
}

impl Displaced {
    pub fn open(path: &Path, stamp: Stamp, text: &str) -> io::Result<Self> {
        let end = text.as_bytes()[text.len().saturating_sub(END_LENGTH)..].to_vec();
        Ok(Self { file: File::open(path)?, stamp, length: text.len(), end, since: Instant::now(), overtaken: false })
    }

    fn stamp_now(&self) -> Stamp {
        self.file.metadata().map_or(self.stamp, |metadata| Stamp::of(&metadata))
    }

    fn text_now(&self) -> io::Result<String> {
        let mut text = String::new();
        (&self.file).rewind()?;
        (&self.file).take(LARGEST_BOARD as u64).read_to_string(&mut text)?;
        Ok(text)
    }

    /// What `text` adds at the end. `None` if it was rewritten.
    fn appended<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (old, added) = text.split_at_checked(self.length)?;
        (old.as_bytes().ends_with(&self.end) && !added.is_empty()).then_some(added)
    }

    pub fn was_appended_to(&self) -> bool {
        self.text_now().is_ok_and(|text| self.appended(&text).is_some())
    }
}

#[derive(Default)]
pub struct LateSaves {
    files: VecDeque<Displaced>,
    checked: Option<Instant>,
}

impl LateSaves {
    pub fn watch(&mut self, displaced: Displaced) {
        self.files.push_back(displaced);
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn note_other_save(&mut self) {
        self.files.iter_mut().for_each(|displaced| displaced.overtaken = true);
    }

    /// Brings each finished late save to the board, where it counts as a save made now.
    pub fn rescue(&mut self, board: &Path) {
        if self.files.len() <= 2 * MOST_KEPT && self.checked.is_some_and(|at| at.elapsed() < CHECK_EVERY) {
            return;
        }
        self.checked = Some(Instant::now());
        for left in (0..self.files.len()).rev() {
            let Some(displaced) = self.files.pop_front() else { break };
            let stamp = displaced.stamp_now();
            let young = displaced.since.elapsed() < KEPT_FOR;
            let keep = if stamp == displaced.stamp {
                young && left < MOST_KEPT
            } else if young && !stamp.is_old() {
                true
            } else {
                !self.merge(board, &displaced).unwrap_or_else(|error| {
                    tracing::warn!("a save of {} that crossed our write is lost: {error}", board.display());
                    true
                })
            };
            self.files.extend(keep.then_some(displaced));
        }
    }

    /// `false` if it has to be tried again.
    fn merge(&mut self, board: &Path, displaced: &Displaced) -> io::Result<bool> {
        let text = displaced.text_now()?;
        let (merged, now) = match (file::read(board), displaced.appended(&text)) {
            (Ok(now), Some(added)) => (now.text.clone() + added, now),
            (Ok(now), None) if !displaced.overtaken && !text.is_empty() => (text, now),
            _ => return std::fs::write(file::copy_name(board), text).map(|()| true),
        };
        Ok(file::replace(board, &now, merged, self)?.is_some())
    }
}
