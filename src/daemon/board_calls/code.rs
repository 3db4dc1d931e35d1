//! Carries out the engine's polls and calls on a repository and its forge.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kanbridge_connectors::forge::{Forge, Found, NewPullRequest, PullRequest, PullRequestState};
use kanbridge_connectors::{Error, Result, Token};
use kanbridge_core::engine::{
    BaseMergeRequest, BlobId, CodeCall, Opening, PullRequestPoll, PullRequestQuery, PullRequestReply, Reply,
};
use kanbridge_core::explain::pull_requests;
use kanbridge_core::model::ids::{BoardName, CardKey};
use kanbridge_core::model::publishing::{BaseMerge, Branches};
use kanbridge_core::model::workspace::WorkspaceId;
use kanbridge_core::prompt::Extras;

use super::{answer, blob};
use crate::daemon::backend::Handover;
use crate::daemon::{Connections, panics};
use crate::process::Blanker;
use crate::store::Store;
use crate::workspace;

/// How much of the end of a failed job's log goes into a prompt, and for how many jobs.
const LOG_BYTES: usize = 12 << 10;
const MOST_LOGS: usize = 8;

pub async fn poll(
    connections: &Connections,
    board: &BoardName,
    numbers: BTreeMap<Option<String>, Vec<u64>>,
) -> PullRequestPoll {
    let mut poll = PullRequestPoll::new();
    for (repository, numbers) in numbers {
        let read = async { connections.forge(board, repository.as_deref()).await?.read(&numbers).await };
        let result = panics::catch(read).await.unwrap_or_else(|panic| Err(Error::passing(panic.to_string())));
        poll.insert(repository, result);
    }
    poll
}

/// Adds the pull request as it is now, and the logs of its failed checks.
pub async fn fetch_feedback(
    connections: &Connections,
    board: &BoardName,
    workspace: &WorkspaceId,
    query: &PullRequestQuery,
    extras: &mut Extras,
) -> Result<()> {
    let read = async {
        let forge = connections.forge(board, workspace.repository.as_deref()).await?;
        Ok((read_one(&*forge, query.number).await?, forge))
    };
    let (pull_request, forge) = match read.await {
        Ok(found) => found,
        Err(error) if query.is_required => return Err(error),
        // Its feedback stays unhandled, and sends the card back later.
        Err(_) => return Ok(()),
    };
    let failed_now = pull_request.iter().flat_map(PullRequest::failed_checks).filter_map(|check| check.job);
    let jobs: BTreeSet<u64> = query.failed_jobs.iter().copied().chain(failed_now).collect();
    let blanker = Blanker::load(&connections.setup.config.secrets);
    // The newest jobs have the highest ids.
    for job in jobs.into_iter().rev().take(MOST_LOGS) {
        let log = forge.job_log(job, LOG_BYTES).await.unwrap_or_else(|error| Some(format!("(unreadable: {error})")));
        extras.job_logs.extend(log.map(|log| (job, blanker.text(log))));
    }
    extras.pull_request = pull_request;
    Ok(())
}

async fn read_one(forge: &dyn Forge, number: u64) -> Result<Option<PullRequest>> {
    Ok(forge.read(&[number]).await?.pop())
}

/// Makes the calls about one card.
pub struct CodeCalls<'a> {
    pub connections: &'a Connections,
    pub store: &'a dyn Store,
    pub handover: &'a dyn Handover,
    pub card: &'a CardKey,
}

impl CodeCalls<'_> {
    pub async fn call(&self, call: CodeCall) -> Reply {
        match call {
            CodeCall::Push { workspace, key, title, reply } => {
                let workspace = self.connections.workspace(self.card, &workspace);
                let push = async {
                    let pushed = Box::pin(workspace::publish(&workspace, key.as_deref(), &title)).await;
                    if pushed.is_ok() {
                        self.handover.workspace_published(self.card, &workspace).await;
                    }
                    Ok(pushed)
                };
                answer(reply, push).await
            }
            CodeCall::Open { opening, title, card_url, reply } => {
                answer(reply, self.open(&opening, &title, card_url.as_deref())).await
            }
            CodeCall::Reply { comment, token, resend, reply } => {
                answer(reply, self.reply(&comment, &token, resend)).await
            }
            CodeCall::MergeBase(request, reply) => answer(reply, self.merge_base(&request)).await,
            CodeCall::RemoveWorkspace(workspace, reply) => answer(reply, self.remove_workspace(&workspace)).await,
        }
    }

    async fn forge(&self, repository: Option<&str>) -> Result<Arc<dyn Forge>> {
        self.connections.forge(&self.card.board, repository).await
    }

    async fn text(&self, id: BlobId) -> Result<String> {
        Ok(String::from_utf8_lossy(&blob(self.store, self.card, id).await?).into_owned())
    }

    async fn open(&self, opening: &Opening, title: &str, card_url: Option<&str>) -> Result<Found> {
        let Branches { repository, branch, base } = &opening.branches;
        let forge = self.forge(repository.as_deref()).await?;
        let newest = forge.find(branch, base).await?;
        if let Some(found) = newest.clone().filter(|found| found.state == PullRequestState::Open) {
            return Ok(found);
        }
        // One that a person has pointed at another base is known only by its number.
        let numbers = BTreeSet::from_iter(opening.known.into_iter().chain(newest.map(|found| found.number)));
        for earlier in forge.read(&Vec::from_iter(numbers)).await? {
            if opening.is_served_by(&earlier) {
                return Ok(Found { number: earlier.number, url: earlier.url, state: earlier.state });
            }
        }
        let body = pull_requests::description(&self.text(opening.result).await?, card_url);
        forge.open(&NewPullRequest { branch, base, title, body: &body }).await
    }

    async fn reply(&self, reply: &PullRequestReply, token: &Token, resend: bool) -> Result<()> {
        let forge = self.forge(reply.repository.as_deref()).await?;
        if resend {
            let mut remarks = read_one(&*forge, reply.number).await?.into_iter().flat_map(|read| read.remarks);
            if remarks.any(|remark| remark.token.as_ref() == Some(token)) {
                return Ok(());
            }
        }
        let text = pull_requests::reply(&self.text(reply.result).await?, reply.commit.as_ref(), reply.thread.is_some());
        forge.reply(reply.number, reply.thread.as_ref(), &text, token).await
    }

    async fn merge_base(&self, BaseMergeRequest { branches, only_looks }: &BaseMergeRequest) -> Result<BaseMerge> {
        let id = WorkspaceId { suffix: None, repository: branches.repository.clone() };
        let workspace = self.connections.workspace(self.card, &id);
        match workspace.repository().await.map_err(|failure| Error::permanent(failure.message))? {
            Some(repository) => repository.merge_base(branches, *only_looks).await,
            None => Err(Error::permanent("the pull request's repository is no longer in the config")),
        }
    }

    async fn remove_workspace(&self, id: &WorkspaceId) -> Result<()> {
        let (board, card) = (self.card.board.as_str(), self.card.id.as_str());
        if let Err(why) = Box::pin(self.connections.workspace(self.card, id).remove_if_spare()).await {
            tracing::warn!(board, card, "its pull request is merged, but its workspace is kept: {why}");
        }
        Ok(())
    }
}
