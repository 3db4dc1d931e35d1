//! Who may make a request: the token's holder, a browser that a link has signed in, or an agent about its own card.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use jiff::Timestamp;
use kanbridge_core::model::ids::{CardKey, RunKey};
use kanbridge_core::model::time::after;
use serde::Deserialize;
use url::{Host, Url};

use super::error::error_response;
use super::routes;
use crate::daemon::Operations;
use crate::daemon::tokens::{Claim, TokenSigner};
use crate::tools::mcp_host;

const LINK_LIFETIME: Duration = Duration::from_secs(15 * 60);
const SESSION_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const WRITE_HEADER: &str = "x-kanbridge-write";
const OPEN_TO_AGENTS: [&str; 3] = [mcp_host::PATH, routes::CARD_CONTENT, routes::CARD_COMMENTS];

/// In the extensions of a request that has an agent's token.
#[derive(Clone)]
pub struct OwnCard(pub CardKey);

pub struct Access {
    pub signer: TokenSigner,
    pub operations: Operations,
    pub address: SocketAddr,
    pub dashboard_url: Option<Url>,
    pub published_port: Option<u16>,
}

enum Caller {
    TokenHolder,
    Agent(RunKey),
    Browser { session_end: Timestamp },
}

#[derive(Debug, thiserror::Error)]
enum Denial {
    #[error(
        "the token is missing or wrong. It is in the state folder, or where `server.token_env` says. To sign a \
         browser in, open the link that `kanbridge link` prints"
    )]
    NoToken,
    #[error("this is not the daemon's host name; set `server.dashboard_url` to it")]
    UnknownHost,
    #[error("requests from other sites are refused")]
    CrossSite,
    #[error("this browser may only read; open the link that `kanbridge link` prints")]
    ReadOnly,
    #[error("an agent's token can only read its own card and comment on it")]
    NotForAgents,
}

impl Denial {
    fn status(&self) -> StatusCode {
        match self {
            Self::NoToken => StatusCode::UNAUTHORIZED,
            Self::UnknownHost | Self::CrossSite | Self::ReadOnly | Self::NotForAgents => StatusCode::FORBIDDEN,
        }
    }
}

impl Access {
    pub fn sign_in_link(&self) -> String {
        let base = match &self.dashboard_url {
            Some(url) => url.to_string(),
            None => format!("http://{}/", self.address_for_browsers()),
        };
        let pass = self.signer.issue(&Claim::SignIn(after(Timestamp::now(), LINK_LIFETIME)));
        format!("{base}sign-in?pass={pass}")
    }

    fn address_for_browsers(&self) -> SocketAddr {
        SocketAddr::new(super::reachable(self.address).ip(), self.published_port.unwrap_or(self.address.port()))
    }

    async fn admit(&self, request: &mut Request) -> Result<(), Denial> {
        let headers = request.headers();
        let caller = self.identify(headers).ok_or(Denial::NoToken)?;
        // Off loopback, a program with a token may know the daemon by any name, such as a container's.
        let may_use_any_host = !matches!(caller, Caller::Browser { .. }) && !self.address.ip().is_loopback();
        if !may_use_any_host && !self.is_our_host(headers) {
            return Err(Denial::UnknownHost);
        }
        if self.is_cross_site(request) {
            return Err(Denial::CrossSite);
        }
        match caller {
            Caller::TokenHolder => Ok(()),
            Caller::Browser { .. } if request.method().is_safe() => Ok(()),
            Caller::Browser { session_end } => self.check_write_key(headers, session_end),
            Caller::Agent(run) => self.admit_agent(run, request).await,
        }
    }

    /// A bearer token decides alone: a wrong one is not saved by a cookie.
    fn identify(&self, headers: &HeaderMap) -> Option<Caller> {
        let bearer = header_text(headers, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let Some(bearer) = bearer else {
            return Some(Caller::Browser { session_end: self.session_end(headers)? });
        };
        if self.signer.is_token(bearer) {
            return Some(Caller::TokenHolder);
        }
        match self.signer.claim(bearer)? {
            Claim::Run(run) => Some(Caller::Agent(run)),
            _ => None,
        }
    }

    fn session_end(&self, headers: &HeaderMap) -> Option<Timestamp> {
        let name = self.cookie_name();
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut ours = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name);
        ours.find_map(|cookie| match self.signer.claim(cookie.value())? {
            Claim::Session(end) => Some(end),
            _ => None,
        })
    }

