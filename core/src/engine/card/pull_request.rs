//! What is stored about a card's pull request: how it last stood, and which of its feedback has been acted on.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::engine::status::{PullRequestStatus, ReviewStatus};
use crate::model::ids::ColumnId;
use crate::model::publishing::Branches;
use crate::model::pull_request::{
    Check, CheckState, Commit, Found, Mergeable, PullRequest, PullRequestState, Remark, RemarkId, RemarkPlace, ThreadId,
};
use crate::model::routing::RouteKey;

/// How many heads are remembered as dealt with. A forge's answers lag by seconds, not by this many pushes.
const REMEMBERED_HEADS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestRecord {
    pub branches: Branches,
    /// The route whose work it holds. Feedback sends the card back there.
    pub route: RouteKey,
    number: u64,
    url: String,
    state: PullRequestState,
    checks: Vec<Check>,
    reviews: Vec<ReviewStatus>,
    /// The remarks that are in a round, or have been.
    handled: BTreeSet<RemarkId>,
    /// The heads whose checks start nothing more, oldest first: they have had their round, or have been replaced.
    handled_heads: Vec<Commit>,
    /// The head and the base that git was last asked to merge.
    merge_tried: Option<(Commit, Commit)>,
    /// The same, for the last look at whether they conflict.
    #[serde(default)]
    looked_at: Option<(Commit, Commit)>,
    /// git has confirmed a conflict, which is not yet in a round.
    has_conflict: bool,
    /// How often feedback has sent the card back since a person last released it.
    rounds: u32,
    round: Option<Round>,
    /// It has been merged or closed, and the card has yet to follow.
    has_unhandled_end: bool,
}

/// The feedback that the card's agent has yet to answer. It lasts until that answer has been pushed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub remarks: BTreeSet<RemarkId>,
    /// Where replies are owed. `None` is the conversation.
    pub reply_to: BTreeSet<Option<ThreadId>>,
    pub failed_checks: Vec<Check>,
    pub has_conflict: bool,
    /// The head that the agent starts from.
    pub head: Commit,
    /// The feedback has sent the card back. Otherwise a person has.
    pub is_automatic: bool,
    /// It was given up when the pull request was closed, and is taken up again if that is reopened.
    #[serde(default)]
    was_cut_off: bool,
}

