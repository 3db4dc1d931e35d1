//! The person's repository, of which the workspaces are worktrees, and its remote. Nothing is ever forced there.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kanbridge_connectors::Environment;
use kanbridge_connectors::forge::{Address, ForgeSettings};
use kanbridge_connectors::git::Outcome;
use kanbridge_core::model::attempt::{Failure, FailureClass};
use kanbridge_core::model::error::Error;
use kanbridge_core::model::publishing::{BaseMerge, Branches, Destination};
use secrecy::ExposeSecret;
use tokio::sync::OwnedRwLockWriteGuard;

use super::git::Git;
use super::locks::Lock;
use crate::config::{Config, WorkspaceConfig};

pub struct Repository<'a> {
    pub path: &'a Path,
    /// It has the credentials for the remote.
    pub git: Git<'a>,
    /// `origin`, or else the first.
    pub remote: Option<String>,
    pub forge: Option<Address>,
}

impl<'a> Repository<'a> {
    /// `None` if the workspace is a plain folder. `forge` is set if the board has pull requests.
    pub async fn open(
        config: &'a Config,
        settings: &'a WorkspaceConfig,
        forge: Option<&ForgeSettings>,
    ) -> Result<Option<Self>, Failure> {
        let Some(path) = settings.repository.as_deref() else { return Ok(None) };
        let git = Git::new(config, settings).with_secrets();
        let remotes = git.run(path, &[&"remote"]).await.map_err(|stderr| {
            let message = format!("`repository` is {}, which git cannot use ({stderr}); fix the path", path.display());
            Failure::new(FailureClass::Permanent, message)
        })?;
        let remote = remotes.lines().find(|remote| *remote == "origin").or(remotes.lines().next()).map(str::to_owned);
        let mut repository = Self { path, git, remote, forge: None };
        if let Some(settings) = forge {
            repository.forge = repository.find_forge(settings).await;
            repository.use_token(settings).await;
        }
        Ok(Some(repository))
    }

    async fn find_forge(&self, settings: &ForgeSettings) -> Option<Address> {
        let remote = self.remote.as_ref()?;
        let as_typed = self.git.run(self.path, &[&"config", &format!("remote.{remote}.url")]).await.ok()?;
        // An address such as `gh:acme/app` means nothing before `insteadOf` is applied.
        let expanded = self.git.run(self.path, &[&"remote", &"get-url", &"--", remote]).await.ok()?;
        let order = if as_typed.contains("://") || as_typed.contains('@') {
            [as_typed, expanded]
        } else {
            [expanded, as_typed]
        };
        order.iter().find_map(|url| Address::of_remote(url, settings))
    }

    /// Without a token, git is left to the person's own credentials.
    async fn use_token(&mut self, settings: &ForgeSettings) {
        let Some((address, site)) = self.forge.as_ref().and_then(|it| Some((it, it.git_site()?))) else { return };
        let Ok(forge) = address.open(settings, Arc::new(Environment)) else { return };
        let Ok(password) = forge.git_password().await else { return };
        let login = BASE64_STANDARD.encode(format!("x-access-token:{}", password.expose_secret()));
        let key = format!("http.{site}.extraHeader");
        // The empty value drops a header that the repository has already, as a checkout in CI does.
        self.git = self.git.clone().with_entry(&key, "").with_entry(&key, format!("Authorization: Basic {login}"));
    }

    pub fn destination(&self) -> Destination {
        match (&self.remote, &self.forge) {
            (None, _) => Destination::Local,
            (Some(_), None) => Destination::Remote,
            (Some(_), Some(_)) => Destination::Forge,
        }
    }

    /// git fails if two commands change the same branch, or the list of worktrees, at once.
    pub async fn lock(&self) -> OwnedRwLockWriteGuard<()> {
        Lock::Repository.on(self.path).write_owned().await
    }

    /// Returns the full name of the remote-tracking branch.
    pub async fn fetch(&self, remote: &str, branch: &str) -> Outcome {
        let _lock = self.lock().await;
        let name = format!("refs/remotes/{remote}/{branch}");
        let refspec = format!("+refs/heads/{branch}:{name}");
        let git =
            self.git.clone().with_entry("fetch.recurseSubmodules", "false").with_entry("maintenance.auto", "false");
        git.run(self.path, &[&"fetch", &"--quiet", &"--no-tags", &"--no-write-fetch-head", &"--", &remote, &refspec])
            .await?;
        Ok(name)
    }

