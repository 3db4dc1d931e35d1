//! Work-in-progress limits: how many of a column's cards are worked on, and whether another may be moved in.

use std::collections::{BTreeMap, BTreeSet};

use kanbridge_connectors::{CardId, ColumnId, Priority};

use super::Engine;
use super::card::Turn;
use super::record::{CardKey, Purpose, State, What};

#[derive(Default)]
pub struct Rooms {
    /// The open cards in each column that has a limit.
    present: BTreeMap<ColumnId, BTreeSet<CardId>>,
    lines: BTreeMap<Claim, Line>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Work(ColumnId),
    Enter(ColumnId),
}

pub type Rank = (Priority, i64, CardId);

#[derive(Default)]
struct Line {
    waiting: BTreeSet<Rank>,
    granted: BTreeSet<CardId>,
}

impl Claim {
    pub fn column(&self) -> &ColumnId {
        let (Self::Work(column) | Self::Enter(column)) = self;
        column
    }
}

impl Rooms {
    pub fn column_of(&self, card: &CardId) -> Option<&ColumnId> {
        self.present.iter().find(|(_, cards)| cards.contains(card)).map(|(column, _)| column)
    }

    pub fn cards(&self) -> impl Iterator<Item = &CardId> {
        self.present.values().flatten()
    }

    pub fn is_waiting(&self, claim: &Claim, card: &CardId) -> bool {
        self.lines.get(claim).is_some_and(|line| !line.granted.contains(card))
    }

    /// The cards that have just got their place.
    fn grant(&mut self, limits: &BTreeMap<ColumnId, u32>) -> Vec<CardId> {
        let mut lucky = Vec::new();
        for (claim, Line { waiting, granted }) in self.lines.iter_mut().filter(|(_, line)| !line.waiting.is_empty()) {
            let present = self.present.get(claim.column()).filter(|_| matches!(claim, Claim::Enter(_)));
            let taken = present.map_or(granted.len(), |present| present.union(granted).count());
            let free = limits.get(claim.column()).map_or(usize::MAX, |limit| (*limit as usize).saturating_sub(taken));
            for (.., card) in std::iter::from_fn(|| waiting.pop_first()).take(free) {
                granted.insert(card.clone());
                lucky.push(card);
            }
        }
        lucky
    }
}

impl Engine {
    pub(super) fn grant_room(&mut self) {
        let now = self.shared.now;
        for (name, board) in self.boards.iter_mut().filter(|(_, board)| board.is_usable() && !board.is_gathering(now)) {
            let lucky = board.rooms.grant(&board.routing.limits);
            self.touched.extend(lucky.into_iter().map(|id| CardKey { board: name.clone(), id }));
        }
    }
}

impl Turn<'_> {
    /// `None` for a card that is ticked or gone.
    pub fn count_in(&mut self, column: Option<&ColumnId>) {
        let present = &mut self.board.rooms.present;
        for cards in present.values_mut() {
            cards.remove(&self.key.id);
        }
        if let Some(column) = column.filter(|column| self.board.routing.limits.contains_key(column)) {
            present.entry(column.clone()).or_default().insert(self.key.id.clone());
        }
    }

    /// Brings the card's places in line up to date. What is under way keeps its place, also after a restart.
    pub fn claim_room(&mut self) {
        let rank = (self.record.priority, self.record.position, self.key.id.clone());
        let mut claims = self.claims();
        claims.retain(|(claim, _)| self.board.routing.limits.contains_key(claim.column()));
        for (old, rank) in std::mem::take(&mut self.live.claims) {
            let line = self.board.rooms.lines.entry(old.clone()).or_default();
            line.waiting.remove(&rank);
            if claims.iter().all(|(claim, _)| *claim != old) {
                line.granted.remove(&self.key.id);
            }
        }
        for (claim, under_way) in claims {
            let line = self.board.rooms.lines.entry(claim.clone()).or_default();
            if under_way {
                line.granted.insert(self.key.id.clone());
            } else if !line.granted.contains(&self.key.id) {
                line.waiting.insert(rank.clone());
            }
            self.live.claims.push((claim, rank.clone()));
        }
    }

    fn claims(&self) -> Vec<(Claim, bool)> {
        let (outbox, routing) = (&self.record.outbox, &self.board.routing);
        let stands = self.record.gone.is_none() && outbox.hold.is_none() && !self.awaits_cards();
        let Some(transition) = self.record.current().filter(|_| stands) else { return Vec::new() };
        let here = &transition.route.column;
        let target = outbox.writes.iter().find_map(|write| match &write.what {
            What::Move(target) if write.purpose == Purpose::Outcome => Some(&target.column),
            _ => None,
        });
        let works = transition.state == State::Active || target.is_some();
        // A card may always go back, or two full columns would wait for each other.
        let onward =
            |to: &&ColumnId| transition.state == State::Done && routing.column_index(to) > routing.column_index(here);
        // And so would a card and one that it blocks there.
        let frees = |to: &&ColumnId| {
            self.board.watches.held_up_by(&self.key.id).iter().any(|card| self.board.rooms.column_of(card) == Some(to))
        };
        let sent = outbox.sent.as_ref().is_some_and(|sent| sent.moved.is_some());
        let work = works.then(|| (Claim::Work(here.clone()), transition.is_paid_for()));
        work.into_iter()
            .chain(target.filter(|to| onward(to) && !frees(to)).map(|to| (Claim::Enter(to.clone()), sent)))
            .collect()
    }

    pub fn awaits_room(&self) -> bool {
        self.live.claims.iter().any(|(claim, _)| self.board.rooms.is_waiting(claim, &self.key.id))
    }
}
