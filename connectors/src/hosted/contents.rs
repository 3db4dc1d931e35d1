//! Separates what people put on a card from what we put there, and puts our results together again.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::json::is_json;
use super::{Stamp, StampKind, attached_stamp, restore_text, unfenced_json};
use crate::results::{ReadBack, output_field};
use crate::{
    Attachment, Board, Card, Comment, EarlierResult, ErrorClass, PostedNote, Result, ResultCopy, Source, Token, User,
};

/// The largest attached text that is read back.
const ATTACHED_TEXT_LIMIT: u64 = 16 << 20;

/// Who put something on the card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Our account, or the board does not say. Without a stamp it still counts as a person's, since the API token may
    /// be their own.
    Us,
    /// Our account, on another card of which this one is a copy.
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
    /// The board says that a program wrote it.
    pub is_from_bot: bool,
    /// `None` for the text of a field, which has no place among the comments.
    pub at: Option<Timestamp>,
}

/// One of our results that stands in the card's body.
pub struct PostedResult {
    pub stamp: Stamp,
    pub text: String,
    pub at: Option<Timestamp>,
}

pub struct PostedFile {
    pub origin: Origin,
    pub at: Option<Timestamp>,
    pub attachment: Attachment,
}

/// True for the name of a file that [`add_contents`] may have to download.
pub fn is_attached_text(file_name: &str) -> bool {
    Stamp::from_file_name(file_name).is_some_and(|stamp| stamp.is_of_text_to_read_back())
}

/// Fills a card's `comments`, `attachments`, `results` and `last_result_number` from its comments, files and output
/// field. `in_body` has the results that stand in its body, and all are given oldest first. A text that exists only
/// as a file, or as an excerpt and a file, is fetched with `board.download`.
pub async fn add_contents(
    board: &dyn Board,
    card: &mut Card,
    in_body: Vec<PostedResult>,
    comments: Vec<PostedComment>,
    files: Vec<PostedFile>,
) -> Result<()> {
    let mut found = Found::default();
    for PostedResult { stamp, text, at } in in_body {
        found.add(&stamp, Origin::Us, text);
        found.add_time(&stamp, Origin::Us, at);
    }
    card.attachments.extend(found.take_our_files(files));
    card.comments.extend(found.take_our_comments(board, comments).await?);
    card.notes = std::mem::take(&mut found.notes);
    add_results(board, card, found).await
}

/// The comments that [`add_contents`] would give. No result is downloaded.
pub async fn comments_of_others(
    board: &dyn Board,
    comments: Vec<PostedComment>,
    files: Vec<PostedFile>,
) -> Result<Vec<Comment>> {
    let mut found = Found::default();
    found.take_our_files(files);
    found.take_our_comments(board, comments).await
}

/// The text of a comment that we posted for a person. If it has a file, what the card shows is only an excerpt.
async fn whole_comment(board: &dyn Board, shown: String, file: Option<Attachment>) -> Result<String> {
    if file.is_none() {
        return Ok(shown);
    }
    let copies = vec![ResultCopy { text: shown.clone(), is_excerpt: true }];
    let parts = Parts { result: EarlierResult { copies, ..EarlierResult::default() }, file };
    Ok(match parts.assemble(board).await? {
        Some(whole) if whole.missing.is_none() => whole.text,
        _ => shown,
    })
}

async fn add_results(board: &dyn Board, card: &mut Card, mut found: Found) -> Result<()> {
    let outputs = board.capabilities().outputs;
    let mut field = output_field(card, &outputs).map(|(name, text)| EarlierResult::in_field(name, text));
    if let Some(result) = &field
        && let Some((_, stamp)) = attached_stamp(&result.text)
        && stamp.kind == StampKind::Result
        && result.text.contains('…')
    {
        found.add_excerpt_in_field(&stamp, &result.text);
        field = None;
    }
    card.last_result_number = card.last_result_number.max(found.last_number);
    for parts in found.results.into_values() {
        card.results.extend(parts.assemble(board).await?);
    }

    // Where a field is the only output, its text is the latest result, unless that is on the card with its stamp.
    let Some(mut result) = field else { return Ok(()) };
    let repeats_last_result = card
        .results
        .last()
        .is_some_and(|last| last.has_copy(&result.text) || board.rendering().is_unedited(&result.text, &last.text));
    if outputs.len() != 1 || repeats_last_result {
        return Ok(());
    }
    if let Some(receipt) = found.receipt
        && receipt.number == card.last_result_number
    {
        result.agent = receipt.agent;
        result.number = Some(receipt.number);
    }
    card.results.push(result);
    Ok(())
}

/// Everything on one card that carries a stamp of ours.
#[derive(Default)]
struct Found {
    /// By whether it was written on this card, and then by number. One that went to several outputs counts once.
    results: BTreeMap<(bool, u32), Parts>,
    /// The latest comment which says that a result is in a field.
    receipt: Option<Stamp>,
    /// The files that hold long comments which we posted for a person.
    comment_files: BTreeMap<Token, Attachment>,
    /// When results were put into the body or attached, each with its number.
    times: Vec<(Timestamp, u32)>,
    last_number: u32,
    notes: Vec<PostedNote>,
}

struct Parts {
    result: EarlierResult,
    file: Option<Attachment>,
}

impl Found {
    /// Returns the files that are not ours.
    fn take_our_files(&mut self, files: Vec<PostedFile>) -> Vec<Attachment> {
        let mut others = Vec::new();
        for PostedFile { origin, at, attachment } in files {
            let is_our_upload = origin != Origin::Other && matches!(attachment.source, Source::Upload(_));
            match Stamp::from_file_name(&attachment.name) {
                Some(stamp) if is_our_upload => {
                    self.add_file(&stamp, origin, attachment);
                    self.add_time(&stamp, origin, at);
                }
                _ => others.push(attachment),
            }
        }
        others
    }

