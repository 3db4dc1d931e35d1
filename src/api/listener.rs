//! Serves connections within limits, so that strangers cannot use up the memory and file descriptors.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kanbridge_connectors::tasks;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::daemon::operations::Error;
use crate::process::limits::file_limit;

const BUFFER_SIZE: usize = 64 << 10;
/// This also closes an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

/// For each listener. Further connections wait in the system's queue.
fn most_connections() -> usize {
    (file_limit() / 4).clamp(32, 1024) as usize
}

/// Requests that stay open get only half of the connections, so that `/healthz` and commands always get through.
pub fn place_for_long_request() -> Result<SemaphorePermit<'static>, Error> {
    static PLACES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(most_connections() / 2));
    PLACES.try_acquire().map_err(|_| {
        Error::Unavailable(format!("{} event streams and waits are open already; close some", most_connections() / 2))
    })
}

pub async fn serve(mut listener: TcpListener, router: Router) {
    let permits = Arc::new(Semaphore::new(most_connections()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER_SIZE);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        tasks::spawn(async move {
            let _permit = permit;
            let _ = connection.await;
        });
    }
}
