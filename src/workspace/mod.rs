//! The folder in which a card's agents work.

mod attachments;
mod base;
mod catch_up;
mod check;
mod checkout;
mod commit_messages;
mod create;
mod git;
mod hooks;
mod kept_answer;
pub mod leftovers;
mod locks;
mod publish;
mod repository;
mod retention;
mod root;
mod worktree;

use std::path::{Path, PathBuf};
use std::{fs, io};

use kanbridge_connectors::CardId;
use kanbridge_connectors::tasks;
use kanbridge_core::model::attempt::{Failure, FailureClass};
use kanbridge_core::model::ids::{CardKey, digest};
use kanbridge_core::model::workspace::WorkspaceId;
use serde::{Deserialize, Serialize};

pub use attachments::Staging;
pub use catch_up::{catch_up, unresolved_files};
pub use check::{check, stray_roster};
pub use hooks::{Hook, HookContext};
pub use kept_answer::KeptAnswer;
pub use publish::publish;
pub use repository::Repository;
pub use retention::{remove_unused, unused};
pub use root::{claim_root, root};

use crate::config::{BoardConfig, Config, WorkspaceConfig, folder_ending};
use crate::private::{self, save};
use crate::process::limits::lacks_files;
use git::Git;
use root::{board_dir, board_folder, prepare_board_folder};

/// This file names the card, and is rewritten at each use. The number is the version of its format.
const RECORD: &str = "card.1.json";

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    card: CardKey,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    suffix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repository: Option<String>,
}

pub struct Workspace<'a> {
    pub folder: PathBuf,
    pub settings: WorkspaceConfig,
    /// Holds our own files about the workspace. It is beside the workspace, out of the agents' and git's way.
    metadata_dir: PathBuf,
    card: CardKey,
    id: WorkspaceId,
    board: Option<&'a BoardConfig>,
    config: &'a Config,
    is_scratch: bool,
}

impl<'a> Workspace<'a> {
    /// Without a suffix, it is the workspace that the id had last. A state that was lost no longer knows the suffix.
    pub fn of(config: &'a Config, card: &CardKey, id: &WorkspaceId) -> Self {
        let dir = board_dir(config, &card.board);
        let suffix = id.suffix.clone().or_else(|| fs::read_to_string(suffix_file(&dir, &card.id)).ok());
        Self::within(&dir, config, card, WorkspaceId { suffix, ..id.clone() })
    }

    /// For a run that must leave no trace: the repository gets no branch, and `after_run` publishes nothing.
    pub fn scratch(dir: &Path, config: &'a Config, card: &CardKey, id: &WorkspaceId) -> Self {
        let id = WorkspaceId { suffix: None, ..id.clone() };
        let mut workspace = Self { is_scratch: true, ..Self::within(dir, config, card, id) };
        workspace.settings.after_run = None;
        workspace
    }

    fn within(dir: &Path, config: &'a Config, card: &CardKey, id: WorkspaceId) -> Self {
        let ending = id.repository.as_deref().map(folder_ending).unwrap_or_default();
        let name = with_suffix(folder_name(&card.id), id.suffix.as_deref()) + &ending;
        let board = config.boards.iter().find(|board| board.name == card.board);
        Self {
            folder: dir.join(&name),
            settings: board
                .and_then(|board| board.workspace_for(id.repository.as_deref()))
                .cloned()
                .unwrap_or_default(),
            metadata_dir: dir.join(format!(".{name}")),
            card: card.clone(),
            id,
            board,
            config,
            is_scratch: false,
        }
    }

    pub fn suffix(&self) -> Option<&str> {
        self.id.suffix.as_deref()
    }

    fn git(&self) -> Git<'_> {
        Git::new(self.config, &self.settings)
    }

    /// `None` if the workspace is a plain folder.
    pub async fn repository(&self) -> Result<Option<Repository<'_>>, Failure> {
        let forge = self.board.and_then(|board| board.forge.as_ref()).map(|forge| &forge.settings);
        Repository::open(self.config, &self.settings, forge).await
    }

    fn has_pull_requests(&self) -> bool {
        self.board.is_some_and(|board| board.forge.is_some())
    }

    /// Restarts the workspace's retention period.
    pub fn mark_used(&self) -> io::Result<()> {
        match self.folder.parent() {
            Some(scratch) if self.is_scratch => private::create_dir(scratch)?,
            _ => prepare_board_folder(self.config, &self.card.board)?,
        }
        if let Some(suffix) = &self.id.suffix
            && let Some(dir) = self.folder.parent()
            && !self.metadata_dir.exists()
        {
            save(&suffix_file(dir, &self.card.id), suffix.as_bytes())?;
        }
        fs::create_dir_all(&self.metadata_dir)?;
        let WorkspaceId { suffix, repository } = self.id.clone();
        let record = Record { card: self.card.clone(), suffix, repository };
        fs::write(self.metadata_dir.join(RECORD), serde_json::to_vec(&record)?)
    }

    /// The same for all daemons that share the folder of workspaces, and different for all others.
    pub fn disk_id(&self) -> io::Result<String> {
        root::id(&root(self.config))
    }

    fn io_failure(&self, error: io::Error) -> Failure {
        let message = format!("the workspace {} cannot be used: {error}; see `workspaces.dir`", self.folder.display());
        Failure::new(if lacks_files(&error) { FailureClass::Wait(None) } else { FailureClass::Transient }, message)
    }
}

/// A card's id where that is safe as a name on any file system, and otherwise a digest of it.
pub fn folder_name(id: &CardId) -> String {
    let id = id.as_str();
    let plain = (1..=64).contains(&id.len()) && id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if plain { id.to_owned() } else { format!("_{}", digest(id)) }
}

/// Neither a folder's name nor a card's key has a dot of its own, so this is no other card's name.
fn with_suffix(name: String, suffix: Option<&str>) -> String {
    match suffix {
        Some(suffix) => format!("{name}.{suffix}"),
        None => name,
    }
}

/// Holds the suffix of the id's latest workspace. Like the branches, it is never removed.
fn suffix_file(board_dir: &Path, id: &CardId) -> PathBuf {
    board_dir.join(format!(".{}.latest", folder_name(id)))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tasks::spawn_blocking(work).await?
}
