//! The folder in which a card's agents work.

mod settings;

use std::path::PathBuf;

use kanbridge_connectors::CardId;

use crate::config::Config;
use crate::engine::digest;
use crate::engine::record::CardKey;

pub use settings::{Recipe, Settings};

/// Outside any repository by default, where agent CLIs cannot pick up the roster as their instructions.
pub fn folder(config: &Config, card: &CardKey) -> PathBuf {
    let root = config.workspaces.dir.clone().unwrap_or_else(|| {
        let set = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let data = set.or_else(|| Some(std::env::home_dir()?.join(".local/share"))).unwrap_or_else(std::env::temp_dir);
        data.join("kanbridge/workspaces").join(digest(&config.state_dir.to_string_lossy()))
    });
    root.join(card.board.as_str()).join(folder_name(&card.id))
}

/// A card's id where that is safe as a name on any file system, and otherwise a digest of it.
pub fn folder_name(id: &CardId) -> String {
    let id = id.as_str();
    let plain = (1..=64).contains(&id.len()) && id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if plain { id.to_owned() } else { format!("_{}", digest(id)) }
}
