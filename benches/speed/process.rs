//! A program under measurement, in a scratch folder.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use kanbridge_fakes::postgres::Database;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub struct Scratch(TempDir, Option<Database>);

/// Killed when dropped.
pub struct Process(Child);

impl Scratch {
    /// Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, None))
    }

    pub fn with_postgres() -> Result<Self> {
        Ok(Self(Self::new()?.0, Some(Database::start())))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("HOME", self.0.path()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// `limits` and `rest` are keys of the config.
    pub fn kanbridge(&self, model_url: &str, limits: &str, rest: &str) -> Result<Command> {
        let config = format!(
            "server.listen = '127.0.0.1:0'\nlimits = {{ runs_per_day = 1000000, {limits} }}\n\
             executors.llm = {{ kind = 'openai', base_url = '{model_url}', model = 'stub-model' }}\n{rest}"
        );
        // Another replica may be reading them.
        if !self.path("kanbridge.toml").exists() {
            fs::write(self.path("kanbridge.toml"), config)?;
            fs::write(self.path("AGENTS.md"), "## Writer\n- **System prompt**: Write.\n")?;
        }
        let mut command = self.command(env!("CARGO_BIN_EXE_kanbridge"));
        command.arg("run").envs(self.1.as_ref().map(|database| ("KANBRIDGE_DATABASE_URL", database.url())));
        Ok(command)
    }
}

impl Process {
    pub fn start(mut command: Command) -> Result<Self> {
        Ok(Self(command.spawn().with_context(|| format!("{command:?}"))?))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// In MiB, from Linux's `/proc`: `VmRSS` or a part of it now, or `VmHWM` at most.
    pub fn memory(&self, measure: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status.lines().find(|line| line.starts_with(measure));
        Ok(line.and_then(|line| line.split_whitespace().nth(1)).context("no such measure")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
