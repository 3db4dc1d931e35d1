//! Removes the workspaces that have gone unused, unless they hold work that exists nowhere else.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use kanbridge_connectors::CardId;
use kanbridge_core::model::ids::{BoardName, CardKey};
use kanbridge_core::model::workspace::WorkspaceId;

use super::attachments::FOLDER as ATTACHMENTS;
use super::locks::Lock;
use super::{Hook, HookContext, RECORD, Record, Workspace, blocking, board_dir};
use crate::config::Config;

/// The cards of this board whose workspaces no agent has used for `workspaces.keep`.
pub async fn unused(config: &Config, board: &BoardName) -> Vec<CardId> {
    let folder = board_dir(config, board);
    let keep = config.workspaces.keep();
    let records = blocking(move || Ok(unused_in(&folder, keep))).await.unwrap_or_default();
    let ids: BTreeSet<CardId> = records.into_iter().map(|record| record.card.id).collect();
    ids.into_iter().collect()
}

/// `already_logged` holds the cards whose reason for staying is in the log already.
pub async fn remove_unused(
    config: &Config,
    board: &BoardName,
    cards: Vec<CardId>,
    already_logged: &mut BTreeSet<CardKey>,
) {
    let cards = BTreeSet::from_iter(cards);
    let folder = board_dir(config, board);
    // An id that was reused has several workspaces.
    for record in unused_in(&folder, config.workspaces.keep()) {
        if !cards.contains(&record.card.id) {
            continue;
        }
        let key = CardKey { board: board.clone(), id: record.card.id };
        let workspace = Workspace::within(
            &folder,
            config,
            &key,
            WorkspaceId { suffix: record.suffix, repository: record.repository },
        );
        let Ok(_lock) = Lock::Use.on(&workspace.folder).try_write_owned() else { continue };
        // An agent may have used it meanwhile.
        if !is_old(&workspace.metadata_dir.join(RECORD), config.workspaces.keep()) {
            continue;
        }
        let (board, card) = (board.as_str(), key.id.as_str());
        match workspace.remove().await {
            Ok(()) => {
                tracing::info!(board, card, "its workspace is removed, because it was unused for `workspaces.keep`")
            }
            Err(why) if already_logged.insert(key.clone()) => {
                tracing::warn!(board, card, "its old workspace is kept: {why}")
            }
            Err(_) => {}
        }
    }
}

/// A folder without a record is not ours to remove.
fn unused_in(folder: &Path, keep: Duration) -> Vec<Record> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sides = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    let records = sides.map(|metadata_dir| metadata_dir.path().join(RECORD)).filter(|record| is_old(record, keep));
    records.filter_map(|record| serde_json::from_slice(&fs::read(record).ok()?).ok()).collect()
}

fn is_old(record: &Path, keep: Duration) -> bool {
    let used = record.metadata().and_then(|record| record.modified());
    used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused >= keep))
}

impl Workspace<'_> {
    /// Removes the workspace now, unless it is in use or holds work that is nowhere else.
    pub async fn remove_if_spare(&self) -> Result<(), String> {
        let _lock = Lock::Use.on(&self.folder).try_write_owned().map_err(|_| "an agent is using it")?;
        if self.metadata_dir.exists() { self.remove().await } else { Ok(()) }
    }

    async fn remove(&self) -> Result<(), String> {
        if self.folder.exists() && !self.is_unfinished() {
            self.repair_worktree().await;
            self.ensure_nothing_is_lost().await?;
            if self.settings.before_remove.is_some() {
                self.require(Hook::BeforeRemove, &HookContext::unattended())
                    .await
                    .map_err(|failure| failure.message)?;
                self.ensure_nothing_is_lost().await?;
            }
        }
        self.discard().await.map_err(|error| self.io_failure(error).message)?;
        tokio::fs::remove_dir_all(&self.metadata_dir).await.map_err(|error| self.io_failure(error).message)
    }

    /// Whether a new workspace on another machine would lack something that this one holds.
    pub async fn holds_work_of_its_own(&self) -> bool {
        if self.ensure_nothing_is_lost().await.is_err() {
            return true;
        }
        // Outside git, only `after_run` can have taken the files elsewhere.
        let mut files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        self.settings.after_run.is_none()
            && !self.folder.join(".git").exists()
            && files.any(|file| file.file_name() != ATTACHMENTS)
    }

    async fn ensure_nothing_is_lost(&self) -> Result<(), String> {
        let folder = self.folder.clone();
        for checkout in blocking(move || checkouts(folder)).await.map_err(|error| self.io_failure(error).message)? {
            self.ensure_pushed(&checkout).await?;
        }
        Ok(())
    }
}

/// Finds git checkouts at any depth, since a hook or an agent may have cloned a repository of its own.
fn checkouts(top: PathBuf) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut folders = vec![top];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name() == ".git" {
                found.push(folder.clone());
            } else if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(found)
}
