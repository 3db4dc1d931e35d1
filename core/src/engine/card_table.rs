//! The cards that the engine knows. A card can be changed only through here, so no change goes unstored.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::card::{CardRecord, TrackedCard};
use super::pruned_cards::PrunedCards;
use super::storage::StoreChange;
use crate::model::ids::{BoardName, CardKey};

#[derive(Default)]
pub struct CardTable {
    entries: BTreeMap<CardKey, Box<Entry>>,
    /// The cards whose record has changed since it was stored.
    unsaved: BTreeSet<CardKey>,
    pruned: PrunedCards,
}

struct Entry {
    card: TrackedCard,
    is_stored: bool,
}

impl CardTable {
    pub fn load(&mut self, records: BTreeMap<CardKey, CardRecord>, pruned: BTreeMap<CardKey, u32>) {
        for (key, mut record) in records {
            record.outbox.distrust();
            self.entries.insert(key.clone(), Box::new(Entry { card: TrackedCard::new(key, record), is_stored: true }));
        }
        for (key, results) in pruned {
            self.pruned.insert(&key, results);
        }
    }

    pub fn get(&self, key: &CardKey) -> Option<&TrackedCard> {
        self.entries.get(key).map(|entry| &entry.card)
    }

    pub fn iter(&self) -> impl Iterator<Item = &TrackedCard> {
        self.entries.values().map(|entry| &entry.card)
    }

    pub fn of_board<'a>(&'a self, board: &BoardName) -> impl Iterator<Item = &'a TrackedCard> + use<'a> {
        let board = board.clone();
        let from_first = self.entries.range(CardKey::new(&board, &"".into())..);
        from_first.take_while(move |(key, _)| key.board == board).map(|(_, entry)| &entry.card)
    }

    /// The keys of a board's cards that meet a condition.
    pub fn select(&self, board: &BoardName, wanted: impl Fn(&TrackedCard) -> bool) -> Vec<CardKey> {
        self.of_board(board).filter(|card| wanted(card)).map(|card| card.key.clone()).collect()
    }

    /// A card that is unknown gets an empty record first.
    pub fn change<T>(&mut self, key: &CardKey, now: Timestamp, change: impl FnOnce(&mut TrackedCard) -> T) -> T {
        let entry = self.entries.entry(key.clone()).or_insert_with(|| {
            Box::new(Entry { card: TrackedCard::new(key.clone(), CardRecord::new(now)), is_stored: false })
        });
        if self.unsaved.contains(key) {
            return change(&mut entry.card);
        }
        let before = entry.card.record.clone();
        let result = change(&mut entry.card);
        if entry.card.record != before {
            self.unsaved.insert(key.clone());
        }
        result
    }

    /// Forgets a card of which there is nothing to remember.
    pub fn remove_if_blank(&mut self, key: &CardKey, changes: &mut Vec<StoreChange>) {
        let is_blank = |card: &TrackedCard| !card.record.is_worth_storing() && !card.is_being_looked_at();
        if self.get(key).is_some_and(is_blank) && self.entries.remove(key).is_some_and(|entry| entry.is_stored) {
            changes.push(StoreChange::Card(key.clone(), None));
        }
    }

    /// Forgets all about a card but its last result number.
    pub fn prune(&mut self, key: &CardKey, changes: &mut Vec<StoreChange>) {
        let Some(entry) = self.entries.remove(key) else { return };
        let results = entry.card.record.last_result_number;
        if results > 0 {
            self.pruned.insert(key, results);
            changes.push(StoreChange::Pruned(key.clone(), results));
        }
        changes.push(StoreChange::Card(key.clone(), None));
    }

    pub fn pruned_result_number(&self, key: &CardKey) -> Option<u32> {
        self.pruned.last_result_number(key)
    }

    pub fn save(&mut self, changes: &mut Vec<StoreChange>) {
        for key in std::mem::take(&mut self.unsaved) {
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            if entry.is_stored || entry.card.record.is_worth_storing() {
                entry.is_stored = true;
                changes.push(StoreChange::Card(key, Some(Box::new(entry.card.record.clone()))));
            }
        }
    }

    pub fn forget_boards(&mut self, boards: &BTreeSet<BoardName>) {
        self.entries.retain(|key, _| !boards.contains(&key.board));
        self.pruned.forget_boards(boards);
    }
}
