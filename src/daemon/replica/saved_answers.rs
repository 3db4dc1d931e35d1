//! Answers that are paid for, and not yet in the database.
//!
//! While the database is unreachable, each waits in a file in the state folder. If this replica then loses the board, or is
//! restarted, it stores the answer as a separate blob, where the board's next owner looks before it repeats the run.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use kanbridge_connectors::tasks;
use kanbridge_core::engine::{BlobId, Part};
use kanbridge_core::model::attempt::{Answer, Attempt, Usage};
use kanbridge_core::model::ids::CardKey;
use serde::{Deserialize, Serialize};

use crate::daemon::StateDir;
use crate::daemon::inbox::Inbox;
use crate::private;
use crate::store::{Postgres, Result};
use crate::workspace::KeptAnswer;

/// An answer that the database has not taken by then is synced to disk. Until then, it only survives a kill.
const SYNC_AFTER: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct SavedAnswer {
    card: CardKey,
    id: BlobId,
    answer: KeptAnswer,
    usage: Usage,
}

#[derive(Clone)]
pub struct SavedAnswers {
    dir: PathBuf,
    database: Postgres,
}

/// The blob in which the answer to this request is handed over.
pub fn blob_id(request: BlobId) -> BlobId {
    BlobId { part: Part::LeftAnswer, ..request }
}

/// `None` if the blob answers another attempt.
pub fn read(blob: &[u8], attempt: &Attempt) -> Option<Answer> {
    let saved: SavedAnswer = serde_json::from_slice(blob).ok()?;
    Some(Answer { usage: saved.usage, ..saved.answer.answer_to(attempt)? })
}

impl SavedAnswers {
    pub fn new(state_dir: &StateDir, database: Postgres) -> Self {
        Self { dir: state_dir.0.join("answers"), database }
    }

    /// Returns the file, which [`Self::remove_once_stored`] takes.
    pub async fn save(
        &self,
        card: &CardKey,
        request: BlobId,
        attempt: &Attempt,
        answer: &Answer,
    ) -> io::Result<PathBuf> {
        let kept = KeptAnswer::new(attempt, answer);
        let saved = SavedAnswer { card: card.clone(), id: blob_id(request), answer: kept, usage: answer.usage };
        let dir = self.dir.clone();
        // The number is the version of the format.
        let file = dir.join(format!("{}.1.json", attempt.server_key()));
        let save = move || {
            private::create_dir(&dir)?;
            let mut draft = tempfile::NamedTempFile::new_in(dir)?;
            draft.write_all(&serde_json::to_vec(&saved)?)?;
            draft.persist(&file)?;
            Ok(file)
        };
        tasks::spawn_blocking(save).await?
    }

    /// `report` gives the engine the answer.
    pub async fn remove_once_stored(&self, file: &Path, inbox: &Inbox, report: impl Future<Output = ()>) {
        let mut stored = pin!(async {
            report.await;
            inbox.all_stored().await
        });
        let is_stored = match tokio::time::timeout(SYNC_AFTER, &mut stored).await {
            Ok(is_stored) => is_stored,
            Err(_) => {
                for path in [file, &self.dir] {
                    let _ = async { tokio::fs::File::open(path).await?.sync_all().await }.await;
                }
                stored.await
            }
        };
        if is_stored {
            let _ = tokio::fs::remove_file(file).await;
            return;
        }
        while self.hand_over(file).await.is_err() {
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    /// Hands over all the answers that the last daemon on this state folder could not store.
    pub async fn hand_over_all(&self) -> Result<()> {
        for entry in std::fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            self.hand_over(&entry.path()).await?;
        }
        Ok(())
    }

    /// A file that a crash cut short is dropped.
    async fn hand_over(&self, file: &Path) -> Result<()> {
        let Ok(bytes) = tokio::fs::read(file).await else { return Ok(()) };
        if let Ok(saved) = serde_json::from_slice::<SavedAnswer>(&bytes) {
            self.database.store_blob(&saved.card, saved.id, &bytes).await?;
        }
        let _ = tokio::fs::remove_file(file).await;
        Ok(())
    }
}
