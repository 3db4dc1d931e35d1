//! Reaches the API: over HTTP when a daemon runs, and otherwise in this process, on the state folder.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderValue, Method, Request, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::ServiceExt;
use url::Url;

use super::routes::{Failed, Nothing};
use super::{api, reachable};
use crate::config::{Config, FILE_NAME};
use crate::daemon::{StateDir, offline};
use crate::executors::CardAccess;
use crate::setup::{Setup, Source};

/// For a daemon that is starting or stopping, or another command, to be done with the state folder.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Client {
    Daemon { origin: Url, token: SecretString },
    Local { router: Router, authorization: Option<HeaderValue> },
}

/// A daemon carries on with a broken config, so it is looked for in the default place then.
fn config_or_default(source: &Source) -> anyhow::Result<Config> {
    let file = std::path::absolute(source.config_file.clone().unwrap_or(FILE_NAME.into()))?;
    Ok(Config::load(source.config_file.as_deref()).or_else(|_| Config::parse(&file, ""))?)
}

impl Client {
    pub async fn connect(source: &Source) -> anyhow::Result<Self> {
        let config = config_or_default(source)?;
        let state_dir = StateDir(config.state_dir.clone());
        if !state_dir.store_dir().exists() {
            Setup::load(source)?;
        }
        let start = Instant::now();
        loop {
            if let Some(lock) = state_dir.try_lock()? {
                let operations = offline::operations(Setup::load(source)?, state_dir, lock).await?;
                return Ok(Self::Local { router: api::router(operations), authorization: None });
            }
            if let Some(address) = state_dir.address().map(reachable)
                && tokio::net::TcpStream::connect(address).await.is_ok()
            {
                return Self::by_state_dir(&config);
            }
            let folder = state_dir.0.display();
            ensure!(start.elapsed() < PATIENCE, "a kanbridge has the state folder {folder}, but does not answer here");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Never opens the state. Under an agent that has a token for its card, it goes by that.
    pub fn of_daemon(source: &Source) -> anyhow::Result<Self> {
        match CardAccess::from_environment() {
            Some(CardAccess { url, token }) => Ok(Self::Daemon { origin: url.parse()?, token }),
            None => Self::by_state_dir(&config_or_default(source)?),
        }
    }

    fn by_state_dir(config: &Config) -> anyhow::Result<Self> {
        let state_dir = StateDir(config.state_dir.clone());
        // An address that a crash left may be another program's by now, which must not get the token.
        let address = state_dir.address().filter(|_| matches!(state_dir.try_lock(), Ok(None))).with_context(|| {
            format!("no daemon runs on {}; start `kanbridge run`, or name its `--config`", state_dir.0.display())
        })?;
        let token = config.server.token_env.as_ref().map(|name| name.load()).transpose()?.or_else(|| state_dir.token());
        let origin = format!("http://{}", reachable(address)).parse()?;
        Ok(Self::Daemon { origin, token: token.context("the state folder has no `token` to read")? })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> anyhow::Result<T> {
        json(self.download(path).await?).await
    }

    pub async fn download(&self, path: &[&str]) -> anyhow::Result<Body> {
        self.send(Request::get(address(path)?.path()).body(Vec::new())?).await
    }

    pub async fn query<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> anyhow::Result<T> {
        let target = format!("{}?{}", address(path)?.path(), serde_urlencoded::to_string(query)?);
        json(self.send(Request::get(target).body(Vec::new())?).await?).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
        idempotency_key: Option<String>,
    ) -> anyhow::Result<T> {
        let request = Request::builder().method(Method::POST).uri(address(path)?.path());
        let request =
            idempotency_key.into_iter().fold(request, |request, key| request.header("idempotency-key", key.as_bytes()));
        json(self.send(request.body(serde_json::to_vec(body)?)?).await?).await
    }

    pub async fn command(&self, path: &[&str]) -> anyhow::Result<String> {
        Ok(self.post::<api::Done>(path, &Nothing {}, None).await?.message)
    }

    async fn send(&self, mut request: Request<Vec<u8>>) -> anyhow::Result<Body> {
        let response = match self {
            Self::Local { router, authorization } => {
                request.headers_mut().extend(authorization.clone().map(|value| (AUTHORIZATION, value)));
                router.clone().oneshot(request.map(Body::from)).await?
            }
            Self::Daemon { origin, token } => {
                let client =
                    kanbridge_connectors::http::client_builder().no_proxy().read_timeout(PATIENCE * 4).build()?;
                let (head, body) = request.into_parts();
                let request = client.request(head.method, origin.join(&head.uri.to_string())?).headers(head.headers);
                Response::from(request.bearer_auth(token.expose_secret()).body(body).send().await?).map(Body::new)
            }
        };
        let status = response.status();
        if !status.is_success() {
            let failed = json::<Failed>(response.into_body()).await;
            bail!(failed.map_or_else(|_| format!("the daemon answered {status}"), |failed| failed.error));
        }
        Ok(response.into_body())
    }
}

fn address(path: &[&str]) -> anyhow::Result<Url> {
    let mut url = Url::parse("http://localhost/api")?;
    url.path_segments_mut().map_err(|()| anyhow!("the API has no path"))?.extend(path);
    Ok(url)
}

async fn json<T: DeserializeOwned>(body: Body) -> anyhow::Result<T> {
    Ok(serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await?)?)
}
