//! Turns a panic in a task into an error. The engine waits for each task's result, and would otherwise wait forever.

use std::panic::AssertUnwindSafe;

use futures_util::{FutureExt, TryFutureExt};

#[derive(Debug, thiserror::Error)]
#[error("kanbridge hit an internal error, which is a bug to report: {0}")]
pub struct Panic(String);

/// An `async fn` would hold `work` twice over, and a run's is large.
pub fn catch<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, Panic>> {
    AssertUnwindSafe(work).catch_unwind().map_err(|payload| {
        let message = match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(payload) => payload.downcast_ref::<&str>().copied().unwrap_or("a task panicked").to_owned(),
        };
        Panic(message)
    })
}
