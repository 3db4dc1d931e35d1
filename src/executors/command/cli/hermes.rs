//! `hermes chat`, for a machine with no gateway.

use std::io;

use super::tools::Access::{Edit, Full, Read};
use super::{Dialect, Exit, Heard, Turn};
use crate::executors::process::Launch;
use crate::executors::{Progress, Streaming, model_error};

pub const HERMES_KEYS: &[&str] = &["OPENROUTER_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
/// Given no toolset, Hermes offers them all. This one only keeps a list in memory.
const HARMLESS: &str = "todo";

pub static HERMES: Dialect = Dialect {
    program: "hermes",
    keys: HERMES_KEYS,
    // These are toolsets, and the one that reads files also writes them.
    tools: &[
        (Read, HARMLESS, &[]),
        (Edit, "file", &["read_file", "write_file", "file_read", "file_write", "patch", "search_files"]),
        (Full, "terminal", &["Bash", "shell"]),
        (Full, "code_execution", &["execute_code"]),
        (Full, "web", &["web_search", "web_extract"]),
    ],
    streaming: Streaming::Never,
    forgotten: "Session not found",
    start,
    hear,
    close,
};

fn start(turn: &Turn<'_>, launch: &mut Launch) -> io::Result<()> {
    // Without --quiet, a model error exits 0.
    launch.args(["chat", "--quiet"]);
    launch.option("--query", Some(&turn.prompt));
    launch.option("--toolsets", Some(if turn.tools.is_empty() { HARMLESS.into() } else { turn.tools.join(",") }));
    launch.option("--model", turn.model);
    launch.option("--resume", turn.resume);
    launch.args(turn.args);
    launch.env.push(("HERMES_EPHEMERAL_SYSTEM_PROMPT".into(), turn.system_prompt.into()));
    // Its own limit on a command is minutes, after which the agent carries on with the work undone.
    launch.default_variable("TERMINAL_TIMEOUT", turn.timeout.as_secs().max(1));
    launch.default_variable("TERMINAL_MAX_FOREGROUND_TIMEOUT", turn.timeout.as_secs().max(1));
    Ok(())
}

/// Its own remarks come on stdout too, before the answer.
fn hear(heard: &mut Heard, line: &str) -> Vec<Progress> {
    if heard.text.is_empty() {
        match line.trim() {
            "" => return Vec::new(),
            "⏱ Timeout — denying command" => {
                heard.notices = vec!["Denied a dangerous command: the Hermes CLI has nobody to ask".into()];
                return vec![Progress::Log(line.to_owned())];
            }
            remark if remark.starts_with("Warning: Unknown toolsets") => return vec![Progress::Log(line.to_owned())],
            _ => {}
        }
    }
    let piece = format!("{line}\n");
    heard.text.push_str(&piece);
    vec![Progress::Text(piece)]
}

fn close(heard: &mut Heard, exit: &Exit) {
    heard.text.truncate(heard.text.trim_end().len());
    heard.session = exit.stderr.lines().rev().find_map(|line| line.strip_prefix("session_id: ")).map(str::to_owned);
    if exit.status.success() {
        heard.verdict = Some(Ok(()));
    } else if exit.status.code().is_some() {
        let stderr = exit.stderr.lines().filter(|line| !line.starts_with("session_id: "));
        let words: Vec<&str> = [heard.text.as_str()].into_iter().chain(stderr).collect();
        heard.verdict = Some(Err(model_error::failure(None, exit.describe(words.join("\n").trim()))));
    }
}
