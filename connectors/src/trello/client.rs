//! Trello's addresses, credentials, errors and paging.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;

use super::{KEY_ENV, Settings, TOKEN_ENV, wire};
use crate::http::{Answer, Credential, Http, Method, Options, Pace, Rate, Request, StatusCode, Vendor, join};
use crate::{Attachment, Error, Result, SecretEnv, Secrets, Source};

const HOST: &str = "api.trello.com";
const TOKEN_RATE: Rate = Rate::new(100, Duration::from_secs(10));

/// The most that Trello gives of any listing. Without a `limit` it gives 50, and does not say that there is more.
pub(super) const PAGE: usize = 1000;

/// Comes back on the deliveries that our own writes cause.
pub(super) const IDENTIFIER_HEADER: &str = "x-trello-client-identifier";

const TOO_BIG: &str = "Trello finds the answer too big to send";
const NOT_ALLOWED: &str = "Trello answered 401: unauthorized permission requested; the token needs the scope \
                           read,write, and its member must be on the board and not as an observer";

pub(super) fn api<'a>(segments: impl IntoIterator<Item = &'a str>) -> Url {
    static ROOT: LazyLock<Url> = LazyLock::new(|| format!("https://{HOST}/1").parse().expect("a valid address"));
    join(&ROOT, segments)
}

pub(super) struct Login {
    secrets: Arc<dyn Secrets>,
    key_env: SecretEnv,
    token_env: SecretEnv,
}

#[derive(Default, Deserialize)]
struct Refusal {
    error: Option<String>,
    message: Option<String>,
}

impl Vendor for Login {
    fn name(&self) -> &'static str {
        "Trello"
    }

    fn owns(&self, host: &str) -> bool {
        host == HOST
    }

    fn credential(&self) -> Result<Credential> {
        let (key, token) = (self.secrets.get(&self.key_env)?, self.secrets.get(&self.token_env)?);
        let header =
            format!(r#"OAuth oauth_consumer_key="{}", oauth_token="{}""#, key.expose_secret(), token.expose_secret());
        Ok(Credential::new(&header, &token)?.hiding(&key))
    }

    fn judge(&self, answer: &Answer) -> Option<Error> {
        match answer.status {
            StatusCode::UNAUTHORIZED => {
                let words = self.explain(answer).or_else(|| answer.plain_text().map(str::to_owned))?;
                let (Self { key_env, token_env, .. }, words) = (self, words.trim_end_matches('.'));
                Some(if words.contains("permission") {
                    Error::permanent(NOT_ALLOWED)
                } else if words.contains("key") {
                    Error::board(format!("Trello answered 401: {words}; {} must hold the app's API key", key_env.0))
                } else {
                    Error::board(format!("Trello answered 401: {words}; put a new token in {}", token_env.0))
                })
            }
            // Waiting does not help here.
            StatusCode::TOO_MANY_REQUESTS => {
                let code = answer.json::<Refusal>().ok()?.error?;
                (code == "API_TOO_MANY_CARDS_REQUESTED").then(|| Error::permanent(TOO_BIG))
            }
            _ => None,
        }
    }

    fn explain(&self, answer: &Answer) -> Option<String> {
        let refusal: Refusal = answer.json().ok()?;
        refusal.message.or(refusal.error)
    }

    fn pace(&self, answer: &Answer) -> Pace {
        let number = |of: &str, what: &str| answer.header::<u32>(&format!("x-rate-limit-api-{of}-{what}"));
        let window = |of| number(of, "interval-ms").filter(|ms| *ms > 0).map(|ms| Duration::from_millis(ms.into()));
        let spent = |of| window(of).filter(|_| number(of, "remaining") == Some(0));
        // The limiter keeps within the token's limit by itself. The key's is shared with tokens that it cannot see.
        let refused = answer.status == StatusCode::TOO_MANY_REQUESTS;
        let rate = number("token", "max").filter(|max| *max > 0).zip(window("token"));
        Pace {
            pause: spent("key").or_else(|| spent("token").filter(|_| refused)),
            rate: rate.map(|(requests, window)| Rate::new(requests, window)),
        }
    }
}

pub(super) struct Client {
    pub http: Http<Login>,
    /// Differs from that of any other daemon on the board, whose writes are news to us.
    pub identifier: String,
    me: OnceCell<wire::Member>,
}

