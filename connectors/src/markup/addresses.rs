//! Web addresses in running text.

use std::ops::Range;

use url::Url;

/// In order, and none inside another.
pub fn addresses(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut end = 0;
    for (start, _) in text.match_indices("http") {
        let Some(scheme) = ["https://", "http://"].into_iter().find(|it| text[start..].starts_with(it)) else {
            continue;
        };
        if start < end || text[..start].ends_with(|c: char| c.is_ascii_alphanumeric()) {
            continue;
        }
        let host = start + scheme.len();
        end = host + after_scheme(&text[host..]).len();
        if Url::parse(&text[start..end]).is_ok() {
            found.push(start..end);
        }
    }
    found
}

/// All of the text in pieces, each with whether it is an address.
pub fn split_at_addresses(text: &str) -> Vec<(&str, bool)> {
    let mut pieces = Vec::new();
    let mut copied = 0;
    for address in addresses(text) {
        pieces.push((&text[copied..address.start], false));
        copied = address.end;
        pieces.push((&text[address], true));
    }
    pieces.push((&text[copied..], false));
    pieces.retain(|(piece, _)| !piece.is_empty());
    pieces
}

/// The start of `text` that belongs to the address.
fn after_scheme(text: &str) -> &str {
    let (mut in_path, mut in_query) = (false, false);
    let mut open_brackets = 0usize;
    let mut previous = '/';
    let mut end = text.len();
    for (at, c) in text.char_indices() {
        let belongs = match c {
            '(' => in_path,
            '[' => in_query,
            ')' | ']' => open_brackets > 0,
            '*' => !text[at..].starts_with("**"),
            _ if c.is_ascii() => c.is_ascii_graphic() && !"<>\"`|\\".contains(c),
            // Chinese follows an address without a space, so it is a part of one only where it starts a word.
            _ => c.is_alphanumeric() && in_path && (c < '\u{2e80}' || !previous.is_ascii_alphanumeric()),
        };
        if !belongs {
            end = at;
            break;
        }
        match c {
            '(' | '[' => open_brackets += 1,
            ')' | ']' => open_brackets -= 1,
            '/' | '#' => in_path = true,
            '?' => (in_path, in_query) = (true, true),
            _ => {}
        }
        previous = c;
    }
    text[..end].trim_end_matches(['.', ',', ':', ';', '!', '?', '\'', '*', '_', '~', '(', '['])
}
