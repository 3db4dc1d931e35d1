//! Comments, attachments and custom fields. The description is never written.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;

use super::read::{comments, field_text, files};
use super::schema::Schema;
use super::{Trello, wire};
use crate::hosted::{
    FieldPosting, HasSchema, InCode, Origin, Pieces, Posting, Shown, Stamp, Target, content_type, find_post_or_field,
    inert_markdown, len_utf16, send_post_or_field,
};
use crate::http::{Method, Upload};
use crate::{CardId, Change, Error, Landed, Rendering, Result, Token, Write};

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

impl Trello {
    pub(super) async fn send_write(&self, id: &CardId, write: &Write) -> Result<()> {
        match &write.change {
            Change::Move(change) => self.move_card(id, change, write.resend).await,
            _ => send_post_or_field(self, id, write).await,
        }
    }

    pub(super) async fn find_write(&self, id: &CardId, write: &Write, sent: Timestamp) -> Result<Landed> {
        match &write.change {
            Change::Move(change) => self.find_move(id, change, sent).await,
            _ => find_post_or_field(self, id, write).await,
        }
    }
}

#[async_trait]
impl FieldPosting for Trello {
    fn fits_field(&self, text: &str) -> bool {
        fits(text)
    }

    async fn field_holds(&self, id: &CardId, name: &str, text: &str) -> Result<bool> {
        let Some((schema, card)) = self.fetch(id).await? else { return Ok(false) };
        let present = schema.field(name).map(|field| field_text(field, &card).unwrap_or_default());
        Ok(present.is_some_and(|present| present.trim() == text.trim()))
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
