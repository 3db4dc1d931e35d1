//! One spell of owning a board. A lease does not fence the vendor, so what we send is fenced here.

use std::pin::pin;
use std::task::Poll;

use futures_util::future::poll_fn;
use tokio::sync::watch;

use super::pulse::Renewal;

#[derive(Clone)]
pub struct Term {
    /// Closes when the board is given up or lost.
    pub(super) open: watch::Receiver<()>,
    pub(super) renewal: watch::Receiver<Renewal>,
}

impl Term {
    pub fn is_over(&self) -> bool {
        self.open.has_changed().is_err()
    }

    /// Lets `work` go on only while the lease is sure to hold, as it is not after a freeze. `None` once it is over.
    pub async fn guard<T>(mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let (open, renewal) = (&mut self.open, &mut self.renewal);
        let guarded = async {
            loop {
                renewal.wait_for(Renewal::holds).await.ok()?;
                let holds = || renewal.borrow().holds();
                let step =
                    poll_fn(|context| if holds() { work.as_mut().poll(context).map(Some) } else { Poll::Ready(None) });
                if let Some(outcome) = step.await {
                    return Some(outcome);
                }
            }
        };
        tokio::select! {
            biased;
            _ = open.changed() => None,
            outcome = guarded => outcome,
        }
    }
}
