//! Testing each board with a scratch card. The fields here are the JSON that `check --live` prints. It is meant for
//! bug reports, so it names nothing from the config or the board.

use std::time::Duration;

use anyhow::Context;
use kanbridge_connectors::live::{self, Failure, Patience, Stop};
use kanbridge_connectors::{Column, ColumnId, Error};
use kanbridge_core::model::routing::{Routing, is_routed};
use serde::Serialize;

use crate::config::{BoardConfig, Config};
use crate::daemon::{Signals, StateDir};
use crate::private;
use crate::setup::{Setup, Source, open_board};

/// In the state folder.
const ERRORS_FILE: &str = "live-check-errors.txt";

#[derive(Serialize)]
pub struct Report {
    /// True if no step failed.
    pub ok: bool,
    pub version: &'static str,
    pub system: &'static str,
    pub boards: Vec<BoardReport>,
    /// The name of the file in the state folder that has the boards' errors in full, if there were any.
    pub errors_file: Option<&'static str>,
}

#[derive(Serialize)]
pub struct BoardReport {
    /// Its place among the config's boards, from 1.
    pub number: usize,
    pub kind: &'static str,
    #[serde(flatten)]
    pub report: live::Report,
}

/// Tests the board with this name, or else each in turn. `on_interrupt` is told the scratch card's title.
pub async fn check(source: &Source, only: Option<&str>, on_interrupt: fn(&str)) -> anyhow::Result<Report> {
    let setup =
        Setup::load(source).ok().context("the config or the roster has an error; `kanbridge check` shows it")?;
    let is_wanted = |board: &BoardConfig| only.is_none_or(|name| board.name.as_str() == name);
    anyhow::ensure!(setup.config.boards.iter().any(is_wanted), "there is no such board; `kanbridge check` lists them");
    // A running daemon keeps its clones of git boards in the state folder.
    let scratch = tempfile::tempdir()?;
    let config = Config { state_dir: scratch.path().to_owned(), ..setup.config.clone() };

    let title = live::scratch_title();
    let stop = Stop::default();
    let mut signals = Signals::new()?;
    let interrupts = async {
        signals.next().await;
        stop.request();
        on_interrupt(&title);
        signals.next().await;
    };
    let steps = async {
        let mut boards = Vec::new();
        for (number, board) in (1..).zip(&config.boards).filter(|(_, board)| is_wanted(board)) {
            let free = |columns| free_columns(&setup, board, columns);
            let report = match open_board(&config, board) {
                Ok(opened) => live::run(&*opened, &title, free, Patience::default(), stop.clone()).await,
                Err(problem) => cannot_open(Error::board(problem.to_string())),
            };
            boards.push(BoardReport { number, kind: board.settings.kind(), report });
        }
        boards
    };
    let boards = tokio::select! {
        boards = steps => boards,
        () = interrupts => anyhow::bail!("stopped; if a board has the card \"{title}\", delete it"),
    };
    Ok(Report {
        ok: boards.iter().all(|board| board.report.has_passed()),
        version: env!("CARGO_PKG_VERSION"),
        system: std::env::consts::OS,
        errors_file: save_errors(&setup.config, &boards),
        boards,
    })
}

fn cannot_open(error: Error) -> live::Report {
    let mut report = live::Report::default();
    report.record("open the board", Duration::ZERO, Some(&Failure::Call("open", error)));
    report
}

/// The columns in which a card starts nothing, tells nobody and takes no other card's place. A route for one assignee
/// rules its column out too, since a board may assign new cards by itself.
fn free_columns(setup: &Setup, board: &BoardConfig, columns: Vec<Column>) -> Vec<ColumnId> {
    let routing = Routing::new(&board.rules, &setup.roster, columns);
    let tracked = routing.tracked_columns();
    let is_free =
        |column: &&Column| !tracked.contains(&column.id) && !is_routed(&board.rules, &setup.roster, column, None);
    let mut free: Vec<&Column> = routing.columns.iter().filter(is_free).collect();
    free.sort_by_key(|column| !routing.takes_cards(column));
    free.into_iter().map(|column| column.id.clone()).collect()
}

/// `None` if there are none, or if the state folder cannot be written to.
fn save_errors(config: &Config, boards: &[BoardReport]) -> Option<&'static str> {
    let mut text = String::new();
    for board in boards {
        for step in &board.report.steps {
            if let Some(error) = &step.private_error {
                text += &format!("board {}, {}: {error}\n", board.number, step.name);
            }
        }
    }
    let file = config.state_dir.join(ERRORS_FILE);
    if text.is_empty() {
        let _ = std::fs::remove_file(file);
        return None;
    }
    if !config.state_dir.exists() {
        // This makes the folder as a daemon would: private, and hidden from git.
        StateDir(config.state_dir.clone()).try_lock().ok()?;
    }
    private::save(&file, text.as_bytes()).ok()?;
    Some(ERRORS_FILE)
}
