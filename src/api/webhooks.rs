//! `POST /hooks/<board>`: check the signature, store the hint, and only then acknowledge.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{Method, StatusCode};
use axum::routing::post;
use jiff::Timestamp;
use kanbridge_connectors::{Board, Delivery, SecretEnv, Verdict, forge};
use kanbridge_core::model::ids::BoardName;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::daemon::Operations;

const MAX_BODY_SIZE: usize = 1 << 20;
/// Together with the size of a body, this bounds the memory that unsigned requests can take.
const MAX_CONCURRENT_BODIES: usize = 64;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Hooks {
    operations: Operations,
    bodies: Arc<Semaphore>,
}

pub fn router(operations: Operations) -> Router {
    let hooks = Hooks { operations, bodies: Arc::new(Semaphore::new(MAX_CONCURRENT_BODIES)) };
    // Trello probes the address with HEAD before it delivers to it.
    Router::new().route("/hooks/{board}", post(deliver).head(deliver)).with_state(hooks)
}

async fn deliver(State(hooks): State<Hooks>, Path(name): Path<BoardName>, request: Request) -> StatusCode {
    let Hooks { operations, bodies } = hooks;
    let Some(board) = operations.board(&name) else { return StatusCode::NOT_FOUND };
    let (head, body) = request.into_parts();
    let verify = async {
        let _permit = bodies.acquire().await;
        let body = axum::body::to_bytes(body, MAX_BODY_SIZE).await.ok()?;
        let delivery = Delivery { method: &head.method, headers: &head.headers, body: &body, now: Timestamp::now() };
        Some(verdict_on(&delivery, &*board, operations.forge_webhook_secret(&name)))
    };
    let verdict = match timeout(BODY_TIMEOUT, verify).await {
        Ok(Some(verdict)) => verdict,
        Ok(None) => return StatusCode::PAYLOAD_TOO_LARGE,
        Err(_) => return StatusCode::REQUEST_TIMEOUT,
    };
    let is_stored = match verdict {
        Verdict::Disabled => return StatusCode::NOT_FOUND,
        Verdict::Unauthorized => return StatusCode::UNAUTHORIZED,
        _ if head.method == Method::HEAD => return StatusCode::OK,
        Verdict::Hints(cards) if cards.is_empty() => return StatusCode::OK,
        Verdict::Hints(cards) => operations.delivered(name, cards).await.is_ok(),
        Verdict::Poll => operations.delivered(name, Vec::new()).await.is_ok(),
        Verdict::Handshake(token) => save_handshake(&operations, &name, &token).is_ok(),
    };
    if is_stored { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// A board and the forge of its pull requests deliver to the same address, each with a secret of its own.
fn verdict_on(delivery: &Delivery<'_>, board: &dyn Board, forge_secret: Option<SecretEnv>) -> Verdict {
    let Some(name) = forge_secret else { return board.webhook(delivery) };
    let of_forge = name.load().map_or(Verdict::Unauthorized, |secret| forge::webhook::verdict(&secret, delivery));
    match board.webhook(delivery) {
        Verdict::Disabled | Verdict::Unauthorized => of_forge,
        // The two may share a secret, and the board has no interest in this event.
        Verdict::Hints(cards) if cards.is_empty() && of_forge == Verdict::Poll => of_forge,
        of_board => of_board,
    }
}

fn save_handshake(operations: &Operations, board: &BoardName, token: &str) -> std::io::Result<()> {
    let path = operations.state_dir.save_handshake(board, token)?;
    tracing::info!(board = board.as_str(), "a webhook's set-up token is saved in {}", path.display());
    Ok(())
}