    /// Returns the comments that are not ours, each with its place among the results. The files must have been taken.
    async fn take_our_comments(&mut self, board: &dyn Board, comments: Vec<PostedComment>) -> Result<Vec<Comment>> {
        let mut others: Vec<Comment> = Vec::new();
        for PostedComment { origin, author, text, is_from_bot, at } in comments {
            let precedes_result = at.and_then(|at| self.first_result_after(at));
            let stamped = if origin == Origin::Other { None } else { Stamp::split(&text) };
            match stamped {
                None => others.push(Comment { author, text, is_from_bot, precedes_result }),
                Some((text, stamp)) if stamp.kind == StampKind::Comment => {
                    let file = self.comment_files.remove(&stamp.token);
                    let text = whole_comment(board, restore_text(&text), file).await?;
                    // We posted it, but a person wrote it.
                    others.push(Comment { author, text, is_from_bot: false, precedes_result });
                }
                Some((text, stamp)) => {
                    if stamp.kind == StampKind::Note {
                        let comments_before = others.len();
                        self.notes.push(PostedNote { text: restore_text(&text), comments_before, precedes_result });
                    }
                    self.add(&stamp, origin, restore_text(&text));
                    // Among comments the order decides, since their times may be equal.
                    if at.is_some() && is_own_result(&stamp, origin) {
                        let of_notes = self.notes.iter_mut().map(|note| &mut note.precedes_result);
                        for next in others.iter_mut().map(|comment| &mut comment.precedes_result).chain(of_notes) {
                            *next = next.iter().copied().chain([stamp.number]).min();
                        }
                    }
                }
            }
        }
        Ok(others)
    }

    fn add_time(&mut self, stamp: &Stamp, origin: Origin, at: Option<Timestamp>) {
        if is_own_result(stamp, origin) {
            self.times.extend(at.map(|at| (at, stamp.number)));
        }
    }

    fn first_result_after(&self, time: Timestamp) -> Option<u32> {
        self.times.iter().filter(|(at, _)| *at > time).map(|(_, number)| *number).min()
    }

    fn parts(&mut self, stamp: &Stamp, origin: Origin) -> &mut Parts {
        let is_own = origin == Origin::Us;
        self.results.entry((is_own, stamp.number)).or_insert_with(|| {
            let number = is_own.then_some(stamp.number);
            Parts { result: EarlierResult { agent: stamp.agent.clone(), number, ..Default::default() }, file: None }
        })
    }

    fn add(&mut self, stamp: &Stamp, origin: Origin, text: String) {
        self.last_number = self.last_number.max(stamp.number);
        match stamp.kind {
            StampKind::Result | StampKind::Excerpt => {
                let is_excerpt = stamp.kind == StampKind::Excerpt;
                let result = &mut self.parts(stamp, origin).result;
                // A file name holds only a simplified spelling of the agent's name.
                if result.copies.is_empty() {
                    result.agent.clone_from(&stamp.agent);
                }
                result.copies.push(ResultCopy { text, is_excerpt });
            }
            StampKind::Field if origin == Origin::Us => self.receipt = Some(stamp.clone()),
            StampKind::Field | StampKind::File | StampKind::Note | StampKind::Comment | StampKind::Card => {}
        }
    }

    fn add_file(&mut self, stamp: &Stamp, origin: Origin, file: Attachment) {
        self.last_number = self.last_number.max(stamp.number);
        if stamp.kind == StampKind::Result {
            self.parts(stamp, origin).file.get_or_insert(file);
        } else if stamp.kind == StampKind::Comment {
            self.comment_files.insert(stamp.token.clone(), file);
        }
    }

    /// A field has no author, so it goes with the file that it names.
    fn add_excerpt_in_field(&mut self, stamp: &Stamp, text: &str) {
        let origin = if self.results.contains_key(&(false, stamp.number)) { Origin::Copied } else { Origin::Us };
        if !self.parts(stamp, origin).result.has_copy(text) {
            self.add(&stamp.excerpt(), origin, text.to_owned());
        }
    }
}

fn is_own_result(stamp: &Stamp, origin: Origin) -> bool {
    origin == Origin::Us && matches!(stamp.kind, StampKind::Result | StampKind::Excerpt | StampKind::Field)
}

impl Parts {
    /// `None` for a result that a person has emptied, which is as good as deleting it.
    async fn assemble(self, board: &dyn Board) -> Result<Option<EarlierResult>> {
        let Self { mut result, file } = self;
        if result.copies.iter().any(|copy| copy.text.trim().is_empty()) {
            return Ok(None);
        }
        if let Some(whole) = result.copies.iter().find(|copy| !copy.is_excerpt) {
            result.text = unfenced_json(&whole.text).filter(|code| is_json(code)).unwrap_or_else(|| whole.text.clone());
            return Ok(Some(result));
        }
        let Some(file) = file else {
            result.missing = Some("its attached file is gone".to_owned());
            return Ok(Some(result));
        };
        match board.download(&file, ATTACHED_TEXT_LIMIT).await {
            Ok(bytes) if bytes.is_empty() => result.missing = Some(format!("{} is empty", file.name)),
            Ok(bytes) => result.compare_with(&String::from_utf8_lossy(&bytes), board.rendering()),
            Err(error) if error.class == ErrorClass::Permanent => result.missing = Some(error.message),
            Err(error) => return Err(error),
        }
        Ok(Some(result))
    }
}
