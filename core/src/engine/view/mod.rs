//! Questions about the engine's state. None of them changes it.

mod boards;
mod names;
mod situation;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use names::Match;
pub(super) use situation::flow_wait;

use super::board::{StageTimes, TrackedBoard};
use super::card::{RequestState, Transition};
use super::state::State;
use super::status::{AgentUsage, CardStatus, Need, PausedExecutor, Status};
use super::team::Exchange;
use super::timers::BoardTimer;
use crate::model::card::{Column, Place};
use crate::model::ids::{BoardName, CardId, CardKey, RunKey};
use crate::model::reasons::{CardState, Hold, NoRoute, Refusal, Unfinished};
use crate::model::routing::Routing;
use crate::model::spending::{Account, Spent};
use crate::model::write::Token;

#[derive(Clone, Copy)]
pub struct View<'a> {
    state: &'a State,
}

impl<'a> View<'a> {
    pub(super) fn new(state: &'a State) -> Self {
        Self { state }
    }

    /// When the engine next has something to decide, if no event comes first.
    pub fn next_deadline(self) -> Option<Timestamp> {
        let pause_end = self.state.scheduler.controls.next_pause_end(self.state.now);
        self.state.timers.next().into_iter().chain(pause_end).min()
    }

    /// True if nothing is running or due to be retried. What waits for a person does not count.
    pub fn is_idle(self) -> bool {
        self.has_nothing_in_flight() && self.configured_boards().all(|board| self.is_board_idle(board))
    }

    fn is_board_idle(self, board: &TrackedBoard) -> bool {
        let controls = &self.state.scheduler.controls;
        let mut queued_on = self.state.scheduler.admission.executors_with_queue(board.name());
        let will_start = !controls.paused && queued_on.any(|executor| !controls.executor_needs_person(executor));
        let is_between_calls = self.state.timers.is_running(&board.timer(BoardTimer::ScheduleBackoff));
        let will_add_card = is_between_calls && !controls.paused && !board.schedule_calls.is_stuck();
        let has_work = !board.is_usable()
            || board.poller.is_in_flight()
            || board.forge.is_in_flight()
            || board.activity.has_busy_cards()
            || !board.read_queue.is_done()
            || will_start
            || will_add_card;
        !has_work || board.poller.is_down()
    }

    /// True if no run, and no call about a card, is under way.
    pub fn has_nothing_in_flight(self) -> bool {
        self.state.scheduler.admission.running().next().is_none()
            && !self.state.boards.iter().any(|board| board.activity.has_calls())
    }

    pub fn is_draining(self) -> bool {
        self.state.scheduler.is_draining()
    }

