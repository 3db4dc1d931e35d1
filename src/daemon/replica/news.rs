//! Passes news between replicas, so that a page on one follows the boards of all.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::Replicas;
use crate::daemon::events::{Events, News};

const GATHERING: Duration = Duration::from_millis(100);
/// Past either, the others hear only that anything may have changed. The size is within PostgreSQL's limit.
const MOST_AT_ONCE: usize = 200;
const LARGEST: usize = 7900;

#[derive(Serialize, Deserialize)]
struct Letter {
    from: Option<super::ReplicaId>,
    news: News,
}

pub async fn send(replicas: Replicas, events: Events) {
    let mut own = events.subscribe_to_own();
    loop {
        let mut batch = vec![match own.recv().await {
            Ok(news) => news,
            Err(RecvError::Lagged(_)) => News::All,
            Err(RecvError::Closed) => return,
        }];
        tokio::time::sleep(GATHERING).await;
        batch.extend(std::iter::from_fn(|| match own.try_recv() {
            Err(TryRecvError::Lagged(_)) => Some(News::All),
            next => next.ok(),
        }));
        let letter = |news| serde_json::to_string(&Letter { from: replicas.me(), news }).unwrap_or_default();
        let mut seen = BTreeSet::new();
        let mut letters: Vec<_> = batch.into_iter().map(letter).filter(|it| seen.insert(it.clone())).collect();
        if letters.len() > MOST_AT_ONCE || letters.iter().any(|letter| letter.len() > LARGEST) {
            letters = vec![letter(News::All)];
        }
        let _ = replicas.database.send_news(&letters).await;
    }
}

pub fn hear(letter: &str, replicas: &Replicas, events: &Events) {
    if let Ok(Letter { from, news }) = serde_json::from_str(letter)
        && from != replicas.me()
    {
        events.heard(news);
    }
}
