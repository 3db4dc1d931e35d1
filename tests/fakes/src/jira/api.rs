//! Jira's REST API: who may call it, where, and how it refuses.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::state::*;
use super::{WORKING_LABEL, adf};
use crate::kit::{Delivery, Kind, Method, Refusal, Reply, Request, Service, openapi};

/// The error is a refusal.
pub(super) type Outcome<T = Value> = Result<T, Reply>;

pub(super) fn refusal(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({ "errorMessages": [message], "errors": {} }))
}

pub(super) fn bad_field(field: &str, message: &str) -> Reply {
    Reply::json(400, &json!({ "errorMessages": [], "errors": { field: message } }))
}

pub(super) fn not_found() -> Reply {
    refusal(404, "Issue does not exist or you do not have permission to see it.")
}

/// The path's segments on the site, and whether it came through the gateway.
fn route(request: &Request) -> (Vec<&str>, bool) {
    match request.segments().as_slice() {
        ["ex", "jira", CLOUD_ID, path @ ..] => (path.to_vec(), true),
        path => (path.to_vec(), false),
    }
}

impl Service for State {
    fn kind(&self, request: &Request) -> Kind {
        let body = request.json().unwrap_or_default();
        let steps = body["update"]["labels"].as_array().cloned().unwrap_or_default();
        let is_mark = |step: &Value| step["add"] == WORKING_LABEL || step["remove"] == WORKING_LABEL;
        let assigns = ["assignee", AGENT_FIELD].iter().any(|field| body["fields"].get(field).is_some());
        match (request.method.as_str(), route(request).0.as_slice()) {
            (_, ["storage", ..]) => Kind::Storage,
            (_, [.., "search", "jql"]) if body["reconcileIssues"].is_array() => Kind::Read,
            (_, [.., "search", "jql"]) => Kind::Poll,
            ("GET", [_, _, _, "issue", "createmeta", ..]) => Kind::Setup,
            ("GET", [_, _, _, "issue", ..] | [_, _, _, "attachment", "content", _]) => Kind::Read,
            ("PUT", _) if steps.iter().any(is_mark) => Kind::Mark,
            ("PUT", _) if assigns || !steps.is_empty() => Kind::Move,
            (_, [.., "transitions"]) => Kind::Move,
            (_, [_, _, _, "issue" | "issueLink", ..]) => Kind::Write,
            _ => Kind::Setup,
        }
    }

    fn handle(&mut self, request: &Request) -> Reply {
        self.answer(request).unwrap_or_else(|refusal| refusal)
    }

    fn refuse(&self, request: &Request, refused: Refusal) -> Reply {
        match refused {
            Refusal::DeadToken => self.as_anonymous(request),
            Refusal::Unavailable => Reply::bytes(503, "text/html", "<html><h1>Page unavailable</h1></html>"),
            Refusal::RateLimited(wait) => refusal(429, "Rate limit exceeded.")
                .header("retry-after", wait.as_secs_f64().ceil())
                .header("ratelimit-reason", "jira-burst-based"),
        }
    }

    fn violations(request: &Request) -> Vec<String> {
        let on_site = Request { path: format!("/{}", route(request).0.join("/")), ..request.clone() };
        let body = request.json().unwrap_or_default();
        let documents = adf::documents(&body).into_iter().filter_map(adf::adf_schema_problem);
        openapi::violations("jira", &on_site).into_iter().chain(documents).collect()
    }

    fn deliveries(&mut self) -> Vec<Delivery> {
        std::mem::take(&mut self.outbox)
    }
}

impl State {
    /// What anyone may ask.
    fn public(&self, path: &[&str]) -> Option<Value> {
        let deployment = if self.data_center { "Server" } else { "Cloud" };
        match path {
            ["rest", "api", _, "serverInfo"] => Some(json!({ "baseUrl": SITE, "deploymentType": deployment })),
            ["_edge", "tenant_info"] => Some(json!({ "cloudId": CLOUD_ID })),
            _ => None,
        }
    }

    /// Bad credentials are not refused where the anonymous user may ask: only a header tells.
    fn as_anonymous(&self, request: &Request) -> Reply {
        let (path, by_gateway) = route(request);
        let reply = match (self.public(&path), path.as_slice()) {
            _ if by_gateway => return Reply::json(401, &json!({ "code": 401, "message": "Unauthorized" })),
            (Some(body), _) => Reply::json(200, &body),
            (_, [.., "search", "jql"]) => Reply::json(200, &json!({ "issues": [], "isLast": true })),
            (_, [.., "field" | "status"]) => Reply::json(200, &json!([])),
            (_, [_, _, _, "issue" | "project", ..]) => not_found(),
            _ => Reply::text(401, "Client must be authenticated to access this resource."),
        };
        match request.header("authorization") {
            Some(_) => reply.header("x-seraph-loginreason", "AUTHENTICATED_FAILED"),
            None => reply,
        }
    }

