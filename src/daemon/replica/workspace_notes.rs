//! A workspace stays behind when its board moves to another replica.
//!
//! An agent that went on without the files of earlier stages would give a wrong result in silence. So the database
//! notes where a card has such files, and a run anywhere else fails once, with the reason.

use kanbridge_connectors::tasks;
use kanbridge_core::engine::{BlobId, Part};
use kanbridge_core::model::attempt::{Failure, FailureClass};
use kanbridge_core::model::ids::CardKey;
use serde::{Deserialize, Serialize};

use crate::daemon::state_dir::host_name;
use crate::store::Postgres;
use crate::workspace::Workspace;

pub const NOTE: BlobId = BlobId { transition: 0, run: 0, part: Part::WorkspaceNote };

#[derive(Serialize, Deserialize)]
struct Note {
    disk: String,
    /// The host and the folder, for people.
    place: String,
    /// A note about an earlier card with this id does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    suffix: Option<String>,
}

/// `stored` is the card's note, which is empty if it has no work anywhere.
pub async fn check(
    database: &Postgres,
    card: &CardKey,
    workspace: &Workspace<'_>,
    stored: &[u8],
) -> Result<(), Failure> {
    let Ok(note) = serde_json::from_slice::<Note>(stored) else { return Ok(()) };
    let is_of_earlier_card = workspace.suffix().is_some_and(|suffix| note.suffix.as_deref() != Some(suffix));
    if is_of_earlier_card || workspace.disk_id().is_ok_and(|disk| disk == note.disk) {
        return Ok(());
    }
    // The person is told now, so their `retry` goes ahead.
    save(database, card, &[]).await;
    let message = format!(
        "the work of earlier stages is on another replica, at {}. Copy its files to {}:{}, or do without them; then \
         `kanbridge retry`",
        note.place,
        host_name(),
        workspace.folder.display()
    );
    Err(Failure::new(FailureClass::Permanent, message))
}

/// Brings the note up to date after an agent has answered, or its work has been pushed.
pub async fn update(database: &Postgres, card: &CardKey, workspace: &Workspace<'_>, stored: Option<&[u8]>) {
    let mut note = Vec::new();
    if workspace.holds_work_of_its_own().await
        && let Ok(disk) = workspace.disk_id()
    {
        let place = format!("{}:{}", host_name(), workspace.folder.display());
        let suffix = workspace.suffix().map(str::to_owned);
        note = serde_json::to_vec(&Note { disk, place, suffix }).unwrap_or_default();
    }
    if Some(&*note) != stored {
        let (database, card) = (database.clone(), card.clone());
        // The answer must not wait for a database that is unreachable.
        tasks::spawn(async move { save(&database, &card, &note).await });
    }
}

async fn save(database: &Postgres, card: &CardKey, note: &[u8]) {
    while let Err(crate::store::Error::Unreachable(_)) = database.store_blob(card, NOTE, note).await {
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
}
