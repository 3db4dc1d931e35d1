//! Renews a replica's leases and hears the others, whatever the driver is busy with.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::Instant;

use crate::store::Postgres;
use crate::store::postgres::{LEASE, Notice, RESPONSIVE, ReplicaId};

const BEAT: Duration = Duration::from_secs(1);
/// We stop sending this long before the lease can lapse.
const MARGIN: Duration = Duration::from_secs(2);
/// After an outage of the database every lease has lapsed. The others get this long to renew theirs.
pub const GRACE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub struct Renewal {
    /// When it was asked for, by both clocks: the first stands still while a machine sleeps.
    asked: (Instant, SystemTime),
    unbroken_since: Instant,
}

impl Renewal {
    pub fn first() -> Self {
        Self { asked: (Instant::now(), SystemTime::now()), unbroken_since: Instant::now() }
    }

    fn age(&self) -> Duration {
        self.asked.0.elapsed().max(self.asked.1.elapsed().unwrap_or_default())
    }

    pub fn holds(&self) -> bool {
        self.age() + MARGIN < LEASE
    }

    /// The database has been there for long enough that a silent replica is itself to blame.
    pub fn may_judge_others(&self) -> bool {
        self.age() < RESPONSIVE && self.unbroken_since + GRACE <= self.asked.0
    }
}

/// Ends once the replica has been removed.
pub async fn beat(
    database: Postgres,
    id: ReplicaId,
    renewal: watch::Sender<Renewal>,
    hear: impl Fn(Notice<'_>) + Clone + Send + 'static,
) {
    loop {
        if let Ok(line) = database.listen(hear.clone()).await {
            hear(Notice::Look);
            loop {
                let next = Renewal::first();
                match line.renew(&id).await {
                    Ok(true) => renewal.send_modify(|last| {
                        *last = if last.age() < RESPONSIVE { Renewal { asked: next.asked, ..*last } } else { next };
                    }),
                    Ok(false) => return hear(Notice::Look),
                    Err(_) => break,
                }
                tokio::time::sleep(BEAT).await;
            }
        }
        tokio::time::sleep(BEAT / 4).await;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use super::*;
    use crate::daemon::replica::Term;

    #[tokio::test]
    async fn work_that_could_go_on_waits_for_a_lease_in_doubt_and_is_dropped_with_one_that_is_lost() {
        for is_lost in [false, true] {
            let (open, renewal) = (watch::Sender::new(()), watch::Sender::new(Renewal::first()));
            let (ready, work) = oneshot::channel();
            let mut guarded = pin!(Term { open: open.subscribe(), renewal: renewal.subscribe() }.guard(work));
            assert_eq!(guarded.as_mut().now_or_never(), None);
            // As after a machine's sleep.
            renewal.send_modify(|it| it.asked.1 -= LEASE - MARGIN);
            ready.send("sent").unwrap();
            assert_eq!(guarded.as_mut().now_or_never(), None);
            let _open = (!is_lost).then_some(open);
            renewal.send_replace(Renewal::first());
            assert_eq!(guarded.await, (!is_lost).then_some(Ok("sent")));
        }
    }
}
