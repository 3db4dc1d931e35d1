//! A cursor as versioned JSON: `{"v":1,…}`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Cursor;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    position: T,
}

/// `position` is a struct with named fields. The result fits `Poll::cursor`.
pub fn write_cursor<T: Serialize>(version: u32, position: &T) -> Option<Cursor> {
    serde_json::to_string(&Versioned { v: version, position }).ok().map(Cursor::from)
}

/// A cursor of another version or shape counts as none.
pub fn read_cursor<T: DeserializeOwned>(version: u32, cursor: Option<&Cursor>) -> Option<T> {
    let stored: Versioned<T> = serde_json::from_str(cursor?.as_str()).ok()?;
    (stored.v == version).then_some(stored.position)
}
