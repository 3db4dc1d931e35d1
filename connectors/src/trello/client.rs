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
use crate::http::{Answer, Credential, Failure, Http, Method, Options, Pace, Rate, Request, StatusCode, Vendor, join};
use crate::{Attachment, Error, ErrorClass, Result, SecretEnv, Secrets, Source};

const HOST: &str = "api.trello.com";
const TOKEN_RATE: Rate = Rate::new(100, Duration::from_secs(10));

/// The most that Trello gives of any listing. Without a `limit` it gives 50, and does not say that there is more.
pub(super) const PAGE: usize = 1000;

/// Comes back on the deliveries that our own writes cause.
pub(super) const IDENTIFIER_HEADER: &str = "x-trello-client-identifier";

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
struct ErrorBody {
    error: Option<String>,
    message: Option<String>,
}

/// The refusals that need handling of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Refusal {
    /// The token is valid, but may not see or change this object.
    NotAllowed,
    BadKey,
    BadToken,
    AnswerTooBig,
    /// What was to be added is there already.
    AlreadyExists,
}

impl Login {
    /// Trello gives most refusals no code, so they are told apart by its wording.
    fn refusal(&self, answer: &Answer) -> Option<Refusal> {
        if !answer.status.is_client_error() {
            return None;
        }
        if answer.status == StatusCode::TOO_MANY_REQUESTS {
            let code = answer.json::<ErrorBody>().ok()?.error?;
            return (code == "API_TOO_MANY_CARDS_REQUESTED").then_some(Refusal::AnswerTooBig);
        }
        let explanation = self.explanation(answer)?;
        match answer.status {
            StatusCode::UNAUTHORIZED if explanation.contains("permission") => Some(Refusal::NotAllowed),
            StatusCode::UNAUTHORIZED if explanation.contains("key") => Some(Refusal::BadKey),
            StatusCode::UNAUTHORIZED => Some(Refusal::BadToken),
            _ if explanation.contains("already") => Some(Refusal::AlreadyExists),
            _ => None,
        }
    }
}

impl Vendor for Login {
    fn name(&self) -> &'static str {
        "Trello"
    }

    fn owns(&self, host: &str) -> bool {
        host == HOST
    }

    fn credential(&self) -> Result<Credential> {
        let key = self.secrets.get(&self.key_env)?;
        let token = self.secrets.get(&self.token_env)?;
        let header =
            format!(r#"OAuth oauth_consumer_key="{}", oauth_token="{}""#, key.expose_secret(), token.expose_secret());
        Ok(Credential::new(&header, &token)?.hiding(&key))
    }

    fn classify(&self, answer: &Answer) -> Option<Error> {
        let unauthorized = |remedy: String| {
            let explanation = self.explanation(answer).unwrap_or_default();
            Error::board(format!("Trello answered 401: {}; {remedy}", explanation.trim_end_matches('.')))
        };
        match self.refusal(answer)? {
            Refusal::NotAllowed => Some(Error::permanent(
                "Trello answered 401: unauthorized permission requested; the token needs the scope read,write, and \
                 its member must be on the board and not as an observer",
            )),
            Refusal::BadKey => Some(unauthorized(format!("{} must hold the app's API key", self.key_env.0))),
            Refusal::BadToken => Some(unauthorized(format!("put a new token in {}", self.token_env.0))),
            // Its status is 429, but waiting does not help.
            Refusal::AnswerTooBig => Some(Error::permanent("Trello finds the answer too big to send")),
            Refusal::AlreadyExists => None,
        }
    }

    fn explain(&self, answer: &Answer) -> Option<String> {
        let body: ErrorBody = answer.json().ok()?;
        body.message.or(body.error)
    }

    fn pace(&self, answer: &Answer) -> Pace {
        let number = |of: &str, what: &str| answer.header::<u32>(&format!("x-rate-limit-api-{of}-{what}"));
        let window = |of| number(of, "interval-ms").filter(|ms| *ms > 0).map(|ms| Duration::from_millis(ms.into()));
        let is_used_up = |of| number(of, "remaining") == Some(0);
        // The limiter keeps within the token's limit by itself. The key's is shared with tokens that it cannot see.
        let pause = if is_used_up("key") && window("key").is_some() {
            window("key")
        } else if is_used_up("token") && answer.status == StatusCode::TOO_MANY_REQUESTS {
            window("token")
        } else {
            None
        };
        let rate = number("token", "max").filter(|max| *max > 0).zip(window("token"));
        Pace { pause, rate: rate.map(|(requests, window)| Rate::new(requests, window)), cost: None }
    }
}

pub(super) struct Client {
    pub http: Http<Login>,
    /// Unique to this process, so that the writes of another daemon on the board are not taken for ours.
    pub identifier: String,
    me: OnceCell<wire::Member>,
}

impl Client {
    pub fn new(settings: &Settings, secrets: Arc<dyn Secrets>) -> Result<Self> {
        let named = |name: &Option<SecretEnv>, default: &str| name.clone().unwrap_or_else(|| SecretEnv(default.into()));
        let key_env = named(&settings.key_env, KEY_ENV);
        let token_env = named(&settings.token_env, TOKEN_ENV);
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

    /// Sends a write whose answer is of no interest.
    pub async fn execute(&self, request: Request) -> Result<()> {
        self.send(request).await?;
        Ok(())
    }

    /// Sends a write that adds something. It is no error if that is there already.
    pub async fn add_if_missing(&self, request: Request) -> Result<()> {
        let Err(failure) = self.http.try_send(request).await else { return Ok(()) };
        let exists = failure.error.class == ErrorClass::Permanent && self.is_refusal(&failure, Refusal::AlreadyExists);
        if exists { Ok(()) } else { Err(failure.error) }
    }

    /// `None` for an object that is deleted, or that the token may not see.
    pub async fn get_if_visible<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        match self.http.try_send(request.tolerate(StatusCode::NOT_FOUND)).await {
            Ok(answer) if answer.status == StatusCode::NOT_FOUND => Ok(None),
            Ok(answer) => answer.json().map(Some),
            Err(failure) if self.is_refusal(&failure, Refusal::NotAllowed) => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    fn is_refusal(&self, failure: &Failure, refusal: Refusal) -> bool {
        failure.answer.as_ref().is_some_and(|answer| self.http.vendor().refusal(answer) == Some(refusal))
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

    /// A request for the token itself or a part of it. The URL holds the token, but no message shows a URL.
    pub fn token_request(&self, part: Option<&str>) -> Result<Request> {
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
            let mut request = listing.clone().query("limit", size);
            if let Some(id) = &before {
                request = request.query("before", id);
            }
            let page: Vec<T> = match self.http.try_send(request).await {
                Err(failure) if size > 1 && self.is_refusal(&failure, Refusal::AnswerTooBig) => {
                    size /= 2;
                    continue;
                }
                answer => answer?.json()?,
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
