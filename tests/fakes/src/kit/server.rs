//! Puts a fake on a loopback port.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use tokio::sync::oneshot;

use super::control::{Step, wait_at};
use super::webhooks::{Outbox, answers_head};
use super::{Control, Delivery, Fault, Kind, Moment, Reply, Request, eventually, lock};

/// The state and the rules of one vendor. It is cloned once for each spell of [`Control::lag`].
pub trait Service: Clone + Send + 'static {
    /// What the request is for. It is asked before the request is handled.
    fn kind(&self, request: &Request) -> Kind;

    /// Checks the credentials and everything else, as the vendor would. A panic here fails the test, so use one
    /// for what a connector must never do, such as sending its token to file storage.
    fn handle(&mut self, request: &Request) -> Reply;

    /// The vendor's own wording, headers included.
    fn refuse(&self, request: &Request, refusal: Refusal) -> Reply;

    /// How the request breaks the vendor's spec: see [`openapi`](super::openapi). Every request but those to
    /// [`Kind::Storage`] is put to this when the server is dropped, and any answer fails the test.
    fn violations(request: &Request) -> Vec<String>;

    /// Takes the signed deliveries that have come about since the last call. It is called after every request and
    /// every [`Server::with`].
    fn deliveries(&mut self) -> Vec<Delivery>;

    /// An address that the vendor sends a `HEAD` to before handling this request: see [`Request::probed`].
    fn probe(&self, _request: &Request) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There is room again after this long.
    RateLimited(Duration),
    DeadToken,
    /// A 503.
    Unavailable,
}

/// Runs on a thread of its own, so tests may be synchronous or not. Dropping it stops it, and fails the test if a
/// request broke the spec or made the service panic.
pub struct Server<S: Service> {
    shared: Arc<Shared<S>>,
    _stop: oneshot::Sender<()>,
}

struct Shared<S> {
    control: Control,
    state: Mutex<States<S>>,
    panics: Mutex<Vec<String>>,
}

struct States<S> {
    live: S,
    /// What listings show during the numbered spell of lag.
    stale: Option<(usize, S)>,
}

impl<S: Service> Server<S> {
    /// `service` is given the server's address, as [`Control::url`] has it, for links to itself.
    pub fn start(service: impl FnOnce(&str) -> S) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let control = Control {
            address: listener.local_addr().expect("an address"),
            inner: Arc::default(),
            outbox: Outbox::new(runtime.handle().clone()),
        };
        let state = Mutex::new(States { live: service(&control.url()), stale: None });
        let shared = Arc::new(Shared { control, state, panics: Mutex::default() });
        let router = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                tokio::spawn(axum::serve(listener, router).into_future());
                let _ = stopped.await;
            });
        });
        Self { shared, _stop: stop }
    }

    pub fn control(&self) -> &Control {
        &self.shared.control
    }

    /// Reads or changes the state directly, as a person using the board does.
    pub fn with<T>(&self, action: impl FnOnce(&mut S) -> T) -> T {
        self.shared.with(false, action)
    }

    /// Waits until the state meets a condition.
    pub async fn until(&self, what: &str, condition: impl Fn(&S) -> bool) {
        eventually(what, || self.with(|state| condition(state))).await;
    }
}

impl<S: Service> Drop for Server<S> {
    fn drop(&mut self) {
        let log = self.shared.control.inner().log.clone();
        let mut faults: BTreeSet<String> = lock(&self.shared.panics).iter().cloned().collect();
        for entry in log.iter().filter(|entry| entry.kind != Kind::Storage) {
            let Request { method, path, .. } = &*entry.request;
            faults.extend(S::violations(&entry.request).iter().map(|fault| format!("{method} {path}: {fault}")));
        }
        if faults.is_empty() {
            return;
        }
        let report = format!("requests that the service forbids:\n{}", Vec::from_iter(faults).join("\n"));
        assert!(std::thread::panicking(), "{report}");
        eprintln!("{report}");
    }
}

impl<S: Service> Shared<S> {
    fn with<T>(&self, listing: bool, action: impl FnOnce(&mut S) -> T) -> T {
        let lag = self.control.inner().lag;
        let mut states = lock(&self.state);
        // Every change passes here, so the first use after lag began still finds the state of that moment.
        if states.stale.as_ref().map(|(spell, _)| *spell) != lag {
            states.stale = lag.map(|spell| (spell, states.live.clone()));
        }
        if listing && let Some((_, stale)) = &mut states.stale {
            return action(stale);
        }
        let outcome = action(&mut states.live);
        states.live.deliveries().into_iter().for_each(|delivery| self.control.outbox.post(delivery));
        outcome
    }

    /// `None` closes the connection.
    async fn process(self: Arc<Self>, request: Request) -> Option<Reply> {
        let kind = self.with(false, |state| state.kind(&request));
        let (request, step) = self.control.admit(kind, request);
        let refuse = |refusal| Some(self.with(false, |state| state.refuse(&request, refusal)));
        match step {
            Step::Refuse(refusal) => refuse(refusal),
            Step::Fault(Fault::None) => Some(self.handle(kind, &request).await),
            Step::Fault(Fault::Unavailable) => refuse(Refusal::Unavailable),
            Step::Fault(Fault::RateLimited(wait)) => refuse(Refusal::RateLimited(wait)),
            Step::Fault(Fault::Reply(reply)) => Some(reply),
            Step::Fault(Fault::SavedThen503) => {
                self.handle(kind, &request).await;
                refuse(Refusal::Unavailable)
            }
            Step::Fault(Fault::SavedNoAnswer) => {
                self.handle(kind, &request).await;
                None
            }
            Step::Hold(Moment::BeforeSaving, hold) => match wait_at(&hold).await {
                true => Some(self.handle(kind, &request).await),
                false => None,
            },
            Step::Hold(Moment::BeforeAnswering, hold) => {
                let reply = self.handle(kind, &request).await;
                wait_at(&hold).await.then_some(reply)
            }
        }
    }

    async fn handle(&self, kind: Kind, request: &Request) -> Reply {
        let mut request = request.clone();
        if let Some(url) = self.with(false, |state| state.probe(&request)) {
            request.probed = answers_head(&url).await;
        }
        let handle = AssertUnwindSafe(|| self.with(kind == Kind::Poll, |state| state.handle(&request)));
        catch_unwind(handle).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let text = format!("{} {}: {}", request.method, request.path, text.unwrap_or("the fake panicked"));
            lock(&self.panics).push(text.clone());
            Reply::text(400, &text)
        })
    }
}

async fn answer<S: Service>(
    State(shared): State<Arc<Shared<S>>>,
    request: axum::extract::Request,
) -> axum::response::Response {
    let reply = match Request::receive(request).await {
        // In a task of its own, a request is still saved after its sender has gone.
        Some(request) => tokio::spawn(shared.process(request)).await.ok().flatten(),
        None => None,
    };
    // Unwinding ends the connection's task, and so closes the socket with nothing sent.
    reply.unwrap_or_else(|| resume_unwind(Box::new(()))).into_response()
}
