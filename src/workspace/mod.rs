//! The folder in which a card's agents work.

use std::path::PathBuf;

/// The `[workspaces]` table.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Unset, a folder in the user's data folder, outside any repository.
    pub dir: Option<PathBuf>,
}
