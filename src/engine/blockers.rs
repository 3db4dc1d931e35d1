//! Cards that wait for other cards: a blocked one before its run, and a parent before its move.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kanbridge_connectors::{CardId, ColumnId};

use super::Engine;
use super::card::{POLLS_PER_CHECK, Turn};
use super::record::{CardKey, State};
use super::time::after;
use crate::config::BoardName;

/// The cards of one board that others wait for.
#[derive(Default)]
pub struct Watches(BTreeMap<CardId, Watch>);

#[derive(Default)]
struct Watch {
    waiters: BTreeSet<CardId>,
    /// A record can be out of date, so it counts only after a read.
    was_read: bool,
    standing: Standing,
    next_check: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Standing {
    #[default]
    Unread,
    Missing,
    Open {
        title: String,
        column: ColumnId,
        awaits: Vec<CardId>,
    },
    Finished,
}

impl Watches {
    pub fn contains(&self, card: &CardId) -> bool {
        self.0.contains_key(card)
    }

    /// The cards that wait for this one, directly or through others.
    pub fn held_up_by<'a>(&'a self, card: &'a CardId) -> BTreeSet<&'a CardId> {
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![card]);
        while let Some(id) = unvisited.pop() {
            unvisited.extend(self.0.get(id).into_iter().flat_map(|it| &it.waiters).filter(|it| found.insert(*it)));
        }
        found
    }

    pub fn next_checks(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.0.values_mut().map(|watch| &mut watch.next_check)
    }

    pub fn was_read(&mut self, card: &CardId) {
        self.0.get_mut(card).into_iter().for_each(|watch| watch.was_read = true);
    }

    pub fn unfinished<'a>(&'a self, cards: &'a [CardId]) -> impl Iterator<Item = (&'a CardId, &'a Standing)> {
        let standings = cards.iter().filter_map(|card| Some((card, &self.0.get(card)?.standing)));
        standings.filter(|(_, standing)| **standing != Standing::Finished)
    }

    /// The titles of the cards through which `card`, waiting for `awaited`, waits for itself.
    pub fn cycle(&self, card: &CardId, awaited: &[CardId]) -> Option<Vec<&str>> {
        // Only a card that is waited for can be part of one.
        self.0.get(card)?;
        let mut reached_from: BTreeMap<&CardId, Option<(&CardId, &str)>> = BTreeMap::new();
        let mut unvisited: Vec<_> = awaited.iter().map(|next| (next, None)).collect();
        while let Some((id, from)) = unvisited.pop() {
            if id == card {
                let path = std::iter::successors(from, |(id, _): &(&CardId, &str)| reached_from[id]);
                let mut titles: Vec<&str> = path.filter_map(|(id, _)| self.title(id)).collect();
                titles.reverse();
                return Some(titles);
            }
            if let Some(Standing::Open { title, awaits, .. }) = self.0.get(id).map(|watch| &watch.standing)
                && !reached_from.contains_key(id)
            {
                reached_from.insert(id, from);
                unvisited.extend(awaits.iter().map(|next| (next, Some((id, title.as_str())))));
            }
        }
        None
    }

    fn title(&self, card: &CardId) -> Option<&str> {
        if let Standing::Open { title, .. } = &self.0.get(card)?.standing { Some(title) } else { None }
    }
}

pub fn cycle_in_words(titles: &[&str]) -> String {
    let path: String = titles.iter().map(|title| format!("\"{title}\", which waits for ")).collect();
    format!("its blockers form a cycle: it waits for {path}this card. Remove one link, or `kanbridge retry` goes ahead")
}

impl Engine {
    /// Polls need not tell of cards outside our routes, nor of a blocker on another board.
    pub(super) fn check_watched_cards(&mut self, name: &BoardName) {
        let Some(board) = self.boards.get_mut(name) else { return };
        let (now, next) = (self.shared.now, after(self.shared.now, board.poll().saturating_mul(POLLS_PER_CHECK)));
        for (id, watch) in board.watches.0.iter_mut().filter(|(_, watch)| watch.next_check <= now) {
            watch.next_check = next;
            let key = |id: &CardId| CardKey { board: name.clone(), id: id.clone() };
            let at_route = self.cards.get(&key(id)).is_some_and(|entry| entry.record.current().is_some());
            match watch.standing {
                Standing::Missing => self.shared.to_read.extend(watch.waiters.iter().chain([id]).map(key)),
                Standing::Open { .. } if !at_route => self.shared.to_read.push(key(id)),
                _ => {}
            }
        }
    }
}

