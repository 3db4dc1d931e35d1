//! Adds each schedule's card when its time has come.
//!
//! The time is stored before the card is sent, and the card's token follows from it. So whoever has the board after a
//! crash completes that card, and adds no second one.

use jiff::Timestamp;

use super::board::{ScheduleRecord, TrackedBoard};
use super::card::ChildCard;
use super::protocol::Action;
use super::state::State;
use super::steps::hint_durably;
use super::steps::old_copies::added_cards;
use super::timers::{BoardTimer, CardTimer, Timers};
use super::view::View;
use crate::model::error::{Error, ErrorClass};
use crate::model::ids::{BoardName, CardId, CardKey};
use crate::model::reasons::Notice;
use crate::model::schedule::{Schedule, ScheduleId};
use crate::model::time::{DAY, after, board_backoff};
use crate::model::write::{Brief, NewCard};

/// Follows the board's config. A new schedule counts from now, so it makes up no time from before.
pub fn configure(board: &mut TrackedBoard, timers: &mut Timers, now: Timestamp) {
    let schedules = &board.settings.rules.schedules;
    for id in board.record.schedules.keys() {
        board.children.set_being_added(&as_parent(id), None);
    }
    board.record.update(|record| {
        record.schedules.retain(|id, _| schedules.iter().any(|schedule| schedule.id == *id));
        for schedule in schedules {
            let fresh = || ScheduleRecord { next: schedule.next_after(now), ..ScheduleRecord::default() };
            let known = record.schedules.entry(schedule.id.clone()).or_insert_with(fresh);
            // The clock was far ahead when this was worked out.
            if known.next.is_none() || known.next > schedule.next_after(after(now, DAY)) {
                known.next = schedule.next_after(now);
            }
        }
    });
    for (schedule, record) in with_records(board).map(|(it, record)| (it.clone(), record.clone())).collect::<Vec<_>>() {
        if let Some(card) = record.adding.and_then(|time| new_card(board, &schedule, time).ok()) {
            board.children.set_being_added(&as_parent(&schedule.id), Some(&card.title));
        }
        if let (Some(id), Ok(column)) = (&record.last_card, board.routing.resolve(&schedule.column)) {
            board.children.insert(id, &ChildCard { depth: 0, column });
        }
        // A request from before the last stop may still land.
        if record.adding.is_some() && !board.schedule_calls.was_last(&schedule.id) {
            timers.set(board.timer(BoardTimer::ScheduleBackoff), after(now, board.settings.write_deadline()));
        }
    }
}

pub fn with_records(board: &TrackedBoard) -> impl Iterator<Item = (&Schedule, &ScheduleRecord)> {
    board
        .settings
        .rules
        .schedules
        .iter()
        .filter_map(|schedule| Some((schedule, board.record.schedules.get(&schedule.id)?)))
}

/// A schedule's cards are known as ours in the way that a plan's are.
fn as_parent(id: &ScheduleId) -> CardId {
    format!("schedule {id}").into()
}

pub fn add_due_cards(state: &mut State) {
    if !state.scheduler.takes_work() || state.scheduler.is_limited() {
        return;
    }
    let mut due = Vec::new();
    for board in state.boards.awake().filter(|board| !board.record.schedules.is_empty() && board.is_usable()) {
        let times = board.record.schedules.values().filter_map(|record| record.next);
        if let Some(next) = times.filter(|next| *next > state.now).min() {
            state.timers.set(board.timer(BoardTimer::Schedule), next);
        }
        if board.schedule_calls.is_in_flight() || state.timers.is_running(&board.timer(BoardTimer::ScheduleBackoff)) {
            continue;
        }
        let is_due = |record: &ScheduleRecord| {
            let has_come = record.next.is_some_and(|next| next <= state.now);
            record.adding.is_some() || has_come && !waits_for_last_card(state, board, record)
        };
        let ready = with_records(board).filter(|(_, record)| is_due(record)).map(|(schedule, _)| schedule);
        let first = ready.min_by_key(|schedule| board.schedule_calls.was_last(&schedule.id));
        due.extend(first.map(|schedule| (board.name().clone(), schedule.clone())));
    }
    for (name, schedule) in due {
        send(state, &name, &schedule);
    }
}

