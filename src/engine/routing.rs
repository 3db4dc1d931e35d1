//! Which agent a card goes to, and where it goes afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;

use kanbridge_connectors::{Column, ColumnId, Place, fold_name};
use serde::{Deserialize, Serialize};

use crate::config::{BoardConfig, RouteConfig};
use crate::output::fields::Mapping;
use crate::problem::{Located, Problem, suggest};
use crate::roster::{Agent, Roster};

/// Sections that stand among a board's columns without being one. No card goes on to them by itself.
const NOT_COLUMNS: &[&str] = &[
    "notes",
    "note",
    "log",
    "logs",
    "changelog",
    "activitylog",
    "legend",
    "key",
    "links",
    "references",
    "resources",
    "about",
    "help",
    "howtouse",
    "conventions",
    "archive",
    "备注",
    "備註",
    "笔记",
    "筆記",
    "日志",
    "日誌",
    "说明",
    "說明",
    "图例",
    "归档",
    "メモ",
    "notizen",
    "notas",
];
const FAILED_COLUMNS: &[&str] = &["Failed", "失败", "失敗"];

/// Tells routes apart. Changing a route's agent or next column leaves it the same route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RouteKey {
    pub column: ColumnId,
    /// Folded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub key: RouteKey,
    /// As spelled in the config.
    pub assignee: Option<String>,
    /// An id in the roster.
    pub agent: String,
    pub next: Option<ColumnId>,
    pub next_assignee: Option<String>,
    pub template: Option<Arc<str>>,
    pub fields: Mapping,
}

/// A board's routes, matched against its columns as they are now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routing {
    pub columns: Vec<Column>,
    /// Routes with an assignee first, since the more specific one wins.
    pub routes: Vec<Route>,
    pub failed_column: Option<ColumnId>,
    /// Names that match nothing on the board. A route with one is left out; the others carry on.
    pub problems: Vec<Problem>,
}

impl Routing {
    pub fn new(board: &BoardConfig, roster: &Roster, columns: Vec<Column>) -> Self {
        let mut routing = Self { columns, ..Self::default() };
        routing.failed_column = match &board.failed_column {
            Some(name) => routing.resolve(name).map_err(|problem| routing.problems.push(problem)).ok(),
            None => FAILED_COLUMNS.iter().find_map(|name| routing.called(name)).map(|column| column.id.clone()),
        };
        for config in &board.routes {
            match routing.configured(config, roster) {
                Ok(route) => routing.routes.push(route),
                Err(problem) => routing.problems.push(problem),
            }
        }
        let own: Vec<Route> = routing.self_routes(board, roster).collect();
        routing.routes.extend(own);
        routing.routes.sort_by_key(|route| route.assignee.is_none());
        routing
    }

    pub fn route(&self, place: &Place) -> Option<&Route> {
        self.routes
            .iter()
            .find(|route| route.key.column == place.column && serves(route.assignee.as_deref(), &place.assignees))
    }

    pub fn by_key(&self, key: &RouteKey) -> Option<&Route> {
        self.routes.iter().find(|route| route.key == *key)
    }

    pub fn keys(&self) -> BTreeSet<RouteKey> {
        self.routes.iter().map(|route| route.key.clone()).collect()
    }

    pub fn column_index(&self, id: &ColumnId) -> Option<usize> {
        self.columns.iter().position(|column| column.id == *id)
    }

    /// The column's name, or its id if it is no longer on the board.
    pub fn column_name<'a>(&'a self, id: &'a ColumnId) -> &'a str {
        self.column_index(id).map_or(id.as_str(), |index| &self.columns[index].name)
    }

    /// A whole heading wins over a name, which `Draft (Ann)` and `Draft (Bo)` share.
    fn called(&self, name: &str) -> Option<&Column> {
        let folded = fold_name(name);
        let by_heading = self.columns.iter().find(|column| fold_name(&column.heading) == folded);
        by_heading.or_else(|| self.columns.iter().find(|column| column.is_called(name)))
    }

    fn resolve(&self, name: &Located<String>) -> Result<ColumnId, Problem> {
        self.called(&name.value).map(|column| column.id.clone()).ok_or_else(|| {
            let remedy = suggest(&name.value, self.columns.iter().map(|column| column.name.as_str()));
            name.at.problem(format!("the board has no column `{}`; {remedy}", name.value))
        })
    }

    fn configured(&self, config: &RouteConfig, roster: &Roster) -> Result<Route, Problem> {
        Ok(Route {
            key: RouteKey {
                column: self.resolve(&config.column)?,
                assignee: config.assignee.as_deref().map(fold_name),
            },
            assignee: config.assignee.clone(),
            agent: named_agent(roster, &config.agent)?.id.clone(),
            next: config.next.as_ref().map(|next| self.resolve(next)).transpose()?,
            next_assignee: config.next_assignee.clone(),
            template: config.template.as_ref().map(|template| template.value.as_str().into()),
            fields: config.fields.value.clone(),
        })
    }

    /// The routes of columns headed like `Draft (Writer)`, unless the config has its own for the whole column.
    fn self_routes<'a>(&'a self, board: &'a BoardConfig, roster: &'a Roster) -> impl Iterator<Item = Route> + 'a {
        self.columns.iter().enumerate().filter_map(move |(index, column)| {
            let agent = heading_agent(column, roster)?;
            let overridden = board.routes.iter().any(|route| {
                route.assignee.is_none() && self.called(&route.column.value).is_some_and(|c| c.id == column.id)
            });
            let next = self.columns.get(index + 1).filter(|next| {
                Some(&next.id) != self.failed_column.as_ref() && !NOT_COLUMNS.iter().any(|name| next.is_called(name))
            });
            (!overridden).then(|| Route {
                key: RouteKey { column: column.id.clone(), assignee: None },
                assignee: None,
                agent: agent.id.clone(),
                next: next.map(|next| next.id.clone()),
                next_assignee: None,
                template: None,
                fields: Mapping::new(),
            })
        })
    }
}

/// Whether a card in `column` is at a route. Unlike [`Routing`], this needs no list of columns, so a poll can ask.
/// Without `assignees`, it tells whether a card there could be.
pub fn is_routed(board: &BoardConfig, roster: &Roster, column: &Column, assignees: Option<&[String]>) -> bool {
    heading_agent(column, roster).is_some()
        || board.routes.iter().any(|route| {
            column.is_called(&route.column.value)
                && assignees.is_none_or(|assignees| serves(route.assignee.as_deref(), assignees))
        })
}

pub fn named_agent<'a>(roster: &'a Roster, name: &Located<String>) -> Result<&'a Agent, Problem> {
    roster.get(&name.value).ok_or_else(|| {
        let remedy = suggest(&name.value, roster.agents.iter().map(|agent| agent.id.as_str()));
        name.at.problem(format!("the roster has no agent `{}`; {remedy}", name.value))
    })
}

pub fn heading_agent<'a>(column: &Column, roster: &'a Roster) -> Option<&'a Agent> {
    column.parentheses().find_map(|name| roster.get(name))
}

/// The card's own spelling of the assignee that a route asks for.
pub fn matching_assignee<'a>(wanted: &str, assignees: &'a [String]) -> Option<&'a String> {
    let wanted = fold_name(wanted);
    assignees.iter().find(|assignee| fold_name(assignee) == wanted)
}

fn serves(wanted: Option<&str>, assignees: &[String]) -> bool {
    wanted.is_none_or(|wanted| matching_assignee(wanted, assignees).is_some())
}
