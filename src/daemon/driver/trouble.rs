//! Why the state cannot be stored, while it cannot. Webhooks and the API are refused meanwhile.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;

use crate::store::{Error, Result};

const PROMPT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Trouble(pub watch::Sender<Option<String>>);

impl Trouble {
    pub fn note(&self, outcome: &Result<()>) {
        match outcome {
            Ok(()) | Err(Error::NotTheOwner) => {
                if self.0.send_if_modified(|trouble| trouble.take().is_some()) {
                    tracing::info!("the state can be stored again");
                }
            }
            Err(error) => {
                let trouble = format!("the state cannot be stored, so all work waits: {error}");
                if self.0.send_replace(Some(trouble.clone())).is_none() {
                    tracing::error!("{trouble}");
                }
            }
        }
    }

    /// A large commit gets its time, but a database that hangs must show long before that is up.
    pub async fn unless_prompt<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(outcome) = tokio::time::timeout(PROMPT, &mut work).await {
            return outcome;
        }
        self.note(&Err(Error::Away(format!("no answer in {} seconds", PROMPT.as_secs()))));
        work.await
    }
}
