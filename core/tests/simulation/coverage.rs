//! Counts the situations that the histories have really reached, since a rule that is never put to the test always holds.

use std::collections::BTreeMap;
use std::fmt;

use kanbridge_core::engine::{Action, Batch, Call, CardRecord, Purpose, WriteKind};
use kanbridge_core::model::ids::BoardName;
use kanbridge_core::model::reasons::{AlertKind, Effect, Hold, LimitKind, Scope};

use crate::setup::{Kind, Stage};
use crate::steps::{BoardChange, Edit, Step};
use crate::world::{FakeBoard, NOT_SEEN, World};

/// The default run must reach each of these.
const SITUATIONS: &[&str] = &[
    "boards: two have runs at once",
    "assignees: a card is handed to the next",
    "assignees: a person changes them during a run",
    "branches: a verdict sends a card back",
    "children: one is added",
    "children: a parent waits for them",
    "blockers: a card waits for one",
    "limits: a card waits for room in a column",
    "questions: a card is held for one",
    "feedback: an agent gets an extra turn",
    "feedback: a note says what was not seen",
    "feedback: old comments are left out",
    "teams: two agents work on a card at once",
    "old copies: writes are put back",
    "old copies: a removed card is added again",
    "old copies: a card is held as a possible one",
    "renames: a file's column is renamed during a run in it",
    "reloads: the routes change during a run",
    "clock: it jumps forward during a run",
    "clock: it jumps back during a run",
    "crashes: a run is cut off",
    "crashes: a write is cut off",
    "replicas: a board changes hands during a run",
    "replicas: a board changes hands during a write",
    "replicas: a start is taken back",
    "writes: one is looked for",
    "writes: a half-made move is completed",
    "holds: a refused write",
    "holds: a target that is gone",
    "holds: a stranger's move",
    "holds: an agent without an executor",
    "spending: the cap for a card",
    "spending: the cap for a day",
    "spending: the budget for a run",
    "spending: the budget for a card",
    "spending: the budget for a day",
    "spending: an agent is stopped",
    "alerts: review",
    "alerts: failure",
    "alerts: question",
    "alerts: budget",
    "alerts: outage",
    "commands: retry queues a card",
    "commands: retry skips blockers",
    "commands: retry resumes writes",
    "commands: retry sends a failed card back",
    "commands: retry takes a card for a new one",
    "commands: retry --all",
    "commands: cancel",
    "commands: cancel takes a card for an old copy",
    "commands: approve",
    "commands: deny",
    "commands: pause during a run",
    "commands: a move is requested",
    "commands: a comment is requested",
    "commands: a stop interrupts a run",
];

