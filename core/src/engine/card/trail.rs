//! What we and people have written on a card, on a board where an editor can save an old copy over it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::outbox::Outbox;
use super::writes::PendingWrite;
use crate::model::card::Wording;
use crate::model::ids::ColumnId;
use crate::model::routing::RouteKey;

const MOST_STEPS: usize = 16;
const MOST_WORDINGS: usize = 16;
/// After our writes have been put back this often, the card is held rather than fought over.
const MOST_RESTORATIONS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// Our last writes, oldest first.
    #[serde(rename = "trail")]
    steps: Vec<Step>,
    /// How often they have been put back.
    #[serde(rename = "undone")]
    restorations: u32,
    /// An old copy has undone some of them, and they are not yet back.
    repairing: bool,
    /// What people have had on the card, oldest first. It tells an old copy from a card that they wrote on.
    wordings: Vec<SeenWording>,
}

/// What one transition wrote on the card, without its move and its child cards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub transition: u32,
    pub route: RouteKey,
    /// The number of its result. A failure has none.
    pub result: Option<u32>,
    #[serde(default)]
    pub began: Timestamp,
    #[serde(default)]
    pub ended: Timestamp,
    pub writes: Vec<PendingWrite>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SeenWording {
    wording: Wording,
    /// The last transition whose writes were on the card when it first had these words, or 0.
    after: u32,
}

impl Trail {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
        let excess = self.steps.len().saturating_sub(MOST_STEPS);
        self.steps.drain(..excess);
    }

    /// For a write that could be made only once the transition's first ones had landed.
    pub fn add_write(&mut self, transition: u32, write: PendingWrite) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.transition == transition) {
            step.writes.push(write);
        }
    }

    /// The steps that have reached the board.
    pub fn written<'a>(&'a self, outbox: &'a Outbox) -> impl Iterator<Item = &'a Step> {
        let is_queued = |write: &PendingWrite| outbox.writes().iter().any(|queued| queued.token == write.token);
        self.steps.iter().filter(move |step| !step.writes.iter().any(is_queued))
    }

    /// A person has taken these transitions' lines off the card, so they are never put back.
    pub fn accept_removal(&mut self, transitions: &[u32]) {
        self.steps.retain(|step| !transitions.contains(&step.transition));
        self.repairing = false;
    }

    /// These writes never reached the board, so a card that lacks them is no old copy.
    pub fn forget_writes(&mut self, dropped: &[PendingWrite]) {
        let is_dropped = |write: &PendingWrite| dropped.iter().any(|other| other.token == write.token);
        self.steps.retain(|step| !step.writes.iter().any(is_dropped));
    }

    pub fn is_repairing(&self) -> bool {
        self.repairing
    }

    pub fn begin_repair(&mut self) {
        self.repairing = true;
    }

    pub fn finish_repair(&mut self) {
        self.repairing = false;
        self.restorations += 1;
    }

    pub fn keeps_being_undone(&self) -> bool {
        self.restorations >= MOST_RESTORATIONS
    }

    pub fn reset_restorations(&mut self) {
        self.restorations = 0;
    }

    pub fn wordings(&self) -> impl Iterator<Item = &Wording> {
        self.wordings.iter().map(|seen| &seen.wording)
    }

    /// The last transition whose writes the card had when it first had these words. `None` for words that are new.
    pub fn first_seen_after(&self, wording: Option<&Wording>) -> Option<u32> {
        self.wordings.iter().find(|seen| Some(&seen.wording) == wording).map(|seen| seen.after)
    }

    pub fn note_wording(&mut self, wording: &Wording, outbox: &Outbox) {
        if self.first_seen_after(Some(wording)).is_some() {
            return;
        }
        let after = match self.written(outbox).last() {
            Some(step) if !self.wordings.is_empty() => step.transition,
            _ => 0,
        };
        if self.wordings.len() >= MOST_WORDINGS {
            // The first stays, since it is the one that a copy without an id has.
            self.wordings.remove(1);
        }
        self.wordings.reserve_exact(1);
        self.wordings.push(SeenWording { wording: wording.clone(), after });
    }

    pub(super) fn shrink(&mut self) {
        self.steps.shrink_to_fit();
    }

    pub(super) fn columns_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        self.steps.iter_mut().map(|step| &mut step.route.column)
    }
}
