//! The boards and executors of a set-up, opened, and the task that reloads them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kanbridge_connectors::Board;
use kanbridge_connectors::forge::Forge;
use kanbridge_connectors::tasks;
use kanbridge_core::model::ids::{BoardName, CardKey, ExecutorName};
use kanbridge_core::model::problem::{Location, Problem};
use kanbridge_core::model::settings::Settings;
use kanbridge_core::model::workspace::WorkspaceId;
use tokio::sync::watch;

use super::board_names::BoardNames;
use super::events::{Events, Update};
use super::forges::Forges;
use super::inbox::{Inbox, Message};
use super::setup_files::SetupFiles;
use crate::config::{BoardConfig, Config};
use crate::executors::Runner;
use crate::setup::{Setup, Source, open_board};
use crate::workspace::Workspace;

/// Looking at the files sees a change in any of them, however it was made.
const RELOAD_EVERY: Duration = Duration::from_millis(400);
/// A file that is being saved can be empty, and so valid. A change counts once it has lasted this long.
const SAVE_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Connections {
    pub setup: Arc<Setup>,
    pub boards: BTreeMap<BoardName, Arc<dyn Board>>,
    pub runners: BTreeMap<ExecutorName, Arc<Runner>>,
    forges: Forges,
    /// If it is set, workspaces are temporary ones in this folder.
    scratch: Option<PathBuf>,
}

impl Connections {
    /// A board whose own settings are unchanged stays open, with all that it remembers.
    pub fn open(setup: Setup, before: Option<&Self>) -> Result<Self, Problem> {
        let mut boards = BTreeMap::new();
        for config in &setup.config.boards {
            let board = match before.and_then(|before| before.unchanged_board(config)) {
                Some(board) => board,
                None => open_board(&setup.config, config)?,
            };
            boards.insert(config.name.clone(), board);
        }
        let runners = Runner::all(&setup.config);
        Ok(Self { boards, runners, setup: Arc::new(setup), forges: Forges::default(), scratch: None })
    }

    fn unchanged_board(&self, new: &BoardConfig) -> Option<Arc<dyn Board>> {
        let old = self.setup.config.boards.iter().find(|old| old.name == new.name)?;
        if old.settings != new.settings || old.rules.mapped_fields() != new.rules.mapped_fields() {
            return None;
        }
        self.boards.get(&new.name).cloned()
    }

    /// A copy in which these boards are opened again.
    pub fn reopened(&self, names: &[BoardName]) -> Self {
        let mut copy = self.clone();
        for config in self.setup.config.boards.iter().filter(|board| names.contains(&board.name)) {
            if let Ok(board) = open_board(&self.setup.config, config) {
                copy.boards.insert(config.name.clone(), board);
            }
        }
        copy
    }

    /// A copy that has only this board, and whose workspaces leave no trace outside `folder`.
    pub fn in_scratch_folder(&self, folder: PathBuf, name: BoardName, board: Arc<dyn Board>) -> Self {
        Self { boards: BTreeMap::from([(name, board)]), scratch: Some(folder), ..self.clone() }
    }

    pub fn workspace(&self, card: &CardKey, id: &WorkspaceId) -> Workspace<'_> {
        match &self.scratch {
            Some(folder) => Workspace::scratch(folder, &self.setup.config, card, id),
            None => Workspace::of(&self.setup.config, card, id),
        }
    }

    /// `repository` is the label of one of the board's repositories.
    pub async fn forge(
        &self,
        board: &BoardName,
        repository: Option<&str>,
    ) -> kanbridge_connectors::Result<Arc<dyn Forge>> {
        self.forges.get(&self.setup.config, board, repository).await
    }

    /// The settings for an engine that works only on the boards that `has` accepts.
    pub fn settings_for(&self, has: impl Fn(&BoardName) -> bool) -> Arc<Settings> {
        let capabilities_of =
            |name: &BoardName| if has(name) { Some(self.boards.get(name)?.capabilities()) } else { None };
        let mut settings = self.setup.for_engine(capabilities_of);
        settings.limits.concurrency = crate::process::limits::room_for_runs(settings.limits.concurrency);
        Arc::new(settings)
    }
}

/// Follows the config and the roster. While they are broken, `problem` says why and the last good ones stay.
pub async fn reload(
    source: Source,
    in_use: watch::Receiver<Arc<Connections>>,
    inbox: Inbox,
    mut names: BoardNames,
    problem: watch::Sender<Option<String>>,
    events: Events,
) {
    let load = async || {
        let source = source.clone();
        let load = move || {
            let began = SystemTime::now();
            let loaded = Setup::load(&source);
            let files = loaded.as_ref().ok().map(|setup| SetupFiles::of(setup, began));
            (Some(loaded), files)
        };
        tasks::spawn_blocking(load).await.unwrap_or_default()
    };
    let mut seen = Some(Ok(Setup::clone(&in_use.borrow().setup)));
    // Those of `seen`. A broken set-up does not tell which files it needs, so it is read each time.
    let mut seen_files: Option<SetupFiles> = None;
    loop {
        tokio::time::sleep(RELOAD_EVERY).await;
        if seen_files.as_ref().is_some_and(|files| !files.may_have_changed()) {
            continue;
        }
        seen_files = None;
        let (loaded, files) = load().await;
        if loaded == seen {
            seen_files = files;
            continue;
        }
        tokio::time::sleep(SAVE_DELAY).await;
        if load().await.0 != loaded {
            continue;
        }
        seen = loaded.clone();
        let Some(loaded) = loaded else { continue };
        let connections = in_use.borrow().clone();
        let opened = loaded.and_then(|setup| {
            let setup = names.apply(refuse_an_emptied_roster(setup, &connections.setup)?)?;
            Connections::open(keep_what_needs_a_restart(setup, &connections.setup.config), Some(&connections))
        });
        match opened {
            Ok(opened) => {
                problem.send_replace(None);
                inbox.send(Message::Reloaded(Arc::new(opened))).await;
            }
            Err(broken) => {
                let message = format!("{broken}. The last good config and roster stay in use");
                tracing::warn!("{message}");
                problem.send_replace(Some(message));
                events.publish_locally(Update::All);
            }
        }
    }
}

/// With no agent, no column would route itself, and cards would stop with no reason to show.
fn refuse_an_emptied_roster(setup: Setup, running: &Setup) -> Result<Setup, Problem> {
    if setup.roster.agents.is_empty() && !running.roster.agents.is_empty() {
        return Err(Location { file: setup.config.agents, line: None }.problem("there is no agent here any more"));
    }
    Ok(setup)
}

fn keep_what_needs_a_restart(mut setup: Setup, running: &Config) -> Setup {
    let new = &mut setup.config;
    if new.state_dir != running.state_dir
        || new.database_url_env != running.database_url_env
        || new.server != running.server
    {
        tracing::warn!("changes to `state_dir`, `database_url_env` and `[server]` take effect at the next start");
        new.state_dir = running.state_dir.clone();
        new.database_url_env = running.database_url_env.clone();
        new.server = running.server.clone();
        // Agents must not get the URL that is still in use.
        new.secrets.extend(running.database_url_env.clone());
    }
    setup
}
