//! Commits what is in a card's workspace, and pushes it. Doing so again changes nothing.

use kanbridge_core::model::publishing::PublishFailure::Refused;
use kanbridge_core::model::publishing::{Branches, PublishFailure, Pushed};

use super::base::Base;
use super::locks::Lock;
use super::repository::Repository;
use super::worktree::{Unusable, Worktree};
use super::{Workspace, commit_messages};

/// How often a push is tried while other people's pushes keep coming first.
const MOST_PUSHES: usize = 3;

pub async fn publish(workspace: &Workspace<'_>, card_key: Option<&str>, title: &str) -> Result<Pushed, PublishFailure> {
    let _in_use = Lock::Use.on(&workspace.folder).read_owned().await;
    let _turn = Lock::Hooks.on(&workspace.folder).write_owned().await;
    let repository = workspace.repository().await.map_err(|failure| Refused(failure.message))?;
    let (Some(repository), Some(branch)) = (repository, workspace.branch(card_key)) else {
        return Err(PublishFailure::NoWorkspace);
    };
    workspace.repair_worktree().await;
    if workspace.is_unfinished() || !workspace.is_of_repository().await {
        return Err(PublishFailure::NoWorkspace);
    }
    let worktree = Worktree::open(workspace, &repository).await.map_err(|unusable| match unusable {
        Unusable::Foreign(folder) => PublishFailure::NestedRepository(folder),
        Unusable::Git(stderr) => Refused(stderr),
    })?;
    commit(&worktree, title).await?;
    let base = Base::fetch(&repository, workspace.settings.base.as_deref()).await;
    let base = base.map_err(|failure| Refused(failure.message))?;
    if !worktree.differs_from(&base.commit).await.map_err(Refused)? {
        return Err(PublishFailure::Empty);
    }
    let base_branch = base.branch(&repository).await.map_err(Refused)?;
    let commit = push(&repository, &worktree, &branch, &base, title).await?;
    let branches = Branches { repository: workspace.id.repository.clone(), branch, base: base_branch };
    Ok(Pushed { branches, commit: commit.into(), to: repository.destination() })
}

async fn commit(worktree: &Worktree<'_>, title: &str) -> Result<(), PublishFailure> {
    if let Some(folder) = worktree.changed_repository().await.map_err(Refused)? {
        return Err(PublishFailure::NestedRepository(folder));
    }
    let unresolved = worktree.unresolved_files().await.map_err(Refused)?;
    if !unresolved.is_empty() {
        return Err(PublishFailure::Diverged(unresolved));
    }
    worktree.commit_all(title).await.map_err(|stderr| Refused(format!("git cannot commit: {stderr}")))
}

/// Returns the commit that the remote's branch is then at.
async fn push(
    repository: &Repository<'_>,
    worktree: &Worktree<'_>,
    branch: &str,
    base: &Base,
    title: &str,
) -> Result<String, PublishFailure> {
    if repository.remote.is_none() {
        return worktree.head().await.map_err(Refused);
    }
    let failed = |stderr| Refused(format!("git cannot push {branch}: {stderr}"));
    let mut theirs = repository.fetch_head(branch).await.map_err(failed)?;
    commit_messages::defuse(worktree, &base.commit).await.map_err(Refused)?;
    let mut pushes = 0;
    loop {
        if let Some(theirs) = &theirs {
            take_in(worktree, theirs, branch, title).await?;
        }
        let ours = worktree.head().await.map_err(Refused)?;
        let pushed = if theirs.as_ref() == Some(&ours) { Ok(()) } else { repository.push(&ours, branch).await };
        let Err(refusal) = pushed else {
            worktree.mark_pushed(&ours).map_err(Refused)?;
            return Ok(ours);
        };
        pushes += 1;
        match repository.fetch_head(branch).await {
            Ok(now) if now != theirs && pushes < MOST_PUSHES => theirs = now,
            _ => return Err(failed(refusal)),
        }
    }
}

/// Keeps what someone has pushed to the branch during the run.
async fn take_in(worktree: &Worktree<'_>, theirs: &str, branch: &str, title: &str) -> Result<(), PublishFailure> {
    let conflicts = worktree.take_in(theirs, branch, title).await.map_err(Refused)?;
    if conflicts.is_empty() {
        return Ok(());
    }
    worktree.abort_merge().await.map_err(Refused)?;
    Err(PublishFailure::Diverged(conflicts))
}
