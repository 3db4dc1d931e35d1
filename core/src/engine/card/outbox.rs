//! The writes that a card is owed. They go out in order, and those that have been sent stay first until their outcome
//! is known, so that each lands once.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::code_writes::CodeWrite;
use super::writes::{PendingWrite, Purpose, WriteKind};
use crate::model::board::WithMove;
use crate::model::ids::ColumnId;
use crate::model::reasons::{Hold, RequestFailure};
use crate::model::routing::Target;
use crate::model::write::{Move, Token};

/// How many finished requests a card remembers, so that a repeat of one is not carried out again.
const REMEMBERED_REQUESTS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    writes: Vec<PendingWrite>,
    sent: Option<Sent>,
    hold: Option<Hold>,
    /// The agents whose result these writes show, until the card has been checked for feedback that came too late for
    /// them. No write that needs a fresh read goes out before that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unchecked_agents: Vec<String>,
    /// Oldest first, each with why it was dropped unless it landed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finished_requests: Vec<(Token, Option<RequestFailure>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sent {
    /// How many of the first writes have been sent.
    count: usize,
    at: Timestamp,
    /// The move among them, as it was sent.
    moved: Option<Move>,
}

/// Writes that go to the board in one call.
#[derive(Clone, Debug)]
pub struct Batch {
    pub writes: Vec<PendingWrite>,
    /// The move among `writes`, in full.
    pub moved: Option<Move>,
}

/// What has become of a write that was requested through the API.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestState {
    Pending,
    Landed,
    Failed(RequestFailure),
}

fn ignores_hold(write: &PendingWrite) -> bool {
    matches!(write.purpose, Purpose::Explanation | Purpose::Requested)
}

impl Outbox {
    pub fn writes(&self) -> &[PendingWrite] {
        &self.writes
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.unchecked_agents.is_empty()
    }

    pub fn require_feedback_check(&mut self, agents: Vec<String>) {
        self.unchecked_agents = agents;
    }

    pub fn awaits_feedback_check(&self) -> bool {
        !self.unchecked_agents.is_empty()
    }

