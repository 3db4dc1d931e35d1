//! Sends a request: its turn, its address, its credentials, and the class of whatever goes wrong.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::StatusCode;
use reqwest::header::AUTHORIZATION;
use url::{Host, Url};

use super::limiter::{LONGEST_PAUSE, SHORT_WAIT};
use super::request::{Purpose, TRANSFER_TIMEOUT};
use super::{Answer, Credential, Lane, Limiter, Rate, RateUse, Request, Vendor, client_builder};
use crate::hosted::{Recent, cut_utf16, lock};
use crate::{CardId, Error, ErrorClass, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait after a 429 that names none.
const BLIND_WAIT: Duration = Duration::from_secs(10);
const REDIRECTS: usize = 5;
/// The most of a refusal's body that is read, whatever the request's own limit.
const REFUSAL_LIMIT: u64 = 1 << 20;
const MESSAGE_LENGTH: usize = 600;

pub struct Options {
    /// The vendor's documented limit.
    pub default_rate: Rate,
    /// The `rate_limit` key.
    pub rate_limit: Option<Rate>,
    /// The `api_url` key.
    pub api_url: Option<Url>,
    /// How the vendor's API paths start, such as `/v1`. `api_url` may be written with or without it.
    pub api_root: &'static str,
    /// For one call, from connecting to the last byte. Files get at least five minutes.
    pub timeout: Duration,
    /// Sent along with the credentials, such as an API version.
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Options {
    pub fn new(default_rate: Rate) -> Self {
        let timeout = Duration::from_secs(40);
        Self { default_rate, rate_limit: None, api_url: None, api_root: "", timeout, headers: Vec::new() }
    }

    pub fn settings(self, api_url: Option<&Url>, rate_limit: Option<Rate>) -> Self {
        Self { api_url: api_url.cloned(), rate_limit, ..self }
    }
}

pub struct Http<V> {
    vendor: V,
    options: Options,
    /// Built at the first request, since building reads the system's certificates.
    client: OnceLock<reqwest::Client>,
    /// With the account that it belongs to.
    limiter: Mutex<Option<(String, Arc<Limiter>)>>,
    cards: Recent<CardId, ()>,
}

/// One try that failed.
struct Failure {
    error: Error,
    worth_repeating: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, worth_repeating: false }
    }
}

