//! Finds out where the token works, and sends requests there.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::url::{context_path, is_atlassian, site};
use super::wire::{Account, Found, Issue};
use super::{EMAIL_ENV, Settings, TOKEN_ENV};
use crate::hosted::lock;
use crate::http::{Answer, Credential, Http, Method, Options, Pace, Rate, Request, StatusCode, Vendor, join};
use crate::{CardId, Error, ErrorClass, Result, SecretEnv, Secrets};

/// The lowest of Jira's burst limits, which are for each endpoint.
const RATE: Rate = Rate::new(50, Duration::from_secs(1));
const GATEWAY: &str = "https://api.atlassian.com/ex/jira";
const REFUSED: &str = "Jira did not accept the email and token";
const SCOPES: &str = "read:jira-work, write:jira-work and read:jira-user, and for a board also \
    read:board-scope:jira-software, read:board-scope.admin:jira-software, read:project:jira and read:issue-details:jira";

pub(super) struct Atlassian {
    secrets: Arc<dyn Secrets>,
    email: Option<String>,
    token_env: SecretEnv,
}

impl Atlassian {
    fn email(&self) -> Result<String> {
        let from_env = || Some(self.secrets.get(&SecretEnv(EMAIL_ENV.into())).ok()?.expose_secret().to_owned());
        let email = self.email.clone().or_else(from_env).map(|email| email.trim().to_owned());
        email.ok_or_else(|| {
            Error::board(format!("Jira needs the email of the token's account; set `email`, or export {EMAIL_ENV}"))
        })
    }
}

impl Vendor for Atlassian {
    fn name(&self) -> &'static str {
        "Jira"
    }

    fn owns(&self, host: &str) -> bool {
        is_atlassian(host)
    }

    fn credential(&self) -> Result<Credential> {
        let token = self.secrets.get(&self.token_env)?;
        let pair = STANDARD.encode(format!("{}:{}", self.email()?, token.expose_secret()));
        Credential::new(&format!("Basic {pair}"), &token)
    }

    fn judge(&self, answer: &Answer) -> Option<Error> {
        let unauthorized = answer.status == StatusCode::UNAUTHORIZED;
        if unauthorized && String::from_utf8_lossy(&answer.body).contains("scope does not match") {
            return Some(Error::board(format!("the Jira token lacks a scope; create one with {SCOPES}")));
        }
        // Where anonymous access is allowed, this header is all that tells a dead token from an empty board.
        let reason = answer.header::<String>("x-seraph-loginreason").unwrap_or_default();
        let remedy = if reason.contains("AUTHENTICATION_DENIED") {
            "the account is locked after failed logins, so log in once in a browser".to_owned()
        } else if unauthorized || reason.contains("AUTHENTICATED_FAILED") {
            format!("check `email`, and that the token in {} is right and has not expired", self.token_env.0)
        } else {
            return None;
        };
        Some(Error::board(format!("{REFUSED}; {remedy}")))
    }

    fn explain(&self, answer: &Answer) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Refusal {
            error_messages: Vec<String>,
            errors: std::collections::BTreeMap<String, String>,
            message: Option<String>,
        }
        let Refusal { error_messages, errors, message } = answer.json().ok()?;
        let errors = errors.into_iter().map(|(field, error)| format!("{field}: {error}"));
        let words: Vec<String> = error_messages.into_iter().chain(errors).chain(message).collect();
        (!words.is_empty()).then(|| words.join("; "))
    }

    fn pace(&self, answer: &Answer) -> Pace {
        let reset = answer.header::<Timestamp>("x-ratelimit-reset");
        let until_reset = reset.map(|reset| reset.duration_since(answer.date().unwrap_or_else(Timestamp::now)));
        let pause = until_reset.and_then(|wait| wait.try_into().ok()).unwrap_or(Duration::from_secs(2));
        Pace { pause: (answer.status == StatusCode::TOO_MANY_REQUESTS).then_some(pause), rate: None }
    }
}

pub(super) struct Client {
    pub http: Http<Atlassian>,
    pasted: Url,
    /// The site, or for a scoped token the gateway.
    base: Mutex<Option<Url>>,
    refusals: Mutex<Option<Refusals>>,
}

/// An unbroken run of polls for which the token was refused.
struct Refusals {
    first: Instant,
    last: Instant,
    error: Error,
}

impl Refusals {
    /// Failed logins can lock the account behind a CAPTCHA, so after the first minute they are far apart.
    fn too_soon(&self, now: Instant) -> bool {
        self.last - self.first >= Duration::from_secs(60) && now - self.last < Duration::from_secs(300)
    }
}

