//! The programs that the config runs in a workspace.

use std::ffi::OsString;
use std::future::pending;
use std::io::{self, Read};
use std::mem::take;
use std::path::Path;
use std::process::ExitStatus;

use kanbridge_core::model::attempt::{Failure, FailureClass, Stop};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::Workspace;
use crate::config::WorkspaceConfig;
use crate::executors::{Call, Progress};
use crate::logging::without_terminal_codes;
use crate::process::limits::setup_failure;
use crate::process::{self, Blanker, Event, Launch, Launcher, Process, locate};
use crate::sandbox::{GitGuard, Needs, Sandbox};

/// How many bytes are kept from the start and from the end of a hook's output. The run's log has it all.
const HEAD: usize = 4 << 10;
const TAIL: usize = 12 << 10;
/// How many bytes of a program's output are shown on a card.
const OUTPUT_TAIL_LENGTH: usize = 400;
const LONGEST_NOTE: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    AfterCreate,
    BeforeRun,
    Verify,
    /// With how the attempt ended: `done`, `blocked` or `failed`.
    AfterRun(&'static str),
    BeforeRemove,
}

impl Hook {
    pub(super) const ALL: [Self; 5] =
        [Self::AfterCreate, Self::BeforeRun, Self::Verify, Self::AfterRun(""), Self::BeforeRemove];

    fn key(self) -> &'static str {
        match self {
            Self::AfterCreate => "after_create",
            Self::BeforeRun => "before_run",
            Self::Verify => "verify",
            Self::AfterRun(_) => "after_run",
            Self::BeforeRemove => "before_remove",
        }
    }

    pub fn command(self, settings: &WorkspaceConfig) -> Option<&[String]> {
        let command = match self {
            Self::AfterCreate => &settings.after_create,
            Self::BeforeRun => &settings.before_run,
            Self::Verify => &settings.verify,
            Self::AfterRun(_) => &settings.after_run,
            Self::BeforeRemove => &settings.before_remove,
        };
        command.as_ref().map(|command| command.0.as_slice())
    }
}

/// What hooks run with: their variables, where their output goes, and what stops them.
pub struct HookContext {
    pub(super) branch: Option<String>,
    variables: Vec<(&'static str, String)>,
    progress: mpsc::Sender<Progress>,
    stop: watch::Receiver<Option<Stop>>,
}

impl HookContext {
    pub fn for_attempt(
        workspace: &Workspace<'_>,
        call: &Call,
        progress: mpsc::Sender<Progress>,
        stop: watch::Receiver<Option<Stop>>,
    ) -> Self {
        let Call { job, attempt, .. } = call;
        let branch = workspace.branch(job.card_key.as_deref());
        let variables = vec![
            ("AGENT", job.agent.clone()),
            ("CARD_KEY", job.card_key.clone().unwrap_or_else(|| job.card_id.to_string())),
            ("CARD_TITLE", job.card_title.clone()),
            ("CARD_URL", job.card_url.clone().unwrap_or_default()),
            ("IDEMPOTENCY_KEY", attempt.key.to_string()),
            ("ATTEMPT", attempt.number.to_string()),
            ("BRANCH", branch.clone().unwrap_or_default()),
        ];
        Self { branch, variables, progress, stop }
    }

    pub(super) fn unattended() -> Self {
        Self { branch: None, variables: Vec::new(), progress: mpsc::channel(1).0, stop: watch::channel(None).1 }
    }

    pub fn is_cancelled(&self) -> bool {
        *self.stop.borrow() == Some(Stop::Cancel)
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut stop = self.stop.clone();
        let asked = async {
            if stop.wait_for(Option::is_some).await.is_err() {
                pending().await
            }
        };
        tokio::select! {
            biased;
            () = asked => Err(Failure::stopped()),
            outcome = work => Ok(outcome),
        }
    }

