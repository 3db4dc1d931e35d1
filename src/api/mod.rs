//! The two listeners. One serves the dashboard, the API and MCP behind the token. The other takes webhooks, and may
//! be exposed through a tunnel.

mod access;
pub mod client;
mod error;
mod extract;
mod listener;
pub mod mcp;
mod metrics;
mod openapi;
mod page;
mod relay;
mod routes;
mod webhooks;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::get;
use axum::{Extension, Router};
use kanbridge_connectors::tasks;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::config::Server;
use crate::daemon::Operations;
use crate::daemon::tokens::TokenSigner;
use access::Access;
use error::error_response;
use listener::serve;
pub use routes::openapi_document;

const DEFAULT_PORT: u16 = 8650;

pub async fn listen(
    config: &Server,
    operations: Operations,
    services: &mut JoinSet<()>,
) -> anyhow::Result<Arc<Access>> {
    let state_dir = operations.state_dir.clone();
    let token = match &config.token_env {
        Some(name) => name.load()?,
        None => state_dir.token_or_new().context("the API's token cannot be saved in the state folder")?,
    };
    let api = routes::router(operations.clone());
    if let Some(replicas) = operations.replicas.clone() {
        services.spawn(tasks::task(relay::answer_calls(operations.clone(), replicas, api.clone())));
    }
    let health = Router::new().route("/healthz", get(health)).with_state(operations.clone());
    if let Some(address) = config.webhooks {
        let listener = bind(address, "server.webhooks").await?;
        let address = listener.local_addr()?;
        state_dir.publish_webhook_address(address)?;
        tracing::info!("taking webhooks at http://{address}/hooks/<board>");
        services.spawn(tasks::task(serve(listener, webhooks::router(operations.clone()).merge(health.clone()))));
    }
    let listener = bind_api(config).await?;
    let address = listener.local_addr()?;
    state_dir.publish_address(address)?;
    tracing::info!("the API is at http://{address}");
    let access = Arc::new(Access {
        signer: TokenSigner::new(token),
        operations,
        address,
        dashboard_url: config.dashboard_url.clone(),
        published_port: config.published_port,
    });
    services.spawn(tasks::task(serve(
        listener,
        health.merge(admin(api, &access)).layer(map_response(page::add_security_headers)),
    )));
    Ok(access)
}

fn admin(api: Router, access: &Arc<Access>) -> Router {
    let guard = from_fn_with_state(access.clone(), access::guard);
    let api = api.layer(Extension(access.clone())).layer(guard.clone());
    let open = Router::new().route("/sign-in", get(access::sign_in)).route("/readyz", get(ready));
    let not_found = async || error_response(StatusCode::NOT_FOUND, "there is no such route; see /api/openapi.json");
    let page_and_mcp = page::router().merge(mcp::router(api.clone())).fallback(not_found).layer(guard);
    open.with_state(access.clone()).merge(api).merge(page_and_mcp)
}

/// The address at which programs on this machine reach a listener.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

async fn bind_api(config: &Server) -> anyhow::Result<TcpListener> {
    let key = "server.listen";
    if let Some(address) = config.listen {
        return bind(address, key).await;
    }
    // A free port is the fallback, so that several daemons on one machine need no config.
    match TcpListener::bind((Ipv4Addr::LOCALHOST, DEFAULT_PORT)).await {
        Ok(listener) => Ok(listener),
        Err(_) => bind((Ipv4Addr::LOCALHOST, 0).into(), key).await,
    }
}

async fn bind(address: SocketAddr, key: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}; choose another `{key}`"))
}

/// A board that is down is no reason for a restart, so only the state counts.
async fn health(State(operations): State<Operations>) -> (StatusCode, &'static str) {
    match operations.store_problem() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "the state cannot be stored\n"),
    }
}

async fn ready(State(access): State<Arc<Access>>) -> (StatusCode, &'static str) {
    if access.operations.is_ready().await {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "kanbridge is stopping, or the state cannot be stored\n")
    }
}
