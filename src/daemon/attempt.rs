//! The task that carries out one attempt of a run.

use std::sync::Arc;

use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join;
use jiff::{Timestamp, Unit};
use kanbridge_connectors::tasks;
use kanbridge_core::answer::{Outcome, Rules};
use kanbridge_core::engine::{BlobId, Event, Part, RunEvent};
use kanbridge_core::model::attempt::{Answer, Attempt, Failure, FailureClass, Job, Stop};
use kanbridge_core::model::ids::{CardKey, ExecutorName};
use tokio::sync::{mpsc, watch};

use super::backend::Handover;
use super::events::{Events, Update};
use super::inbox::Inbox;
use super::replica::saved_answers;
use super::run_log::{RunLog, RunLogs};
use super::{Connections, panics, steps};
use crate::executors::{Call, CardAccess, Link, Progress, Runner};
use crate::store::{self, Store};

/// In bytes.
const LARGE_ANSWER: usize = 1 << 20;
const WAITING_REPORTS: usize = 32;

/// Controls an attempt that is under way.
pub struct RunHandle {
    stop_agent: watch::Sender<Option<Stop>>,
    stop_hooks: watch::Sender<Option<Stop>>,
    approvals: mpsc::Sender<bool>,
}

impl RunHandle {
    /// Stops the agent and the hooks. The first reason given is the one that counts.
    pub fn stop(&self, stop: Stop) {
        self.stop_agent.send_modify(|reason| *reason = reason.or(Some(stop)));
        self.stop_hooks.send_modify(|reason| *reason = reason.or(Some(stop)));
    }

    pub fn stop_agent(&self) {
        self.stop_agent.send_modify(|reason| *reason = reason.or(Some(Stop::Cancel)));
    }

    pub fn approve(&self, allow: bool) {
        // The channel is full only if this request has been answered already.
        let _ = self.approvals.try_send(allow);
    }
}

pub struct AttemptTask {
    pub card: CardKey,
    pub executor: ExecutorName,
    pub request: BlobId,
    pub attempt: Attempt,
    pub connections: Arc<Connections>,
    pub store: Arc<dyn Store>,
    pub inbox: Inbox,
    pub handover: Arc<dyn Handover>,
}

impl AttemptTask {
    /// If the attempt is `watched`, the engine receives its text as it streams.
    pub fn start(
        self,
        logs: &RunLogs,
        events: Events,
        watched: bool,
        rules: Rules,
        access: Option<CardAccess>,
    ) -> RunHandle {
        let (stop_agent, agent_stop_reason) = watch::channel(None);
        let (stop_hooks, hooks_stop_reason) = watch::channel(None);
        let (approvals, approved) = mpsc::channel(1);
        let began = Timestamp::now().round(Unit::Second).unwrap_or_default();
        let heading = format!("attempt {} on {}, {began}", self.attempt.number, self.executor);
        let mut log = logs.open(&self.card, self.request.transition, self.request.run, heading);
        tasks::spawn(async move {
            let (progress, reports) = mpsc::channel(WAITING_REPORTS);
            let link = Link { progress, stop: agent_stop_reason, approvals: approved };
            let run = async {
                let outcome = self.run(rules, link, hooks_stop_reason, access).await.unwrap_or_else(Outcome::Failure);
                let saved = self.handover.save_answer(&self, &outcome).await;
                (outcome, saved)
            };
            let both = join(run, self.follow(reports, &mut log, &events, watched)).map(|(ended, ())| ended);
            let (outcome, saved) = panics::catch(both).await.unwrap_or_else(|panic| {
                (Outcome::Failure(Failure::new(FailureClass::Permanent, panic.to_string())), None)
            });
            if let Outcome::Failure(failure) = &outcome {
                log.line(&format!("[{failure}]"));
                log.flush().await;
            }
            let report = self.report_end(outcome);
            match saved {
                Some(file) => self.handover.report_saved_answer(&self, &file, Box::pin(report)).await,
                None => report.await,
            }
        });
        RunHandle { stop_agent, stop_hooks, approvals }
    }

    /// Ends an attempt that an earlier daemon left running.
    pub async fn abandon(self) -> Event {
        if let Ok((runner, job)) = self.load_request().await
            && let Err(panic) = panics::catch(runner.abandon(&job, &self.attempt)).await
        {
            tracing::error!(card = self.card.id.as_str(), "a cancelled attempt may still be running: {panic}");
        }
        Event::Run(self.card, self.attempt.key, RunEvent::Ended(Box::new(Outcome::Failure(stopped()))))
    }

    /// Reads one of the card's blobs. It waits for a database that is unreachable, which is not the attempt's fault.
    pub async fn blob(&self, id: BlobId) -> Result<Option<Bytes>, Failure> {
        let read = (|| self.store.blob(&self.card, id)).retry(ConstantBuilder::new().without_max_times());
        let read = Box::pin(read.when(|error| matches!(error, store::Error::Unreachable(_))).into_future());
        self.inbox.while_owned(read).await.ok_or_else(stopped)?.map_err(|error| unreadable(&error))
    }