    /// The attempt continues even if the receiver has gone.
    pub async fn report(&self, progress: Progress) {
        let _ = self.progress.send(progress).await;
    }
}

/// How a hook ended. Secrets are blanked in all of it.
#[derive(Default)]
pub struct HookResult {
    /// Why it failed, with the last lines of its output.
    pub failure: Option<String>,
    /// Stdout and stderr, without the middle if they are long.
    pub output: String,
    /// What it wrote to `KANBRIDGE_NOTE_FILE`.
    pub note: String,
}

impl Workspace<'_> {
    /// Runs a hook, and fails unless it succeeds.
    pub async fn require(&self, hook: Hook, context: &HookContext) -> Result<(), Failure> {
        match self.run(hook, context, "").await?.failure {
            Some(reason) => Err(Failure::new(FailureClass::Transient, reason)),
            None => Ok(()),
        }
    }

    /// Finds out before an agent is paid that its hook cannot be started.
    pub fn ensure_installed(&self, hook: Hook) -> Result<(), Failure> {
        let Some(command) = hook.command(&self.settings) else { return Ok(()) };
        let program = Launcher::new(self.config).resolve(command).swap_remove(0);
        if locate(Path::new(&program), None).is_some() {
            return Ok(());
        }
        let message = format!(
            "`{}` cannot start `{}`; install it, or make it executable (chmod +x). A relative path starts at the \
             config's folder",
            hook.key(),
            command[0]
        );
        Err(Failure::new(FailureClass::Permanent, message))
    }

    /// A hook that is not set succeeds.
    pub async fn run(&self, hook: Hook, context: &HookContext, stdin: &str) -> Result<HookResult, Failure> {
        let Some(command) = hook.command(&self.settings) else { return Ok(HookResult::default()) };
        self.ensure_installed(hook)?;
        let launcher = Launcher::new(self.config);
        let blanker = Blanker::load(&self.config.secrets);
        let cannot_run = |error: io::Error| {
            let failure = setup_failure(&format!("`{}` cannot be run", hook.key()), &error);
            // The agent has been paid by then, so the attempt counts.
            if matches!(hook, Hook::Verify) { Failure { class: FailureClass::Transient, ..failure } } else { failure }
        };
        let scratch = launcher.scratch().map_err(cannot_run)?;
        let own_folder = scratch.program_folder().map_err(cannot_run)?;
        let note_file = own_folder.join("note");
        let mut launch = Launch {
            argv: launcher.resolve(command),
            folder: self.folder.clone(),
            env: self.variables(hook, context, &note_file),
            // `verify` runs the agent's code, so it gets no secrets.
            own_secrets: if hook == Hook::Verify { Vec::new() } else { self.settings.pass_env.clone() },
            stdin: stdin.to_owned(),
            ..Launch::default()
        };
        let _git_guard = if hook == Hook::Verify { self.confine(&mut launch, &own_folder).await? } else { None };
        let mut process =
            context.unless_stopped(async { launcher.start(launch, &scratch) }).await?.map_err(cannot_run)?;
        context.report(Progress::Log(format!("[{}]", hook.key()))).await;
        let mut printed = Printed::default();
        let following = timeout(self.settings.hook_timeout(), printed.follow(&mut process, &blanker, context));
        let ended = context.unless_stopped(following).await;
        if !matches!(ended, Ok(Ok(_))) {
            process.begin_to_end();
            let _ = timeout(process::GRACE, printed.follow(&mut process, &blanker, context)).await;
        }
        process.end().await;
        let output = without_terminal_codes(&printed.text);
        let failure = match ended? {
            Ok(Ok(status)) if status.success() => None,
            Ok(Ok(status)) => {
                let cause = status.code().map_or_else(|| status.to_string(), |code| format!("exit status {code}"));
                Some(failure_message(hook, &cause, &output))
            }
            Ok(Err(error)) => return Err(cannot_run(error)),
            Err(_) => Some(failure_message(hook, "over `hook_timeout`", &output)),
        };
        // In the place of the note, `verify` could leave a link to a file that it cannot read itself.
        let note = if hook == Hook::Verify { None } else { read_note(&note_file, &blanker).ok() };
        Ok(HookResult { failure, output, note: note.unwrap_or_default() })
    }

    /// Finds out before an agent is paid that `verify` cannot be confined.
    pub async fn ensure_sandbox(&self) -> Result<(), Failure> {
        if self.settings.verify.is_some() {
            Sandbox::new(self.config).mechanism(Hook::Verify.key()).await?;
        }
        Ok(())
    }

