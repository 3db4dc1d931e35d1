//! Sends a request within the rate limit, with the credentials, and classifies whatever goes wrong.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use reqwest::header::AUTHORIZATION;
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::limiter::{LONGEST_PAUSE, SHORT_WAIT};
use super::request::{Purpose, TRANSFER_TIMEOUT};
use super::{
    Answer, Credential, Lane, Limiter, Options, RateUse, Request, StatusClass, Vendor, classify_status, client_builder,
};
use crate::cache::{Cache, lock};
use crate::hosted::cut_utf16;
use crate::tasks::blocking;
use crate::{CardId, Error, ErrorClass, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait after a 429 that names none.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);
const REDIRECTS: usize = 5;
/// The most of a refusal's body that is read, whatever the request's own limit.
const REFUSAL_LIMIT: u64 = 1 << 20;
const MESSAGE_LENGTH: usize = 600;

/// The box keeps a large future out of every caller's, which the compiler would otherwise go through for each.
pub type Sending<'a> = BoxFuture<'a, Result<Answer, Failure>>;

pub struct Transport {
    vendor: Arc<dyn Vendor>,
    options: Options,
    /// Built at the first request, since building reads the system's certificates.
    client: OnceCell<reqwest::Client>,
    /// Held while a program is asked for a credential, so that requests reach the limiter in the order in which they were made.
    loading_credential: tokio::sync::Mutex<()>,
    /// The limiter, with the account that it belongs to.
    limiter: Mutex<Option<(String, Arc<Limiter>)>>,
    /// The cards that an earlier request was about.
    known_cards: Cache<CardId, ()>,
}

/// A request that failed.
pub struct Failure {
    pub error: Error,
    /// The vendor's answer, if one came. It may hold secrets, so it is for decisions and never for messages.
    pub answer: Option<Box<Answer>>,
    can_retry: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, answer: None, can_retry: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Transport {
    pub fn new(vendor: Arc<dyn Vendor>, options: Options) -> Self {
        Self {
            vendor,
            options,
            client: OnceCell::new(),
            loading_credential: tokio::sync::Mutex::default(),
            limiter: Mutex::new(None),
            known_cards: Cache::default(),
        }
    }

    pub fn rate_use(&self) -> Option<RateUse> {
        lock(&self.limiter).as_ref().map(|(_, limiter)| limiter.rate_use())
    }

    pub fn send(&self, request: Request) -> Sending<'_> {
        Box::pin(self.follow_redirects(request))
    }

    async fn follow_redirects(&self, mut request: Request) -> Result<Answer, Failure> {
        if self.options.escapes_json {
            request.escape_json();
        }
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
        Err(Error::permanent(format!("{}'s redirects do not lead to the file", self.vendor.name())).into())
    }

    async fn send_with_retries(&self, request: &Request) -> Result<Answer, Failure> {
        let lane = self.choose_lane(request);
        let client = self.client().await?;
        let credential = if request.anonymous { None } else { Some(self.load_credential().await?) };
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
        let mut delays = delays.with_max_times(2).build();
        loop {
            let failure = match self.send_once(client, request, credential.as_ref(), lane).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            let next_delay = if failure.can_retry { delays.next() } else { None };
            let Some(mut delay) = next_delay else {
                return Err(Failure { error: safe_to_show(failure.error, credential.as_ref()), ..failure });
            };
            if let ErrorClass::Wait(wait) = failure.error.class {
                delay = delay.max(wait);
            }
            tokio::time::sleep(delay).await;
        }
    }

    fn choose_lane(&self, request: &Request) -> Lane {
        let mut is_follow_up = false;
        if let Some(card) = &request.card {
            is_follow_up = self.known_cards.contains(card);
            self.known_cards.insert(card.clone(), ());
        }
        match request.purpose {
            Purpose::Write => Lane::Write,
            _ if is_follow_up => Lane::FollowUp,
            _ => Lane::Read,
        }
    }

    async fn load_credential(&self) -> Result<Credential> {
        if !self.vendor.may_ask_a_program() {
            return self.vendor.credential();
        }
        let _in_order = self.loading_credential.lock().await;
        let vendor = self.vendor.clone();
        blocking(move || vendor.credential()).await
    }