/// A page of a search, and Jira's time when it was made.
pub(super) struct SearchPage {
    pub issues: Vec<Issue>,
    pub at: Timestamp,
}

pub(super) struct Search<'a> {
    client: &'a Client,
    /// `None` after the last page.
    body: Option<Value>,
    tokens: HashSet<String>,
}

impl Client {
    pub fn new(settings: &Settings, secrets: Arc<dyn Secrets>) -> Result<Self> {
        let token_env = settings.token_env.clone().unwrap_or_else(|| SecretEnv(TOKEN_ENV.into()));
        let vendor = Atlassian { secrets, email: settings.email.clone(), token_env };
        let options =
            Options { api_root: "/rest/api/3", headers: vec![("accept", "application/json")], ..Options::new(RATE) };
        let http = Http::new(vendor, options.settings(settings.api_url.as_ref(), settings.rate_limit))?;
        Ok(Self { http, pasted: settings.url.clone(), base: Mutex::default(), refusals: Mutex::default() })
    }

    pub fn email(&self) -> Result<String> {
        self.http.vendor().email()
    }

    /// The page that a person opens for an issue.
    pub fn browse(&self, key: &str) -> String {
        join(&site(&self.pasted), ["browse", key]).into()
    }

    /// The address of a path below `/rest`.
    pub async fn rest(&self, path: &[&str]) -> Result<Url> {
        let known = lock(&self.base).clone();
        let base = match known {
            Some(base) => base,
            None => self.connect().await?.0,
        };
        Ok(join(&base, ["rest"].iter().chain(path).copied()))
    }

    /// The address of a path in the platform API.
    pub async fn api(&self, path: &[&str]) -> Result<Url> {
        self.rest(&[&["api", "3"], path].concat()).await
    }

    pub async fn get(&self, path: &[&str]) -> Result<Request> {
        Ok(Request::get(self.api(path).await?))
    }

    /// A write to an issue, or to a path below it.
    pub async fn change(&self, method: Method, id: &CardId, below: &[&str]) -> Result<Request> {
        Ok(Request::write(method, self.api(&[&["issue", id.as_str()], below].concat()).await?).about(id))
    }

