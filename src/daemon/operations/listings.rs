//! Each board's last listing. One can take many requests, so it is made again only when asked for and out of date.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use kanbridge_connectors::{Board, Card, CardId, Listing};
use kanbridge_core::model::ids::{BoardName, digest};
use kanbridge_core::model::time::after;
use tokio::sync::OwnedMutexGuard;

use crate::daemon::events::Events;

/// Polls do not show every change.
const MAX_AGE: Duration = Duration::from_secs(5 * 60);
/// The pause between two listings is this many times as long as the last one took, so that the dashboard cannot use
/// up the rate limit.
const PAUSE_FACTOR: u32 = 10;
const SHORTEST_HOSTED_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Listings(Arc<Mutex<BTreeMap<BoardName, Arc<tokio::sync::Mutex<CachedListing>>>>>);

#[derive(Default)]
pub struct CachedListing {
    pub listing: Listing,
    pub listed_at: Timestamp,
    not_before: Timestamp,
    pub error: Option<String>,
    /// The board has changed, and it is too soon to list it again.
    pub stale: bool,
}

impl Listings {
    pub async fn cached(&self, name: &BoardName) -> OwnedMutexGuard<CachedListing> {
        let cached = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name.clone()).or_default().clone();
        cached.lock_owned().await
    }

    pub async fn recent(&self, name: &BoardName, board: &dyn Board, events: &Events) -> OwnedMutexGuard<CachedListing> {
        let mut cached = self.cached(name).await;
        let now = Timestamp::now();
        cached.stale = cached.error.is_some()
            || events.has_changed_since(name, cached.listed_at)
            || after(cached.listed_at, MAX_AGE) < now;
        if cached.stale && cached.not_before <= now {
            match board.list().await {
                Ok(listing) => *cached = CachedListing { listing, listed_at: now, ..CachedListing::default() },
                Err(error) => cached.error = Some(error.message),
            }
            let pause = Timestamp::now().duration_since(now).unsigned_abs().saturating_mul(PAUSE_FACTOR);
            let least = if board.rate_use().is_some() { SHORTEST_HOSTED_PAUSE } else { Duration::ZERO };
            cached.not_before = after(Timestamp::now(), pause.clamp(least, MAX_AGE));
        }
        cached
    }
}

/// A card in a file has no id until it needs one. Until then it goes by digests of its text and of its column.
pub fn id_or_provisional(card: &Card) -> CardId {
    match card.id.as_str() {
        "" => format!("{}{}", provisional_start(card), digest(card.place.column.as_str())).into(),
        _ => card.id.clone(),
    }
}

fn provisional_start(card: &Card) -> String {
    format!("~{}-", digest(&format!("{}\n{}", card.title, card.body)))
}

/// What the card that was listed under a provisional id goes by now that it may have moved, or have got an id.
pub fn present_id(listing: &Listing, provisional: &CardId) -> Option<CardId> {
    let same_text = listing.cards.iter().filter(|card| provisional.as_str().starts_with(&provisional_start(card)));
    let mut ids: Vec<CardId> = same_text.map(id_or_provisional).collect();
    if ids.len() == 1 { ids.pop() } else { None }
}

pub fn is_provisional(id: &CardId) -> bool {
    id.as_str().starts_with('~')
}