#[derive(Default)]
pub struct Coverage(BTreeMap<&'static str, usize>);

impl Coverage {
    pub fn note(&mut self, situation: &'static str) {
        *self.0.entry(situation).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        for (situation, count) in &other.0 {
            assert!(SITUATIONS.contains(situation), "`{situation}` is not in SITUATIONS");
            *self.0.entry(situation).or_default() += count;
        }
    }

    pub fn missing(&self) -> Vec<&'static str> {
        SITUATIONS.iter().copied().filter(|situation| !self.0.contains_key(situation)).collect()
    }

    pub fn note_action(&mut self, action: &Action) {
        match action {
            Action::Call(_, Call::Send(batch, _)) => self.note_batch(batch),
            Action::Call(_, Call::Find(..)) => self.note("writes: one is looked for"),
            Action::Call(card, Call::Create(new, _)) if new.parent.as_ref() == Some(&card.id) => {
                self.note("children: one is added");
            }
            Action::Call(_, Call::Create(..)) => self.note("old copies: a removed card is added again"),
            Action::StopAgent(_) => self.note("spending: an agent is stopped"),
            Action::Notify { alert, .. } => self.note(match alert.kind {
                AlertKind::Review => "alerts: review",
                AlertKind::Failure => "alerts: failure",
                AlertKind::Question => "alerts: question",
                AlertKind::Budget => "alerts: budget",
                AlertKind::Outage => "alerts: outage",
            }),
            _ => {}
        }
    }

    fn note_batch(&mut self, batch: &Batch) {
        if batch.writes.iter().any(|write| matches!(&write.kind, WriteKind::Note(note) if note.contains(NOT_SEEN))) {
            self.note("feedback: a note says what was not seen");
        }
        let write = &batch.writes[0];
        match (write.purpose, &write.kind) {
            (Purpose::Restoration, _) => self.note("old copies: writes are put back"),
            (Purpose::Requested, WriteKind::Move(_)) => self.note("commands: a move is requested"),
            (Purpose::Requested, _) => self.note("commands: a comment is requested"),
            _ => {}
        }
        let (Purpose::Outcome, Some(moved)) = (write.purpose, &batch.moved) else { return };
        if moved.assign.is_some() {
            self.note("assignees: a card is handed to the next");
        }
        if FakeBoard::stage_of(&moved.from.column) == Stage::Review && FakeBoard::stage_of(&moved.to) < Stage::Review {
            self.note("branches: a verdict sends a card back");
        }
    }

    pub fn note_record(&mut self, record: &CardRecord) {
        if let Some(situation) = record.hold().and_then(of_hold) {
            self.note(situation);
        }
        if record.current().is_some_and(|transition| transition.extra_turns() > 0) {
            self.note("feedback: an agent gets an extra turn");
        }
        match &record.last_wait {
            Some((_, wait)) if wait.contains("work-in-progress") => {
                self.note("limits: a card waits for room in a column")
            }
            Some((_, wait)) if wait.contains("child cards") => self.note("children: a parent waits for them"),
            Some((_, wait)) if wait.contains("blocked by") => self.note("blockers: a card waits for one"),
            _ => {}
        }
    }

    pub fn note_effect(&mut self, effect: Effect) {
        self.note(match effect {
            Effect::Queued => "commands: retry queues a card",
            Effect::QueuedAsNewCard => "commands: retry takes a card for a new one",
            Effect::SkipsBlockers => "commands: retry skips blockers",
            Effect::ResumesWrites => "commands: retry resumes writes",
            Effect::GoesBack => "commands: retry sends a failed card back",
            Effect::Cancelled => "commands: cancel",
            Effect::TakenForOldCopy => "commands: cancel takes a card for an old copy",
            Effect::GetsMoreRounds | Effect::StartsFromBase => unreachable!("no board here has pull requests"),
            Effect::Approved => "commands: approve",
            Effect::Denied => "commands: deny",
        });
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for situation in SITUATIONS {
            writeln!(f, "{:>9} {situation}", self.0.get(situation).unwrap_or(&0))?;
        }
        Ok(())
    }
}

fn of_hold(hold: &Hold) -> Option<&'static str> {
    Some(match hold {
        Hold::Question(_) => "questions: a card is held for one",
        Hold::MaybeOldCopy(_) => "old copies: a card is held as a possible one",
        Hold::Refused(_) => "holds: a refused write",
        Hold::TargetGone => "holds: a target that is gone",
        Hold::NotAllowed(_) => "holds: a stranger's move",
        Hold::Unconfigured(_) => "holds: an agent without an executor",
        Hold::LimitReached(limit) => match limit.kind {
            LimitKind::RunsPerCard => "spending: the cap for a card",
            LimitKind::RunsPerDay => "spending: the cap for a day",
            LimitKind::Tokens(scope) | LimitKind::Dollars(scope) => match scope {
                Scope::Run => "spending: the budget for a run",
                Scope::Card => "spending: the budget for a card",
                Scope::Day => "spending: the budget for a day",
            },
            LimitKind::ChildDepth => return None,
        },
        _ => return None,
    })
}

/// The situation that a step is about to bring about.
pub fn of_step(world: &World, step: &Step) -> Option<&'static str> {
    let running = &world.agents.running;
    let is_running = !running.is_empty();
    let runs_in = |board: &BoardName, stage: Stage| {
        running.iter().any(|it| it.card.board == *board && world.boards[board].cards[&it.card.id].stage == stage)
    };
    let (is_reached, situation) = match step {
        Step::Edit(card, Edit::Assign(_)) => {
            (running.iter().any(|it| it.card == card.0), "assignees: a person changes them during a run")
        }
        Step::Board(name, BoardChange::Rename(stage)) => (
            world.boards[name].kind == Kind::File && runs_in(name, *stage),
            "renames: a file's column is renamed during a run in it",
        ),
        Step::Reload(config) => {
            (is_running && config.routes != world.setup.config.routes, "reloads: the routes change during a run")
        }
        Step::Jump(0..) => (is_running, "clock: it jumps forward during a run"),
        Step::Jump(_) => (is_running, "clock: it jumps back during a run"),
        Step::Pause(_, true) => (is_running, "commands: pause during a run"),
        _ => return None,
    };
    is_reached.then_some(situation)
}
