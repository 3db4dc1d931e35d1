//! Arithmetic on the times that the engine is handed.

use std::time::Duration;

use jiff::Timestamp;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The wait after `failures` in a row: it doubles each time, and jitter keeps at least half of it.
pub fn backoff(base: Duration, max: Duration, failures: u32, random: &mut fastrand::Rng) -> Duration {
    let doubled = base.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(max);
    doubled / 2 + (doubled / 2).mul_f64(random.f64())
}

/// The wait before a board is asked again.
pub fn board_backoff(failures: u32, random: &mut fastrand::Rng) -> Duration {
    backoff(Duration::from_millis(500), Duration::from_secs(60), failures, random)
}
