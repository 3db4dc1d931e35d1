//! SIGKILL at random moments. `KANBRIDGE_KILLS` asks for more.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const KILLS_PER_ROUND: u64 = 20;
const CONCURRENCY: usize = 4;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_card_is_lost_and_no_result_doubled() {
    let kills = std::env::var("KANBRIDGE_KILLS").map_or(KILLS_PER_ROUND, |kills| kills.parse().unwrap());
    let (mut runs, mut repeats) = (0, 0);
    for seed in 0..kills.div_ceil(KILLS_PER_ROUND) {
        let (mut five, mut random) = (Five::new("write_deadline = '300ms'"), fastrand::Rng::with_seed(seed));
        let mut batches = Vec::new();
        for kill in 0..KILLS_PER_ROUND {
            // More work than these kills leave time for, so that each falls into some.
            if five.site.model.count() + 15 > 15 * batches.len() {
                batches.push(five.enter(&format!("Card {kill}")));
            }
            let target = five.site.model.count() + random.usize(1..4);
            five.site.launch();
            eventually("more runs have started", || five.site.model.count() >= target).await;
            // Not a wait: it spreads the kills over a stage's writes.
            tokio::time::sleep(Duration::from_micros(random.u64(..20_000))).await;
            five.site.kill();
        }
        five.site.launch();
        for batch in &batches {
            five.finished(batch).await;
        }
        let requests = five.site.model.requests();
        let keys: BTreeSet<_> = requests.iter().map(|request| &request.idempotency_key).collect();
        assert_eq!(keys.len(), 15 * batches.len(), "a repeated run keeps its key");
        assert!(requests.len() - keys.len() <= KILLS_PER_ROUND as usize * CONCURRENCY);
        (runs, repeats) = (runs + keys.len(), repeats + requests.len() - keys.len());
    }
    println!("{kills} kills, {runs} runs, {repeats} calls repeated under their key");
}
