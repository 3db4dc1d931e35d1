//! The config's tables, each of which knows the lines of its keys. The config crate loads the values, and toml's
//! spans say where they are.

use std::path::Path;

use config::{FileFormat, Source};
use kanbridge_core::model::problem::{Located, Location, Problem, suggest};
use serde::de::DeserializeOwned;
use toml::Value;
use toml::de::{DeTable, DeValue};

use super::syntax;
pub use super::values::KIND;
use super::values::{self, Entry, Mistake};

pub struct Document<'a> {
    file: &'a Path,
    line_starts: Vec<usize>,
    spans: DeTable<'a>,
    values: toml::Table,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a Path, text: &'a str) -> Result<Self, Problem> {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(index, _)| index + 1)).collect();
        let mut document = Self { file, line_starts, spans: DeTable::new(), values: toml::Table::new() };
        let spans = DeTable::parse(text).map_err(|error| {
            let at = document.at(error.span().map(|span| span.start));
            let line = at.line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            at.problem(syntax::explain(error.message(), line))
        })?;
        document.spans = spans.into_inner();
        document.values = config::File::from_str(text, FileFormat::Toml)
            .collect()
            .and_then(|values| config::Value::from(values).try_deserialize())
            .map_err(|error| document.at(None).problem(format!("a number is out of range ({error}); lower it")))?;
        Ok(document)
    }

    pub fn root(&self) -> Table<'_> {
        Table::new(self, String::new(), self.at(None), self.values.clone(), Some(&self.spans))
    }

    fn at(&self, offset: Option<usize>) -> Location {
        let line = offset.map(|offset| self.line_starts.partition_point(|start| *start <= offset));
        Location { file: self.file.to_owned(), line }
    }
}

/// The keys of one table that have not been read yet.
pub struct Table<'a> {
    document: &'a Document<'a>,
    /// Such as `boards.blog`.
    name: String,
    pub at: Location,
    /// In file order.
    entries: Vec<Entry>,
    spans: Option<&'a DeTable<'a>>,
    /// The keys that have been asked for so far. A mistyped key may have meant one of them.
    asked: Vec<String>,
}

impl<'a> Table<'a> {
    fn new(
        document: &'a Document<'a>,
        name: String,
        at: Location,
        values: toml::Table,
        spans: Option<&'a DeTable<'a>>,
    ) -> Self {
        let mut table = Self { document, name, at, entries: Vec::new(), spans, asked: Vec::new() };
        let mut entries: Vec<Entry> = values.into_iter().collect();
        entries.sort_by_cached_key(|(key, _)| table.offset(key));
        table.entries = entries;
        table
    }

    fn offset(&self, key: &str) -> Option<usize> {
        self.spans?.get_key_value(key).map(|(key, _)| key.span().start)
    }

    /// The place of `key`, or of the table if it has no such key.
    pub fn at(&self, key: &str) -> Location {
        self.offset(key).map_or_else(|| self.at.clone(), |offset| self.document.at(Some(offset)))
    }

