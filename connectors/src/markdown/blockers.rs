//! The cards that a card waits for, from lines such as `after: k3x9ab` and `Blocked by: rates - we need the figures`.

use std::collections::HashSet;

use super::document::{Document, Position};
use super::nested::{Meaning, Part};
use super::words::{self, Key};
use super::{placeholder, syntax};
use crate::{Blocker, CardId, fold_name};

const COLONS: [char; 2] = [':', '：'];
const SEPARATORS: [char; 9] = [',', '，', '、', ';', '；', '&', '+', '和', '与'];
const LEAD_INS: &str = "the task card ticket issue waiting wait for on needs 需要 需要先完成 先完成 等待 任务";
const REMARKS: [&str; 9] = [" - ", " -- ", "–", "—", ": ", "：", ". ", "。", " // "];

/// Which words of a value are taken for ids.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// Also a word that no card has as its id, so that a typo holds the card instead of letting it run early.
    AnyId,
    /// The line may well be about something else, as in `Dependencies: serde`.
    KnownIds,
}

pub fn read(document: &Document, title: &str, parts: &[Part<'_>]) -> Vec<Blocker> {
    let mut ids = in_title(document, title);
    ids.extend(in_nested_lines(document, parts));
    let lines = parts.iter().filter(|part| matches!(part.meaning, Meaning::Text)).map(|part| part.text);
    let other_fields = parts.iter().filter_map(|part| match &part.meaning {
        Meaning::Field { name, value, .. } if words::key(name) != Some(Key::After) => Some(value.as_str()),
        _ => None,
    });
    ids.extend([title].into_iter().chain(lines).chain(other_fields).flat_map(|text| in_phrase(document, text)));
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    let is_done = |position: Position| document.entry(position).is_closed() || document.lanes[position.lane].complete;
    let blocker = |id: CardId| {
        let finished = document.position(&id).map_or_else(|| document.is_archived(&id), is_done);
        Blocker { id, finished: finished.then_some(true) }
    };
    ids.into_iter().map(blocker).collect()
}

/// `Before and after: photos` is only a title, so here an id must be on the board.
fn in_title(document: &Document, title: &str) -> Vec<CardId> {
    let pieces: Vec<&str> = title.split(COLONS).filter(|piece| !piece.is_empty()).collect();
    let mut ids = Vec::new();
    let mut follows_before = false;
    for pair in pieces.windows(2) {
        let mut last_words = pair[0].rsplit(|c: char| c.is_whitespace() || "(（[".contains(c));
        let last = last_words.next().unwrap_or_default();
        let key = words::key(last).or_else(|| words::key(&[last_words.next()?, last].concat()));
        let is_answer = follows_before && fold_name(last) == "after";
        if matches!(key, Some(Key::After | Key::Needs)) && !is_answer {
            ids.extend(named(document, pair[1], Trust::KnownIds));
        }
        follows_before = key == Some(Key::Before);
    }
    ids
}

/// Reads `Depends on rates`, wherever in a line it stands. Here too an id must be on the board.
fn in_phrase(document: &Document, text: &str) -> Vec<CardId> {
    let lower = text.to_ascii_lowercase();
    let found = ["depends on", "blocked by"].into_iter().find_map(|phrase| lower.split_once(phrase));
    let Some((before, after)) = found else { return Vec::new() };
    let is_denied =
        ["not", "n't", "longer", "never", "was", "nothing", "un"].iter().any(|word| before.trim_end().ends_with(word));
    if is_denied || before.contains("~~") {
        return Vec::new();
    }
    let value = text[text.len() - after.len()..].trim_start_matches([':', '：', '*', ' ']);
    named(document, value.split(['|', '\n']).next().unwrap_or_default(), Trust::KnownIds)
}

fn in_nested_lines(document: &Document, parts: &[Part<'_>]) -> Vec<CardId> {
    let mut ids = Vec::new();
    // A `Before:` describes something, and waits for its `After:`.
    let mut awaits_answer = false;
    // The indent of a key without a value, whose ids are listed below it.
    let mut open_list = None;
    for part in parts.iter().filter(|part| !syntax::is_blank(part.text)) {
        let indent = syntax::indent(part.text);
        open_list = open_list.filter(|outer| indent > *outer);
        if let Some(item) = syntax::item(part.text).filter(|_| open_list.is_some()) {
            ids.extend(named(document, &part.text[item.text..], Trust::KnownIds));
            continue;
        }
        let Meaning::Field { name, value, .. } = &part.meaning else { continue };
        if words::is_before(name) {
            let is_answered = fold_name(value).contains("after") && value.contains(COLONS);
            // With an id, as in `before: launch`, it gives an order.
            awaits_answer = !is_answered && named(document, value, Trust::KnownIds).is_empty();
            continue;
        }
        if awaits_answer && fold_name(name) == "after" {
            awaits_answer = false;
            continue;
        }
        let trust = match words::key(name) {
            Some(Key::After) => Trust::AnyId,
            Some(Key::Needs) => Trust::KnownIds,
            _ => continue,
        };
        ids.extend(named(document, value, trust));
        if !value.contains(char::is_alphanumeric) {
            open_list = Some(indent);
        }
    }
    ids
}

/// The ids in a value. Each may have a remark after it.
fn named(document: &Document, value: &str, trust: Trust) -> Vec<CardId> {
    let is_known = |word: &str| document.position(&word.into()).is_some() || document.is_archived(&word.into());
    let value = without_parentheses(value).replace(" and ", ",").replace(" / ", ",");
    let mut ids = Vec::new();
    let mut is_in_remark = false;
    for piece in value.split(SEPARATORS).filter(|piece| piece.contains(char::is_alphanumeric)) {
        let remark = REMARKS.iter().filter_map(|mark| piece.find(mark)).min();
        let (word, rest) = first_word(without_lead_in(&piece[..remark.unwrap_or(piece.len())], is_known));
        let spellings = [word.to_owned(), word.to_lowercase(), word.to_uppercase()];
        let word = spellings.iter().find(|spelling| is_known(spelling)).map_or(word, String::as_str);
        let stands_alone = !rest.contains(char::is_alphanumeric);
        let says_none = stands_alone && placeholder::says_empty(word, false);
        if is_known(word) {
            ids.push(word.into());
            ids.extend(
                rest.split_whitespace().map(|more| first_word(more).0).take_while(|id| is_known(id)).map(CardId::from),
            );
        } else if says_none && ids.is_empty() {
            break;
        } else if trust == Trust::AnyId && !is_in_remark && !says_none && syntax::is_id(word) {
            ids.extend((stands_alone || words::starts_with_ticket(word)).then(|| word.into()));
        }
        // Further into a sentence, an id has to be marked as one.
        let marked =
            rest.split_whitespace().filter(|word| word.starts_with(['`', '#', '^'])).map(|word| first_word(word).0);
        ids.extend(marked.filter(|id| is_known(id)).map(CardId::from));
        is_in_remark |= remark.is_some() || !stands_alone;
    }
    ids
}

/// Drops words such as `waiting for`, if a card's id follows them.
fn without_lead_in(text: &str, is_known: impl Fn(&str) -> bool) -> &str {
    let mut rest = text.trim_start();
    while !is_known(&first_word(rest).0.to_lowercase()) {
        let Some((word, after)) = rest.split_once(' ') else { return text };
        if !LEAD_INS.split(' ').any(|lead_in| lead_in == fold_name(word)) {
            return text;
        }
        rest = after.trim_start();
    }
    rest
}

/// The run of an id's characters that a text begins with, after any markup, and the rest.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "[#^`*_\"'“「-".contains(c));
    let length = text.bytes().take_while(|b| b.is_ascii_alphanumeric() || *b == b'-').count();
    text.split_at(length)
}

/// Drops remarks in parentheses. Parentheses that open the value hold the value itself, as in `(none)`.
fn without_parentheses(value: &str) -> String {
    let mut depth = 0_usize;
    let mut kept = String::new();
    for c in value.trim_start_matches([' ', '*', '_', '(', '（']).chars() {
        match c {
            '(' | '（' => depth += 1,
            ')' | '）' => {
                depth = depth.saturating_sub(1);
                kept.push(' ');
            }
            _ if depth == 0 => kept.push(c),
            _ => {}
        }
    }
    kept
}