    /// Browsers send a host's cookies to all its ports, so the name includes the port.
    fn cookie_name(&self) -> String {
        let public_port = self.dashboard_url.as_ref().and_then(Url::port_or_known_default);
        format!("kanbridge-{}", public_port.unwrap_or(self.address_for_browsers().port()))
    }

    /// Guards against DNS rebinding: any other domain may be one that a stranger's page has pointed at the daemon.
    fn is_our_host(&self, headers: &HeaderMap) -> bool {
        let Some(host) = header_text(headers, header::HOST) else { return true };
        let Ok(url) = Url::parse(&format!("http://{host}")) else { return false };
        let is_domain = matches!(url.host(), Some(Host::Domain(name)) if name != "localhost");
        !is_domain || self.dashboard_url.as_ref().is_some_and(|ours| ours.host() == url.host())
    }

    /// Following a link from another site does not count.
    fn is_cross_site(&self, request: &Request) -> bool {
        let headers = request.headers();
        if header_text(headers, header::ORIGIN).is_some_and(|origin| !self.is_our_origin(origin, headers)) {
            return true;
        }
        let is_from_elsewhere = matches!(header_text(headers, "sec-fetch-site"), Some("cross-site" | "same-site"));
        let follows_link = request.method().is_safe() && header_text(headers, "sec-fetch-dest") == Some("document");
        is_from_elsewhere && !follows_link
    }

    fn is_our_origin(&self, origin: &str, headers: &HeaderMap) -> bool {
        origin.split_once("://").map(|(_, host)| host) == header_text(headers, header::HOST)
            || self.dashboard_url.as_ref().is_some_and(|ours| ours.origin().ascii_serialization() == origin)
    }

    fn check_write_key(&self, headers: &HeaderMap, session_end: Timestamp) -> Result<(), Denial> {
        let claim = header_text(headers, WRITE_HEADER).and_then(|key| self.signer.claim(key));
        if claim == Some(Claim::Write(session_end)) { Ok(()) } else { Err(Denial::ReadOnly) }
    }

    async fn admit_agent(&self, run: RunKey, request: &mut Request) -> Result<(), Denial> {
        let Ok(Some(card)) = self.operations.card_of_run(run).await else { return Err(Denial::NoToken) };
        let route = request.extensions().get::<MatchedPath>();
        if !route.is_some_and(|route| OPEN_TO_AGENTS.contains(&route.as_str())) {
            return Err(Denial::NotForAgents);
        }
        request.extensions_mut().insert(OwnCard(card));
        Ok(())
    }
}

/// A value that is not ASCII reads as empty, so that the header still counts as present.
fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub async fn guard(State(access): State<Arc<Access>>, mut request: Request, next: Next) -> Response {
    let Err(denial) = access.admit(&mut request).await else { return next.run(request).await };
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    if header_text(request.headers(), header::ACCEPT).is_some_and(|accept| accept.contains("text/html")) {
        return (denial.status(), challenge, format!("kanbridge: {denial}.")).into_response();
    }
    (challenge, error_response(denial.status(), denial)).into_response()
}

#[derive(Deserialize)]
pub struct SignIn {
    #[serde(default)]
    pass: String,
}

/// The write key goes in the fragment. The page keeps it in local storage, which no other port or site can read.
pub async fn sign_in(State(access): State<Arc<Access>>, Query(SignIn { pass }): Query<SignIn>) -> Response {
    if !matches!(access.signer.claim(&pass), Some(Claim::SignIn(_))) {
        return (StatusCode::UNAUTHORIZED, "This link has expired. `kanbridge link` prints a new one.").into_response();
    }
    let session_end = after(Timestamp::now(), SESSION_LIFETIME);
    let cookie = Cookie::build((access.cookie_name(), access.signer.issue(&Claim::Session(session_end))))
        .path("/")
        .max_age(cookie::time::Duration::ZERO + SESSION_LIFETIME)
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(access.dashboard_url.as_ref().is_some_and(|url| url.scheme() == "https"));
    let write_key = access.signer.issue(&Claim::Write(session_end));
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&format!("/#write={write_key}"))).into_response()
}
