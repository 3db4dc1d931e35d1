//! Finds the JSON in an answer that has fences or prose around it.

use std::cmp::Reverse;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::{Deserializer, Value};

/// Bounds the work on an answer full of brackets.
const MOST_STARTS: usize = 1000;
/// Each bracket that is never closed costs a pass over the rest of the answer.
const MOST_UNCLOSED: usize = 20;

pub struct Candidate<'a> {
    pub text: &'a str,
    pub value: Value,
}

/// What could be meant as the answer, the likeliest first. Never a part of a value that is broken or cut short.
pub fn candidates(answer: &str) -> Result<Vec<Candidate<'_>>, String> {
    let answer = answer.trim_start_matches('\u{feff}');
    if let Ok(whole) = parse(answer) {
        return Ok(vec![whole]);
    }
    let mut pieces = fenced(answer);
    if pieces.is_empty() {
        pieces = bracketed(answer).into_iter().map(|range| &answer[range]).collect();
    }
    // Of two that are alike in length, the later is the correction.
    pieces.reverse();
    pieces.sort_by_key(|piece| Reverse(piece.len()));
    let mut parsed = pieces.into_iter().map(parse);
    match parsed.next() {
        Some(Ok(likeliest)) => Ok([likeliest].into_iter().chain(parsed.flatten()).collect()),
        Some(Err(error)) => Err(format!("the answer is not valid JSON: {error}")),
        None => Err("the answer holds no JSON".to_owned()),
    }
}

/// The JSON that an answer most likely means, with or without a contract.
pub fn json_in(answer: &str) -> Result<Value, String> {
    Ok(candidates(answer)?.into_iter().next().map(|likeliest| likeliest.value).unwrap_or_default())
}

/// The prose before and after what [`json_in`] reads, without the fence around that.
pub fn around_json(answer: &str) -> (&str, &str) {
    let answer = answer.trim_start_matches('\u{feff}');
    let likeliest = candidates(answer).ok().and_then(|found| found.into_iter().next());
    let Some((before, after)) = likeliest.and_then(|json| answer.rsplit_once(json.text)) else { return (answer, "") };
    let (before, after) = (before.trim(), after.trim());
    let opening = before.rfind("```").or(before.rfind("~~~")).filter(|at| !before[*at..].contains('\n'));
    match opening {
        Some(at) if after.is_empty() || after.starts_with(['`', '~']) => {
            (before[..at].trim_end_matches(['`', '~']).trim_end(), after.trim_start_matches(['`', '~']).trim_start())
        }
        _ => (before, after),
    }
}

fn parse(text: &str) -> serde_json::Result<Candidate<'_>> {
    let text = text.trim();
    Ok(Candidate { text, value: serde_json::from_str(text)? })
}

/// What the fences hold that are marked as JSON, or are unmarked and begin like it.
fn fenced(answer: &str) -> Vec<&str> {
    let blocks = Parser::new(answer).into_offset_iter().filter_map(|(event, range)| {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { return None };
        let inside = answer[range].split_once('\n')?.1.trim_end().trim_end_matches(['`', '~']).trim();
        let is_json =
            language.to_lowercase().starts_with("json") || language.is_empty() && inside.starts_with(['{', '[']);
        is_json.then_some(inside)
    });
    blocks.collect()
}

/// The outermost objects, and the arrays that stand on lines of their own: within a line, `[1]` is a footnote.
fn bracketed(answer: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut from = 0;
    let mut unclosed = 0;
    for _ in 0..MOST_STARTS {
        let Some(start) = answer[from..].find(['{', '[']).map(|offset| from + offset) else { break };
        let rest = &answer[start..];
        let inside = rest[1..].trim_start();
        let before = answer[..start].trim_end_matches([' ', '\t']);
        let opens_line = before.is_empty() || before.ends_with('\n');
        let mut values = Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
        let is_whole = values.next().is_some_and(|value| value.is_ok());
        from = start + if is_whole { values.byte_offset() } else { extent(rest) };
        let after = answer[from..].trim_start_matches([' ', '\t', '\r']);
        let closes_line = after.is_empty() || after.starts_with('\n');
        let is_meant = match rest.starts_with('{') {
            true => inside.starts_with('"') || opens_line && closes_line,
            false => {
                inside.starts_with(['{', '"'])
                    || opens_line && closes_line
                    || closes_line && answer[..start].trim_end().ends_with([':', '：'])
            }
        };
        if is_meant {
            found.push(start..from);
        } else if !is_whole && from == answer.len() && !opens_line {
            // A bracket in the prose that is never closed.
            from = start + 1;
            unclosed += 1;
            if unclosed == MOST_UNCLOSED {
                break;
            }
        }
    }
    found
}

/// The length up to the bracket that closes the first one, or of all the text.
fn extent(text: &str) -> usize {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            b'{' | b'[' if !quoted => depth += 1,
            b'}' | b']' if !quoted && depth == 1 => return index + 1,
            b'}' | b']' if !quoted => depth -= 1,
            _ => {}
        }
    }
    text.len()
}
