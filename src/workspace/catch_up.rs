//! Before a run, brings other people's commits into the card's worktree: a reviewer's, and those of the base.

use kanbridge_connectors::git::Outcome;
use kanbridge_core::model::attempt::{Failure, FailureClass, Job, Publishing};

use super::Workspace;
use super::base::Base;
use super::repository::Repository;
use super::worktree::{Unusable, Worktree};

/// Returns the files with conflicts that the agent is to resolve. Only an agent whose work is published gets any.
pub async fn catch_up(workspace: &Workspace<'_>, job: &Job) -> Result<Vec<String>, Failure> {
    let Some(branch) = workspace.branch(job.card_key.as_deref()).filter(|_| !workspace.is_scratch) else {
        return Ok(Vec::new());
    };
    let Some(repository) = workspace.repository().await? else { return Ok(Vec::new()) };
    let conflicts = match Worktree::open(workspace, &repository).await {
        Ok(worktree) => CatchUp { workspace, repository: &repository, worktree, job }.run(&branch).await,
        Err(Unusable::Foreign(folder)) => Err(format!("`{folder}` is no longer a submodule; remove it")),
        Err(Unusable::Git(stderr)) => Err(stderr),
    };
    // A merge can bring the roster back.
    workspace.hide_roster().await?;
    match conflicts {
        Err(why) if job.publishing.as_ref().is_some_and(|publishing| publishing.merges_base) => {
            Err(Failure::new(FailureClass::Transient, format!("the base cannot be merged in: {why}")))
        }
        // Nothing is lost by going on, since no push is ever forced.
        Err(why) => {
            tracing::warn!(card = job.card_id.as_str(), "its branch cannot be brought up to date: {why}");
            Ok(Vec::new())
        }
        Ok(conflicts) => Ok(conflicts),
    }
}

/// The conflicts that the agent has left as they were.
pub async fn unresolved_files(workspace: &Workspace<'_>) -> Vec<String> {
    let Ok(Some(repository)) = workspace.repository().await else { return Vec::new() };
    // What goes wrong here goes wrong again when the work is published, and is reported then.
    let Ok(worktree) = Worktree::open(workspace, &repository).await else { return Vec::new() };
    worktree.unresolved_files().await.unwrap_or_default()
}

struct CatchUp<'a> {
    workspace: &'a Workspace<'a>,
    repository: &'a Repository<'a>,
    worktree: Worktree<'a>,
    job: &'a Job,
}

impl CatchUp<'_> {
    async fn run(&self, branch: &str) -> Outcome<Vec<String>> {
        if self.worktree.is_merging().await {
            return if self.job.publishing.is_some() { self.worktree.conflicts().await } else { Ok(Vec::new()) };
        }
        let mut conflicts = Vec::new();
        match self.repository.fetch_head(branch).await? {
            Some(head) => conflicts = self.follow_remote(&head, branch).await?,
            None if self.workspace.has_pull_requests() => self.follow_base().await?,
            None => {}
        }
        if conflicts.is_empty()
            && let Some(Publishing { merges_base: true, base }) = &self.job.publishing
        {
            let base = self.fetch_base(base.as_deref()).await?;
            if !self.worktree.contains(&base.commit).await? {
                conflicts = self.bring_in(&base.name, self.worktree.merge(&base.commit, &base.name)).await?;
            }
        }
        Ok(conflicts)
    }

    async fn follow_remote(&self, theirs: &str, branch: &str) -> Outcome<Vec<String>> {
        let (worktree, ours) = (&self.worktree, self.worktree.head().await?);
        // With nothing of our own on top, the remote's history is taken as it is, also if someone has rewritten it.
        let is_behind = self.repository.git.is_ancestor(self.repository.path, &ours, theirs).await?;
        if ours == theirs || ((is_behind || worktree.is_all_pushed().await?) && worktree.move_to(theirs).await.is_ok())
        {
            return worktree.mark_pushed(theirs).map(|()| Vec::new());
        }
        if worktree.contains(theirs).await? && worktree.dropped_commit(theirs).await?.is_none() {
            return Ok(Vec::new());
        }
        self.bring_in(branch, worktree.take_in(theirs, branch, &self.job.card_title)).await
    }

    /// A branch with no commit of its own moves along with the base.
    async fn follow_base(&self) -> Outcome<()> {
        let (head, base) = (self.worktree.head().await?, self.fetch_base(None).await?.commit);
        if head != base && self.repository.git.is_ancestor(self.repository.path, &head, &base).await? {
            // It fails only where an earlier agent has edited the same file, which a later merge deals with.
            let _ = self.worktree.move_to(&base).await;
        }
        Ok(())
    }

    /// `of_pull_request` takes the place of the config's base.
    async fn fetch_base(&self, of_pull_request: Option<&str>) -> Outcome<Base> {
        if let Some(name) = of_pull_request
            && let Some(commit) = self.repository.fetch_head(name).await?
        {
            return Ok(Base { name: name.to_owned(), commit });
        }
        Base::fetch(self.repository, self.workspace.settings.base.as_deref()).await.map_err(|failure| failure.message)
    }

    /// Readies the worktree for a merge, and undoes that merge if it leaves conflicts that no agent is to resolve.
    async fn bring_in(&self, name: &str, merge: impl Future<Output = Outcome<Vec<String>>>) -> Outcome<Vec<String>> {
        let is_published = self.job.publishing.is_some();
        if !self.worktree.is_clean().await? {
            if !is_published || self.worktree.changed_repository().await?.is_some() {
                return Err(format!("the workspace has changes that keep {name} from being merged"));
            }
            self.worktree.commit_all(&self.job.card_title).await?;
        }
        let conflicts = merge.await?;
        if is_published || conflicts.is_empty() {
            return Ok(conflicts);
        }
        self.worktree.abort_merge().await?;
        Err(format!("{name} conflicts with the workspace in `{}`", conflicts.join("`, `")))
    }
}
