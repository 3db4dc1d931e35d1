//! The real binary, with syncs on and stubs that answer at once. Arguments choose the parts. See docs/performance.md.

mod compare;
mod file;
mod process;
mod replicas;
mod scale;
mod stub;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const PATIENCE: Duration = Duration::from_secs(900);

fn main() -> Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = [
        ("latency", file::latency as fn() -> Result<()>),
        ("file", file::throughput),
        ("compare", compare::all),
        ("backlog", scale::backlog),
        ("flight", scale::in_flight),
        ("history", scale::history),
        ("endurance", scale::endurance),
        ("postgres", replicas::beside_sled),
        ("replicas", replicas::with_slow_agents),
        ("takeover", replicas::takeover),
    ];
    for (name, part) in parts.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name)) {
        println!("\n== {name}");
        part()?;
    }
    Ok(())
}

fn until(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !condition() {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((began.elapsed() / 200).clamp(Duration::from_micros(500), Duration::from_millis(20)));
    }
    Ok(())
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("p50 {:.2?}, p99 {:.2?}", times[times.len() / 2], times[(times.len() * 99).div_ceil(100) - 1])
}
