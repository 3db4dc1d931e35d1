//! Printing for all commands.

use std::io::{ErrorKind, Write};

use crate::logging::printable;

pub fn render<T: serde::Serialize>(value: &T, json: bool, plain: impl Fn(&T) -> String) -> serde_json::Result<String> {
    Ok(if json { serde_json::to_string_pretty(value)? + "\n" } else { plain(value) })
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

pub fn text(lines: Vec<String>) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}
