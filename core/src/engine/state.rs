//! All of the engine's state, and the order in which a round of decisions goes through it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::board::{BoardRecord, TrackedBoard};
use super::board_table::BoardTable;
use super::card::TrackedCard;
use super::card_table::CardTable;
use super::protocol::Decisions;
use super::scheduler::{Controls, Scheduler};
use super::steps::old_copies::added_cards;
use super::steps::{self, Context, FollowUp};
use super::storage::{Snapshot, StoreChange};
use super::timers::{CardTimer, Timer, Timers};
use crate::model::ids::{BoardName, CardKey};
use crate::model::settings::Settings;

/// A clock that is set back by less than this is waited out.
const SMALLEST_CLOCK_JUMP: Duration = Duration::from_secs(1);
/// A board's queued reads run `limits.concurrency` at a time, but within these bounds.
const FEWEST_QUEUED_READS: usize = 4;
const MOST_QUEUED_READS: usize = 32;

pub struct State {
    pub now: Timestamp,
    pub settings: Arc<Settings>,
    pub boards: BoardTable,
    pub cards: CardTable,
    pub scheduler: Scheduler,
    pub timers: Timers,
    pub random: fastrand::Rng,
    pub out: Decisions,
    /// What is stored for boards that have not been in the config since the start.
    absent_boards: BTreeMap<BoardName, BoardRecord>,
    /// The cards whose next step is to be worked out.
    touched: BTreeSet<CardKey>,
    follow_ups: Vec<(CardKey, FollowUp)>,
    saved_controls: Controls,
}

impl State {
    pub fn new(controls: Controls, now: Timestamp, seed: u64) -> Self {
        let mut state = Self {
            now,
            settings: Arc::default(),
            boards: BoardTable::default(),
            cards: CardTable::default(),
            scheduler: Scheduler::default(),
            timers: Timers::default(),
            random: fastrand::Rng::with_seed(seed),
            out: Decisions::default(),
            absent_boards: BTreeMap::new(),
            touched: BTreeSet::new(),
            follow_ups: Vec::new(),
            saved_controls: Controls::default(),
        };
        state.replace_controls(controls);
        state
    }

    /// Adds all of a snapshot but its controls. Its boards come into use once they are configured.
    pub fn load(&mut self, snapshot: Snapshot) {
        self.scheduler.ledger.load(snapshot.spending);
        self.absent_boards.extend(snapshot.boards);
        self.cards.load(snapshot.cards, snapshot.pruned);
        for key in snapshot.hints {
            self.cards.change(&key, self.now, |card| card.reads.hint_durably());
        }
    }

    /// For controls that are stored already.
    pub fn replace_controls(&mut self, controls: Controls) {
        if controls != self.scheduler.controls {
            self.boards.wake_all();
        }
        self.scheduler.controls = controls.clone();
        self.saved_controls = controls;
    }

    pub fn reload(&mut self, settings: Arc<Settings>) {
        self.scheduler.controls.lift_pauses_that_need_a_person();
        self.boards.unconfigure_all();
        self.settings = settings.clone();
        self.configure_boards(&settings);
        let removed: Vec<_> = self.boards.iter().filter(|it| !it.is_configured()).map(|it| it.name().clone()).collect();
        for name in removed {
            self.update_board(&name, steps::arrival::reconsider);
        }
    }

    pub fn configure_boards(&mut self, settings: &Settings) {
        for board in &settings.boards {
            if let Some(tracked) = self.boards.get_mut(&board.name) {
                tracked.configure(board);
            } else {
                let record = self.absent_boards.remove(&board.name).unwrap_or_default();
                self.boards.insert(TrackedBoard::new(board, &settings.roster, record));
                self.update_board(&board.name, steps::resume);
            }
            if let Some(tracked) = self.boards.get_mut(&board.name) {
                super::schedules::configure(tracked, &mut self.timers, self.now);
            }
            self.update_board(&board.name, steps::arrival::reconsider);
        }
    }

