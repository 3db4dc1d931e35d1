//! The one HTTP layer under every hosted board.
//!
//! A board implements [`Vendor`], makes one [`Http`] when it is opened, and sends [`Request`]s through it:
//!
//! ```text
//! let http = Http::new(MyVendor { secrets, token_env }, Options::new(Rate::new(180, MINUTE)).settings(api_url, rate_limit))?;
//! let page: Page = http.send(Request::get(url).about(card)).await?.json()?;
//! let rows = http.send(Request::read(Method::POST, url).json(&query)).await?;
//! let gone = http.send(Request::get(url).tolerate(StatusCode::NOT_FOUND)).await?.status == StatusCode::NOT_FOUND;
//! http.send(Request::write(Method::PATCH, url).about(card).json(&change)).await?;
//! let bytes = http.send(Request::download(url, limit)).await?.body;
//! ```
//!
//! Requests always name the vendor's real address. With `api_url` set, every request, download and redirect goes
//! there instead, with the same path and query, and the real host in `X-Forwarded-Host`.
//!
//! | What happened | A read | A write |
//! |---|---|---|
//! | No connection | tried three times, then `Passing` | `Passing` |
//! | Connection lost, or a gateway's 502, 504, 520 or 524 | tried three times, then `Passing` | `Unanswered` |
//! | Timeout | `Passing` | `Unanswered` |
//! | 408, 409, 425, 449, other 5xx | tried three times, then `Passing` | `Passing` |
//! | 429 | pauses the token; sent again if the wait is short, else `Wait` | the same |
//! | 401, a redirect | `Board` | `Board` |
//! | Other 4xx | `Permanent` | `Permanent` |
//!
//! [`Vendor::classify`] comes before this table and can overrule it. To react to one particular refusal, use
//! [`Http::try_send`] and look at the vendor's answer in the [`Failure`].

mod answer;
mod client;
mod limiter;
mod polls;
mod proxy;
mod rate;
mod request;
mod status;
mod transport;
mod vendor;

pub use answer::Answer;
pub(crate) use answer::unreadable_answer;
pub use client::{Http, Options};
pub use limiter::{Lane, Limiter, RateUse};
pub use polls::metered;
pub(crate) use polls::rest_for;
pub use proxy::proxy_exemptions;
pub use rate::Rate;
pub use request::{Request, Upload, join};
pub use reqwest::{Method, StatusCode};
pub use status::{StatusClass, classify_status};
pub use transport::Failure;
pub use vendor::{Credential, Pace, Vendor};

/// The start of every HTTP client in the product: TLS is set up, and no redirect can carry a key to another host.
pub fn client_builder() -> reqwest::ClientBuilder {
    // Fails only when a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    proxy::configure(reqwest::Client::builder())
        .user_agent(concat!("kanbridge/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}
