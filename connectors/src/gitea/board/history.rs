//! What an issue's timeline tells of its moves.

use jiff::SignedDuration;

use super::schema::{Assignee, Schema};
use super::wire::{Event, EventKind, Issue, Label};

/// The labels that an issue is made with are logged just after it.
const CREATION: SignedDuration = SignedDuration::from_secs(2);

impl Event {
    pub fn added_label(&self) -> Option<&Label> {
        self.label.as_ref().filter(|_| self.kind == EventKind::Label && self.body == "1")
    }

    /// Whom or what it assigned or took off, and whether it assigned them.
    pub fn assignment(&self, schema: &Schema) -> Option<(Assignee, bool)> {
        match (self.kind, &self.label, &self.assignee) {
            (EventKind::Label, Some(label), _) if schema.can_assign(label) => {
                Some((Assignee::Label(label.id), self.added_label().is_some()))
            }
            (EventKind::Assignees, _, Some(user)) => Some((Assignee::User(user.login.clone()), !self.removed_assignee)),
            _ => None,
        }
    }
}

/// An issue's events, oldest first.
pub(super) struct Timeline(Vec<Event>);

impl Timeline {
    pub fn new(mut events: Vec<Event>) -> Self {
        events.sort_by_key(|event| event.id);
        events.dedup_by_key(|event| event.id);
        Self(events)
    }

    pub fn events(&self) -> &[Event] {
        &self.0
    }

    /// The events that brought the issue to a column. Opening it again does, since it puts the card back there.
    pub fn arrivals<'a>(&'a self, schema: &'a Schema) -> impl DoubleEndedIterator<Item = &'a Event> {
        let is_status = |label| schema.is_column(label);
        self.0.iter().filter(move |event| event.kind == EventKind::Reopen || event.added_label().is_some_and(is_status))
    }

    /// What brought the issue to the column that it is in. `None` if no event did, as on an imported issue.
    pub fn arrival(&self, status: &Label) -> Option<&Event> {
        let is_of_status = |event: &&Event| event.label.as_ref().is_some_and(|label| label.id == status.id);
        let labelled = self.0.iter().rfind(is_of_status);
        if labelled.is_some_and(|event| event.added_label().is_none()) {
            return None;
        }
        let reopened = self.0.iter().rfind(|event| event.kind == EventKind::Reopen);
        labelled.into_iter().chain(reopened).max_by_key(|event| event.id)
    }

    /// True if the last word on each label is as the issue has it, so that neither was read too early for the other.
    pub fn agrees_with(&self, issue: &Issue, schema: &Schema) -> bool {
        issue.labels.iter().filter(|label| schema.is_column(label)).all(|label| {
            let last = self.0.iter().rfind(|event| event.label.as_ref().is_some_and(|it| it.id == label.id));
            last.is_some_and(|event| event.added_label().is_some())
        })
    }

    /// True if the issue was made in its column, and has not left it.
    pub fn is_where_it_was_made(&self, issue: &Issue, schema: &Schema) -> bool {
        let mut arrivals = self.arrivals(schema);
        let first = arrivals.next();
        first.is_some_and(|event| event.created_at.duration_since(issue.created_at) <= CREATION)
            && arrivals.next().is_none()
    }
}
