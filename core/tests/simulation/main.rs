//! Whatever goes wrong, in whatever order, the promises hold, and every card comes to rest once it stops.
//!
//! docs/testing.md says how to run more seeds, and what to do with one that fails.

mod checker;
mod coverage;
mod generate;
mod history;
mod pull_requests;
mod rules;
mod setup;
mod steps;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, fs};

use checker::Promise;
use coverage::Coverage;
use history::{Failure, History};
use world::Sabotage;

const DEFAULT_SEEDS: Range<u64> = 0..400;
/// A defect must be noticed within these.
const SABOTAGE_SEEDS: Range<u64> = 0..2000;

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("KANBRIDGE_SEEDS") else { return DEFAULT_SEEDS };
    let (first, end) = text.split_once("..").expect("KANBRIDGE_SEEDS is a range, such as 0..500");
    first.parse().unwrap()..end.parse().unwrap()
}

fn kept_histories() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/simulation/histories");
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn load(file: &Path) -> History {
    History::parse(&fs::read_to_string(file).unwrap()).unwrap()
}

#[test]
fn the_promises_hold_and_every_card_comes_to_rest() {
    // By the rule that they break: the seeds, and the first one's history.
    let mut failures: BTreeMap<String, (Vec<u64>, History)> = BTreeMap::new();
    let mut coverage = Coverage::default();
    for seed in seeds() {
        if let Some((history, failure)) = History::failing(seed, &mut coverage) {
            failures.entry(failure.rule().to_owned()).or_insert((Vec::new(), history)).0.push(seed);
        }
    }
    for (rule, (seeds, history)) in &mut failures {
        history.shrink(rule);
        let first = &seeds[..seeds.len().min(5)];
        println!("# {} seeds, from {first:?} on, break this rule: {rule}\n{history}", seeds.len());
    }
    // They reach the situations that are too rare for a few seeds.
    for file in kept_histories() {
        load(&file).play(false, &mut coverage);
    }
    println!("{coverage}");
    assert!(failures.is_empty(), "{} rules are broken", failures.len());
    if seeds() == DEFAULT_SEEDS {
        assert_eq!(coverage.missing(), [""; 0], "the default run no longer reaches these");
    }
}

/// `KANBRIDGE_HISTORY=FILE` plays that file instead, and prints what the engine does.
#[test]
fn histories_that_once_failed_pass() {
    let traced = env::var_os("KANBRIDGE_HISTORY");
    let files = match &traced {
        Some(file) => vec![file.into()],
        None => kept_histories(),
    };
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        match load(&file).play(traced.is_some(), &mut Coverage::default()) {
            Some(Failure::Breach(breach)) => failures.push(format!("{}: {breach:?}", file.display())),
            Some(Failure::Panic(message)) => failures.push(format!("{}: {message}", file.display())),
            None => {}
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_checker_catches_each_promise_when_it_is_broken_on_purpose() {
    let mut unseen = Vec::new();
    for (sabotage, promise) in [
        (Sabotage::HintsAreNotStored, Promise::NothingAcknowledgedIsLost),
        (Sabotage::CrashesForgetCards, Promise::OneTransitionPerArrival),
        (Sabotage::AnswersAreNotSynced, Promise::NoWorkIsPaidForTwice),
        (Sabotage::TokensAreNotFound, Promise::EachWriteLandsOnce),
        (Sabotage::ResultsAreDropped, Promise::EachWriteLandsOnce),
        (Sabotage::RunsAreNotStopped, Promise::ThePersonWins),
        (Sabotage::CommentsAreLeftOut, Promise::ThePersonWins),
        (Sabotage::LateCommentsAreHidden, Promise::ThePersonWins),
        (Sabotage::BotsPassForPeople, Promise::OneTransitionPerArrival),
        (Sabotage::CrashesForgetAttempts, Promise::SpendingIsBounded),
        (Sabotage::UsageIsNotReported, Promise::SpendingIsBounded),
        (Sabotage::StartsAreNotTakenBack, Promise::SpendingIsBounded),
        (Sabotage::PollsListNothing, Promise::NothingWaitsInSilence),
        (Sabotage::AlertsAreDropped, Promise::NothingWaitsInSilence),
        (Sabotage::TagsAreInTheText, Promise::TextStaysText),
        (Sabotage::AnswersAreTrimmed, Promise::TextStaysText),
        (Sabotage::FailuresPassForAnswers, Promise::DoneMeansDone),
        (Sabotage::VerdictsAreLost, Promise::DoneMeansDone),
        (Sabotage::AgentsGetAnExtraTool, Promise::AgentsGetOnlyWhatIsTheirs),
        (Sabotage::EveryoneIsAllowed, Promise::AgentsGetOnlyWhatIsTheirs),
    ] {
        let is_caught = |seed| {
            let breaches = History::play_seed(seed, Some(sabotage), &mut Vec::new(), &mut Coverage::default());
            breaches.iter().any(|breach| breach.promise == promise)
        };
        match SABOTAGE_SEEDS.into_iter().position(is_caught) {
            Some(seed) => println!("{sabotage:?} is caught by seed {seed}"),
            None => unseen.push(sabotage),
        }
    }
    assert_eq!(unseen, []);
}
