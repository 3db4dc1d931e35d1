//! Runs git for a workspace. No hook of the repository's is run, since an agent may have edited it.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use kanbridge_connectors::git::{self, Outcome, WITHOUT_HOOKS_OR_PATTERNS};
use kanbridge_core::model::ids::BoardName;

use crate::config::{Config, WorkspaceConfig};
use crate::process::{Blanker, Launch, Launcher};
use crate::sandbox::{Needs, Sandbox};

pub type Arguments<'a> = &'a [&'a (dyn AsRef<OsStr> + Sync)];

#[derive(Clone)]
pub struct Git<'a> {
    config: &'a Config,
    settings: &'a WorkspaceConfig,
    /// Entries of git's config. They go through the environment, since every user can read a command line.
    entries: Vec<(String, String)>,
    variables: Vec<(String, OsString)>,
    gets_secrets: bool,
}

/// How a git command has ended.
pub struct Exit {
    pub code: Option<i32>,
    pub outcome: Outcome,
}

impl<'a> Git<'a> {
    pub fn new(config: &'a Config, settings: &'a WorkspaceConfig) -> Self {
        Self { config, settings, entries: Vec::new(), variables: Vec::new(), gets_secrets: false }
    }

    /// With the secrets of `pass_env`, which a credential helper may need.
    pub fn with_secrets(self) -> Self {
        Self { gets_secrets: true, ..self }
    }

    pub fn with_entry(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.entries.push((key.into(), value.into()));
        self
    }

    /// For making a commit whose id depends on nothing but its contents.
    pub fn with_fixed_signature(mut self) -> Self {
        let [(_, name), (_, email)] = git::DEFAULT_IDENTITY;
        for role in ["AUTHOR", "COMMITTER"] {
            let fields = [("NAME", name), ("EMAIL", email), ("DATE", "2000-01-01T00:00:00Z")];
            self.variables.extend(fields.map(|(field, value)| (format!("GIT_{role}_{field}"), value.into())));
        }
        self
    }

    pub async fn has_identity(&self, dir: &Path) -> bool {
        self.run(dir, &[&"-c", &"user.useConfigOnly=true", &"var", &"GIT_COMMITTER_IDENT"]).await.is_ok()
    }

    /// For making commits, in our own name if the person has set none.
    pub async fn with_identity(self, dir: &Path) -> Self {
        if self.has_identity(dir).await {
            return self;
        }
        git::DEFAULT_IDENTITY.into_iter().fold(self, |git, (key, value)| git.with_entry(key, value))
    }

    pub async fn run(&self, dir: &Path, arguments: Arguments<'_>) -> Outcome {
        self.exit(dir, arguments).await?.outcome
    }

    /// The names that a command with `-z` prints.
    pub async fn names(&self, dir: &Path, arguments: Arguments<'_>) -> Outcome<Vec<String>> {
        Ok(self.run(dir, arguments).await?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// For a command that answers no with the exit status 1.
    pub async fn holds(&self, dir: &Path, arguments: Arguments<'_>) -> Outcome<bool> {
        let exit = self.exit(dir, arguments).await?;
        if exit.code == Some(1) { Ok(false) } else { exit.outcome.map(|_| true) }
    }

    pub async fn is_ancestor(&self, dir: &Path, older: &str, newer: &str) -> Outcome<bool> {
        self.holds(dir, &[&"merge-base", &"--is-ancestor", &older, &newer]).await
    }

    pub async fn commit_of(&self, dir: &Path, name: &str) -> Outcome {
        self.run(dir, &[&"rev-parse", &"--verify", &"--end-of-options", &format!("{name}^{{commit}}")]).await
    }

    pub async fn common_dir(&self, dir: &Path) -> Outcome {
        self.run(dir, &[&"rev-parse", &"--path-format=absolute", &"--git-common-dir"]).await
    }

    pub async fn exit(&self, dir: &Path, arguments: Arguments<'_>) -> Outcome<Exit> {
        self.finish(self.launch(dir, arguments)).await
    }

    /// For a command that runs the filters which a checkout's config names. An agent may have made that checkout.
    pub async fn run_confined(
        &self,
        workspace: &Path,
        board: &BoardName,
        dir: &Path,
        arguments: Arguments<'_>,
    ) -> Outcome {
        let mut launch = Launch { folder: workspace.to_owned(), ..self.launch(dir, arguments) };
        let sandbox = Sandbox::new(self.config);
        // Without a sandbox, no agent that needs one has worked here.
        let Ok(Some(mechanism)) = sandbox.mechanism("git").await else { return self.finish(launch).await?.outcome };
        let scratch = Launcher::new(self.config).scratch().map_err(git::start_failure)?;
        let own_folder = scratch.program_folder().map_err(git::start_failure)?;
        let confined = sandbox.confine(mechanism, &mut launch, &Needs::default(), board, &own_folder);
        let _git_guard = confined.map_err(|failure| failure.message)?;
        self.finish(launch).await?.outcome
    }

    fn launch(&self, dir: &Path, arguments: Arguments<'_>) -> Launch {
        let options = WITHOUT_HOOKS_OR_PATTERNS.map(OsStr::new);
        let arguments = options.into_iter().chain(arguments.iter().map(|argument| argument.as_ref()));
        let mut env: Vec<(String, OsString)> = vec![(git::LOCALE.0.to_owned(), git::LOCALE.1.into())];
        env.extend(self.variables.iter().cloned());
        let inherited: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        for (index, (key, value)) in (inherited..).zip(&self.entries) {
            env.push((format!("GIT_CONFIG_KEY_{index}"), key.into()));
            env.push((format!("GIT_CONFIG_VALUE_{index}"), value.into()));
        }
        env.push(("GIT_CONFIG_COUNT".to_owned(), (inherited + self.entries.len()).to_string().into()));
        Launch {
            argv: git::command_line(dir, arguments),
            folder: self.config.dir.clone(),
            env,
            own_secrets: if self.gets_secrets { self.settings.pass_env.clone() } else { Vec::new() },
            withheld_variables: git::INHERITED_FROM_HOOKS.into(),
            ..Launch::default()
        }
    }

    async fn finish(&self, launch: Launch) -> Outcome<Exit> {
        let output = Launcher::new(self.config).output(launch, self.settings.hook_timeout()).await;
        let output = output.map_err(git::start_failure)?;
        let status = output.status.ok_or("git did not finish within `hook_timeout`")?;
        let stderr =
            if status.success() { output.stderr } else { Blanker::load(&self.config.secrets).text(output.stderr) };
        Ok(Exit { code: status.code(), outcome: git::outcome(status, &output.stdout, &stderr) })
    }
}
