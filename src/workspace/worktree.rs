//! Commits and merges in a card's worktree.
//!
//! These run outside the sandbox, and git obeys the config of any repository that it finds inside the worktree. So a
//! [`Worktree`] exists only once it is known that no agent has put one in the place of a submodule.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kanbridge_connectors::forge::text;
use kanbridge_connectors::git::Outcome;

use super::Workspace;
use super::git::{Arguments, Git};
use super::repository::Repository;
use crate::private::save;

/// Among our files about a workspace: the commit at which the worktree and the remote last agreed.
const LAST_PUSHED: &str = "pushed";
const SUBMODULE_MODE: &str = "160000 ";

pub struct Worktree<'a> {
    repository: &'a Repository<'a>,
    git: Git<'a>,
    folder: &'a Path,
    metadata_dir: &'a Path,
}

pub enum Unusable {
    /// This folder in the worktree is a repository that an agent has made.
    Foreign(String),
    Git(String),
}

pub fn last_pushed(metadata_dir: &Path) -> Option<String> {
    fs::read_to_string(metadata_dir.join(LAST_PUSHED)).ok()
}

/// Some projects build without a submodule that we may not read, so a failure stops no run.
pub async fn update_submodules(repository: &Repository<'_>, folder: &Path) {
    if !folder.join(".gitmodules").exists() {
        return;
    }
    let _lock = repository.lock().await;
    let arguments: Arguments<'_> = &[&"submodule", &"update", &"--quiet", &"--init", &"--recursive"];
    if let Err(stderr) = repository.git.run(folder, arguments).await {
        tracing::warn!("the submodules of {} cannot be checked out: {stderr}", folder.display());
    }
}

impl<'a> Worktree<'a> {
    pub async fn open(workspace: &'a Workspace<'_>, repository: &'a Repository<'a>) -> Result<Self, Unusable> {
        let git = repository.git.clone().with_identity(repository.path).await;
        let worktree = Self { repository, git, folder: &workspace.folder, metadata_dir: &workspace.metadata_dir };
        match worktree.foreign_repository().await.map_err(Unusable::Git)? {
            Some(folder) => Err(Unusable::Foreign(folder)),
            None => Ok(worktree),
        }
    }

    /// A real submodule keeps its config inside the repository's own folder, where no agent can write.
    async fn foreign_repository(&self) -> Outcome<Option<String>> {
        let common = self.git.common_dir(self.repository.path).await?;
        let common = Path::new(&common).canonicalize().map_err(|error| error.to_string())?;
        let mut unvisited = vec![PathBuf::new()];
        while let Some(checkout) = unvisited.pop() {
            let entries = self.git.names(&self.folder.join(&checkout), &[&"ls-files", &"--stage", &"-z"]).await?;
            let submodules = entries.iter().filter_map(|entry| entry.strip_prefix(SUBMODULE_MODE)?.split_once('\t'));
            for path in submodules.map(|(_, path)| checkout.join(path)) {
                let folder = self.folder.join(&path);
                if folder.join(".git").symlink_metadata().is_err() {
                    continue;
                }
                let link = fs::read_to_string(folder.join(".git")).unwrap_or_default();
                let target = link.strip_prefix("gitdir:").and_then(|to| folder.join(to.trim()).canonicalize().ok());
                if folder.is_symlink() || !target.is_some_and(|target| target.starts_with(&common)) {
                    return Ok(Some(path.display().to_string()));
                }
                unvisited.push(path);
            }
        }
        Ok(None)
    }

    async fn run(&self, arguments: Arguments<'_>) -> Outcome {
        self.git.run(self.folder, arguments).await
    }

    pub async fn head(&self) -> Outcome {
        self.git.commit_of(self.folder, "HEAD").await
    }

    pub async fn contains(&self, commit: &str) -> Outcome<bool> {
        self.git.is_ancestor(self.folder, commit, "HEAD").await
    }

    pub async fn is_merging(&self) -> bool {
        self.git.commit_of(self.folder, "MERGE_HEAD").await.is_ok()
    }

    async fn changes(&self) -> Outcome<Vec<String>> {
        let all = "--untracked-files=all";
        let arguments: Arguments<'_> =
            &[&"status", &"--porcelain=v2", &"-z", &"--no-renames", &all, &"--ignore-submodules=none"];
        self.git.names(self.folder, arguments).await
    }

    pub async fn is_clean(&self) -> Outcome<bool> {
        Ok(self.changes().await?.is_empty())
    }

    /// A new repository, or a submodule with new commits or edits. No commit of ours could carry those.
    pub async fn changed_repository(&self) -> Outcome<Option<String>> {
        let changes = self.changes().await?;
        let changed = changes.iter().find_map(|entry| match entry.splitn(9, ' ').collect::<Vec<_>>()[..] {
            ["1", _, state, .., path] if state.starts_with("SC") || state.starts_with("S.M") => Some(path),
            _ => entry.strip_prefix("? ")?.strip_suffix('/'),
        });
        Ok(changed.map(str::to_owned))
    }

