//! A test's hold on a running fake: what it was asked, and what goes wrong next.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::webhooks::Outbox;
use super::{Deliveries, Delivery, Refusal, Reply, Request, eventually, lock};

/// What a request is for, as [`Service::kind`](super::Service::kind) tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Lists cards or changes. These lag under [`Control::lag`].
    Poll,
    /// Reads one card or a part of it.
    Read,
    /// Changes a card other than by `Move` or `Mark`.
    Write,
    /// Changes a card's column or assignee, whatever else rides along.
    Move,
    /// Shows or clears the working mark.
    Mark,
    /// Reads or changes who we are, the schema or webhooks.
    Setup,
    /// Goes to file storage rather than the API, so no token, rate limit or spec applies.
    Storage,
}

impl Kind {
    pub const WRITES: &[Kind] = &[Kind::Write, Kind::Move];
    pub const ALL: &[Kind] = &[Kind::Poll, Kind::Read, Kind::Write, Kind::Move, Kind::Mark, Kind::Setup, Kind::Storage];
}

/// No span of `window` may hold more than `requests`. Refused requests do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub requests: usize,
    pub window: Duration,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// The vendor's 503, with nothing saved.
    Unavailable,
    /// Saved, then answered with the vendor's 503.
    SavedThen503,
    /// Saved, then the connection is closed without an answer.
    SavedNoAnswer,
    /// The vendor's refusal for its rate limit, asking for this wait.
    RateLimited(Duration),
    /// This reply, with nothing saved.
    Reply(Reply),
    /// Nothing goes wrong: queue these to aim a fault or a hold at a later request.
    None,
}

/// Where [`Control::hold`] stops a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    BeforeSaving,
    BeforeAnswering,
}

#[derive(Clone, Debug)]
pub struct Logged {
    pub kind: Kind,
    pub at: Instant,
    pub request: Arc<Request>,
    /// It was refused for going over the limit. A [`Fault::RateLimited`] does not count.
    pub over_limit: bool,
}

/// Steers a [`Server`](super::Server). Clones steer the same one.
#[derive(Clone)]
pub struct Control {
    pub(super) address: SocketAddr,
    pub(super) inner: Arc<Mutex<Inner>>,
    pub(super) outbox: Outbox,
}

#[derive(Default)]
pub(super) struct Inner {
    pub log: Vec<Logged>,
    /// Where the log starts for a test. Earlier requests are kept to be validated.
    log_start: usize,
    limit: Option<RateLimit>,
    admitted: VecDeque<Instant>,
    down: bool,
    dead_token: bool,
    /// Counts the spells of lag, so that each takes its own copy of the state.
    pub lag: Option<usize>,
    lags: usize,
    queue: Vec<(Vec<Kind>, Step)>,
}

/// What becomes of a request.
pub(super) enum Step {
    Refuse(Refusal),
    Fault(Fault),
    Hold(Moment, watch::Sender<Stage>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Armed,
    Reached,
    Released,
    Discarded,
}

impl Control {
    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests since [`Control::clear_log`], in order of arrival, refused ones included.
    pub fn log(&self) -> Vec<Logged> {
        let inner = self.inner();
        inner.log[inner.log_start..].to_vec()
    }

    pub fn clear_log(&self) {
        let mut inner = self.inner();
        inner.log_start = inner.log.len();
    }

    pub fn count(&self, kinds: &[Kind]) -> usize {
        self.log().iter().filter(|entry| kinds.contains(&entry.kind)).count()
    }

    /// How many requests went over the rate limit.
    pub fn over_limit(&self) -> usize {
        self.log().iter().filter(|entry| entry.over_limit).count()
    }

    /// Sets the rate limit. There is none at first, so that other tests run at full speed.
    pub fn limit(&self, limit: Option<RateLimit>) {
        self.inner().limit = limit;
    }

    /// While down, every request gets the vendor's 503. People can still use the board.
    pub fn down(&self, down: bool) {
        self.inner().down = down;
    }

    pub fn dead_token(&self, dead: bool) {
        self.inner().dead_token = dead;
    }

    /// While lagging, each [`Kind::Poll`] is answered from the board as it was when this was called.
    pub fn lag(&self, lagging: bool) {
        let mut inner = self.inner();
        inner.lags += 1;
        inner.lag = lagging.then_some(inner.lags);
    }

