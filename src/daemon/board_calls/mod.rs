//! Carries out the engine's polls and calls on a board.

pub mod code;
mod content;
mod files;
mod local_files;
pub mod material;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use kanbridge_connectors::live::is_scratch_title;
use kanbridge_connectors::tasks;
use kanbridge_connectors::{
    Board, Change, Column, ColumnId, Cursor, Error, KnownCard, Poll, PollRequest, Result, Write,
};
use kanbridge_core::answer::{Rules, TeamAnswers};
use kanbridge_core::engine::{Batch, BlobId, Call, PendingWrite, Reply, ReplyTo, RunInputs, RunTarget, WriteKind};
use kanbridge_core::model::card::Card;
use kanbridge_core::model::ids::{BoardName, CardId, CardKey};
use kanbridge_core::model::routing::is_routed;

use self::material::CardReader;
use super::backend::Handover;
use super::{Connections, panics};
use crate::setup::Setup;
use crate::store::Store;

pub async fn poll(
    board: &dyn Board,
    setup: &Setup,
    name: &BoardName,
    cursor: Option<&Cursor>,
    sweep: bool,
    known: &[KnownCard],
    tracked: &BTreeSet<ColumnId>,
) -> Result<Poll> {
    let config = setup.config.boards.iter().find(|board| board.name == *name).ok_or_else(not_configured)?;
    let matters = |column: &Column, assignees: Option<&[String]>| {
        tracked.contains(&column.id) || is_routed(&config.rules, &setup.roster, column, assignees)
    };
    let routed = |column: &Column, assignees: &[String]| matters(column, Some(assignees));
    let watched = |column: &Column| matters(column, None);
    let by_assignee = config.rules.routes.iter().any(|route| route.assignee.is_some());
    board
        .poll(PollRequest { cursor, sweep, known, routed: &routed, watched: &watched, by_assignee, read_only: false })
        .await
}

pub fn not_configured() -> Error {
    Error::board("the board is no longer in the config")
}

pub async fn call(
    board: &dyn Board,
    connections: &Connections,
    store: &dyn Store,
    handover: &dyn Handover,
    card: &CardKey,
    call: Call,
) -> Reply {
    match call {
        Call::Read(reply) => answer(reply, read_unless_scratch(board, &card.id)).await,
        Call::ReadWithText(reply) => answer(reply, board.read_with_text(&card.id)).await,
        Call::Fill(read, reply) => answer(reply, board.fill(*read)).await,
        Call::Prepare(read, target, texts, reply) => {
            answer(reply, Box::pin(prepare(board, connections, store, card, *read, &target, texts))).await
        }
        Call::LoadAnswers(ids, rules, reply) => answer(reply, load_answers(store, card, ids, rules)).await,
        Call::Create(child, reply) => answer(reply, board.create(&child)).await,
        Call::Send(batch, reply) => {
            answer(reply, async { board.write_and_read(&card.id, &writes(store, card, batch).await?).await }).await
        }
        Call::Find(batch, sent, reply) => {
            answer(reply, async { board.find(&card.id, &writes(store, card, batch).await?, sent).await }).await
        }
        Call::Mark(working, reply) => answer(reply, board.mark(&card.id, working)).await,
        Call::Code(call) => Box::pin(code::CodeCalls { connections, store, handover, card }.call(call)).await,
    }
}

/// The card of `check --live` is never run, although it can pass through a route: Jira, for one, starts every issue in
/// the first status of its workflow.
async fn read_unless_scratch(board: &dyn Board, id: &CardId) -> Result<Option<Card>> {
    Ok(board.read_and_acknowledge(id).await?.filter(|card| !is_scratch_title(&card.title)))
}

/// A panic is not a permanent error, because a write may have landed before it and must then be looked for.
async fn answer<T>(reply: ReplyTo<T>, work: impl Future<Output = Result<T>>) -> Reply {
    let result = panics::catch(work).await.unwrap_or_else(|panic| Err(Error::passing(panic.to_string())));
    reply.with(result)
}

