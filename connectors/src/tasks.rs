//! Keeps file access off the async runtime's threads.

use crate::{Error, Result};

/// Runs work that may block on a thread meant for that.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::passing(error.to_string()))?
}
