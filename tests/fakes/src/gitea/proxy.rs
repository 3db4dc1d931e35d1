//! Passes our requests on to the real server.

use serde_json::json;

use super::Gitea;
use crate::kit::{Delivery, Kind, Refusal, Reply, Request, Service};

/// These describe one connection, and are not passed on.
const HOP_HEADERS: [&str; 4] = ["host", "connection", "content-length", "transfer-encoding"];

#[derive(Clone)]
pub(super) struct Proxy;

impl Service for Proxy {
    fn kind(&self, request: &Request) -> Kind {
        if request.method == "GET" { Kind::Read } else { Kind::Write }
    }

    fn handle(&mut self, request: &Request) -> Reply {
        let gitea = Gitea::shared();
        let mut headers = request.headers.clone();
        for name in HOP_HEADERS {
            headers.remove(name);
        }
        let passed_on = gitea.request(request.method.as_str(), &request.path).query(&request.query);
        let mut reply = gitea.send(passed_on.headers(headers).body(request.body.clone()));
        reply.headers.retain(|(name, _)| !HOP_HEADERS.contains(&name.as_str()));
        reply
    }

    /// Gitea has no rate limit and no 503 of its own, so those are a gateway's.
    fn refuse(&self, _request: &Request, refusal: Refusal) -> Reply {
        match refusal {
            Refusal::RateLimited(wait) => {
                Reply::text(429, "Too Many Requests").header("retry-after", wait.as_secs_f64())
            }
            Refusal::DeadToken => Reply::json(401, &json!({ "message": "invalid username, password or token" })),
            Refusal::Unavailable => Reply::bytes(503, "text/html", "<h1>503 Service Unavailable</h1>"),
        }
    }

    /// The real server has judged each request.
    fn violations(_request: &Request) -> Vec<String> {
        Vec::new()
    }

    fn deliveries(&mut self) -> Vec<Delivery> {
        Vec::new()
    }
}
