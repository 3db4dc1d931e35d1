//! Gives today's agent the prompt that a past run had.

mod attempts;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use kanbridge_connectors::{Card, CardId, Place};
use kanbridge_core::engine::status::CardStatus;
use kanbridge_core::model::attempt::Job;
use kanbridge_core::model::ids::{BoardName, CardKey, ExecutorName};
use kanbridge_core::model::problem::suggest;
use kanbridge_core::model::spending::Spent;
use kanbridge_core::model::workspace::WorkspaceId;
use serde::Serialize;

use super::meter::{Ledger, Meter};
use super::operations::{Logs, Why};
use crate::executors::Runner;
use crate::setup::{Setup, Source};
use crate::workspace::Workspace;
use attempts::ReplayedRun;

pub struct PastRun {
    card: CardStatus,
    column: String,
    agent: String,
    prompt: String,
    repository: Option<String>,
    side: Side,
}

/// The fields here are the JSON that `replay` prints.
#[derive(Serialize)]
pub struct Comparison {
    pub board: BoardName,
    pub card: CardId,
    pub title: String,
    pub column: String,
    pub agent: String,
    pub old: Side,
    pub new: Side,
}

#[derive(Default, Serialize)]
pub struct Side {
    pub executor: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub usage: Spent,
}

/// A card's runs that gave an answer or failed, oldest first.
pub fn past_runs(why: &Why, logs: Logs, agent: Option<&str>) -> Vec<PastRun> {
    let views = || why.history.iter().chain([&why.transition]).flat_map(|transition| &transition.runs);
    let past = logs.runs.into_iter().filter(|run| agent.is_none_or(|agent| agent == run.agent)).filter_map(|run| {
        let view = views().find(|view| view.key == run.key && view.ended.is_some())?;
        let mut prompt = run.prompt?;
        // Today's agent has not made the mistake that the feedback was about.
        if view.last_error.is_some()
            && let Some(feedback) = &run.feedback
            && let Some(start) = prompt.rfind(&format!("\n\n{feedback}"))
        {
            prompt.truncate(start);
        }
        let error = if run.output.is_none() { view.last_error.clone() } else { None };
        let side = Side {
            executor: view.executor.as_ref().map(ToString::to_string),
            output: run.output,
            error,
            usage: view.usage,
        };
        Some(PastRun {
            card: why.card.clone(),
            column: run.column,
            agent: run.agent,
            prompt,
            repository: run.repository,
            side,
        })
    });
    past.collect()
}

/// Opens no board, so it can write to none.
pub struct Replay {
    setup: Setup,
    runners: BTreeMap<ExecutorName, Arc<Runner>>,
    meter: Meter,
    spent_on_cards: BTreeMap<CardKey, Spent>,
}

impl Replay {
    pub fn new(source: &Source, ledger: Arc<dyn Ledger>) -> anyhow::Result<Self> {
        let setup = Setup::load(source)?;
        let meter = Meter::new(ledger, &setup.config);
        Ok(Self { runners: Runner::all(&setup.config), meter, setup, spent_on_cards: BTreeMap::new() })
    }

    pub fn agent_id(&self, name: &str) -> anyhow::Result<&str> {
        let roster = &self.setup.roster;
        let remedy = || suggest(name, roster.agents.iter().map(|agent| agent.id.as_str()));
        Ok(&roster.get(name).with_context(|| format!("the roster has no agent `{name}`; {}", remedy()))?.id)
    }

    pub async fn compare(&mut self, past: PastRun) -> anyhow::Result<Comparison> {
        let new = self.repeat(&past).await?;
        let PastRun { card, column, agent, side: old, .. } = past;
        Ok(Comparison { board: card.board, card: card.id, title: card.title, column, agent, old, new })
    }

    async fn repeat(&mut self, past: &PastRun) -> anyhow::Result<Side> {
        let Some(agent) = self.setup.roster.get(&past.agent) else {
            return Ok(Side { error: Some("the roster no longer has this agent".to_owned()), ..Side::default() });
        };
        let (config, executor) = (&self.setup.config, self.setup.executor_of(agent)?);
        let runner = self.runners.get(&executor).context("the config has lost the executor")?;
        let CardStatus { board, id, key, title, url, .. } = past.card.clone();
        let place = Place { column: past.column.as_str().into(), assignees: Vec::new() };
        let card = Card { key, url, ..Card::new(id.clone(), title, place) };
        let (job, key) = (Job::new(agent, board.clone(), &card, past.prompt.clone()), CardKey { board, id });
        let dir = tempfile::tempdir()?;
        let id = WorkspaceId { suffix: None, repository: past.repository.clone() };
        let workspace = Workspace::scratch(dir.path(), config, &key, &id);
        workspace.copy_attachments(&Workspace::of(config, &key, &id))?;
        let spent_on_card = self.spent_on_cards.get(&key).copied().unwrap_or_default();
        let run = ReplayedRun { runner, workspace: &workspace, config, meter: &self.meter, spent_on_card };
        let (outcome, usage) = run.run(&job).await?;
        self.spent_on_cards.entry(key).or_default().add(usage);
        let (output, error) = match outcome.into_answer() {
            Ok(answer) => (Some(answer.text), None),
            Err(failure) => (None, Some(failure.message)),
        };
        Ok(Side { executor: Some(executor.to_string()), output, error, usage })
    }
}
