//! Sends a request about a board or a card to the replica that owns it, through the database.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use kanbridge_connectors::tasks;
use kanbridge_core::model::ids::BoardName;
use tokio::time::Instant;
use tower::ServiceExt;

use super::access::OwnCard;
use super::error::unreadable_request;
use super::extract::{IdempotencyKey, ResolvedName, read_body};
use crate::daemon::Operations;
use crate::daemon::operations::{Error, PeerReply, Question, RelayedRequest, answer_of};
use crate::daemon::replica::{GRACE, Replicas};

/// Long enough for a dead owner's boards to be taken over.
const OWNER_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// How often the database is asked for calls, in case a notification was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const OUTCOME_UNKNOWN: &str =
    "the board's replica stopped answering, so this may or may not have been done; check, then try again";

/// What the first parameter of a route's path names.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Board,
    AnyCard,
    /// A card that has reached a route.
    RoutedCard,
}

/// Whether a request changes anything, and so must not be carried out twice.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Read,
    Write,
}

impl Effect {
    fn of(request: &Request) -> Self {
        if request.method().is_safe() { Self::Read } else { Self::Write }
    }
}

pub async fn to_owner(
    State(target): State<Target>,
    Extension(operations): Extension<Operations>,
    parameters: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    // An agent's token is admitted only by the replica that runs the agent, and that one owns its card.
    let is_at_owner =
        request.extensions().get::<ResolvedName>().is_some() || request.extensions().get::<OwnCard>().is_some();
    let Some(replicas) = &operations.replicas else { return Ok(next.run(request).await) };
    if is_at_owner {
        return Ok(next.run(request).await);
    }
    let parameters = parameters.map_err(unreadable_request)?;
    let name = parameters.iter().next().map_or("", |(_, name)| name);
    let Some((board, subject)) = resolve(&operations, target, name).await? else {
        return Ok(next.run(request).await);
    };

    let effect = Effect::of(&request);
    let (mut head, body) = request.into_parts();
    let body = String::from_utf8(read_body(body).await?.into()).map_err(unreadable_request)?;
    head.extensions.insert(ResolvedName(subject.clone()));
    let relayed = RelayedRequest {
        board,
        subject,
        method: head.method.to_string(),
        uri: head.uri.to_string(),
        idempotency_key: IdempotencyKey::of(&head.headers).0,
        body: body.clone(),
    };
    let run_here = |operations: Operations| {
        let mut request = Request::from_parts(head.clone(), Body::from(body.clone()));
        request.extensions_mut().insert(operations);
        next.clone().run(request)
    };
    deliver(&operations, replicas, relayed, effect, run_here).await
}

/// The board, and a name that means the same on every replica. `None` for a board that the config does not have.
async fn resolve(operations: &Operations, target: Target, name: &str) -> Result<Option<(BoardName, String)>, Error> {
    let board = if target == Target::Board { Some(name) } else { name.split_once('/').map(|(board, _)| board) };
    if let Some(board) = board.map(BoardName::from)
        && operations.board(&board).is_some()
    {
        return Ok(Some((board, name.to_owned())));
    }
    let card = match target {
        Target::Board => return Ok(None),
        Target::AnyCard => operations.card_called(name).await?,
        Target::RoutedCard => operations.known_card(name).await?,
    };
    let full_name = format!("{}/{}", card.board, card.id);
    Ok(Some((card.board, full_name)))
}

async fn deliver<Run: Future<Output = Response>>(
    operations: &Operations,
    replicas: &Replicas,
    request: RelayedRequest,
    effect: Effect,
    run_here: impl Fn(Operations) -> Run,
) -> Result<Response, Error> {
    let board = request.board.clone();
    let question = Question::Request(request);
    let writes = effect == Effect::Write;
    let mut since = Instant::now();
    while since.elapsed() < OWNER_TIMEOUT {
        if let Some(response) = run_as_owner(replicas, &board, effect, run_here(operations.clone())).await {
            return Ok(response);
        }
        let members = replicas.database.members().await?;
        let owner = members.iter().find(|member| member.boards.contains(&board));
        let will_be_taken_over = members.iter().any(|member| member.could_own(&board));
        match owner {
            Some(owner) if owner.is_responsive() => match replicas.ask(&owner.id, &question).await? {
                PeerReply::Answer(Some((status, body))) => return Ok(json_response(status, body)),
                PeerReply::Unknown if writes => return Err(Error::Unavailable(OUTCOME_UNKNOWN.to_owned())),
                PeerReply::Unknown => since = Instant::now(),
                PeerReply::Answer(None) | PeerReply::NotDelivered => {}
            },
            _ if will_be_taken_over => {}
            // A write needs the silent owner's lease to end first.
            Some(_) if writes && since.elapsed() < GRACE => {}
            Some(_) if writes => replicas.database.remove_lapsed().await?,
            _ => return operations.on_stored(replicas, &[board], writes, &run_here).await,
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    Err(Error::Unavailable(format!("no replica answers for board {board}; `kanbridge status` says why")))
}

/// `None` if this replica does not own the board, or lost it meanwhile and so may have answered wrongly.
async fn run_as_owner(
    replicas: &Replicas,
    board: &BoardName,
    effect: Effect,
    work: impl Future<Output = Response>,
) -> Option<Response> {
    if !replicas.owns(board) {
        return None;
    }
    let response = work.await;
    // A write that found its card may have been done, so the next owner must not get it too.
    let may_have_written = effect == Effect::Write && response.status() != StatusCode::NOT_FOUND;
    if replicas.owns(board) || may_have_written { Some(response) } else { None }
}

fn json_response(status: u16, body: String) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// Answers the other replicas. They have checked the token, and whoever can write to the database needs no token.
pub async fn answer_calls(operations: Operations, replicas: Replicas, api: Router) {
    loop {
        let _ = tokio::time::timeout(POLL_INTERVAL, replicas.request_arrived.notified()).await;
        let Some(me) = replicas.own_id() else { continue };
        for (call, question) in replicas.database.take_requests(&me).await.unwrap_or_default() {
            let operations = operations.clone();
            let replicas = replicas.clone();
            let api = api.clone();
            tasks::spawn(async move {
                let answer = match serde_json::from_slice(&question) {
                    Ok(Question::Request(request)) => answer_of(carry_out(request, &replicas, api).await),
                    Ok(question) => operations.answer(question).await,
                    Err(error) => {
                        answer_of(Err::<(), _>(Error::Invalid(format!("a replica has another version: {error}"))))
                    }
                };
                let _ = replicas.database.respond(&call, &answer).await;
            });
        }
    }
}

async fn carry_out(relayed: RelayedRequest, replicas: &Replicas, api: Router) -> Result<Option<(u16, String)>, Error> {
    let RelayedRequest { board, subject, method, uri, idempotency_key, body } = relayed;
    let mut request = Request::builder().method(method.as_str()).uri(uri).extension(ResolvedName(subject));
    if let Some(key) = idempotency_key {
        request = request.header(IdempotencyKey::HEADER, key.as_bytes());
    }
    let request = request.body(Body::from(body)).map_err(unreadable_request)?;
    let effect = Effect::of(&request);
    let work = async { api.oneshot(request).await.into_response() };
    let Some(response) = run_as_owner(replicas, &board, effect, work).await else { return Ok(None) };
    let status = response.status().as_u16();
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Ok(Some((status, String::from_utf8_lossy(&body).into_owned())))
}
