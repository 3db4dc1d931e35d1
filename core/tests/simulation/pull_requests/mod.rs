//! Reviews, checks, conflicts and merges among crashes, failing calls and people's moves. It has the other simulation's
//! board and disk, and a checker of its own. `KANBRIDGE_TRACE=1` prints what happens.

mod checker;
mod forge;
mod world;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use kanbridge_core::engine::{Command, Event};
use kanbridge_core::model::ids::CardId;
use kanbridge_core::model::pull_request::{CheckState, PullRequestState};

use crate::setup::{Kind, Stage};
use crate::world::{Fault, Who};
use checker::{BLOCKER, DEPENDANT};
use forge::Writer;
use world::{BOARD, CODE, SETTLE, Setup, World};

const STEPS: usize = 150;
const SITUATIONS: usize = 8;

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn play(seed: u64) -> BTreeSet<&'static str> {
    let random = &mut Rng::with_seed(seed);
    let kind = pick(random, &[Kind::Tracker, Kind::Piecemeal, Kind::Forgetful, Kind::File]);
    let setup = Setup { kind, next: pick(random, &[Stage::Review, Stage::Review, Stage::Done, CODE]) };
    // In half of the histories nobody steps in, so that all feedback must have been dealt with in the end.
    let is_disturbed = random.bool();
    let mut world = World::new(setup);
    world.is_traced = std::env::var_os("KANBRIDGE_TRACE").is_some();
    let cards = [BLOCKER, DEPENDANT].map(CardId::from);
    for card in &cards {
        world.board.drag(card, CODE, Who::Dana, world.time);
    }
    world.board.edit(&cards[1], |card, _| card.blockers.push(BLOCKER.into()));
    for _ in 0..STEPS {
        let card = &cards[usize::from(random.u8(..4) == 0)];
        match random.u8(..20) {
            0..4 => act_on_pull_request(&mut world, random, card),
            4 if is_disturbed => step_in(&mut world, random, card),
            _ => let_daemon_work(&mut world, random),
        }
    }
    world.doom = None;
    world.serve_for(Duration::from_secs(12 * 60), true);
    cards.iter().for_each(|card| checker::check_rest(&mut world, card));
    world.checker.reached
}

fn trace(world: &World, what: impl std::fmt::Debug) {
    if world.is_traced {
        println!("{} {what:?}", world.time);
    }
}

fn act_on_pull_request(world: &mut World, random: &mut Rng, card: &CardId) {
    let is_open = |number: &usize| world.forge.pull_requests[*number].state == PullRequestState::Open;
    let Some(number) = world.forge.latest(card).filter(is_open) else { return };
    match random.u8(..20) {
        0..8 => {
            let by = pick(random, &[Writer::Reviewer, Writer::Reviewer, Writer::Stranger, Writer::Bot]);
            world.forge.remark(number, by, pick(random, &[None, Some(1), Some(2)]), world.time);
        }
        8..15 => {
            let states = [CheckState::Failed, CheckState::Passed, CheckState::Inconclusive];
            for job in 0..random.usize(1..=2) {
                world.forge.report(number, job, pick(random, &states));
            }
        }
        15..17 => {
            world.forge.move_base(number, random.bool());
            world.checker.conflicted(card);
        }
        17 => world.tell(Event::PollRequested(BOARD.into())),
        _ => world
            .forge
            .end(number, pick(random, &[PullRequestState::Merged, PullRequestState::Merged, PullRequestState::Closed])),
    }
    trace(world, world.forge.read(number));
}

fn step_in(world: &mut World, random: &mut Rng, card: &CardId) {
    world.checker.disturbed(card);
    let name = format!("{BOARD}/{card}");
    let command = match random.u8(..10) {
        0..5 => {
            let stage = pick(random, &[Stage::Ideas, CODE, Stage::Draft, Stage::Review, Stage::Done]);
            trace(world, (card, stage));
            world.checker.is_dependant_free |= stage == Stage::Done;
            return world.board.drag(card, stage, Who::Dana, world.time);
        }
        5 => {
            let Some(index) = world.running.iter().position(|running| running.card.id == *card) else { return };
            return world.end_attempt(index, pick(random, &[None, Some(false)]));
        }
        6 => {
            let is_its_call =
                |call: &_| matches!(call, kanbridge_core::engine::Action::Call(key, _) if key.id == *card);
            let Some(index) = world.calls.iter().position(is_its_call) else { return };
            trace(world, "refused");
            return world.carry_out(index, Fault::Refused);
        }
        7 => Command::Cancel(name),
        8 => Command::Retry(name),
        _ => Command::RetryFresh(name),
    };
    trace(world, &command);
    let is_retry = !matches!(command, Command::Cancel(_));
    if world.engine.command(command, world.time).is_ok() && is_retry {
        world.checker.retried(card);
        world.checker.is_dependant_free |= card.as_str() == DEPENDANT;
    }
    world.decide();
}

fn let_daemon_work(world: &mut World, random: &mut Rng) {
    let faults = [Fault::Fails, Fault::TimesOut, Fault::RateLimited, Fault::LandsAndFails, Fault::LandsAndTimesOut];
    match random.u8(..30) {
        0..10 if !world.calls.is_empty() => {
            let fault = if random.u8(..5) == 0 { pick(random, &faults) } else { Fault::None };
            trace(world, fault);
            world.carry_out(random.usize(..world.calls.len()), fault);
        }
        0..20 if !world.replies.is_empty() => {
            let event = world.replies.remove(random.usize(..world.replies.len()));
            world.tell(event);
        }
        0..24 if !world.running.is_empty() => world.end_attempt(random.usize(..world.running.len()), Some(true)),
        24 => {
            trace(world, "crash");
            world.crash();
        }
        25 => {
            world.doom = Some(random.bool());
            trace(world, ("doom", world.doom));
        }
        26..28 => world.serve_for(Duration::from_secs(random.u64(..90)), random.bool()),
        _ => {
            world.time += Duration::from_secs(random.u64(..40));
            world.decide();
        }
    }
}