    pub async fn send(&self, request: Request) -> Result<Answer> {
        self.http.send(request).await
    }

    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.send(request).await?.json()
    }

    /// `None` on a 404, which Jira gives alike for what is missing and what is hidden.
    pub async fn optional<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        let answer = self.send(request.tolerate(StatusCode::NOT_FOUND)).await?;
        answer.status.is_success().then(|| answer.json()).transpose()
    }

    /// An issue as it is now, with `status`, `updated` and these fields, and Jira's time.
    pub async fn issue(&self, id: &CardId, fields: &[&str], expand: &[&str]) -> Result<Option<(Issue, Timestamp)>> {
        let fields = [&["status", "updated"], fields].concat().join(",");
        let mut request = self.get(&["issue", id.as_str()]).await?.about(id).query("fields", fields);
        if !expand.is_empty() {
            request = request.query("expand", expand.join(","));
        }
        let answer = self.send(request.tolerate(StatusCode::NOT_FOUND)).await?;
        let now = answer.date().unwrap_or_else(Timestamp::now);
        answer.status.is_success().then(|| Ok((answer.json()?, now))).transpose()
    }

    pub fn search(&self, jql: &str, fields: &[&str]) -> Search<'_> {
        let fields = [&["status", "updated"], fields].concat();
        let body = json!({"jql": jql, "fields": fields, "maxResults": 100});
        Search { client: self, body: Some(body), tokens: HashSet::new() }
    }

    /// The token's account. Unlike a search, this never answers as the anonymous user.
    pub async fn myself(&self) -> Result<Account> {
        let known = lock(&self.base).clone();
        match known {
            Some(base) => self.myself_at(&base).await,
            None => Ok(self.connect().await?.1),
        }
    }

    /// Runs a poll, unless the token has been refused for so long that another try would do harm.
    pub async fn sparing_the_account<T>(&self, poll: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(refusals) = lock(&self.refusals).as_ref().filter(|it| it.too_soon(Instant::now())) {
            return Err(refusals.error.clone());
        }
        let outcome = poll.await;
        let mut refusals = lock(&self.refusals);
        let (now, first) = (Instant::now(), refusals.take().map(|refusals| refusals.first));
        if let Some(error) = outcome.as_ref().err().filter(|error| error.message.starts_with(REFUSED)) {
            *refusals = Some(Refusals { first: first.unwrap_or(now), last: now, error: error.clone() });
            // The next token may be of the other kind.
            *lock(&self.base) = None;
        }
        outcome
    }

    async fn myself_at(&self, base: &Url) -> Result<Account> {
        self.json(Request::get(join(base, ["rest", "api", "3", "myself"]))).await.map_err(Error::of_the_board)
    }

    async fn connect(&self) -> Result<(Url, Account)> {
        let site = self.cloud_site().await?;
        let (base, me) = match self.myself_at(&site).await {
            Err(refused) if refused.message.starts_with(REFUSED) => {
                let gateway = self.gateway(&site).await?.ok_or(refused.clone())?;
                let me = self.myself_at(&gateway).await;
                (gateway, me.map_err(|error| if error.message.starts_with(REFUSED) { refused } else { error })?)
            }
            me => (site, me?),
        };
        *lock(&self.base) = Some(base.clone());
        Ok((base, me))
    }

    /// Where a scoped token works.
    async fn gateway(&self, site: &Url) -> Result<Option<Url>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Tenant {
            cloud_id: String,
        }
        let tenant: Option<Tenant> =
            self.optional(Request::get(join(site, ["_edge", "tenant_info"])).anonymous()).await?;
        Ok(tenant.zip(Url::parse(GATEWAY).ok()).map(|(tenant, gateway)| join(&gateway, [tenant.cloud_id.as_str()])))
    }

    /// Asks the site what it is, without the token. A site on a domain of its own names its Atlassian address.
    async fn cloud_site(&self) -> Result<Url> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Server {
            deployment_type: Option<String>,
            base_url: Option<Url>,
        }
        let root = site(&self.pasted);
        let host = root.host_str().unwrap_or_default();
        let unsupported = |what: &str| {
            Error::board(format!("{host} {what}; only Jira Cloud is supported, not Jira Data Center or Server"))
        };
        let context = Some(context_path(&self.pasted)).filter(|path| !path.is_empty() && !is_atlassian(host));
        let mut refusal = String::new();
        for path in std::iter::once(Vec::new()).chain(context) {
            let url = join(&root, path.into_iter().chain(["rest", "api", "2", "serverInfo"]));
            match self.send(Request::get(url).anonymous()).await.map(|answer| answer.json::<Server>()) {
                Ok(Ok(server)) if server.deployment_type.as_deref() == Some("Cloud") => {
                    let addresses = std::iter::once(root.clone()).chain(server.base_url.as_ref().map(site));
                    let mut own = addresses.filter(|url| url.host_str().is_some_and(is_atlassian));
                    return own.next().ok_or_else(|| unsupported("names no address at Atlassian"));
                }
                Ok(Ok(_)) => return Err(unsupported("is not a Cloud site")),
                Ok(Err(error)) | Err(error) if is_atlassian(host) => return Err(error.of_the_board()),
                Err(error) if matches!(error.class, ErrorClass::Passing | ErrorClass::Wait(_)) => return Err(error),
                Err(error) if !error.message.starts_with(REFUSED) => refusal = format!(" ({error})"),
                Ok(Err(_)) | Err(_) => {}
            }
        }
        Err(unsupported(&format!("does not answer as a Cloud site does{refusal}")))
    }
}

impl Search<'_> {
    pub fn with_property(mut self, key: &str) -> Self {
        self.body.iter_mut().for_each(|body| body["properties"] = json!([key]));
        self
    }

    /// A page may be short or empty: only a missing token ends the search.
    pub async fn next(&mut self) -> Result<Option<SearchPage>> {
        let Some(mut body) = self.body.take() else { return Ok(None) };
        let request = Request::read(Method::POST, self.client.api(&["search", "jql"]).await?).json(&body);
        let answer = self.client.send(request).await.map_err(Error::of_the_board)?;
        let Found { issues, next_page_token, warnings } = answer.json()?;
        for warning in warnings {
            tracing::warn!("Jira warns of its search results: {}", warning.message);
        }
        if let Some(token) = next_page_token {
            if !self.tokens.insert(token.clone()) {
                return Err(Error::passing("Jira's search gave the same page twice"));
            }
            body["nextPageToken"] = token.into();
            self.body = Some(body);
        }
        Ok(Some(SearchPage { issues, at: answer.date().unwrap_or_else(Timestamp::now) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_stays_refused_is_tried_every_five_minutes() {
        let first = Instant::now();
        let at = |seconds| first + Duration::from_secs(seconds);
        let too_soon = |last, now| Refusals { first, last: at(last), error: Error::board("") }.too_soon(at(now));
        assert_eq!(
            [too_soon(45, 60), too_soon(60, 75), too_soon(60, 360), too_soon(360, 375)],
            [false, true, false, true]
        );
    }
}
