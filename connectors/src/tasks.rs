//! Starts tasks. All are boxed to one type, since tokio compiles its whole scheduling code anew for each type.

use std::any::Any;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::{JoinError, JoinHandle};

use crate::{Error, Result};

pub fn task(work: impl Future + Send + 'static) -> BoxFuture<'static, ()> {
    Box::pin(work.map(drop))
}

pub fn spawn(work: impl Future + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(task(work))
}

/// Starts work that may block, at once, on a thread meant for that.
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> {
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let running = tokio::task::spawn_blocking(work);
    async { Ok(*running.await?.downcast().expect("the box holds what the work has returned")) }
}

/// [`spawn_blocking`] for a board's work, where a panic is a passing error.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(|error| Error::passing(error.to_string()))?
}
