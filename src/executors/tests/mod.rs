//! Each kind of executor behind its [`Runner`], as the daemon uses it.

mod clis;
mod command;
mod endings;
mod grants;
mod hermes;
mod hermes_kanban;
mod openai;
mod recordings;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use kanbridge_core::model::attempt::{File, Usage};
use kanbridge_fakes::kit::eventually;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::*;

/// Tests share one environment and cannot add to it, so a variable that cargo sets stands in for a secret.
const SECRET_ENV: &str = "CARGO_PKG_DESCRIPTION";
const SECRET: &str = env!("CARGO_PKG_DESCRIPTION");

/// An executor called `x`, and the call that it will be given.
struct Bench {
    dir: TempDir,
    config: Config,
    runner: Arc<Runner>,
    call: Call,
}

struct Running {
    outcome: JoinHandle<Result<Answer, Failure>>,
    listener: JoinHandle<()>,
    progress: Arc<Mutex<Vec<Progress>>>,
    stop: watch::Sender<Option<Stop>>,
    approvals: mpsc::Sender<bool>,
}

impl Bench {
    fn new(keys: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config =
            Config::parse(&dir.path().join("kanbridge.toml"), &format!("sandbox.mode = 'none'\n[executors.x]\n{keys}"))
                .unwrap();
        let workspace = dir.path().join("workspace");
        std::fs::create_dir_all(&workspace).unwrap();
        let job = Job {
            agent: "Writer".into(),
            board: "blog".into(),
            card_id: "k3x9ab".into(),
            card_title: "Tides; $(date)".into(),
            system_prompt: "Use plain words.".into(),
            prompt: "Explain 潮汐.".into(),
            model: None,
            tools: Vec::new(),
            denied_tools: Vec::new(),
            conversation: None,
            follow_up: None,
            card_key: None,
            card_url: None,
            contract: None,
            workspace: Default::default(),
            publishing: None,
            images: Vec::new(),
            stands_in_for: None,
        };
        let attempt = Attempt::first("key-1".into());
        let runner = Runner::all(&config).remove(&"x".into()).unwrap();
        Self { dir, config, runner, call: Call::new(job, attempt, workspace) }
    }

    fn start(&self) -> Running {
        let (progress, mut reported) = mpsc::channel(1);
        let (stop, stopping) = watch::channel(None);
        let (approvals, approved) = mpsc::channel(1);
        let link = Link { progress, stop: stopping, approvals: approved };
        let (runner, call) = (self.runner.clone(), self.call.clone());
        let progress = Arc::<Mutex<Vec<Progress>>>::default();
        let heard = progress.clone();
        let listener = tokio::spawn(async move {
            while let Some(progress) = reported.recv().await {
                if !matches!(progress, Progress::Barrier(_)) {
                    heard.lock().unwrap().push(progress);
                }
            }
        });
        let outcome = tokio::spawn(async move { runner.run(&call, link).await });
        Running { outcome, listener, progress, stop, approvals }
    }

    async fn run(&self) -> Result<Answer, Failure> {
        self.start().end().await.0
    }

    #[track_caller]
    fn fails(&self, class: FailureClass, words: &str) -> impl Future<Output = ()> {
        let caller = std::panic::Location::caller();
        async move {
            let outcome = self.run().await;
            let as_expected = matches!(&outcome, Err(found) if found.class == class && found.message.contains(words));
            assert!(as_expected, "{caller}: expected {class:?} saying {words:?}, got {outcome:?}");
        }
    }

    /// What `check` says of an agent with the call's model and tools, a line for each finding.
    async fn check(&self) -> String {
        let Job { agent, model, tools, denied_tools, .. } = self.call.job.clone();
        let findings = self.runner.check(&[&Agent { id: agent, model, tools, denied_tools, ..Agent::default() }]).await;
        findings.iter().map(|finding| format!("{:?}: {}\n", finding.level, finding.message)).collect()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.call.workspace.join(name)
    }

    /// The id that a program writes to this file in the workspace.
    async fn pid(&self, name: &str) -> u32 {
        let read = || std::fs::read_to_string(self.file(name)).ok()?.strip_suffix('\n')?.parse().ok();
        eventually(&format!("{name} is written"), || read().is_some()).await;
        read().unwrap()
    }
}

impl Running {
    async fn reports<T>(&self, pick: impl Fn(&Progress) -> Option<T>) -> T {
        let found = || self.progress.lock().unwrap().iter().find_map(&pick);
        eventually("the progress is reported", || found().is_some()).await;
        found().unwrap()
    }

    async fn handle(&self) -> String {
        self.reports(|item| if let Progress::Handle(handle) = item { Some(handle.clone()) } else { None }).await
    }

    async fn question(&self) -> String {
        self.reports(|item| if let Progress::Approval(what) = item { Some(what.clone()) } else { None }).await
    }

    async fn stop(self, stop: Stop) {
        self.stop.send_replace(Some(stop));
        assert_eq!(self.end().await.0.unwrap_err().class, FailureClass::Stopped);
    }

    async fn end(self) -> (Result<Answer, Failure>, Vec<Progress>) {
        let outcome = self.outcome.await.unwrap();
        self.listener.await.unwrap();
        drop(self.approvals);
        (outcome, self.progress.lock().unwrap().clone())
    }
}

fn streamed(progress: &[Progress]) -> String {
    progress.iter().filter_map(|item| if let Progress::Text(piece) = item { Some(&**piece) } else { None }).collect()
}

fn logged(progress: &[Progress]) -> String {
    let line = |item: &Progress| if let Progress::Log(line) = item { Some(format!("{line}\n")) } else { None };
    progress.iter().filter_map(line).collect()
}

/// Only looks, and sends no signal.
fn is_alive(pid: u32) -> bool {
    match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) if cfg!(target_os = "linux") => false,
        Err(_) => std::process::Command::new("ps").args(["-p", &pid.to_string()]).output().unwrap().status.success(),
    }
}
