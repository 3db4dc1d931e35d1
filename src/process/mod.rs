//! Runs a program without a shell or other programs' secrets, and can end everything that it starts.

mod blanker;
mod launch;
pub mod limits;
mod program;
mod record;
mod tree;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::future::BoxFuture;
use kanbridge_connectors::SecretEnv;
use kanbridge_connectors::tasks;
use kanbridge_core::model::attempt::OUTPUT_LIMIT;
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until};

pub use blanker::Blanker;
pub use launch::Launch;
pub use program::Program;
pub use record::{Scratch, reap};
pub use tree::GRACE;
use tree::Tree;

use crate::config::Config;

/// How long the output of a program that has exited is still read, where something that it started holds it open.
const LINGER: Duration = Duration::from_secs(1);

/// Starts programs on behalf of one config.
#[derive(Clone, Debug)]
pub struct Launcher {
    config_dir: PathBuf,
    state_dir: PathBuf,
    secrets: Vec<SecretEnv>,
}

pub enum Event {
    Stdout(String),
    Stderr(String),
    Exit(ExitStatus),
}

/// All that a program wrote. Secrets are not yet blanked in it.
#[derive(Debug, Default)]
pub struct Output {
    /// `None` if it ran out of time and was ended.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Launcher {
    pub fn new(config: &Config) -> Self {
        Self { config_dir: config.dir.clone(), state_dir: config.state_dir.clone(), secrets: config.secrets.clone() }
    }

    /// Adapts a command line from the config to run in another folder. A relative program is beside the config
    /// unless it is on the `PATH`, and so is an argument such as `./agent.py` that names a file there.
    pub fn resolve(&self, command: &[String]) -> Vec<OsString> {
        let word = |(index, word): (usize, &String)| {
            let beside = self.config_dir.join(word.strip_prefix("./").unwrap_or(word));
            let is_beside = match index {
                0 => word.contains('/') || (beside.is_file() && locate(Path::new(word), None).is_none()),
                _ => (word.starts_with("./") || word.starts_with("../")) && beside.is_file(),
            };
            if is_beside { beside.into() } else { word.into() }
        };
        command.iter().enumerate().map(word).collect()
    }

    pub fn config_dir(&self) -> &Path {
        &self.config_dir
    }

    pub fn scratch(&self) -> io::Result<Scratch> {
        Scratch::new(&self.state_dir)
    }

    /// `scratch` records the process for [`reap`], so keep it for as long as the process.
    pub fn start(&self, mut launch: Launch, scratch: &Scratch) -> io::Result<Process> {
        let input = std::mem::take(&mut launch.stdin);
        let (process, mut stdin) = self.start_interactive(launch, scratch)?;
        // A program is free to leave its input unread.
        tasks::spawn(async move { stdin.write_all(input.as_bytes()).await.ok() });
        Ok(process)
    }

    /// Like [`Self::start`], but the caller writes the program's input.
    pub fn start_interactive(&self, launch: Launch, scratch: &Scratch) -> io::Result<(Process, ChildStdin)> {
        let (program, args) = launch.argv.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = tokio::process::Command::new(program);
        for SecretEnv(name) in self.secrets.iter().filter(|name| !launch.own_secrets.contains(name)) {
            command.env_remove(name).env_remove(format!("{name}_FILE"));
        }
        for name in &launch.withheld_variables {
            command.env_remove(name);
        }
        for name in &launch.own_secrets {
            if let Ok(secret) = name.load() {
                command.env(&name.0, secret.expose_secret());
            }
        }
        command.envs(kanbridge_connectors::http::proxy_exemptions()).envs(kanbridge_connectors::git::NO_PROMPTS);
        command.args(args).current_dir(&launch.folder).env("PWD", &launch.folder).envs(launch.env);
        command.env(tree::MARK, scratch.mark()).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let tree = Tree::led_by(child.id(), scratch.mark());
        let stdin = child.stdin.take();
        let stdout = Pipe::new(child.stdout.take());
        let stderr = Pipe::new(child.stderr.take());
        let process = Process {
            child,
            stdout,
            stderr,
            exit: None,
            tree: Some(tree.clone()),
            ending: None,
            ends_whole_tree: launch.ends_whole_tree,
        };
        scratch.record(&tree)?;
        Ok((process, stdin.ok_or(io::ErrorKind::BrokenPipe)?))
    }

