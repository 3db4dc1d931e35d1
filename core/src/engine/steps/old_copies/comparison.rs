//! What it means when a card lacks what we wrote on it. The connector says which card it is, and this says what has
//! happened to it.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::card::{CardRecord, Step};
use crate::model::card::{Card, Place};
use crate::model::reasons::Hold;
use crate::model::routing::{Routing, matching_assignee};
use crate::model::time::after;

/// For this long after our write, a card that is just as it was before is taken for an old copy.
const OLD_COPY_WINDOW: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagnosis {
    /// Nothing of ours is missing.
    Whole,
    /// A person took our lines off, or wrote on the card. It stays as they have it.
    Edited,
    /// Our writes are to be put back.
    OldCopy,
    /// Either an old copy, or a request to do the work again.
    Unclear,
}

/// A read of a card, set against what we wrote on it.
pub struct Comparison<'a> {
    record: &'a CardRecord,
    read: &'a Card,
    routing: &'a Routing,
    /// Oldest first.
    missing: Vec<&'a Step>,
}

impl<'a> Comparison<'a> {
    pub fn new(record: &'a CardRecord, read: &'a Card, routing: &'a Routing) -> Self {
        let mut comparison = Self { record, read, routing, missing: Vec::new() };
        // An old copy lacks all that we wrote after some moment, and nothing from before it.
        for step in record.written_steps() {
            match step.result {
                Some(number) if bears(read, number) => comparison.missing.clear(),
                Some(_) => comparison.missing.push(step),
                // A failure's note does not tell an old copy from a card that was dragged back.
                None if comparison.has_other_signs() => comparison.missing.push(step),
                None => {}
            }
        }
        // A copy was made after the failures that its words came after, so it does not lack their notes.
        if let Some(first) = comparison.missing.iter().position(|step| !comparison.has_words_newer_than(step))
            && comparison.missing[..first].iter().all(|step| step.result.is_none())
        {
            comparison.missing.drain(..first);
        }
        comparison
    }

    pub fn missing(&self) -> &[&'a Step] {
        &self.missing
    }

    pub fn diagnosis(&self, now: Timestamp) -> Diagnosis {
        let (Some(first), Some(last)) = (self.missing.first(), self.missing.last()) else { return Diagnosis::Whole };
        if self.has_words_newer_than(first) {
            return Diagnosis::Edited;
        }
        if self.record.trail.is_repairing() {
            return Diagnosis::OldCopy;
        }
        let column = |id| self.routing.column_index(id);
        if let Some(Hold::MaybeOldCopy(held_at)) = self.record.outbox.hold() {
            // A move is the person's answer.
            return if self.read.closed || column(&self.read.place.column) > column(&held_at.column) {
                Diagnosis::OldCopy
            } else if self.read.place == *held_at {
                Diagnosis::Unclear
            } else {
                Diagnosis::Edited
            };
        }
        let is_onward = column(&self.read.place.column) > column(&first.route.column);
        // A card that has kept its id and its place has only had lines taken off.
        let is_suspect = self.read.restored || self.is_at_undone_route() || is_onward && !self.is_in_place();
        if !is_suspect {
            Diagnosis::Edited
        } else if now < after(last.ended, OLD_COPY_WINDOW) {
            Diagnosis::OldCopy
        } else if self.would_run() {
            Diagnosis::Unclear
        } else if self.read.restored && is_onward {
            Diagnosis::OldCopy
        } else {
            Diagnosis::Edited
        }
    }

    /// Whether the card stands at a route whose work it lacks. The route may be out of use, as when its target column
    /// is missing, or another route has replaced it.
    pub fn is_at_undone_route(&self) -> bool {
        let Place { column, assignees } = &self.read.place;
        let has = |name: &String| matching_assignee(name, assignees).is_some();
        let is_in_use = |step: &Step| self.routing.routes.iter().any(|route| route.key == step.route);
        self.missing.iter().any(|step| match self.routing.route(&self.read.place) {
            Some(route) if is_in_use(step) => step.route == route.key,
            _ => step.route.column == *column && step.route.assignee.iter().all(has),
        })
    }

    /// Whether the card is where we had it.
    pub fn is_in_place(&self) -> bool {
        let Some(place) = self.record.location.place() else { return false };
        let route_at = |place| self.routing.route(place).map(|route| &route.key);
        let route = route_at(place);
        *place == self.read.place || (route.is_some() && route == route_at(&self.read.place))
    }

    pub fn would_run(&self) -> bool {
        !self.read.closed && (self.routing.route(&self.read.place).is_some() || self.is_at_undone_route())
    }

    fn has_other_signs(&self) -> bool {
        self.read.restored || self.record.trail.is_repairing() || self.record.may_be_old_copy()
    }

    /// No copy from before that step's write could have these words.
    fn has_words_newer_than(&self, step: &Step) -> bool {
        self.record.trail.first_seen_after(self.read.wording.as_ref()).is_none_or(|after| after >= step.transition)
    }
}

pub fn bears(read: &Card, result: u32) -> bool {
    read.results.iter().any(|borne| borne.number == Some(result))
}

/// Whether a person has given this id to another card. A card that was only renamed still has its results.
pub fn is_reused_id(record: &CardRecord, read: &Card) -> bool {
    let is_retitled =
        read.title != record.summary.title && record.trail.first_seen_after(read.wording.as_ref()).is_none();
    let had_results = record.written_steps().any(|step| step.result.is_some());
    let has_results = read.results.iter().any(|result| result.number.is_some());
    is_retitled && !has_results && (had_results || record.location.is_gone())
}
