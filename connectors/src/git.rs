//! Runs git so that it never asks a question, and turns what it prints into a result.
//!
//! [`run`] starts git and waits for it. A caller that supervises processes itself, as workspaces do, starts
//! [`command_line`] with [`NO_PROMPTS`] and [`LOCALE`], and passes the output to [`outcome`].

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// Git, ssh and the credential manager ask nothing. The kernel would stop them if they read the daemon's terminal.
pub const NO_PROMPTS: [(&str, &str); 3] =
    [("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS_REQUIRE", "force"), ("GCM_INTERACTIVE", "never")];
/// Git's messages are in English.
pub const LOCALE: (&str, &str) = ("LC_ALL", "C");
/// These are set when we are started from a git hook, and would lead git to that repository.
pub const INHERITED_FROM_HOOKS: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];
/// Who commits where the person has set no identity.
pub const DEFAULT_IDENTITY: [(&str, &str); 2] = [("user.name", "kanbridge"), ("user.email", "kanbridge@localhost")];
/// Options that keep git from running the repository's hooks, and from taking a file name for a pattern.
pub const WITHOUT_HOOKS_OR_PATTERNS: [&str; 5] =
    ["--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];

/// What git or ssh says where it would have asked a question, and what a person can do.
const REMEDIES: [(&str, &str); 3] = [
    (
        "terminal prompts disabled",
        "git has no credentials for it; store them with a credential helper, or set the token",
    ),
    (
        "Host key verification failed",
        "connect once with ssh, as the user that kanbridge runs as, to accept the host's key",
    ),
    ("Permission denied (publickey", "ssh has no key for it; add one without a passphrase, or load it into ssh-agent"),
];

const TIMEOUT: Duration = Duration::from_secs(120);
/// How many bytes are kept from each end of a long error message.
const KEPT_AT_EACH_END: usize = 500;

/// Git's output, or its error message in one line.
pub type Outcome<T = String> = Result<T, String>;

/// The program and its arguments, for a git command in `dir`.
pub fn command_line<A: AsRef<OsStr>>(dir: &Path, arguments: impl IntoIterator<Item = A>) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec!["git".into(), "-C".into(), dir.into()];
    words.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
    words
}

/// The result of a git command that has exited.
pub fn outcome(status: ExitStatus, stdout: &str, stderr: &str) -> Outcome {
    if status.success() { Ok(stdout.trim_end_matches('\n').to_owned()) } else { Err(with_remedy(error_line(stderr))) }
}

/// The message for a git that could not be started.
pub fn start_failure(error: io::Error) -> String {
    format!("cannot run git ({error}); is it installed?")
}

/// Blocks until git exits, and kills it after two minutes.
pub fn run<A: AsRef<OsStr>>(dir: &Path, arguments: impl IntoIterator<Item = A>) -> Outcome {
    run_with_input(dir, arguments, "")
}

pub fn run_with_input<A: AsRef<OsStr>>(dir: &Path, arguments: impl IntoIterator<Item = A>, input: &str) -> Outcome {
    let words = command_line(dir, arguments);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).process_group(0);
    command.envs(crate::http::proxy_exemptions()).envs(NO_PROMPTS).envs([LOCALE]);
    for name in INHERITED_FROM_HOOKS {
        command.env_remove(name);
    }
    run_to_end(command, input).map_err(start_failure)?
}

/// Uses files in place of pipes, which a lingering ssh or credential helper would hold open.
fn run_to_end(mut command: Command, input: &str) -> io::Result<Outcome> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    let mut child = command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let start = Instant::now();
    while start.elapsed() < TIMEOUT {
        if let Some(status) = child.try_wait()? {
            return Ok(outcome(status, &read_text(stdout)?, &read_text(stderr)?));
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), TIMEOUT / 1000));
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait()?;
    Ok(Err(format!("git gave no answer in {} seconds", TIMEOUT.as_secs())))
}

fn read_text(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn with_remedy(message: String) -> String {
    match REMEDIES.iter().find(|(sign, _)| message.contains(sign)) {
        Some((_, remedy)) => format!("{message} ({remedy})"),
        None => message,
    }
}

fn error_line(stderr: &str) -> String {
    let lines = stderr.lines().filter(|line| !line.starts_with("hint:"));
    let words = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || c.is_control()));
    let line = words.filter(|word| !word.is_empty()).map(without_credentials).collect::<Vec<_>>().join(" ");
    if line.len() <= 2 * KEPT_AT_EACH_END {
        return line;
    }
    let start = &line[..line.floor_char_boundary(KEPT_AT_EACH_END)];
    let end = &line[line.ceil_char_boundary(line.len() - KEPT_AT_EACH_END)..];
    format!("{start} … {end}")
}

/// Removes what comes before a URL's `@`, which may be a token.
pub fn without_credentials(url: &str) -> String {
    if let Some((scheme, rest)) = url.split_once("://")
        && let Some((_, host_and_path)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{host_and_path}");
    }
    url.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_one_line_without_hints_or_credentials() {
        let stderr = "hint: pull first\nfatal: cannot reach\r\n  'https://me:s3cr3t@example.com/a.git'\n";
        assert_eq!(error_line(stderr), "fatal: cannot reach 'https://example.com/a.git'");
    }

    #[test]
    fn a_long_error_keeps_its_start_and_its_end() {
        let line = error_line(&format!("error: first\n{}\nfatal: last", "潮汐 ".repeat(1000)));
        assert!(line.starts_with("error: first") && line.ends_with("fatal: last") && line.len() < 1100, "{line}");
    }
}