    fn answer(&mut self, request: &Request) -> Outcome<Reply> {
        let (path, by_gateway) = route(request);
        let authorization = request.header("authorization");
        if let ["storage", id] = path.as_slice() {
            assert!(authorization.is_none(), "the token was sent to file storage");
            return self.content(id);
        }
        assert!(!self.data_center || authorization.is_none(), "the token was sent to a site that is not Atlassian's");
        let expected = format!("Basic {}", STANDARD.encode(format!("{EMAIL}:{TOKEN}")));
        if authorization != Some(&expected) || self.scoped_token != by_gateway {
            return Err(self.as_anonymous(request));
        }
        let json = |body| Reply::json(200, &body);
        match path.as_slice() {
            ["rest", "agile", ..] if self.lacks_board_scope => {
                Err(Reply::json(401, &json!({ "code": 401, "message": "Unauthorized; scope does not match" })))
            }
            ["rest", "agile", "1.0", "board", "12", "configuration"] => Ok(json(self.configuration())),
            ["rest", "agile", "1.0", "board", "12", "features"] => self.board_features().map(json),
            ["rest", "agile", "1.0", "board", "12", "quickfilter", "3"] => {
                Ok(json(json!({ "id": 3, "name": "Writer's", "jql": "labels = Writer" })))
            }
            ["rest", "agile", "1.0", "board", "12", "issue"] => self.move_to_board(&body(request)?),
            ["rest", "software", "1.0", "board", "12", "backlog"] => self.backlog(request).map(json),
            ["rest", "webhooks", "1.0", "webhook", id @ ..] => self.webhook(request, id.first().copied()),
            ["rest", "api", _, "search"] => Err(refusal(410, "The requested API has been removed.")),
            ["rest", "api", "3", "search", "jql"] => self.search(&body(request)?).map(json),
            ["rest", "api", "3", "attachment", "content", id] if request.param("redirect") == Some("false") => {
                self.content(id)
            }
            ["rest", "api", "3", "attachment", "content", id] => {
                Ok(Reply::empty(303).header("location", format!("https://files.invalid/storage/{id}?token=1")))
            }
            ["rest", "api", "3", path @ ..] if request.method == Method::GET => self.read(request, path).map(json),
            ["rest", "api", "3", path @ ..] => self.write(request, path),
            path => self.public(path).map(json).ok_or_else(|| refusal(404, "Not found.")),
        }
    }

    fn content(&self, id: &str) -> Outcome<Reply> {
        let file = self.issues.iter().flat_map(|issue| &issue.files).find(|file| file.id.to_string() == id);
        Ok(Reply::bytes(200, "application/octet-stream", file.ok_or_else(not_found)?.bytes.clone()))
    }

    pub(super) fn permit(&self, permission: &str) -> Outcome<()> {
        if self.lacks.contains(&permission) { Err(refusal(403, "You do not have the permission.")) } else { Ok(()) }
    }

    /// A webhook's secret cannot be read back.
    fn webhook(&mut self, request: &Request, id: Option<&str>) -> Outcome<Reply> {
        self.permit("ADMINISTER")?;
        let shown = |(id, hook): (usize, &Value)| {
            json!({
                "self": format!("{SITE}/rest/webhooks/1.0/webhook/{id}"), "name": hook["name"], "url": hook["url"],
                "events": hook["events"], "enabled": hook["enabled"] != false, "isSigned": hook["secret"].is_string(),
                "excludeBody": hook["excludeBody"] == true,
            })
        };
        let at = match (request.method.as_str(), id.and_then(|id| id.parse().ok())) {
            ("GET", None) => return Ok(Reply::json(200, &self.webhooks.iter().enumerate().map(shown).collect())),
            ("POST", None) => self.webhooks.len(),
            ("PUT", Some(at)) if at < self.webhooks.len() => at,
            _ => return Err(refusal(404, "No such webhook.")),
        };
        let hook = body(request)?;
        if !hook["url"].as_str().is_some_and(|url| url.starts_with("https://") || url.starts_with("http://127.0.0.1:"))
        {
            return Err(refusal(400, "Only HTTPS addresses are allowed."));
        }
        self.webhooks.splice(at..self.webhooks.len().min(at + 1), [hook]);
        Ok(Reply::json(if id.is_some() { 200 } else { 201 }, &shown((at, &self.webhooks[at]))))
    }
}

pub(super) fn body(request: &Request) -> Outcome {
    request.json().filter(Value::is_object).ok_or_else(|| refusal(415, "The body must be JSON."))
}
