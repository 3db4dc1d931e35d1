//! The engine's records in the database.

use std::collections::BTreeMap;
use std::io::BufRead;

use anyhow::ensure;
use async_trait::async_trait;
use bytes::Bytes;
use deadpool_postgres::GenericClient;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{BlobId, BoardRecord, Controls, PastTransition, SharedState, Snapshot, StoreChange};
use kanbridge_core::model::ids::{BoardName, CardKey};
use secrecy::{ExposeSecret, SecretString};
use tokio_postgres::types::Json;
use tokio_postgres::{IsolationLevel, Row};

use super::super::{Result, Sink, Store, export, keys};
use super::commit::{Commit, StoredSharedState, card_name, first_hour, text};
use super::leases::lock_out_replicas;
use super::{LONG_TIMEOUT, Postgres, SHORT_TIMEOUT, names, with_timeout};
use crate::config::Renames;

const SHARED_STATE: &str = "SELECT kanbridge.common($1, $2)";
/// Keeps a statement well below the 1 GB that PostgreSQL takes.
const ROWS_PER_STATEMENT: usize = 32;

fn change(row: &Row) -> Result<Option<StoreChange>> {
    keys::decode(row.try_get::<_, &str>(0)?.as_bytes(), row.try_get(1)?)
}

async fn controls(client: &impl GenericClient) -> Result<Controls> {
    let row = client.query_one(SHARED_STATE, &[&names([]), &i64::MAX]).await?;
    Ok(row.try_get::<_, Json<StoredSharedState>>(0)?.0.read()?.controls)
}

async fn commit_unleased(client: &impl GenericClient, changes: &[StoreChange]) -> Result<()> {
    let controls = &controls(client).await?;
    Commit { changes, replica: None, controls, own: &[], hints_taken: &[] }.send(client).await.map(drop)
}

impl Postgres {
    /// What the other replicas have done, for an engine that has these boards.
    pub async fn shared_state(&self, own: &[BoardName]) -> Result<SharedState> {
        let rows = self.query(SHORT_TIMEOUT, SHARED_STATE, &[&names(own), &first_hour()]).await?;
        rows.first().map_or(Ok(SharedState::default()), |row| row.try_get::<_, Json<StoredSharedState>>(0)?.0.read())
    }

    pub async fn controls(&self) -> Result<Controls> {
        with_timeout(SHORT_TIMEOUT, async { controls(&self.client().await?).await }).await
    }

    /// `None` loads all boards.
    pub async fn load_boards(&self, boards: Option<&[BoardName]>) -> Result<Snapshot> {
        let kinds = keys::LOADED.map(|kind| text(&[kind]));
        let statement = "SELECT key, value FROM kanbridge.records WHERE kind = ANY ($1) AND ($2::text[] IS NULL OR board = ANY ($2))";
        let mut snapshot = Snapshot { controls: self.controls().await?, ..Snapshot::default() };
        for row in self.query(LONG_TIMEOUT, statement, &[&&kinds[..], &boards.map(names)]).await? {
            if let Some(change) = change(&row)? {
                snapshot.apply(change);
            }
        }
        Ok(snapshot)
    }

    /// Stores a blob for a board whatever replica owns it, unless the card has been forgotten.
    pub async fn store_blob(&self, card: &CardKey, id: BlobId, bytes: &[u8]) -> Result<()> {
        let statement = "INSERT INTO kanbridge.records (id, key, value, kind, board, card, transition)
            SELECT kanbridge.digest($1), $1, $2, 'X', $3, kanbridge.digest($4), $5
            FROM kanbridge.records WHERE id = kanbridge.digest('C' || $4)
            ON CONFLICT (id) DO UPDATE SET value = excluded.value";
        let key = text(&keys::blob(card, id)?);
        let transition = i64::from(id.transition);
        self.query(LONG_TIMEOUT, statement, &[&key, &bytes, &card.board.as_str(), &card_name(card)?, &transition])
            .await?;
        Ok(())
    }

    pub async fn has_records(&self) -> Result<bool> {
        Ok(!self.query(SHORT_TIMEOUT, "SELECT FROM kanbridge.records LIMIT 1", &[]).await?.is_empty())
    }

    /// The API token that all replicas share. The first one to be offered is kept.
    pub async fn token(&self, offered: &SecretString) -> Result<SecretString> {
        let statement = "INSERT INTO kanbridge.token (token) VALUES ($1)
            ON CONFLICT (single) DO UPDATE SET single = true RETURNING token";
        let rows = self.query(SHORT_TIMEOUT, statement, &[&offered.expose_secret()]).await?;
        rows.first().map_or(Ok(offered.clone()), |row| Ok(row.try_get::<_, &str>(0)?.into()))
    }

    /// One transaction, so that a bad export leaves nothing behind. No replica can join meanwhile.
    pub async fn import(&self, name: &str, input: impl BufRead) -> anyhow::Result<usize> {
        let mut client = self.client().await?;
        let transaction = client.transaction().await?;
        ensure!(
            lock_out_replicas(&transaction).await?,
            "kanbridge is running on this database; stop every replica first"
        );
        let cards = transaction.query_opt("SELECT FROM kanbridge.records WHERE kind = 'C' LIMIT 1", &[]).await?;
        ensure!(
            cards.is_none(),
            "the database already holds cards; use another, or empty it with `DROP SCHEMA kanbridge CASCADE`"
        );
        let empty = "DELETE FROM kanbridge.records; DELETE FROM kanbridge.controls";
        transaction.batch_execute(empty).await?;
        let count = export::import(async |changes| commit_unleased(&transaction, changes).await, name, input).await?;
        transaction.commit().await?;
        Ok(count)
    }
}

