//! Every decision, with no I/O and no clock. Events and the time go in; changes to the store and actions come out.
//!
//! `card`, `board`, `scheduler` and `team` hold the state. `steps` decides about one card, and `polling` and
//! `schedules` about one board. `view` answers questions and changes nothing. A round goes through the
//! cards and boards that something has happened to, and no others.

mod board;
mod board_table;
mod calls;
mod card;
mod card_table;
mod handover;
mod outages;
mod polling;
mod protocol;
mod pruned_cards;
mod scheduler;
mod schedules;
mod state;
pub mod status;
mod steps;
mod storage;
mod team;
mod timers;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

pub use board::{BoardRecord, StageTimes};
pub use calls::{Call, CodeCall, PullRequestQuery, Reply, ReplyTo, RunInputs, RunTarget};
pub use card::{
    Alert, BaseMergeRequest, Batch, CardRecord, CodeWrite, Opening, PendingWrite, PullRequestReply, Purpose,
    RequestState, Run, Transition, WriteKind,
};
pub use handover::SharedState;
pub use polling::BACKLOG_LIMIT;
pub use protocol::*;
pub use scheduler::{Charge, Controls, ExecutorPause, Receipt, Totals};
pub use storage::*;
pub use view::{Match, View};

use crate::model::attempt::Stop;
use crate::model::ids::{BoardName, CardKey};
use crate::model::reasons::{Confirmation, Effect, Hold, Obstacle, Refusal};
use crate::model::settings::Settings;
use crate::model::spending::{Account, hour_of};
use crate::model::write::{NewCard, Token};
use card::TrackedCard;
use state::State;
use steps::Context;

pub struct Engine {
    state: State,
}

