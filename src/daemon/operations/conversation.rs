//! All that stands on a card, in order and ready to be shown. It comes from the board alone.

use kanbridge_connectors::{Card, EarlierResult, Source};
use kanbridge_core::model::ids::CardKey;
use schemars::JsonSchema;
use serde::Serialize;

use super::boards::CardView;
use super::markup::{Piece, pieces};
use super::{Error, Operations};

#[derive(Serialize, JsonSchema)]
pub struct Conversation {
    #[serde(flatten)]
    pub card: CardView,
    /// The brief and the attachments, and then the rest, oldest first.
    pub entries: Vec<ConversationEntry>,
}

#[derive(Serialize, JsonSchema)]
pub struct ConversationEntry {
    pub kind: EntryKind,
    pub by: Option<String>,
    pub rendered: Vec<Piece>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Brief,
    Attachment,
    Result,
    Comment,
    Note,
}

impl Operations {
    pub async fn conversation(&self, key: CardKey) -> Result<Conversation, Error> {
        let (view, card, _) = self.filled(key, std::time::Duration::ZERO).await?;
        Ok(Conversation { card: view, entries: entries(card) })
    }
}

fn entry(kind: EntryKind, by: Option<String>, markdown: &str) -> ConversationEntry {
    ConversationEntry { kind, by, rendered: pieces(markdown) }
}

fn result_entry(result: EarlierResult) -> ConversationEntry {
    let text = result.missing.map_or(result.text, |cause| format!("This result cannot be read: {cause}"));
    entry(EntryKind::Result, Some(result.agent), &text)
}

fn entries(card: Card) -> Vec<ConversationEntry> {
    let mut entries = vec![entry(EntryKind::Brief, card.author.map(|author| author.name), &card.body)];
    for attachment in card.attachments {
        let name = Piece::Text(attachment.name);
        let rendered = match attachment.source {
            Source::Link(address) => vec![Piece::link(&address), name, Piece::Close],
            Source::Upload(_) | Source::File { .. } => vec![name],
        };
        let by = attachment.author.map(|author| author.name);
        entries.push(ConversationEntry { kind: EntryKind::Attachment, by, rendered });
    }

    // Each remark, with the number of the first result that is later.
    let mut remarks = Vec::new();
    let mut notes = card.notes.into_iter().peekable();
    for (index, comment) in card.comments.into_iter().enumerate() {
        while let Some(note) = notes.next_if(|note| note.comments_before <= index) {
            remarks.push((note.precedes_result, entry(EntryKind::Note, None, &note.text)));
        }
        let by = comment.author.map(|author| author.name);
        remarks.push((comment.precedes_result, entry(EntryKind::Comment, by, &comment.text)));
    }
    remarks.extend(notes.map(|note| (note.precedes_result, entry(EntryKind::Note, None, &note.text))));

    let mut results = card.results.into_iter().peekable();
    for (next_result, remark) in remarks {
        let is_earlier = |result: &EarlierResult| next_result.is_none() || result.number < next_result;
        while let Some(result) = results.next_if(is_earlier) {
            entries.push(result_entry(result));
        }
        entries.push(remark);
    }
    entries.extend(results.map(result_entry));
    entries
}
