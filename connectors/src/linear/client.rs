//! GraphQL and files over the shared HTTP layer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;
use url::Url;

use super::auth::{Auth, Login};
use super::wire::{Data, Failures, Outcome, Page, Paged, UploadSlot};
use crate::hosted::content_type;
use crate::http::{Answer, Credential, Http, Method, Options, Pace, Rate, Request, StatusCode, Vendor};
use crate::{Attachment, CardId, Error, ErrorClass, Result, Secrets, Source};

const API_HOST: &str = "api.linear.app";
const UPLOADS_HOST: &str = "uploads.linear.app";

const HOUR: Duration = Duration::from_secs(3600);
/// The most complexity that one query may cost.
const DEAREST_QUERY: u32 = 10_000;
/// The wait after a refusal that names none. The limits refill continuously, and the `Reset` headers name the time
/// at which they are full again, which is far too long.
const BACK_OFF: Duration = Duration::from_secs(15);
/// Ends a walk over pages that would never end by itself.
const MOST_PAGES: usize = 2000;

pub fn endpoint(path: &str) -> Result<Url> {
    Url::parse(&format!("https://{API_HOST}/{path}")).map_err(|error| Error::permanent(error.to_string()))
}

pub struct Api(Auth);

impl Vendor for Api {
    fn name(&self) -> &'static str {
        "Linear"
    }

    fn owns(&self, host: &str) -> bool {
        host == API_HOST || host == UPLOADS_HOST
    }

    fn credential(&self) -> Result<Credential> {
        self.0.credential()
    }

    fn account(&self) -> Result<String> {
        self.0.account()
    }

    /// Errors come on any status, also beside partial data.
    fn judge(&self, answer: &Answer) -> Option<Error> {
        let failures = answer.json::<Failures>().ok()?.errors?;
        if failures.iter().any(|failure| failure.is("ratelimited", "RATELIMITED")) {
            let wait = answer.retry_after().unwrap_or(BACK_OFF);
            return Some(Error::new(ErrorClass::Wait(wait), "Linear's rate limit is reached; waiting"));
        }
        let failure = failures.iter().find(|failure| !failure.is_not_found())?;
        let (class, remedy) = match failure.extensions.kind.as_str() {
            _ if failure.is("authentication error", "AUTHENTICATION_ERROR") => {
                (ErrorClass::Board, "; check that the key is right and has not been revoked")
            }
            _ if answer.status.is_server_error() || matches!(answer.status.as_u16(), 401 | 429) => return None,
            _ if failure.is("forbidden", "FORBIDDEN") => {
                (ErrorClass::Permanent, "; check the permissions and teams of the key or app")
            }
            "invalid input" | "user error" | "graphql error" | "feature not accessible" | "usage limit exceeded" => {
                (ErrorClass::Permanent, "")
            }
            "" if answer.status.is_client_error() || failure.extensions.code.contains("INPUT") => {
                (ErrorClass::Permanent, "")
            }
            _ => (ErrorClass::Passing, ""),
        };
        Some(Error::new(class, format!("Linear answered: {}{remedy}", failure.words())))
    }

    fn explain(&self, answer: &Answer) -> Option<String> {
        let Failures { errors, error_description } = answer.json().ok()?;
        error_description.or_else(|| Some(errors?.first()?.words().to_owned()))
    }

    fn pace(&self, answer: &Answer) -> Pace {
        let limit = |of: &str| answer.header::<u32>(&format!("x-ratelimit-{of}-limit")).filter(|limit| *limit > 0);
        // A user's other keys draw on the same limits, so these can run out however slowly we go.
        let time_to_refill = |of: &str, needed: u32| {
            let limit = limit(of)?;
            let lacking = needed.min(limit).checked_sub(answer.header(&format!("x-ratelimit-{of}-remaining"))?)?;
            Some(HOUR * lacking / limit).filter(|time| !time.is_zero())
        };
        Pace {
            pause: time_to_refill("requests", 1).max(time_to_refill("complexity", DEAREST_QUERY)),
            rate: limit("requests").map(|limit| Rate::new(limit, HOUR)),
        }
    }
}

pub struct Client {
    pub http: Http<Api>,
    api_url: Option<Url>,
}

/// One GraphQL operation. Whatever a person or an agent wrote travels in `variables`, never in `text`.
#[derive(Clone)]
pub struct Call<'a> {
    text: &'static str,
    variables: Value,
    card: Option<&'a CardId>,
}

impl<'a> Call<'a> {
    pub fn new(text: &'static str, variables: Value) -> Self {
        Self { text, variables, card: None }
    }

    pub fn about(self, card: &'a CardId) -> Self {
        Self { card: Some(card), ..self }
    }
}

impl Client {
    pub fn new(login: Login, secrets: Arc<dyn Secrets>, api_url: Option<&Url>, limit: Option<Rate>) -> Result<Self> {
        let auth = Auth::new(login, secrets);
        let options = Options::new(Rate::new(if auth.is_app() { 5000 } else { 2500 }, HOUR));
        let options = Options { api_root: "/graphql", ..options }.settings(api_url, limit);
        Ok(Self { http: Http::new(Api(auth), options)?, api_url: api_url.cloned() })
    }