    async fn send_once(
        &self,
        client: &reqwest::Client,
        request: &Request,
        credential: Option<&Credential>,
        lane: Lane,
    ) -> Result<Answer, Failure> {
        let builder = self.build(client, request, credential)?;
        let limiter = credential.map(|credential| self.limiter(credential));
        if let Some(limiter) = &limiter {
            for _ in 0..request.points {
                limiter.acquire(lane).await.map_err(|wait| self.rate_limited(wait))?;
            }
        }
        let answer = self.exchange(request, builder).await?;
        tracing::trace!(vendor = self.vendor.name(), method = %request.method, status = answer.status.as_u16(), "call");

        let pace = self.vendor.pace(&answer);
        // A user's file may look like one of the vendor's errors.
        let is_file = request.purpose == Purpose::Download && answer.status.is_success();
        let error = if is_file { None } else { self.vendor.classify(&answer) };
        let error = error.or_else(|| self.error_for_status(request, &answer, pace.pause));
        let wait = match error.as_ref().map(|error| error.class) {
            Some(ErrorClass::Wait(wait)) => Some(wait),
            Some(_) => answer.retry_after(),
            None => None,
        };
        if let Some(limiter) = &limiter {
            if let Some(rate) = pace.rate
                && self.options.rate_limit.is_none()
            {
                limiter.set_rate(rate);
            }
            limiter.charge_poll(pace.cost.unwrap_or_default().max(request.points.into()));
            if let Some(pause) = wait.or(pace.pause) {
                limiter.pause(pause);
            }
        }
        let Some(mut error) = error else { return Ok(answer) };
        if let ErrorClass::Wait(wait) = error.class {
            error.class = ErrorClass::Wait(wait.min(LONGEST_PAUSE));
        }
        let can_retry = match error.class {
            ErrorClass::Wait(wait) => wait <= SHORT_WAIT,
            ErrorClass::Passing => request.purpose != Purpose::Write,
            _ => false,
        };
        Err(Failure { error, answer: Some(Box::new(answer)), can_retry })
    }

    fn build(
        &self,
        client: &reqwest::Client,
        request: &Request,
        credential: Option<&Credential>,
    ) -> Result<reqwest::RequestBuilder> {
        let name = self.vendor.name();
        let host = request.url.host_str().unwrap_or_default();
        let api_url = self.options.api_url.as_ref();
        let at_api_url = api_url.is_some_and(|api_url| api_url.origin() == request.url.origin());
        if credential.is_some() && !at_api_url && !self.vendor.owns(host) {
            return Err(Error::permanent(format!("{host} is not one of {name}'s hosts, so nothing was sent there")));
        }
        let public = request.url.scheme() == "https" && matches!(request.url.host(), Some(Host::Domain(_)));

        let method = request.method.clone();
        let mut builder = match api_url {
            Some(_) if at_api_url => client.request(method, request.url.clone()),
            Some(api_url) if !self.options.self_hosted => {
                let mut url = api_url.clone();
                let prefix = api_url.path().trim_end_matches('/');
                let prefix = prefix.strip_suffix(self.options.api_root).unwrap_or(prefix);
                url.set_path(&format!("{prefix}{}", request.url.path()));
                url.set_query(request.url.query());
                client.request(method, url).header("x-forwarded-host", host)
            }
            _ if public => client.request(method, request.url.clone()),
            _ => return Err(Error::permanent(format!("{name} named an address that is not an HTTPS host name"))),
        };
        if let Some(credential) = credential {
            builder = builder.header(AUTHORIZATION, credential.header.clone());
            for (name, value) in &self.options.headers {
                builder = builder.header(*name, *value);
            }
        }
        let timeout = self.options.timeout;
        request.fill(builder.timeout(if request.transfer { timeout.max(TRANSFER_TIMEOUT) } else { timeout }))
    }

    async fn client(&self) -> Result<&reqwest::Client> {
        let needs_tls = self.options.api_url.as_ref().is_none_or(|url| url.scheme() != "http");
        self.client.get_or_try_init(|| blocking(move || build_client(needs_tls))).await
    }

