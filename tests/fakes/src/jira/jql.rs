//! As much of JQL as boards and the connector use. Anything else is refused.

use std::iter::Peekable;
use std::vec::IntoIter;

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::state::{BRIDGE, Issue, State};
use super::views::{ZONE, project};

const FIELDS: [&str; 9] =
    ["project", "status", "id", "labels", "creator", "sprint", "fixversion", "updated", "created"];

enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    /// No value stands for `is EMPTY`.
    OneOf(String, Vec<String>),
    Not(Box<Condition>),
    Since(String, Timestamp),
}

pub(super) struct Query {
    condition: Condition,
    /// Each field, and whether it descends.
    order: Vec<(String, bool)>,
}

type Words = Peekable<IntoIter<String>>;

/// A quoted word keeps its opening quote.
fn words(mut text: &str) -> Result<Words, String> {
    let mut words = Vec::new();
    while let Some(first) = text.trim_start().chars().next() {
        text = text.trim_start();
        let end = match first {
            '"' => text[1..].find('"').ok_or("The quoted string has not been completed.")? + 2,
            '(' | ')' | ',' | '=' => 1,
            '>' | '!' if text[1..].starts_with('=') => 2,
            _ => text.find(|c: char| c.is_whitespace() || "(),=>!\"".contains(c)).unwrap_or(text.len()).max(1),
        };
        words.push(text[..end - usize::from(first == '"')].to_lowercase());
        text = &text[end..];
    }
    Ok(words.into_iter().peekable())
}

fn takes(words: &mut Words, word: &str) -> bool {
    words.next_if_eq(word).is_some()
}

fn expect(words: &mut Words, word: &str) -> Result<(), String> {
    if takes(words, word) { Ok(()) } else { Err(format!("Error in the JQL Query: Expecting '{word}'.")) }
}

fn separated<T>(words: &mut Words, by: &str, item: fn(&mut Words) -> Result<T, String>) -> Result<Vec<T>, String> {
    let mut items = vec![item(words)?];
    while takes(words, by) {
        items.push(item(words)?);
    }
    Ok(items)
}

fn any(words: &mut Words) -> Result<Condition, String> {
    separated(words, "or", |words| separated(words, "and", clause).map(Condition::All)).map(Condition::Any)
}

/// A function stands as its name.
fn value(words: &mut Words) -> Result<String, String> {
    let word = words.next().ok_or("Error in the JQL Query: Expecting a value.")?;
    if takes(words, "(") {
        expect(words, ")")?;
    }
    Ok(word.trim_start_matches('"').to_owned())
}

fn clause(words: &mut Words) -> Result<Condition, String> {
    if takes(words, "(") {
        let inner = any(words)?;
        return expect(words, ")").map(|()| inner);
    }
    let field = words.next().unwrap_or_default();
    if !FIELDS.contains(&field.as_str()) {
        return Err(format!("Field '{field}' does not exist or you do not have permission to view it."));
    }
    match words.next().unwrap_or_default().as_str() {
        ">=" => Ok(Condition::Since(field, date(&words.next().unwrap_or_default())?)),
        "!=" => Ok(Condition::Not(Box::new(Condition::OneOf(field, vec![value(words)?])))),
        "is" => expect(words, "empty").map(|()| Condition::OneOf(field, Vec::new())),
        "in" if takes(words, "(") => {
            let values = separated(words, ",", value)?;
            expect(words, ")").map(|()| Condition::OneOf(field, values))
        }
        "=" | "in" => Ok(Condition::OneOf(field, vec![value(words)?])),
        other => Err(format!("Error in the JQL Query: The operator '{other}' is not supported.")),
    }
}

/// Text is read in the account's zone, and ISO 8601 not at all.
fn date(word: &str) -> Result<Timestamp, String> {
    let time = match word.strip_prefix('"') {
        Some(text) => DateTime::strptime("%Y-%m-%d %H:%M", text).and_then(|time| ZONE.to_timestamp(time)).ok(),
        None => word.parse().ok().and_then(|millis| Timestamp::from_millisecond(millis).ok()),
    };
    time.ok_or_else(|| format!("Date value '{word}' is invalid."))
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        let words = &mut words(text)?;
        if words.peek().is_none_or(|word| word == "order") {
            return Err("Unbounded JQL queries are not allowed here.".into());
        }
        let (condition, mut order) = (any(words)?, Vec::new());
        if takes(words, "order") {
            expect(words, "by")?;
            order = separated(words, ",", |words| Ok((value(words)?, !takes(words, "asc") && takes(words, "desc"))))?;
        }
        match words.next() {
            Some(word) => Err(format!("Error in the JQL Query: Expecting either 'OR' or 'AND' but got '{word}'.")),
            None => Ok(Self { condition, order }),
        }
    }

    pub fn run<'a>(&self, state: &'a State) -> Vec<&'a Issue> {
        let mut found = Vec::from_iter(state.issues.iter().filter(|issue| self.condition.holds(state, issue)));
        found.sort_by_cached_key(|issue| {
            let key = |(field, descends): &(String, bool)| {
                let key = if field == "updated" { issue.updated.as_millisecond() } else { issue.id.cast_signed() };
                if *descends { -key } else { key }
            };
            Vec::from_iter(self.order.iter().map(key))
        });
        found
    }
}

impl Condition {
    fn holds(&self, state: &State, issue: &Issue) -> bool {
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.holds(state, issue)),
            Self::All(parts) => parts.iter().all(|part| part.holds(state, issue)),
            Self::Not(inner) => !inner.holds(state, issue),
            Self::Since(field, since) => *since <= if field == "created" { issue.created } else { issue.updated },
            Self::OneOf(field, wanted) => {
                let held: Vec<String> = match field.as_str() {
                    "project" => ["id", "key", "name"].map(|it| project(issue.project)[it].to_string()).into(),
                    "status" => vec![issue.status.to_string(), state.status(issue.status).name.clone()],
                    "id" => vec![issue.id.to_string()],
                    "labels" => issue.labels(),
                    "creator" if issue.creator == BRIDGE => vec!["currentUser".into()],
                    "sprint" if issue.in_sprint => vec!["openSprints".into()],
                    _ => Vec::new(),
                };
                held.iter().any(|it| wanted.contains(&it.trim_matches('"').to_lowercase()))
                    || held.is_empty() && wanted.is_empty()
            }
        }
    }
}