    /// A request that was refused for its token changed nothing, so even a write is sent again with a new one.
    async fn send(&self, request: Request) -> Result<Answer> {
        let auth = &self.http.vendor().0;
        auth.renew(&self.http, None).await?;
        let sent = Instant::now();
        match self.http.send(request.clone()).await {
            Err(error) if error.class == ErrorClass::Board && auth.is_app() => {
                auth.renew(&self.http, Some(sent)).await?;
                self.http.send(request).await
            }
            outcome => outcome,
        }
    }

    /// The data, or Linear's words for an entity that does not exist or cannot be seen.
    async fn run<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Result<T, String>> {
        let start = if call.text.starts_with("mutation") { Request::write } else { Request::read };
        let mut request = start(Method::POST, endpoint("graphql")?)
            .tolerate(StatusCode::BAD_REQUEST)
            .json(&json!({ "query": call.text, "variables": call.variables }));
        if let Some(card) = call.card {
            request = request.about(card);
        }
        let answer = self.send(request).await?;
        // Every other error has been judged.
        match answer.json::<Failures>()?.errors.iter().flatten().next() {
            Some(failure) => Ok(Err(failure.words().to_owned())),
            None => Ok(Ok(answer.json::<Data<T>>()?.data)),
        }
    }

    /// `None` only where Linear says that the entity asked for is not there.
    pub async fn look_up<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Option<T>> {
        Ok(self.run(call).await?.ok())
    }

    pub async fn query<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        self.run(call).await?.map_err(|words| Error::permanent(format!("Linear answered: {words}")))
    }

    /// Runs a mutation whose payload is aliased `outcome`, and gives what it has aliased `made`.
    pub async fn mutate<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Option<T>> {
        let Outcome { outcome } = self.query(call).await?;
        if outcome.success { Ok(outcome.made) } else { Err(Error::passing("Linear did not make the change")) }
    }

    /// A mutation that gives nothing back.
    pub async fn change(&self, call: Call<'_>) -> Result<()> {
        self.mutate::<()>(call).await.map(drop)
    }

    /// All of a connection that a query has aliased `page`.
    pub async fn all<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Vec<T>> {
        let first = self.query::<Paged<T>>(call.clone()).await?.into_page();
        self.complete(first, call).await
    }

    /// A first page, and the pages that follow it.
    pub async fn complete<T: DeserializeOwned>(&self, first: Page<T>, call: Call<'_>) -> Result<Vec<T>> {
        self.walk(first, call, |_| false).await
    }

    /// The same, but it stops after a page that is `enough`.
    pub async fn walk<T: DeserializeOwned>(
        &self,
        mut page: Page<T>,
        mut call: Call<'_>,
        enough: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let mut nodes = Vec::new();
        for _ in 0..MOST_PAGES {
            let done = !page.page_info.has_next_page || enough(&page.nodes);
            nodes.append(&mut page.nodes);
            if done {
                return Ok(nodes);
            }
            match page.page_info.end_cursor {
                Some(after) if call.variables["after"] != after => call.variables["after"] = after.into(),
                _ => return Err(Error::passing("Linear announced a further page but gave no way to it")),
            }
            page = self.query::<Paged<T>>(call.clone()).await?.into_page();
        }
        Err(Error::permanent(format!("Linear's list runs past {MOST_PAGES} pages")))
    }

    /// The address as one of Linear's file storage, if it is.
    pub fn upload_url(&self, text: &str) -> Option<Url> {
        let url = Url::parse(text).ok()?;
        let at_linear = url.scheme() == "https" && url.host_str() == Some(UPLOADS_HOST) && url.port().is_none();
        (at_linear || self.api_url.as_ref().is_some_and(|api_url| api_url.origin() == url.origin())).then_some(url)
    }

    pub async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Bytes> {
        let url = match &attachment.source {
            Source::Upload(url) => self.upload_url(url),
            Source::Link(_) => None,
        };
        let url =
            url.ok_or_else(|| Error::permanent(format!("{} is not a file that Linear holds", attachment.name)))?;
        // Anyone can type such an address, so a 401 for one file must not stop the board.
        let answer = self.send(Request::download(url, limit)).await.map_err(|error| match error.class {
            ErrorClass::Board => Error::permanent(error.message),
            _ => error,
        })?;
        Ok(answer.body)
    }

    /// Sends a file to the signed address that Linear gave for it, without our credentials.
    pub async fn put(&self, slot: &UploadSlot, name: &str, bytes: Bytes) -> Result<()> {
        let request = Request::write(Method::PUT, slot.upload_url.clone()).anonymous();
        let request = request.tolerate(StatusCode::BAD_REQUEST).tolerate(StatusCode::FORBIDDEN);
        let request = request.bytes(content_type(name), bytes);
        let request = slot.headers.iter().fold(request, |request, header| request.header(&header.key, &header.value));
        match self.http.send(request).await?.status {
            status if status.is_success() => Ok(()),
            // The address lasts a minute, and the next try gets a new one.
            status => Err(Error::passing(format!("Linear's file storage answered {}", status.as_u16()))),
        }
    }
}
