//! Requests, counted on the fakes.

use std::time::Duration;

use super::*;

fn paths(log: &[Logged]) -> Vec<String> {
    log.iter().map(|entry| format!("{:?} {} {}", entry.kind, entry.request.method, entry.request.path)).collect()
}

async fn only_polls_are_left(control: &Control) {
    let before = control.count(Kind::ALL);
    let are_polls = |last: &[Logged; 3]| last.iter().all(|entry| entry.kind == Kind::Poll);
    eventually("only polls are left", || control.log()[before..].last_chunk().is_some_and(are_polls)).await;
}

pub async fn an_idle_poll_is_one_request(mut site: Site) {
    (0..150).for_each(|n| drop(site.fake.add_card(OWNER, COLUMNS[n % 6], "Nobody's", "")));
    site.start().await;
    let control = site.control();
    only_polls_are_left(&control).await;
    control.clear_log();
    eventually("five more requests are in", || control.count(Kind::ALL) >= 5).await;
    // Each poll waits `poll` after the last has ended, and no load can make that wait shorter.
    let log = control.log();
    let is_a_poll_of_its_own = |pair: &[Logged]| pair[1].kind == Kind::Poll && pair[1].at - pair[0].at >= POLL_GAP;
    assert!(log.windows(2).all(is_a_poll_of_its_own), "{:#?}", paths(&log));
}

/// With `--nocapture`, this prints the counts in docs/performance.md. The mark must show in every stage.
pub async fn a_pipeline_keeps_to_its_budget(mut site: Site) {
    site.route_by_column();
    site.set("settle", "300ms");
    let control = site.control();
    let cards = [(); 2].map(|()| site.fake.add_card(OWNER, "Ideas", "Tides", "For pilots."));
    site.start().await;
    // The first card fills caches, such as that of users' names.
    for card in &cards {
        let runs = AGENTS.map(|_| site.model.hold_next());
        only_polls_are_left(&control).await;
        let [finds, follows] = [(); 2].map(|()| control.hold(&[Kind::Poll], Moment::BeforeSaving));
        finds.reached().await;
        site.fake.move_card(OWNER, card, "Research");
        control.clear_log();
        finds.release();
        for run in runs {
            run.reached().await;
            eventually("the card shows that an agent works", || site.look(card).working).await;
            run.open();
        }
        eventually("the card rests in Done", || site.rests_in(card, "Done")).await;
        eventually("the daemon knows of its move", || site.state_of(card) == "done").await;
        follows.release();
        only_polls_are_left(&control).await;
    }
    let mut log = control.log();
    log.retain(|entry| entry.kind != Kind::Poll);
    println!("{} requests: {:#?}", log.len(), paths(&log));
    assert!(log.len() <= site.fake.pipeline_budget());
    let last_prompt = site.model.requests().remove(5).prompt;
    assert!(["Researcher", "Writer"].iter().all(|agent| last_prompt.matches(&answer_of(agent)).count() == 1));
}

pub async fn a_stage_keeps_to_its_budget(mut site: Site) {
    let control = site.control();
    site.start_with_webhooks(NEVER).await;
    control.deliveries(Deliveries::Withheld);
    // The first card may fill caches, such as that of users' names.
    stage_by_webhook(&site, "Review", "Editor").await;
    let of_our_writes = control.withheld();
    stage_by_webhook(&site, "Review", "Editor").await;
    deliver(of_our_writes).await;
    site.stop();
    let by_webhook = counted(&site);

    site.set("poll", OFTEN);
    site.set("settle", "100ms");
    let (first, card) = (site.enter_at("Review", "Editor", "Tides"), site.enter_at("Ideas", "Editor", "Tides"));
    site.start().await;
    site.reaches_done(&first, &["Editor"]).await;
    only_polls_are_left(&control).await;
    // As at a real interval, one poll finds the card, and the next comes after the stage.
    let [finds, follows] = [(); 2].map(|()| control.hold(&[Kind::Poll], Moment::BeforeSaving));
    finds.reached().await;
    site.fake.move_card(OWNER, &card, "Review");
    control.clear_log();
    finds.release();
    site.reaches_done(&card, &["Editor"]).await;
    eventually("the daemon knows of its move", || site.state_of(&card) == "done").await;
    follows.release();
    only_polls_are_left(&control).await;
    let by_polling = counted(&site);

    println!("by webhook: {by_webhook:#?}\nby polling: {by_polling:#?}");
    assert!(by_webhook.len().max(by_polling.len()) <= site.fake.stage_budget());
}

