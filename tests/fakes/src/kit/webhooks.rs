//! Webhook deliveries, as unreliable as a test wants them.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};

use super::{PATIENCE, lock};

/// One signed `POST` from the vendor.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub url: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deliveries {
    /// Each is sent once, at once.
    #[default]
    Prompt,
    /// Each is sent three times, side by side.
    Repeated,
    /// None is sent: see [`Control::withheld`](super::Control::withheld).
    Withheld,
}

impl Delivery {
    /// A JSON delivery with these headers besides its content type.
    pub fn new(url: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Self {
        let header = |(name, value): &(&str, &str)| {
            (
                HeaderName::try_from(*name).expect("a header name"),
                HeaderValue::try_from(*value).expect("a header value"),
            )
        };
        let headers = [("content-type", "application/json")].iter().chain(headers).map(header).collect();
        Self { url: url.to_owned(), headers, body: body.into() }
    }

    /// Its headers, as the vendor would send them with this other body.
    pub fn signed_anew(&self, secret: &str, body: &str) -> HeaderMap {
        let own = String::from_utf8_lossy(&self.body);
        let forms = [&*own, body].map(|body| [sign(secret, body), sign_with_address(secret, body, &self.url)]);
        let mut headers = self.headers.clone();
        for value in headers.values_mut() {
            let text =
                value.to_str().expect("ASCII").replace(&forms[0][0], &forms[1][0]).replace(&forms[0][1], &forms[1][1]);
            *value = text.parse().expect("a header value");
        }
        headers
    }

    /// Gives the status, or `None` if nobody answered.
    pub async fn send(&self) -> Option<u16> {
        let request = loopback(Method::POST, &self.url)?.headers(self.headers.clone()).body(self.body.clone());
        Some(request.send().await.ok()?.status().as_u16())
    }
}

/// The HMAC-SHA256 of a body, in lower-case hex.
pub(crate) fn sign(secret: &str, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).expect("any key");
    hex::encode(mac.chain_update(body).finalize().into_bytes())
}

/// Trello's way: the HMAC-SHA1 of the body and the address, in base64.
pub fn sign_with_address(secret: &str, body: &str, url: &str) -> String {
    let mac = Hmac::<sha1::Sha1>::new_from_slice(secret.as_bytes()).expect("any key");
    BASE64.encode(mac.chain_update(body).chain_update(url).finalize().into_bytes())
}

pub(super) async fn answers_head(url: &str) -> bool {
    let Some(request) = loopback(Method::HEAD, url) else { return false };
    request.send().await.is_ok_and(|response| response.status() == 200)
}

/// Any other address counts as unreachable: no test calls out.
fn loopback(method: Method, url: &str) -> Option<reqwest::RequestBuilder> {
    let url = url::Url::parse(url).ok().filter(|url| url.scheme() == "http" && url.host_str() == Some("127.0.0.1"))?;
    Some(loopback_client().request(method, url))
}

pub(crate) fn loopback_client() -> reqwest::Client {
    // Fails only when a provider is installed already.
    #[expect(deprecated, reason = "the client needs a provider, though it never uses TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    // Without roots of its own, each client would first read the system's.
    builder.tls_certs_only([]).timeout(PATIENCE).build().expect("an HTTP client")
}

#[derive(Clone)]
pub(super) struct Outbox {
    runtime: tokio::runtime::Handle,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    mode: Deliveries,
    withheld: Vec<Delivery>,
    statuses: Vec<Option<u16>>,
}

impl Outbox {
    pub fn new(runtime: tokio::runtime::Handle) -> Self {
        Self { runtime, state: Arc::default() }
    }

    pub fn set(&self, mode: Deliveries) {
        lock(&self.state).mode = mode;
    }

    pub fn take(&self) -> Vec<Delivery> {
        std::mem::take(&mut lock(&self.state).withheld)
    }

    pub fn statuses(&self) -> Vec<Option<u16>> {
        lock(&self.state).statuses.clone()
    }

    pub fn post(&self, delivery: Delivery) {
        let mode = lock(&self.state).mode;
        let times = match mode {
            Deliveries::Prompt => 1,
            Deliveries::Repeated => 3,
            Deliveries::Withheld => return lock(&self.state).withheld.push(delivery),
        };
        for _ in 0..times {
            let (delivery, state) = (delivery.clone(), self.state.clone());
            self.runtime.spawn(async move {
                let status = delivery.send().await;
                lock(&state).statuses.push(status);
            });
        }
    }
}
