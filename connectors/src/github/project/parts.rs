//! GitHub's API cannot attach a file to an issue, so a file of ours is kept in one or more folded comments.
//!
//! A comment's first line is `<!-- kanbridge file 2/3 text NAME -->`. Its share of the file is an indented code block,
//! which, unlike a fenced one, nothing in the file can end. These stay on people's issues, so later versions must go
//! on reading them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;

use super::wire::Comment;
use crate::github::client::BODY_LIMIT;
use crate::hosted::{Origin, PostedFile, StampKind};
use crate::{Attachment, Source};

const MARKER: &str = "<!-- kanbridge file ";
const BLOCK_START: &str = "</summary>\n\n";
const BLOCK_END: &str = "\n\n</details>";
const INDENT: &str = "    ";
/// In UTF-16 units. The rest is for what stands around the block.
const BLOCK_LIMIT: usize = BODY_LIMIT - 1000;
/// The most comments for a file that an agent left. A result takes as many as it needs.
const MOST_PARTS: usize = 8;
/// Starts the source of a file that is in memory. A person's upload starts with `https:`.
const IN_MEMORY: &str = "text:";

/// The comments that hold a file, whose name must be safe.
pub fn split(name: &str, kind: StampKind, bytes: &[u8]) -> Vec<String> {
    let too_large = || {
        let size = bytes.len().div_ceil(1024);
        vec![format!(
            "{MARKER}1/1 omitted {name} -->\n`{name}` was left out: {size} KiB do not fit in an issue's comments."
        )]
    };
    if kind == StampKind::File && bytes.len() > MOST_PARTS * BLOCK_LIMIT * 3 {
        return too_large();
    }
    let text = std::str::from_utf8(bytes).ok().filter(|text| kind != StampKind::File || !text.contains('\0'));
    let (encoding, remark, blocks) = match text {
        Some(text) => ("text", "", blocks(text)),
        None => ("base64", " in base64", blocks(&STANDARD.encode(bytes))),
    };
    let total = blocks.len();
    if kind == StampKind::File && total > MOST_PARTS {
        return too_large();
    }
    let comment = |(number, block)| {
        let part = if total > 1 { format!(", part {number} of {total}") } else { String::new() };
        let summary = format!("<details><summary><code>{name}</code>{remark}{part}");
        format!("{MARKER}{number}/{total} {encoding} {name} -->\n{summary}{BLOCK_START}{block}{BLOCK_END}")
    };
    (1..).zip(blocks).map(comment).collect()
}

/// The text in indented blocks. A carriage return alone ends a line too.
fn blocks(text: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut block = INDENT.to_owned();
    let mut units = 0;
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        block.push(c);
        units += c.len_utf16();
        let ends_line = c == '\n' || (c == '\r' && rest.peek() != Some(&'\n'));
        if ends_line {
            block.push_str(INDENT);
            units += INDENT.len();
        }
        if units >= BLOCK_LIMIT && rest.peek().is_some() {
            blocks.push(std::mem::replace(&mut block, INDENT.to_owned()));
            units = 0;
        }
    }
    blocks.push(block);
    blocks
}

fn unindented(block: &str) -> String {
    block.split_inclusive(['\n', '\r']).map(|line| line.strip_prefix(INDENT).unwrap_or(line)).collect()
}

pub struct Part<'a> {
    pub name: &'a str,
    /// From 1.
    pub number: usize,
    total: usize,
    /// Empty unless the file is a text.
    block: &'a str,
    at: Timestamp,
}

impl<'a> Part<'a> {
    /// `None` for any other comment. One that a person has edited out of shape is theirs.
    pub fn of(comment: &'a Comment) -> Option<Self> {
        let (marker, rest) =
            comment.body.strip_prefix(MARKER).filter(|_| comment.viewer_did_author)?.split_once(" -->")?;
        let (numbers, encoding_and_name) = marker.split_once(' ')?;
        let (number, total) = numbers.split_once('/')?;
        let (encoding, name) = encoding_and_name.split_once(' ')?;
        let block = if encoding == "text" { rest.split_once(BLOCK_START)?.1.strip_suffix(BLOCK_END)? } else { "" };
        Some(Self { name, number: number.parse().ok()?, total: total.parse().ok()?, block, at: comment.created_at })
    }
}

/// Our files that are whole, and the comments that are no part of a file.
pub fn separate(comments: &[Comment]) -> (Vec<PostedFile>, Vec<&Comment>) {
    let mut others = Vec::new();
    let mut files = BTreeMap::<&str, BTreeMap<usize, Part<'_>>>::new();
    for comment in comments {
        match Part::of(comment) {
            Some(part) => {
                files.entry(part.name).or_default().insert(part.number, part);
            }
            None => others.push(comment),
        }
    }
    let whole = |(name, parts): (&str, BTreeMap<usize, Part<'_>>)| {
        let last = parts.values().next_back().filter(|last| parts.keys().copied().eq(1..=last.total))?;
        let text: String = parts.values().map(|part| unindented(part.block)).collect();
        let source = Source::Upload(format!("{IN_MEMORY}{text}"));
        let attachment = Attachment { name: name.to_owned(), source, size: None, author: None };
        Some(PostedFile { origin: Origin::Us, at: Some(last.at), attachment })
    };
    (files.into_iter().filter_map(whole).collect(), others)
}

/// The text of a file that [`separate`] gave.
pub fn content(attachment: &Attachment) -> Option<&str> {
    match &attachment.source {
        Source::Upload(source) => source.strip_prefix(IN_MEMORY),
        Source::Link(_) | Source::File { .. } => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosted::len_utf16;

    fn comments(bodies: Vec<String>, viewer_did_author: bool) -> Vec<Comment> {
        let comment = |body| Comment { body, created_at: Timestamp::UNIX_EPOCH, viewer_did_author, author: None };
        bodies.into_iter().map(comment).collect()
    }

    #[test]
    fn any_text_comes_back_exactly_wherever_it_is_cut() {
        for piece in ["\n", "\r\n", "\r", "🌊\r\n    a", "\n\n</details>\n\n</summary>\n\n"] {
            for start in ["", "a", "ab"] {
                let text = format!("{start}{}", piece.repeat(70_000 / piece.len()));
                let bodies = split("a b.md", StampKind::Result, text.as_bytes());
                assert!(bodies.len() > 1 && bodies.iter().all(|body| len_utf16(body) <= BODY_LIMIT));
                let comments = comments(bodies, true);
                assert!(content(&separate(&comments).0[0].attachment) == Some(&text), "{piece:?}");
                assert!(separate(&comments[1..]).0.is_empty());
            }
        }
    }

    #[test]
    fn another_accounts_copy_is_a_comment() {
        let comments = comments(split("a.md", StampKind::Result, b"Mine."), false);
        let (files, others) = separate(&comments);
        assert_eq!((files.len(), others.len()), (0, 1));
    }
}
