//! What the engine asks of a board, carried out.

use bytes::Bytes;
use kanbridge_connectors::{
    Attachment, Board, Card, CardId, Change, Column, Cursor, Error, ErrorClass, Poll, PollRequest, Result, Source,
    Write,
};

use crate::config::BoardName;
use crate::engine::prompt::AttachedText;
use crate::engine::record::{BlobId, CardKey, Pending, What};
use crate::engine::routing::is_routed;
use crate::engine::{Ask, Batch, Reply};
use crate::setup::Setup;
use crate::store::Store;

/// Uploads of these types go into the prompt, within the limits below.
const TEXT_TYPES: &[&str] = &["md", "markdown", "txt", "csv", "tsv", "json", "yaml", "yml", "toml", "log", "xml"];
const LARGEST_TEXT_UPLOAD: u64 = 64 << 10;
const MOST_TEXT_UPLOADS: usize = 8;

pub async fn poll(
    board: &dyn Board,
    setup: &Setup,
    name: &BoardName,
    cursor: Option<&Cursor>,
    sweep: bool,
    known: &[(CardId, String)],
) -> Result<Poll> {
    let config = setup.config.boards.iter().find(|board| board.name == *name).ok_or_else(not_configured)?;
    let routed = |column: &Column, assignees: &[String]| is_routed(config, &setup.roster, column, Some(assignees));
    let watched = |column: &Column| is_routed(config, &setup.roster, column, None);
    board.poll(PollRequest { cursor, sweep, known, routed: &routed, watched: &watched }).await
}

pub fn not_configured() -> Error {
    Error::board("the board is no longer in the config")
}

pub async fn ask(board: &dyn Board, store: &dyn Store, card: &CardKey, ask: Ask) -> Result<Reply> {
    Ok(match ask {
        Ask::Read => Reply::Read(board.read(&card.id).await?.map(Box::new)),
        Ask::Fill(read, None) => Reply::Filled(Box::new(board.fill(*read).await?), Vec::new()),
        Ask::Fill(read, Some(_)) => {
            let (filled, attached) = prompt_material(board, *read).await?;
            Reply::Filled(Box::new(filled), attached)
        }
        Ask::Send(batch) => board.write(&card.id, &writes(store, card, batch).await?).await.map(|()| Reply::Sent)?,
        Ask::Find(batch, sent) => Reply::Found(board.find(&card.id, &writes(store, card, batch).await?, sent).await?),
        Ask::Mark(working) => board.mark(&card.id, working).await.map(|()| Reply::Marked)?,
    })
}

/// The card in full, with the text of its small text uploads.
pub async fn prompt_material(board: &dyn Board, card: Card) -> Result<(Card, Vec<AttachedText>)> {
    let card = board.fill(card).await?;
    let mut attached = Vec::new();
    for upload in card.attachments.iter().filter(|file| is_small_text(file)).take(MOST_TEXT_UPLOADS) {
        match board.download(upload, LARGEST_TEXT_UPLOAD).await {
            Ok(bytes) => {
                attached.push(AttachedText { name: upload.name.clone(), text: String::from_utf8_lossy(&bytes).into() });
            }
            // The prompt still names it.
            Err(error) if error.class == ErrorClass::Permanent => {}
            Err(error) => return Err(error),
        }
    }
    Ok((card, attached))
}

fn is_small_text(file: &Attachment) -> bool {
    let extension = file.name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
    matches!(file.source, Source::Upload(_))
        && TEXT_TYPES.contains(&extension.as_str())
        && file.size.is_none_or(|size| size <= LARGEST_TEXT_UPLOAD)
}

async fn writes(store: &dyn Store, card: &CardKey, batch: Batch) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    for Pending { token, what, resend, .. } in batch.writes {
        let change = match what {
            What::Result { agent, number, text, to } => {
                let text = String::from_utf8_lossy(&blob(store, card, text).await?).into_owned();
                Change::Result { agent, number, text, to }
            }
            What::Attachment { agent, number, name, bytes } => {
                Change::Attachment { agent, number, name, bytes: blob(store, card, bytes).await? }
            }
            What::Note(text) => Change::Note { text },
            What::Field { name, value } => Change::Field { name, value },
            What::Move(_) => {
                Change::Move(batch.moved.clone().ok_or_else(|| Error::permanent("the move is not stored"))?)
            }
        };
        writes.push(Write { token, change, resend });
    }
    Ok(writes)
}

async fn blob(store: &dyn Store, card: &CardKey, id: BlobId) -> Result<Bytes> {
    let stored = store.blob(card, id).await.map_err(|error| Error::passing(format!("the state: {error}")))?;
    stored.ok_or_else(|| Error::permanent("the result has been pruned from the history"))
}
