//! What `kanbridge check` reports about workspaces.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use kanbridge_connectors::forge::ForgeSettings;
use kanbridge_connectors::{Environment, Finding, Level};
use kanbridge_core::model::attempt::Failure;
use kanbridge_core::model::ids::CardKey;
use kanbridge_core::model::workspace::WorkspaceId;

use super::base::Base;
use super::{Hook, Repository, Workspace, root};
use crate::config::BoardConfig;
use crate::executors::Runner;
use crate::sandbox::Sandbox;
use crate::setup::Setup;

pub async fn check(setup: &Setup, board: &BoardConfig) -> Vec<Finding> {
    let mut findings = Vec::new();
    let labels = board.repositories.iter().map(|repository| Some(repository.label.clone()));
    for repository in [None].into_iter().chain(labels) {
        let id = WorkspaceId { suffix: None, repository };
        let workspace = Workspace::of(&setup.config, &CardKey { board: board.name.clone(), id: "check".into() }, &id);
        findings.extend(check_workspace(&workspace).await);
    }
    if board.workspaces().any(|workspace| workspace.verify.is_some()) {
        findings.push(Sandbox::new(&setup.config).check("verify", true).await);
    }
    let webhook_secret = board.forge.as_ref().and_then(|forge| forge.webhook_secret_env.as_ref());
    findings.extend(webhook_secret.and_then(|name| name.load().err()).map(|missing| error(missing.to_string())));
    let runners = Runner::all(&setup.config);
    let is_remote = |agent: &_| {
        setup.executor_of(agent).ok().and_then(|name| runners.get(&name)).is_some_and(|runner| !runner.uses_workspace())
    };
    let remote: Vec<&str> =
        setup.roster.with_prompts().filter(|agent| is_remote(agent)).map(|agent| &*agent.id).collect();
    let is_set = board.workspaces().any(|workspace| {
        workspace.repository.is_some() || Hook::ALL.iter().any(|hook| hook.command(workspace).is_some())
    });
    if is_set && !remote.is_empty() {
        let message =
            format!("no workspace, hook or `verify` applies to {}, whose executor is a server", remote.join(", "));
        findings.push(Finding::new(Level::Warning, message));
    }
    findings
}

fn error(message: impl Into<String>) -> Finding {
    Finding::new(Level::Error, message)
}

async fn check_workspace(workspace: &Workspace<'_>) -> Vec<Finding> {
    let missing = Hook::ALL.into_iter().filter_map(|hook| workspace.ensure_installed(hook).err());
    let mut findings: Vec<Finding> = missing.map(|failure| error(failure.message)).collect();
    findings.extend(check_repository(workspace).await.unwrap_or_else(|failure| vec![error(failure.message)]));
    findings
}

async fn check_repository(workspace: &Workspace<'_>) -> Result<Vec<Finding>, Failure> {
    let Some(repository) = workspace.repository().await? else { return Ok(Vec::new()) };
    let base = Base::fetch(&repository, workspace.settings.base.as_deref()).await?;
    let shown = repository.path.canonicalize().unwrap_or_default();
    let labelled = workspace.id.repository.as_ref().map(|label| format!(" labelled `{label}`")).unwrap_or_default();
    let message = format!("each card{labelled} gets a branch of {}, from {}", shown.display(), base.name);
    let mut findings = vec![Finding::new(Level::Ok, message)];
    let Repository { git, path, .. } = &repository;
    if repository.uses_lfs(&base.commit).await == Ok(true)
        && git.run(path, &[&"config", &"filter.lfs.clean"]).await.is_err()
    {
        findings.push(error("the repository has files in LFS; install git-lfs, and run `git lfs install`"));
    }
    if let Some(forge) = workspace.board.and_then(|board| board.forge.as_ref()) {
        let branch = workspace.branch(None).unwrap_or_default();
        findings.extend(check_publishing(&repository, &forge.settings, &base, &branch).await);
    }
    Ok(findings)
}

async fn check_publishing(
    repository: &Repository<'_>,
    settings: &ForgeSettings,
    base: &Base,
    branch: &str,
) -> Vec<Finding> {
    let Repository { git, path, .. } = repository;
    let mut findings = Vec::new();
    if !git.has_identity(path).await {
        let message = "git has no identity here, so commits are made as `kanbridge`; set `git config user.name` and \
                       `user.email`";
        findings.push(Finding::new(Level::Warning, message));
    }
    let Some(remote) = &repository.remote else {
        findings
            .push(Finding::new(Level::Warning, "the repository has no remote, so work is committed and not pushed"));
        return findings;
    };
    findings.push(match repository.try_push(&base.commit, branch).await {
        Ok(()) => Finding::new(Level::Ok, format!("git can push to `{remote}`")),
        Err(stderr) => error(format!("git cannot push to `{remote}`: {stderr}")),
    });
    let Some(address) = &repository.forge else {
        let message = format!(
            "`{remote}` is on no known forge, so branches are pushed and no pull request is opened; for GitHub \
             Enterprise, Gitea or Forgejo, set `forge`"
        );
        findings.push(Finding::new(Level::Warning, message));
        return findings;
    };
    if git.run(path, &[&"merge-tree", &"--write-tree", &base.commit, &base.commit]).await.is_err() {
        findings.push(error("merging a pull request's base needs git 2.38 or later; upgrade git"));
    }
    match address.open(settings, Arc::new(Environment)) {
        Ok(forge) => findings.extend(forge.check(branch).await),
        Err(problem) => findings.push(problem.into()),
    }
    findings
}

/// Returns a warning if agent CLIs would find the roster above their working folder, and take it for their instructions.
pub fn stray_roster(setup @ Setup { config, roster }: &Setup) -> Option<String> {
    let mut used = roster.with_prompts().filter_map(|agent| config.executors.get(&setup.executor_of(agent).ok()?));
    let uses_agent_cli = used.any(|executor| executor.settings.may_be_agent_cli());
    let is_read_by_clis = config.agents.ends_with("AGENTS.md") || config.agents.ends_with("CLAUDE.md");
    if !uses_agent_cli || !is_read_by_clis {
        return None;
    }
    let roster_dir = normalized(config.agents.parent()?);
    let is_in_home = std::env::home_dir().is_some_and(|home| normalized(&home) == roster_dir);
    let is_chosen = config.workspaces.dir.is_some() || is_in_home;
    if !is_chosen || !normalized(&root(config)).starts_with(&roster_dir) {
        return None;
    }
    Some(format!(
        "the workspaces lie below {}, so agent CLIs may read every agent's prompt; set `workspaces.dir` to a \
         folder elsewhere, or rename the roster and set `agents`",
        config.agents.display()
    ))
}

/// Resolves `..` and links in a path that may not exist yet.
fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normalized, part| {
        if part == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(part);
        }
        normalized.canonicalize().unwrap_or(normalized)
    })
}
