//! Comments, attachments and custom fields. The description is never written.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;

use super::read::{comments, field_text, files};
use super::schema::Schema;
use super::{Trello, wire};
use crate::hosted::{
    HasSchema, InCode, Origin, Pieces, Posting, Shown, Stamp, Target, content_type, excerpt, find_post, inert_markdown,
    len_utf16, send_post, send_receipt, text_file_token,
};
use crate::http::{Method, Upload};
use crate::{CardId, Change, Error, Landed, Output, Rendering, Result, Token, Write};

/// Trello's limit is 16,384, in a unit that it does not state.
const TEXT_LIMIT: usize = 16_000;
/// How much of an attached text shows on the card.
const EXCERPT_LENGTH: usize = 2_000;

pub(super) const RENDERING: Rendering =
    Rendering { forms: |text, _| vec![Stamp::signed_text(&inert(text))], excerpt_units: &[EXCERPT_LENGTH] };

/// Trello does not promise to skip code when it looks for names to notify.
fn inert(markdown: &str) -> String {
    inert_markdown(markdown, InCode::Mentions)
}

fn fits(text: &str) -> bool {
    len_utf16(text) <= TEXT_LIMIT
}

fn pieces_on(schema: &Schema, card: &wire::Card, token: &Token) -> Pieces {
    let our_files = files(schema, card).into_iter().filter(|file| file.origin == Origin::Us);
    let mut our_comments = comments(schema, card).into_iter().filter(|comment| comment.origin == Origin::Us);
    Pieces {
        file: our_files.map(|file| file.attachment.name).find(|name| Stamp::is_in_file_name(token, name)),
        has_comment: our_comments.any(|comment| Stamp::is_in_comment(token, &comment.text)),
    }
}

fn find_field(schema: &Schema, card: &wire::Card, name: &str, text: &str) -> Landed {
    let present = schema.field(name).map(|field| field_text(field, card).unwrap_or_default());
    if present.is_some_and(|present| present.trim() == text.trim()) { Landed::Yes } else { Landed::No }
}

impl Trello {
    pub(super) async fn send_write(&self, id: &CardId, write: &Write) -> Result<()> {
        match (&write.change, Stamp::of(write)) {
            (Change::Move(change), _) => self.move_card(id, change, write.resend).await,
            (Change::Field { name, value }, _) => self.set_field(id, name, value).await,
            (Change::Result { to: Output::Field(name), text, .. }, Some(stamp)) if self.needs_receipt(text) => {
                send_receipt(self, id, write, &stamp, name).await?;
                self.set_field(id, name, text).await
            }
            _ => send_post(self, id, write).await,
        }
    }

    pub(super) async fn find_write(&self, id: &CardId, write: &Write, sent: Timestamp) -> Result<Landed> {
        let (name, text) = match &write.change {
            Change::Move(change) => return self.find_move(id, change, sent).await,
            Change::Field { name, value: text } | Change::Result { to: Output::Field(name), text, .. } => (name, text),
            _ => return find_post(self, id, write).await,
        };
        let Some((schema, card)) = self.fetch(id).await? else { return Ok(Landed::No) };
        if matches!(write.change, Change::Field { .. }) {
            return Ok(find_field(&schema, &card, name, text));
        }
        let pieces = pieces_on(&schema, &card, &write.token);
        if !fits(text) {
            let shared = || pieces_on(&schema, &card, &text_file_token(self, id, write)).file;
            let Some(file_name) = pieces.file.or_else(shared) else { return Ok(Landed::No) };
            let in_field = find_field(&schema, &card, name, &excerpt(text, EXCERPT_LENGTH, &file_name));
            return Ok(Landed::together([Landed::Yes, in_field]));
        }
        let in_field = find_field(&schema, &card, name, text);
        if !self.needs_receipt(text) {
            return Ok(in_field);
        }
        let receipt = if pieces.has_comment { Landed::Yes } else { Landed::No };
        Ok(Landed::together([receipt, in_field]))
    }

    /// True if nothing else on the card would carry the stamp of a result that goes to a field.
    fn needs_receipt(&self, result: &str) -> bool {
        self.outputs.len() == 1 && fits(result)
    }

    async fn set_field(&self, id: &CardId, name: &str, text: &str) -> Result<()> {
        let schema = self.schema_with(|schema| schema.field(name).is_some_and(wire::CustomField::is_text)).await?;
        let field = schema.field(name).filter(|field| field.is_text()).ok_or_else(|| {
            Error::permanent(format!("the board has no text field \"{name}\"; run `kanbridge check --fix`"))
        })?;
        let value = if text.is_empty() { json!("") } else { json!({ "text": text }) };
        let request = self.client.change(Method::PUT, ["cards", id.as_str(), "customField", &field.id, "item"]);
        self.client.execute(request.about(id).json(&json!({ "value": value }))).await
    }
}

#[async_trait]
impl Posting for Trello {
    async fn find_pieces(&self, card: &CardId, token: &Token) -> Result<Option<Pieces>> {
        Ok(self.fetch(card).await?.map(|(schema, row)| pieces_on(&schema, &row, token)))
    }

    async fn attach(&self, card: &CardId, stamp: &Stamp, name: &str, bytes: Bytes) -> Result<String> {
        let name = stamp.file_name(name);
        let content_type = content_type(&name).to_owned();
        let fields = vec![("name", name.clone()), ("mimeType", content_type.clone()), ("setCover", "false".into())];
        let upload = Upload { field: "file", name: name.clone(), content_type, bytes };
        let request = self.client.change(Method::POST, ["cards", card.as_str(), "attachments"]);
        self.client.execute(request.about(card).multipart(fields, upload)).await?;
        Ok(name)
    }

    async fn show(&self, card: &CardId, target: Target<'_>, stamp: &Stamp, text: &str) -> Result<Shown> {
        let text = match target {
            Target::Comment => stamp.sign(&inert(text)),
            Target::Field(_) => text.to_owned(),
        };
        if !fits(&text) {
            return Ok(Shown::TooLong);
        }
        match target {
            Target::Comment => {
                let request = self.client.change(Method::POST, ["cards", card.as_str(), "actions", "comments"]);
                self.client.execute(request.about(card).json(&json!({ "text": text }))).await?;
            }
            Target::Field(name) => self.set_field(card, name, &text).await?,
        }
        Ok(Shown::Yes)
    }

    fn renders_markdown(&self, target: Target<'_>) -> bool {
        target == Target::Comment
    }
}