    fn limiter(&self, credential: &Credential) -> Arc<Limiter> {
        let mut current = lock(&self.limiter);
        if let Some((account, limiter)) = &*current
            && *account == credential.account
        {
            return limiter.clone();
        }
        let server = self.options.api_url.as_ref().map_or(self.vendor.name(), Url::as_str);
        let rate = self.options.rate_limit.unwrap_or(self.options.default_rate);
        let limiter = Limiter::shared(&format!("{server} {}", credential.account), rate);
        *current = Some((credential.account.clone(), limiter.clone()));
        limiter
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
        let is_write = request.purpose == Purpose::Write;
        let error = error.without_url();
        let (class, what) = if error.is_builder() {
            (ErrorClass::Permanent, "cannot be sent this request")
        } else if error.is_connect() {
            (ErrorClass::Passing, "cannot be reached")
        } else if is_write {
            (ErrorClass::Unanswered, "did not answer")
        } else {
            (ErrorClass::Passing, "did not answer")
        };
        Failure {
            error: Error::new(class, format!("{name} {what}: {}", root_cause(&error))),
            answer: None,
            can_retry: !is_write && class == ErrorClass::Passing && !error.is_timeout(),
        }
    }

    fn error_for_status(&self, request: &Request, answer: &Answer, pause: Option<Duration>) -> Option<Error> {
        if request.tolerated.contains(&answer.status) {
            return None;
        }
        let status = answer.status.as_u16();
        let (class, remedy) = match classify_status(status) {
            StatusClass::Success => return None,
            StatusClass::Redirect if request.purpose == Purpose::Download => return None,
            StatusClass::Redirect => (ErrorClass::Board, "; redirects are not followed, so check url and api_url"),
            StatusClass::RateLimited => {
                return Some(self.rate_limited(answer.retry_after().or(pause).unwrap_or(DEFAULT_WAIT)));
            }
            StatusClass::GatewayGaveUp if request.purpose == Purpose::Write => (ErrorClass::Unanswered, ""),
            StatusClass::GatewayGaveUp | StatusClass::ServerFailed | StatusClass::Conflict => (ErrorClass::Passing, ""),
            StatusClass::Unauthorized if !request.anonymous => {
                (ErrorClass::Board, "; check that the token is right and has not expired")
            }
            StatusClass::Unauthorized | StatusClass::PaymentRequired | StatusClass::Refused => {
                (ErrorClass::Permanent, "")
            }
        };
        let explanation = self.vendor.explanation(answer);
        let explanation = explanation.map(|text| format!(": {}", text.trim_end_matches('.'))).unwrap_or_default();
        Some(Error::new(class, format!("{} answered {status}{explanation}{remedy}", self.vendor.name())))
    }

    fn rate_limited(&self, wait: Duration) -> Error {
        let seconds = wait.min(LONGEST_PAUSE).as_secs_f64().ceil();
        Error::new(
            ErrorClass::Wait(wait),
            format!("{}'s rate limit is reached; waiting {seconds}s", self.vendor.name()),
        )
    }
}

fn build_client(needs_tls: bool) -> Result<reqwest::Client> {
    let mut builder = client_builder().connect_timeout(CONNECT_TIMEOUT).retry(reqwest::retry::never());
    if !needs_tls {
        // This lets a system without certificates work.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        Error::board(format!("HTTPS cannot be set up ({}); are CA certificates installed?", root_cause(&error)))
    })
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Makes the message one short line, without secrets and without the query of any URL, which may hold a signature.
fn safe_to_show(error: Error, credential: Option<&Credential>) -> Error {
    let message = match credential {
        Some(credential) => credential.redact(error.message),
        None => error.message,
    };
    let words = message.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let words = words.map(|word| match word.split_once('?') {
        Some((url, _query)) if url.contains('/') => url,
        _ => word,
    });
    Error::new(error.class, cut_utf16(&words.collect::<Vec<_>>().join(" "), MESSAGE_LENGTH))
}
