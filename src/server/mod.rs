//! The two listeners: the API, behind its token, and webhooks, which a tunnel may expose.

pub mod api;
mod webhooks;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::config::Server;
use crate::daemon::Operations;

const DEFAULT_PORT: u16 = 8650;

pub async fn listen(config: &Server, operations: Operations, services: &mut JoinSet<()>) -> anyhow::Result<()> {
    let state_dir = operations.state_dir.clone();
    let token = match &config.token_env {
        Some(name) => name.load()?,
        None => state_dir.token_or_new().context("the API's token cannot be saved in the state folder")?,
    };
    let health = Router::new().route("/healthz", get(health)).with_state(operations.clone());
    if let Some(address) = config.webhooks {
        let listener = bind(address, "server.webhooks").await?;
        let address = listener.local_addr()?;
        state_dir.publish_webhook_address(address)?;
        tracing::info!("taking webhooks at http://{address}/hooks/<board>");
        services.spawn(serve(listener, webhooks::router(operations.clone()).merge(health.clone())));
    }
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    // Several daemons on one machine need no config.
    let listener = match bind(config.listen.unwrap_or(on_loopback(DEFAULT_PORT)), "server.listen").await {
        Err(_) if config.listen.is_none() => bind(on_loopback(0), "server.listen").await?,
        listener => listener?,
    };
    state_dir.publish_address(listener.local_addr()?)?;
    tracing::info!("the API is at http://{}", listener.local_addr()?);
    services.spawn(serve(listener, api::guarded(operations, token).merge(health)));
    Ok(())
}

async fn bind(address: SocketAddr, key: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}; choose another `{key}`"))
}

async fn serve(listener: TcpListener, router: Router) {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!("a listener has stopped: {error}");
    }
}

/// A board that is down is no reason for a restart, so only the state counts.
async fn health(State(operations): State<Operations>) -> (StatusCode, &'static str) {
    match operations.store_trouble() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "the state cannot be stored\n"),
    }
}