    /// Queues a fault for the next `times` requests of these kinds. A request takes the first entry that fits it.
    pub fn fail(&self, kinds: &[Kind], times: usize, fault: Fault) {
        self.inner().queue.extend((0..times).map(|_| (kinds.to_vec(), Step::Fault(fault.clone()))));
    }

    /// Queues a hold, in line with faults, for the next request of these kinds. Other requests pass meanwhile.
    pub fn hold(&self, kinds: &[Kind], moment: Moment) -> Hold {
        let stage = watch::Sender::new(Stage::Armed);
        self.inner().queue.push((kinds.to_vec(), Step::Hold(moment, stage.clone())));
        Hold(stage)
    }

    /// Drops the faults and holds that no request has met, and tells how many there were.
    pub fn clear_faults(&self) -> usize {
        std::mem::take(&mut self.inner().queue).len()
    }

    /// How webhook deliveries go out from now on.
    pub fn deliveries(&self, mode: Deliveries) {
        self.outbox.set(mode);
    }

    /// Takes the deliveries kept back by [`Deliveries::Withheld`], oldest first. Send them late, or never.
    pub fn withheld(&self) -> Vec<Delivery> {
        self.outbox.take()
    }

    /// The status of each delivery that went out by itself and has ended; `None` where nobody answered.
    pub fn delivered(&self) -> Vec<Option<u16>> {
        self.outbox.statuses()
    }

    pub(super) fn inner(&self) -> MutexGuard<'_, Inner> {
        lock(&self.inner)
    }

    /// Logs a request and decides its fate.
    pub(super) fn admit(&self, kind: Kind, mut request: Request) -> (Request, Step) {
        let mut inner = self.inner();
        let at = Instant::now();
        let api = kind != Kind::Storage;
        let wait = inner.limit.filter(|_| api).and_then(|limit| {
            let wait = inner.spend(limit, at);
            request.allowance = Some((limit, limit.requests.saturating_sub(inner.admitted.len())));
            wait
        });
        inner.log.push(Logged { kind, at, request: Arc::new(request.clone()), over_limit: wait.is_some() });
        let step = if let Some(wait) = wait {
            Step::Refuse(Refusal::RateLimited(wait))
        } else if inner.down {
            Step::Refuse(Refusal::Unavailable)
        } else if inner.dead_token && api {
            Step::Refuse(Refusal::DeadToken)
        } else {
            let queued = inner.queue.iter().position(|(kinds, _)| kinds.contains(&kind));
            queued.map_or(Step::Fault(Fault::None), |index| inner.queue.remove(index).1)
        };
        (request, step)
    }
}

impl Inner {
    /// Counts a request against the limit, or tells how long until there is room.
    fn spend(&mut self, limit: RateLimit, now: Instant) -> Option<Duration> {
        self.admitted.retain(|at| now - *at < limit.window);
        if self.admitted.len() >= limit.requests {
            return Some(self.admitted.front().map_or(limit.window, |oldest| limit.window - (now - *oldest)));
        }
        self.admitted.push_back(now);
        None
    }
}

/// A request that waits for the test, also after its sender has been killed. Dropping this releases it.
#[must_use = "dropping a hold releases it"]
pub struct Hold(watch::Sender<Stage>);

impl Hold {
    pub fn is_reached(&self) -> bool {
        *self.0.borrow() != Stage::Armed
    }

    /// Waits until a request stands at the hold.
    pub async fn reached(&self) {
        eventually("a request reaches the hold", || self.is_reached()).await;
    }

    /// Lets the request go on.
    pub fn release(self) {}

    /// Closes the connection without an answer. A request held before saving is never saved.
    pub fn discard(self) {
        self.0.send_replace(Stage::Discarded);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.send_modify(|stage| {
            if *stage != Stage::Discarded {
                *stage = Stage::Released;
            }
        });
    }
}

/// The server's side of a [`Hold`]. False if the request is discarded.
pub(super) async fn wait_at(hold: &watch::Sender<Stage>) -> bool {
    hold.send_modify(|stage| {
        if *stage == Stage::Armed {
            *stage = Stage::Reached;
        }
    });
    hold.subscribe().wait_for(|stage| *stage != Stage::Reached).await.is_ok_and(|stage| *stage == Stage::Released)
}