/// True while the schedule's last card is worked on, or is held before its agent could start.
pub fn waits_for_last_card(state: &State, board: &TrackedBoard, record: &ScheduleRecord) -> bool {
    let Some(key) = record.last_card.as_ref().map(|id| CardKey::new(board.name(), id)) else { return false };
    let card = state.cards.get(&key).filter(|card| card.record.is_on_board() && card.record.hold().is_some());
    let is_held_back = card.and_then(|card| card.record.current()).is_some_and(|transition| !transition.has_started());
    is_held_back || !View::new(state).is_at_rest(&key)
}

fn send(state: &mut State, name: &BoardName, schedule: &Schedule) {
    let Some(board) = state.boards.get_mut(name) else { return };
    let Some(record) = board.record.schedules.get(&schedule.id) else { return };
    let resend = record.adding.is_some();
    let Some(time) = record.adding.or(record.next.map(|due| schedule.latest(due, state.now))) else { return };
    let card = match new_card(board, schedule, time) {
        Ok(card) => card,
        // The time stays due, so the card is added once the column is there.
        Err(error) => return note_failure(state, name, schedule, &error),
    };
    update_record(board, &schedule.id, |record| {
        record.adding = Some(time);
        record.next = schedule.next_after(time);
    });
    board.children.set_being_added(&as_parent(&schedule.id), Some(&card.title));
    board.schedule_calls.begin(&schedule.id);
    board.activity.begin_call();
    state.out.act(Action::AddCard(name.clone(), NewCard { resend, ..card }));
}

fn new_card(board: &TrackedBoard, schedule: &Schedule, time: Timestamp) -> Result<NewCard, Error> {
    let column = board.routing.resolve(&schedule.column).map_err(|problem| Error::board(problem.to_string()))?;
    let Brief { title, body } = schedule.brief(time).map_err(Error::board)?;
    let (token, assignee) = (schedule.token(time), schedule.assignee.clone());
    Ok(NewCard { token, resend: false, column, title, body, assignee, parent: None, blockers: Vec::new() })
}

/// Takes the answer to [`Action::AddCard`].
pub fn handle(state: &mut State, name: &BoardName, new: NewCard, result: Result<CardId, Error>) {
    let Some(board) = state.boards.get_mut(name) else { return };
    let Some(id) = board.schedule_calls.end() else { return };
    board.activity.end_call();
    state.out.durable = true;
    let is_settled = result.as_ref().err().is_none_or(|error| error.class == ErrorClass::Permanent);
    if is_settled {
        board.schedule_calls.clear_failures();
        board.children.set_being_added(&as_parent(&id), None);
        update_record(board, &id, |record| record.adding = None);
    }
    match result {
        Ok(card) => {
            board.children.insert(&card, &ChildCard { depth: 0, column: new.column.clone() });
            update_record(board, &id, |record| {
                record.last_card = Some(card.clone());
                record.error = None;
            });
            state.out.report(Some(name), None, Notice::AddedOnSchedule { title: &new.title });
            state.update(&CardKey::new(name, &card), |card, cx| {
                added_cards::remember(card, cx, new);
                // A poll may have seen it first, and taken it for a person's move that has yet to settle.
                cx.cancel_timer(CardTimer::ReadDelay);
                hint_durably(card, cx);
            });
        }
        Err(error) => {
            let schedule = board.settings.rules.schedules.iter().find(|schedule| schedule.id == id).cloned();
            if let Some(schedule) = schedule {
                note_failure(state, name, &schedule, &error);
            }
        }
    }
}

fn note_failure(state: &mut State, name: &BoardName, schedule: &Schedule, error: &Error) {
    let Some(board) = state.boards.get_mut(name) else { return };
    if board.record.schedules.get(&schedule.id).is_some_and(|record| record.error.as_ref() != Some(&error.message)) {
        state.out.report(Some(name), None, Notice::ScheduleFailing { title: &schedule.title, error: &error.message });
    }
    update_record(board, &schedule.id, |record| record.error = Some(error.message.clone()));
    let backoff = board_backoff(board.schedule_calls.fail(&schedule.id), &mut state.random);
    let wait = match error.class {
        ErrorClass::Wait(wait) => wait,
        ErrorClass::Passing | ErrorClass::Unanswered => backoff.max(board.settings.write_deadline()),
        ErrorClass::Board | ErrorClass::Permanent => backoff,
    };
    state.timers.set(board.timer(BoardTimer::ScheduleBackoff), after(state.now, wait));
}

fn update_record(board: &mut TrackedBoard, id: &ScheduleId, change: impl FnOnce(&mut ScheduleRecord)) {
    board.record.update(|record| record.schedules.get_mut(id).map(change));
}
