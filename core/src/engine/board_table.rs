//! The boards that the engine knows. A round looks only at those that are awake, so idle boards cost it nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::board::TrackedBoard;
use crate::model::ids::BoardName;

#[derive(Default)]
pub struct BoardTable {
    boards: BTreeMap<BoardName, TrackedBoard>,
    /// The boards that have been woken since this round began. The next round looks at them too, since this one may
    /// have passed them already.
    woken: BTreeSet<BoardName>,
    /// These, and the ones that were woken before it began.
    awake: BTreeSet<BoardName>,
}

impl BoardTable {
    pub fn insert(&mut self, board: TrackedBoard) {
        self.wake(board.name());
        self.boards.insert(board.name().clone(), board);
    }

    pub fn get(&self, name: &BoardName) -> Option<&TrackedBoard> {
        self.boards.get(name)
    }

    /// Wakes the board, so that no change goes unnoticed.
    pub fn get_mut(&mut self, name: &BoardName) -> Option<&mut TrackedBoard> {
        self.wake(name);
        self.boards.get_mut(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &TrackedBoard> {
        self.boards.values()
    }

    pub fn unconfigure_all(&mut self) {
        self.wake_all();
        self.boards.values_mut().for_each(TrackedBoard::unconfigure);
    }

    pub fn forget(&mut self, names: &BTreeSet<BoardName>) {
        self.boards.retain(|name, _| !names.contains(name));
    }

    pub fn wake(&mut self, name: &BoardName) {
        if !self.woken.contains(name) {
            self.woken.insert(name.clone());
            self.awake.insert(name.clone());
        }
    }

    pub fn wake_all(&mut self) {
        self.woken = self.boards.keys().cloned().collect();
        self.awake.clone_from(&self.woken);
    }

    /// A board in trouble stays awake, since the time or another board's run can begin or end its outage.
    pub fn begin_round(&mut self) {
        let is_troubled = |board: &TrackedBoard| board.poller.error().is_some() || !board.record.outages.is_empty();
        let woken = std::mem::take(&mut self.woken);
        self.awake.retain(|name| woken.contains(name) || self.boards.get(name).is_some_and(is_troubled));
    }

    pub fn awake(&self) -> impl Iterator<Item = &TrackedBoard> {
        self.awake.iter().filter_map(|name| self.boards.get(name))
    }

    /// What `step` changes does not keep a board awake.
    pub fn for_each_awake(&mut self, mut step: impl FnMut(&mut TrackedBoard)) {
        for name in &self.awake {
            if let Some(board) = self.boards.get_mut(name) {
                step(board);
            }
        }
    }
}
