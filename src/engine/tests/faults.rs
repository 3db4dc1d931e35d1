//! Whatever goes wrong, in whatever order, the promises hold and every card settles once it stops.

use std::time::Duration;

use kanbridge_connectors::{ErrorClass, Output};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::{FIELD, Fault, World};
use crate::engine::record::What;
use crate::engine::view::CardState;
use crate::executors::FailureClass;

const CARDS: [&str; 3] = ["one", "two", "three"];
const RUNS_PER_CARD: usize = 12;

#[derive(Clone, Debug)]
enum Happening {
    Drag(&'static str, &'static str),
    Delete(&'static str),
    Webhook(&'static str),
    CarryOut(usize, Fault),
    Deliver(usize),
    EndTry(usize, Option<FailureClass>),
    Pass(u64),
    Crash,
}

fn happening() -> impl Strategy<Value = Happening> {
    use proptest::sample::select;
    let card = || select(&CARDS[..]);
    let fault = select(vec![
        Fault::Fails(ErrorClass::Passing),
        Fault::Fails(ErrorClass::Unanswered),
        Fault::Fails(ErrorClass::Board),
        Fault::Fails(ErrorClass::Wait(Duration::from_secs(3))),
        Fault::LosesReply(ErrorClass::Passing),
        Fault::LosesReply(ErrorClass::Unanswered),
        Fault::LandsLate,
    ]);
    let failure = select(vec![
        FailureClass::Passing,
        FailureClass::Unanswered,
        FailureClass::Wait(None),
        FailureClass::Permanent,
    ]);
    prop_oneof![
        3 => (card(), select(&["Ideas", "Draft", "Draft", "Review"][..])).prop_map(|(card, to)| Happening::Drag(card, to)),
        1 => card().prop_map(Happening::Delete),
        4 => card().prop_map(Happening::Webhook),
        40 => (0..4usize).prop_map(|index| Happening::CarryOut(index, Fault::None)),
        6 => (0..4usize, fault).prop_map(|(index, fault)| Happening::CarryOut(index, fault)),
        40 => (0..4usize).prop_map(Happening::Deliver),
        8 => (0..2usize).prop_map(|index| Happening::EndTry(index, None)),
        3 => (0..2usize, failure).prop_map(|(index, class)| Happening::EndTry(index, Some(class))),
        10 => (1..20_000u64).prop_map(Happening::Pass),
        2 => Just(Happening::Crash),
    ]
}

fn apply(world: &mut World, happening: Happening) {
    match happening {
        Happening::Drag(card, column) => world.drag(card, column),
        Happening::Delete(card) => world.delete(card),
        Happening::Webhook(card) => world.webhook(card),
        Happening::CarryOut(at, fault) if !world.calls.is_empty() => world.carry_out(at % world.calls.len(), fault),
        Happening::Deliver(at) if !world.replies.is_empty() => world.deliver(at % world.replies.len()),
        Happening::EndTry(at, failure) if !world.running.is_empty() => world.end_try(at % world.running.len(), failure),
        Happening::Pass(milliseconds) => world.pass(Duration::from_millis(milliseconds)),
        Happening::Crash => world.crash(),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_promises_hold_and_every_card_settles(happenings in prop::collection::vec(happening(), 0..600)) {
        let config = format!("limits = {{ concurrency = 2, runs_per_card = {RUNS_PER_CARD} }}\n[boards.b]");
        let mut world = World::new(&config, vec![Output::Comment, Output::Field(FIELD.into())]);
        CARDS.iter().for_each(|card| world.drag(card, "Draft"));
        happenings.into_iter().for_each(|happening| apply(&mut world, happening));
        world.serve_for(Duration::from_secs(30 * 60), true);

        prop_assert!(world.engine.is_idle());
        for card in CARDS {
            let results = world.card(card).landed.iter().filter_map(|(_, what)| match what {
                What::Result { text, to: Output::Comment, .. } => Some(*text),
                _ => None,
            });
            let results: Vec<_> = results.collect();
            prop_assert!(results.windows(2).all(|pair| pair[0] < pair[1]), "each result lands once, in order");
            prop_assert!(results.len() <= RUNS_PER_CARD);
            if !world.card(card).deleted && matches!(world.column(card), "Draft" | "Review") {
                let status = world.status(card);
                prop_assert!(status.state == CardState::Held && status.reason.contains("runs_per_card"), "{status:?}");
            }
        }
    }
}
