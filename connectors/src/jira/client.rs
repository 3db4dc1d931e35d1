//! Finds out where the token works, and sends requests there.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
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
use crate::cache::lock;
use crate::http::{Answer, Credential, Failure, Http, Method, Options, Pace, Rate, Request, StatusCode, Vendor, join};
use crate::{CardId, Error, ErrorClass, Result, SecretEnv, Secrets};

/// The lowest of Jira's burst limits, which are for each endpoint.
const RATE: Rate = Rate::new(50, Duration::from_secs(1));
const GATEWAY: &str = "https://api.atlassian.com/ex/jira";

const SCOPES: &str = "read:jira-work, write:jira-work and read:jira-user, and for a board also \
    read:board-scope:jira-software, read:board-scope.admin:jira-software, read:project:jira and read:issue-details:jira";

/// Why Jira did not let a request in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AuthProblem {
    MissingScope,
    AccountLocked,
    BadCredentials,
}

impl AuthProblem {
    fn of(answer: &Answer) -> Option<Self> {
        let is_unauthorized = answer.status == StatusCode::UNAUTHORIZED;
        // Where anonymous access is allowed, only this header tells an invalid token from an empty board.
        let reason = answer.header::<String>("x-seraph-loginreason").unwrap_or_default();
        if is_unauthorized && String::from_utf8_lossy(&answer.body).contains("scope does not match") {
            Some(Self::MissingScope)
        } else if reason.contains("AUTHENTICATION_DENIED") {
            Some(Self::AccountLocked)
        } else if is_unauthorized || reason.contains("AUTHENTICATED_FAILED") {
            Some(Self::BadCredentials)
        } else {
            None
        }
    }
}

fn is_failed_login(failure: &Failure) -> bool {
    let problem = failure.answer.as_deref().and_then(AuthProblem::of);
    matches!(problem, Some(AuthProblem::AccountLocked | AuthProblem::BadCredentials))
}

/// How Jira took a comment or the value of a field.
pub(super) enum Sent {
    Accepted,
    TooLong,
    /// Jira refused the document for another reason.
    Invalid(Error),
}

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

    fn classify(&self, answer: &Answer) -> Option<Error> {
        let remedy = match AuthProblem::of(answer)? {
            AuthProblem::MissingScope => {
                return Some(Error::board(format!("the Jira token lacks a scope; create one with {SCOPES}")));
            }
            AuthProblem::AccountLocked => {
                "the account is locked after failed logins, so log in once in a browser".to_owned()
            }
            AuthProblem::BadCredentials => {
                format!("check `email`, and that the token in {} is right and has not expired", self.token_env.0)
            }
        };
        Some(Error::board(format!("Jira did not accept the email and token; {remedy}")))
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
        Pace { pause: (answer.status == StatusCode::TOO_MANY_REQUESTS).then_some(pause), ..Pace::default() }
    }
}

pub(super) struct Client {
    pub http: Http<Atlassian>,
    pasted: Url,
    /// The site, or for a scoped token the gateway.
    base: Mutex<Option<Url>>,
    /// A request has failed at login since the current poll began.
    login_failed: AtomicBool,
    refusals: Mutex<Option<Refusals>>,
}

/// An unbroken run of polls for which the token was refused.
struct Refusals {
    first: Instant,
    last: Instant,
    error: Error,
}

