//! The board's file as last read or written, and the check that a new version is complete.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::document::{Document, Warning};
use super::file::{self, Fingerprint, LARGEST_BOARD, Saved, problem};
use super::late::LateSaves;
use super::{parse, partial};
use crate::{Error, Result};

/// An editor leaves the file missing or short for a moment. That is waited out, not reported.
const SAVE_TIME: Duration = Duration::from_millis(300);
const SAVE_STEP: Duration = Duration::from_millis(5);

/// A good version of the board.
#[derive(Clone)]
pub struct Version {
    pub saved: Arc<Saved>,
    pub document: Arc<Document>,
}

#[derive(Default)]
pub struct Source {
    pub path: PathBuf,
    /// What messages call the file, if not by its path. Only git saves such a file, and always whole.
    pub path_in_clone: Option<PathBuf>,
    /// A version that seems cut short, and when it was first seen.
    suspect: Option<(Fingerprint, Instant)>,
    failing: bool,
    pub late: LateSaves,
}

impl Source {
    /// The file as it is now. It shares the document of `last` if the text is the same.
    /// `thorough` reads it whatever its fingerprint says, since a tool can set a file's time.
    pub fn load(&mut self, last: Option<&Version>, thorough: bool) -> Result<Version> {
        let start = Instant::now();
        loop {
            let loaded = self.load_once(last, thorough);
            if loaded.is_ok() || self.failing || start.elapsed() > SAVE_TIME {
                self.failing = loaded.is_err();
                return loaded;
            }
            std::thread::sleep(SAVE_STEP);
        }
    }

    fn load_once(&mut self, last: Option<&Version>, thorough: bool) -> Result<Version> {
        if !thorough
            && let Some(last) = last
            && last.saved.is_fingerprint_reliable
            && Fingerprint::at(&self.path) == Some(last.saved.fingerprint)
        {
            return Ok(last.clone());
        }
        let saved = Arc::new(file::read(&self.path)?);
        if let Some(last) = last.filter(|last| last.saved.text == saved.text) {
            return Ok(Version { saved, document: last.document.clone() });
        }
        let document = parse::parse(&saved.text).map_err(|error| {
            let line = error.line.map(|line| format!(":{line}")).unwrap_or_default();
            Error::board(format!("{}{line}: {}", self.name().display(), error.message))
        })?;
        let version = Version { saved, document: Arc::new(document) };
        if last.is_some_and(|last| self.path_in_clone.is_none() && self.seems_incomplete(last, &version)) {
            return Err(problem(self.name(), "the file's end is missing, so it seems half saved; save it again"));
        }
        self.late.note_other_save();
        Ok(version)
    }

    fn seems_incomplete(&mut self, last: &Version, new: &Version) -> bool {
        let fingerprint = new.saved.fingerprint;
        let since = match self.suspect {
            Some((suspect, since)) if suspect == fingerprint => since,
            _ => Instant::now(),
        };
        self.suspect = Some((fingerprint, since));
        partial::doubt(&self.path, last, new).is_some_and(|doubt| since.elapsed() < doubt)
    }

    /// Writes a document in place of `old`. `None` if a save came between.
    pub fn store(&mut self, old: &Version, document: Document) -> Result<Option<Version>> {
        let (text, document) = (document.render(), Arc::new(document));
        if text == old.saved.text {
            return Ok(Some(Version { saved: old.saved.clone(), document }));
        }
        if text.len() > LARGEST_BOARD {
            return Err(file::too_large(self.name()));
        }
        let saved = file::replace(&self.path, &old.saved, text, &mut self.late).map_err(|error| {
            problem(self.name(), format!("cannot be replaced: {error}; both it and its folder must be writable"))
        })?;
        Ok(saved.map(|saved| Version { saved: Arc::new(saved), document }))
    }

    pub fn warning(&self, version: &Version) -> Option<String> {
        let Warning { line, message } = version.document.warning.as_deref()?;
        let index = version.saved.text.lines().position(|other| other.trim_start_matches('\u{feff}') == line);
        let number = index.map(|index| format!(":{}", index + 1)).unwrap_or_default();
        Some(format!("{}{number}: {message}", self.name().display()))
    }

    pub fn name(&self) -> &Path {
        self.path_in_clone.as_ref().unwrap_or(&self.path)
    }
}
