//! A model, and as little of Trello as the work needs. The tests' fakes are strict, and so would set the pace here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use kanbridge_fakes::kit::sign_with_address;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::process::{Process, Scratch};

const LISTS: [&str; 3] = ["Draft", "Again", "Done"];
const SECRET: &str = "a-secret-for-the-stub";
const PUBLIC_URL: &str = "https://hooks.example.com";

pub struct Stub {
    pub origin: String,
    pub runtime: Runtime,
    /// While true, the model does not answer.
    pub holds: watch::Sender<bool>,
    board: Shared,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Board>>);

#[derive(Default)]
struct Board {
    /// Each open card's list. A card is archived once it is in Done.
    cards: BTreeMap<String, String>,
    added: usize,
    moves: usize,
    calls: Vec<Instant>,
    delay: Option<Duration>,
}

#[derive(Deserialize)]
struct Page {
    before: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Move {
    id_list: String,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn card(id: &str, list: &str) -> Value {
    json!({ "id": id, "idBoard": "board", "idList": list, "name": "Tides", "desc": "For readers who have never sailed." })
}

fn router(board: Shared, holds: watch::Receiver<bool>) -> Router {
    type At = State<Shared>;
    let answer = async move |State(board): At, _: Json<Value>| {
        board.lock().calls.push(Instant::now());
        let delay = board.lock().delay;
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let _ = holds.clone().wait_for(|holds| !holds).await;
        Json(json!({ "choices": [{ "message": { "content": "Done." }, "finish_reason": "stop" }] }))
    };
    let list = async |State(board): At, Query(page): Query<Page>| {
        let board = board.lock();
        let older = board.cards.range(..page.before.unwrap_or("g".into())).rev().take(page.limit.unwrap_or(usize::MAX));
        Json(older.map(|(id, list)| card(id, list)).collect::<Value>())
    };
    let read = async |State(board): At, Path(id): Path<String>| {
        board.lock().cards.get(&id).map(|list| Json(card(&id, list))).ok_or(StatusCode::NOT_FOUND)
    };
    let put = async |State(board): At, Path(id): Path<String>, Json(Move { id_list }): Json<Move>| {
        let mut board = board.lock();
        board.moves += 1;
        _ = if id_list == "Done" { board.cards.remove(&id) } else { board.cards.insert(id, id_list) };
        Json(json!({}))
    };
    let lists: Value =
        LISTS.iter().zip(0..).map(|(name, pos)| json!({ "id": name, "name": name, "pos": pos })).collect();
    Router::new()
        .route("/v1/chat/completions", post(answer))
        .route("/1/members/me", get(Json(json!({ "id": "me" }))))
        .route("/1/boards/{id}", get(Json(json!({ "id": "board", "name": "Bench" }))))
        .route("/1/boards/{id}/lists", get(Json(lists)))
        .route("/1/boards/{id}/cards", get(list))
        .route("/1/cards/{id}", get(read).put(put))
        .route("/1/cards/{id}/actions/comments", post(async |_: Json<Value>| Json(json!({}))))
        .fallback(Json(json!([])))
        .with_state(board)
}

impl Stub {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (board, holds) = (Shared::default(), watch::Sender::new(false));
        let listener = runtime.block_on(async {
            let socket = tokio::net::TcpSocket::new_v4()?;
            socket.bind(([127, 0, 0, 1], 0).into())?;
            socket.listen(4096)
        })?;
        let origin = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, router(board.clone(), holds.subscribe())).into_future());
        Ok(Self { origin, runtime, holds, board })
    }

    pub fn model_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    /// Puts a card in Draft, and gives the body of its webhook.
    pub fn add_card(&self) -> String {
        let mut board = self.board.lock();
        board.added += 1;
        let id = format!("{:024x}", board.added);
        board.cards.insert(id.clone(), "Draft".into());
        let data = json!({ "card": { "id": id, "name": "Tides" }, "list": { "id": "Draft" } });
        json!({ "action": { "id": id, "type": "createCard", "date": jiff::Timestamp::now(), "data": data } })
            .to_string()
    }

    pub fn signature(body: &str) -> String {
        sign_with_address(SECRET, body, &format!("{PUBLIC_URL}/hooks/main"))
    }

    pub fn delay_answers(&self, by: Duration) {
        self.board.lock().delay = Some(by);
    }

    pub fn moves(&self) -> usize {
        self.board.lock().moves
    }

    pub fn calls(&self) -> usize {
        self.board.lock().calls.len()
    }

    pub fn calls_from(&self, first: usize) -> Vec<Instant> {
        self.board.lock().calls[first..].to_vec()
    }

    /// kanbridge on this board, with no rate limit. Draft leads to `next`, and Again leads back.
    pub fn kanbridge(&self, scratch: &Scratch, limits: &str, next: &str, keys: &str) -> Result<Process> {
        let config = format!(
            "server.webhooks = '127.0.0.1:0'\nserver.public_url = '{PUBLIC_URL}'\n{keys}\n\
             boards.main.kind = 'trello'\nboards.main.url = 'https://trello.com/b/Zy9xWv8u'\n\
             boards.main.api_url = '{}'\nboards.main.rate_limit = '10000000/1s'\nboards.main.settle = '0s'\n\
             boards.main.existing = 'run'\nboards.main.working_mark = false\nboards.main.webhook_secret_env = 'SECRET'\n\
             boards.main.routes = [{{ column = 'Draft', agent = 'Writer', next = '{next}' }}, \
             {{ column = 'Again', agent = 'Writer', next = 'Draft' }}]",
            self.origin
        );
        let mut command = scratch.kanbridge(&self.model_url(), limits, &config)?;
        command.envs(["TRELLO_KEY", "TRELLO_TOKEN", "SECRET"].map(|name| (name, SECRET)));
        Process::start(command)
    }
}
