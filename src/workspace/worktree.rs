//! Commits and merges in a card's worktree.
//!
//! These run outside the sandbox, and git obeys the config of any repository that it finds inside the worktree. So a
//! [`Worktree`] exists only once it is known that no agent has put one in the place of a submodule.

use std::fs;
use std::path::{Path, PathBuf};

use kanbridge_connectors::forge::text;
use kanbridge_connectors::git::Outcome;

use super::Workspace;
use super::git::{Arguments, Git};
use super::repository::Repository;
use crate::private::save;

/// Among our files about a workspace: the remote's newest commit, as the worktree last pushed it or took it in.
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

fn commit_message(text: &str) -> String {
    text::plain(&text.replace('\0', ""))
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

    pub async fn run(&self, arguments: Arguments<'_>) -> Outcome {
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
        let message = commit_message(&message);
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

    /// Takes in the remote's branch, whose newest commit is `theirs`. Returns the files with conflicts, as a merge does.
    pub async fn take_in(&self, theirs: &str, branch: &str, title: &str) -> Outcome<Vec<String>> {
        let conflicts = match self.dropped_commit(theirs).await? {
            Some(dropped) => self.move_onto_rewritten(&dropped, theirs, title).await?,
            None if self.contains(theirs).await? => Vec::new(),
            None => self.merge(theirs, branch).await?,
        };
        if conflicts.is_empty() {
            self.mark_pushed(theirs)?;
        }
        Ok(conflicts)
    }

    /// What the remote's branch was at before someone rewrote it, if our work builds on that.
    pub async fn dropped_commit(&self, theirs: &str) -> Outcome<Option<String>> {
        let Some(pushed) = last_pushed(self.metadata_dir) else { return Ok(None) };
        let is_dropped = self.contains(&pushed).await? && !self.git.is_ancestor(self.folder, &pushed, theirs).await?;
        Ok(is_dropped.then_some(pushed))
    }

    /// Puts our new work on top of `theirs` as one commit. A plain merge would bring back what they have taken out.
    async fn move_onto_rewritten(&self, dropped: &str, theirs: &str, title: &str) -> Outcome<Vec<String>> {
        // Their rewrite as an ordinary commit. Its id is the same each time, which tells whether it has been merged.
        let (git, their_tree) = (self.git.clone().with_fixed_signature(), format!("{theirs}^{{tree}}"));
        let rewrite = git.run(self.folder, &[&"commit-tree", &their_tree, &"-p", &dropped, &"-m", &theirs]).await?;
        if !self.contains(&rewrite).await? {
            let conflicts = self.merge(&rewrite, "the rewritten branch").await?;
            if !conflicts.is_empty() {
                return Ok(conflicts);
            }
        }
        let mut head = theirs.to_owned();
        if !self.git.holds(self.folder, &[&"diff", &"--quiet", &theirs, &"HEAD", &"--"]).await? {
            head = self.run(&[&"commit-tree", &"HEAD^{tree}", &"-p", &theirs, &"-m", &commit_message(title)]).await?;
        }
        self.run(&[&"update-ref", &"HEAD", &head]).await.map(|_| Vec::new())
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

    /// The conflicts of the merge that is under way which still have markers, or which nobody has touched.
    pub async fn unresolved_files(&self) -> Outcome<Vec<String>> {
        if !self.is_merging().await {
            return Ok(Vec::new());
        }
        let differing_from = async |side: &str| {
            self.git.names(self.folder, &[&"diff", &"--name-only", &"-z", &"-G^(<<<<<<<|>>>>>>>) ", &side, &"--"]).await
        };
        let (mut files, theirs) = (differing_from("HEAD").await?, differing_from("MERGE_HEAD").await?);
        files.retain(|file| theirs.contains(file));
        // A binary or deleted file has no markers, and an agent in the sandbox cannot tell git that it is resolved.
        let merge_file = self.run(&[&"rev-parse", &"--path-format=absolute", &"--git-path", &"MERGE_HEAD"]).await?;
        let changed_at = |path: &Path| path.symlink_metadata().and_then(|metadata| metadata.modified()).ok();
        let merged_at = changed_at(Path::new(&merge_file));
        for file in self.conflicts().await? {
            if changed_at(&self.folder.join(&file)).is_some_and(|at| Some(at) <= merged_at) && !files.contains(&file) {
                files.push(file);
            }
        }
        Ok(files)
    }

    pub async fn differs_from(&self, base: &str) -> Outcome<bool> {
        Ok(!self.git.holds(self.folder, &[&"diff", &"--quiet", &format!("{base}...HEAD"), &"--"]).await?)
    }

    pub fn last_pushed(&self) -> Option<String> {
        last_pushed(self.metadata_dir)
    }

    /// Whether the worktree has no commit that the remote has not had.
    pub async fn is_all_pushed(&self) -> Outcome<bool> {
        Ok(last_pushed(self.metadata_dir) == Some(self.head().await?))
    }

    pub fn mark_pushed(&self, commit: &str) -> Outcome<()> {
        save(&self.metadata_dir.join(LAST_PUSHED), commit.as_bytes()).map_err(|error| error.to_string())
    }
}