#[async_trait]
impl Store for Postgres {
    async fn load(&self) -> Result<Snapshot> {
        self.load_boards(None).await
    }

    /// Refused for a board that has an owner, which commits through its [`Session`](super::Session).
    async fn commit(&self, changes: &[StoreChange]) -> Result<()> {
        with_timeout(LONG_TIMEOUT, async { commit_unleased(&self.client().await?, changes).await }).await
    }

    async fn blob(&self, card: &CardKey, id: BlobId) -> Result<Option<Bytes>> {
        let statement = "SELECT value FROM kanbridge.records WHERE id = kanbridge.digest($1)";
        let rows = self.query(LONG_TIMEOUT, statement, &[&text(&keys::blob(card, id)?)]).await?;
        Ok(rows.first().map(|row| row.try_get::<_, Vec<u8>>(0)).transpose()?.map(Bytes::from))
    }

    async fn history(&self, card: &CardKey) -> Result<Vec<PastTransition>> {
        let statement =
            "SELECT value FROM kanbridge.records WHERE card = kanbridge.digest($1) AND kind = 'P' ORDER BY transition";
        let rows = self.query(LONG_TIMEOUT, statement, &[&card_name(card)?]).await?;
        rows.iter().map(|row| Ok(serde_json::from_slice(row.try_get(0)?)?)).collect()
    }

    /// It does nothing while another replica is pruning. Old spending is removed too, since no engine does that for a
    /// board without an owner.
    async fn prune(&self, cutoff: Timestamp, keep: u64) -> Result<Vec<(CardKey, u32)>> {
        let statement = "
            WITH past AS (
                SELECT card, transition, at, row_number() OVER (ORDER BY at DESC, key DESC) AS place
                FROM kanbridge.records
                WHERE kind = 'P' AND (SELECT pg_try_advisory_xact_lock(hashtext('kanbridge.prune')))
            ), removed AS (
                DELETE FROM kanbridge.records AS it USING past
                WHERE (it.card, it.transition) = (past.card, past.transition) AND (past.at < $1 OR place > $2)
                RETURNING key, kind, it.at
            ), accounts AS (
                DELETE FROM kanbridge.records WHERE id IN (
                    SELECT id FROM kanbridge.records WHERE kind = 'S' AND at < $3 FOR UPDATE SKIP LOCKED
                )
            )
            SELECT substr(key, 2) FROM removed WHERE kind = 'P' ORDER BY at";
        let keep = i64::try_from(keep).unwrap_or(i64::MAX);
        let rows = self.query(LONG_TIMEOUT, statement, &[&cutoff.as_microsecond(), &keep, &(first_hour() - 1)]).await?;
        let named = |row: &Row| {
            let (board, id, number) = serde_json::from_str(row.try_get(0)?)?;
            Ok((CardKey { board, id }, number))
        };
        rows.iter().map(named).collect()
    }

    async fn board_records(&self) -> Result<BTreeMap<BoardName, BoardRecord>> {
        let mut snapshot = Snapshot::default();
        for row in self.query(LONG_TIMEOUT, "SELECT key, value FROM kanbridge.records WHERE kind = 'B'", &[]).await? {
            if let Some(change) = change(&row)? {
                snapshot.apply(change);
            }
        }
        Ok(snapshot.boards)
    }

    async fn rename_boards(&self, renames: &Renames) -> Result<bool> {
        let mut client = with_timeout(SHORT_TIMEOUT, self.client()).await?;
        let transaction = client.transaction().await?;
        if !lock_out_replicas(&transaction).await? {
            return Ok(false);
        }
        let take_out = "
            WITH records AS (DELETE FROM kanbridge.records WHERE board = ANY ($1) RETURNING key, value),
                hints AS (DELETE FROM kanbridge.hints WHERE board = ANY ($1) RETURNING key)
            SELECT key, value FROM records UNION ALL SELECT key, '' FROM hints WHERE key IS NOT NULL";
        for rows in transaction.query(take_out, &[&names(renames.keys())]).await?.chunks(ROWS_PER_STATEMENT) {
            let mut changes = Vec::new();
            for row in rows {
                changes.extend(change(row)?.and_then(|change| keys::renamed(change, renames)));
            }
            commit_unleased(&transaction, &changes).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    async fn dump(&self, mut sink: Sink) -> Result<()> {
        let mut client = with_timeout(SHORT_TIMEOUT, self.client()).await?;
        let transaction = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
        let controls = controls(&transaction).await?;
        let statement = "SELECT key, value FROM kanbridge.records
            UNION ALL SELECT key, '' FROM kanbridge.hints WHERE key IS NOT NULL";
        let mut rows = std::pin::pin!(transaction.query_raw(statement, [0; 0]).await?);

        let (sender, mut receiver) = tokio::sync::mpsc::channel(ROWS_PER_STATEMENT);
        let writer = tasks::spawn_blocking(move || -> Result<()> {
            if controls != Controls::default() {
                sink(StoreChange::Controls(controls))?;
            }
            while let Some(row) = receiver.blocking_recv() {
                if let Some(change) = change(&row)? {
                    sink(change)?;
                }
            }
            Ok(())
        });
        while let Some(row) = rows.try_next().await? {
            // The writer has failed, and returns its error below.
            if sender.send(row).await.is_err() {
                break;
            }
        }
        drop(sender);
        writer.await.map_err(std::io::Error::from)?
    }
}