impl Turn<'_> {
    /// Brings up to date what the card waits for, and tells those that wait for it.
    pub fn follow_blockers(&mut self) {
        let awaited = match self.record.current().filter(|it| !it.waved_on && self.record.gone.is_none()) {
            Some(it) if it.state == State::Active && !it.is_paid_for() => self.record.blockers.clone(),
            Some(it) if self.record.outbox.writes.iter().any(|write| write.what.is_move()) => it.children.clone(),
            _ => Vec::new(),
        };
        if awaited != self.live.awaited {
            self.watch(awaited);
        }
        self.tell_waiters();
        let cycle = self.board.watches.cycle(&self.key.id, &self.live.awaited).map(|titles| cycle_in_words(&titles));
        if std::mem::replace(&mut self.live.in_cycle, cycle.is_some()) != cycle.is_some() {
            // The news goes round the cycle.
            let waiters = self.board.watches.0.get(&self.key.id).into_iter().flat_map(|watch| &watch.waiters);
            self.shared.to_touch.extend(waiters.map(|id| CardKey { board: self.key.board.clone(), id: id.clone() }));
            cycle.into_iter().for_each(|cycle| self.report(true, format!("held: {cycle}")));
        }
    }

    fn watch(&mut self, awaited: Vec<CardId>) {
        let next_check = after(self.now, self.board.poll().saturating_mul(POLLS_PER_CHECK));
        let watches = &mut self.board.watches.0;
        for id in self.live.awaited.iter().filter(|id| !awaited.contains(id)) {
            watches.get_mut(id).into_iter().for_each(|watch| watch.waiters.retain(|waiter| *waiter != self.key.id));
            if watches.get(id).is_some_and(|watch| watch.waiters.is_empty()) {
                watches.remove(id);
            }
        }
        for id in &awaited {
            let watch = watches.entry(id.clone()).or_insert_with(|| {
                self.shared.to_read.push(CardKey { board: self.key.board.clone(), id: id.clone() });
                Watch { next_check, ..Watch::default() }
            });
            watch.waiters.insert(self.key.id.clone());
        }
        self.live.awaited = awaited;
    }

    fn tell_waiters(&mut self) {
        let Some(watch) = self.board.watches.0.get_mut(&self.key.id).filter(|watch| watch.was_read) else { return };
        let record = &*self.record;
        let in_done =
            record.place.as_ref().is_some_and(|place| self.board.routing.done_columns.contains(&place.column));
        let stays_done = record.current().is_some_and(|it| it.state == State::Done) && record.outbox.writes.is_empty();
        let standing = match (&record.place, record.gone) {
            _ if record.closed || in_done && record.current().is_none() || stays_done && !record.moved_by_us => {
                Standing::Finished
            }
            // Done cards get archived.
            (_, Some(_)) if watch.standing == Standing::Finished => return,
            (_, Some(_)) => Standing::Missing,
            (Some(place), None) => {
                let awaits = if record.current().is_some() { &self.live.awaited } else { &record.blockers };
                Standing::Open { title: record.title.clone(), column: place.column.clone(), awaits: awaits.clone() }
            }
            (None, None) => return,
        };
        let before = std::mem::replace(&mut watch.standing, standing);
        let waiters = watch.waiters.iter().map(|id| CardKey { board: self.key.board.clone(), id: id.clone() });
        match (&before, &watch.standing) {
            // The board may count the new column as finished, which only a read of the waiter shows.
            (Standing::Open { column: old, .. }, Standing::Open { column, .. })
                if old != column && record.current().is_none() && !record.moved_by_us =>
            {
                self.shared.to_read.extend(waiters);
            }
            (before, now) if before != now => self.shared.to_touch.extend(waiters),
            _ => {}
        }
    }

    pub fn awaits_cards(&self) -> bool {
        self.board.watches.unfinished(&self.live.awaited).next().is_some()
    }
}
