//! What the HTTP layer asks of each kind of board.

use std::time::Duration;

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{Answer, Rate};
use crate::{Error, Result};

pub trait Vendor: Send + Sync + 'static {
    /// As messages spell it, such as `Notion`.
    fn name(&self) -> &'static str;

    /// Whether credentials may go to this host. A request for any other must be anonymous.
    fn owns(&self, host: &str) -> bool;

    /// Called for every request, so that a rotated secret is picked up.
    fn credential(&self) -> Result<Credential>;

    /// Whether [`Vendor::credential`] may wait for another program, and so needs a thread of its own.
    fn may_ask_a_program(&self) -> bool {
        false
    }

    /// The same for all boards that share a token, and known before any request.
    fn account(&self) -> Result<String> {
        Ok(self.credential()?.account)
    }

    /// Recognises an error that the status alone does not show, or shows wrongly. `None` lets the status decide.
    /// `Wait` pauses all requests with the token, and promises that nothing was written. It is called for every
    /// answer other than a downloaded file.
    fn classify(&self, _answer: &Answer) -> Option<Error> {
        None
    }

    /// Extracts the vendor's message from the body of a refusal.
    fn explain(&self, _answer: &Answer) -> Option<String> {
        None
    }

    /// The result of [`Vendor::explain`], or else a plain-text body.
    fn explanation(&self, answer: &Answer) -> Option<String> {
        self.explain(answer).or_else(|| answer.plain_text().map(str::to_owned))
    }

    /// What the vendor's own headers say of the limit, on any status. `Retry-After` is read without this.
    fn pace(&self, _answer: &Answer) -> Pace {
        Pace::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    /// Send nothing for this long. It is also the wait after a 429 without `Retry-After`.
    pub pause: Option<Duration>,
    /// The limit that applies to this token. Ignored when `rate_limit` is set.
    pub rate: Option<Rate>,
    /// For how many requests this one counts, where the vendor has a second limit of which it has used more.
    pub cost: Option<f64>,
}

/// An `Authorization` header, and the secrets to keep out of messages.
pub struct Credential {
    pub(super) header: HeaderValue,
    /// Identifies the account whose rate limit a request counts against.
    pub(crate) account: String,
    secrets: Vec<SecretString>,
}

impl Credential {
    /// `header` is the whole value, such as `Bearer …`. Boards with the same `token` share a limiter.
    pub fn new(header: &str, token: &SecretString) -> Result<Self> {
        let mut value = match HeaderValue::from_str(header) {
            Ok(value) if header.is_ascii() => value,
            _ => return Err(Error::board("the token holds a line break or another stray character; copy it again")),
        };
        value.set_sensitive(true);
        let last_word = header.rsplit(' ').next().unwrap_or(header);
        Ok(Self { header: value, account: Self::account_of(token), secrets: vec![last_word.into(), token.clone()] })
    }

    pub fn account_of(token: &SecretString) -> String {
        hex::encode(Sha256::digest(token.expose_secret()))
    }

    /// Keeps a further secret out of messages, such as an API key.
    pub fn hiding(mut self, secret: &SecretString) -> Self {
        self.secrets.push(secret.clone());
        self
    }

    pub(super) fn redact(&self, text: String) -> String {
        let secrets = self.secrets.iter().map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty());
        secrets.fold(text, |text, secret| text.replace(secret, "[secret]"))
    }
}