impl PullRequestRecord {
    pub fn new(found: Found, branches: Branches, route: RouteKey) -> Self {
        Self {
            branches,
            route,
            number: found.number,
            url: found.url,
            state: PullRequestState::Open,
            checks: Vec::new(),
            reviews: Vec::new(),
            handled: BTreeSet::new(),
            handled_heads: Vec::new(),
            merge_tried: None,
            looked_at: None,
            has_conflict: false,
            rounds: 0,
            round: None,
            has_unhandled_end: false,
        }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn state(&self) -> PullRequestState {
        self.state
    }

    pub fn round(&self) -> Option<&Round> {
        self.round.as_ref()
    }

    /// Takes note of a read. A merge is final.
    pub fn observe(&mut self, read: &PullRequest) {
        if self.state == PullRequestState::Merged {
            return;
        }
        if self.state != read.state {
            self.state = read.state;
            self.has_unhandled_end = read.state != PullRequestState::Open;
        }
        self.branches.base = read.base.clone();
        self.checks = read.checks.clone();
        let mut verdicts = BTreeMap::new();
        for remark in read.remarks.iter().filter(|remark| remark.author.can_write) {
            if let RemarkPlace::Review(verdict) = remark.place
                && (verdict.is_decisive() || !verdicts.contains_key(&remark.author.name))
            {
                verdicts.insert(&remark.author.name, verdict);
            }
        }
        self.reviews = verdicts.into_iter().map(|(by, verdict)| ReviewStatus { by: by.clone(), verdict }).collect();
    }

    pub fn has_unhandled_end(&self) -> bool {
        self.has_unhandled_end
    }

    pub fn mark_end_handled(&mut self) {
        self.has_unhandled_end = false;
        if self.state == PullRequestState::Merged {
            self.round = None;
            self.handled.clear();
        } else if let Some(round) = &mut self.round {
            // Only a person can send the card back now.
            round.is_automatic = false;
        }
    }

    /// The remarks that call for work and have not been in a round.
    pub fn new_remarks<'a>(&self, read: &'a PullRequest) -> impl Iterator<Item = &'a Remark> {
        read.remarks.iter().filter(|remark| remark.calls_for_work() && !self.handled.contains(&remark.id))
    }

    fn new_failures(&self, read: &PullRequest) -> Vec<Check> {
        if self.handled_heads.contains(&read.head) { Vec::new() } else { read.failed_checks().cloned().collect() }
    }

    pub fn has_new_feedback(&self, read: &PullRequest) -> bool {
        let was_cut_off = self.round.as_ref().is_some_and(|round| round.was_cut_off);
        was_cut_off
            || self.has_conflict
            || self.new_remarks(read).next().is_some()
            || !self.new_failures(read).is_empty()
    }

    /// Whether there may be a conflict that git has not been asked about.
    pub fn has_untried_merge(&self, read: &PullRequest) -> bool {
        let commits = Some((read.head.clone(), read.base_head.clone()));
        match read.mergeable {
            Mergeable::Conflicting => self.merge_tried != commits && !self.has_conflict,
            Mergeable::NotReported => self.merge_tried != commits && self.looked_at != commits,
            Mergeable::Yes | Mergeable::Unknown => false,
        }
    }

    pub fn mark_merge_tried(&mut self, read: &PullRequest) {
        let tried = if read.mergeable == Mergeable::Conflicting { &mut self.merge_tried } else { &mut self.looked_at };
        *tried = Some((read.head.clone(), read.base_head.clone()));
    }

    pub fn confirm_conflict(&mut self) {
        self.has_conflict = true;
    }

    /// Moves all new feedback into the round, which begins if there is none.
    pub fn gather(&mut self, read: &PullRequest) {
        let failures = self.new_failures(read);
        let has_conflict = std::mem::take(&mut self.has_conflict) || read.mergeable == Mergeable::Conflicting;
        let is_new = |remark: &&Remark| remark.is_feedback() && !self.handled.contains(&remark.id);
        let remarks: Vec<&Remark> = read.remarks.iter().filter(is_new).collect();
        if !failures.is_empty() {
            self.mark_head_handled(read.head.clone());
        }
        if has_conflict {
            self.merge_tried = Some((read.head.clone(), read.base_head.clone()));
        }
        let round = self.round.get_or_insert_with(|| Round {
            remarks: BTreeSet::new(),
            reply_to: BTreeSet::new(),
            failed_checks: Vec::new(),
            has_conflict: false,
            head: read.head.clone(),
            is_automatic: false,
            was_cut_off: false,
        });
        // What a person has mended since the round began is no longer the agent's work.
        let is_new_head = std::mem::replace(&mut round.head, read.head.clone()) != read.head;
        round.has_conflict = has_conflict || (round.has_conflict && !is_new_head && read.mergeable != Mergeable::Yes);
        if is_new_head || !failures.is_empty() {
            round.failed_checks = failures;
        }
        let has_passed = |name: &str| read.checks.iter().any(|it| it.name == name && it.state == CheckState::Passed);
        round.failed_checks.retain(|check| !has_passed(&check.name));
        round.was_cut_off = false;
        for remark in remarks {
            self.handled.insert(remark.id.clone());
            round.remarks.insert(remark.id.clone());
            if remark.calls_for_work() {
                round.reply_to.insert(remark.thread().map(|thread| thread.id.clone()));
            }
        }
    }

    /// Like [`Self::gather`], for feedback that sends the card back. Returns false if there have been `most` rounds.
    pub fn begin_round(&mut self, read: &PullRequest, most: u32) -> bool {
        self.gather(read);
        if let Some(round) = &mut self.round {
            round.is_automatic = true;
        }
        let is_allowed = self.rounds < most;
        self.rounds += u32::from(is_allowed);
        is_allowed
    }

    /// Returns false unless feedback has sent the card back.
    pub fn cut_off_round(&mut self) -> bool {
        let Some(round) = self.round.as_mut().filter(|round| round.is_automatic) else { return false };
        round.was_cut_off = true;
        true
    }

    /// The round that was held is the first of a new count.
    pub fn restart_count(&mut self) {
        self.rounds = 1;
    }

    /// The agent's work is on the remote as `commit`. Returns the round that it answers.
    pub fn finish_round(&mut self, commit: &Commit) -> Option<Round> {
        let round = self.round.take()?;
        if round.head != *commit {
            self.mark_head_handled(round.head.clone());
            self.checks.clear();
        }
        Some(round)
    }

    fn mark_head_handled(&mut self, head: Commit) {
        if !self.handled_heads.contains(&head) {
            self.handled_heads.push(head);
        }
        let excess = self.handled_heads.len().saturating_sub(REMEMBERED_HEADS);
        self.handled_heads.drain(..excess);
    }

    pub fn status(&self) -> PullRequestStatus {
        PullRequestStatus {
            number: self.number,
            url: self.url.clone(),
            branch: self.branches.branch.clone(),
            state: self.state,
            checks: self.checks.clone(),
            reviews: self.reviews.clone(),
            rounds: self.rounds,
        }
    }

    pub(super) fn column_mut(&mut self) -> &mut ColumnId {
        &mut self.route.column
    }
}
