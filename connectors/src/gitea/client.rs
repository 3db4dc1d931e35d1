//! One repository's addresses, credentials, errors and paging.

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{TOKEN_ENV, wire};
use crate::forge::Repository;
use crate::http::{Answer, Credential, Http, Method, Options, Rate, Request, StatusCode, Vendor, join};
use crate::{Error, Result, SecretEnv, Secrets, load_secret};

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
        let http = Http::new(login, Options::new(DEFAULT_RATE).settings(Some(&root), rate_limit))?;
        Ok(Self { http, root, owner, name })
    }

    /// As in `acme/app`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    pub async fn token(&self) -> Result<SecretString> {
        let Login { secrets, token_env } = self.http.vendor();
        load_secret(secrets, token_env).await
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

    /// Whether the token may add to one of the repository's collections, such as `pulls`. The server checks that
    /// before it refuses the empty body, so nothing is added.
    pub async fn check_scope(&self, collection: &[&str]) -> Result<()> {
        let empty = Request::read(Method::POST, self.url(collection)).json(&serde_json::json!({}));
        self.http.send(empty.tolerate(StatusCode::UNPROCESSABLE_ENTITY)).await.map(drop)
    }

    pub fn pages(&self, request: Request) -> Pages<'_> {
        Pages { client: self, request, pages_read: 0, items_read: 0, is_done: false }
    }

    /// Every item of a listing that is a plain array.
    pub async fn all<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>> {
        let mut pages = self.pages(request);
        let mut all = Vec::new();
        while let Some(page) = pages.next::<Vec<T>>().await? {
            all.extend(page);
        }
        Ok(all)
    }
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
}

impl Pages<'_> {
    pub async fn next<P: Page>(&mut self) -> Result<Option<P>> {
        if self.is_done {
            return Ok(None);
        }
        if self.pages_read == MOST_PAGES {
            return Err(Error::permanent(format!("a listing from Gitea has more than {MOST_PAGES} pages")));
        }
        self.pages_read += 1;
        let request = self.request.clone().query("limit", PAGE).query("page", self.pages_read);
        let answer = self.client.http.send(request).await?;
        let page: P = answer.json()?;
        self.items_read += page.len();
        let total = answer.header::<usize>("x-total-count");
        self.is_done = page.len() == 0 || total.is_some_and(|total| self.items_read >= total);
        Ok(Some(page))
    }
}
