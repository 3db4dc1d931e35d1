//! A stub model that speaks OpenAI's chat completions and responses, and Anthropic's messages.
//!
//! ```text
//! let model = Model::start();                                   // answers "STUB-OK"; base_url = model.url()
//! model.answer_with(|request| Reply::text(format!("re: {}", request.prompt)));
//! model.script([Reply::error(503), Reply::error(429).retry_after(1)]);   // these come first, once each
//! let gate = model.hold_next();                                 // or Reply::text("late").held(&gate)
//! gate.reached().await;
//! gate.open();
//! assert_eq!(model.requests()[0].idempotency_key, model.requests()[1].idempotency_key);
//! ```

mod home;
mod reply;
mod request;
mod wire;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub use home::Home;
pub use reply::{Gate, Reply};
pub use request::{Api, Request};

use crate::kit::{eventually, lock};

/// What the model says unless it is told otherwise.
pub const ANSWER: &str = "STUB-OK";
/// The one model that `/v1/models` lists. Any other is answered too.
pub const NAME: &str = "stub-model";

type Answerer = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// Runs on a thread of its own until it is dropped.
pub struct Model {
    listening: Listening,
    state: Arc<Mutex<Inner>>,
}

struct Inner {
    script: VecDeque<Reply>,
    gates: VecDeque<Gate>,
    answerer: Answerer,
    key: Option<String>,
    /// `None` in instant mode.
    log: Option<Vec<Request>>,
    arrivals: Vec<Instant>,
}

impl Model {
    pub fn start() -> Self {
        Self::with_log(Some(Vec::new()))
    }

    /// For benchmarks: of each request it keeps only the time.
    pub fn instant() -> Self {
        Self::with_log(None)
    }

    fn with_log(log: Option<Vec<Request>>) -> Self {
        let state = Arc::new(Mutex::new(Inner {
            script: VecDeque::new(),
            gates: VecDeque::new(),
            answerer: Arc::new(|_| Reply::text(ANSWER)),
            key: None,
            log,
            arrivals: Vec::new(),
        }));
        let router = Router::new()
            .route("/v1/models", get(list))
            .route("/v1/chat/completions", post(answer))
            .route("/v1/responses", post(answer))
            .route("/v1/messages", post(answer))
            .layer(DefaultBodyLimit::disable());
        Self { listening: Listening::start(router.with_state(state.clone())), state }
    }

    /// An `openai` executor's `base_url`.
    pub fn url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    pub fn origin(&self) -> String {
        self.listening.origin()
    }

    /// How every request is answered once the script has run out.
    pub fn answer_with(&self, answerer: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        lock(&self.state).answerer = Arc::new(answerer);
    }

    pub fn always(&self, reply: Reply) {
        self.answer_with(move |_| reply.clone());
    }

    /// Adds replies for the next requests, one each.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        lock(&self.state).script.extend(replies);
    }

    /// Holds the next request, whatever its reply.
    pub fn hold_next(&self) -> Gate {
        let gate = Gate::default();
        lock(&self.state).gates.push_back(gate.clone());
        gate
    }

    /// From now on, a request with any other key gets a 401, which uses up nothing of the script.
    pub fn require_key(&self, key: &str) {
        lock(&self.state).key = Some(key.to_owned());
    }

    /// Every request for a completion, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).log.clone().expect("an instant model keeps no requests")
    }

    pub fn arrivals(&self) -> Vec<Instant> {
        lock(&self.state).arrivals.clone()
    }

    pub fn count(&self) -> usize {
        lock(&self.state).arrivals.len()
    }

    /// Waits until at least this many requests have arrived.
    pub async fn received(&self, count: usize) {
        eventually(&format!("the model has had {count} requests"), || self.count() >= count).await;
    }
}

impl Inner {
    fn refuses(&self, headers: &HeaderMap) -> Option<Reply> {
        let sent = request::api_key(headers);
        // Real servers do repeat the key that they refuse.
        let refusal = || Reply::error_saying(401, format!("Incorrect API key: {}", sent.as_deref().unwrap_or("none")));
        (self.key.is_some() && self.key != sent).then(refusal)
    }
}

async fn list(State(state): State<Arc<Mutex<Inner>>>, headers: HeaderMap) -> Response {
    match lock(&state).refuses(&headers) {
        Some(_) => (StatusCode::UNAUTHORIZED, Json(json!({"error": {"message": "Incorrect API key"}}))).into_response(),
        None => Json(json!({"object": "list", "data": [{"id": NAME, "object": "model"}]})).into_response(),
    }
}

async fn answer(
    State(state): State<Arc<Mutex<Inner>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let request = Request::new(uri.path(), &headers, body);
    let (scripted, answerer, gate, number) = {
        let mut state = lock(&state);
        state.arrivals.push(Instant::now());
        if let Some(log) = &mut state.log {
            log.push(request.clone());
        }
        let malformed = request.fault().map(|fault| Reply::error_saying(400, fault));
        let scripted = state.refuses(&headers).or(malformed).or_else(|| state.script.pop_front());
        (scripted, state.answerer.clone(), state.gates.pop_front(), state.arrivals.len())
    };
    let reply = scripted.unwrap_or_else(|| answerer(&request));
    for gate in gate.iter().chain(&reply.gate) {
        gate.pass().await;
    }
    wire::respond(&request, reply, number)
}

/// A router on a loopback port.
pub(crate) struct Listening {
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Listening {
    pub fn start(router: Router) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let address = listener.local_addr().expect("an address");
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
                tokio::spawn(axum::serve(listener, router).into_future());
                let _ = stopped.await;
            });
        });
        Self { address, _stop: stop }
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }
}
