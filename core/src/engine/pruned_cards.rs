//! The last result number of each card whose record has been pruned. Without it, rework would look like a lost state.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::ids::{BoardName, CardId, CardKey};

/// These are kept for good, so a hash stands for each id: the id's own small allocation would also keep the memory
/// around it from being given back.
#[derive(Default)]
pub struct PrunedCards(BTreeMap<BoardName, BTreeMap<u64, u32>>);

impl PrunedCards {
    pub fn insert(&mut self, key: &CardKey, last_result_number: u32) {
        self.0.entry(key.board.clone()).or_default().insert(hash(&key.id), last_result_number);
    }

    pub fn last_result_number(&self, key: &CardKey) -> Option<u32> {
        self.0.get(&key.board)?.get(&hash(&key.id)).copied()
    }

    pub fn forget_boards(&mut self, boards: &BTreeSet<BoardName>) {
        self.0.retain(|board, _| !boards.contains(board));
    }
}

fn hash(id: &CardId) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}
