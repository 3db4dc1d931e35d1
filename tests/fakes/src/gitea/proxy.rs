//! Passes our requests on to the real server.

use serde_json::json;

use super::Gitea;
use crate::kit::{Delivery, HeaderMap, Kind, Refusal, Reply, Request, Service};

/// These describe one connection, and are not passed on.
const HOP_HEADERS: [&str; 4] = ["host", "connection", "content-length", "transfer-encoding"];

pub(super) fn without_hop_headers(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    for name in HOP_HEADERS {
        headers.remove(name);
    }
    headers
}

#[derive(Default)]
pub(super) struct Proxy {
    /// The id of the label that is the working mark.
    pub working_label: Option<u64>,
    pub deliveries: Vec<Delivery>,
    /// It answers listings during a spell of lag.
    is_lagging: bool,
}

/// The copy is the one that lags. A real server cannot be turned back, so it lists nothing.
impl Clone for Proxy {
    fn clone(&self) -> Self {
        Self { is_lagging: true, ..Self::default() }
    }
}

impl Service for Proxy {
    fn kind(&self, request: &Request) -> Kind {
        let segments = request.segments();
        let below = match segments.as_slice() {
            ["attachments", ..] => return Kind::Storage,
            ["api", "v1", "repos", _, _, below @ ..] => below,
            _ => return Kind::Setup,
        };
        let body = request.json().unwrap_or_default();
        match (request.method.as_str(), below) {
            (_, [] | ["labels" | "assignees" | "teams" | "collaborators" | "hooks", ..]) => Kind::Setup,
            ("GET", ["issues"]) if request.param("created_by").is_none() => Kind::Poll,
            ("GET", _) => Kind::Read,
            // `check` sends an empty body to learn the token's scopes.
            _ if body == json!({}) => Kind::Setup,
            (_, ["issues", _, "labels", label @ ..]) => {
                let label = label.first().map_or(body["labels"][0].as_u64(), |id| id.parse().ok());
                if label == self.working_label { Kind::Mark } else { Kind::Move }
            }
            ("PATCH", ["issues", _]) if body.get("assignees").is_some() => Kind::Move,
            _ => Kind::Write,
        }
    }

    fn handle(&mut self, request: &Request) -> Reply {
        if self.is_lagging {
            return Reply::json(200, &json!([]));
        }
        let gitea = Gitea::shared();
        let headers = without_hop_headers(&request.headers);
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
        std::mem::take(&mut self.deliveries)
    }
}
