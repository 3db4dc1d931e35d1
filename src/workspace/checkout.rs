//! A workspace as a git worktree on the card's own branch.

use std::path::{Path, PathBuf};

use kanbridge_connectors::git::Outcome;
use kanbridge_core::model::attempt::{Failure, FailureClass};

use super::base::Base;
use super::locks::Lock;
use super::repository::Repository;
use super::worktree::{last_pushed, update_submodules};
use super::{Workspace, board_folder, folder_name, root, with_suffix};

impl Workspace<'_> {
    /// The card's branch. It has the card's key if there is one, by which Jira and Linear link the two.
    pub fn branch(&self, card_key: Option<&str>) -> Option<String> {
        let plain =
            |key: &&str| (1..=64).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let name = card_key.filter(plain).map_or_else(|| folder_name(&self.card.id), str::to_owned);
        let name = with_suffix(name, self.suffix());
        self.settings.repository.as_ref()?;
        // A card keeps its branch when its board is renamed.
        let board = board_folder(&root(self.config), self.config, &self.card.board);
        Some(format!("{}{board}/{name}", self.settings.branch_prefix()))
    }

    pub(super) async fn check_out(&self, repository: &Repository<'_>, branch: Option<&str>) -> Result<(), Failure> {
        let failed = |stderr| Failure::new(FailureClass::Transient, format!("the worktree cannot be made: {stderr}"));
        let fetch_base = || Base::fetch(repository, self.settings.base.as_deref());
        let Some(branch) = branch.filter(|_| !self.is_scratch) else {
            return self.clone_for_scratch(repository, &fetch_base().await?.commit).await.map_err(failed);
        };
        let Repository { git, path, .. } = repository;
        if git.run(path, &[&"show-ref", &"--verify", &format!("refs/heads/{branch}")]).await.is_err() {
            // Another replica may have pushed the card's earlier work.
            let start = match repository.fetch_head(branch).await {
                Ok(Some(pushed)) => pushed,
                _ => fetch_base().await?.commit,
            };
            git.run(path, &[&"branch", &"--", &branch, &start]).await.map_err(failed)?;
        }
        let lock = repository.lock().await;
        git.run(path, &[&"worktree", &"add", &"--quiet", &"--", &self.folder, &branch]).await.map_err(failed)?;
        drop(lock);
        update_submodules(repository, &self.folder).await;
        Ok(())
    }

    /// Makes a clone with no remote, so that nothing can be pushed from it.
    async fn clone_for_scratch(&self, repository: &Repository<'_>, base: &str) -> Outcome<()> {
        let Repository { git, path, .. } = repository;
        let shared = git.common_dir(path).await?;
        git.run(path, &[&"clone", &"--shared", &"--no-checkout", &"--origin=origin", &shared, &self.folder]).await?;
        // Submodules and files in LFS are found by the address of the real remote.
        if let Some(remote) = &repository.remote {
            let url = git.run(path, &[&"remote", &"get-url", &"--", remote]).await?;
            git.run(&self.folder, &[&"config", &"--", &"remote.origin.url", &url]).await?;
        }
        git.run(&self.folder, &[&"checkout", &"--detach", &base]).await?;
        update_submodules(repository, &self.folder).await;
        git.run(&self.folder, &[&"remote", &"remove", &"origin"]).await.map(drop)
    }

    /// Whether the folder is a worktree of the repository. Also true if the config names no repository.
    pub(super) async fn is_of_repository(&self) -> bool {
        let Some(repository) = &self.settings.repository else { return true };
        self.folder.join(".git").exists()
            && self.git().common_dir(&self.folder).await == self.git().common_dir(repository).await
    }

    /// A worktree and its repository know each other by their paths, which are wrong once either has been moved.
    pub(super) async fn repair_worktree(&self) {
        if let Some(repository) = &self.settings.repository
            && self.folder.join(".git").is_file()
            && !is_linked_both_ways(&self.folder).unwrap_or(false)
        {
            let _lock = Lock::Repository.on(repository).write_owned().await;
            // If it fails, the folder is reported as no worktree of the repository.
            let _ = self.git().run(repository, &[&"worktree", &"repair", &self.folder]).await;
        }
    }

    /// Unregisters a worktree whose folder is gone. Git fails if it never knew the folder, which is harmless.
    pub(super) async fn forget_worktree(&self) {
        if let Some(repository) = &self.settings.repository
            && !self.is_scratch
        {
            let _lock = Lock::Repository.on(repository).write_owned().await;
            let _ = self.git().run(repository, &[&"worktree", &"remove", &"--force", &"--force", &self.folder]).await;
        }
    }

    /// Takes a roster that is committed to the repository out of the worktree, so that git sees no change.
    pub(super) async fn hide_roster(&self) -> Result<(), Failure> {
        let failed = |stderr| Failure::new(FailureClass::Transient, format!("the worktree cannot be used: {stderr}"));
        for file in self.roster_files().await.map_err(failed)? {
            self.git().run(&self.folder, &[&"update-index", &"--skip-worktree", &"--", &file]).await.map_err(failed)?;
            std::fs::remove_file(self.folder.join(file)).map_err(|error| self.io_failure(error))?;
        }
        Ok(())
    }

    /// The files in the worktree that stand where the repository has the roster or the teams.
    pub async fn roster_files(&self) -> Outcome<Vec<String>> {
        let mut files = Vec::new();
        let Some(repository) = &self.settings.repository else { return Ok(files) };
        // A bare repository has no top level, and so holds no file of ours.
        let Ok(top) = self.git().run(repository, &[&"rev-parse", &"--show-toplevel"]).await else { return Ok(files) };
        let inside = |path: &PathBuf| Some(path.canonicalize().ok()?.strip_prefix(&top).ok()?.to_owned());
        for ours in [&self.config.agents, &self.config.teams].into_iter().filter_map(inside) {
            files.extend(self.git().names(&self.folder, &[&"ls-files", &"-z", &"--", &ours]).await?);
        }
        files.retain(|file| self.folder.join(file).exists());
        Ok(files)
    }

    /// Fails, saying why, unless all that this checkout holds is also somewhere else.
    pub(super) async fn ensure_pushed(&self, checkout: &Path) -> Result<(), String> {
        let status = self
            .git()
            .run_confined(
                &self.folder,
                &self.card.board,
                checkout,
                &[&"status", &"--porcelain", &"--untracked-files=normal", &"--ignore-submodules=none"],
            )
            .await?;
        if !status.is_empty() {
            return Err(format!("{} has changes that are not committed", checkout.display()));
        }
        let unpushed = match &self.settings.repository {
            // The branches and stashes of a worktree stay in its repository.
            Some(repository) if checkout == self.folder && checkout.join(".git").is_file() => {
                let base = self.git().commit_of(repository, self.settings.base()).await?;
                // After a squash merge, no branch of the remote may have the commits that were pushed.
                let pushed = last_pushed(&self.metadata_dir).unwrap_or(base.clone());
                self.git()
                    .run(checkout, &[&"rev-list", &"-1", &"HEAD", &"--not", &"--remotes", &base, &pushed, &"--"])
                    .await?
            }
            _ => {
                self.git()
                    .run(
                        checkout,
                        &[
                            &"rev-list",
                            &"-1",
                            &"HEAD",
                            &"--branches",
                            &"--glob=refs/stash*",
                            &"--not",
                            &"--remotes",
                            &"--",
                        ],
                    )
                    .await?
            }
        };
        if unpushed.is_empty() {
            Ok(())
        } else {
            Err(format!("{} has commits that are not pushed", checkout.display()))
        }
    }
}

fn is_linked_both_ways(worktree: &Path) -> std::io::Result<bool> {
    let link = worktree.join(".git").canonicalize()?;
    let entry = worktree.join(std::fs::read_to_string(&link)?.trim_start_matches("gitdir:").trim());
    let back_link = entry.join(std::fs::read_to_string(entry.join("gitdir"))?.trim());
    Ok(back_link.canonicalize()? == link)
}
