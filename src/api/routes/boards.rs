//! The routes under `/api/boards`.

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with, put_with};
use axum::Json;
use axum::middleware::from_fn_with_state;
use kanbridge_core::engine::{Charge, Receipt};
use kanbridge_core::model::ids::BoardName;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Done, Ops};
use crate::api::extract::{IdempotencyKey, JsonBody, Path, Query};
use crate::api::openapi::summary;
use crate::api::relay::{self, Target};
use crate::daemon::operations::{
    BoardView, CardPage, CardRef, CardToAdd, ColumnAgent, HoldToRelease, Saved, Selection,
};

#[derive(Deserialize, JsonSchema)]
struct BoardPath {
    board: BoardName,
}

pub fn routes() -> ApiRouter {
    let charge_docs = summary("Count a run outside the queue toward the day's limits");
    ApiRouter::new()
        .api_route("/api/boards/{board}", get_with(columns, summary("The columns, each with its first cards")))
        .api_route("/api/boards/{board}/cards", get_with(cards, summary("A page of cards, in board order")))
        .api_route("/api/boards/{board}/cards", post_with(add_card, summary("Add a card")))
        .api_route("/api/boards/{board}/spending", post_with(charge, charge_docs))
        .api_route("/api/boards/{board}/release", post_with(release, summary("Release the cards of one bulk hold")))
        .route_layer(from_fn_with_state(Target::Board, relay::to_owner))
        // Like the other edits, it is made by the replica that is asked, which can then undo it.
        .api_route("/api/boards/{board}/routes", put_with(give_column, summary("Give a column to an agent or a team")))
}

async fn columns(ops: Ops, Path(path): Path<BoardPath>, Query(selection): Query<Selection>) -> Answer<BoardView> {
    ops.board_view(path.board, selection).await.map(Json)
}

async fn cards(ops: Ops, Path(path): Path<BoardPath>, Query(selection): Query<Selection>) -> Answer<CardPage> {
    ops.cards(path.board, selection).await.map(Json)
}

async fn add_card(
    ops: Ops,
    Path(path): Path<BoardPath>,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(card): JsonBody<CardToAdd>,
) -> Answer<CardRef> {
    ops.add_card(path.board, card, key).await.map(Json)
}

async fn charge(ops: Ops, Path(path): Path<BoardPath>, JsonBody(charge): JsonBody<Charge>) -> Answer<Receipt> {
    ops.charge(path.board, charge).await.map(Json)
}

async fn release(ops: Ops, Path(path): Path<BoardPath>, JsonBody(hold): JsonBody<HoldToRelease>) -> Answer<Done> {
    Ok(Json(Done { message: ops.release_hold(path.board, hold).await? }))
}

async fn give_column(ops: Ops, Path(path): Path<BoardPath>, JsonBody(route): JsonBody<ColumnAgent>) -> Answer<Saved> {
    ops.give_column(path.board, route).await.map(Json)
}
