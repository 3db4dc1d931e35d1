//! Runs cards for real, and leaves the board and the state alone.

use anyhow::{Context, ensure};
use kanbridge_connectors::{Board, Card, fold_name};
use tokio::sync::{mpsc, watch};

use super::board_calls::prompt_material;
use super::{Peers, Signals, steps};
use crate::config::BoardConfig;
use crate::engine::prompt::{self, Material};
use crate::engine::record::CardKey;
use crate::engine::routing::{Route, Routing};
use crate::executors::{Answer, Failure, Job, Link, Progress, Runner, Stop, Try, Usage};
use crate::output::fields;
use crate::setup::{Setup, Source};
use crate::workspace::Workspace;

/// What a run would have written.
pub struct Rehearsal {
    pub title: String,
    pub column: String,
    pub agent: String,
    pub outcome: Result<Answer, Failure>,
    /// The names and new texts of the fields that the route fills.
    pub fields: Vec<(String, String)>,
    /// Where the card would go after this outcome.
    pub next: Option<String>,
    pub next_assignee: Option<String>,
}

struct Candidate<'a> {
    board: &'a dyn Board,
    config: &'a BoardConfig,
    routing: Routing,
    route: Route,
    card: Card,
}

/// Runs the cards of these names, or else the first that is at a route, and hands each outcome to `show`.
pub async fn run(source: &Source, names: &[String], mut show: impl FnMut(Rehearsal)) -> anyhow::Result<()> {
    let peers = Peers::open(Setup::load(source)?, None)?;
    let mut candidates = Vec::new();
    for (config, board) in peers.setup.config.boards.iter().filter_map(|c| Some((c, &**peers.boards.get(&c.name)?))) {
        let listing = board.list().await.with_context(|| format!("board {}", config.name))?;
        let routing = Routing::new(config, &peers.setup.roster, listing.columns);
        routing.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        for card in listing.cards.into_iter().filter(|card| !card.closed) {
            let wanted =
                if names.is_empty() { candidates.is_empty() } else { names.iter().any(|n| fits(&card, n) > 0) };
            if let Some(route) = routing.route(&card.place).filter(|_| wanted).cloned() {
                candidates.push(Candidate { board, config, routing: routing.clone(), route, card });
            }
        }
    }
    ensure!(!names.is_empty() || !candidates.is_empty(), "no card is at a route; `kanbridge check` shows the routes");
    let mut chosen: Vec<&Candidate<'_>> = candidates.iter().filter(|_| names.is_empty()).collect();
    for name in names {
        let best = candidates.iter().map(|candidate| fits(&candidate.card, name)).max().filter(|best| *best > 0);
        let best =
            best.with_context(|| format!("no card `{name}` is at a route; `kanbridge cards` lists the cards"))?;
        let fitting: Vec<_> = candidates.iter().filter(|candidate| fits(&candidate.card, name) == best).collect();
        ensure!(fitting.len() == 1, "`{name}` fits {} cards; give more of the title, or the id", fitting.len());
        chosen.extend(fitting);
    }
    for candidate in chosen {
        show(rehearse(&peers, candidate).await?);
    }
    Ok(())
}

/// How well a name fits a card: 0 is not at all.
fn fits(card: &Card, name: &str) -> u8 {
    let (title, folded) = (fold_name(&card.title), fold_name(name));
    match () {
        () if card.id.as_str() == name || card.key.as_ref().is_some_and(|key| key.eq_ignore_ascii_case(name)) => 3,
        () if title == folded => 2,
        () => u8::from(title.contains(&folded)),
    }
}

async fn rehearse(peers: &Peers, candidate: &Candidate<'_>) -> anyhow::Result<Rehearsal> {
    let Candidate { board, config, routing, route, card } = candidate;
    // A listing may be lighter than a read, but a card without an id cannot be read.
    let read = if card.id.as_str().is_empty() { None } else { board.read(&card.id).await? };
    let (card, attached) = prompt_material(*board, read.unwrap_or_else(|| card.clone())).await?;
    let agent = peers.setup.roster.get(&route.agent).context("the roster has lost the agent")?;
    let runner = peers.runners.get(&peers.setup.executor_of(agent)?).context("the config has lost the executor")?;
    let column = routing.column_name(&card.place.column);
    let (board, allow_users) = (config.name.as_str(), &config.allow_users);
    let material = Material { board, column, agent: &agent.id, card: &card, extras: &attached, allow_users };
    let prompt = prompt::render(route.template.as_deref(), &material).map_err(anyhow::Error::msg)?;
    let (dir, key) = (tempfile::tempdir()?, CardKey { board: config.name.clone(), id: card.id.clone() });
    let workspace = Workspace::scratch(dir.path(), &peers.setup.config, &key);
    if runner.uses_workspace() {
        workspace.fetch_attachments(candidate.board, &card).await?;
    }
    let (outcome, _) = run_once(runner, &workspace, Job::new(agent, key.board, &card, prompt)).await?;
    let next = if outcome.is_ok() { &route.next } else { &routing.failed_column };
    Ok(Rehearsal {
        title: card.title.clone(),
        column: column.to_owned(),
        agent: agent.id.clone(),
        next: next.as_ref().map(|next| routing.column_name(next).to_owned()),
        next_assignee: route.next_assignee.clone().filter(|_| outcome.is_ok()),
        fields: outcome.iter().flat_map(|answer| fields::values(&route.fields, &answer.text)).collect(),
        outcome,
    })
}

/// One try outside the queue, and what it used. Nobody is there to approve anything. Ctrl-C cancels it.
pub async fn run_once(
    runner: &Runner,
    workspace: &Workspace<'_>,
    job: Job,
) -> anyhow::Result<(Result<Answer, Failure>, Usage)> {
    let (key, mut signals) = (format!("kb-once-{:016x}", fastrand::u64(..)).into(), Signals::new()?);
    let this_try = Try { key, attempt: 1, generation: 0, resend: false, handle: None };
    let ((stop, stop_asked), (progress, mut reports)) = (watch::channel(None), mpsc::channel(64));
    let link = Link { progress, stop: stop_asked, approvals: mpsc::channel(1).1 };
    let follow = async {
        let mut used = Usage::default();
        loop {
            tokio::select! {
                () = signals.next() => drop(stop.send(Some(Stop::Cancel))),
                report = reports.recv() => match report {
                    Some(Progress::Usage(usage)) => used = usage,
                    Some(_) => {}
                    None => return used,
                },
            }
        }
    };
    let (outcome, used) = tokio::join!(steps::run(runner, workspace, job, this_try, link), follow);
    ensure!(stop.borrow().is_none(), "interrupted");
    let used = outcome.as_ref().map_or(used, |answer| answer.usage);
    Ok((outcome, used))
}
