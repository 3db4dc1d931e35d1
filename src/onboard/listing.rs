//! The boards and the roster as kanbridge reads them. The fields here are the JSON that `cards` and `agents` print.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use futures_util::future::join_all;
use kanbridge_connectors::{Card, CardId, ColumnId, Listing, Priority};
use kanbridge_core::model::agent::Roster;
use kanbridge_core::model::ids::BoardName;
use kanbridge_core::model::problem::Problem;
use kanbridge_core::model::routing::heading_agent;
use serde::Serialize;

use crate::config::{BoardConfig, Config};
use crate::roster;
use crate::roster::entries::{AgentEntry, TeamEntry};
use crate::setup::{Source, open_board};

#[derive(Serialize)]
pub struct Boards {
    pub boards: Vec<BoardEntry>,
}

#[derive(Serialize)]
pub struct BoardEntry {
    pub name: BoardName,
    pub columns: Vec<ColumnEntry>,
    /// Why the board could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Such as a line that looks like a card and is not read as one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Serialize)]
pub struct ColumnEntry {
    pub name: String,
    pub heading: String,
    pub cards: Vec<CardEntry>,
}

#[derive(Serialize)]
pub struct CardEntry {
    /// None until a card in a file has reached a route.
    pub id: Option<CardId>,
    pub key: Option<String>,
    pub title: String,
    pub body: String,
    pub assignees: Vec<String>,
    pub labels: Vec<String>,
    pub priority: Priority,
    pub blockers: Vec<CardId>,
    pub closed: bool,
    pub url: Option<String>,
}

#[derive(Serialize)]
pub struct Agents {
    pub agents: Vec<AgentEntry>,
    pub teams: Vec<TeamEntry>,
    /// The headings that become agents once a route names them.
    pub other_headings: Vec<String>,
    pub warnings: Vec<String>,
}

/// The Markdown board in `file`, or else every board in the config.
pub async fn cards(source: &Source, file: Option<&Path>) -> Result<Boards, Problem> {
    let config = match file {
        Some(file) => Config::of_board_file(file)?,
        None => Config::load(source.config_file.as_deref())?,
    };
    let entry = async |board: &BoardConfig| {
        let name = board.name.clone();
        match list(&config, board).await {
            Ok((listing, warning)) => BoardEntry { name, columns: columns(listing), error: None, warning },
            Err(error) => BoardEntry { name, columns: Vec::new(), error: Some(error.to_string()), warning: None },
        }
    };
    Ok(Boards { boards: join_all(config.boards.iter().map(entry)).await })
}

/// The roster at `path`, or else the config's.
pub async fn agents(source: &Source, path: Option<&Path>) -> Result<Agents, Problem> {
    let (roster, routed) = match path {
        Some(path) => (roster::load(path)?, BTreeSet::new()),
        None => {
            let config = Config::load(source.config_file.as_deref())?;
            let roster = roster::with_teams(roster::load(&config.agents)?, &config.teams)?;
            let routed = routed_agents(&config, &roster).await;
            (roster, routed)
        }
    };
    let (agents, others): (Vec<_>, _) =
        roster.agents.into_iter().partition(|agent| !agent.prompt.is_empty() || routed.contains(&agent.id));
    Ok(Agents {
        agents: agents.into_iter().map(AgentEntry::from).collect(),
        teams: roster.teams.iter().map(TeamEntry::from).collect(),
        other_headings: others.into_iter().map(|agent| agent.id).collect(),
        warnings: roster.warnings.iter().map(Problem::to_string).collect(),
    })
}

/// The agents that routes name, as far as that is known without the network.
async fn routed_agents(config: &Config, roster: &Roster) -> BTreeSet<String> {
    let mut agents = Vec::new();
    for board in &config.boards {
        agents.extend(board.rules.routes.iter().filter_map(|route| roster.id_of(&route.agent.value)));
        if board.file.is_some() {
            let columns = list(config, board).await.unwrap_or_default().0.columns;
            agents.extend(columns.iter().filter_map(|column| heading_agent(column, roster)));
        }
    }
    agents.into_iter().flat_map(|id| roster.agents_of(id)).map(|agent| agent.id.clone()).collect()
}

/// The listing, and the board's warning.
async fn list(config: &Config, board: &BoardConfig) -> anyhow::Result<(Listing, Option<String>)> {
    let board = open_board(config, board)?;
    Ok((board.list().await?, board.warning()))
}

fn columns(listing: Listing) -> Vec<ColumnEntry> {
    let mut cards: HashMap<ColumnId, Vec<CardEntry>> = HashMap::new();
    for card in listing.cards {
        cards.entry(card.place.column.clone()).or_default().push(card.into());
    }
    let entries = listing.columns.into_iter().map(|column| ColumnEntry {
        cards: cards.remove(&column.id).unwrap_or_default(),
        name: column.name,
        heading: column.heading,
    });
    entries.collect()
}

impl From<Card> for CardEntry {
    fn from(card: Card) -> Self {
        Self {
            id: Some(card.id).filter(|id| !id.as_str().is_empty()),
            key: card.key,
            title: card.title,
            body: card.body,
            assignees: card.place.assignees,
            labels: card.labels,
            priority: card.priority,
            blockers: card.blockers.into_iter().map(|blocker| blocker.id).collect(),
            closed: card.closed,
            url: card.url,
        }
    }
}
