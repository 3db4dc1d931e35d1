//! The promises about pull requests. A breach panics.

use std::collections::{BTreeMap, BTreeSet};

use kanbridge_core::engine::WriteKind;
use kanbridge_core::model::attempt::Job;
use kanbridge_core::model::ids::{CardId, CardKey};
use kanbridge_core::model::pull_request::{CheckState, PullRequest, PullRequestState, Remark};
use kanbridge_core::model::reasons::CardState;

use super::forge::{FROM_STRANGER, Forge};
use super::world::{BOARD, CODE, MAX_ROUNDS, Setup, World};
use crate::setup::Stage;

/// This card waits for the other one.
pub const DEPENDANT: &str = "second";
pub const BLOCKER: &str = "first";

#[derive(Default)]
pub struct Checker {
    cards: BTreeMap<CardId, CardFacts>,
    /// The situations that the history has reached.
    pub reached: BTreeSet<&'static str>,
    /// A person has called the blocker finished, or has told the dependant not to wait.
    pub is_dependant_free: bool,
}

#[derive(Default)]
struct CardFacts {
    /// The feedback in the prompt that was last answered, and in those whose answers have been published.
    answered: BTreeSet<String>,
    published: BTreeSet<String>,
    /// All the feedback that has been new in a prompt.
    shown: BTreeSet<String>,
    /// Since a person last released it or it got a new pull request.
    rounds: u32,
    rounds_of: Option<usize>,
    /// A person's `retry` may send it back once with no feedback.
    retries: u32,
    moves_back: usize,
    conflicts: usize,
    /// A person or a failure may have kept a round from its agent.
    is_disturbed: bool,
}

/// The remarks and failed checks that a prompt presents as new, each as `[remark 3]` or `[check 0 of 7]`.
fn new_feedback(prompt: &str) -> BTreeSet<String> {
    let sections = prompt.split("<review-").skip(1).filter(|section| !section.contains("earlier=\"true\""));
    sections.filter_map(|section| Some(format!("[{}]", section.split_once('[')?.1.split_once(']')?.0))).collect()
}

fn is_request(remark: &Remark) -> bool {
    remark.author.can_write && !remark.author.bot && remark.token.is_none()
}

fn has_failed(read: &PullRequest) -> bool {
    let has = |state| read.checks.iter().any(|check| check.state == state);
    has(CheckState::Failed) && !has(CheckState::Pending)
}

impl Checker {
    fn card(&mut self, id: &CardId) -> &mut CardFacts {
        self.cards.entry(id.clone()).or_default()
    }

    pub fn disturbed(&mut self, id: &CardId) {
        self.card(id).is_disturbed = true;
    }

    pub fn retried(&mut self, id: &CardId) {
        let card = self.card(id);
        card.rounds = 0;
        card.retries += 1;
    }

    pub fn conflicted(&mut self, id: &CardId) {
        self.card(id).conflicts += 1;
    }

    pub fn started(&mut self, job: &Job, forge: &Forge) {
        assert!(!job.prompt.contains(FROM_STRANGER), "a stranger's words reach the agent");
        let feedback = new_feedback(&job.prompt);
        let card = self.card(&job.card_id);
        assert!(feedback.is_disjoint(&card.published), "feedback is acted on twice: {feedback:?}");
        card.shown.extend(feedback.iter().cloned());
        for (word, situation) in [("[remark", "a round has remarks"), ("[check", "a round has a failed check")] {
            self.reached.extend(feedback.iter().any(|item| item.starts_with(word)).then_some(situation));
        }
        if job.card_id.as_str() == DEPENDANT {
            let mut of_blocker = forge.pull_requests.iter().filter(|opened| opened.card.as_str() == BLOCKER);
            let is_merged = of_blocker.any(|opened| opened.state == PullRequestState::Merged);
            assert!(is_merged || self.is_dependant_free, "a card starts before its blocker is merged");
            self.reached.extend(is_merged.then_some("a dependant starts after the merge"));
        } else if job.publishing.as_ref().is_some_and(|publishing| publishing.merges_base) {
            self.reached.insert("a round has a conflict");
        }
    }

    pub fn answered(&mut self, job: &Job) {
        self.card(&job.card_id).answered = new_feedback(&job.prompt);
    }

