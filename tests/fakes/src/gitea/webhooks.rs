//! Takes the real server's deliveries and hands them to the proxy, where a test can repeat or withhold them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::Repository;
use super::proxy::{Proxy, without_hop_headers};
use super::server::text;
use crate::kit::{Delivery, Kind, OWNER, Refusal, Reply, Request, Server, Service, wait_until};

pub(super) const SECRET: &str = "a-secret-for-giteas-webhook";

pub(super) struct Relay(Server<Receiver>);

#[derive(Clone)]
struct Receiver {
    proxy: Arc<Server<Proxy>>,
    /// Where the deliveries are meant to go.
    url: String,
    /// How many have told of each user's actions.
    counts: HashMap<String, usize>,
}

impl Relay {
    pub fn start(repository: &Repository, proxy: Arc<Server<Proxy>>, url: &str) -> Self {
        let server = Server::start(|_| Receiver { proxy, url: url.to_owned(), counts: HashMap::new() });
        let config = json!({ "url": server.control().url(), "content_type": "json", "secret": SECRET });
        let hook = json!({ "type": "gitea", "active": true, "events": ["issues"], "config": config });
        repository.call(OWNER, "POST", "/hooks", hook);
        Self(server)
    }

    /// Does something as this user, and waits for the delivery that tells of it.
    pub fn after_delivery<T>(&self, user: &str, action: impl FnOnce() -> T) -> T {
        let count = || self.0.with(|receiver| receiver.counts.get(user).copied());
        let before = count();
        let outcome = action();
        wait_until("Gitea has sent a delivery", || count() > before);
        outcome
    }
}

impl Service for Receiver {
    fn kind(&self, _request: &Request) -> Kind {
        Kind::Storage
    }

    fn handle(&mut self, request: &Request) -> Reply {
        let headers = without_hop_headers(&request.headers);
        let delivery = Delivery { url: self.url.clone(), headers, body: request.body.to_vec() };
        self.proxy.with(|proxy| proxy.deliveries.push(delivery));
        *self.counts.entry(text(&request.json().expect("JSON")["sender"]["login"])).or_default() += 1;
        Reply::empty(200)
    }

    fn refuse(&self, _request: &Request, _refusal: Refusal) -> Reply {
        Reply::empty(503)
    }

    fn violations(_request: &Request) -> Vec<String> {
        Vec::new()
    }

    fn deliveries(&mut self) -> Vec<Delivery> {
        Vec::new()
    }
}