/// A poll and the read after `settle` go out together where the two times are the same, as they are by default.
pub async fn a_poll_that_overtakes_the_first_read_costs_no_second(mut site: Site) {
    site.set("settle", "0s");
    let control = site.control();
    let (first, card) = (site.enter_at("Review", "Editor", "Tides"), site.enter_at("Ideas", "Editor", "Tides"));
    site.start().await;
    site.reaches_done(&first, &["Editor"]).await;
    only_polls_are_left(&control).await;
    let (read, run) = (control.hold(&[Kind::Read], Moment::BeforeAnswering), site.model.hold_next());
    control.clear_log();
    site.fake.move_card(OWNER, &card, "Review");
    read.reached().await;
    only_polls_are_left(&control).await;
    read.release();
    run.reached().await;
    only_polls_are_left(&control).await;
    // The page, its body and its comments.
    assert_eq!(control.count(&[Kind::Read]), 3, "{:#?}", paths(&control.log()));
}

/// Where assignees are a set, the next is added and the last removed, so that nobody else is overwritten.
pub async fn a_handover_takes_at_most_two_more_requests(mut site: Site) {
    let route = "routes = [{ column = 'Draft', assignee = 'Writer', agent = 'Writer', next = 'Done', next_assignee = 'Editor' }]";
    site.board.extend(route.parse::<toml::Table>().unwrap());
    site.start_with_webhooks(NEVER).await;
    site.control().deliveries(Deliveries::Withheld);
    stage_by_webhook(&site, "Draft", "Writer").await;
    stage_by_webhook(&site, "Draft", "Writer").await;
    println!("with a handover: {:#?}", counted(&site));
    assert!((1..=3).contains(&site.control().count(&[Kind::Move])));
}

async fn stage_by_webhook(site: &Site, column: &str, agent: &str) {
    let (control, card) = (site.control(), site.fake.add_card(OWNER, "Ideas", "Tides", "For pilots."));
    site.fake.assign(OWNER, &card, Some(agent));
    control.withheld();
    site.fake.move_card(OWNER, &card, column);
    control.clear_log();
    deliver(control.withheld()).await;
    site.reaches_done(&card, &[agent]).await;
}

async fn deliver(deliveries: Vec<Delivery>) {
    for delivery in deliveries {
        assert_eq!(delivery.send().await, Some(200));
    }
}

/// The requests in the log, less polls, the working mark and the read before the move, which must be there.
fn counted(site: &Site) -> Vec<String> {
    let mut log = site.control().log();
    log.retain(|entry| ![Kind::Poll, Kind::Mark].contains(&entry.kind));
    let moved = log.iter().position(|entry| entry.kind == Kind::Move).expect("a move");
    let reads = if site.fake.writes_return_card() { 0 } else { site.fake.requests_before_move() };
    assert!(log.drain(moved - reads..moved).all(|entry| entry.kind == Kind::Read));
    paths(&log)
}

/// The daemon is told of a limit that is lower by as many requests as can be on their way at once. No load can then
/// bunch them past the real one. `benches/rate_limit.rs` leaves no such room.
pub async fn a_backlog_draws_no_429(mut site: Site) {
    let cards = Vec::from_iter((0..15).map(|_| site.enter_at("Review", "Editor", "Tides")));
    site.control().limit(Some(RateLimit { requests: 60, window: Duration::from_millis(1500) }));
    site.set("rate_limit", format!("{}/1500ms", 60 - cards.len() - 1));
    site.launch();
    for card in &cards {
        site.reaches_done(card, &["Editor"]).await;
    }
    assert!(site.control().count(Kind::ALL) > 60);
    assert_eq!(site.control().over_limit(), 0);
}
