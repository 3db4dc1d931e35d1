//! What replicas send each other. Hints and requests are stored in tables, and a notification only saves the wait
//! until those are next read. The schema calls a request a "call".

use std::time::Duration;

use futures_util::future::poll_fn;
use kanbridge_connectors::CardId;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::StoreChange;
use kanbridge_core::model::ids::{BoardName, CardKey};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_postgres::AsyncMessage;

use super::super::{Result, keys};
use super::commit::text;
use super::{LONG_TIMEOUT, Postgres, RESPONSE_TIMEOUT, ReplicaId, SHORT_TIMEOUT, names, with_timeout};

const LISTEN: &str = "LISTEN kanbridge_look; LISTEN kanbridge_hints; LISTEN kanbridge_calls; LISTEN kanbridge_news";

pub enum Notification<'a> {
    /// The replicas, the leases or the controls have changed.
    ClusterChanged,
    /// A webhook for this board has been stored.
    Hints(BoardName),
    /// A request for this replica has been stored.
    Request(ReplicaId),
    /// An update for the dashboard, as JSON.
    Update(&'a str),
}

pub struct Hint {
    /// The commit that stores the hint with its card names this number, and so removes the row.
    pub number: i64,
    pub board: BoardName,
    /// `None` asks for a poll.
    pub card: Option<CardId>,
}

pub enum Response {
    Answer(Vec<u8>),
    /// The replica never took the request, and now never will.
    NotDelivered,
    /// It may or may not have been carried out.
    Unknown,
}

/// A connection outside the pool, so that no load keeps a replica from renewing its leases.
pub struct Listener {
    client: tokio_postgres::Client,
    _connection: JoinSet<()>,
}

impl Listener {
    /// Returns false once the replica has been removed.
    pub async fn renew(&self, id: &ReplicaId) -> Result<bool> {
        let statement = "UPDATE kanbridge.replicas SET renewed = clock_timestamp() WHERE id = $1";
        with_timeout(RESPONSE_TIMEOUT, async { Ok(self.client.execute(statement, &[&id.as_str()]).await? > 0) }).await
    }
}

impl Postgres {
    pub async fn listen(&self, on_notification: impl Fn(Notification<'_>) + Send + 'static) -> Result<Listener> {
        with_timeout(SHORT_TIMEOUT, async {
            let (client, mut connection) = self.address.config.connect(self.address.tls.clone()).await?;
            let mut task = JoinSet::new();
            task.spawn(tasks::task(async move {
                while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                    let AsyncMessage::Notification(message) = message else { continue };
                    on_notification(match message.channel() {
                        "kanbridge_hints" => Notification::Hints(message.payload().into()),
                        "kanbridge_calls" => Notification::Request(message.payload().into()),
                        "kanbridge_news" => Notification::Update(message.payload()),
                        _ => Notification::ClusterChanged,
                    });
                }
            }));
            client.batch_execute(&format!("{}; {LISTEN}", super::SESSION_SETTINGS)).await?;
            Ok(Listener { client, _connection: task })
        })
        .await
    }

    /// Each update must be under 8,000 bytes.
    pub async fn send_updates(&self, updates: &[String]) -> Result<()> {
        self.query(SHORT_TIMEOUT, "SELECT pg_notify('kanbridge_news', unnest($1::text[]))", &[&updates]).await.map(drop)
    }

    /// Returns once the hints are on disk. An empty list of cards asks for a poll.
    pub async fn store_hints(&self, board: &BoardName, cards: Vec<CardId>) -> Result<()> {
        let key = |id| Ok(Some(text(&keys::encode(&StoreChange::Hint(CardKey { board: board.clone(), id }, true))?.0)));
        let keys = if cards.is_empty() { vec![None] } else { cards.into_iter().map(key).collect::<Result<_>>()? };
        // A new number keeps it from being taken for the one that the owner has read already.
        let statement = "INSERT INTO kanbridge.hints (id, board, key)
            SELECT DISTINCT kanbridge.digest(coalesce(key, $1)), $1, key FROM unnest($2::text[]) AS key ORDER BY 1
            ON CONFLICT (id) DO UPDATE SET number = DEFAULT RETURNING pg_notify('kanbridge_hints', board)";
        self.query(SHORT_TIMEOUT, statement, &[&board.as_str(), &keys]).await.map(drop)
    }