    /// Runs a program to its end. Of each stream, the first [`OUTPUT_LIMIT`] bytes or so are kept.
    pub async fn output(&self, launch: Launch, timeout: Duration) -> io::Result<Output> {
        let scratch = self.scratch()?;
        let mut process = self.start(launch, &scratch)?;
        let mut output = Output::default();
        let collect = async {
            loop {
                let (kept, piece) = match process.next().await? {
                    Event::Stdout(piece) => (&mut output.stdout, piece),
                    Event::Stderr(piece) => (&mut output.stderr, piece),
                    Event::Exit(status) => return io::Result::Ok(status),
                };
                if kept.len() <= OUTPUT_LIMIT {
                    kept.push_str(&piece);
                }
            }
        };
        output.status = tokio::time::timeout(timeout, collect).await.ok().transpose()?;
        process.end().await;
        Ok(output)
    }
}

/// Finds an executable program. `path` replaces the daemon's `PATH`.
pub fn locate(program: &Path, path: Option<&str>) -> Option<PathBuf> {
    let path = path.map(OsString::from).or_else(|| std::env::var_os("PATH"));
    which::which_in(program, path, ".").ok()
}

/// A running program. Dropping it kills its whole tree at once.
pub struct Process {
    child: Child,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    exit: Option<(ExitStatus, Instant)>,
    /// `None` once there is nothing left to end.
    tree: Option<Tree>,
    ending: Option<BoxFuture<'static, ()>>,
    ends_whole_tree: bool,
}

impl Process {
    /// [`Event::Exit`] comes last. What the program left running in its group ends with it; what it detached on
    /// purpose does not, unless [`Launch::ends_whole_tree`].
    pub async fn next(&mut self) -> io::Result<Event> {
        let status = loop {
            if let Some((status, _)) = self.exit
                && !self.stdout.is_open()
                && !self.stderr.is_open()
            {
                break status;
            }
            let lingered = async |exit: Option<(ExitStatus, Instant)>| {
                let (status, at) = exit?;
                sleep_until(at + LINGER).await;
                Some(status)
            };
            tokio::select! {
                biased;
                piece = self.stdout.read(), if self.stdout.is_open() => return piece.map(Event::Stdout),
                piece = self.stderr.read(), if self.stderr.is_open() => return piece.map(Event::Stderr),
                status = self.child.wait(), if self.exit.is_none() => self.exit = Some((status?, Instant::now())),
                // A wrapper script ends at once, while the program that it started still has its time.
                Some(status) = lingered(self.exit), if self.ending.is_none() => break status,
            }
        };
        if !self.ends_whole_tree
            && let Some(tree) = self.tree.take()
        {
            tree.kill_group();
        }
        Ok(Event::Exit(status))
    }

    pub fn has_exited(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(Some(_)))
    }

    /// Asks the whole tree to end, and kills what is left after [`GRACE`]. Its last words can still be read.
    pub fn begin_to_end(&mut self) {
        if let Some(tree) = self.tree.take() {
            self.ending = Some(tasks::task(tasks::spawn_blocking(move || tree.end(GRACE))));
        }
    }

    pub async fn end(mut self) {
        self.begin_to_end();
        if let Some(ending) = self.ending.take() {
            let _ = tokio::join!(ending, tokio::time::timeout(GRACE, self.child.wait()));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(tree) = self.tree.take() {
            tree.end(Duration::ZERO);
        }
    }
}

struct Pipe<R> {
    reader: Option<R>,
    /// The start of a character whose other bytes are still to come.
    buffer: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(reader: Option<R>) -> Self {
        Self { reader, buffer: Vec::with_capacity(32 * 1024) }
    }

    fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    async fn read(&mut self) -> io::Result<String> {
        if let Some(reader) = &mut self.reader
            && reader.read_buf(&mut self.buffer).await? == 0
        {
            self.reader = None;
        }
        let mut whole = self.buffer.len();
        if self.is_open()
            && let Some(last) = self.buffer.utf8_chunks().last()
        {
            whole -= last.invalid().len();
        }
        Ok(String::from_utf8_lossy(self.buffer.drain(..whole).as_slice()).into_owned())
    }
}