impl<V: Vendor> Http<V> {
    /// Does no I/O and reads no secret.
    pub fn new(vendor: V, options: Options) -> Result<Self> {
        if options.api_url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err(Error::board("api_url must start with http:// or https://"));
        }
        Ok(Self { vendor, options, client: OnceLock::new(), limiter: Mutex::new(None), cards: Recent::default() })
    }

    pub fn vendor(&self) -> &V {
        &self.vendor
    }

    pub fn rate_use(&self) -> Option<RateUse> {
        lock(&self.limiter).as_ref().map(|(_, limiter)| limiter.rate_use())
    }

    pub fn account(&self) -> Result<String> {
        Ok(format!("{} {}", self.vendor.name(), self.vendor.account()?))
    }

    /// Gives an answer that is a success or was tolerated.
    pub async fn send(&self, mut request: Request) -> Result<Answer> {
        for _ in 0..=REDIRECTS {
            let answer = self.send_with_retries(&request).await?;
            if request.purpose != Purpose::Download || !answer.status.is_redirection() {
                return Ok(answer);
            }
            match answer.header::<String>("location").and_then(|location| request.url.join(&location).ok()) {
                Some(url) => request = request.redirected(url),
                None => break,
            }
        }
        Err(Error::permanent(format!("{}'s redirects do not lead to the file", self.vendor.name())))
    }

    async fn send_with_retries(&self, request: &Request) -> Result<Answer> {
        let seen_before = request.card.as_ref().is_some_and(|card| self.cards.insert(card.clone(), ()).is_some());
        let lane = match request.purpose {
            Purpose::Write => Lane::Write,
            _ if seen_before => Lane::FollowUp,
            _ => Lane::Read,
        };
        let credential = if request.anonymous { None } else { Some(self.vendor.credential()?) };
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
        let mut delays = delays.with_max_times(2).build();
        loop {
            let failure = match self.try_once(request, credential.as_ref(), lane).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            match (delays.next().filter(|_| failure.worth_repeating), failure.error.class) {
                (Some(delay), ErrorClass::Wait(wait)) => tokio::time::sleep(delay.max(wait)).await,
                (Some(delay), _) => tokio::time::sleep(delay).await,
                (None, _) => return Err(presentable(failure.error, credential.as_ref())),
            }
        }
    }

    async fn try_once(
        &self,
        request: &Request,
        credential: Option<&Credential>,
        lane: Lane,
    ) -> Result<Answer, Failure> {
        let builder = self.build(request, credential)?;
        let limiter = credential.map(|credential| self.limiter(credential));
        if let Some(limiter) = &limiter {
            limiter.turn(lane).await.map_err(|wait| self.wait(wait))?;
        }
        let answer = self.exchange(request, builder).await?;
        tracing::trace!(vendor = self.vendor.name(), method = %request.method, status = answer.status.as_u16(), "call");

        let pace = self.vendor.pace(&answer);
        // A user's file may look like one of the vendor's errors.
        let is_file = request.purpose == Purpose::Download && answer.status.is_success();
        let error = if is_file { None } else { self.vendor.judge(&answer) };
        let error = error.or_else(|| self.judge_status(request, &answer, pace.pause));
        let wait = match error.as_ref().map(|error| error.class) {
            Some(ErrorClass::Wait(wait)) => Some(wait),
            Some(_) => answer.retry_after(),
            None => None,
        };
        if let Some(limiter) = &limiter {
            if let (Some(rate), None) = (pace.rate, self.options.rate_limit) {
                limiter.set_rate(rate);
            }
            if let Some(pause) = wait.or(pace.pause) {
                limiter.pause(pause);
            }
        }
        let Some(mut error) = error else { return Ok(answer) };
        let worth_repeating = match &mut error.class {
            ErrorClass::Wait(wait) => {
                *wait = LONGEST_PAUSE.min(*wait);
                *wait <= SHORT_WAIT
            }
            ErrorClass::Passing => request.purpose != Purpose::Write,
            _ => false,
        };
        Err(Failure { error, worth_repeating })
    }

    fn build(&self, request: &Request, credential: Option<&Credential>) -> Result<reqwest::RequestBuilder> {
        let name = self.vendor.name();
        let host = request.url.host_str().unwrap_or_default();
        let api_url = self.options.api_url.as_ref();
        let at_api_url = api_url.is_some_and(|api_url| api_url.origin() == request.url.origin());
        if credential.is_some() && !at_api_url && !self.vendor.owns(host) {
            return Err(Error::permanent(format!("{host} is not one of {name}'s hosts, so nothing was sent there")));
        }
        let public = request.url.scheme() == "https" && matches!(request.url.host(), Some(Host::Domain(_)));
        let client = self.client()?;
        let method = request.method.clone();
        let mut builder = match api_url {
            Some(_) if at_api_url => client.request(method, request.url.clone()),
            Some(api_url) => {
                let mut url = api_url.clone();
                let prefix = api_url.path().trim_end_matches('/');
                let prefix = prefix.strip_suffix(self.options.api_root).unwrap_or(prefix);
                url.set_path(&format!("{prefix}{}", request.url.path()));
                url.set_query(request.url.query());
                client.request(method, url).header("x-forwarded-host", host)
            }
            None if public => client.request(method, request.url.clone()),
            None => return Err(Error::permanent(format!("{name} named an address that is not an HTTPS host name"))),
        };
        if let Some(credential) = credential {
            builder = builder.header(AUTHORIZATION, credential.header.clone());
            builder = self.options.headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
        }
        let timeout = self.options.timeout;
        request.fill(builder.timeout(if request.transfer { timeout.max(TRANSFER_TIMEOUT) } else { timeout }))
    }

    fn client(&self) -> Result<&reqwest::Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let mut builder = client_builder().connect_timeout(CONNECT_TIMEOUT).retry(reqwest::retry::never());
        if self.options.api_url.as_ref().is_some_and(|url| url.scheme() == "http") {
            // Nothing will use TLS, so a system without certificates will do.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| {
            Error::board(format!("HTTPS cannot be set up ({}); are CA certificates installed?", root_cause(&error)))
        })?;
        Ok(self.client.get_or_init(|| client))
    }

    fn limiter(&self, credential: &Credential) -> Arc<Limiter> {
        let mut current = lock(&self.limiter);
        match &*current {
            Some((account, limiter)) if *account == credential.account => limiter.clone(),
            _ => {
                let server = self.options.api_url.as_ref().map_or(self.vendor.name(), Url::as_str);
                let rate = self.options.rate_limit.unwrap_or(self.options.default_rate);
                let limiter = Limiter::shared(&format!("{server} {}", credential.account), rate);
                current.insert((credential.account.clone(), limiter)).1.clone()
            }
        }
    }

    async fn exchange(&self, request: &Request, builder: reqwest::RequestBuilder) -> Result<Answer, Failure> {
        let mut response = builder.send().await.map_err(|error| self.no_answer(request, error))?;
        let status = response.status();
        let limit = if status.is_success() { request.limit } else { REFUSAL_LIMIT };
        let mut too_large = response.content_length().is_some_and(|length| length > limit);
        let mut body = Vec::new();
        while !too_large && let Some(chunk) = response.chunk().await.map_err(|error| self.no_answer(request, error))? {
            body.extend_from_slice(&chunk);
            too_large = body.len() as u64 > limit;
        }
        if too_large && status.is_success() {
            let class = if request.purpose == Purpose::Write { ErrorClass::Passing } else { ErrorClass::Permanent };
            return Err(Error::new(class, format!("{} sent more than {limit} bytes", self.vendor.name())).into());
        }
        Ok(Answer { status, headers: std::mem::take(response.headers_mut()), body: body.into() })
    }

    fn no_answer(&self, request: &Request, error: reqwest::Error) -> Failure {
        let name = self.vendor.name();
        let write = request.purpose == Purpose::Write;
        let error = error.without_url();
        let (class, what) = if error.is_builder() {
            (ErrorClass::Permanent, "cannot be sent this request")
        } else if error.is_connect() {
            (ErrorClass::Passing, "cannot be reached")
        } else {
            (if write { ErrorClass::Unanswered } else { ErrorClass::Passing }, "did not answer")
        };
        Failure {
            error: Error::new(class, format!("{name} {what}: {}", root_cause(&error))),
            worth_repeating: !write && class == ErrorClass::Passing && !error.is_timeout(),
        }
    }

    fn judge_status(&self, request: &Request, answer: &Answer, pause: Option<Duration>) -> Option<Error> {
        let status = answer.status;
        let followed = status.is_redirection() && request.purpose == Purpose::Download;
        if status.is_success() || followed || request.tolerated.contains(&status) {
            return None;
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            return Some(self.wait(answer.retry_after().or(pause).unwrap_or(BLIND_WAIT)));
        }
        let (class, remedy) = match status.as_u16() {
            // A gateway gave up, and the vendor behind it may still be at work.
            502 | 504 | 520 | 524 if request.purpose == Purpose::Write => (ErrorClass::Unanswered, ""),
            408 | 409 | 425 | 449 | 500.. => (ErrorClass::Passing, ""),
            300..=399 => (ErrorClass::Board, "; redirects are not followed, so check url and api_url"),
            401 if !request.anonymous => (ErrorClass::Board, "; check that the token is right and has not expired"),
            _ => (ErrorClass::Permanent, ""),
        };
        let words = self.vendor.explain(answer).or_else(|| answer.plain_text().map(str::to_owned));
        let words = words.map(|words| format!(": {}", words.trim_end_matches('.'))).unwrap_or_default();
        Some(Error::new(class, format!("{} answered {}{words}{remedy}", self.vendor.name(), status.as_u16())))
    }

    fn wait(&self, wait: Duration) -> Error {
        let seconds = wait.min(LONGEST_PAUSE).as_secs_f64().ceil();
        Error::new(
            ErrorClass::Wait(wait),
            format!("{}'s rate limit is reached; waiting {seconds}s", self.vendor.name()),
        )
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// One short line, with no secret and no address's query, where a signature may sit.
fn presentable(error: Error, credential: Option<&Credential>) -> Error {
    let message = match credential {
        Some(credential) => credential.redact(error.message),
        None => error.message,
    };
    let words = message.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let words = words.map(|word| word.split_once('?').filter(|(url, _)| url.contains('/')).map_or(word, |it| it.0));
    Error::new(error.class, cut_utf16(&words.collect::<Vec<_>>().join(" "), MESSAGE_LENGTH))
}
