//! The operations as JSON over HTTP.

use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::io::AsyncReadExt;

use crate::daemon::Operations;
use crate::daemon::operations::Error;
use crate::engine::{Command, Refusal};

/// The answer to a command.
#[derive(Serialize, Deserialize)]
pub struct Done {
    pub message: String,
}

#[derive(Serialize, Deserialize)]
pub struct Failed {
    pub error: String,
}

pub fn guarded(operations: Operations, token: SecretString) -> Router {
    router(operations).layer(from_fn_with_state(token, require_token))
}

pub fn router(operations: Operations) -> Router {
    type Ops = State<Operations>;
    Router::new()
        .route("/api/status", get(async |State(ops): Ops| ops.status().await.map(Json)))
        .route("/api/export", get(export))
        .route("/api/pause", command(Command::Pause(true)))
        .route("/api/resume", command(Command::Pause(false)))
        .route("/api/release", command(Command::ReleaseAll))
        .route("/api/cards/{card}", get(async |State(ops): Ops, Path(card)| ops.why(card).await.map(Json)))
        .route("/api/cards/{card}/logs", get(async |State(ops): Ops, Path(card)| ops.logs(card).await.map(Json)))
        .route("/api/cards/{card}/retry", card_command(Command::Retry))
        .route("/api/cards/{card}/cancel", card_command(Command::Cancel))
        .route("/api/cards/{card}/approve", card_command(|card| Command::Approve { card, allow: true }))
        .route("/api/cards/{card}/deny", card_command(|card| Command::Approve { card, allow: false }))
        .with_state(operations)
}

fn command(command: Command) -> MethodRouter<Operations> {
    post(move |State(operations)| carry_out(operations, command))
}

fn card_command(command: fn(String) -> Command) -> MethodRouter<Operations> {
    post(move |State(operations), Path(card)| carry_out(operations, command(card)))
}

async fn carry_out(operations: Operations, command: Command) -> Result<Json<Done>, Error> {
    operations.command(command).await.map(|message| Json(Done { message }))
}

async fn export(State(operations): State<Operations>) -> Result<Response, Error> {
    let file = tokio::fs::File::from_std(operations.export().await?);
    let chunks = futures_util::stream::try_unfold(file, async |mut file| {
        let mut chunk = Vec::with_capacity(64 << 10);
        let read = file.read_buf(&mut chunk).await?;
        std::io::Result::Ok((read > 0).then(|| (Bytes::from(chunk), file)))
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(chunks)).into_response())
}

async fn require_token(State(token): State<SecretString>, request: Request, next: Next) -> Response {
    let given =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if given.is_some_and(|given| given.ct_eq(token.expose_secret().as_bytes()).into()) {
        return next.run(request).await;
    }
    let error = "the token is missing or wrong; it is in the state folder, or where `server.token_env` says".to_owned();
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], Json(Failed { error })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Refused(Refusal::NoSuchCard(_)) => StatusCode::NOT_FOUND,
            Self::Refused(Refusal::CannotBeDone(_)) => StatusCode::CONFLICT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(Failed { error: self.to_string() })).into_response()
    }
}