impl Client {
    pub fn new(settings: &Settings, secrets: Arc<dyn Secrets>) -> Result<Self> {
        let named = |name: &Option<SecretEnv>, default: &str| name.clone().unwrap_or_else(|| SecretEnv(default.into()));
        let (key_env, token_env) = (named(&settings.key_env, KEY_ENV), named(&settings.token_env, TOKEN_ENV));
        let options = Options { api_root: "/1", ..Options::new(TOKEN_RATE) };
        let options = options.settings(settings.api_url.as_ref(), settings.rate_limit);
        Ok(Self {
            http: Http::new(Login { secrets, key_env, token_env }, options)?,
            identifier: format!("kanbridge-{:016x}", fastrand::u64(..)),
            me: OnceCell::new(),
        })
    }

    pub async fn send(&self, request: Request) -> Result<Answer> {
        self.http.send(request).await
    }

    pub async fn get<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.send(request).await?.json()
    }

    /// `None` for an object that is deleted, or that the token may not see.
    pub async fn get_if_visible<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        match self.send(request.tolerate(StatusCode::NOT_FOUND)).await {
            Ok(answer) if answer.status == StatusCode::NOT_FOUND => Ok(None),
            Ok(answer) => answer.json().map(Some),
            Err(error) if error.message == NOT_ALLOWED => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The start of a write. Its parameters go in the body, since a long address is refused.
    pub fn change<'a>(&self, method: Method, path: impl IntoIterator<Item = &'a str>) -> Request {
        Request::write(method, api(path)).header(IDENTIFIER_HEADER, &self.identifier)
    }

    /// The token's member. It is asked for once, since `/members` has a much lower limit of its own.
    pub async fn me(&self) -> Result<&wire::Member> {
        let request = Request::get(api(["members", "me"])).query("fields", "id,username,fullName");
        self.me.get_or_try_init(|| self.get(request)).await
    }

    /// A request for the token itself or a part of it. No message shows the address.
    pub fn of_token(&self, part: Option<&str>) -> Result<Request> {
        let login = self.http.vendor();
        let token = login.secrets.get(&login.token_env)?;
        Ok(Request::get(api(["tokens", token.expose_secret()].into_iter().chain(part))))
    }

    /// Adds to `items`, newest first, those of the listing that are older, until a page is short or `enough` holds
    /// for its last item.
    pub async fn page_back<T: Paged>(
        &self,
        listing: &Request,
        items: &mut Vec<T>,
        enough: impl Fn(&T) -> bool,
    ) -> Result<()> {
        let mut size = PAGE;
        loop {
            let before = items.last().map(|last| last.id().to_owned());
            let request = listing.clone().query("limit", size);
            let page: Vec<T> = match self.get(before.iter().fold(request, |it, id| it.query("before", id))).await {
                Err(error) if error.message == TOO_BIG && size > 1 => {
                    size /= 2;
                    continue;
                }
                page => page?,
            };
            if before.is_some() && page.last().map(Paged::id) == before.as_deref() && page.len() >= size {
                return Err(Error::passing("Trello gave the same page twice"));
            }
            let done = page.len() < size || page.last().is_some_and(&enough);
            items.extend(page);
            if done {
                return Ok(());
            }
        }
    }

    pub async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Bytes> {
        let name = &attachment.name;
        let Source::Upload(path) = &attachment.source else {
            return Err(Error::permanent(format!("{name} is a link, and links are never fetched")));
        };
        let url = path.parse().map_err(|_| Error::permanent(format!("{name} is not a file that Trello holds")))?;
        let bytes = self.send(Request::download(url, limit)).await?.body;
        match attachment.size {
            Some(size) if size != bytes.len() as u64 => {
                Err(Error::passing(format!("Trello sent {} bytes for {name}, which has {size}", bytes.len())))
            }
            _ => Ok(bytes),
        }
    }
}

/// An item of a listing that is paged with `before`.
pub(super) trait Paged: DeserializeOwned {
    fn id(&self) -> &str;
}

impl Paged for wire::Action {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Paged for wire::Card {
    fn id(&self) -> &str {
        self.id.as_str()
    }
}
