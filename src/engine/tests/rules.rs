//! Each rule that closes a race.

use std::time::Duration;

use kanbridge_connectors::{ErrorClass, Landed, Output, Priority};

use super::world::{FIELD, Fault, WRITE_DEADLINE, World, key};
use crate::engine::record::What;
use crate::engine::time::backoff;
use crate::engine::view::CardState;
use crate::engine::{Action, Ask, Command, Event, Reply, RunEvent};
use crate::executors::{FailureClass, Usage};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// The Editor is at work on the card.
fn running(config: &str, output: Output) -> World {
    let mut world = World::new(&format!("{config}\n[boards.b]"), vec![output]);
    world.drag("card", "Review");
    world.serve_for(3 * SECOND, false);
    assert_eq!(world.running.len(), 1);
    world
}

/// Serves the board until it is asked for the move, which is left unanswered.
fn up_to_the_move(world: &mut World) {
    world.end_try(0, None);
    while !matches!(&world.calls[0], Action::Ask(_, Ask::Send(batch)) if batch.moved.is_some()) {
        world.carry_out(0, Fault::None);
        world.deliver(0);
    }
}

fn retry(world: &mut World) {
    world.engine.command(Command::Retry("card".into()), world.now).unwrap();
    world.decide();
    world.serve_for(MINUTE, true);
}

fn results(world: &mut World) -> usize {
    world.card("card").landed.iter().filter(|(_, what)| matches!(what, What::Result { .. })).count()
}

#[test]
fn a_card_that_only_passes_through_is_not_run_and_our_own_move_does_not_wait() {
    let mut world = World::new("[boards.b]", vec![Output::Comment]);
    world.serve();
    for column in ["Review", "Draft"] {
        world.drag("card", column);
        world.webhook("card");
        world.serve_for(SECOND, false);
    }
    assert!(world.started.is_empty());
    world.serve_for(SECOND, false);
    world.end_try(0, None);
    world.serve();
    let agents: Vec<_> = world.started.iter().map(|it| it.key.as_str().split('-').nth(1).unwrap()).collect();
    assert_eq!(agents, ["Writer", "Editor"]);
}

#[test]
fn a_card_that_left_and_came_back_between_looks_is_a_new_arrival_and_repeated_hints_are_not() {
    let mut world = running("", Output::Comment);
    (0..5).for_each(|_| world.webhook("card"));
    world.serve_for(MINUTE, false);
    assert!(!world.running[0].stopped);
    world.drag("card", "Ideas");
    world.drag("card", "Review");
    world.serve_for(MINUTE, false);
    assert!(world.running[0].stopped && world.started.len() == 1, "the new run waits for the old one to end");
    world.end_try(0, Some(FailureClass::Stopped));
    world.serve_for(MINUTE, true);
    assert_eq!((world.started.len(), results(&mut world), world.column("card")), (2, 1, "Done"));
}

#[test]
fn a_hint_that_was_acknowledged_outlasts_a_crash() {
    let mut world = World::new("[boards.b]", vec![Output::Comment]);
    world.serve();
    world.webhook("unlisted");
    world.crash();
    world.carry_out(0, Fault::None);
    world.deliver(0);
    assert!(matches!(&world.calls[..], [Action::Ask(card, Ask::Read)] if *card == key("unlisted")));
}

#[test]
fn a_move_that_no_hint_told_of_is_found_by_the_read_before_ours_and_the_result_is_kept() {
    let mut world = running("", Output::Comment);
    world.drag("card", "Ideas");
    world.end_try(0, None);
    world.serve();
    assert_eq!((results(&mut world), world.column("card")), (1, "Ideas"));
}

#[test]
fn a_field_that_a_person_changed_is_left_as_it_is() {
    let mut world = running("", Output::Field(FIELD.into()));
    world.card("card").card.fields.insert(FIELD.into(), "typed by a person".into());
    world.end_try(0, None);
    world.serve();
    assert_eq!(world.card("card").card.fields[FIELD], "typed by a person");
    assert!(matches!(&world.card("card").landed[0].1, What::Note(note) if note.contains(FIELD)));
    assert_eq!(world.column("card"), "Done");
}

#[test]
fn a_write_that_got_no_answer_is_not_sent_again_before_its_deadline() {
    let mut world = running("", Output::Comment);
    world.end_try(0, None);
    world.carry_out(0, Fault::Fails(ErrorClass::Unanswered));
    world.serve_for(WRITE_DEADLINE - SECOND, false);
    assert_eq!((results(&mut world), world.status("card").state), (0, CardState::Waiting));
    world.serve_for(2 * SECOND, false);
    assert_eq!((results(&mut world), world.column("card")), (1, "Done"));
}

#[test]
fn a_refused_write_holds_the_card_and_retry_runs_no_agent() {
    let mut world = running("", Output::Comment);
    up_to_the_move(&mut world);
    world.carry_out(0, Fault::Fails(ErrorClass::Permanent));
    world.serve();
    world.crash();
    world.serve_for(60 * MINUTE, true);
    assert_eq!((world.status("card").state, world.column("card")), (CardState::Held, "Review"));
    assert!(matches!(&world.card("card").landed[1].1, What::Note(note) if note.contains("refused")));
    retry(&mut world);
    assert_eq!((world.started.len(), results(&mut world), world.column("card")), (1, 1, "Done"));
}

