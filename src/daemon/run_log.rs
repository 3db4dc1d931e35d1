//! Each run's log: one file for all its attempts, never rotated, and removed with the run's history.
//! Once all logs together pass their limit, the oldest are emptied.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kanbridge_connectors::tasks;
use kanbridge_core::model::ids::CardKey;

use super::StateDir;
use crate::config::Renames;
use crate::private;
use crate::workspace::folder_name;

/// In bytes, for one attempt. It keeps an agent that prints without end from filling the disk.
const LONGEST_LOG: usize = 256 << 20;

const EMPTIED: &str = "[this log was emptied, to keep all logs under `history.max_log_megabytes`]\n";

#[derive(Clone)]
pub struct RunLogs {
    folder: PathBuf,
    /// The bytes that have been written since [`RunLogs::keep_under`] last looked.
    growth: Arc<AtomicU64>,
}

impl RunLogs {
    pub fn new(state_dir: &StateDir) -> Self {
        Self { folder: state_dir.0.join("logs"), growth: Arc::default() }
    }

    fn of_card(&self, card: &CardKey) -> PathBuf {
        self.folder.join(card.board.as_str()).join(folder_name(&card.id))
    }

    pub fn path(&self, card: &CardKey, transition: u32, run: usize) -> PathBuf {
        self.of_card(card).join(transition.to_string()).join(format!("{run}.log"))
    }

    /// The file is made, and the heading written, only once there is something to say.
    pub fn open(&self, card: &CardKey, transition: u32, run: usize, heading: String) -> RunLog {
        let (path, growth) = (self.path(card, transition, run), self.growth.clone());
        let file = Some(LogFile { path, heading, file: None });
        RunLog { file, write: None, unwritten: String::new(), length: 0, mid_line: false, growth }
    }

    pub fn growth(&self) -> u64 {
        self.growth.load(Ordering::Relaxed)
    }

    /// Empties the logs that were written longest ago, until all take at most `limit` bytes.
    pub async fn keep_under(&self, limit: u64) {
        self.growth.store(0, Ordering::Relaxed);
        let top = self.folder.clone();
        let trim = move || {
            // Boards, cards, transitions and runs.
            let paths = (0..4).fold(vec![top], |paths, _| paths.iter().flat_map(|path| entries(path)).collect());
            let sized = |path: PathBuf| {
                let found = path.metadata().ok()?;
                Some((found.modified().ok()?, found.len().checked_sub(EMPTIED.len() as u64)?, path))
            };
            let mut logs: Vec<_> = paths.into_iter().filter_map(sized).filter(|(_, size, _)| *size > 0).collect();
            logs.sort_unstable();
            let mut total: u64 = logs.iter().map(|(_, size, _)| size).sum();
            for (_, size, path) in logs {
                if total > limit && fs::write(path, EMPTIED).is_ok() {
                    total -= size;
                }
            }
        };
        let _ = tasks::spawn_blocking(trim).await;
    }

    /// For each card, removes the logs of one transition, or of all.
    pub async fn remove(&self, cards: Vec<(CardKey, Option<u32>)>) {
        let logs = self.clone();
        let remove = move || {
            for (card, transition) in cards {
                let mut folder = logs.of_card(&card);
                folder.extend(transition.map(|number| number.to_string()));
                let _ = fs::remove_dir_all(folder);
            }
        };
        let _ = tasks::spawn_blocking(remove).await;
    }

    /// Goes through a scratch folder, since two boards may have swapped names.
    pub fn rename_boards(&self, renames: &Renames) {
        let Ok(aside) = tempfile::tempdir_in(&self.folder) else { return };
        for (old, new) in renames {
            let _ = fs::rename(self.folder.join(old.as_str()), aside.path().join(new.as_str()));
        }
        for new in renames.values() {
            let _ = fs::rename(aside.path().join(new.as_str()), self.folder.join(new.as_str()));
        }
    }

    /// A replica is not told which history the others prune, so it also removes logs by their age.
    pub async fn remove_older_than(&self, keep: Duration) {
        let top = self.folder.clone();
        let remove = move || {
            for card in entries(&top).iter().flat_map(|board| entries(board)) {
                for transition in entries(&card) {
                    if is_older_than(&transition, keep)
                        && entries(&transition).iter().all(|log| is_older_than(log, keep))
                    {
                        let _ = fs::remove_dir_all(transition);
                        // This fails, as it should, while the card has other transitions.
                        let _ = fs::remove_dir(&card);
                    }
                }
            }
        };
        let _ = tasks::spawn_blocking(remove).await;
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_older_than(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// A log that cannot be written does not fail the run; it only causes a warning.
pub struct RunLog {
    /// `None` during a write, and once one has failed.
    file: Option<LogFile>,
    /// The write that is under way. It gives the file back.
    write: Option<BoxFuture<'static, Option<LogFile>>>,
    unwritten: String,
    length: usize,
    mid_line: bool,
    growth: Arc<AtomicU64>,
}

impl RunLog {
    pub fn line(&mut self, line: &str) {
        self.text(&format!("{}{line}\n", if self.mid_line { "\n" } else { "" }));
    }

    /// It reaches the file with the next [`RunLog::flush`].
    pub fn text(&mut self, text: &str) {
        if self.length >= LONGEST_LOG || text.is_empty() {
            return;
        }
        self.length += text.len();
        self.mid_line = !text.ends_with('\n');
        let is_full = self.length >= LONGEST_LOG;
        self.unwritten.push_str(if is_full { "\n[the log has reached its limit of 256 MiB]\n" } else { text });
    }

    /// If this is dropped halfway, the next call carries on, and nothing is lost.
    pub async fn flush(&mut self) {
        self.finish_write().await;
        let text = std::mem::take(&mut self.unwritten);
        let Some(mut file) = self.file.take_if(|_| !text.is_empty()) else { return };
        self.growth.fetch_add(text.len() as u64, Ordering::Relaxed);
        let append = move || match file.append(&text) {
            Ok(()) => Some(file),
            Err(error) => {
                tracing::warn!("{} cannot be written: {error}", file.path.display());
                None
            }
        };
        self.write = Some(tasks::spawn_blocking(append).map(Result::unwrap_or_default).boxed());
        self.finish_write().await;
    }

    async fn finish_write(&mut self) {
        if let Some(write) = &mut self.write {
            self.file = write.await;
            self.write = None;
        }
    }
}

struct LogFile {
    path: PathBuf,
    heading: String,
    file: Option<File>,
}

impl LogFile {
    fn append(&mut self, text: &str) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            return file.write_all(text.as_bytes());
        }
        private::create_dir(self.path.parent().unwrap_or(&self.path))?;
        let file = self.file.insert(File::options().create(true).append(true).open(&self.path)?);
        file.write_all(format!("\n--- {}\n{text}", self.heading).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flush_that_is_dropped_loses_no_later_line() {
        let dir = tempfile::tempdir().unwrap();
        let logs = RunLogs::new(&StateDir(dir.path().to_owned()));
        let card = CardKey::new(&"blog".into(), &"tides".into());
        let mut log = logs.open(&card, 1, 0, "attempt 1".into());
        log.text("High at");
        let _ = log.flush().now_or_never();
        log.line("[stopped]");
        log.flush().await;
        assert_eq!(fs::read_to_string(logs.path(&card, 1, 0)).unwrap(), "\n--- attempt 1\nHigh at\n[stopped]\n");
    }
}