async fn prepare(
    board: &dyn Board,
    connections: &Connections,
    store: &dyn Store,
    key: &CardKey,
    read: Card,
    target: &RunTarget,
    text_ids: Vec<BlobId>,
) -> Result<RunInputs> {
    let config =
        connections.setup.config.boards.iter().find(|board| board.name == key.board).ok_or_else(not_configured)?;
    let reader = CardReader { board, config, store: Some(store), repairs: true };
    let (mut card, mut extras) = reader.with_blockers(read).await?;
    let runner = connections.runners.get(&target.executor);
    let agent = connections.setup.roster.get(&target.agent);
    let intake = runner.zip(agent).map(|(runner, agent)| runner.intake(agent)).unwrap_or_default();
    let workspace = intake.has_workspace.then(|| connections.workspace(key, &target.workspace));
    extras.has_workspace = intake.has_workspace;
    files::pass(board, &connections.setup, &mut card, intake, workspace.as_ref(), &mut extras).await?;
    if let Some(query) = &target.pull_request {
        Box::pin(code::fetch_feedback(connections, &key.board, &target.workspace, query, &mut extras)).await?;
    }
    let now = Timestamp::now().to_zoned_datetime(TimeZone::system());
    extras.today = now.strftime("%A, %Y-%m-%d (UTC%:z)").to_string();
    Ok(RunInputs { card, extras, texts: texts(store, key, text_ids).await? })
}

async fn load_answers(store: &dyn Store, card: &CardKey, ids: Vec<BlobId>, rules: Rules) -> Result<TeamAnswers> {
    let mut stored = texts(store, card, ids.clone()).await?;
    let answers = ids.iter().filter_map(|id| stored.remove(id)).collect();
    let reading = tasks::spawn_blocking(move || TeamAnswers::read(answers, &rules));
    reading.await.map_err(|error| Error::passing(error.to_string()))
}

async fn texts(store: &dyn Store, card: &CardKey, ids: Vec<BlobId>) -> Result<BTreeMap<BlobId, String>> {
    let mut texts = BTreeMap::new();
    for id in ids {
        texts.insert(id, text_of(store, card, id).await?);
    }
    Ok(texts)
}

async fn writes(store: &dyn Store, card: &CardKey, batch: Batch) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    for PendingWrite { token, kind, resend, .. } in batch.writes {
        let change = match kind {
            WriteKind::Result { agent, number, text, to } => {
                let text = text_of(store, card, text).await?;
                Change::Result { agent, number, text, to }
            }
            WriteKind::Attachment { agent, number, name, bytes } => {
                Change::Attachment { agent, number, name, bytes: blob(store, card, bytes).await? }
            }
            WriteKind::Note(text) => Change::Note { text },
            WriteKind::Field { name, value } => Change::Field { name, value },
            WriteKind::Comment(text) => Change::Comment { text },
            WriteKind::Child(_) | WriteKind::Code(_) => return Err(Error::permanent("that is no change to this card")),
            WriteKind::Move(_) => {
                Change::Move(batch.moved.clone().ok_or_else(|| Error::permanent("the move is not stored"))?)
            }
        };
        writes.push(Write { token, change, resend });
    }
    Ok(writes)
}

async fn text_of(store: &dyn Store, card: &CardKey, id: BlobId) -> Result<String> {
    String::from_utf8(blob(store, card, id).await?.into())
        .map_err(|error| Error::permanent(format!("the state: {error}")))
}

async fn blob(store: &dyn Store, card: &CardKey, id: BlobId) -> Result<Bytes> {
    let stored = store.blob(card, id).await.map_err(|error| Error::passing(format!("the state: {error}")))?;
    stored.ok_or_else(|| Error::permanent("the result has been pruned from the history"))
}
