//! Serving connections within bounds, so that strangers cannot take the memory and files that the work needs.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// More wait in the system's queue.
const MOST_CONNECTIONS: usize = 256;
const BUFFER: usize = 64 << 10;
/// Also ends a connection that has nothing more to ask.
const HEAD_PATIENCE: Duration = Duration::from_secs(10);

pub async fn serve(mut listener: TcpListener, router: Router) {
    let (places, mut http) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(BUFFER);
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move { (connection.await, place).0 });
    }
}
