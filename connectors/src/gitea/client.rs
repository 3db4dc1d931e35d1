//! One repository's addresses, credentials, errors and paging.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{TOKEN_ENV, wire};
use crate::forge::Repository;
use crate::http::{Answer, Credential, Failure, Http, Method, Options, Rate, Request, StatusCode, Vendor, join};
use crate::{Error, Finding, Level, Result, SecretEnv, Secrets};

/// Gitea has no limit of its own. This one keeps a backlog from swamping a small server.
const DEFAULT_RATE: Rate = Rate::new(3000, Duration::from_secs(60));
const API_ROOT: &str = "/api/v1";
/// The most that a server gives of a listing, unless its owner has changed that.
const PAGE: usize = 50;
/// Stops a listing on a server that ignores `page`.
const MOST_PAGES: usize = 2000;

pub(super) struct Login {
    secrets: Arc<dyn Secrets>,
    token_env: SecretEnv,
}

impl Vendor for Login {
    fn name(&self) -> &'static str {
        "Gitea"
    }

    /// Every request goes to the host of `api_url`, which the HTTP layer trusts.
    fn owns(&self, _host: &str) -> bool {
        false
    }

    fn credential(&self) -> Result<Credential> {
        let token = self.secrets.get(&self.token_env)?;
        Credential::new(&format!("token {}", token.expose_secret()), &token)
    }

    fn explain(&self, answer: &Answer) -> Option<String> {
        #[derive(Deserialize)]
        struct Refusal {
            message: String,
        }
        answer.json::<Refusal>().ok().map(|it| it.message).filter(|message| !message.is_empty())
    }
}

pub(super) struct Client {
    pub http: Http<Login>,
    /// The address that the server's pages and its API are both under.
    root: Url,
    owner: String,
    name: String,
}

impl Client {
    pub fn new(repository: Repository, rate_limit: Option<Rate>) -> Result<Self> {
        let Repository { site, owner, name, api_url, token_env, secrets } = repository;
        let mut root = api_url.unwrap_or(site);
        let path = root.path().trim_end_matches('/');
        let path = path.strip_suffix(API_ROOT).unwrap_or(path).to_owned();
        root.set_path(&path);
        // These would be sent beside the token. An address that cannot hold them is refused by `Http::new`.
        let _ = root.set_username("");
        let _ = root.set_password(None);
        let login = Login { secrets, token_env: token_env.unwrap_or_else(|| SecretEnv(TOKEN_ENV.to_owned())) };
        // Gitea 1.25 garbles a character that lies across the end of its JSON reader's buffer.
        let options = Options {
            self_hosted: true,
            escapes_json: true,
            ..Options::new(DEFAULT_RATE).settings(Some(&root), rate_limit)
        };
        let http = Http::new(login, options)?;
        Ok(Self { http, root, owner, name })
    }

