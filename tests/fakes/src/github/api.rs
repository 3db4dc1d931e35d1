//! GitHub over HTTP: who may call it, its errors and its limits.

use serde_json::{Value, json};

use super::issues::MARK;
use super::project::STATUS;
use super::query::Answering;
use super::schema::{points, request_violations};
use super::state::{State, TOKEN, text};
use crate::kit::graphql::Operation;
use crate::kit::{Delivery, Kind, Refusal, Reply, Request, Service};

/// So high that it never binds.
const QUOTA: u128 = 4_000_000_000;

/// An entry of `errors`, which comes with a 200 and leaves null where its field would be.
#[derive(Debug)]
pub struct Failure {
    pub kind: &'static str,
    pub message: String,
}

pub type Outcome<T = Value> = Result<T, Failure>;

impl Failure {
    pub fn not_found(id: &str) -> Self {
        Self { kind: "NOT_FOUND", message: format!("Could not resolve to a node with the global id of '{id}'") }
    }

    pub fn unprocessable(message: impl Into<String>) -> Self {
        Self { kind: "UNPROCESSABLE", message: message.into() }
    }

    pub fn forbidden() -> Self {
        Self { kind: "FORBIDDEN", message: "Resource not accessible by personal access token".into() }
    }
}

pub fn message(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({ "message": message, "documentation_url": "https://docs.github.com/rest" }))
}

/// The path as it is at `api.github.com`, also where it was sent to an Enterprise Server.
fn route(request: &Request) -> Vec<&str> {
    match request.segments().as_slice() {
        ["api", "graphql"] => vec!["graphql"],
        ["api", "v3", "graphql"] => Vec::new(),
        ["api", "v3", rest @ ..] | rest => rest.to_vec(),
    }
}

fn operation(request: &Request) -> Result<Operation, String> {
    let body = request.json().unwrap_or_default();
    Operation::parse(text(&body["query"]), &body["variables"])
}

/// The headers speak of an hour, whatever window a test has set.
fn with_quota(reply: Reply, request: &Request) -> Reply {
    let (limit, left, window) = match request.allowance {
        Some((limit, left)) => {
            (limit.requests as u128 * 3_600_000 / limit.window.as_millis(), left as u128, limit.window.as_secs() + 1)
        }
        None => (QUOTA, QUOTA, 3600),
    };
    reply
        .header("x-ratelimit-limit", limit)
        .header("x-ratelimit-remaining", left)
        .header("x-ratelimit-reset", jiff::Timestamp::now().as_second() + window as i64)
        .header("x-ratelimit-resource", if route(request) == ["graphql"] { "graphql" } else { "core" })
}

impl Service for State {
    fn kind(&self, request: &Request) -> Kind {
        match route(request)[..] {
            ["storage", ..] => return Kind::Storage,
            [.., "permission" | "logs"] | ["user-attachments", ..] => return Kind::Read,
            _ => {}
        }
        let Ok(operation) = operation(request) else { return Kind::Setup };
        let Some(field) = operation.fields.last() else { return Kind::Setup };
        let input = &field.arguments["input"];
        let name_of = |id: &Value| self.get(text(id)).map(|node| text(&node["name"]));
        let selects = |name: &str| field.fields.iter().any(|inner| inner.name == name);
        match field.name.as_str() {
            "addLabelsToLabelable" | "removeLabelsFromLabelable" if name_of(&input["labelIds"][0]) == Some(MARK) => {
                Kind::Mark
            }
            "addLabelsToLabelable" | "removeLabelsFromLabelable" => Kind::Move,
            "addAssigneesToAssignable" | "removeAssigneesFromAssignable" => Kind::Move,
            "updateProjectV2ItemFieldValue" if name_of(&input["fieldId"]) == Some(STATUS) => Kind::Move,
            "createLabel" | "createProjectV2Field" | "updateProjectV2Field" | "repositoryOwner" => Kind::Setup,
            _ if operation.is_mutation => Kind::Write,
            "nodes" => Kind::Poll,
            _ if selects("items") => Kind::Poll,
            _ if selects("labels") || selects("assignableUsers") || selects("view") => Kind::Setup,
            _ => Kind::Read,
        }
    }

    fn handle(&mut self, request: &Request) -> Reply {
        let route = route(request);
        if let ["storage", name] = route[..] {
            return self.storage(request, name);
        }
        assert!(request.header("user-agent").is_some(), "GitHub refuses a request without a User-Agent");
        let credentials = request.header("authorization").and_then(|header| header.split_once(' '));
        if !matches!(credentials, Some(("Bearer" | "token", TOKEN))) {
            return message(401, "Bad credentials");
        }
        self.follow_git();
        let reply = match (request.method.as_str(), route.as_slice()) {
            ("POST", ["graphql"]) => self.graphql(request),
            ("GET", ["user-attachments", ..]) => self.redirect_to_upload(request),
            (method, route) => self.rest(method, route, request),
        };
        with_quota(reply, request)
    }

    fn refuse(&self, request: &Request, refusal: Refusal) -> Reply {
        match refusal {
            Refusal::DeadToken => message(401, "Bad credentials"),
            Refusal::Unavailable => Reply::bytes(503, "text/html", "<html>Unicorn!</html>"),
            Refusal::RateLimited(wait) => {
                let reply = message(403, "You have exceeded a secondary rate limit. Please wait a few minutes.");
                with_quota(reply.header("retry-after", wait.as_secs_f64().ceil()), request)
            }
        }
    }

    fn violations(request: &Request) -> Vec<String> {
        match request.json() {
            Some(body) if route(request) == ["graphql"] => request_violations(text(&body["query"]), &body["variables"]),
            _ => Vec::new(),
        }
    }

    fn deliveries(&mut self) -> Vec<Delivery> {
        std::mem::take(&mut self.outbox)
    }
}

impl State {
    fn graphql(&mut self, request: &Request) -> Reply {
        let operation = operation(request).expect("a GraphQL operation");
        let mut data = json!({});
        let mut errors = Vec::new();
        for field in &operation.fields {
            let payload = operation.is_mutation.then(|| self.mutate(&field.name, &field.arguments["input"]));
            let mut answering = Answering { state: self, errors: &mut errors };
            data[&field.alias] = match payload {
                Some(payload) => answering.outcome(payload, field),
                None => answering.field(&json!({ "__typename": "Query" }), field),
            };
        }
        let mut body = json!({ "data": data });
        if !errors.is_empty() {
            body["errors"] = errors.into();
        }
        Reply::json(200, &body)
    }

    /// What the GraphQL requests among these cost of the hourly quota.
    pub fn points<'a>(requests: impl IntoIterator<Item = &'a Request>) -> u64 {
        let operations = requests.into_iter().filter(|request| route(request) == ["graphql"]).flat_map(operation);
        operations.map(|operation| points(&operation.fields)).sum()
    }
}
