//! The last read of a card's pull request, and how long its reviewers have been quiet. A restart forgets both.

use jiff::Timestamp;

use crate::model::pull_request::{PullRequest, RemarkId};

#[derive(Default)]
pub struct PullRequestReads {
    last: Option<Box<LastRead>>,
    /// A read that began before this may not show what we know.
    valid_from: Timestamp,
}

struct LastRead {
    pull_request: PullRequest,
    began: Timestamp,
    /// The remarks that await a round, each with the time of its last edit.
    unhandled: Vec<(RemarkId, Timestamp)>,
    /// When the first read that showed just those began.
    quiet_since: Timestamp,
}

impl PullRequestReads {
    /// Whether a read that began at this time is later than all that we know. The clock may have been set back.
    pub fn is_news(&self, began: Timestamp, now: Timestamp) -> bool {
        began >= self.valid_from || self.valid_from > now
    }

    pub fn keep(&mut self, pull_request: PullRequest, unhandled: Vec<(RemarkId, Timestamp)>, began: Timestamp) {
        let quiet_since = match &self.last {
            Some(last) if last.unhandled == unhandled => last.quiet_since.min(began),
            _ => began,
        };
        self.valid_from = began;
        self.last = Some(Box::new(LastRead { pull_request, began, unhandled, quiet_since }));
    }

    /// Only a read that begins at this time or later counts.
    pub fn forget(&mut self, time: Timestamp) {
        *self = Self { last: None, valid_from: self.valid_from.max(time) };
    }

    pub fn last(&self) -> Option<&PullRequest> {
        Some(&self.last.as_ref()?.pull_request)
    }

    /// Since when the remarks have been as they are, and when a read last confirmed that.
    pub fn quiet_period(&self) -> Option<(Timestamp, Timestamp)> {
        self.last.as_ref().map(|last| (last.quiet_since, last.began))
    }
}
