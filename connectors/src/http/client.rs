//! What a board sends its requests through.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::transport::{Sending, Transport};
use super::{Answer, Rate, RateUse, Request, Vendor};
use crate::{Error, Result};

pub struct Options {
    /// The vendor's documented limit.
    pub default_rate: Rate,
    /// The `rate_limit` key.
    pub rate_limit: Option<Rate>,
    /// The `api_url` key.
    pub api_url: Option<Url>,
    /// How the vendor's API paths start, such as `/v1`. `api_url` may be written with or without it.
    pub api_root: &'static str,
    /// `api_url` is the vendor's real address, so a redirect to file storage elsewhere is not turned back to it.
    pub self_hosted: bool,
    /// JSON is sent in ASCII, for a server that garbles other characters.
    pub escapes_json: bool,
    /// For one call, from connecting to the last byte. Files get at least five minutes.
    pub timeout: Duration,
    /// Sent along with the credentials, such as an API version.
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Options {
    pub fn new(default_rate: Rate) -> Self {
        let timeout = Duration::from_secs(40);
        Self {
            default_rate,
            rate_limit: None,
            api_url: None,
            api_root: "",
            self_hosted: false,
            escapes_json: false,
            timeout,
            headers: Vec::new(),
        }
    }

    pub fn settings(self, api_url: Option<&Url>, rate_limit: Option<Rate>) -> Self {
        Self { api_url: api_url.cloned(), rate_limit, ..self }
    }
}

pub struct Http<V> {
    vendor: Arc<V>,
    transport: Transport,
}

impl<V: Vendor> Http<V> {
    /// Does no I/O and reads no secret.
    pub fn new(vendor: V, options: Options) -> Result<Self> {
        if options.api_url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err(Error::board("api_url must start with http:// or https://"));
        }
        let vendor = Arc::new(vendor);
        Ok(Self { transport: Transport::new(vendor.clone(), options), vendor })
    }

    pub fn vendor(&self) -> &V {
        &self.vendor
    }

    pub fn rate_use(&self) -> Option<RateUse> {
        self.transport.rate_use()
    }

    pub fn account(&self) -> Result<String> {
        Ok(format!("{} {}", self.vendor.name(), self.vendor.account()?))
    }

    /// Returns an answer whose status is a success or is tolerated by the request.
    pub async fn send(&self, request: Request) -> Result<Answer> {
        Ok(self.try_send(request).await?)
    }

    /// Like [`Http::send`], but a refusal comes with the vendor's answer.
    pub fn try_send(&self, request: Request) -> Sending<'_> {
        self.transport.send(request)
    }
}
