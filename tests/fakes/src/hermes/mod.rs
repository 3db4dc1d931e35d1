//! A Hermes Agent gateway: a fake, and in [`real`] the program itself. Both think with a stub [`Model`], so one test
//! can drive either.

mod agent;
pub mod real;
mod routes;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::kit::lock;
use crate::model::{Listening, Model};
use agent::Run;

/// The profile that a gateway with several has beside the default one, and its model.
pub const PROFILE: &str = "reviewer";
pub const PROFILE_MODEL: &str = "reviewer-model";

#[derive(Clone, Debug)]
pub struct Options {
    pub key: String,
    /// Whether it serves [`PROFILE`]. If not, it ignores the name of a profile in a path.
    pub multiplex: bool,
    pub approval_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 0.19.0, which ignores `Idempotency-Key` and forgets its runs when it restarts.
    Released,
    /// Later builds, which honour the key and remember.
    Idempotent,
}

/// It runs no command: it asks for approval of those that hold `rm -rf`, and tells the model that the rest ran.
pub struct Fake {
    listening: Listening,
    state: Shared,
}

type Shared = Arc<Mutex<State>>;

struct State {
    options: Options,
    version: Version,
    model_url: String,
    runs: HashMap<String, Run>,
    sessions: HashMap<String, Vec<Value>>,
    /// The body that each `Idempotency-Key` came with, and its run.
    keys: HashMap<String, (Value, String)>,
    started: usize,
    lose_reply: bool,
    max_runs: usize,
}

impl Fake {
    pub fn start(model: &Model, version: Version, options: Options) -> Self {
        let state = Arc::new(Mutex::new(State {
            options,
            version,
            model_url: model.url(),
            runs: HashMap::new(),
            sessions: HashMap::new(),
            keys: HashMap::new(),
            started: 0,
            lose_reply: false,
            max_runs: 10,
        }));
        Self { listening: Listening::start(routes::router(state.clone())), state }
    }

    pub fn url(&self) -> String {
        self.listening.origin()
    }

    /// The next run starts, but its sender never hears so.
    pub fn lose_next_reply(&self) {
        lock(&self.state).lose_reply = true;
    }

    pub fn set_max_runs(&self, most: usize) {
        lock(&self.state).max_runs = most;
    }

    /// As after a crash: work in hand is lost, and transcripts are not.
    pub fn restart(&self) {
        let mut state = lock(&self.state);
        state.runs.values_mut().for_each(|run| run.end("interrupted", Value::Null));
        if state.version == Version::Released {
            state.runs.clear();
        }
    }
}
