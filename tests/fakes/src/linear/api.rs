//! Linear over HTTP: who may call it, its errors, its limits and its file storage.

use serde_json::{Value, json};

use super::WORKING_LABEL;
use super::graphql::{self, Operation};
use super::state::{API_KEY, CLIENT_ID, CLIENT_SECRET, State, text};
use crate::kit::{Delivery, Kind, Refusal, Reply, Request, Service};

pub const DEAREST_QUERY: f64 = 10_000.0;

pub type Outcome<T = Value> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    status: u16,
    kind: &'static str,
    code: &'static str,
    message: String,
}

impl Failure {
    /// It comes with a 200.
    pub fn input(message: &str) -> Self {
        Self { status: 200, kind: "invalid input", code: "INPUT_ERROR", message: message.into() }
    }

    pub fn forbidden(message: &str) -> Self {
        Self { status: 400, kind: "forbidden", code: "FORBIDDEN", message: message.into() }
    }

    fn unauthenticated() -> Self {
        let message = "Authentication required, not authenticated".into();
        Self { status: 401, kind: "authentication error", code: "AUTHENTICATION_ERROR", message }
    }

    fn reply(self) -> Reply {
        let Self { status, kind, code, message } = self;
        let extensions = json!({ "type": kind, "code": code, "userError": true, "userPresentableMessage": message });
        Reply::json(status, &json!({ "data": null, "errors": [{ "message": message, "extensions": extensions }] }))
    }
}

fn operation(request: &Request) -> Outcome<Operation> {
    let body = request.json().unwrap_or_default();
    let invalid = |message| Failure { status: 400, kind: "graphql error", code: "GRAPHQL_PARSE_FAILED", message };
    Operation::parse(text(&body["query"]), &body["variables"]).map_err(invalid)
}

/// The headers speak of an hour, whatever window a test has set.
fn with_allowance(reply: Reply, request: &Request) -> Reply {
    let Some((limit, left)) = request.allowance else { return reply };
    let hourly = limit.requests as u128 * 3_600_000 / limit.window.as_millis();
    reply
        .header("x-ratelimit-requests-limit", hourly)
        .header("x-ratelimit-requests-remaining", left)
        .header("x-ratelimit-requests-reset", jiff::Timestamp::now().as_millisecond() + 3_600_000)
}

impl Service for State {
    fn kind(&self, request: &Request) -> Kind {
        match request.segments()[..] {
            ["storage", ..] => return Kind::Storage,
            ["files", ..] => return Kind::Read,
            _ => {}
        }
        let fields = operation(request).map(|operation| operation.fields).unwrap_or_default();
        let Some(field) = fields.last() else { return Kind::Setup };
        let is_mark = self.get(text(&field.arguments["labelId"])).is_some_and(|label| label["name"] == WORKING_LABEL);
        match field.name.as_str() {
            "issues" => Kind::Poll,
            "issue" => Kind::Read,
            "issueAddLabel" | "issueRemoveLabel" if is_mark => Kind::Mark,
            "issueUpdate" | "issueArchive" | "issueAddLabel" | "issueRemoveLabel" => Kind::Move,
            "issueCreate" | "issueRelationCreate" | "commentCreate" | "attachmentCreate" | "fileUpload" => Kind::Write,
            _ => Kind::Setup,
        }
    }

    fn handle(&mut self, request: &Request) -> Reply {
        let reply = match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", ["graphql"]) => self.graphql(request),
            ("POST", ["oauth", "token"]) => Ok(self.grant(request)),
            ("GET", ["files", id]) => self.download(request, id),
            ("PUT", ["storage", id]) => Ok(self.store(request, id)),
            _ => Ok(Reply::text(404, "Not Found")),
        };
        with_allowance(reply.unwrap_or_else(Failure::reply), request)
    }

    fn refuse(&self, request: &Request, refusal: Refusal) -> Reply {
        match refusal {
            Refusal::DeadToken => Failure::unauthenticated().reply(),
            Refusal::Unavailable => Reply::bytes(503, "text/html", "<html>Service Unavailable</html>"),
            Refusal::RateLimited(wait) => {
                let message = "Rate limit exceeded".into();
                let reply = Failure { status: 400, kind: "ratelimited", code: "RATELIMITED", message }.reply();
                with_allowance(reply.header("retry-after", wait.as_secs_f64().ceil()), request)
            }
        }
    }

    fn violations(request: &Request) -> Vec<String> {
        let Some(body) = request.json() else { return Vec::new() };
        graphql::violations(text(&body["query"]), Some(&body["variables"]))
    }

    fn deliveries(&mut self) -> Vec<Delivery> {
        self.take_deliveries()
    }
}

impl State {
    fn authenticate(&self, request: &Request) -> Outcome<()> {
        let header = request.header("authorization").unwrap_or_default();
        match header.strip_prefix("Bearer ") {
            Some(API_KEY) => Err(Failure { status: 400, ..Failure::input("Remove the Bearer prefix from an API key") }),
            Some(token) if self.tokens.iter().any(|it| it == token) => Ok(()),
            None if header == API_KEY => Ok(()),
            _ => Err(Failure::unauthenticated()),
        }
    }

    fn graphql(&mut self, request: &Request) -> Outcome<Reply> {
        self.authenticate(request)?;
        let operation = operation(request)?;
        let complexity = operation.complexity();
        if complexity > DEAREST_QUERY {
            return Err(Failure { status: 400, ..Failure::input("Query too complex") });
        }
        let data = if operation.is_mutation {
            operation.fields.iter().map(|field| Ok((&field.alias, self.mutate(field)?))).collect::<Outcome>()?
        } else {
            self.select(&json!({ "__typename": "Query" }), &operation.fields)?
        };
        Ok(Reply::json(200, &json!({ "data": data })).header("x-complexity", complexity.ceil()))
    }

    fn grant(&mut self, request: &Request) -> Reply {
        let form: Value = url::form_urlencoded::parse(&request.body).collect();
        let expected =
            [("grant_type", "client_credentials"), ("client_id", CLIENT_ID), ("client_secret", CLIENT_SECRET)];
        if expected.iter().any(|(key, value)| form[key] != *value) || text(&form["scope"]).is_empty() {
            return Reply::json(400, &json!({ "error": "invalid_client", "error_description": "Invalid client" }));
        }
        let token = format!("lin_oauth_{}", self.next_id());
        self.tokens.push(token.clone());
        Reply::json(200, &json!({ "access_token": token, "token_type": "Bearer", "expires_in": self.token_life }))
    }

    fn download(&self, request: &Request, id: &str) -> Outcome<Reply> {
        self.authenticate(request)?;
        let file = self.uploads.get(id).and_then(|it| Some(Reply::bytes(200, &it.content_type, it.bytes.clone()?)));
        Ok(file.unwrap_or_else(|| Reply::text(404, "Not Found")))
    }

    fn store(&mut self, request: &Request, id: &str) -> Reply {
        assert!(request.header("authorization").is_none(), "the key was sent to file storage");
        let size = request.body.len();
        let upload = self.uploads.get_mut(id).filter(|upload| {
            upload.size == size
                && request.header("content-type") == Some(&upload.content_type)
                && request.header("x-goog-content-length-range") == Some(&format!("{size},{size}"))
        });
        let Some(upload) = upload else { return Reply::text(403, "SignatureDoesNotMatch") };
        upload.bytes = Some(request.body.clone());
        Reply::empty(200)
    }
}
