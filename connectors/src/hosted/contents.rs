//! Tells what people put on a card from what we did.

use super::{Stamp, StampKind, restore_text};
use crate::{Attachment, Board, Card, Comment, EarlierResult, ErrorClass, Output, Result, Source, User};

/// The most that is read back of a result that was attached.
const RESULT_LIMIT: u64 = 16 << 20;

/// Who put something on the card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The token's account, or the board does not tell. Without a stamp it is still a person's: the token may be theirs.
    Us,
    /// The token's account, on another card of which this one is a copy.
    Copied,
    Other,
}

impl Origin {
    pub fn us_if(ours: bool) -> Self {
        if ours { Self::Us } else { Self::Other }
    }
}

pub struct PostedComment {
    pub origin: Origin,
    pub author: Option<User>,
    /// As Markdown, with its stamp if it has one.
    pub text: String,
}

pub struct PostedFile {
    pub origin: Origin,
    pub attachment: Attachment,
}

/// Adds a card's comments and files, each given oldest first, to its `comments`, `attachments`, `results` and
/// `last_result_number`. Results already on `card`, such as those from its body, are kept. A result that exists only
/// as a file, or as an excerpt and a file, is fetched with `board.download`.
pub async fn sort_out(
    board: &dyn Board,
    card: &mut Card,
    comments: Vec<PostedComment>,
    files: Vec<PostedFile>,
) -> Result<()> {
    let mut excerpts = Vec::new();
    for PostedComment { origin, author, text } in comments {
        let Some((text, stamp)) = Stamp::split(&text).filter(|_| origin != Origin::Other) else {
            card.comments.push(Comment { author, text });
            continue;
        };
        let result = claim(card, &stamp, origin, restore_text(&text));
        match stamp.kind {
            StampKind::Result => add(card, result),
            StampKind::Excerpt => excerpts.push((stamp.token, result)),
            StampKind::File | StampKind::Note | StampKind::Card => {}
        }
    }
    for PostedFile { origin, attachment } in files {
        let uploaded = origin != Origin::Other && matches!(attachment.source, Source::Upload(_));
        let Some(stamp) = Stamp::from_file_name(&attachment.name).filter(|_| uploaded) else {
            card.attachments.push(attachment);
            continue;
        };
        let mut result = claim(card, &stamp, origin, String::new());
        if stamp.kind != StampKind::Result || has(card, &result) {
            continue;
        }
        match board.download(&attachment, RESULT_LIMIT).await {
            Ok(bytes) => result.text = String::from_utf8_lossy(&bytes).into_owned(),
            // The excerpt, if there is one, is all that is left of it.
            Err(error) if error.class == ErrorClass::Permanent => continue,
            Err(error) => return Err(error),
        }
        if let Some(at) = excerpts.iter().position(|(token, _)| *token == stamp.token) {
            // A file's name may spell the agent less exactly.
            result.agent = excerpts.remove(at).1.agent;
        }
        add(card, result);
    }
    excerpts.into_iter().for_each(|(_, result)| add(card, result));
    card.results.sort_by_key(|result| result.number);
    Ok(())
}

/// Where a field is the only output, its text is the latest result. It bears no stamp, so it goes by the field's name.
pub fn add_result_in_field(card: &mut Card, outputs: &[Output]) {
    let [Output::Field(name)] = outputs else { return };
    let is_excerpt = |text: &str| text.rsplit('`').nth(1).and_then(Stamp::from_file_name).is_some();
    let text = card.fields.get(name).filter(|text| !text.trim().is_empty() && !is_excerpt(text));
    card.results.extend(text.map(|text| EarlierResult { agent: name.clone(), number: None, text: text.clone() }));
}

/// Notes that the stamp's number is in use.
fn claim(card: &mut Card, stamp: &Stamp, origin: Origin, text: String) -> EarlierResult {
    card.last_result_number = card.last_result_number.max(stamp.number);
    EarlierResult { agent: stamp.agent.clone(), number: (origin == Origin::Us).then_some(stamp.number), text }
}

/// A result that went to several outputs counts once.
fn has(card: &Card, result: &EarlierResult) -> bool {
    card.results
        .iter()
        .any(|other| if result.number.is_some() { other.number == result.number } else { other == result })
}

fn add(card: &mut Card, result: EarlierResult) {
    if !has(card, &result) {
        card.results.push(result);
    }
}