    /// Returns the agents that the check is for.
    pub fn finish_feedback_check(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unchecked_agents)
    }

    /// Puts a write after the result, and before the fields, the child cards and the move.
    pub fn push_after_result(&mut self, write: PendingWrite) {
        let at = self.writes.iter().position(PendingWrite::needs_fresh_read).unwrap_or(self.writes.len());
        self.writes.insert(at.max(self.sent_count()), write);
    }

    /// True if any write is ours, and not one that was requested through the API.
    pub fn has_own_writes(&self) -> bool {
        self.awaits_feedback_check() || self.writes.iter().any(|write| write.purpose != Purpose::Requested)
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// When the writes whose outcome is unknown were sent, if there are any.
    pub fn sent_at(&self) -> Option<Timestamp> {
        self.sent.as_ref().map(|sent| sent.at)
    }

    pub fn has_sent(&self) -> bool {
        self.sent.is_some()
    }

    pub fn has_sent_move(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.moved.is_some())
    }

    pub fn sent_batch(&self) -> Option<Batch> {
        let sent = self.sent.as_ref()?;
        Some(Batch { writes: self.writes.get(..sent.count)?.to_vec(), moved: sent.moved.clone() })
    }

    fn sent_count(&self) -> usize {
        self.sent.as_ref().map_or(0, |sent| sent.count)
    }

    /// Where the transition's own move leads, as long as it has not landed.
    pub fn final_move(&self) -> Option<&Target> {
        self.writes.iter().find_map(PendingWrite::final_move)
    }

    /// The first write, unless a hold keeps it back.
    pub fn next(&self) -> Option<&PendingWrite> {
        let first = self.writes.first()?;
        if self.hold.is_none() || ignores_hold(first) { Some(first) } else { None }
    }

    /// The first writes, as many as the board can take in one call.
    pub fn next_batch(&self, with_move: WithMove, final_move_waits: bool) -> &[PendingWrite] {
        let Some(first) = self.writes.first() else { return &[] };
        let mut count = 0;
        for write in &self.writes {
            let board_allows = match with_move {
                WithMove::Nothing => false,
                WithMove::Fields => write.kind.field().is_some() || write.kind.is_move(),
                WithMove::Everything => true,
            };
            let goes_alone = !write.kind.is_on_card() || write.purpose == Purpose::Requested;
            let waits = final_move_waits && write.final_move().is_some();
            if !board_allows || goes_alone || waits || write.purpose != first.purpose {
                break;
            }
            count += 1;
            if write.kind.is_move() {
                break;
            }
        }
        &self.writes[..count.max(1)]
    }

    pub fn push(&mut self, write: PendingWrite) {
        self.writes.push(write);
    }

    /// Puts writes ahead of all that have not been sent.
    pub fn push_front(&mut self, writes: impl IntoIterator<Item = PendingWrite>) {
        let at = self.sent_count();
        self.writes.splice(at..at, writes);
        self.put_held_writes_last();
    }

    /// A write that a hold keeps back must not keep back the others.
    fn put_held_writes_last(&mut self) {
        if self.hold.is_some() {
            let sent = self.sent_count();
            self.writes[sent..].sort_by_key(|write| !ignores_hold(write));
        }
    }

    /// Removes a write that has not been sent.
    pub fn remove(&mut self, token: &Token) {
        self.remove_unsent(|write| write.token == *token);
    }

    pub fn remove_restorations(&mut self) {
        self.remove_unsent(|write| write.purpose == Purpose::Restoration);
    }

    pub fn remove_code_writes(&mut self) {
        self.remove_unsent(|write| write.kind.code().is_some());
    }

    fn remove_unsent(&mut self, unwanted: impl Fn(&PendingWrite) -> bool) -> Vec<PendingWrite> {
        let sent = self.sent_count();
        self.writes.extract_if(sent.., |write| unwanted(write)).collect()
    }

    /// Must be stored before the call is made.
    pub fn mark_sent(&mut self, count: usize, moved: Option<Move>, now: Timestamp) {
        self.sent = Some(Sent { count, at: now, moved });
    }

    /// The writes that were sent have landed. Returns them.
    pub fn confirm(&mut self) -> Option<Batch> {
        self.finish_sent(None)
    }

    /// Gives up the writes that were sent, and returns them.
    pub fn drop_sent(&mut self, failure: RequestFailure) -> Vec<PendingWrite> {
        self.finish_sent(Some(failure)).map(|batch| batch.writes).unwrap_or_default()
    }

    fn finish_sent(&mut self, failure: Option<RequestFailure>) -> Option<Batch> {
        let sent = self.sent.take()?;
        let writes: Vec<PendingWrite> = self.writes.drain(..sent.count).collect();
        self.remember_requests(&writes, failure);
        Some(Batch { writes, moved: sent.moved })
    }

    /// The writes that were sent may have landed in part.
    pub fn mark_for_resend(&mut self) {
        let count = self.sent_count();
        for write in &mut self.writes[..count] {
            write.resend = true;
        }
    }

    /// The writes that were sent are to be decided on and sent again.
    pub fn unsend(&mut self) {
        self.mark_for_resend();
        self.sent = None;
        // Requests that were queued behind them must not wait with them.
        self.writes.sort_by_key(|write| write.purpose != Purpose::Requested);
    }

    /// In a record that has just been loaded, any write may have landed since: the record could be from a backup.
    pub fn distrust(&mut self) {
        for write in &mut self.writes {
            write.resend = true;
        }
    }

    pub fn set_hold(&mut self, hold: Hold) {
        self.hold = Some(hold);
        self.put_held_writes_last();
    }

    /// Returns false if there was no hold.
    pub fn release(&mut self) -> bool {
        self.hold.take().is_some()
    }

    /// Changes where the transition's own move leads, unless something has been sent.
    pub fn retarget(&mut self, target: Target) {
        if self.sent.is_none()
            && let Some(write) = self.writes.iter_mut().find(|write| write.final_move().is_some())
        {
            write.kind = WriteKind::Move(target);
        }
    }

    /// The transition is over, so its move, its child cards and its push are dropped. What the agent made still goes
    /// on the card.
    pub fn give_up_move(&mut self) {
        self.remove_unsent(|write| match write.purpose {
            Purpose::Requested => false,
            Purpose::Explanation | Purpose::PullRequest => true,
            _ => {
                write.kind.is_move()
                    || write.kind.is_child()
                    || write.kind.code().is_some_and(CodeWrite::yields_to_person)
            }
        });
        let sent = self.sent_count();
        for write in self.writes[sent..].iter_mut().filter(|write| write.purpose == Purpose::Outcome) {
            write.purpose = Purpose::Leftover;
        }
        self.hold = None;
        self.unchecked_agents.clear();
    }

    /// The card starts afresh. Requests from the API have been acknowledged, so they and their keys stay.
    pub fn keep_only_requests(&mut self) {
        self.remove_unsent(|write| write.purpose != Purpose::Requested);
        self.hold = None;
        self.unchecked_agents.clear();
    }

    /// Queues a write from the API behind earlier such writes and ahead of our own. A repeated token does nothing.
    pub fn request(&mut self, token: Token, kind: WriteKind) {
        if self.request_state(&token).is_some() {
            return;
        }
        let last_request = self.writes.iter().rposition(|write| write.purpose == Purpose::Requested);
        let at = last_request.map_or(0, |index| index + 1).max(self.sent_count());
        self.writes
            .insert(at, PendingWrite { token, kind, purpose: Purpose::Requested, resend: false, replaces: None });
    }

    pub fn request_state(&self, token: &Token) -> Option<RequestState> {
        if self.writes.iter().any(|write| write.token == *token) {
            return Some(RequestState::Pending);
        }
        let (_, failure) = self.finished_requests.iter().find(|(finished, _)| finished == token)?;
        Some(failure.clone().map_or(RequestState::Landed, RequestState::Failed))
    }

    pub fn has_requests(&self) -> bool {
        !self.finished_requests.is_empty() || self.writes.iter().any(|write| write.purpose == Purpose::Requested)
    }

    /// Drops the requests that have not been sent and that `is_affected` picks.
    pub fn drop_requests(&mut self, failure: RequestFailure, is_affected: impl Fn(&WriteKind) -> bool) {
        let dropped = self.remove_unsent(|write| write.purpose == Purpose::Requested && is_affected(&write.kind));
        self.remember_requests(&dropped, Some(failure));
    }

    fn remember_requests(&mut self, writes: &[PendingWrite], failure: Option<RequestFailure>) {
        for write in writes.iter().filter(|write| write.purpose == Purpose::Requested) {
            self.finished_requests.push((write.token.clone(), failure.clone()));
        }
        let excess = self.finished_requests.len().saturating_sub(REMEMBERED_REQUESTS);
        self.finished_requests.drain(..excess);
    }

    pub(super) fn shrink(&mut self) {
        self.writes.shrink_to_fit();
    }

    pub(super) fn columns_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        let targets = self.writes.iter_mut().filter_map(|write| match &mut write.kind {
            WriteKind::Move(target) => Some(&mut target.column),
            WriteKind::Child(child) => Some(&mut child.column),
            _ => None,
        });
        let sent_move = self.sent.iter_mut().filter_map(|sent| sent.moved.as_mut());
        targets.chain(sent_move.flat_map(|moved| [&mut moved.from.column, &mut moved.to]))
    }
}