    /// Fetches a branch, and returns its newest commit. `None` if the remote has no such branch.
    pub async fn fetch_head(&self, branch: &str) -> Outcome<Option<String>> {
        let Some(remote) = &self.remote else { return Ok(None) };
        let name = format!("refs/heads/{branch}");
        let listed = self.git.run(self.path, &[&"ls-remote", &"--", remote, &name]).await?;
        let Some(head) = listed.lines().find_map(|line| line.strip_suffix(&name)?.strip_suffix('\t')) else {
            return Ok(None);
        };
        let tracking = format!("refs/remotes/{remote}/{branch}");
        if self.git.commit_of(self.path, &tracking).await.as_deref() != Ok(head) {
            self.fetch(remote, branch).await?;
        }
        self.git.commit_of(self.path, &tracking).await.map(Some)
    }

    pub async fn push(&self, commit: &str, branch: &str) -> Outcome<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        // LFS would upload its files in a hook, and no hook is run.
        if self.uses_lfs(commit).await? {
            let uploaded = self.git.run(self.path, &[&"lfs", &"push", remote, &commit]).await;
            uploaded.map_err(|stderr| format!("the files in LFS cannot be uploaded: {stderr}"))?;
        }
        self.run_push("--quiet", commit, branch).await?;
        let _lock = self.lock().await;
        // A clone of a single branch would not note this by itself.
        self.git.run(self.path, &[&"update-ref", &format!("refs/remotes/{remote}/{branch}"), &commit]).await.map(drop)
    }

    /// Finds out whether the remote lets us push at all. It changes nothing.
    pub async fn try_push(&self, commit: &str, branch: &str) -> Outcome<()> {
        self.run_push("--dry-run", commit, branch).await
    }

    async fn run_push(&self, mode: &str, commit: &str, branch: &str) -> Outcome<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let refspec = format!("{commit}:refs/heads/{branch}");
        let (no_tags, no_submodules) = ("--no-follow-tags", "--recurse-submodules=no");
        self.git.run(self.path, &[&"push", &mode, &no_tags, &no_submodules, &"--", remote, &refspec]).await.map(drop)
    }

    pub async fn uses_lfs(&self, commit: &str) -> Outcome<bool> {
        let pattern = "^[^#].*[[:space:]]filter=lfs";
        let files = ":(glob)**/.gitattributes";
        self.git
            .holds(self.path, &[&"--no-literal-pathspecs", &"grep", &"-q", &"-e", &pattern, &commit, &"--", &files])
            .await
    }

    /// Merges the base into a branch on the remote. It needs no workspace, so any replica can do it.
    pub async fn merge_base(
        &self,
        Branches { branch, base, .. }: &Branches,
        only_looks: bool,
    ) -> Result<BaseMerge, Error> {
        let head = self.fetch_head(branch).await.map_err(Error::passing)?;
        let base_head = self.fetch_head(base).await.map_err(Error::passing)?;
        let (Some(head), Some(base_head)) = (head, base_head) else { return Ok(BaseMerge::Clean) };
        if self.git.is_ancestor(self.path, &base_head, &head).await.map_err(Error::permanent)? {
            return Ok(BaseMerge::Clean);
        }
        let message = format!("Merge {base} into {branch}");
        let Some(merge) = self.merge_commit(&head, &base_head, &message).await.map_err(Error::permanent)? else {
            return Ok(BaseMerge::Conflicts);
        };
        if only_looks {
            return Ok(BaseMerge::Clean);
        }
        let Err(refusal) = self.push(&merge, branch).await else { return Ok(BaseMerge::Clean) };
        match self.fetch_head(branch).await {
            Ok(Some(now)) if now == head => Err(Error::permanent(refusal)),
            _ => Err(Error::passing(refusal)),
        }
    }

    /// `None` if the two conflict.
    async fn merge_commit(&self, ours: &str, theirs: &str, message: &str) -> Outcome<Option<String>> {
        let merged =
            self.git.exit(self.path, &[&"merge-tree", &"--write-tree", &"--no-messages", &ours, &theirs]).await?;
        if merged.code == Some(1) {
            return Ok(None);
        }
        let tree =
            merged.outcome.map_err(|stderr| format!("merging needs git 2.38 or later, and has failed: {stderr}"))?;
        let git = self.git.clone().with_identity(self.path).await;
        git.run(self.path, &[&"commit-tree", &tree, &"-p", &ours, &"-p", &theirs, &"-m", &message]).await.map(Some)
    }
}
