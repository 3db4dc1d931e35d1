//! Turns config values into typed settings, and says what is wrong where they do not fit.
//!
//! The values go through `toml::Value`, because the config crate's own conversion would take `true` for 1 and 2.5
//! for 3.

use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_path_to_error::Segment;
use toml::Value;

/// The key that says which variant of a settings enum a table is.
pub const KIND: &str = "kind";

pub type Entry = (String, Value);

#[derive(Debug)]
pub struct Error {
    /// The keys that lead to the mistake. Empty if it is about the table as a whole.
    pub path: Vec<String>,
    pub mistake: Mistake,
}

/// No variant holds a wrong value, other than a choice, since the value may be a pasted secret.
#[derive(Debug, PartialEq)]
pub enum Mistake {
    UnknownKey { typed: String, known: Vec<String> },
    UnknownChoice { typed: String, known: Vec<String> },
    MissingKey(String),
    BadValue { remedy: String },
}

pub fn read<T: DeserializeOwned>(entries: &[Entry]) -> Result<T, Error> {
    let mut error = match deserialize(entries.to_vec()) {
        Ok(settings) => return Ok(settings),
        Err(error) => error,
    };
    if error.path.is_empty() {
        error.path.extend(key_at_fault::<T>(entries, &error.mistake));
    }
    Err(error)
}

/// The keys that `T` takes, as serde lists them when it meets an unknown one. An enum needs its `kind`.
pub fn known_keys<T: DeserializeOwned>(kind: Option<&str>) -> Vec<String> {
    let kind = kind.map(|kind| (KIND.to_owned(), Value::from(kind)));
    let unknown = (String::new(), Value::from(0));
    match deserialize::<T>(kind.into_iter().chain([unknown]).collect()) {
        Err(Error { mistake: Mistake::UnknownKey { known, .. }, .. }) => known,
        _ => Vec::new(),
    }
}

/// The values that `T` takes for `kind`.
pub fn known_kinds<T: DeserializeOwned>() -> Vec<String> {
    match deserialize::<T>(vec![(KIND.to_owned(), Value::from(""))]) {
        Err(Error { mistake: Mistake::UnknownChoice { known, .. }, .. }) => known,
        _ => Vec::new(),
    }
}

fn deserialize<T: DeserializeOwned>(entries: Vec<Entry>) -> Result<T, Error> {
    let table = MapDeserializer::<_, toml::de::Error>::new(entries.into_iter());
    serde_path_to_error::deserialize(table).map_err(|error| {
        let keys = error.path().iter().map_while(|segment| match segment {
            Segment::Map { key } => Some(key.clone()),
            _ => None,
        });
        Error { path: keys.collect(), mistake: Mistake::from_serde(error.inner().message()) }
    })
}

/// serde buffers a table until it has found its `kind`, and that loses the path. So each key is read alone with the
/// kind, until one gives the same mistake.
fn key_at_fault<T: DeserializeOwned>(entries: &[Entry], mistake: &Mistake) -> Option<String> {
    let kind = entries.iter().find(|(key, _)| key == KIND)?;
    let gives_mistake = |entries: Vec<Entry>| deserialize::<T>(entries).is_err_and(|error| error.mistake == *mistake);
    if gives_mistake(vec![kind.clone()]) {
        return None;
    }
    // Only a nested table can lack a key.
    let is_missing_key = matches!(mistake, Mistake::MissingKey(_));
    let mut suspects = entries.iter().filter(|(key, value)| key != KIND && (value.is_table() || !is_missing_key));
    suspects.find(|&entry| gives_mistake(vec![kind.clone(), entry.clone()])).map(|(key, _)| key.clone())
}

impl Mistake {
    /// toml keeps only the sentence of an error. These are the standard ones, from `serde::de::Error`.
    fn from_serde(message: &str) -> Self {
        if let Some((typed, known)) = message.strip_prefix("unknown field `").and_then(typed_and_known) {
            return Self::UnknownKey { typed, known };
        }
        if let Some((typed, known)) = message.strip_prefix("unknown variant `").and_then(typed_and_known) {
            return Self::UnknownChoice { typed, known };
        }
        if let Some(key) = message.strip_prefix("missing field `") {
            return Self::MissingKey(key.trim_end_matches('`').to_owned());
        }
        if (message.starts_with("invalid type: ") || message.starts_with("invalid value: "))
            && let Some((_value, expected)) = message.rsplit_once(", expected ")
        {
            return Self::BadValue { remedy: format!("write {}", in_plain_words(expected)) };
        }
        Self::BadValue { remedy: message.to_owned() }
    }
}

/// Splits the rest of a sentence such as "unknown field `a`, expected `b` or `c`".
fn typed_and_known(rest: &str) -> Option<(String, Vec<String>)> {
    let (typed, list) = rest.rsplit_once("`, expected ").or_else(|| rest.rsplit_once("`, there are no "))?;
    let known = list.split('`').skip(1).step_by(2).map(str::to_owned).collect();
    Some((typed.to_owned(), known))
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a string" | "path string" | "variant identifier" | "string only" => "text in quotes",
        "a boolean" => "true or false, without quotes",
        "a sequence" => r#"a list in brackets, such as ["one", "two"]"#,
        "a map" => r#"a table, such as { name = "value" }"#,
        "f32" | "f64" => "a number, without quotes",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0 up, without quotes",
        _ if expected.starts_with("a nonzero") => "a whole number from 1 up, without quotes",
        _ => expected,
    }
}
