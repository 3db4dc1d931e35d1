//! Requests and replies as plain data.

use axum::body::Body;
use axum::extract::{FromRequest, Multipart};
pub use axum::http::{HeaderMap, Method};
use bytes::Bytes;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// As sent, still percent-encoded.
    pub path: String,
    /// Decoded, in order, repeats kept.
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The parts of a `multipart/form-data` body.
    pub parts: Vec<Part>,
    /// The length of the path and query as sent.
    pub target_len: usize,
    /// The rate limit, and how many requests are left of it after this one, for the vendor's headers.
    pub allowance: Option<(super::RateLimit, usize)>,
    /// Whether the address from [`Service::probe`](super::Service::probe) answered a `HEAD` with 200.
    pub probed: bool,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub file_name: Option<String>,
    pub content_type: Option<String>,
    pub bytes: Bytes,
}

impl Request {
    pub(super) async fn receive(request: axum::extract::Request) -> Option<Self> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.ok()?;
        let mut parts = Vec::new();
        let again = axum::extract::Request::from_parts(head.clone(), Body::from(body.clone()));
        if let Ok(mut multipart) = Multipart::from_request(again, &()).await {
            while let Ok(Some(field)) = multipart.next_field().await {
                parts.push(Part {
                    name: field.name().unwrap_or_default().to_owned(),
                    file_name: field.file_name().map(str::to_owned),
                    content_type: field.content_type().map(str::to_owned),
                    bytes: field.bytes().await.ok()?,
                });
            }
        }
        Some(Self {
            method: head.method,
            path: head.uri.path().to_owned(),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            target_len: head.uri.to_string().len(),
            headers: head.headers,
            body,
            parts,
            allowance: None,
            probed: false,
        })
    }

    /// For routing: `match (request.method.as_str(), request.segments().as_slice())`.
    pub fn segments(&self) -> Vec<&str> {
        self.path.split('/').skip(1).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The first query parameter of this name.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn part(&self, name: &str) -> Option<&Part> {
        self.parts.iter().find(|part| part.name == name)
    }

    /// The body, if it is JSON and is declared to be.
    pub fn json(&self) -> Option<Value> {
        self.header("content-type").filter(|kind| kind.starts_with("application/json"))?;
        serde_json::from_slice(&self.body).ok()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn bytes(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.header("content-type", content_type)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::bytes(status, "application/json; charset=utf-8", body.to_string())
    }

    pub fn text(status: u16, body: &str) -> Self {
        Self::bytes(status, "text/plain; charset=utf-8", body.to_owned())
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub(super) fn into_response(self) -> axum::response::Response {
        let start = axum::response::Response::builder().status(self.status);
        let response = self.headers.into_iter().fold(start, |response, (name, value)| response.header(name, value));
        response.body(Body::from(self.body)).expect("a valid status and headers")
    }
}
