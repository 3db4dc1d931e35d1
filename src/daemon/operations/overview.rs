//! All boards at a glance.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kanbridge_core::engine::status::{AgentUsage, BoardStatus, CardStatus, Need, PausedExecutor};
use kanbridge_core::engine::{Engine, StageTimes};
use kanbridge_core::model::ids::{BoardName, CardKey};
use kanbridge_core::model::reasons::CardState;
use kanbridge_core::model::spending::{Spent, hour_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Operations, Question, released_message};
use crate::daemon::Connections;

const DEFAULT_LIMIT: usize = 100;

#[derive(Default, Deserialize, JsonSchema)]
pub struct OverviewOptions {
    /// How many cards each list has at most. 100 unless given.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldToRelease {
    /// That of one of the overview's `bulk_holds`.
    pub reason: String,
}

/// The cards of one board that are held for the same reason, which is not their own.
#[derive(Serialize, JsonSchema)]
pub struct BulkHold {
    pub board: BoardName,
    pub reason: String,
    pub total: usize,
    pub cards: Vec<CardStatus>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub paused: bool,
    /// Why the config or roster on disk is not the one in use.
    pub setup_error: Option<String>,
    pub boards: Vec<BoardOverview>,
    pub paused_executors: Vec<PausedExecutor>,
    /// The first cards that need a person, the most pressing first.
    pub needs_person: Vec<CardStatus>,
    pub needs_person_total: usize,
    /// Those of them that need only a release, in groups.
    pub bulk_holds: Vec<BulkHold>,
    pub stages: Vec<Stage>,
    /// The last 24 hours, oldest first.
    pub hours: Vec<Hour>,
    pub usage: Vec<AgentUsage>,
}

#[derive(Serialize, JsonSchema)]
pub struct BoardOverview {
    #[serde(flatten)]
    pub status: BoardStatus,
    /// How many cards are in each state.
    pub cards: BTreeMap<CardState, usize>,
    /// Null for a board without a vendor.
    pub rate: Option<RateBudget>,
}

/// Of the token, and so of all boards that share it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RateBudget {
    pub used: usize,
    pub limit: u32,
    pub window_seconds: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct Stage {
    pub board: BoardName,
    pub column: String,
    #[serde(flatten)]
    pub times: StageTimes,
}

#[derive(Serialize, JsonSchema)]
pub struct Hour {
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[serde(flatten)]
    pub spent: Spent,
}

/// The figures for one engine's boards.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Figures {
    stages: Vec<(BoardName, String, StageTimes)>,
    hours: Vec<(i64, Spent)>,
    rates: BTreeMap<BoardName, RateBudget>,
}

pub(super) fn figures_of(engine: &Engine, connections: &Connections) -> Figures {
    let rate = |name: &BoardName| {
        let rate = connections.boards.get(name)?.rate_use()?;
        Some((
            name.clone(),
            RateBudget { used: rate.used, limit: rate.limit, window_seconds: rate.window.as_secs_f64() },
        ))
    };
    let mut hours: BTreeMap<i64, Spent> = BTreeMap::new();
    for (account, spent) in engine.view().spending() {
        hours.entry(account.hour).or_default().add(*spent);
    }
    Figures {
        stages: engine.view().stage_times(),
        hours: Vec::from_iter(hours),
        rates: engine.view().boards().filter_map(rate).collect(),
    }
}

fn bulk_holds(cards: &[CardStatus], limit: usize) -> Vec<BulkHold> {
    let mut groups: BTreeMap<(&BoardName, &String), Vec<&CardStatus>> = BTreeMap::new();
    for card in cards.iter().filter(|card| card.needs == Some(Need::Release)) {
        groups.entry((&card.board, &card.reason)).or_default().push(card);
    }
    let holds = groups.into_iter().map(|((board, reason), cards)| BulkHold {
        board: board.clone(),
        reason: reason.clone(),
        total: cards.len(),
        cards: cards.into_iter().take(limit).cloned().collect(),
    });
    holds.collect()
}

impl Operations {
    pub async fn release_hold(&self, board: BoardName, hold: HoldToRelease) -> Result<String, Error> {
        self.needed_board(&board)?;
        let released = self.visit(move |engine| {
            let mut cards = engine.view().status().cards;
            cards.retain(|card| card.board == board && card.needs == Some(Need::Release) && card.reason == hold.reason);
            let keys: BTreeSet<CardKey> = cards.into_iter().map(|it| CardKey { board: it.board, id: it.id }).collect();
            engine.release_where(|key| keys.contains(key), Timestamp::now())
        });
        Ok(released_message(released.await?))
    }

    pub async fn overview(&self, options: OverviewOptions) -> Result<Overview, Error> {
        let super::Status { setup_error, engine: mut status, .. } = self.status().await?;
        let Figures { mut stages, mut hours, mut rates } = Figures::default();
        for part in self.gather(Question::Figures, figures_of).await? {
            stages.extend(part.stages);
            hours.extend(part.hours);
            rates.extend(part.rates);
        }
        stages.sort_by(|a, b| a.0.cmp(&b.0));
        let mut counts: BTreeMap<BoardName, BTreeMap<CardState, usize>> = BTreeMap::new();
        for card in &status.cards {
            *counts.entry(card.board.clone()).or_default().entry(card.state).or_default() += 1;
        }
        let board = |status: BoardStatus| BoardOverview {
            cards: counts.remove(&status.name).unwrap_or_default(),
            rate: rates.remove(&status.name),
            status,
        };
        let hour = |hour: i64| {
            let mut spent = Spent::default();
            for (_, more) in hours.iter().filter(|(at, _)| *at == hour) {
                spent.add(*more);
            }
            Hour { start: Timestamp::from_second(hour * 3600).unwrap_or_default(), spent }
        };
        status.cards.retain(|card| card.needs.is_some());
        status.cards.sort_by_key(|card| card.needs);
        let limit = options.limit.unwrap_or(DEFAULT_LIMIT);
        let bulk_holds = bulk_holds(&status.cards, limit);
        let needs_person_total = status.cards.len();
        status.cards.truncate(limit);
        let now = hour_of(Timestamp::now());
        Ok(Overview {
            paused: status.paused,
            setup_error,
            boards: status.boards.into_iter().map(board).collect(),
            paused_executors: status.paused_executors,
            needs_person: status.cards,
            needs_person_total,
            bulk_holds,
            stages: stages.into_iter().map(|(board, column, times)| Stage { board, column, times }).collect(),
            hours: (now - 23..=now).map(hour).collect(),
            usage: status.usage,
        })
    }
}
