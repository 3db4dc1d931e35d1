//! The routes about agents and teams.

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, patch_with, post_with, put_with};
use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Ops};
use crate::api::extract::{JsonBody, Path};
use crate::api::openapi::summary;
use crate::daemon::operations::{Agents, Flow, Saved, TeamToAdd};
use crate::roster::edit::AgentKeys;
use crate::roster::team::edit::{Action, Edit};
use crate::roster::team::keys::ConnectionKeys;

const AGENT: &str = "/api/agents/{agent}";
const CONNECTION: &str = "/api/teams/{team}/connections/{from}/{to}";

#[derive(Deserialize, JsonSchema)]
struct AgentPath {
    agent: String,
}

#[derive(Deserialize, JsonSchema)]
struct EditPath {
    edit: String,
}

#[derive(Deserialize, JsonSchema)]
struct ConnectionPath {
    team: String,
    from: String,
    to: String,
}

impl ConnectionPath {
    fn edit(self, action: Action) -> Edit {
        Edit { team: self.team, from: self.from, to: self.to, action }
    }
}

pub fn routes() -> ApiRouter {
    ApiRouter::new()
        .api_route("/api/agents", get_with(agents, summary("The agents, teams and routes")))
        .api_route(AGENT, post_with(add_agent, summary("Add an agent to the roster")))
        .api_route(AGENT, patch_with(change_agent, summary("Change an agent's prompt, model or tools")))
        .api_route("/api/flow", get_with(flow, summary("Boards and teams as graphs")))
        .api_route("/api/teams", post_with(add_team, summary("Add a team with its first connection")))
        .api_route(CONNECTION, post_with(add_connection, summary("Add a connection, unless it is there already")))
        .api_route(CONNECTION, put_with(set_connection, summary("Add a connection, or change its keys")))
        .api_route(CONNECTION, delete_with(remove_connection, summary("Remove a connection")))
        .api_route("/api/edits/{edit}/undo", post_with(undo, summary("Undo the latest edit of the set-up")))
}

async fn agents(ops: Ops) -> Answer<Agents> {
    ops.agents().await.map(Json)
}

async fn add_agent(ops: Ops, Path(path): Path<AgentPath>, JsonBody(keys): JsonBody<AgentKeys>) -> Answer<Saved> {
    ops.add_agent(&path.agent, keys).await.map(Json)
}

async fn change_agent(ops: Ops, Path(path): Path<AgentPath>, JsonBody(keys): JsonBody<AgentKeys>) -> Answer<Saved> {
    ops.change_agent(&path.agent, keys).await.map(Json)
}

async fn flow(ops: Ops) -> Answer<Flow> {
    ops.flow().await.map(Json)
}

async fn add_team(ops: Ops, JsonBody(team): JsonBody<TeamToAdd>) -> Answer<Saved> {
    ops.add_team(team).await.map(Json)
}

async fn add_connection(
    ops: Ops,
    Path(path): Path<ConnectionPath>,
    JsonBody(keys): JsonBody<ConnectionKeys>,
) -> Answer<Saved> {
    ops.edit_connection(path.edit(Action::Add(keys))).await.map(Json)
}

async fn set_connection(
    ops: Ops,
    Path(path): Path<ConnectionPath>,
    JsonBody(keys): JsonBody<ConnectionKeys>,
) -> Answer<Saved> {
    ops.edit_connection(path.edit(Action::Set(keys))).await.map(Json)
}

async fn remove_connection(ops: Ops, Path(path): Path<ConnectionPath>) -> Answer<Saved> {
    ops.edit_connection(path.edit(Action::Remove)).await.map(Json)
}

async fn undo(ops: Ops, Path(path): Path<EditPath>) -> Answer<Saved> {
    ops.undo(&path.edit).await.map(Json)
}
