//! Keeps an attempt's answer and files from being lost when its board moves to another replica.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use kanbridge_core::answer::Outcome;
use kanbridge_core::model::ids::CardKey;

use super::saved_answers::SavedAnswers;
use super::workspace_notes;
use crate::daemon::StateDir;
use crate::daemon::attempt::AttemptTask;
use crate::daemon::backend::Handover;
use crate::store::Postgres;
use crate::workspace::Workspace;

pub struct ReplicaHandover {
    database: Postgres,
    answers: SavedAnswers,
}

impl ReplicaHandover {
    pub fn new(state_dir: &StateDir, database: Postgres) -> Self {
        Self { answers: SavedAnswers::new(state_dir, database.clone()), database }
    }
}

#[async_trait]
impl Handover for ReplicaHandover {
    async fn in_workspace(
        &self,
        task: &AttemptTask,
        workspace: &Workspace<'_>,
        steps: BoxFuture<'_, Outcome>,
    ) -> Outcome {
        let note = match task.blob(workspace_notes::NOTE).await {
            Ok(note) => note.unwrap_or_default(),
            Err(failure) => return Outcome::Failure(failure),
        };
        if let Err(failure) = workspace_notes::check(&self.database, &task.card, workspace, &note).await {
            return Outcome::Failure(failure);
        }
        let outcome = steps.await;
        if outcome.answer().is_ok() {
            workspace_notes::update(&self.database, &task.card, workspace, Some(&note)).await;
        }
        outcome
    }

    async fn workspace_published(&self, card: &CardKey, workspace: &Workspace<'_>) {
        workspace_notes::update(&self.database, card, workspace, None).await;
    }

    async fn save_answer(&self, task: &AttemptTask, outcome: &Outcome) -> Option<PathBuf> {
        let answer = outcome.answer().ok()?;
        let saved = self.answers.save(&task.card, task.request, &task.attempt, answer).await;
        saved.inspect_err(|error| tracing::warn!("an answer cannot be saved in the state folder: {error}")).ok()
    }

    async fn report_saved_answer(&self, task: &AttemptTask, file: &Path, report: BoxFuture<'_, ()>) {
        self.answers.remove_once_stored(file, &task.inbox, report).await;
    }
}