#[test]
fn a_move_that_nothing_can_settle_holds_the_card() {
    let mut world = running("", Output::Comment);
    up_to_the_move(&mut world);
    world.carry_out(0, Fault::Fails(ErrorClass::Passing));
    world.deliver(0);
    world.pass(SECOND);
    assert!(matches!(world.calls.remove(0), Action::Ask(_, Ask::Find(..))));
    world.tell(Event::Replied(key("card"), Ok(Reply::Found(Landed::CannotTell))));
    world.serve_for(60 * MINUTE, true);
    assert_eq!((world.status("card").state, world.column("card")), (CardState::Held, "Review"));
    retry(&mut world);
    assert_eq!(world.column("card"), "Done");
}

#[test]
fn a_try_cut_off_by_a_crash_spends_no_attempt_but_counts_toward_the_cap() {
    let mut world = running("limits.runs_per_card = 3", Output::Comment);
    world.tell(Event::Run(key("card"), world.started[0].key.clone(), RunEvent::Handle("run_1".into())));
    for _ in 0..5 {
        world.crash();
        world.serve();
    }
    let tries: Vec<_> = world.started.iter().map(|it| (it.attempt, it.server_key(), it.handle.as_deref())).collect();
    let first = tries[0].1.clone();
    assert_eq!(tries[1..], [(1, first.clone(), Some("run_1")), (1, first, Some("run_1"))]);
    assert!(world.status("card").reason.contains("runs_per_card"));
}

#[test]
fn a_run_is_stopped_once_it_has_used_up_its_budget_and_stays_held_until_released() {
    let mut world = running("budgets.usd_per_run = 1", Output::Comment);
    for (cost, stopped) in [(0.6, false), (1.2, true)] {
        let usage = RunEvent::Usage(Usage { cost_usd: Some(cost), ..Usage::default() });
        world.tell(Event::Run(key("card"), world.started[0].key.clone(), usage));
        assert_eq!(world.running[0].stopped, stopped);
    }
    world.end_try(0, Some(FailureClass::Stopped));
    world.crash();
    world.serve_for(48 * 60 * MINUTE, true);
    assert!(world.status("card").reason.contains("usd_per_run"));
    retry(&mut world);
    assert_eq!((world.started.len(), world.column("card")), (2, "Done"));
}

#[test]
fn a_move_by_someone_who_is_not_allowed_is_held() {
    for (allowed, runs) in [("dana", 2), ("kim", 0)] {
        let mut world = World::new(&format!("[boards.b]\nallow_users = ['{allowed}']"), vec![Output::Comment]);
        world.drag("card", "Draft");
        world.serve_for(MINUTE, true);
        assert_eq!(world.started.len(), runs);
    }
}

#[test]
fn higher_priority_starts_first_then_later_columns_then_board_order() {
    let mut world = World::new("limits.concurrency = 1\n[boards.b]\nsettle = '0s'", vec![Output::Comment]);
    for (position, (id, column)) in (0..).zip([("d", "Draft"), ("c", "Draft"), ("b", "Review"), ("a", "Draft")]) {
        world.drag(id, column);
        world.card(id).card.position = position;
    }
    world.card("a").card.priority = Priority::High;
    let mut order = Vec::new();
    for _ in 0..4 {
        world.serve();
        order.push(world.running[0].card.id.to_string());
        world.end_try(0, Some(FailureClass::Permanent));
    }
    assert_eq!(order, ["a", "b", "d", "c"]);
}

#[test]
fn each_wait_doubles_and_jitter_keeps_at_least_half() {
    let mut random = fastrand::Rng::with_seed(1);
    for (failures, full) in [(1, 2), (2, 4), (3, 8), (9, 300), (u32::MAX, 300)] {
        let waits: Vec<_> = (0..100).map(|_| backoff(2 * SECOND, 5 * MINUTE, failures, &mut random)).collect();
        assert!(waits.iter().all(|wait| (full * SECOND / 2..=full * SECOND).contains(wait)), "{failures}");
        assert!(waits.iter().any(|wait| *wait != waits[0]));
    }
}

#[test]
fn a_look_for_a_write_that_was_answered_slowly_is_made_again() {
    let mut world = running("", Output::Comment);
    world.end_try(0, None);
    world.carry_out(0, Fault::LandsLate);
    world.deliver(0);
    while !world.calls.iter().any(|call| matches!(call, Action::Ask(_, Ask::Find(..)))) {
        world.pass_in_flight(SECOND);
    }
    world.carry_out(0, Fault::None);
    world.pass(2 * WRITE_DEADLINE);
    world.serve_for(MINUTE, true);
    assert_eq!((results(&mut world), world.column("card")), (1, "Done"));
}
