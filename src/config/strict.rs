//! Config values into typed settings. The config crate's own way would take `true` for 1 and 2.5 for 3, and its
//! errors are sentences that repeat the value, which may be a secret.

use std::fmt::Display;

use config::{Value, ValueKind};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};

pub type Entry = (String, Value);

#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error("unknown key `{typed}`")]
    UnknownKey { typed: String, known: &'static [&'static str] },
    #[error("unknown choice `{typed}`")]
    UnknownChoice { typed: String, known: &'static [&'static str] },
    #[error("missing key `{0}`")]
    MissingKey(&'static str),
    #[error("{0}")]
    BadValue(String),
}

pub fn read<T: DeserializeOwned>(entries: impl IntoIterator<Item = Entry>) -> Result<T, Mistake> {
    T::deserialize(map(entries))
}

/// The keys that `T` takes beside `given`, as serde lists them when it meets one that it does not know.
pub fn keys<T: DeserializeOwned>(given: Option<Entry>) -> &'static [&'static str] {
    match read::<T>(given.into_iter().chain([(String::new(), Value::from(0))])) {
        Err(Mistake::UnknownKey { known, .. }) => known,
        _ => &[],
    }
}

fn map<'de>(
    entries: impl IntoIterator<Item = Entry>,
) -> MapDeserializer<'de, impl Iterator<Item = (String, Strict)>, Mistake> {
    MapDeserializer::new(entries.into_iter().map(|(key, value)| (key, Strict(value))))
}

impl de::Error for Mistake {
    fn custom<T: Display>(message: T) -> Self {
        Self::BadValue(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::BadValue(format!("write {}", in_plain_words(&expected.to_string())))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(typed: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownChoice { typed: typed.to_owned(), known }
    }

    fn unknown_field(typed: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey { typed: typed.to_owned(), known }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::MissingKey(key)
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a string" | "path string" | "variant identifier" | "string or map" => "text in quotes",
        "a boolean" => "true or false, without quotes",
        "a sequence" => r#"a list in brackets, such as ["one", "two"]"#,
        "a map" => r#"a table, such as { name = "value" }"#,
        "f32" | "f64" => "a number, without quotes",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0 up, without quotes",
        _ if expected.starts_with("a nonzero") => "a whole number from 1 up, without quotes",
        _ if expected.starts_with("enum ") => "text in quotes",
        _ => expected,
    }
}

struct Strict(Value);

impl IntoDeserializer<'_, Mistake> for Strict {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Strict {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.0.kind {
            ValueKind::Nil => visitor.visit_unit(),
            ValueKind::Boolean(value) => visitor.visit_bool(value),
            ValueKind::I64(value) => visitor.visit_i64(value),
            ValueKind::I128(value) => visitor.visit_i128(value),
            ValueKind::U64(value) => visitor.visit_u64(value),
            ValueKind::U128(value) => visitor.visit_u128(value),
            ValueKind::Float(value) => visitor.visit_f64(value),
            ValueKind::String(value) => visitor.visit_string(value),
            ValueKind::Table(entries) => visitor.visit_map(map(entries)),
            ValueKind::Array(items) => SeqDeserializer::new(items.into_iter().map(Strict)).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Mistake> {
        match self.0.kind {
            ValueKind::String(choice) => visitor.visit_enum(choice.into_deserializer()),
            ValueKind::Table(entries) => visitor.visit_enum(MapAccessDeserializer::new(map(entries))),
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}
