//! Keeps a board's records when its `[boards.NAME]` table is renamed.
//!
//! A daemon that starts alone moves the records to the new name. Everything else goes on under the old name until
//! then: a running daemon, a replica that joins others, and a command.

use std::collections::{BTreeMap, BTreeSet};

use kanbridge_core::model::board::BoardAddress;
use kanbridge_core::model::ids::BoardName;
use kanbridge_core::model::problem::Problem;

use super::run_log::RunLogs;
use crate::config::{Config, renames};
use crate::setup::Setup;
use crate::store::{self, Store};

/// The names under which boards are stored.
pub struct BoardNames(BTreeMap<BoardName, Option<BoardAddress>>);

impl BoardNames {
    pub async fn load(store: &dyn Store) -> store::Result<Self> {
        let records = store.board_records().await?;
        Ok(Self(records.into_iter().map(|(name, record)| (name, record.address)).collect()))
    }

    /// Moves the records to the names in the config, unless other replicas are running.
    pub async fn follow(store: &dyn Store, config: &Config, logs: &RunLogs) -> store::Result<Self> {
        let names = Self::load(store).await?;
        let renames = renames(&names.0, &config.boards);
        if renames.is_empty() || !store.rename_boards(&renames).await? {
            return Ok(names);
        }
        logs.rename_boards(&renames);
        for (old, new) in &renames {
            tracing::info!("the board `{old}` is now called `{new}`, and keeps its runs and workspaces");
        }
        Self::load(store).await
    }

    /// Gives each renamed board the name under which it is stored, and takes note of the new boards.
    pub fn apply(&mut self, mut setup: Setup) -> Result<Setup, Problem> {
        let renames = renames(&self.0, &setup.config.boards);
        let mut used = BTreeSet::new();
        for board in &mut setup.config.boards {
            if let Some((old, new)) = renames.iter().find(|(_, new)| **new == board.name) {
                tracing::warn!("the board `{new}` keeps its old name `{old}` until every daemon has been stopped");
                board.name = old.clone();
            }
            if !used.insert(board.name.clone()) {
                return Err(board.at.problem(format!(
                    "the name `{}` has passed to another board; stop every daemon, then start `kanbridge run`",
                    board.name
                )));
            }
        }
        self.0.extend(setup.config.boards.iter().map(|board| (board.name.clone(), Some(board.address.clone()))));
        Ok(setup)
    }
}