    /// As in `acme/app`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    pub fn token(&self) -> Result<SecretString> {
        let Login { secrets, token_env } = self.http.vendor();
        Ok(secrets.get(token_env)?)
    }

    /// An address in the API.
    pub fn api(&self, segments: &[&str]) -> Url {
        join(&self.root, ["api", "v1"].iter().chain(segments).copied())
    }

    /// An address in the API, below the repository.
    pub fn url(&self, segments: &[&str]) -> Url {
        join(&self.api(&["repos", &self.owner, &self.name]), segments.iter().copied())
    }

    /// The address of one of the repository's web pages.
    pub fn page(&self, segments: &[&str]) -> Url {
        join(&self.root, [self.owner.as_str(), &self.name].iter().chain(segments).copied())
    }

    /// It is built here, since the server's own link may have another host than the one that gets the token.
    pub fn attachment(&self, uuid: &str) -> Url {
        join(&self.root, ["attachments", uuid])
    }

    pub fn get(&self, segments: &[&str]) -> Request {
        Request::get(self.url(segments))
    }

    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.http.send(request).await?.json()
    }

    /// `None` if the server has no such thing, or does not show it to this token.
    pub async fn if_visible<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        let hidden = [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED];
        let answer = self.http.send(hidden.into_iter().fold(request, Request::tolerate)).await?;
        if answer.status.is_success() { answer.json().map(Some) } else { Ok(None) }
    }

    /// `None` if the repository has no such thing. It fails if the repository itself is out of sight, which gets the
    /// same 404.
    pub async fn if_present(&self, request: Request) -> Result<Option<Answer>> {
        let answer = self.http.send(request.tolerate(StatusCode::NOT_FOUND)).await?;
        if answer.status.is_success() {
            return Ok(Some(answer));
        }
        self.repository().await.map(|_| None)
    }

    pub async fn repository(&self) -> Result<wire::Repository> {
        let answer = self.http.send(self.get(&[]).tolerate(StatusCode::NOT_FOUND)).await;
        let answer = answer.map_err(Error::of_the_board)?;
        if answer.status == StatusCode::NOT_FOUND {
            return Err(Error::board(format!(
                "Gitea shows the token no repository {}; check its address, and add the token's account as a collaborator",
                self.full_name()
            )));
        }
        answer.json()
    }

    /// An error unless the token has the scope for adding to one of the repository's collections, such as `pulls`. The
    /// server checks that before it refuses the empty body, so nothing is added. It also does so before it answers 404
    /// for the pull requests of a repository whose first push it has yet to take in.
    pub async fn check_scope(&self, collection: &[&str], scope: &str) -> Result<Option<Finding>> {
        let empty = Request::read(Method::POST, self.url(collection)).json(&serde_json::json!({}));
        let empty = empty.tolerate(StatusCode::UNPROCESSABLE_ENTITY).tolerate(StatusCode::NOT_FOUND);
        match self.http.try_send(empty).await {
            Ok(_) => Ok(None),
            Err(Failure { error, answer: Some(answer), .. }) if answer.status == StatusCode::FORBIDDEN => {
                Ok(Some(Finding::new(Level::Error, format!("{error}. The token needs the scope {scope}"))))
            }
            Err(failure) => Err(failure.error),
        }
    }

    /// Whether the server answers as Gitea or Forgejo does. The token is not sent.
    pub async fn is_gitea(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Reply {
            version: Option<String>,
            message: Option<String>,
        }
        let answer = match self.http.try_send(Request::get(self.api(&["version"])).anonymous()).await {
            Ok(answer) => answer,
            Err(Failure { answer: Some(answer), .. }) if !answer.status.is_server_error() => *answer,
            Err(failure) => return Err(failure.error),
        };
        // A server that shows nothing without signing in says so in JSON.
        let is_closed = answer.status == StatusCode::FORBIDDEN;
        Ok(answer.json::<Reply>().is_ok_and(|reply| reply.version.is_some() || (is_closed && reply.message.is_some())))
    }

    pub fn pages(&self, request: Request) -> Pages<'_> {
        Pages { client: self, request, pages_read: 0, items_read: 0, is_done: false, began: None }
    }

    /// Every item of a listing that is a plain array.
    pub async fn all<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>> {
        self.pages(request).rest().await
    }

    /// [`Client::all`] for a listing that may be missing or closed to the token.
    pub async fn all_if_visible<T: DeserializeOwned>(&self, request: Request) -> Result<Option<Vec<T>>> {
        match self.if_visible::<Option<Vec<T>>>(request.clone().query("limit", 1)).await? {
            Some(Some(first)) if !first.is_empty() => self.all(request).await.map(Some),
            visible => Ok(visible.map(|_| Vec::new())),
        }
    }

    /// Every item of a listing that tells no total, and the server's time when it began. `None` for a 404. Its pages
    /// lack what the token may not see, so only one that is nearly empty is taken for the last.
    pub async fn all_uncounted<T: DeserializeOwned>(&self, request: Request) -> Result<Option<(Vec<T>, Timestamp)>> {
        let mut all = Vec::new();
        let mut began = None;
        for page in 1..=MOST_PAGES {
            let Some(answer) = self.if_present(paged(&request, page)).await? else { return Ok(None) };
            let began = *began.get_or_insert_with(|| server_time(&answer));
            let items = answer.json::<Option<Vec<T>>>()?.unwrap_or_default();
            let is_last = items.len() < PAGE / 5;
            all.extend(items);
            if is_last {
                return Ok(Some((all, began)));
            }
        }
        Err(too_many_pages())
    }
}

fn paged(request: &Request, page: usize) -> Request {
    request.clone().query("limit", PAGE).query("page", page)
}

fn too_many_pages() -> Error {
    Error::permanent(format!("a listing from Gitea has more than {MOST_PAGES} pages"))
}

pub(super) fn server_time(answer: &Answer) -> Timestamp {
    answer.date().unwrap_or_else(Timestamp::now)
}

/// The body of one page of a listing.
pub(super) trait Page: DeserializeOwned {
    fn len(&self) -> usize;
}

impl<T: DeserializeOwned> Page for Vec<T> {
    fn len(&self) -> usize {
        self.len()
    }
}

/// Reads a listing whose answers have `X-Total-Count`. A short page does not end it, since the server may have a
/// lower limit, and leaves out what the token may not see.
pub(super) struct Pages<'a> {
    client: &'a Client,
    request: Request,
    pages_read: usize,
    items_read: usize,
    is_done: bool,
    began: Option<Timestamp>,
}

impl Pages<'_> {
    pub async fn next<P: Page>(&mut self) -> Result<Option<P>> {
        if self.is_done {
            return Ok(None);
        }
        if self.pages_read == MOST_PAGES {
            return Err(too_many_pages());
        }
        self.pages_read += 1;
        let answer = self.client.http.send(paged(&self.request, self.pages_read)).await?;
        self.began.get_or_insert_with(|| server_time(&answer));
        let page: P = answer.json()?;
        self.items_read += page.len();
        let total = answer.header::<usize>("x-total-count");
        self.is_done = page.len() == 0 || total.is_some_and(|total| self.items_read >= total);
        Ok(Some(page))
    }

    pub async fn rest<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(page) = self.next::<Vec<T>>().await? {
            all.extend(page);
        }
        Ok(all)
    }

    /// The server's time when it gave the first page.
    pub fn began(&self) -> Timestamp {
        self.began.unwrap_or_else(Timestamp::now)
    }
}