impl Refusals {
    /// Failed logins can lock the account behind a CAPTCHA, so after the first minute we wait five between them.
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
        Ok(Self {
            http,
            pasted: settings.url.clone(),
            base: Mutex::default(),
            login_failed: AtomicBool::new(false),
            refusals: Mutex::default(),
        })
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
        self.http.try_send(request).await.map_err(|failure| self.record_failure(failure))
    }

    /// Sends a write that carries a document, which Jira may refuse for its length or its markup.
    pub async fn send_text(&self, request: Request) -> Result<Sent> {
        let Err(failure) = self.http.try_send(request).await else { return Ok(Sent::Accepted) };
        let explanation = match &failure.answer {
            Some(answer)
                if answer.status == StatusCode::BAD_REQUEST && failure.error.class == ErrorClass::Permanent =>
            {
                self.http.vendor().explanation(answer).unwrap_or_default()
            }
            _ => return Err(self.record_failure(failure)),
        };
        // Jira gives no error code, so its wording has to do.
        let is_too_long = explanation.contains("CONTENT_LIMIT_EXCEEDED") || explanation.contains("too long");
        Ok(if is_too_long { Sent::TooLong } else { Sent::Invalid(failure.error) })
    }

    fn record_failure(&self, failure: Failure) -> Error {
        if is_failed_login(&failure) {
            self.login_failed.store(true, Ordering::Relaxed);
        }
        failure.error
    }

    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.send(request).await?.json()
    }

    /// `None` on a 404, which Jira gives alike for what is missing and what is hidden.
    pub async fn optional<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        let answer = self.send(request.tolerate(StatusCode::NOT_FOUND)).await?;
        if answer.status.is_success() { answer.json().map(Some) } else { Ok(None) }
    }

    /// An issue as it is now, with `status`, `updated` and these fields, and Jira's time.
    pub async fn issue(&self, id: &CardId, fields: &[&str], expand: &[&str]) -> Result<Option<(Issue, Timestamp)>> {
        let fields = [&["status", "updated"], fields].concat().join(",");
        let mut request = self.get(&["issue", id.as_str()]).await?.about(id).query("fields", fields);
        if !expand.is_empty() {
            request = request.query("expand", expand.join(","));
        }
        let answer = self.send(request.tolerate(StatusCode::NOT_FOUND)).await?;
        if !answer.status.is_success() {
            return Ok(None);
        }
        Ok(Some((answer.json()?, answer.date().unwrap_or_else(Timestamp::now))))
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
            Some(base) => self.myself_at(&base).await.map_err(|failure| self.record_failure(failure).of_the_board()),
            None => Ok(self.connect().await?.1),
        }
    }

    /// Runs a poll, unless the token has been refused for so long that another attempt could lock the account.
    pub async fn limit_failed_logins<T>(&self, poll: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(refusals) = &*lock(&self.refusals)
            && refusals.too_soon(Instant::now())
        {
            return Err(refusals.error.clone());
        }
        self.login_failed.store(false, Ordering::Relaxed);
        let outcome = poll.await;
        let mut refusals = lock(&self.refusals);
        let earlier = refusals.take();
        if let Err(error) = &outcome
            && self.login_failed.load(Ordering::Relaxed)
        {
            let now = Instant::now();
            let first = earlier.map_or(now, |earlier| earlier.first);
            *refusals = Some(Refusals { first, last: now, error: error.clone() });
            // The token may be replaced by one that works at the other address.
            *lock(&self.base) = None;
        }
        outcome
    }

    async fn myself_at(&self, base: &Url) -> Result<Account, Failure> {
        let answer = self.http.try_send(Request::get(join(base, ["rest", "api", "3", "myself"]))).await?;
        Ok(answer.json()?)
    }

    async fn connect(&self) -> Result<(Url, Account)> {
        let mut base = self.cloud_site().await?;
        let mut me = self.myself_at(&base).await;
        // The site refuses a scoped token, which works only at the gateway.
        if me.as_ref().is_err_and(is_failed_login)
            && let Some(gateway) = self.gateway(&base).await?
        {
            me = self.myself_at(&gateway).await;
            base = gateway;
        }
        let me = me.map_err(|failure| self.record_failure(failure).of_the_board())?;
        *lock(&self.base) = Some(base.clone());
        Ok((base, me))
    }

    /// The site's address at Atlassian's API gateway.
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
            let server = match self.http.try_send(Request::get(url).anonymous()).await {
                Ok(answer) => answer.json::<Server>(),
                Err(failure) if is_atlassian(host) => return Err(self.record_failure(failure).of_the_board()),
                Err(failure) if matches!(failure.error.class, ErrorClass::Passing | ErrorClass::Wait(_)) => {
                    return Err(failure.error);
                }
                Err(failure) => {
                    // No token was sent, so advice about the token would mislead.
                    if !is_failed_login(&failure) {
                        refusal = format!(" ({})", failure.error);
                    }
                    continue;
                }
            };
            let server = match server {
                Ok(server) => server,
                Err(error) if is_atlassian(host) => return Err(error),
                Err(_) => continue,
            };
            if server.deployment_type.as_deref() != Some("Cloud") {
                return Err(unsupported("is not a Cloud site"));
            }
            let mut addresses = std::iter::once(root.clone()).chain(server.base_url.as_ref().map(site));
            let at_atlassian = addresses.find(|url| url.host_str().is_some_and(is_atlassian));
            return at_atlassian.ok_or_else(|| unsupported("names no address at Atlassian"));
        }
        Err(unsupported(&format!("does not answer as a Cloud site does{refusal}")))
    }
}

impl Search<'_> {
    pub fn with_property(mut self, key: &str) -> Self {
        if let Some(body) = &mut self.body {
            body["properties"] = json!([key]);
        }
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
