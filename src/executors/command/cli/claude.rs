//! Claude Code.

use std::io;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::tools::Access::{Edit, Full, Read};
use super::tools::split;
use super::{Dialect, Heard, Turn, unread};
use crate::executors::process::Launch;
use crate::executors::{Failure, FailureClass, Progress, Streaming, Usage, model_error};

pub static CLAUDE: Dialect = Dialect {
    program: "claude",
    keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    tools: &[
        (Read, "Read", &["read_file", "file_read"]),
        (Read, "Glob", &[]),
        (Read, "Grep", &["search_files"]),
        (Edit, "Edit", &["patch"]),
        (Edit, "Write", &["write_file", "file_write"]),
        (Edit, "NotebookEdit", &[]),
        (Full, "Bash", &["terminal", "shell"]),
        (Full, "WebFetch", &["web_extract"]),
        (Full, "WebSearch", &[]),
    ],
    streaming: Streaming::Always,
    forgotten: "No conversation found",
    start,
    hear,
    close: |_, _| {},
};

fn start(turn: &Turn<'_>, launch: &mut Launch) -> io::Result<()> {
    launch.args(["--print", "--output-format=stream-json", "--verbose", "--include-partial-messages"]);
    launch.option("--permission-mode", Some(if turn.access == Read { "dontAsk" } else { "acceptEdits" }));
    launch.option("--tools", Some(turn.tools.iter().map(|tool| split(tool).0).collect::<Vec<_>>().join(",")));
    // The mode keeps the file tools to the workspace. Allowing one by name would open the whole disk to it.
    let by_mode =
        |tool: &str| CLAUDE.tools.iter().any(|(needs, name, _)| *name == tool && *needs <= turn.access.min(Edit));
    for tool in turn.tools.iter().filter(|tool| !by_mode(tool)) {
        launch.option("--allowedTools", Some(tool));
    }
    launch.option("--add-dir", Some(&turn.files.output_dir));
    launch.option("--append-system-prompt-file", Some(&turn.files.system_prompt));
    launch.option("--model", turn.model);
    launch.option("--resume", turn.resume);
    // A try that fails then leaves the conversation, and its total cost, as they were.
    launch.args(turn.resume.map(|_| "--fork-session"));
    launch.args(turn.args);
    // Otherwise `@/any/path` in a card puts that file in the prompt, whatever the permissions.
    launch.default_variable("CLAUDE_CODE_DISABLE_ATTACHMENTS", 1);
    // Its own limit on a command is minutes, after which the agent carries on with the work undone.
    launch.default_variable("BASH_DEFAULT_TIMEOUT_MS", turn.timeout.as_millis());
    launch.default_variable("BASH_MAX_TIMEOUT_MS", turn.timeout.as_millis());
    launch.stdin.clone_from(&turn.prompt);
    Ok(())
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    StreamEvent { event: StreamEvent },
    Assistant { message: Message },
    System { subtype: String, error: Option<String> },
    RateLimitEvent { rate_limit_info: Limit },
    Result(Box<Outcome>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StreamEvent {
    MessageStart { message: Message },
    ContentBlockDelta { delta: Block },
    MessageDelta { usage: Tokens },
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Block>,
    #[serde(default)]
    usage: Tokens,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    TextDelta {
        text: String,
    },
    ToolUse {
        name: String,
        input: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Limit {
    status: String,
    #[serde(rename = "resetsAt")]
    resets_at: Option<i64>,
}

#[derive(Deserialize)]
struct Outcome {
    /// `subtype` says "success" of a model error too.
    is_error: bool,
    subtype: String,
    result: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
    api_error_status: Option<u16>,
    session_id: Option<String>,
    total_cost_usd: Option<f64>,
    #[serde(default)]
    usage: Tokens,
    #[serde(default)]
    permission_denials: Vec<Denial>,
}

#[derive(Deserialize)]
struct Denial {
    tool_name: String,
    tool_input: Value,
}

impl Tokens {
    fn input(&self) -> Option<u64> {
        [self.cache_creation_input_tokens, self.cache_read_input_tokens].into_iter().fold(self.input_tokens, add)
    }
}

fn add(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::saturating_add)
}

fn hear(heard: &mut Heard, line: &str) -> Vec<Progress> {
    let Ok(parsed) = serde_json::from_str(line) else { return unread(line) };
    match parsed {
        Line::StreamEvent { event } => match event {
            StreamEvent::MessageStart { message } => {
                heard.usage.input_tokens = add(heard.usage.input_tokens, message.usage.input());
            }
            StreamEvent::MessageDelta { usage } => {
                heard.usage.output_tokens = add(heard.usage.output_tokens, usage.output_tokens);
            }
            StreamEvent::ContentBlockDelta { delta: Block::TextDelta { text } } => return vec![Progress::Text(text)],
            StreamEvent::ContentBlockDelta { .. } => {}
        },
        Line::Assistant { message } => {
            let call = |block| match block {
                Block::ToolUse { name, input } => Some(Progress::Log(format!("{name}: {}", gist(&input)))),
                _ => None,
            };
            return message.content.into_iter().filter_map(call).collect();
        }
        Line::System { subtype, error } if subtype == "api_retry" => {
            return vec![Progress::Log(format!("asking the model again: {}", error.unwrap_or_default()))];
        }
        Line::System { .. } => {}
        Line::RateLimitEvent { rate_limit_info: Limit { status, resets_at } } => {
            let left = resets_at.map(|at| at.saturating_sub(Timestamp::now().as_second()));
            let left = left.and_then(|seconds| u64::try_from(seconds).ok()).map(Duration::from_secs);
            heard.limit_lifts_in = left.filter(|_| status == "rejected");
        }
        Line::Result(outcome) => conclude(heard, *outcome),
    }
    Vec::new()
}

fn conclude(heard: &mut Heard, outcome: Outcome) {
    let before = heard.running_total.cost_usd.unwrap_or_default();
    let cost_usd = outcome.total_cost_usd.map(|total| if total >= before { total - before } else { total });
    heard.running_total.cost_usd = outcome.total_cost_usd;
    // Tokens that cost nothing are tokens of unknown cost.
    let cost_usd = cost_usd.filter(|cost| *cost > 0.0);
    heard.usage = Usage { input_tokens: outcome.usage.input(), output_tokens: outcome.usage.output_tokens, cost_usd };
    heard.session = outcome.session_id;
    let denied = |Denial { tool_name, tool_input }| {
        format!("Denied {tool_name} `{}`: the executor's `access` and `allow` do not cover it", gist(&tool_input))
    };
    heard.notices = outcome.permission_denials.into_iter().map(denied).collect();
    heard.notices.dedup();
    if !outcome.is_error {
        heard.text = outcome.result.unwrap_or_default();
        heard.verdict = Some(Ok(()));
        return;
    }
    let words = outcome.result.unwrap_or_else(|| format!("{} {}", outcome.subtype, outcome.errors.join("; ")));
    heard.verdict = Some(Err(match heard.limit_lifts_in {
        Some(wait) => Failure::new(FailureClass::Wait(Some(wait)), words),
        None => model_error::failure(outcome.api_error_status, words),
    }));
}

/// The part of a tool's input that says what it is about.
fn gist(input: &Value) -> String {
    let named = ["command", "file_path", "pattern", "url", "query"].into_iter().find_map(|key| input[key].as_str());
    named.map_or_else(|| input.to_string(), str::to_owned)
}
