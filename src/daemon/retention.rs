//! Removes old history, logs and workspaces.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kanbridge_connectors::{Card, CardId};
use kanbridge_core::engine::status::Status;
use kanbridge_core::model::ids::CardKey;
use kanbridge_core::model::reasons::CardState;
use kanbridge_core::model::routing::Routing;
use tokio::sync::watch;

use super::run_log::RunLogs;
use super::{Connections, Operations};
use crate::config::BoardConfig;
use crate::store::Store;
use crate::workspace;

const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);
const LOG_CHECK: Duration = Duration::from_secs(1);

async fn wait_for_next_round(keep: Duration) {
    tokio::time::sleep(keep.clamp(Duration::from_secs(1), PRUNE_EVERY)).await;
}

pub async fn keep_pruning_history(
    store: Arc<dyn Store>,
    logs: RunLogs,
    connections: watch::Receiver<Arc<Connections>>,
) {
    loop {
        let setup = connections.borrow().setup.clone();
        let history = &setup.config.history;
        if setup.config.database_url_env.is_some() {
            logs.remove_older_than(history.keep).await;
        }
        let cutoff = Timestamp::now().checked_sub(history.keep).unwrap_or(Timestamp::MIN);
        match store.prune(cutoff, history.max_transitions).await {
            Ok(pruned) => logs.remove(pruned.into_iter().map(|(card, number)| (card, Some(number))).collect()).await,
            Err(error) => tracing::warn!("the history cannot be pruned: {error}"),
        }
        if let Err(error) = store.compact().await {
            tracing::warn!("the store cannot be compacted: {error}");
        }
        wait_for_next_round(history.keep).await;
    }
}

/// Looks at the logs at the start, and whenever they have grown by a tenth of their limit.
pub async fn keep_logs_under_limit(logs: RunLogs, connections: watch::Receiver<Arc<Connections>>) {
    let limit = || connections.borrow().setup.config.history.max_log_megabytes.saturating_mul(1_000_000);
    loop {
        let checked_for = limit();
        logs.keep_under(checked_for - checked_for / 10).await;
        while logs.growth() < checked_for / 10 && limit() == checked_for {
            tokio::time::sleep(LOG_CHECK).await;
        }
    }
}

pub async fn keep_removing_workspaces(operations: Operations) {
    let mut logged = BTreeSet::new();
    loop {
        let connections = operations.connections.borrow().clone();
        if let Ok(status) = operations.status().await {
            remove_workspaces(&connections, &status.engine, &mut logged).await;
        }
        wait_for_next_round(connections.setup.config.workspaces.keep()).await;
    }
}

/// Goes through the boards in `status`. `logged` holds the cards for which the log already says why their workspace is kept.
pub async fn remove_workspaces(connections: &Connections, status: &Status, logged: &mut BTreeSet<CardKey>) {
    let config = &connections.setup.config;
    let resting = [CardState::Done, CardState::Failed, CardState::Cancelled, CardState::Skipped];
    let busy = status.cards.iter().filter(|card| !resting.contains(&card.state));
    let busy: BTreeSet<_> = busy.map(|card| (&card.board, &card.id)).collect();
    for board in config.boards.iter().filter(|board| status.boards.iter().any(|known| known.name == board.name)) {
        let mut unused = workspace::unused(config, &board.name).await;
        unused.retain(|id| !busy.contains(&(&board.name, id)));
        if unused.is_empty() {
            continue;
        }
        match no_longer_open(connections, board, unused).await {
            Ok(finished) => workspace::remove_unused(config, &board.name, finished, logged).await,
            Err(error) => tracing::debug!(board = board.name.as_str(), "old workspaces are kept for now: {error}"),
        }
    }
}

/// Returns the cards that are ticked, in a done column, archived or deleted. Only the board can tell, since the
/// engine does not follow a card that is at no route.
async fn no_longer_open(
    connections: &Connections,
    config: &BoardConfig,
    cards: Vec<CardId>,
) -> kanbridge_connectors::Result<Vec<CardId>> {
    let Some(board) = connections.boards.get(&config.name) else { return Ok(Vec::new()) };
    let listing = board.list().await?;
    let done_columns = Routing::new(&config.rules, &connections.setup.roster, listing.columns).done_columns;
    let is_open = |card: &Card| !card.closed && !done_columns.contains(&card.place.column);
    let open: BTreeSet<_> = listing.cards.iter().filter(|card| is_open(card)).map(|card| &card.id).collect();
    let mut finished = Vec::new();
    for id in cards.into_iter().filter(|id| !open.contains(id)) {
        // A listing can lag, or leave cards out.
        if !board.read(&id).await?.is_some_and(|card| is_open(&card)) {
            finished.push(id);
        }
    }
    Ok(finished)
}
