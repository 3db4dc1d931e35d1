//! Reaches the API: over HTTP when a daemon runs, and otherwise in this process, on the state folder.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tower::ServiceExt;

use crate::config::{Config, FILE_NAME};
use crate::daemon::{StateDir, offline};
use crate::server::api;
use crate::setup::{Setup, Source};

/// For a daemon that is starting or stopping, or another command, to be done with the state folder.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Client {
    Daemon { address: SocketAddr, token: SecretString },
    Offline(Router),
}

impl Client {
    pub async fn connect(source: &Source) -> anyhow::Result<Self> {
        // A daemon carries on with a broken config, so it is looked for in the default place then.
        let file = std::path::absolute(source.config_file.clone().unwrap_or(FILE_NAME.into()))?;
        let config = Config::load(source.config_file.as_deref());
        let Config { state_dir, server, .. } = config.clone().or_else(|_| Config::parse(&file, ""))?;
        let state_dir = StateDir(state_dir);
        if !state_dir.store_dir().exists() {
            config?;
            Setup::load(source)?;
        }
        let start = Instant::now();
        loop {
            if let Some(lock) = state_dir.try_lock()? {
                return Ok(Self::Offline(api::router(
                    offline::operations(Setup::load(source)?, state_dir, lock).await?,
                )));
            }
            if let Some(address) = state_dir.address().map(reachable)
                && tokio::net::TcpStream::connect(address).await.is_ok()
            {
                let token =
                    server.token_env.as_ref().map(|name| name.load()).transpose()?.or_else(|| state_dir.token());
                return Ok(Self::Daemon { address, token: token.context("the state folder has no `token` to read")? });
            }
            let folder = state_dir.0.display();
            ensure!(start.elapsed() < PATIENCE, "a kanbridge has the state folder {folder}, but does not answer here");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> anyhow::Result<T> {
        json(self.call(Method::GET, path).await?).await
    }

    pub async fn command(&self, path: &[&str]) -> anyhow::Result<String> {
        let done: api::Done = json(self.call(Method::POST, path).await?).await?;
        Ok(done.message)
    }

    pub async fn call(&self, method: Method, path: &[&str]) -> anyhow::Result<Body> {
        let mut url = url::Url::parse("http://localhost/api")?;
        url.path_segments_mut().map_err(|()| anyhow!("the API has no path"))?.extend(path);
        let response = match self {
            Self::Offline(router) => {
                router.clone().oneshot(Request::builder().method(method).uri(url.path()).body(Body::empty())?).await?
            }
            Self::Daemon { address, token } => {
                let client =
                    kanbridge_connectors::http::client_builder().no_proxy().read_timeout(PATIENCE * 4).build()?;
                let request = client.request(method, format!("http://{address}{}", url.path()));
                Response::from(request.bearer_auth(token.expose_secret()).send().await?).map(Body::new)
            }
        };
        let status = response.status();
        if !status.is_success() {
            let failed = json::<api::Failed>(response.into_body()).await;
            bail!(failed.map_or_else(|_| format!("the daemon answered {status}"), |failed| failed.error));
        }
        Ok(response.into_body())
    }
}

async fn json<T: DeserializeOwned>(body: Body) -> anyhow::Result<T> {
    Ok(serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await?)?)
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}
