//! GitHub's errors and rate limits, for the HTTP layer.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;

use super::token::TokenSource;
use crate::http::{Answer, Credential, Pace, Rate, StatusCode, Vendor};
use crate::{Error, ErrorClass, Result};

pub const HOUR: Duration = Duration::from_secs(3600);
/// What GitHub asks for after a secondary limit that names no wait.
const BACK_OFF: Duration = Duration::from_secs(60);

pub struct Api {
    pub host: String,
    /// The host of the pages, which also serves people's uploads.
    pub pages_host: String,
    pub token: TokenSource,
}

/// What either API says of a failure. GraphQL has no `message` of its own, and REST has no `data`.
#[derive(Deserialize)]
pub struct Failures {
    message: Option<String>,
    #[serde(default)]
    pub errors: Vec<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    #[serde(rename = "type")]
    kind: String,
    pub message: String,
    path: Vec<Value>,
    extensions: Value,
}

impl Vendor for Api {
    fn name(&self) -> &'static str {
        "GitHub"
    }

    fn owns(&self, host: &str) -> bool {
        host == self.host || host == self.pages_host
    }

    fn credential(&self) -> Result<Credential> {
        let token = self.token.load()?;
        Credential::new(&format!("Bearer {}", token.expose_secret()), &token)
    }

    fn may_ask_a_program(&self) -> bool {
        true
    }

    /// GraphQL's errors come with a 200, also beside partial data. A rate limit can come as a 403.
    fn classify(&self, answer: &Answer) -> Option<Error> {
        if answer.status == StatusCode::TOO_MANY_REQUESTS {
            return Some(rate_limited(answer));
        }
        let Failures { message, errors } = answer.json().ok()?;
        if answer.status == StatusCode::FORBIDDEN {
            let is_limit = answer.retry_after().is_some()
                || time_to_reset(answer).is_some()
                || message.is_some_and(|text| text.contains("rate limit"));
            return is_limit.then(|| rate_limited(answer));
        }
        if answer.status == StatusCode::BAD_REQUEST {
            return Some(Error::permanent(format!("GitHub answered 400: {}", message.unwrap_or_default())));
        }
        if !answer.status.is_success() {
            return None;
        }
        if errors.iter().any(Failure::is_rate_limit) {
            return Some(rate_limited(answer));
        }
        errors.iter().find(|failure| !failure.is_null_beside_the_rest()).map(Failure::to_error)
    }

    fn explain(&self, answer: &Answer) -> Option<String> {
        answer.json::<Failures>().ok()?.message
    }

    fn pace(&self, answer: &Answer) -> Pace {
        // REST has a quota of its own, of which we use little.
        let is_graphql = answer.header::<String>("x-ratelimit-resource").is_some_and(|it| it == "graphql");
        let limit = answer.header::<u32>("x-ratelimit-limit").filter(|limit| is_graphql && *limit > 0);
        Pace { pause: time_to_reset(answer), rate: limit.map(|limit| Rate::new(limit, HOUR)), cost: None }
    }
}

impl Failure {
    /// A project can hold or link to issues that the token may not see, and they must not hide the others.
    fn is_null_beside_the_rest(&self) -> bool {
        let is_of_an_issue = self.path.last().is_some_and(|field| field == "content" || field == "details")
            || self.path.iter().any(|field| field == "blockedBy");
        self.kind == "NOT_FOUND" || (self.kind == "FORBIDDEN" && is_of_an_issue)
    }

    /// Secondary limits have no type of their own.
    fn is_rate_limit(&self) -> bool {
        self.kind.starts_with("RATE_LIMIT")
            || self.message.contains("secondary rate limit")
            || self.message.contains("was submitted too quickly")
    }

    fn to_error(&self) -> Error {
        let (class, remedy) = match self.kind.as_str() {
            "INSUFFICIENT_SCOPES" => {
                return Error::board(
                    "the GitHub token lacks a scope; give it `repo`, and `project` for a project. With GitHub's CLI, \
                     run `gh auth refresh --scopes project`",
                );
            }
            // We and a workflow added an issue at the same moment. The next attempt is given its item.
            _ if self.message.contains("already exists in this project") => (ErrorClass::Passing, ""),
            "FORBIDDEN" => (ErrorClass::Permanent, "; check what the token and its account may do"),
            "" if self.extensions["code"].is_string() => {
                (ErrorClass::Permanent, "; an Enterprise Server may need an upgrade")
            }
            // A timeout, or a fault of GitHub's own.
            "" | "INTERNAL" | "SERVICE_UNAVAILABLE" | "TIMEOUT" => (ErrorClass::Passing, ""),
            _ => (ErrorClass::Permanent, ""),
        };
        Error::new(class, format!("GitHub answered: {}{remedy}", self.message.trim_end_matches('.')))
    }
}

fn rate_limited(answer: &Answer) -> Error {
    let wait = answer.retry_after().or_else(|| time_to_reset(answer)).unwrap_or(BACK_OFF);
    Error::new(ErrorClass::Wait(wait), "GitHub's rate limit is reached; waiting")
}

/// `None` unless the quota is empty.
fn time_to_reset(answer: &Answer) -> Option<Duration> {
    if answer.header::<u32>("x-ratelimit-remaining")? > 0 {
        return None;
    }
    let reset = Timestamp::from_second(answer.header("x-ratelimit-reset")?).ok()?;
    let wait = reset.duration_since(answer.date().unwrap_or_else(Timestamp::now));
    Some(Duration::try_from(wait).unwrap_or_default().max(Duration::from_secs(1)))
}
