//! Which pull requests of a board are watched, and how their last poll went. At most one poll is under way.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::error::Error;
use crate::model::ids::CardId;

/// A repository's label, and a number in that repository.
pub type PullRequestKey = (Option<String>, u64);

#[derive(Default)]
pub struct ForgePoller {
    watched: BTreeMap<CardId, PullRequestKey>,
    /// When the poll that is under way began.
    in_flight: Option<Timestamp>,
    /// By repository, why its last poll failed.
    errors: BTreeMap<Option<String>, Error>,
}

impl ForgePoller {
    pub fn watch(&mut self, card: &CardId, pull_request: Option<PullRequestKey>) {
        match pull_request {
            Some(key) => self.watched.insert(card.clone(), key),
            None => self.watched.remove(card),
        };
        if self.watched.is_empty() {
            self.errors.clear();
        }
    }

    pub fn watched(&self) -> &BTreeMap<CardId, PullRequestKey> {
        &self.watched
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn begin(&mut self, now: Timestamp) {
        self.in_flight = Some(now);
    }

    /// Returns when the poll began, or `None` if there was none.
    pub fn end(&mut self) -> Option<Timestamp> {
        self.in_flight.take()
    }

    /// Returns those of the last poll.
    pub fn replace_errors(&mut self, errors: BTreeMap<Option<String>, Error>) -> BTreeMap<Option<String>, Error> {
        std::mem::replace(&mut self.errors, errors)
    }

    pub fn errors(&self) -> &BTreeMap<Option<String>, Error> {
        &self.errors
    }
}