    pub fn locate<T>(&self, key: &str, value: T) -> Located<T> {
        Located { value, at: self.at(key) }
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.spans?.get(key)?.get_ref().as_str()
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(known, _)| known == key)
    }

    pub fn set_default(&mut self, key: &str, text: &str) {
        if !self.has(key) {
            self.entries.push((key.to_owned(), text.into()));
        }
    }

    /// Takes out the table under `key`, which is empty if the file has none.
    pub fn table(&mut self, key: &'static str) -> Result<Self, Problem> {
        let value = self.remove(key).unwrap_or_else(|| toml::Table::new().into());
        self.child(key, value)
    }

    /// The remaining keys, each of which must be a table.
    pub fn into_tables(mut self) -> Result<Vec<(String, Self)>, Problem> {
        let entries = std::mem::take(&mut self.entries);
        let named = |(name, value): Entry| match value {
            Value::Table(_) => self.child(&name, value).map(|table| (name, table)),
            _ => Err(self.at(&name).problem(format!(
                "`{name}` is not a table; give each one a heading with a name of your own, as in [{}.main]",
                self.name
            ))),
        };
        entries.into_iter().map(named).collect()
    }

    /// Takes out the tables headed `[[key]]`.
    pub fn list(&mut self, key: &'static str) -> Result<Vec<Self>, Problem> {
        let name = self.path(key);
        let Some(value) = self.remove(key) else { return Ok(Vec::new()) };
        let not_a_list = || self.at(key).problem(format!("`{key}` is a list of tables; head each one [[{name}]]"));
        let spans = self.spans.and_then(|spans| spans.get(key)?.get_ref().as_array());
        let (Value::Array(items), Some(spans)) = (value, spans) else { return Err(not_a_list()) };
        let mut tables = Vec::new();
        for (item, span) in items.into_iter().zip(spans.iter()) {
            let Value::Table(values) = item else { return Err(not_a_list()) };
            let at = self.document.at(Some(span.span().start));
            tables.push(Self::new(self.document, name.clone(), at, values, span.get_ref().as_table()));
        }
        Ok(tables)
    }

    /// Takes out the keys that are fields of `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, Problem> {
        let keys = values::known_keys::<T>(None);
        let own: Vec<Entry> = self.entries.extract_if(.., |(key, _)| keys.contains(key)).collect();
        self.asked.extend(keys);
        self.read(&own)
    }

    /// Reads all remaining keys. One that `T` does not have is a mistake.
    pub fn rest<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.read(&self.entries)
    }

    /// Every text at any depth whose key ends in `suffix`, except within the tables called `except`.
    pub fn texts_ending(&self, suffix: &str, except: &str) -> Vec<Located<(&'a str, &'a str)>> {
        let mut found = Vec::new();
        let mut tables: Vec<&'a DeTable<'a>> = self.spans.into_iter().collect();
        while let Some(table) = tables.pop() {
            for (key, value) in table {
                let name: &str = key.get_ref();
                match value.get_ref() {
                    DeValue::String(text) if name.ends_with(suffix) => {
                        found.push(Located { value: (name, &**text), at: self.document.at(Some(key.span().start)) });
                    }
                    DeValue::Table(inner) if name != except => tables.push(inner),
                    DeValue::Array(items) => tables.extend(items.iter().filter_map(|item| item.get_ref().as_table())),
                    _ => {}
                }
            }
        }
        found.sort_by_key(|text| text.at.line);
        found
    }

    fn remove(&mut self, key: &'static str) -> Option<Value> {
        self.asked.push(key.to_owned());
        self.entries.extract_if(.., |(known, _)| known == key).next().map(|(_, value)| value)
    }

    fn path(&self, key: &str) -> String {
        let key = toml_key(key);
        if self.name.is_empty() { key } else { format!("{}.{key}", self.name) }
    }

    fn child(&self, key: &str, value: Value) -> Result<Self, Problem> {
        let name = self.path(key);
        let at = self.at(key);
        let Value::Table(values) = value else {
            return Err(at.problem(format!("`{key}` is a table; put its keys under the heading [{name}]")));
        };
        let spans = self.spans.and_then(|spans| spans.get(key)?.get_ref().as_table());
        Ok(Self::new(self.document, name, at, values, spans))
    }

    fn read<T: DeserializeOwned>(&self, entries: &[Entry]) -> Result<T, Problem> {
        values::read(entries).map_err(|error| self.explain(error, values::known_kinds::<T>))
    }

    fn explain(&self, values::Error { mut path, mistake }: values::Error, known_kinds: fn() -> Vec<String>) -> Problem {
        let place = if self.name.is_empty() { "at the top level".to_owned() } else { format!("in [{}]", self.name) };
        let subject = match path.first() {
            Some(key) => format!("`{key}` {place}"),
            None => format!("[{}]", self.name),
        };
        let message = match mistake {
            Mistake::UnknownKey { typed, known } if path.first().is_some_and(|key| *key != typed) => {
                let message = format!("{subject} has no key `{typed}`; {}", suggest_among(&typed, &known));
                path.push(typed);
                message
            }
            Mistake::UnknownKey { typed, known } => {
                format!("there is no key `{typed}` {place}; {}", self.remedy_for_unknown_key(&typed, known))
            }
            Mistake::UnknownChoice { typed, known } => {
                format!("{subject} cannot be `{typed}`; {}", suggest_among(&typed, &known))
            }
            Mistake::MissingKey(key) if key == KIND => {
                format!("{subject} needs a `kind`; {}", suggest_among("", &known_kinds()))
            }
            Mistake::MissingKey(key) => format!("{subject} needs the key `{key}`; add it"),
            Mistake::BadValue { remedy } => format!("{subject} is not valid: {remedy}"),
        };
        self.at_path(&path).problem(message)
    }

    /// The place of the deepest key of `path` that the file has.
    fn at_path(&self, path: &[String]) -> Location {
        let mut at = self.at.clone();
        let mut table = self.spans;
        for key in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(key.as_str())) else { break };
            at = self.document.at(Some(key.span().start));
            table = value.get_ref().as_table();
        }
        at
    }

    fn remedy_for_unknown_key(&self, typed: &str, mut known: Vec<String>) -> String {
        known.extend(self.asked.iter().cloned());
        if known.contains(&format!("{typed}_env")) {
            return format!(
                "keep the secret in an environment variable, and give that variable's name as `{typed}_env`"
            );
        }
        // In a table, `agents` is more likely a typo for a key such as `agent`.
        let is_top_level = typed != "agents" && super::load::top_level_keys().iter().any(|key| key == typed);
        if is_top_level && !self.name.is_empty() {
            return "move it to the top of the file, above the first [table]".to_owned();
        }
        suggest_among(typed, &known)
    }
}

fn suggest_among(typed: &str, known: &[String]) -> String {
    suggest(typed, known.iter().map(String::as_str))
}

/// A key as it is typed in a heading, with quotes only if it needs them.
pub fn toml_key(key: &str) -> String {
    let bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if bare { key.to_owned() } else { toml::Value::from(key).to_string() }
}
