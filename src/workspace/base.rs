//! Where a card's new branch starts.
//!
//! That branch gets pushed. Unless `base` says otherwise, it therefore starts from what the remote already has, and not
//! from the person's checkout, whose commits may be private.

use kanbridge_connectors::git::Outcome;
use kanbridge_core::model::attempt::{Failure, FailureClass};

use super::repository::Repository;

pub struct Base {
    /// As people would write it, such as `origin/main`.
    pub name: String,
    pub commit: String,
}

fn permanent(message: String) -> Failure {
    Failure::new(FailureClass::Permanent, message)
}

impl Base {
    /// `configured` is the config's `base`.
    pub async fn fetch(repository: &Repository<'_>, configured: Option<&str>) -> Result<Self, Failure> {
        let name = match (configured, &repository.remote) {
            (Some(base), _) => {
                fetch_if_remote(repository, base).await?;
                base.to_owned()
            }
            (None, Some(remote)) => fetch_default_branch(repository, remote).await?,
            (None, None) => "HEAD".to_owned(),
        };
        let commit = repository.git.commit_of(repository.path, &name).await.map_err(|_| {
            permanent(format!("{} has no commit `{name}`; make one, or fix `base`", repository.path.display()))
        })?;
        Ok(Self { name: name.trim_start_matches("refs/remotes/").to_owned(), commit })
    }

    /// The branch that a pull request is to be merged into. A tag or a commit stands for the default branch.
    pub async fn branch(&self, repository: &Repository<'_>) -> Outcome {
        let full = full_name(repository, &self.name).await;
        let of_remote = full.strip_prefix("refs/remotes/").and_then(|rest| Some(rest.split_once('/')?.1));
        match (of_remote.or(full.strip_prefix("refs/heads/")), &repository.remote) {
            (Some(branch), _) => Ok(branch.to_owned()),
            (None, Some(remote)) => Ok(default_branch_of(repository, remote).await?.unwrap_or(self.name.clone())),
            (None, None) => Ok(self.name.clone()),
        }
    }
}

async fn full_name(repository: &Repository<'_>, name: &str) -> String {
    repository.git.run(repository.path, &[&"rev-parse", &"--symbolic-full-name", &name]).await.unwrap_or_default()
}

async fn fetch_if_remote(repository: &Repository<'_>, base: &str) -> Result<(), Failure> {
    let name = full_name(repository, base).await;
    let Some((remote, branch)) = name.strip_prefix("refs/remotes/").and_then(|rest| rest.split_once('/')) else {
        return Ok(());
    };
    match repository.fetch(remote, branch).await {
        Ok(_) => Ok(()),
        Err(stderr) => Err(Failure::new(FailureClass::Transient, format!("`{base}` cannot be fetched: {stderr}"))),
    }
}

async fn default_branch_of(repository: &Repository<'_>, remote: &str) -> Outcome<Option<String>> {
    let Repository { git, path, .. } = repository;
    let heads = git.run(path, &[&"ls-remote", &"--symref", &"--", &remote, &"HEAD", &"refs/heads/*"]).await?;
    Ok(default_branch(&heads).map(str::to_owned))
}

/// Returns its full name. While the remote is unreachable, the branch is taken as it was last fetched.
async fn fetch_default_branch(repository: &Repository<'_>, remote: &str) -> Result<String, Failure> {
    let fetched = match default_branch_of(repository, remote).await {
        Ok(Some(branch)) => repository.fetch(remote, &branch).await,
        Ok(None) => {
            return Err(permanent(format!(
                "the remote `{remote}` has no default branch to start from; push one, or set `base`"
            )));
        }
        Err(stderr) => Err(stderr),
    };
    let stderr = match fetched {
        Ok(name) => return Ok(name),
        Err(stderr) => stderr,
    };
    for branch in ["HEAD", "main", "master"] {
        let name = format!("refs/remotes/{remote}/{branch}");
        if repository.git.commit_of(repository.path, &name).await.is_ok() {
            tracing::warn!("`{remote}` cannot be fetched, so a branch starts from its last known state: {stderr}");
            return Ok(name);
        }
    }
    Err(Failure::new(FailureClass::Transient, format!("the remote `{remote}` cannot be fetched: {stderr}")))
}

/// Reads what `git ls-remote --symref` prints. A bare repository's `HEAD` can name a branch that was never pushed.
fn default_branch(heads: &str) -> Option<&str> {
    let named = heads.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
    let branches: Vec<&str> = heads.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1)).collect();
    let only = if branches.len() == 1 { Some(branches[0]) } else { None };
    [named, Some("main"), Some("master"), only].into_iter().flatten().find(|branch| branches.contains(branch))
}
