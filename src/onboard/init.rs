//! Writing starter files.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use kanbridge_core::model::problem::Location;
use url::Url;

use super::pasted::{self, quoted};
use super::templates::Template;
use crate::config::{self, Config, executor_called};
use crate::roster;

const ROSTER: &str = "AGENTS.md";
/// Where the roster goes when AGENTS.md is taken by a repository's instructions.
const OTHER_ROSTER: &str = "ROSTER.md";
const BOARD: &str = "kanban.md";

pub struct Request<'a> {
    pub dir: &'a Path,
    pub template: Template,
    pub executor: Option<&'a str>,
    /// A board to use in place of the template's.
    pub url: Option<&'a Url>,
    pub api_url: Option<&'a Url>,
}

pub struct Outcome {
    pub written: Vec<PathBuf>,
    /// The files that already existed.
    pub kept: Vec<PathBuf>,
    /// The pasted board's table, if it was not written because a config already exists.
    pub unwritten_board: Option<String>,
    pub has_executor: bool,
}

pub async fn init(request: &Request<'_>) -> anyhow::Result<Outcome> {
    let Request { dir, template, .. } = *request;
    let config_file = dir.join(config::FILE_NAME);
    let had_config = config_file.symlink_metadata().is_ok();
    let roster_is_taken = dir.join(ROSTER).exists()
        && roster::load(&dir.join(ROSTER)).is_ok_and(|roster| roster.with_prompts().next().is_none());
    let roster = if roster_is_taken && !had_config { OTHER_ROSTER } else { ROSTER };
    let board = match request.url {
        Some(url) => Some(pasted::board_table(url, request.api_url).await?),
        None => None,
    };

    let mut files = Vec::new();
    for (name, text) in template.files {
        match *name {
            config::FILE_NAME => files.push((*name, config_text(text, roster, board.as_deref(), request.executor)?)),
            ROSTER => files.push((roster, (*text).to_owned())),
            BOARD if board.is_some() => {}
            _ => files.push((name, (*text).to_owned())),
        }
    }
    let mut written = Vec::new();
    let mut kept = Vec::new();
    for (name, text) in files {
        let file = dir.join(name);
        let is_new = write_new(&file, &text).with_context(|| format!("cannot write {}", file.display()))?;
        if is_new {
            written.push(file);
        } else {
            kept.push(file);
        }
    }
    let has_executor = Config::load(Some(&config_file)).is_ok_and(|config| config.default_executor.is_some());
    let unwritten_board = if had_config { board } else { None };
    Ok(Outcome { written, kept, unwritten_board, has_executor })
}

fn config_text(template: &str, roster: &str, board: Option<&str>, executor: Option<&str>) -> anyhow::Result<String> {
    // The program that is running may not be on the PATH.
    let program = quoted(&std::env::current_exe()?.to_string_lossy());
    let mut text = template.replace(r#"["kanbridge","#, &format!("[{program},"));
    if let Some(board) = board {
        // The board's table comes last in a template, and the comment above it goes with it.
        let start = text.find("\n[boards.").and_then(|table| text[..=table].rfind("\n\n"));
        let (general, of_board) = text.split_at(start.unwrap_or(text.len()));
        let pull_requests = pull_requests_table(of_board, board).unwrap_or_default();
        text = format!("{general}\n\n{board}{pull_requests}");
    }
    if roster != ROSTER {
        text = format!("agents = {}\n\n{text}", quoted(roster));
    }
    if let Some(name) = executor {
        let executors = Config::parse(Path::new(config::FILE_NAME), &text)?.executors;
        let name = executor_called(&executors, name, &Location { file: "--executor".into(), line: None })?;
        let set = |line: &str| {
            if line.trim_start_matches("# ").starts_with("default_executor =") {
                return format!("default_executor = {}\n", quoted(name.as_str()));
            }
            format!("{line}\n")
        };
        text = text.lines().map(set).collect();
    }
    Ok(text)
}

/// A template's `pull_requests` table, which comes last, for the board whose table starts `board`.
fn pull_requests_table(template: &str, board: &str) -> Option<String> {
    let (_, keys) = template.split_once(".pull_requests]")?;
    let heading = board.lines().next()?.strip_suffix(']')?;
    Some(format!("\n{heading}.pull_requests]{keys}"))
}

/// Returns false, and writes nothing, if the path already exists.
fn write_new(file: &Path, text: &str) -> std::io::Result<bool> {
    std::fs::create_dir_all(file.parent().unwrap_or(file))?;
    match std::fs::File::create_new(file) {
        Ok(mut new) => new.write_all(text.as_bytes()).map(|()| true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}
