//! Which issues are on the board, and which statuses make each column.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::Client;
use super::jql::Jql;
use super::url::{Narrowing, Target};
use super::wire::{Id, Named, Status, StatusCategory};
use crate::http::Request;
use crate::{Column, ColumnId, Error, Result};

#[derive(Default)]
pub(super) struct Layout {
    pub title: String,
    /// What an issue must meet to be on the board.
    pub conditions: Vec<Jql>,
    /// Set when one of the conditions is this project and nothing else.
    pub project: Option<Id>,
    pub lanes: Vec<Lane>,
    /// The board's id, if it has a backlog that `conditions` do not leave out.
    pub backlog_of: Option<u64>,
    /// An issue can come onto the board without being updated, as when its sprint starts.
    pub has_silent_arrivals: bool,
}

/// A column with its statuses.
pub(super) struct Lane {
    pub column: Column,
    pub statuses: Vec<Id>,
}

impl Lane {
    /// Jira's columns have no ids, so we use the oldest status, which survives a renaming and added statuses. A column
    /// without a status can hold no card.
    fn new(heading: &str, statuses: Vec<Id>) -> Option<Self> {
        Some(Self { column: Column::new(statuses.iter().min()?.to_string(), heading), statuses })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    filter: Named,
    sub_query: Option<SubQuery>,
    column_config: ColumnConfig,
}

/// What a team-managed board has switched on.
#[derive(Default, Deserialize)]
struct Features {
    features: Vec<Feature>,
}

#[derive(Deserialize)]
struct Feature {
    feature: Option<String>,
    state: Option<String>,
}

impl Features {
    fn has(&self, name: &str) -> bool {
        self.features.iter().any(|it| it.feature.as_deref() == Some(name) && it.state.as_deref() == Some("ENABLED"))
    }
}

#[derive(Deserialize)]
struct SubQuery {
    query: Option<String>,
}

#[derive(Deserialize)]
struct ColumnConfig {
    columns: Vec<BoardColumn>,
}

#[derive(Deserialize)]
struct BoardColumn {
    name: String,
    #[serde(default)]
    statuses: Vec<Named>,
}

#[derive(Deserialize)]
struct Filter {
    name: String,
    jql: String,
}

#[derive(Deserialize)]
pub(super) struct IssueType {
    pub id: Id,
    pub statuses: Vec<Status>,
}

impl Layout {
    pub async fn load(client: &Client, target: Option<&Target>, narrowed: &Narrowing) -> Result<Self> {
        let mut layout = Self { title: "Jira".to_owned(), ..Self::default() };
        match target {
            Some(Target::Board(id)) => layout.add_board(client, *id, &narrowed.quick_filters).await?,
            Some(Target::Project(key)) => {
                let project = needed(client, client.get(&["project", key]).await?, &format!("project {key}")).await?;
                layout.title = layout.add_project(project);
            }
            Some(Target::Filter(id)) => layout.title = layout.add_filter(client, *id).await?,
            Some(Target::Jql(query)) => layout.add_condition(client, Jql::written(query)?).await?,
            None => {}
        }
        for condition in &narrowed.conditions {
            layout.add_condition(client, Some(condition.clone())).await?;
        }
        if !matches!(target, Some(Target::Board(_))) {
            layout.lanes = lanes_by_status(client, layout.project).await?;
        }
        Ok(layout)
    }

    async fn add_board(&mut self, client: &Client, id: u64, quick_filters: &[u64]) -> Result<()> {
        let board: Configuration = of_board(client, id, &["configuration"]).await?;
        self.add_filter(client, board.filter.id.0).await?;
        self.conditions.extend(Jql::written(&board.sub_query.and_then(|it| it.query).unwrap_or_default())?);
        for quick_filter in quick_filters {
            let filter: Filter = of_board(client, id, &["quickfilter", &quick_filter.to_string()]).await?;
            self.conditions.extend(Jql::written(&filter.jql)?);
        }
        // A board does not show its backlog, although the cards there have its first column's status.
        let features = match board.kind.as_deref() {
            Some("simple") => of_board(client, id, &["features"]).await?,
            _ => Features::default(),
        };
        let has_sprints = board.kind.as_deref() == Some("scrum") || features.has("jsw.agility.sprints");
        if has_sprints {
            self.conditions.push(Jql::in_open_sprint());
        } else if features.has("jsw.agility.backlog") {
            self.backlog_of = Some(id);
        }
        self.has_silent_arrivals = has_sprints || self.backlog_of.is_some();
        let lane = |column: BoardColumn| Lane::new(&column.name, column.statuses.iter().map(|it| it.id).collect());
        self.lanes = board.column_config.columns.into_iter().filter_map(lane).collect();
        self.title = board.name;
        Ok(())
    }

