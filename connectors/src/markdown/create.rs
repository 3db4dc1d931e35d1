//! Adds a card. Its id follows from the token, so it is added once however often it is asked for.

use super::blocks::Kind;
use super::document::Document;
use super::entry::{AT, Entry, signed_words};
use super::syntax::{self, escape};
use super::{identity, words};
use crate::{Error, NewCard, Result};

/// Returns false if the card is there already.
pub fn add(document: &mut Document, new: &NewCard) -> Result<bool> {
    let id = identity::of_token(&new.token);
    if document.position(&id).is_some() || document.is_archived(&id) {
        return Ok(false);
    }
    let missing = || Error::permanent(format!("the board no longer has the column `{}`; add it again", new.column));
    let lane = document.lane(&new.column).ok_or_else(missing)?;
    if let Some(other) = new.blockers.iter().chain(&new.parent).find(|other| !syntax::is_id(other.as_str())) {
        return Err(Error::permanent(format!("{:?} is not the id of a card", other.as_str())));
    }

    // One list item among cards that are headings would change how the whole file is read.
    let heading_card = document.cards().find(|(_, entry)| entry.is_heading());
    let heading = heading_card.and_then(|(_, entry)| syntax::heading(entry.text()));
    let (kind, marker, margin) = match heading {
        Some((level, _)) => (Kind::Heading(level), "#".repeat(level), ""),
        None => (Kind::Item { checkbox: true }, "- [ ]".to_owned(), if document.obsidian { "\t" } else { "  " }),
    };
    let ending = syntax::line_ending(&document.lanes[lane].lead);
    let mut entry = Entry::new(format!("{marker} {}{ending}", title(&new.title)).into(), kind);
    entry = entry.with_id(&id).reassigned(None, new.assignee.as_deref());

    let body = || new.body.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_plain = body().all(is_plain);
    let after = new.blockers.iter().map(|blocker| format!("after: {blocker}"));
    let links = after.chain(new.parent.iter().map(|parent| format!("part of: {parent}")));
    if is_plain {
        for line in body() {
            entry = entry.with_line(line, document.obsidian);
        }
    }
    for line in links {
        entry = entry.with_line(&line, document.obsidian);
    }
    if !is_plain {
        let end = entry.below().len();
        entry = entry.with_below(end..end, &fenced(&new.body, margin, ending));
    }
    document.add(lane, entry);
    Ok(true)
}

/// The title, escaped so that it names no assignee.
fn title(text: &str) -> String {
    let mut title = escape(text);
    let signs: Vec<_> = signed_words(&title, AT).map(|(at, _)| at.start).collect();
    for at in signs.into_iter().rev() {
        title.insert(at, '\\');
    }
    title
}

/// Whether the line means nothing to the board as a nested item.
fn is_plain(line: &str) -> bool {
    let is_key =
        line.split_once([':', '：']).is_some_and(|(name, _)| words::key(name).is_some() || words::is_before(name));
    line.starts_with(char::is_alphabetic) && escape(line) == line && !is_key
}

/// Puts the text in a fence that it cannot close, so that none of it is read as part of the board.
fn fenced(text: &str, margin: &str, ending: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let text = text.trim().replace("\r\n", "\n");
    let lines = [fence.as_str()].into_iter().chain(text.split(['\n', '\r'])).chain([fence.as_str()]);
    lines.map(|line| format!("{margin}{line}{ending}")).collect()
}
