//! Getting a workspace ready for an attempt.

use std::fs::{self, File};
use std::io;

use kanbridge_core::model::attempt::{Failure, FailureClass};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard};

use super::locks::Lock;
use super::{Hook, HookContext, Workspace, blocking, save};

/// While this file is there, the workspace is half made or half removed, and holds nobody's work.
const UNFINISHED: &str = "unfinished";

impl Workspace<'_> {
    /// Makes the workspace if need be, and keeps it from being removed for as long as the guard lives.
    pub async fn enter(&self, context: &HookContext) -> Result<OwnedRwLockReadGuard<()>, Failure> {
        let in_use = context.unless_stopped(Lock::Use.on(&self.folder).read_owned()).await?;
        let _hooks_lock = self.lock_for_hooks(context).await?;
        self.mark_used().map_err(|error| self.io_failure(error))?;
        context.unless_stopped(self.repair_worktree()).await?;
        if self.is_unfinished() || !self.folder.exists() {
            self.make(context).await?;
        } else if !context.unless_stopped(self.is_of_repository()).await? {
            self.remove_if_empty()?;
            self.make(context).await?;
        }
        context.unless_stopped(self.hide_roster()).await??;
        self.move_attachments_in().map_err(|error| self.io_failure(error))?;
        Ok(in_use)
    }

    /// The branches of a team work side by side, but their hooks take turns.
    pub async fn lock_for_hooks(&self, context: &HookContext) -> Result<OwnedRwLockWriteGuard<()>, Failure> {
        context.unless_stopped(Lock::Hooks.on(&self.folder).write_owned()).await
    }

    async fn make(&self, context: &HookContext) -> Result<(), Failure> {
        let io_failure = |error| self.io_failure(error);
        let is_one_step = self.settings.repository.is_none() && self.settings.after_create.is_none();
        if is_one_step && !self.is_unfinished() {
            return fs::create_dir_all(&self.folder).map_err(io_failure);
        }
        self.discard().await.map_err(io_failure)?;
        match context.unless_stopped(self.repository()).await?? {
            Some(repository) => {
                context.unless_stopped(self.check_out(&repository, context.branch.as_deref())).await??
            }
            None => fs::create_dir_all(&self.folder).map_err(io_failure)?,
        }
        self.require(Hook::AfterCreate, context).await?;
        let metadata_dir = self.metadata_dir.clone();
        let mark_finished = move || {
            fs::remove_file(metadata_dir.join(UNFINISHED))?;
            File::open(metadata_dir)?.sync_all()
        };
        blocking(mark_finished).await.map_err(io_failure)
    }

    fn remove_if_empty(&self) -> Result<(), Failure> {
        fs::remove_dir(&self.folder).map_err(|_| {
            let message = format!(
                "{} holds earlier work, but is no worktree of `repository`; move it aside, then `kanbridge retry`",
                self.folder.display()
            );
            Failure::new(FailureClass::Permanent, message)
        })
    }

    pub(super) fn is_unfinished(&self) -> bool {
        self.metadata_dir.join(UNFINISHED).exists()
    }

    /// Removes the folder whatever it holds. Its branch stays.
    pub(super) async fn discard(&self) -> io::Result<()> {
        let (mark, folder) = (self.metadata_dir.join(UNFINISHED), self.folder.clone());
        blocking(move || {
            save(&mark, b"")?;
            if folder.exists() {
                fs::remove_dir_all(folder)?;
            }
            Ok(())
        })
        .await?;
        self.forget_worktree().await;
        Ok(())
    }
}