    /// Returns the filter's name.
    async fn add_filter(&mut self, client: &Client, id: u64) -> Result<String> {
        let request = client.get(&["filter", &id.to_string()]).await?;
        let filter: Filter = needed(client, request, &format!("filter {id}")).await?;
        self.add_condition(client, Jql::written(&filter.jql)?).await?;
        Ok(filter.name)
    }

    /// Returns the project's name.
    fn add_project(&mut self, project: Named) -> String {
        if self.project != Some(project.id) {
            self.conditions.push(Jql::project(project.id));
        }
        self.project = Some(project.id);
        project.name
    }

    async fn add_condition(&mut self, client: &Client, condition: Option<Jql>) -> Result<()> {
        // JQL also takes a project's name, which this look-up does not know.
        if let Some(key) = condition.as_ref().and_then(Jql::only_project)
            && let Some(project) = client.optional(client.get(&["project", key]).await?).await?
        {
            self.add_project(project);
        } else {
            self.conditions.extend(condition);
        }
        Ok(())
    }

    /// The issues on the board that also meet this condition.
    pub fn narrow(&self, condition: &Jql) -> Jql {
        self.conditions.iter().rev().fold(condition.clone(), |rest, condition| condition.and(&rest))
    }

    /// Whether being in the project is all it takes to be on the board.
    pub fn is_whole_project(&self) -> bool {
        self.project.is_some() && self.conditions.len() == 1
    }

    pub fn columns(&self) -> Vec<Column> {
        self.lanes.iter().map(|lane| lane.column.clone()).collect()
    }

    pub fn lane(&self, column: &ColumnId) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.column.id == *column)
    }

    pub fn needed_lane(&self, column: &ColumnId) -> Result<&Lane> {
        self.lane(column).ok_or_else(|| Error::permanent("the column is no longer on the Jira board"))
    }

    pub fn lane_of(&self, status: Id) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.statuses.contains(&status))
    }

    /// A status that the board does not show counts as a column of its own, which no route can name.
    pub fn column_of(&self, status: Id) -> ColumnId {
        self.lane_of(status).map_or_else(|| status.to_string().into(), |lane| lane.column.id.clone())
    }

    pub fn statuses(&self, wanted: impl Fn(&Column) -> bool) -> Option<Jql> {
        Jql::statuses(self.lanes.iter().filter(|lane| wanted(&lane.column)).flat_map(|lane| lane.statuses.clone()))
    }
}

async fn of_board<T: DeserializeOwned>(client: &Client, id: u64, below: &[&str]) -> Result<T> {
    let url = client.rest(&[&["agile", "1.0", "board", &id.to_string()], below].concat()).await?;
    needed(client, Request::get(url), &format!("board {id}")).await
}

async fn needed<T: DeserializeOwned>(client: &Client, request: Request, what: &str) -> Result<T> {
    client.json(request).await.map_err(|error| match error.class {
        crate::ErrorClass::Permanent => Error::board(format!(
            "{what} does not exist or the token's account may not see it; check `url`, share it with the account, \
             and give the account Browse Projects ({error})"
        )),
        _ => error,
    })
}

pub(super) async fn issue_types(client: &Client, project: Id) -> Result<Vec<IssueType>> {
    let request = client.get(&["project", &project.to_string(), "statuses"]).await?;
    needed(client, request, &format!("project {project}")).await
}

/// Without a board, each status name is a column: those to do, those in progress, then those done.
async fn lanes_by_status(client: &Client, project: Option<Id>) -> Result<Vec<Lane>> {
    let mut statuses: Vec<Status> = match project {
        Some(id) => issue_types(client, id).await?.into_iter().flat_map(|kind| kind.statuses).collect(),
        None => client.json(client.get(&["status"]).await?).await.map_err(Error::of_the_board)?,
    };
    statuses.sort_by_key(|status| status.status_category.unwrap_or(StatusCategory::Indeterminate));
    let mut named: Vec<(String, Vec<Id>)> = Vec::new();
    for status in statuses {
        match named.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(&status.name)) {
            Some((_, ids)) if ids.contains(&status.id) => {}
            Some((_, ids)) => ids.push(status.id),
            None => named.push((status.name, vec![status.id])),
        }
    }
    Ok(named.into_iter().filter_map(|(name, ids)| Lane::new(&name, ids)).collect())
}