    pub async fn hints(&self, boards: &[BoardName]) -> Result<Vec<Hint>> {
        let statement =
            "SELECT number, board, key FROM kanbridge.hints WHERE board = ANY ($1) ORDER BY number LIMIT 10000";
        let hint = |row: &tokio_postgres::Row| {
            let key = row.try_get::<_, Option<&str>>(2)?.unwrap_or_default();
            let card = match keys::decode(key.as_bytes(), Vec::new())? {
                Some(StoreChange::Hint(card, _)) => Some(card.id),
                _ => None,
            };
            Ok(Hint { number: row.try_get(0)?, board: row.try_get::<_, &str>(1)?.into(), card })
        };
        self.query(SHORT_TIMEOUT, statement, &[&names(boards)]).await?.iter().map(hint).collect()
    }

    /// The sender may be a command that listens for no notifications, so it polls for the response.
    pub async fn request(&self, replica: &ReplicaId, request: &[u8], timeout: Duration) -> Result<Response> {
        let id = format!("{:032x}", fastrand::u128(..));
        let began = Instant::now();
        let insert = "WITH abandoned AS (DELETE FROM kanbridge.calls WHERE made < now() - interval '10 minutes')
            INSERT INTO kanbridge.calls (id, callee, question) SELECT $1, id, $3 FROM kanbridge.replicas WHERE id = $2
            FOR KEY SHARE RETURNING pg_notify('kanbridge_calls', callee)";
        if self.query(SHORT_TIMEOUT, insert, &[&id, &replica.as_str(), &request]).await?.is_empty() {
            return Ok(Response::NotDelivered);
        }
        loop {
            tokio::time::sleep((began.elapsed() / 5).clamp(Duration::from_millis(1), Duration::from_millis(200))).await;
            let rows = self
                .query(SHORT_TIMEOUT, "SELECT taken, answer IS NOT NULL FROM kanbridge.calls WHERE id = $1", &[&id])
                .await?;
            let Some(row) = rows.first() else { return Ok(Response::Unknown) };
            let is_taken: bool = row.try_get(0)?;
            let is_answered: bool = row.try_get(1)?;
            let limit = if is_taken { timeout } else { RESPONSE_TIMEOUT };
            if is_answered || began.elapsed() > limit {
                break;
            }
        }
        let rows = self
            .query(LONG_TIMEOUT, "DELETE FROM kanbridge.calls WHERE id = $1 RETURNING taken, answer", &[&id])
            .await?;
        let Some(row) = rows.first() else { return Ok(Response::Unknown) };
        let unanswered = if row.try_get(0)? { Response::Unknown } else { Response::NotDelivered };
        Ok(row.try_get::<_, Option<Vec<u8>>>(1)?.map_or(unanswered, Response::Answer))
    }

    /// Each request is returned only once, with the id that [`Self::respond`] takes.
    pub async fn take_requests(&self, replica: &ReplicaId) -> Result<Vec<(String, Vec<u8>)>> {
        let statement =
            "UPDATE kanbridge.calls SET taken = true WHERE callee = $1 AND NOT taken RETURNING id, question";
        let rows = self.query(SHORT_TIMEOUT, statement, &[&replica.as_str()]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    pub async fn respond(&self, id: &str, answer: &[u8]) -> Result<()> {
        self.query(LONG_TIMEOUT, "UPDATE kanbridge.calls SET answer = $2 WHERE id = $1", &[&id, &answer])
            .await
            .map(drop)
    }
}
