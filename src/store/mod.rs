//! Where the engine's state is kept.

mod compaction;
mod counter;
pub mod export;
mod keys;
mod large_values;
mod local;
mod memory;
pub mod postgres;
mod sled_database;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use kanbridge_core::engine::{BlobId, BoardRecord, PastTransition, Snapshot, StoreChange};
use kanbridge_core::model::ids::{BoardName, CardKey};

use crate::config::Renames;
pub use local::Local;
pub use memory::Memory;
pub use postgres::Postgres;
pub use sled_database::is_at;

/// The version of the stored records, and of an export. Raise it when a record gains a form that an older kanbridge
/// cannot read, and add a folder to `tests/formats`. A store of an older format is marked with this one when it opens.
pub const FORMAT: u32 = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the state has format {0}, and this kanbridge reads up to {FORMAT}; upgrade kanbridge")]
    TooNew(u32),
    #[error("replicas of an older kanbridge are running on it; stop them all, so that it can be upgraded")]
    OlderReplicas,
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("a stored record cannot be read: {0}; restore the state from an export")]
    Unreadable(#[from] serde_json::Error),
    #[error(
        "the store is damaged, or is an older copy: {0}. Move the folder `store` out of the state folder. Then restore \
         a backup with `kanbridge import`, or start without one. Either way, a card that has results which the state \
         does not know is held, and is not paid for again"
    )]
    Damaged(String),
    #[error("the store has been deleted or moved")]
    Gone,
    #[error("sled has panicked")]
    Panicked,
    #[error("the database cannot be reached: {0}")]
    Unreachable(String),
    #[error("the database: {0}")]
    Database(String),
    #[error("the board has another owner")]
    NotTheOwner,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Receives the records of [`Store::dump`]. It may block.
pub type Sink = Box<dyn FnMut(StoreChange) -> std::io::Result<()> + Send>;

#[async_trait]
pub trait Store: Send + Sync {
    async fn load(&self) -> Result<Snapshot>;

    /// Stores all of the changes or none, and returns once they would survive a power cut. After an error the same
    /// changes may be committed again.
    async fn commit(&self, changes: &[StoreChange]) -> Result<()>;

    async fn blob(&self, card: &CardKey, id: BlobId) -> Result<Option<Bytes>>;

    /// The card's past transitions, oldest first.
    async fn history(&self, card: &CardKey) -> Result<Vec<PastTransition>>;

    /// Removes the past transitions that ended before `cutoff` or are not among the latest `keep`, and returns
    /// their cards and numbers.
    async fn prune(&self, cutoff: Timestamp, keep: u64) -> Result<Vec<(CardKey, u32)>>;

    /// Gives back the room of what has been removed, if the store does not do so by itself.
    async fn compact(&self) -> Result<()> {
        Ok(())
    }

    async fn board_records(&self) -> Result<BTreeMap<BoardName, BoardRecord>>;

    /// Moves all records of these boards to their new names, in one commit. Returns false, and changes nothing, while
    /// a replica may be using the old names.
    async fn rename_boards(&self, renames: &Renames) -> Result<bool>;

    /// Passes `sink` the changes that would rebuild the store as it is at one moment.
    async fn dump(&self, sink: Sink) -> Result<()>;
}

/// When a past transition ended, with its card and its number.
type Age = (Timestamp, CardKey, u32);

fn age_of(PastTransition { card, transition, .. }: PastTransition) -> Age {
    (transition.ended().unwrap_or(transition.began()), card, transition.number())
}

/// The transitions that [`Store::prune`] removes, oldest first.
fn expired(mut all: Vec<Age>, cutoff: Timestamp, keep: u64) -> Vec<(CardKey, u32)> {
    all.sort();
    let too_many = all.len().saturating_sub(usize::try_from(keep).unwrap_or(usize::MAX));
    let too_old = all.partition_point(|(ended, ..)| *ended < cutoff);
    all.truncate(too_many.max(too_old));
    all.into_iter().map(|(_, card, number)| (card, number)).collect()
}