    async fn confine(&self, launch: &mut Launch, own_folder: &Path) -> Result<Option<GitGuard>, Failure> {
        let sandbox = Sandbox::new(self.config);
        let Some(mechanism) = sandbox.mechanism(Hook::Verify.key()).await? else { return Ok(None) };
        let needs = Needs { configured_words: launch.argv.clone(), writes_workspace: true, ..Needs::default() };
        sandbox.confine(mechanism, launch, &needs, &self.card.board, own_folder).map(Some)
    }

    fn variables(&self, hook: Hook, context: &HookContext, note_file: &Path) -> Vec<(String, OsString)> {
        let mut texts = vec![("BOARD", self.card.board.as_str()), ("CARD_ID", self.card.id.as_str())];
        texts.extend(context.variables.iter().map(|(name, text)| (*name, text.as_str())));
        if self.settings.repository.is_some() {
            texts.push(("BASE", self.settings.base()));
        }
        if let Hook::AfterRun(outcome) = hook {
            texts.push(("OUTCOME", outcome));
        }
        // An environment variable cannot contain a NUL, and its size is limited.
        let sanitize = |text: &str| text.chars().filter(|c| *c != '\0').take(4096).collect::<String>().into();
        let all = texts.into_iter().map(|(name, text)| (name, sanitize(text))).chain([("NOTE_FILE", note_file.into())]);
        all.map(|(name, value)| (format!("KANBRIDGE_{name}"), value)).collect()
    }
}

fn failure_message(hook: Hook, cause: &str, output: &str) -> String {
    let message = format!("`{}` failed ({cause})", hook.key());
    let tail = output_tail(output);
    match tail.lines().count() {
        0 => message,
        1 => format!("{message}: {}", tail.trim()),
        _ => format!("{message}:\n{tail}"),
    }
}

/// The start and the end of what a hook has printed.
#[derive(Default)]
struct Printed {
    text: String,
    /// What may be the start of a secret.
    held_stdout: String,
    held_stderr: String,
}

impl Printed {
    async fn follow(
        &mut self,
        process: &mut Process,
        blanker: &Blanker,
        context: &HookContext,
    ) -> io::Result<ExitStatus> {
        loop {
            let event = process.next().await?;
            let piece = match &event {
                Event::Stdout(piece) => blanker.piece(&mut self.held_stdout, piece),
                Event::Stderr(piece) => blanker.piece(&mut self.held_stderr, piece),
                Event::Exit(_) => take(&mut self.held_stdout) + &take(&mut self.held_stderr),
            };
            self.push(&piece);
            context.report(Progress::HookOutput(piece)).await;
            if let Event::Exit(status) = event {
                return Ok(status);
            }
        }
    }

    fn push(&mut self, piece: &str) {
        let text = &mut self.text;
        text.push_str(piece);
        if text.len() > HEAD + TAIL {
            let middle = text.floor_char_boundary(HEAD)..text.ceil_char_boundary(text.len() - TAIL);
            text.replace_range(middle, "\n[…]\n");
        }
    }
}

fn read_note(file: &Path, blanker: &Blanker) -> io::Result<String> {
    let mut bytes = Vec::new();
    // Blanked before it is cut, or a part of a secret could be left.
    std::fs::File::open(file)?.take(100 * LONGEST_NOTE).read_to_end(&mut bytes)?;
    let note = blanker.text(String::from_utf8_lossy(&bytes).into_owned());
    Ok(note[..note.floor_char_boundary(LONGEST_NOTE as usize)].trim().to_owned())
}

/// The last lines of a program's output that are not blank. Only a line that is too long by itself is cut.
fn output_tail(output: &str) -> String {
    let text = output.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n");
    if text.len() <= OUTPUT_TAIL_LENGTH {
        return text;
    }
    let end = &text[text.ceil_char_boundary(text.len() - OUTPUT_TAIL_LENGTH)..];
    match end.split_once('\n') {
        Some((_, whole_lines)) => format!("…\n{whole_lines}"),
        None => format!("… {end}"),
    }
}
