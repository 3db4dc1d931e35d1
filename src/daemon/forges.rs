//! The forges that are open. One stays open between polls, since it remembers what has not changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use kanbridge_connectors::forge::{Address, Forge};
use kanbridge_connectors::{Environment, Error, Result};
use kanbridge_core::model::ids::BoardName;

use crate::config::Config;
use crate::workspace::Repository;

type Open = BTreeMap<(BoardName, Address), Arc<dyn Forge>>;

#[derive(Clone, Default)]
pub struct Forges(Arc<Mutex<Open>>);

impl Forges {
    /// The forge that the remote of one of a board's repositories is on now.
    pub async fn get(&self, config: &Config, board: &BoardName, label: Option<&str>) -> Result<Arc<dyn Forge>> {
        let gone = || Error::permanent("the pull request's repository is no longer in the config");
        let board = config.boards.iter().find(|known| known.name == *board).ok_or_else(gone)?;
        let settings = &board.forge.as_ref().ok_or_else(gone)?.settings;
        let workspace = board.workspace_for(label).ok_or_else(gone)?;
        let repository = Repository::open(config, workspace, Some(settings)).await;
        let repository = repository.map_err(|failure| Error::permanent(failure.message))?.ok_or_else(gone)?;
        let address = repository.forge.ok_or_else(|| {
            Error::permanent(format!("the remote of {} is on no known forge; set `forge`", repository.path.display()))
        })?;
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (board.name.clone(), address);
        if let Some(forge) = open.get(&key) {
            return Ok(forge.clone());
        }
        let forge = key.1.open(settings, Arc::new(Environment))?;
        open.insert(key, forge.clone());
        Ok(forge)
    }
}