    /// Commits all that has changed, and ends a merge that is under way.
    pub async fn commit_all(&self, title: &str) -> Outcome<()> {
        self.run(&[&"add", &"--all"]).await?;
        let is_unchanged = self.git.holds(self.folder, &[&"diff", &"--cached", &"--quiet"]).await?;
        let message = if self.is_merging().await {
            format!("Resolve conflicts: {title}")
        } else if is_unchanged {
            return Ok(());
        } else {
            title.to_owned()
        };
        let message = text::plain(&message.replace('\0', ""));
        self.run(&[&"commit", &"--quiet", &"--cleanup=whitespace", &"--allow-empty-message", &"-m", &message]).await?;
        Ok(())
    }

    /// Returns the files with conflicts. If there are any, the merge is still under way.
    pub async fn merge(&self, commit: &str, name: &str) -> Outcome<Vec<String>> {
        let message = format!("Merge {name}");
        let merged = self.run(&[&"merge", &"--quiet", &"--ff", &"--no-autostash", &"-m", &message, &commit]).await;
        let conflicts = self.conflicts().await?;
        if conflicts.is_empty() {
            merged?;
        }
        update_submodules(self.repository, self.folder).await;
        Ok(conflicts)
    }

    pub async fn abort_merge(&self) -> Outcome<()> {
        self.run(&[&"merge", &"--abort"]).await?;
        update_submodules(self.repository, self.folder).await;
        Ok(())
    }

    /// Moves the branch, and fails rather than lose an edit.
    pub async fn move_to(&self, commit: &str) -> Outcome<()> {
        self.run(&[&"reset", &"--quiet", &"--keep", &commit]).await?;
        update_submodules(self.repository, self.folder).await;
        Ok(())
    }

    pub async fn conflicts(&self) -> Outcome<Vec<String>> {
        self.git.names(self.folder, &[&"diff", &"--name-only", &"--diff-filter=U", &"-z"]).await
    }

    /// The files in which the merge that is under way has left markers that neither side has.
    pub async fn files_with_markers(&self) -> Outcome<Vec<String>> {
        if !self.is_merging().await {
            return Ok(Vec::new());
        }
        let differing_from = async |side: &str| {
            self.git.names(self.folder, &[&"diff", &"--name-only", &"-z", &"-G^(<<<<<<<|>>>>>>>) ", &side, &"--"]).await
        };
        let (mut files, theirs) = (differing_from("HEAD").await?, differing_from("MERGE_HEAD").await?);
        files.retain(|file| theirs.contains(file));
        Ok(files)
    }

    pub async fn differs_from(&self, base: &str) -> Outcome<bool> {
        Ok(!self.git.holds(self.folder, &[&"diff", &"--quiet", &format!("{base}...HEAD"), &"--"]).await?)
    }

    /// Whether the worktree has no commit that the remote has not had.
    pub async fn is_all_pushed(&self) -> Outcome<bool> {
        Ok(last_pushed(self.metadata_dir) == Some(self.head().await?))
    }

    pub fn mark_pushed(&self, commit: &str) -> Outcome<()> {
        save(&self.metadata_dir.join(LAST_PUSHED), commit.as_bytes()).map_err(|error| error.to_string())
    }

    /// Rewrites the agent's own unpushed commits whose messages would mention someone or close an issue.
    pub async fn defuse_messages(&self, base: &str) -> Outcome<()> {
        let pushed = last_pushed(self.metadata_dir).unwrap_or(base.to_owned());
        let arguments: Arguments<'_> = &[
            &"log",
            &"-z",
            &"--no-show-signature",
            &"--reverse",
            &"--topo-order",
            &"--format=%H %T %P%n%B",
            &"HEAD",
            &"--not",
            &"--remotes",
            &base,
            &pushed,
            &"--",
        ];
        let mut rewritten: BTreeMap<String, String> = BTreeMap::new();
        for entry in self.git.names(self.folder, arguments).await? {
            let (ids, message) = entry.split_once('\n').unwrap_or((&entry, ""));
            let [commit, tree, parents @ ..] = &ids.split_whitespace().collect::<Vec<_>>()[..] else { continue };
            let safe = text::plain(message);
            if safe == message && !parents.iter().any(|parent| rewritten.contains_key(*parent)) {
                continue;
            }
            let parents: Vec<String> =
                parents.iter().map(|id| format!("-p{}", rewritten.get(*id).map_or(*id, String::as_str))).collect();
            let mut arguments: Vec<&(dyn AsRef<std::ffi::OsStr> + Sync)> = vec![&"commit-tree", tree, &"-m", &safe];
            for parent in &parents {
                arguments.push(parent);
            }
            let new = self.run(&arguments).await?;
            rewritten.insert((*commit).to_owned(), new);
        }
        match rewritten.get(&self.head().await?) {
            Some(head) => self.run(&[&"update-ref", &"HEAD", head]).await.map(drop),
            None => Ok(()),
        }
    }
}
