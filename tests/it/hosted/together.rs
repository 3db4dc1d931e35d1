//! One daemon, one roster, and every kind of board.

use kanbridge_fakes::markdown;

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_other_kind_of_board_carries_on_while_one_is_down() {
    let [(_, main), others @ ..] = every_hosted_board();
    let mut site = Site::of(main);
    let file = markdown::Fake::start();
    site.add_board("markdown", &file, &format!("path = '{}'", file.path().display()));
    others.iter().for_each(|(name, fake)| site.add_board(name, &**fake, ""));

    // One that answers 503 from the start, and later one that does not answer at all.
    let (control, silent) = (site.control(), &*others[0].1);
    control.down(true);
    let first = site.enter("Tides");
    site.launch();
    let mut working: Vec<&dyn FakeBoard> = others.iter().map(|(_, fake)| &**fake as &dyn FakeBoard).collect();
    working.push(&file);
    each_finishes_a_card(&working).await;
    eventually("status shows the outage", || site.board_error("main").is_some()).await;
    assert!(others.iter().all(|(name, _)| site.board_error(name).is_none()));
    assert_eq!(site.model.count(), AGENTS.len() * working.len());

    let poll = silent.control().hold(&[Kind::Poll], Moment::BeforeSaving);
    poll.reached().await;
    let second = enter(silent, "Research", "Researcher", "Tides");
    control.down(false);
    each_finishes_a_card(&working[1..]).await;
    site.finished(&first).await;
    poll.release();
    reaches_done(silent, &second, &AGENTS).await;
    assert_eq!(site.model.count(), AGENTS.len() * (2 * working.len() + 1));
}

async fn each_finishes_a_card(boards: &[&dyn FakeBoard]) {
    let cards: Vec<_> = boards.iter().map(|board| enter(*board, "Research", "Researcher", "Tides")).collect();
    for (board, card) in boards.iter().zip(cards) {
        reaches_done(*board, &card, &AGENTS).await;
    }
}