    pub fn published(&mut self, id: &CardId) {
        let card = self.card(id);
        card.published.append(&mut card.answered);
    }

    /// Our move has landed. `from` is where the read before it found the card.
    pub fn moved(&mut self, id: &CardId, from: Stage, to: Stage, setup: Setup, forge: &Forge) {
        let own = || forge.pull_requests.iter().filter(|opened| opened.card == *id);
        let card = self.card(id);
        if to == Stage::Done && !(from == CODE && setup.next == Stage::Done) {
            assert!(own().any(|opened| opened.state == PullRequestState::Merged), "it is done without a merge");
            assert_ne!(from, Stage::Ideas, "a merge undoes a person's move");
            self.reached.insert("a merge moves the card");
        } else if to == CODE && card.retries > 0 {
            card.retries -= 1;
        } else if to == CODE {
            assert!(from == Stage::Review || from == setup.next, "feedback undoes a person's move to {from:?}");
            if std::mem::replace(&mut card.rounds_of, forge.latest(id)) != forge.latest(id) {
                card.rounds = 0;
            }
            card.rounds += 1;
            assert!(card.rounds <= MAX_ROUNDS, "there are more rounds than `max_rounds`");
            card.moves_back += 1;
            let requests = own().flat_map(|opened| &opened.remarks).filter(|remark| is_request(remark)).count();
            let causes = requests + forge.checks.len() + card.conflicts;
            assert!(card.moves_back <= causes, "a card goes back with no feedback");
        }
    }
}

/// What must hold once nothing more goes wrong, and all has come to rest.
pub fn check_rest(world: &mut World, id: &CardId) {
    let World { forge, board, engine, checker, setup, .. } = world;
    assert!(engine.view().is_idle(), "the engine does not come to rest");
    let Some(number) = forge.latest(id) else { return };
    let (read, card) = (forge.read(number), &board.cards[id]);
    let status = engine.view().card_status(&CardKey::new(&BOARD.into(), id)).unwrap();
    let tokens: Vec<_> = read.remarks.iter().filter_map(|remark| remark.token.as_ref()).collect();
    assert_eq!(tokens.len(), BTreeSet::from_iter(&tokens).len(), "a reply lands twice");
    if status.state == CardState::Held {
        checker.reached.extend(status.reason.contains("max_rounds").then_some("a card is out of rounds"));
        return;
    }
    // `retry --fresh` has left it behind, or the forge has refused to show it to us.
    if status.pull_request.is_none_or(|known| known.number != read.number) {
        assert!(checker.card(id).is_disturbed, "a pull request is not stored");
        return;
    }
    let notes = |word: &str| {
        let texts = card.landed.iter().filter_map(|landing| match &landing.kind {
            WriteKind::Note(text) => Some(text),
            _ => None,
        });
        texts.filter(|text| text.contains(word) && text.split(' ').any(|word| word == read.url)).count()
    };
    assert_eq!(notes("Pull request"), 1, "the pull request is not linked once");
    let awaits_review = card.stage == Stage::Review || (card.stage == setup.next && status.state == CardState::Done);
    let facts = checker.card(id);
    match read.state {
        PullRequestState::Merged => {
            assert_eq!(notes("Merged"), 1);
            assert!(!awaits_review || card.stage == Stage::Done || facts.is_disturbed, "a merged card is left behind");
        }
        PullRequestState::Closed => {
            assert_eq!(notes("closed"), 1);
            checker.reached.insert("a closed pull request is noted");
        }
        PullRequestState::Open if awaits_review && !facts.is_disturbed => {
            for remark in read.remarks.iter().filter(|remark| is_request(remark)) {
                assert!(facts.published.contains(&remark.text), "{} is passed over", remark.text);
                let is_reply = |other: &Remark| other.token.is_some() && other.place == remark.place;
                assert!(read.remarks.iter().any(is_reply), "{} gets no reply", remark.text);
            }
            let is_shown = |name: &String| facts.shown.contains(name);
            assert!(!has_failed(&read) || read.checks.iter().any(|it| is_shown(&it.name)), "a failure is passed over");
            assert!(!forge.branches[&forge.pull_requests[number].branch].seems_to_conflict, "a conflict is left");
            checker.reached.extend((!tokens.is_empty()).then_some("every request has had its reply"));
        }
        PullRequestState::Open => {}
    }
}