#[test]
fn feedback_is_acted_on_once_and_a_persons_move_wins() {
    let mut reached = BTreeSet::new();
    let mut failed = Vec::new();
    for seed in crate::seeds() {
        match catch_unwind(AssertUnwindSafe(|| play(seed))) {
            Ok(situations) => reached.extend(situations),
            Err(_) if failed.len() < 10 => failed.push(seed),
            Err(_) => break,
        }
    }
    assert_eq!(failed, [0; 0], "these seeds break a rule");
    if crate::seeds() == crate::DEFAULT_SEEDS {
        assert_eq!(reached.len(), SITUATIONS, "the default run reaches only {reached:?}");
    }
}

/// A card in Review, whose pull request has the number 0.
fn in_review() -> (World, CardId) {
    let (mut world, card) = (World::new(Setup { kind: Kind::Tracker, next: Stage::Review }), CardId::from(BLOCKER));
    world.board.drag(&card, CODE, Who::Dana, world.time);
    world.serve_for(SETTLE, true);
    assert_eq!(world.board.cards[&card].stage, Stage::Review);
    (world, card)
}

#[test]
fn comments_that_keep_coming_make_one_round_once_they_have_settled() {
    let (mut world, card) = in_review();
    for _ in 0..6 {
        world.forge.remark(0, Writer::Reviewer, Some(1), world.time);
        world.serve_for(SETTLE * 2 / 3, true);
        assert_eq!(world.board.cards[&card].results().count(), 1);
    }
    world.serve_for(SETTLE * 10, true);
    assert_eq!(world.board.cards[&card].results().count(), 2);
    checker::check_rest(&mut world, &card);
}

#[test]
fn a_review_is_not_paid_for_again_if_its_author_also_drags_the_card_back() {
    let (mut world, card) = in_review();
    world.forge.remark(0, Writer::Reviewer, None, world.time);
    world.board.drag(&card, CODE, Who::Dana, world.time);
    world.serve_for(SETTLE * 10, true);
    assert_eq!(world.board.cards[&card].results().count(), 2);
    checker::check_rest(&mut world, &card);
}

#[test]
fn a_failure_waits_for_the_other_checks_and_an_inconclusive_one_starts_nothing() {
    let (mut world, card) = in_review();
    let mut results_after = |job, state| {
        world.forge.report(0, job, state);
        world.serve_for(SETTLE * 4, true);
        world.board.cards[&card].results().count()
    };
    assert_eq!(results_after(0, CheckState::Failed), 1);
    assert_eq!(results_after(1, CheckState::Passed), 2);
    assert_eq!(results_after(0, CheckState::Inconclusive), 2);
    assert_eq!(results_after(1, CheckState::Passed), 2);
    assert_eq!(results_after(1, CheckState::Failed), 3);
}

#[test]
fn a_conflict_that_git_can_merge_calls_no_agent() {
    let (mut world, card) = in_review();
    world.forge.move_base(0, false);
    world.serve_for(SETTLE * 4, true);
    assert_eq!(world.board.cards[&card].results().count(), 1);
    checker::check_rest(&mut world, &card);
}

#[test]
fn a_merge_stops_the_round_that_is_under_way() {
    let (mut world, card) = in_review();
    world.forge.remark(0, Writer::Reviewer, None, world.time);
    world.serve_for(SETTLE * 4, false);
    assert_eq!(world.running.len(), 1);
    world.forge.end(0, PullRequestState::Merged);
    world.serve_for(SETTLE * 2, false);
    world.serve_for(SETTLE, true);
    let card = &world.board.cards[&card];
    assert_eq!((card.stage, card.results().count(), world.forge.pull_requests.len()), (Stage::Done, 1, 1));
}

#[test]
fn a_round_that_a_closing_has_cut_off_goes_on_once_the_pull_request_is_reopened() {
    let (mut world, card) = in_review();
    world.forge.remark(0, Writer::Reviewer, None, world.time);
    world.serve_for(SETTLE * 4, false);
    world.forge.end(0, PullRequestState::Closed);
    world.serve_for(SETTLE * 2, false);
    world.serve_for(SETTLE * 2, true);
    assert_eq!(world.board.cards[&card].results().count(), 1);
    world.forge.pull_requests[0].state = PullRequestState::Open;
    world.serve_for(SETTLE * 4, true);
    assert_eq!((world.board.cards[&card].stage, world.board.cards[&card].results().count()), (Stage::Review, 2));
    checker::check_rest(&mut world, &card);
}

#[test]
fn a_failure_that_a_person_has_mended_no_longer_holds_the_card() {
    let (mut world, card) = in_review();
    world.forge.report(0, 0, CheckState::Failed);
    world.forge.report(0, 1, CheckState::Passed);
    for _ in 0..2 {
        world.serve_for(SETTLE * 4, false);
        world.end_attempt(0, Some(false));
        world.serve_for(SETTLE, false);
        world.forge.branches.values_mut().for_each(|branch| branch.head = 1000);
        if world.board.cards[&card].stage == CODE {
            world.engine.command(Command::Retry(BLOCKER.into()), world.time).unwrap();
        }
    }
    assert_eq!((world.board.cards[&card].stage, world.board.cards[&card].results().count()), (Stage::Review, 3));
}