    pub fn forget_boards(&mut self, boards: &BTreeSet<BoardName>) {
        self.boards.forget(boards);
        self.touched.retain(|key| !boards.contains(&key.board));
        self.cards.forget_boards(boards);
        self.timers.forget_boards(boards);
        self.scheduler.admission.forget_boards(boards);
        self.scheduler.ledger.forget_boards(boards);
    }

    pub fn set_time(&mut self, now: Timestamp) {
        let set_back_by = Duration::try_from(self.now.duration_since(now)).unwrap_or_default();
        self.now = now;
        if set_back_by > SMALLEST_CLOCK_JUMP {
            // Stored retries and cooldowns are bounded where they are read, since the clock can also jump between starts.
            self.timers.shift_back(set_back_by);
            self.boards.wake_all();
            self.touched.extend(self.cards.iter().map(|card| card.key.clone()));
        }
        self.scheduler.controls.bound_pauses(now);
        for account in self.scheduler.ledger.expire(now) {
            self.out.changes.push(StoreChange::Spending(account, None));
        }
        for timer in self.timers.expire(now) {
            match timer {
                Timer::Card(key, CardTimer::RunCheck) => self.follow_up(key, FollowUp::Read),
                Timer::Card(key, _) => self.follow_up(key, FollowUp::Revisit),
                Timer::Board(name, _) => self.boards.wake(&name),
            }
        }
    }

    pub fn begin_round(&mut self, now: Timestamp) {
        self.set_time(now);
        self.save_controls();
        self.boards.begin_round();
    }

