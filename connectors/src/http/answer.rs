//! A response, read whole.

use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| unreadable_answer(self.status, &error))
    }

    /// A header as text or as a number.
    pub fn header<T: FromStr>(&self, name: &str) -> Option<T> {
        self.headers.get(name)?.to_str().ok()?.trim().parse().ok()
    }

    /// The vendor's clock, to the second.
    pub fn date(&self) -> Option<Timestamp> {
        self.time("date")
    }

    /// `Retry-After`, given in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Some(seconds) = self.header::<f64>("retry-after") {
            return Duration::try_from_secs_f64(seconds).ok();
        }
        let wait = self.time("retry-after")?.duration_since(self.date().unwrap_or_else(Timestamp::now));
        Some(wait.try_into().unwrap_or_default())
    }

    fn time(&self, name: &str) -> Option<Timestamp> {
        DateTimeParser::new().parse_timestamp(self.headers.get(name)?.as_bytes()).ok()
    }

    /// The body, unless it is a web page.
    pub fn plain_text(&self) -> Option<&str> {
        let html = self.header::<String>("content-type").is_some_and(|kind| kind.contains("html"));
        let text = std::str::from_utf8(&self.body).ok()?.trim();
        (!html && !text.is_empty() && !text.starts_with('<')).then_some(text)
    }
}

/// It is temporary, since a proxy's error page is the usual cause and a write may have landed all the same.
pub fn unreadable_answer(status: StatusCode, error: &serde_json::Error) -> Error {
    // serde quotes the value that it did not expect, which may be long or private.
    let cause = error.to_string();
    let cause = cause.split('"').next().unwrap_or_default().trim_end();
    Error::passing(format!("the board's answer (HTTP {}) cannot be read: {cause}", status.as_u16()))
}
