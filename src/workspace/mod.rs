//! The folder in which a card's agents work.

mod attachments;
mod check;
mod git;
mod hooks;
mod kept_answer;
mod locks;
mod making;
mod retention;
mod settings;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kanbridge_connectors::CardId;

pub use check::{check, stray_roster};
pub use hooks::{Hook, Shell};
pub use retention::remove_old;
pub use settings::{Recipe, Settings};

use crate::config::Config;
use crate::engine::digest;
use crate::engine::record::CardKey;
use crate::executors::{Failure, FailureClass};

/// Names the card, and is written anew at each use. The number is the version of its format.
const RECORD: &str = "card.1.json";

pub struct Workspace<'a> {
    pub folder: PathBuf,
    pub recipe: Recipe,
    /// Our own files about it. They lie beside it, out of the agents' and git's way.
    side: PathBuf,
    card: CardKey,
    config: &'a Config,
    is_scratch: bool,
}

impl<'a> Workspace<'a> {
    pub fn of(config: &'a Config, card: &CardKey) -> Self {
        Self::within(&root(config).join(card.board.as_str()), config, card)
    }

    /// For a run that must leave no trace: the repository gets no branch, and `after_run` publishes nothing.
    pub fn scratch(dir: &Path, config: &'a Config, card: &CardKey) -> Self {
        let mut workspace = Self { is_scratch: true, ..Self::within(dir, config, card) };
        workspace.recipe.after_run = None;
        workspace
    }

    fn within(dir: &Path, config: &'a Config, card: &CardKey) -> Self {
        let (name, board) = (folder_name(&card.id), config.boards.iter().find(|board| board.name == card.board));
        Self {
            folder: dir.join(&name),
            recipe: board.map(|board| board.workspace.clone()).unwrap_or_default(),
            side: dir.join(format!(".{name}")),
            card: card.clone(),
            config,
            is_scratch: false,
        }
    }

    /// Starts its time of retention afresh.
    pub fn mark_used(&self) -> io::Result<()> {
        fs::create_dir_all(&self.side)?;
        fs::write(self.side.join(RECORD), serde_json::to_vec(&self.card)?)
    }

    fn fault(&self, error: io::Error) -> Failure {
        let message = format!("the workspace {} cannot be used: {error}; see `workspaces.dir`", self.folder.display());
        Failure::new(FailureClass::Passing, message)
    }
}

/// Outside any repository by default, where agent CLIs cannot pick up the roster as their instructions.
fn root(config: &Config) -> PathBuf {
    config.workspaces.dir.clone().unwrap_or_else(|| {
        let set = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let data = set.or_else(|| Some(std::env::home_dir()?.join(".local/share"))).unwrap_or_else(std::env::temp_dir);
        data.join("kanbridge/workspaces").join(digest(&config.state_dir.to_string_lossy()))
    })
}

/// A card's id where that is safe as a name on any file system, and otherwise a digest of it.
pub fn folder_name(id: &CardId) -> String {
    let id = id.as_str();
    let plain = (1..=64).contains(&id.len()) && id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if plain { id.to_owned() } else { format!("_{}", digest(id)) }
}

/// Whole or not at all, and lasting.
fn save(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    File::open(dir)?.sync_all()
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