    /// Makes a decision about a card, whose next step is then worked out in this round. Returns `None` for a card of
    /// a board that has never been in the config.
    pub fn update<T>(
        &mut self,
        key: &CardKey,
        step: impl FnOnce(&mut TrackedCard, &mut Context<'_>) -> T,
    ) -> Option<T> {
        self.touched.insert(key.clone());
        self.visit(key, step)
    }

    pub fn update_board(&mut self, board: &BoardName, step: impl Fn(&mut TrackedCard, &mut Context<'_>)) {
        for key in self.cards.select(board, |_| true) {
            self.update(&key, &step);
        }
    }

    /// Like [`Self::update`], for a step that leads to no other.
    pub fn visit<T>(&mut self, key: &CardKey, step: impl FnOnce(&mut TrackedCard, &mut Context<'_>) -> T) -> Option<T> {
        let mut context = Context {
            key,
            now: self.now,
            settings: &self.settings,
            board: self.boards.get_mut(&key.board)?,
            scheduler: &mut self.scheduler,
            timers: &mut self.timers,
            random: &mut self.random,
            out: &mut self.out,
            follow_ups: &mut self.follow_ups,
        };
        Some(self.cards.change(key, self.now, |card| step(card, &mut context)))
    }

    pub fn follow_up(&mut self, key: CardKey, follow_up: FollowUp) {
        self.follow_ups.push((key, follow_up));
    }

    /// True if the next round has something to decide about the card.
    pub fn has_news_for(&self, key: &CardKey) -> bool {
        self.touched.contains(key) || self.follow_ups.iter().any(|(other, _)| other == key)
    }

    /// A record that knows no result may be of a card whose history was pruned, or that came from another board.
    pub fn recall_results(&mut self, key: &CardKey) {
        let Some(card) = self.cards.get(key).filter(|card| card.record.last_result_number == 0) else { return };
        let boards = self.boards.iter().map(TrackedBoard::name).chain(self.absent_boards.keys());
        let namesakes = boards
            .filter_map(|board| self.cards.get(&CardKey::new(board, &key.id)))
            .filter(|other| other.record.summary.title == card.record.summary.title);
        let numbers = namesakes.map(|other| other.record.last_result_number);
        let known = numbers.chain(self.cards.pruned_result_number(key)).max().unwrap_or(0);
        self.cards.change(key, self.now, |card| card.record.last_result_number = known);
    }

    /// One round of decisions about the cards that something has happened to.
    pub fn advance_cards(&mut self) {
        // Admission comes before any call to a board, so that the working mark stays on between stages.
        let mut prepared = BTreeSet::new();
        loop {
            for key in std::mem::take(&mut self.touched) {
                self.visit(&key, steps::queueing::prepare);
                prepared.insert(key);
            }
            for (key, follow_up) in std::mem::take(&mut self.follow_ups) {
                self.carry_out(&key, follow_up);
            }
            self.find_cycles();
            super::outages::update(self);
            self.grant_room();
            self.admit_runs();
            if self.touched.is_empty() && self.follow_ups.is_empty() {
                break;
            }
        }
        for key in prepared {
            self.visit(&key, steps::next_call::advance);
            self.cards.remove_if_blank(&key, &mut self.out.changes);
        }
        self.start_queued_reads();
    }

    fn carry_out(&mut self, key: &CardKey, follow_up: FollowUp) {
        if let FollowUp::OldCopyConfirmed = follow_up {
            return self.update_board(&key.board, |card, cx| added_cards::confirm_removal(card, cx, &key.id));
        }
        if let FollowUp::ExecutorPaused(executor) = follow_up {
            return super::outages::revisit_waiting_cards(self, &executor);
        }
        self.update(key, |card, cx| match follow_up {
            FollowUp::Read => card.reads.hint(),
            FollowUp::Added(new) => added_cards::remember(card, cx, *new),
            FollowUp::RemovedByOldCopy { copied, loss } => added_cards::note_removal(card, cx, copied, loss),
            FollowUp::Revisit | FollowUp::OldCopyConfirmed | FollowUp::ExecutorPaused(_) => {}
        });
    }

    fn find_cycles(&mut self) {
        let mut changed = Vec::new();
        self.boards.for_each_awake(|board| {
            changed.extend(board.blockers.update_cycles().iter().map(|id| CardKey::new(board.name(), id)));
        });
        for key in changed {
            self.update(&key, steps::queueing::report_cycle);
        }
    }

    fn grant_room(&mut self) {
        self.boards.for_each_awake(|board| {
            if board.is_ready(&self.timers) {
                let granted = board.wip_limits.grant(&board.routing.limits);
                self.touched.extend(granted.iter().map(|id| CardKey::new(board.name(), id)));
            }
        });
    }

    fn admit_runs(&mut self) {
        while self.scheduler.takes_work() && self.scheduler.admission.slots().len() < self.settings.limits.concurrency {
            let first = self.scheduler.admission.first_in_line(
                |name| self.boards.get(name).is_some_and(|board| board.is_ready(&self.timers)),
                |executor| self.scheduler.executor_with_room(executor, &self.settings, self.now),
            );
            let Some((key, executor, run)) = first else { return };
            self.update(&key, |card, cx| steps::queueing::admit(card, cx, run, executor));
        }
    }

    fn start_queued_reads(&mut self) {
        if self.scheduler.is_draining() {
            return;
        }
        let at_once = self.settings.limits.concurrency.clamp(FEWEST_QUEUED_READS, MOST_QUEUED_READS);
        let waiting = self.boards.awake().filter(|board| board.is_usable() && !board.read_queue.is_done());
        for name in waiting.map(|board| board.name().clone()).collect::<Vec<_>>() {
            while let Some(id) = self.boards.get_mut(&name).and_then(|board| board.read_queue.pop(at_once)) {
                let key = CardKey::new(&name, &id);
                self.visit(&key, steps::next_call::read_from_queue);
                self.cards.remove_if_blank(&key, &mut self.out.changes);
            }
        }
    }

    pub fn take_decisions(&mut self) -> Decisions {
        let changes = &mut self.out.changes;
        self.cards.save(changes);
        self.boards.for_each_awake(|board| {
            if let Some(record) = board.record.take_changed() {
                changes.push(StoreChange::Board(board.name().clone(), record));
            }
        });
        self.save_controls();
        std::mem::take(&mut self.out)
    }

    /// A pause, and its end, concern every board.
    fn save_controls(&mut self) {
        if self.saved_controls != self.scheduler.controls {
            self.saved_controls = self.scheduler.controls.clone();
            self.out.changes.push(StoreChange::Controls(self.saved_controls.clone()));
            self.boards.wake_all();
        }
    }
}