    async fn load_request(&self) -> Result<(&Runner, Job), Failure> {
        let Some(runner) = self.connections.runners.get(&self.executor) else {
            let message = format!("executor {} is no longer in the config", self.executor);
            return Err(Failure::new(FailureClass::Transient, message));
        };
        let bytes = self.blob(self.request).await?.unwrap_or_default();
        Ok((runner, serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?))
    }

    /// The answer that this attempt received under the board's previous owner, with its hooks already run.
    async fn handed_over_answer(&self) -> Result<Option<Answer>, Failure> {
        if !self.attempt.resend {
            return Ok(None);
        }
        let blob = self.blob(saved_answers::blob_id(self.request)).await?;
        Ok(blob.and_then(|blob| saved_answers::read(&blob, &self.attempt)))
    }

    /// What the run's earlier attempts have stored.
    async fn checkpoints(&self) -> Result<Vec<Bytes>, Failure> {
        let mut checkpoints = Vec::new();
        if !self.attempt.resend && self.attempt.generation == 0 {
            return Ok(checkpoints);
        }
        while let Some(bytes) = self.blob(BlobId { part: Part::Checkpoint(checkpoints.len()), ..self.request }).await? {
            checkpoints.push(bytes);
        }
        Ok(checkpoints)
    }

    async fn run(
        &self,
        rules: Rules,
        link: Link,
        stop_hooks: watch::Receiver<Option<Stop>>,
        card_access: Option<CardAccess>,
    ) -> Result<Outcome, Failure> {
        let (runner, job) = self.load_request().await?;
        if let Some(answer) = self.handed_over_answer().await? {
            return Ok(steps::outcome_of(answer, &job, rules).await);
        }
        let workspace = self.connections.workspace(&self.card, &job.workspace);
        let uses_workspace = runner.uses_workspace_with(&job.tools);
        let checkpoints = self.checkpoints().await?;
        let call = Call { card_access, checkpoints, ..Call::new(job, self.attempt.clone(), workspace.folder.clone()) };
        let steps = Box::pin(steps::run(runner, &workspace, call, rules, link, stop_hooks));
        if uses_workspace { Ok(self.handover.in_workspace(self, &workspace, steps).await) } else { Ok(steps.await) }
    }

    async fn follow(&self, mut reports: mpsc::Receiver<Progress>, log: &mut RunLog, events: &Events, watched: bool) {
        let mut received = Vec::new();
        while reports.recv_many(&mut received, WAITING_REPORTS).await > 0 {
            for report in received.drain(..) {
                self.pass_on(report, log, watched).await;
            }
            log.flush().await;
            events.publish(|| Update::Log { board: self.card.board.clone(), id: self.card.id.clone() });
        }
    }

    async fn pass_on(&self, report: Progress, log: &mut RunLog, watched: bool) {
        let event = match report {
            Progress::Log(line) | Progress::Thought(line) => return log.line(&line),
            Progress::HookOutput(text) => return log.text(&text),
            Progress::Text(text) if !watched => return log.text(&text),
            Progress::Text(text) => {
                log.text(&text);
                RunEvent::Text(text)
            }
            Progress::Handle(handle) => RunEvent::Handle(handle),
            Progress::Conversation(event) => RunEvent::Conversation(event),
            Progress::Usage(usage) => RunEvent::Usage(usage),
            Progress::Approval(question) => RunEvent::Approval(question),
            Progress::ApprovalLapsed => RunEvent::ApprovalLapsed,
            Progress::Checkpoint(number, bytes) => RunEvent::Checkpoint(number, bytes),
            Progress::MissingTools(tools) => RunEvent::MissingTools(tools),
            Progress::Barrier(barrier) => {
                log.flush().await;
                self.inbox.all_stored().await;
                return drop(barrier);
            }
        };
        // Whoever sees the event finds what led to it in the log.
        log.flush().await;
        self.report(event).await;
    }

    async fn report_end(&self, outcome: Outcome) {
        let size =
            |answer: &Answer| answer.text.len() + answer.attachments.iter().map(|it| it.bytes.len()).sum::<usize>();
        let is_large = outcome.answer().is_ok_and(|answer| size(answer) > LARGE_ANSWER);
        let event = Event::Run(self.card.clone(), self.attempt.key.clone(), RunEvent::Ended(Box::new(outcome)));
        if is_large { self.inbox.large_event(event).await } else { self.inbox.event(event).await }
    }

    async fn report(&self, event: RunEvent) {
        self.inbox.event(Event::Run(self.card.clone(), self.attempt.key.clone(), event)).await;
    }
}

fn stopped() -> Failure {
    Failure::new(FailureClass::Stopped, "stopped")
}

fn unreadable(error: &dyn std::error::Error) -> Failure {
    Failure::new(FailureClass::Transient, format!("the stored request cannot be read: {error}"))
}
