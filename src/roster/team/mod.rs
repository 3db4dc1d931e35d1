//! Reads and edits TEAMAGENTS.md.

pub mod edit;
pub mod keys;
mod read;
#[cfg(test)]
mod tests;

pub use read::read;