    fn configured_boards(self) -> impl Iterator<Item = &'a TrackedBoard> {
        self.state.boards.iter().filter(|board| board.is_configured())
    }

    pub fn boards(self) -> impl Iterator<Item = &'a BoardName> {
        self.configured_boards().map(TrackedBoard::name)
    }

    /// The boards with a run or a call about a card under way. Giving up any other interrupts nothing.
    pub fn busy_boards(self) -> BTreeSet<BoardName> {
        let calling = self.state.boards.iter().filter(|board| board.activity.has_calls()).map(TrackedBoard::name);
        let running = self.state.scheduler.admission.slots().map(|slot| &slot.card.board);
        let abandoning =
            self.state.cards.iter().filter(|card| !card.abandonments.is_empty()).map(|card| &card.key.board);
        calling.chain(running).chain(abandoning).cloned().collect()
    }

    pub fn routing(self, board: &BoardName) -> Option<&'a Routing> {
        self.state.boards.get(board).filter(|board| board.is_configured()).map(|board| &board.routing)
    }

    /// Why no agent takes an open card in this column that has these assignees. `None` if one does.
    pub fn no_route<'c>(self, board: &BoardName, column: &'c Column, assignees: &[String]) -> Option<NoRoute<'c>> {
        boards::no_route(self.state, self.state.boards.get(board)?, column, assignees)
    }

    /// The cards that have been seen to move since then, each with its place, or with `None` if it has gone.
    pub fn places_since(self, board: &BoardName, since: Timestamp) -> BTreeMap<CardId, Option<Place>> {
        let mut places = BTreeMap::new();
        for card in self.state.cards.of_board(board) {
            let location = &card.record.location;
            if location.gone_since().unwrap_or(location.placed_at()) >= since {
                let place = if location.is_gone() { None } else { location.place().cloned() };
                places.insert(card.key.id.clone(), place);
            }
        }
        places
    }

    /// True if nothing more happens to the card, or to those that it waits for, unless a person steps in.
    pub fn is_at_rest(self, key: &CardKey) -> bool {
        let Some(board) = self.state.boards.get(&key.board) else { return true };
        let mut seen = BTreeSet::new();
        let mut unvisited = vec![&key.id];
        while let Some(id) = unvisited.pop() {
            let Some(card) = self.state.cards.get(&CardKey::new(&key.board, id)) else { continue };
            let goes_on = match situation::explain(self.state, card).map(|(state, _)| state) {
                Some(CardState::Running | CardState::Writing | CardState::Queued) => true,
                Some(CardState::Waiting) => !board.blockers.is_waiting(id),
                _ => false,
            };
            let has_news = card.is_being_looked_at() || self.state.has_news_for(&card.key);
            if goes_on || has_news || card.record.location.was_moved_by_us() {
                return false;
            }
            unvisited.extend(board.blockers.unfinished(id).map(|(id, _)| id).filter(|id| seen.insert(*id)));
        }
        true
    }

    pub fn card_of_run(self, run: &RunKey) -> Option<&'a CardKey> {
        self.state.scheduler.admission.slot(run).filter(|slot| slot.started).map(|slot| &slot.card)
    }

    /// The card that a request with this token has added.
    pub fn card_created_by(self, board: &BoardName, token: &Token) -> Option<CardId> {
        let card = self.state.cards.of_board(board).find(|card| card.record.created_by.as_ref() == Some(token))?;
        Some(card.key.id.clone())
    }

    pub fn request_state(self, card: &CardKey, token: &Token) -> Option<RequestState> {
        self.state.cards.get(card)?.record.outbox.request_state(token)
    }

    pub fn spending(self) -> &'a BTreeMap<Account, Spent> {
        self.state.scheduler.ledger.accounts()
    }

    /// In board order, with the column's name.
    pub fn stage_times(self) -> Vec<(BoardName, String, StageTimes)> {
        let mut stages = Vec::new();
        for board in self.configured_boards() {
            for column in &board.routing.columns {
                if let Some(times) = board.record.stages.get(&column.id) {
                    stages.push((board.name().clone(), column.name.clone(), *times));
                }
            }
        }
        stages
    }

    /// The exchanges of the teams that have a turn running.
    pub fn exchanges(self) -> impl Iterator<Item = &'a Exchange> {
        let running = self.state.scheduler.admission.running();
        running.filter_map(move |(_, slot)| self.state.cards.get(&slot.card)?.record.current()?.exchange())
    }

    /// The card's latest transition.
    pub fn transition(self, key: &CardKey) -> Option<&'a Transition> {
        self.state.cards.get(key)?.record.transition.as_ref()
    }

    /// The cards that have been at a route and that a name could mean.
    pub fn matches(self, name: &str) -> Vec<Match> {
        names::matches(&self.state.cards, name)
    }

    pub fn card_called(self, name: &str) -> Result<CardKey, Refusal> {
        Match::closest(name, self.matches(name))
    }

    /// What `--until-idle` has had to give up on.
    pub fn unfinished(self) -> Vec<Unfinished<'a>> {
        let mut unfinished = Vec::new();
        for board in self.configured_boards() {
            unfinished.extend(board.poller.error().map(|error| Unfinished::Board(board.name(), error)));
            unfinished.extend(board.forge.errors().values().map(|error| Unfinished::Board(board.name(), error)));
            unfinished.extend(board.routing.problems.iter().map(Unfinished::Route));
            unfinished.extend(boards::failing_schedules(board).map(Unfinished::Schedule));
        }
        for card in self.state.cards.iter() {
            if let Some(hold @ (Hold::Unconfigured(_) | Hold::Risk(_))) = card.record.hold() {
                unfinished.push(Unfinished::HeldCard(card.name(), hold));
            }
            if card.calls.is_stuck() {
                unfinished.extend(card.calls.last_error().map(|error| Unfinished::StuckCard(card.name(), error)));
            }
        }
        for (executor, pause) in &self.state.scheduler.controls.executors {
            if pause.needs_person {
                unfinished.push(Unfinished::Executor(executor, &pause.reason));
            }
        }
        unfinished
    }

    pub fn status(self) -> Status {
        let controls = &self.state.scheduler.controls;
        let mut usage: BTreeMap<_, Spent> = BTreeMap::new();
        for (account, spent) in self.spending() {
            usage.entry((account.board.clone(), account.agent.clone())).or_default().add(*spent);
        }
        let paused_executors = controls.executors.iter().map(|(name, pause)| PausedExecutor {
            name: name.clone(),
            until: pause.until,
            reason: pause.reason.clone(),
        });
        let on_board = self.state.cards.iter().filter(|card| card.record.is_on_board());
        Status {
            paused: controls.paused,
            boards: self.configured_boards().map(|board| boards::status(self.state, board)).collect(),
            paused_executors: paused_executors.collect(),
            cards: on_board.filter_map(|card| self.card_status(&card.key)).collect(),
            usage: usage.into_iter().map(|((board, agent), spent)| AgentUsage { board, agent, spent }).collect(),
        }
    }

    /// `None` for a card that has never been at a route.
    pub fn card_status(self, key: &CardKey) -> Option<CardStatus> {
        let card = self.state.cards.get(key)?;
        let transition = card.record.transition.as_ref()?;
        let (state, reason) = situation::explain(self.state, card)?;
        let column = card.record.location.place().map(|place| match self.state.boards.get(&key.board) {
            _ if place.column == transition.route_key().column => transition.column_name(),
            Some(board) => board.routing.column_name(&place.column),
            None => place.column.as_str(),
        });
        let mut slots = transition.runs().iter().filter_map(|run| self.state.scheduler.admission.slot(run.key()));
        let awaits_approval = slots.any(|slot| slot.approval.is_some());
        let summary = &card.record.summary;
        Some(CardStatus {
            board: key.board.clone(),
            id: key.id.clone(),
            key: summary.key.clone(),
            title: summary.title.clone(),
            url: summary.url.clone(),
            column: column.map(str::to_owned),
            agent: Some(transition.agent().to_owned()),
            last_worked: last_worked(transition),
            awaits_approval,
            needs: if awaits_approval { Some(Need::Approval) } else { situation::need(self.state, card, state) },
            pull_request: card.record.pull_request.as_ref().map(|record| record.status()),
            state,
            reason,
        })
    }
}

/// An earlier transition has ended by the time that this one began.
fn last_worked(transition: &Transition) -> Option<Timestamp> {
    let earlier = (transition.number() > 1).then(|| transition.began());
    transition.ended().filter(|_| transition.has_started()).or(earlier)
}
