//! The working mark: a text in the progress property or, in a database without one, a comment that we delete again.

use serde_json::json;

use super::Notion;
use super::client::{Capability, change};
use super::rich_text;
use super::url::Id;
use super::wire::{Comment, Property, Reference, plain};
use crate::Result;
use crate::http::{Method, StatusCode};

pub(super) const WORKING: &str = "⏳ An agent is working on this";

pub(super) fn is_mark(comment: &Comment, me: &Id) -> bool {
    comment.created_by.id == *me && plain(&comment.rich_text) == WORKING
}

// What we know of a mark is forgotten before each write, so that an unknown outcome leads to a fresh look.
impl Notion {
    pub(super) async fn set_mark(&self, id: &Id, working: bool) -> Result<()> {
        match &self.schema().await?.progress {
            Some(progress) => self.mark_in_property(id, progress, working).await,
            None => self.mark_by_comment(id, working).await,
        }
    }

    async fn mark_in_property(&self, id: &Id, progress: &Property, working: bool) -> Result<()> {
        // Clearing it unseen could erase the token of a move.
        if self.marked.get(id).is_none() && self.page(id).await?.is_none() {
            return Ok(());
        }
        if self.marked.remove(id) != Some(working) {
            let text = rich_text::plain(if working { WORKING } else { "" });
            self.update(id, json!({ &progress.id: { "rich_text": text } })).await?;
        }
        self.marked.insert(id.clone(), working);
        Ok(())
    }

    async fn mark_by_comment(&self, id: &Id, working: bool) -> Result<()> {
        if self.mark_comments.get(id).is_none() && self.comments(id).await?.is_none() {
            return Ok(());
        }
        let mut marks = self.mark_comments.remove(id).unwrap_or_default();
        if !working {
            for mark in marks.drain(..) {
                let request = change(Method::DELETE, &format!("comments/{mark}")).tolerate(StatusCode::NOT_FOUND);
                self.client.send(Capability::InsertComments, request.about(&id.into())).await?;
            }
        } else if marks.is_empty() {
            marks.push(self.comment(id, &rich_text::plain(WORKING)).await?.json::<Reference>()?.id);
        }
        self.mark_comments.insert(id.clone(), marks);
        Ok(())
    }
}
