//! Who wrote on a card and who moved it. In a public repository, those who cannot write to it are outsiders.

use std::time::Duration;

use tokio::time::Instant;

use super::assignees::is_mark;
use super::read::SAME_MOMENT;
use super::schema::Schema;
use super::wire::{Event, Item, Repository};
use super::{AssigneeSource, Project};
use crate::cache::Cache;
use crate::github::account::Actor;
use crate::{Card, ErrorClass, Result, User};

/// How long a permission is remembered.
const PERMISSION_LIFE: Duration = Duration::from_secs(300);
/// GitHub's name for a project's workflows. Their events may name whoever set them up.
const WORKFLOWS: &str = "github-project-automation[bot]";

/// By repository and account, when the permission was read and whether it is to write.
#[derive(Default)]
pub struct Writers(Cache<(String, Actor), (Instant, bool)>);

impl Project {
    pub(super) async fn user(&self, repository: &Repository, actor: Option<&Actor>) -> Result<Option<User>> {
        Ok(match actor {
            _ if repository.is_private => actor.map(Actor::user),
            Some(actor) => Some(User { is_outsider: !self.can_write(repository, actor).await?, ..actor.user() }),
            None => Some(User { is_outsider: true, ..User::new("a deleted account", Vec::new()) }),
        })
    }

    async fn can_write(&self, repository: &Repository, actor: &Actor) -> Result<bool> {
        let key = (repository.id.clone(), actor.clone());
        if let Some((_, can_write)) = self.writers.0.get(&key).filter(|(read, _)| read.elapsed() < PERMISSION_LIFE) {
            return Ok(can_write);
        }
        let can_write = match self.client.can_write(&repository.name_with_owner, actor).await {
            // A project can hold an issue of someone else's repository, whose permissions are not ours to read.
            Err(error) if error.class == ErrorClass::Permanent => false,
            outcome => outcome?,
        };
        self.writers.0.insert(key, (Instant::now(), can_write));
        Ok(can_write)
    }

    /// Whoever last changed the column or an assignee. The card must have its author.
    pub(super) async fn mover(
        &self,
        schema: &Schema,
        repository: &Repository,
        item: &Item,
        card: &Card,
    ) -> Result<Option<User>> {
        let mover = self.actor_of(self.last_move(schema, item, card), repository, card).await?;
        // Adding some label to an outsider's card, as in triage, is no consent to run it.
        if card.author.as_ref().is_some_and(|author| author.is_outsider) {
            let placed_by =
                self.actor_of(item.events().rfind(|event| event.status.is_some()), repository, card).await?;
            if placed_by.as_ref().is_some_and(|user| user.is_outsider) {
                return Ok(placed_by);
            }
        }
        Ok(mover)
    }

    async fn actor_of(&self, event: Option<&Event>, repository: &Repository, card: &Card) -> Result<Option<User>> {
        let program = match event {
            Some(Event { was_automated: true, .. }) => User::new(WORKFLOWS, vec![WORKFLOWS.to_owned()]),
            Some(Event { actor: Some(actor), .. }) if actor.is_bot() => actor.user(),
            Some(event) => return self.user(repository, event.actor.as_ref()).await,
            None if repository.is_private => return Ok(None),
            None => User::new("someone whom GitHub does not name", Vec::new()),
        };
        // Anyone can set a program off by opening an issue, so it is trusted only as far as the author is.
        Ok(Some(User { is_outsider: card.author.as_ref().is_some_and(|author| author.is_outsider), ..program }))
    }

    /// `None` if the history lacks it. An earlier move is never taken for it.
    fn last_move<'a>(&self, schema: &Schema, item: &'a Item, card: &Card) -> Option<&'a Event> {
        let arrived = card.arrival.as_ref()?.at;
        let column = schema.column_field.options.iter().find(|option| option.id == card.place.column.as_str())?;
        let is_arrival = |event: &Event| {
            event.status.as_ref() == Some(&column.name) && arrived.duration_since(event.created_at) <= SAME_MOMENT
        };
        let has_arrival = item.events().rfind(|event| event.status.is_some()).is_some_and(is_arrival);
        let last = item.events().rfind(|event| event.status.is_some() || self.changes_assignees(event))?;
        (has_arrival || (last.status.is_none() && last.created_at > arrived)).then_some(last)
    }

    fn changes_assignees(&self, event: &Event) -> bool {
        match &event.label {
            Some(label) => self.routes_by(AssigneeSource::Label) && !is_mark(&label.name),
            None => self.routes_by(AssigneeSource::User) && event.status.is_none(),
        }
    }
}
