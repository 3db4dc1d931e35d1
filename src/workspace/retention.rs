//! Removes the workspaces that have lain unused, unless they hold work that is nowhere else.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use super::locks::Lock;
use super::{Hook, RECORD, Shell, Workspace, blocking, root};
use crate::config::Config;
use crate::engine::record::CardKey;
use crate::engine::view::{CardState, CardStatus};

/// `cards` tells which still have work ahead. `told` holds those whose reason for staying is in the log already.
pub async fn remove_old(config: &Config, cards: &[CardStatus], told: &mut BTreeSet<CardKey>) {
    let rests = |card: &&CardStatus| {
        matches!(card.state, CardState::Done | CardState::Failed | CardState::Cancelled | CardState::Skipped)
    };
    let busy: BTreeSet<_> = cards.iter().filter(|card| !rests(card)).map(|card| (&card.board, &card.id)).collect();
    let folders: Vec<PathBuf> = config.boards.iter().map(|board| root(config).join(board.name.as_str())).collect();
    let recorded = blocking(move || Ok(recorded(&folders))).await.unwrap_or_default();
    for key in recorded.into_iter().filter(|key| !busy.contains(&(&key.board, &key.id))) {
        let (workspace, board, card) = (Workspace::of(config, &key), key.board.as_str(), key.id.as_str());
        let Ok(_alone) = Lock::Use.on(&workspace.folder).try_write_owned() else { continue };
        if !workspace.is_old() {
            continue;
        }
        match workspace.remove().await {
            Ok(()) => tracing::info!(board, card, "its workspace is removed, being unused for `workspaces.keep`"),
            Err(why) if told.insert(key.clone()) => tracing::warn!(board, card, "its old workspace is kept: {why}"),
            Err(_) => {}
        }
    }
}

/// A folder without a record is not ours to remove.
fn recorded(folders: &[PathBuf]) -> Vec<CardKey> {
    let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let sides = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    sides.filter_map(|side| serde_json::from_slice(&fs::read(side.path().join(RECORD)).ok()?).ok()).collect()
}

impl Workspace<'_> {
    fn is_old(&self) -> bool {
        let used = self.side.join(RECORD).metadata().and_then(|record| record.modified());
        used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused >= self.config.workspaces.keep()))
    }

    async fn remove(&self) -> Result<(), String> {
        if self.folder.exists() && !self.is_unfinished() {
            self.ensure_nothing_is_lost().await?;
            if self.recipe.before_remove.is_some() {
                self.require(Hook::BeforeRemove, &Shell::unattended()).await.map_err(|failure| failure.message)?;
                self.ensure_nothing_is_lost().await?;
            }
        }
        self.discard().await.map_err(|error| self.fault(error).message)?;
        tokio::fs::remove_dir_all(&self.side).await.map_err(|error| self.fault(error).message)
    }

    async fn ensure_nothing_is_lost(&self) -> Result<(), String> {
        let folder = self.folder.clone();
        for checkout in blocking(move || checkouts(folder)).await.map_err(|error| self.fault(error).message)? {
            self.ensure_pushed(&checkout).await?;
        }
        Ok(())
    }
}

/// At any depth, since a hook or an agent may have cloned a repository of its own.
fn checkouts(top: PathBuf) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![top]);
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
