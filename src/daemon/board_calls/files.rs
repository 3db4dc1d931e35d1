//! Passes a card's uploads and linked files to its agent: as text in the prompt, as images, and in the workspace.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use kanbridge_connectors::tasks;
use kanbridge_connectors::{Attachment, Board, Card, Error, ErrorClass, Result, Source};
use kanbridge_core::model::attempt::Image;
use kanbridge_core::prompt::{AttachedText, Extras};

use super::content;
use super::content::NotText;
use super::local_files::{self, Refusal};
use crate::executors::{Intake, Reading};
use crate::setup::Setup;
use crate::workspace::{Staging, Workspace};

const LARGEST_TEXT: u64 = 64 << 10;
const ALL_TEXTS: u64 = 512 << 10;
const MOST_IMAGES: usize = 20;
const MOST_LINKED_FILES: usize = 200;

/// A file that reaches the agent in no way is added to the omissions.
pub async fn pass(
    board: &dyn Board,
    setup: &Arc<Setup>,
    card: &mut Card,
    intake: Intake,
    workspace: Option<&Workspace<'_>>,
    extras: &mut Extras,
) -> Result<()> {
    let is_linked = |file: &Attachment| matches!(file.source, Source::File { .. });
    if card.attachments.len() > MOST_LINKED_FILES && card.attachments.iter().all(is_linked) {
        card.attachments.truncate(MOST_LINKED_FILES);
        extras.omissions.push(format!("the linked files after the first {MOST_LINKED_FILES}"));
    }
    let staging = workspace.map(Workspace::staging);
    let mut passing = Passing { intake, staging, extras, text_room: ALL_TEXTS, image_room: intake.image_bytes };
    for file in card.attachments.iter().filter(|file| !matches!(file.source, Source::Link(_))) {
        let left_out = match fetch(board, setup, file, passing.largest()).await {
            Ok(Some(bytes)) => passing.add(file, bytes).await?,
            Ok(None) => Some(passing.too_large()),
            Err(error) if error.class == ErrorClass::Permanent => Some(error.message),
            Err(error) => return Err(error),
        };
        if let Some(why) = left_out {
            passing.extras.omissions.push(format!("the attachment {}, since {why}", file.name));
        }
    }
    Ok(())
}

/// `None` if it is known to be over the limit.
async fn fetch(board: &dyn Board, setup: &Arc<Setup>, file: &Attachment, limit: u64) -> Result<Option<Bytes>> {
    if limit == 0 || file.size.is_some_and(|size| size > limit) {
        return Ok(None);
    }
    let Source::File { folder, path } = file.source.clone() else { return board.download(file, limit).await.map(Some) };
    let setup = setup.clone();
    match tasks::spawn_blocking(move || local_files::read(&setup.config, &folder, &path, limit)).await {
        Ok(Ok(bytes)) => Ok(Some(bytes)),
        Ok(Err(Refusal::TooLarge)) => Ok(None),
        Ok(Err(refusal)) => Err(Error::permanent(refusal.to_string())),
        Err(error) => Err(Error::passing(error.to_string())),
    }
}

struct Passing<'a> {
    intake: Intake,
    staging: Option<Staging<'a>>,
    extras: &'a mut Extras,
    /// In bytes, like the next.
    text_room: u64,
    image_room: u64,
}

impl Passing<'_> {
    /// The size of the largest file that there is still a use for.
    fn largest(&self) -> u64 {
        let in_workspace = self.staging.as_ref().map_or(0, Staging::room);
        self.text_room.min(LARGEST_TEXT).max(self.image_room).max(in_workspace)
    }

    /// Returns the reason if the agent has no way to see it.
    async fn add(&mut self, file: &Attachment, bytes: Bytes) -> Result<Option<String>> {
        let is_in_workspace = match &mut self.staging {
            Some(staging) => staging.add(file, bytes.clone()).await?,
            None => false,
        };
        let can_read = |needed: Reading| is_in_workspace && self.intake.reading >= needed;
        let (reads_text, reads_anything) = (can_read(Reading::Text), can_read(Reading::Anything));
        if let Some(media_type) = content::image_type(&bytes) {
            let left_out = self.add_image(file, media_type, &bytes);
            return Ok(if reads_anything { None } else { left_out });
        }
        // One byte more than a prompt takes is enough to tell.
        let text = content::text(&bytes[..bytes.len().min(LARGEST_TEXT as usize + 1)]);
        if text == Err(NotText::Binary) {
            let why = "it is neither text nor a PNG, JPEG, GIF or WebP image, and this agent cannot open other files";
            return Ok(if reads_anything { None } else { Some(why.to_owned()) });
        }
        if bytes.len() as u64 > self.text_room.min(LARGEST_TEXT) {
            return Ok(if reads_text { None } else { Some(text_limits()) });
        }
        let Ok(text) = text else {
            let why = "it is not in UTF-8; save it as that, which Excel calls \"CSV UTF-8\"";
            return Ok(if reads_anything { None } else { Some(why.to_owned()) });
        };
        self.text_room -= bytes.len() as u64;
        self.extras.attached.push(AttachedText { source: file.source.clone(), text });
        Ok(None)
    }

    fn add_image(&mut self, file: &Attachment, media_type: &str, bytes: &[u8]) -> Option<String> {
        if self.intake.image_bytes == 0 {
            return Some("this agent has no way to see an image".to_owned());
        }
        if bytes.len() as u64 > self.image_room || self.extras.images.len() >= MOST_IMAGES {
            return Some(self.image_limits());
        }
        self.image_room -= bytes.len() as u64;
        let (name, media_type) = (file.name.clone(), media_type.to_owned());
        self.extras.images.push(Image { name, media_type, base64: STANDARD.encode(bytes) });
        None
    }

    fn image_limits(&self) -> String {
        format!("a prompt takes up to {MOST_IMAGES} images of {} MiB in all", self.intake.image_bytes >> 20)
    }

    fn too_large(&self) -> String {
        match &self.staging {
            Some(_) => Staging::limits(),
            None if self.intake.image_bytes > 0 => format!("{}, and {}", text_limits(), self.image_limits()),
            None => text_limits(),
        }
    }
}

fn text_limits() -> String {
    format!("a prompt takes text files of up to {} KiB each and {} KiB in all", LARGEST_TEXT >> 10, ALL_TEXTS >> 10)
}
