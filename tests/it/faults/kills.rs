//! SIGKILL at random moments. `KANBRIDGE_KILLS` asks for more.

use std::collections::BTreeSet;
use std::time::Duration;

use kanbridge_fakes::model::Reply;

use super::*;

const KILLS_PER_ROUND: u64 = 20;
const CONCURRENCY: usize = 4;

/// Ties a result on a card to its run, in a form that no board escapes.
pub fn signature(key: &Option<String>) -> String {
    format!("signed{}", key.as_ref().unwrap().replace('-', ""))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_card_is_lost_and_no_result_doubled() {
    let kills = std::env::var("KANBRIDGE_KILLS").map_or(KILLS_PER_ROUND, |kills| kills.parse().unwrap());
    let (mut runs, mut repeats) = (0, 0);
    for seed in 0..kills.div_ceil(KILLS_PER_ROUND) {
        let (mut five, mut random) = (Five::new("write_deadline = '300ms'"), fastrand::Rng::with_seed(seed));
        five.site.model.answer_with(|request| {
            Reply::text(format!("{} {}", answer_of(&request.system), signature(&request.idempotency_key)))
        });
        let (mut batches, mut shown_at_kills) = (Vec::new(), Vec::new());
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
            let cards = batches.iter().flat_map(|batch| five.boards().zip(batch));
            shown_at_kills.push((five.site.model.count(), Vec::from_iter(cards.flat_map(|(on, card)| on.look(card)))));
        }
        five.site.launch();
        for batch in &batches {
            five.finished(batch).await;
        }
        let requests = five.site.model.requests();
        for (calls, shown) in shown_at_kills {
            let is_shown = |key| shown.iter().any(|card| card.count(&signature(key)) > 0);
            let again = requests[calls..].iter().find(|request| is_shown(&request.idempotency_key));
            assert!(again.is_none(), "a finished run is called again: {again:?}");
        }
        let keys: BTreeSet<_> = requests.iter().map(|request| &request.idempotency_key).collect();
        assert_eq!(keys.len(), 15 * batches.len(), "a repeated run keeps its key");
        let cards = batches.iter().flat_map(|batch| five.boards().zip(batch)).flat_map(|(on, card)| on.look(card));
        assert_eq!(cards.map(|card| card.count("signed")).sum::<usize>(), keys.len());
        assert!(requests.len() - keys.len() <= KILLS_PER_ROUND as usize * CONCURRENCY);
        (runs, repeats) = (runs + keys.len(), repeats + requests.len() - keys.len());
    }
    println!("{kills} kills, {runs} runs, {repeats} calls repeated under their key");
}
