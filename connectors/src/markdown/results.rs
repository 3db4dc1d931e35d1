//! The folder beside the board that holds results and attachments.

use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use super::access::Access;
use super::file::{LARGEST_BOARD, problem};
use super::link::{self, FOLDER_SUFFIX, Link};
use crate::{CardId, EarlierResult, Error, Result, Write};

#[derive(Clone, Debug, Default)]
pub struct Results {
    pub board: PathBuf,
    /// Where the board's file really is, since links start there.
    pub dir: PathBuf,
    /// `kanban.out` for `kanban.md`.
    pub folder: String,
}

impl Results {
    pub fn beside(board: &Path) -> Self {
        let board = fs::canonicalize(board).unwrap_or_else(|_| board.to_owned());
        let folder = format!("{}{FOLDER_SUFFIX}", board.file_stem().unwrap_or_default().display());
        Self { dir: board.parent().unwrap_or(&board).to_owned(), folder, board }
    }

    /// Puts the files of these writes on disk. An existing file is never overwritten.
    pub fn store(&self, card: &CardId, writes: &[Write]) -> Result<()> {
        for write in writes {
            let Some((link, bytes)) = Link::of(&write.change, &self.folder, card) else { continue };
            let path = self.dir.join(link.path());
            Access::of(&self.board)
                .and_then(|access| store(&path, bytes, write.resend, &access))
                .map_err(|error| problem(&path, format!("cannot be written: {error}")))?;
        }
        Ok(())
    }

    /// A file that is gone, empty or unreadable gives a result that is marked as missing.
    pub fn read(&self, link: &Link, card: &CardId) -> Result<EarlierResult> {
        let path = self.dir.join(link.path());
        let missing = |why: &dyn std::fmt::Display| {
            Ok(EarlierResult { missing: Some(format!("{}: {why}", link.path().display())), ..link.result_on(card) })
        };
        let refuse = |why: &dyn std::fmt::Display| Error::permanent(format!("{}: {why}", path.display()));
        let real = match fs::canonicalize(&path) {
            Ok(real) => real,
            Err(error) => return missing(&error),
        };
        // Whoever can edit the board must not get other files of this machine into a prompt.
        let folder = path.ancestors().nth(2).and_then(|folder| fs::canonicalize(folder).ok());
        if !folder.is_some_and(|folder| real.starts_with(folder)) {
            return Err(refuse(&"this result links to a file outside its folder; put the file itself there"));
        }
        if !real.is_file() {
            return missing(&"it is not a file");
        }
        if fs::metadata(&real).is_ok_and(|found| found.len() > LARGEST_BOARD as u64) {
            return Err(refuse(&format!("a result must be a file of up to {} MiB", LARGEST_BOARD >> 20)));
        }
        match fs::read(&real) {
            Ok(bytes) if bytes.trim_ascii().is_empty() => missing(&"the file is empty"),
            Ok(bytes) => {
                Ok(EarlierResult { text: String::from_utf8_lossy(&bytes).into_owned(), ..link.result_on(card) })
            }
            Err(error) => missing(&error),
        }
    }

    pub fn remove(&self, card: &CardId) -> Result<()> {
        let path = self.dir.join(&self.folder).join(card.as_str());
        match fs::remove_dir_all(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(problem(&path, format!("cannot be removed: {error}")))
            }
            _ => Ok(()),
        }
    }

    pub fn remove_folder_if_empty(&self) {
        let _ = fs::remove_dir(self.dir.join(&self.folder));
    }

    pub fn last_number(&self, card: &CardId) -> u32 {
        let files = fs::read_dir(self.dir.join(&self.folder).join(card.as_str())).into_iter().flatten().flatten();
        files.filter_map(|file| link::file_number(file.file_name().to_str()?)).max().unwrap_or(0)
    }
}

fn store(path: &Path, bytes: &[u8], resend: bool, access: &Access) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    if path.exists() {
        if resend || fs::read(path)? == bytes {
            return Ok(());
        }
        fs::rename(path, path.with_added_extension(format!("before-{}", jiff::Timestamp::now().as_millisecond())))?;
    }
    access.create_folder(dir.parent().unwrap_or(dir))?;
    access.create_folder(dir)?;
    // A crash leaves this name behind, and the resend reuses it.
    let part = dir.join(".part");
    let _ = fs::remove_file(&part);
    let mut file = access.create_file(&part)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(part, path)
}
