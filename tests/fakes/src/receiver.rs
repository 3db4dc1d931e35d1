//! The far end of a notification webhook.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;

use crate::kit::lock;
use crate::model::Listening;

pub struct Receiver {
    listening: Listening,
    state: Arc<Mutex<Inner>>,
}

#[derive(Default)]
struct Inner {
    refusals: VecDeque<StatusCode>,
    bodies: Vec<Value>,
}

impl Receiver {
    /// Answers the first requests with these statuses.
    pub fn start(refusals: &[u16]) -> Self {
        let refusals = refusals.iter().map(|status| StatusCode::from_u16(*status).expect("a status")).collect();
        let state = Arc::new(Mutex::new(Inner { refusals, bodies: Vec::new() }));
        Self { listening: Listening::start(Router::new().route("/in", post(take)).with_state(state.clone())), state }
    }

    pub fn url(&self) -> String {
        format!("{}/in", self.listening.origin())
    }

    /// Those that it refused too.
    pub fn bodies(&self) -> Vec<Value> {
        lock(&self.state).bodies.clone()
    }
}

async fn take(State(state): State<Arc<Mutex<Inner>>>, Json(body): Json<Value>) -> StatusCode {
    let mut state = lock(&state);
    state.bodies.push(body);
    state.refusals.pop_front().unwrap_or(StatusCode::OK)
}