impl Engine {
    pub fn new(snapshot: Snapshot, settings: Arc<Settings>, now: Timestamp, seed: u64) -> Self {
        let mut engine = Self { state: State::new(snapshot.controls.clone(), now, seed) };
        engine.state.load(snapshot);
        engine.handle(Event::Reloaded(settings), now);
        engine
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.state)
    }

    pub fn handle(&mut self, event: Event, now: Timestamp) {
        let state = &mut self.state;
        state.set_time(now);
        match event {
            Event::Reloaded(settings) => state.reload(settings),
            Event::Wake(name) => polling::wake(state, &name),
            Event::PollRequested(name) => {
                polling::wake(state, &name);
                polling::pull_requests::wake(state, &name);
            }
            Event::PullRequestsPolled(name, poll, rest) => polling::pull_requests::handle(state, &name, poll, rest),
            Event::Polled(name, Ok(poll), rest) => polling::succeeded(state, &name, poll, rest),
            Event::Polled(name, Err(error), rest) => polling::failed(state, &name, error, rest),
            Event::Hinted(board, cards) => {
                state.out.durable = true;
                for id in cards {
                    state.update(&CardKey::new(&board, &id), steps::hint_durably);
                }
            }
            Event::Replied(key, reply) => {
                if matches!(*reply.0, calls::Returned::Prepare(..)) {
                    state.recall_results(&key);
                }
                state.update(&key, |card, cx| steps::replies::handle(card, cx, *reply.0));
            }
            Event::Run(key, run, event) => {
                state.update(&key, |card, cx| steps::attempts::handle(card, cx, &run, event));
            }
            Event::Notified(key, result) => {
                state.update(&key, |card, cx| steps::alerts::handle(card, cx, result));
            }
            Event::CardAdded(name, card, result) => schedules::handle(state, &name, *card, result),
            Event::Drain => state.scheduler.drain(),
            Event::Park => {
                for (run, _) in state.scheduler.admission.running() {
                    state.out.act(Action::Stop(run.clone(), Stop::Park));
                }
            }
        }
    }

    /// Works out what follows from the events so far and from the time.
    pub fn decide(&mut self, now: Timestamp) -> Decisions {
        self.state.begin_round(now);
        polling::start_due_polls(&mut self.state);
        self.state.advance_cards();
        schedules::add_due_cards(&mut self.state);
        polling::pull_requests::start_due_polls(&mut self.state);
        self.decided()
    }

    /// What has been decided so far, with no next steps. It is all that a command needs while no daemon runs.
    pub fn decided(&mut self) -> Decisions {
        self.state.take_decisions()
    }

    /// The command stands once the next decisions are stored.
    pub fn command(&mut self, command: Command, now: Timestamp) -> Result<Confirmation, Refusal> {
        self.begin_command(now);
        match command {
            Command::Retry(name) => self.command_card(&name, steps::commands::retry),
            Command::RetryFresh(name) => self.command_card(&name, steps::commands::retry_fresh),
            Command::Cancel(name) => self.command_card(&name, steps::commands::cancel),
            Command::Approve { card, allow } => {
                self.command_card(&card, |card, cx| steps::commands::approve(card, cx, allow))
            }
            Command::Pause(true) => {
                self.state.scheduler.controls.paused = true;
                Ok(Confirmation::Paused)
            }
            Command::Pause(false) => {
                self.state.scheduler.controls.resume();
                Ok(Confirmation::Resumed)
            }
        }
    }

    /// Releases the cards that are held, and counts them.
    pub fn release_all(&mut self, now: Timestamp) -> usize {
        self.release_where(|_| true, now)
    }

    /// The same, for the cards that `chosen` accepts.
    pub fn release_where(&mut self, chosen: impl Fn(&CardKey) -> bool, now: Timestamp) -> usize {
        self.begin_command(now);
        let is_held = |card: &&TrackedCard| {
            card.record.is_on_board() && card.record.hold().is_some_and(Hold::is_released_with_all) && chosen(&card.key)
        };
        let held: Vec<CardKey> = self.state.cards.iter().filter(is_held).map(|card| card.key.clone()).collect();
        held.iter().filter(|key| matches!(self.state.update(key, steps::commands::retry), Some(Ok(_)))).count()
    }

    /// Queues a write from the API in the card's outbox, unless one with this token has been queued before.
    /// [`View::request_state`] tells what becomes of it.
    pub fn request_write(&mut self, card: &CardKey, token: Token, write: RequestedWrite, now: Timestamp) {
        self.begin_command(now);
        self.state.update(card, |card, cx| steps::commands::request_write(card, cx, token, write));
    }

    /// Takes note of a card that the API has added. `by_key` says that the request had an idempotency key.
    pub fn remember_creation(&mut self, key: &CardKey, new: NewCard, by_key: bool) {
        self.state.update(key, |card, cx| {
            // The token also shows that nobody is typing the card.
            if by_key || !cx.board.settings.typing_pause().is_zero() {
                card.record.created_by = Some(new.token.clone());
            }
            steps::old_copies::added_cards::remember(card, cx, new);
        });
    }

    /// Counts spending outside the queue toward the day's limits. Usage always counts, since it has been paid for.
    pub fn charge(&mut self, board: BoardName, Charge { agent, spent }: Charge, now: Timestamp) -> Receipt {
        self.begin_command(now);
        let State { scheduler, settings, out, .. } = &mut self.state;
        let before = Totals { day: scheduler.ledger.total(), ..Totals::default() };
        let refused_by = if spent.runs > 0 { before.reached_limit(&settings.limits, &settings.budgets) } else { None };
        if refused_by.is_none() {
            let account = Account { hour: hour_of(now), board, agent };
            let total = scheduler.ledger.add(&account, spent);
            out.changes.push(StoreChange::Spending(account, Some(total)));
        }
        Receipt { refused_by, day: scheduler.ledger.total() }
    }

    /// From now on only this card begins a transition, and only its first one. Other cards are still read, for those
    /// that wait for them. A dry run is an engine with this limit.
    pub fn limit_to_one_transition(&mut self, card: CardKey) {
        self.state.scheduler.limit_to(card);
    }

    /// Starts on more boards as a new engine would, and leaves its other boards undisturbed. `settings` lists only the
    /// new ones.
    pub fn adopt(&mut self, snapshot: Snapshot, settings: &Settings, now: Timestamp) {
        self.state.set_time(now);
        self.state.load(snapshot);
        self.state.configure_boards(settings);
    }

    /// Forgets these boards. What was decided about them must have been taken out.
    pub fn give_up(&mut self, boards: &BTreeSet<BoardName>) {
        self.state.forget_boards(boards);
    }

    /// Call it only once all that is decided has been stored, since it replaces the controls.
    pub fn learn(&mut self, shared: SharedState) {
        self.state.scheduler.ledger.set_elsewhere(shared.elsewhere);
        self.state.replace_controls(shared.controls);
    }

    /// Drops the starts that what has just been learnt would have prevented. Returns true if there were any.
    pub fn take_back(&mut self, actions: &mut Vec<Action>) -> bool {
        handover::take_back(&mut self.state, actions)
    }

    fn begin_command(&mut self, now: Timestamp) {
        self.state.set_time(now);
        self.state.out.durable = true;
    }

    fn command_card(
        &mut self,
        name: &str,
        command: impl FnOnce(&mut TrackedCard, &mut Context<'_>) -> Result<Effect, Obstacle>,
    ) -> Result<Confirmation, Refusal> {
        let key = self.view().card_called(name)?;
        let title = self.state.cards.get(&key).map(|card| card.record.summary.title.clone()).unwrap_or_default();
        match self.state.update(&key, command).unwrap_or(Err(Obstacle::BoardRemoved)) {
            Ok(effect) => Ok(Confirmation::Card { title, effect }),
            Err(obstacle) => Err(Refusal::Card { title, obstacle }),
        }
    }
}
