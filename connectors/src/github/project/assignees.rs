//! Labels and users as assignees, and the label that is the working mark. Each repository has labels of its own.

use std::sync::Arc;

use serde_json::json;

use super::read::IssueId;
use super::wire::{Named, Repository};
use super::{AssigneeSource, Project, queries};
use crate::cache::Cache;
use crate::graphql::{Call, GraphQl};
use crate::{CardId, Error, ErrorClass, Result, fold_name};

/// The label that shows while an agent works. It is never an assignee.
pub const MARK: &str = "Agent working";

pub fn is_mark(label: &str) -> bool {
    fold_name(label) == fold_name(MARK)
}

#[derive(Default)]
pub struct Labels {
    by_repository: Cache<String, Arc<Vec<Named>>>,
    /// Held while a label is made, which several cards may ask for at once.
    making: tokio::sync::Mutex<()>,
}

pub enum Assignee {
    Label(String),
    User(String),
}

fn id_of(name: &str, among: &[Named]) -> Option<String> {
    among.iter().find(|it| fold_name(&it.name) == fold_name(name)).map(|it| it.id.clone())
}

impl Project {
    pub(super) async fn fetch_labels(&self, repository: &Repository) -> Result<Arc<Vec<Named>>> {
        let labels = Arc::new(self.client.all(Call::new(queries::LABELS, json!({ "id": repository.id }))).await?);
        self.labels.by_repository.insert(repository.id.clone(), labels.clone());
        Ok(labels)
    }

    pub(super) async fn find_label(&self, repository: &Repository, name: &str) -> Result<Option<String>> {
        match self.labels.by_repository.get(&repository.id).and_then(|labels| id_of(name, &labels)) {
            Some(id) => Ok(Some(id)),
            None => Ok(id_of(name, &self.fetch_labels(repository).await?)),
        }
    }

    /// The label's id. It is made if the repository lacks it.
    pub(super) async fn label(&self, repository: &Repository, name: &str) -> Result<String> {
        let _making = self.labels.making.lock().await;
        if let Some(id) = self.find_label(repository, name).await? {
            return Ok(id);
        }
        let call = Call::new(queries::ADD_LABEL, json!({ "repository": repository.id, "name": name.trim() }));
        let label: Named = self.client.mutate(call).await?;
        let mut labels = self.labels.by_repository.get(&repository.id).unwrap_or_default();
        Arc::make_mut(&mut labels).push(label.clone());
        self.labels.by_repository.insert(repository.id.clone(), labels);
        Ok(label.id)
    }

    /// A label goes before a user of the same name.
    pub(super) async fn find_assignee(&self, repository: &Repository, name: &str) -> Result<Option<Assignee>> {
        if self.routes_by(AssigneeSource::Label)
            && let Some(id) = self.find_label(repository, name).await?
        {
            return Ok(Some(Assignee::Label(id)));
        }
        if !self.routes_by(AssigneeSource::User) {
            return Ok(None);
        }
        let variables = json!({ "id": repository.id, "name": name.trim().trim_start_matches('@') });
        Ok(id_of(name, &self.client.all(Call::new(queries::ASSIGNABLE, variables)).await?).map(Assignee::User))
    }

    /// Makes a label if there is neither. An issue can come from a repository that `check` has never seen.
    pub(super) async fn assignee(&self, repository: &Repository, name: &str) -> Result<Assignee> {
        match self.find_assignee(repository, name).await? {
            Some(assignee) => Ok(assignee),
            None if self.routes_by(AssigneeSource::Label) => Ok(Assignee::Label(self.label(repository, name).await?)),
            None => {
                Err(Error::permanent(format!("nobody called {name} can be assigned in {}", repository.name_with_owner)))
            }
        }
    }

    pub(super) async fn assign(&self, card: &CardId, issue: &IssueId, name: &str) -> Result<()> {
        let (query, id) = match self.assignee(&issue.repository, name).await? {
            Assignee::Label(id) => (queries::LABEL, id),
            Assignee::User(id) => (queries::ASSIGN, id),
        };
        self.change_with_label(&issue.repository, Call::new(query, json!({ "issue": issue.id, "id": id })).about(card))
            .await
    }

    /// A draft has no labels, and so shows no mark.
    pub(super) async fn set_mark(&self, card: &CardId, working: bool) -> Result<()> {
        let Some(issue) = self.last_or_fresh_read(card).await?.and_then(|read| read.issue) else { return Ok(()) };
        let (query, label) = match working {
            true => (queries::LABEL, Some(self.label(&issue.repository, MARK).await?)),
            false => (queries::UNLABEL, self.find_label(&issue.repository, MARK).await?),
        };
        let Some(label) = label else { return Ok(()) };
        let call = Call::new(query, json!({ "issue": issue.id, "id": label })).about(card);
        self.change_with_label(&issue.repository, call).await
    }

    async fn change_with_label(&self, repository: &Repository, call: Call<'_>) -> Result<()> {
        let Err(error) = self.client.change(call).await else { return Ok(()) };
        Err(self.unless_label_is_gone(repository, error).await)
    }

    /// A refusal can mean that a label which we remember was deleted. Then the next attempt will work.
    pub(super) async fn unless_label_is_gone(&self, repository: &Repository, error: Error) -> Error {
        let before = self.labels.by_repository.get(&repository.id).unwrap_or_default();
        if error.class == ErrorClass::Permanent
            && let Ok(now) = self.fetch_labels(repository).await
            && before.iter().any(|old| now.iter().all(|new| new.id != old.id))
        {
            return Error::passing(error.message);
        }
        error
    }
}
