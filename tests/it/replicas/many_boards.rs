//! Three replicas and 200 boards, through kills, a freeze and crashes of the database.

use std::collections::BTreeSet;

use kanbridge_fakes::kit::*;
use kanbridge_fakes::model::{Gate, Reply};
use kanbridge_fakes::{jira, linear, notion, trello};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;
use crate::faults::kills::signature;
use crate::hosted::site::{Site, answer_of, enter, reaches_done};

const BOARDS: usize = 200;
const CONCURRENCY: usize = 4;

/// Ten each on Notion, Jira and Linear, which share a token there. The rest are on Trello, two to a token.
fn boards(site: &mut Site) -> Vec<Box<dyn Hosted>> {
    let mut config: toml::Table = site.project.read("kanbridge.toml").parse().unwrap();
    let (mut tables, keys) = (toml::Table::new(), "poll = '3s'\nwrite_deadline = '1s'");
    let board = |index: usize| -> Box<dyn Hosted> {
        let fake: Box<dyn Hosted> = match index / 10 {
            0 => Box::new(notion::Fake::start()),
            1 => Box::new(jira::Fake::start()),
            2 => Box::new(linear::Fake::start()),
            _ => Box::new(trello::Fake::with_token(index / 2)),
        };
        let mut table = crate::hosted::site::board_table(&mut site.project, &*fake);
        table.extend(keys.parse::<toml::Table>().unwrap());
        tables.insert(format!("b{index}"), table.into());
        fake
    };
    let fakes = (0..BOARDS).map(board).collect();
    config.insert("boards".into(), tables.into());
    site.project.write("kanbridge.toml", &config.to_string());
    fakes
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL: .ci/peers/postgres.sh"]
async fn no_card_is_lost_and_no_result_doubled() {
    let most_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).unwrap();
    let (database, mut site) = (Database::start(), Site::new(trello::Fake::start()));
    site.project.use_database(&database);
    site.project.configure("limits.runs_per_day = 10000");
    let (fakes, Site { project, model, .. }) = (boards(&mut site), &site);
    let answer_at = |gate: Gate| {
        model.answer_with(move |it| {
            Reply::text(format!("{} {}", answer_of(&it.system), signature(&it.idempotency_key))).held(&gate)
        });
    };
    let open = Gate::default();
    open.open();
    answer_at(open);
    let wave = || Vec::from_iter(fakes.iter().map(|fake| (fake, enter(&**fake, "Research", "Researcher", "Tides"))));
    let after_more_runs = |more: usize| {
        let target = model.count() + more;
        wait("more runs have started", || model.count() >= target);
    };

    let [a, b, c] = ["a", "b", "c"].map(|name| project.replica(name));
    wait("each has its share", || {
        project.placement().values().filter(|own| (60..=75).contains(&own.len())).count() == 3
    });
    let mut cards = wave();
    after_more_runs(60);
    a.daemon.kill();
    let d = project.replica("d");
    after_more_runs(60);
    database.crash();
    database.up();
    after_more_runs(60);

    // It freezes with results on their way to it, but between two writes: docs/guarantees.md has that gap.
    let gate = Gate::default();
    answer_at(gate.clone());
    cards.extend(wave());
    wait("every place is taken, and nothing is being written", || {
        gate.waiting() == 3 * CONCURRENCY && d.cards_in_state("writing") == 0
    });
    b.daemon.frozen_during(|| {
        gate.open();
        wait("the others have all boards", || {
            Vec::from_iter(d.placement().into_values().flatten()).len() == BOARDS && d.placement().len() == 2
        });
    });
    b.daemon.wait_for_log("lost the lease");
    cards.extend(wave());
    after_more_runs(60);
    c.daemon.kill();
    database.crash();
    database.up();
    let c = project.replica("c");

    wait_while_runs_start(model, AGENTS.len() * cards.len());
    for (fake, card) in &cards {
        reaches_done(&***fake, card, &AGENTS).await;
    }
    [b, c, d].into_iter().for_each(|replica| drop(replica.daemon.stop()));
    let (calls, runs) = (model.count(), BTreeSet::from_iter(keys(model)).len());
    assert_eq!(runs, AGENTS.len() * cards.len(), "a repeated run keeps its key");
    assert_eq!(cards.iter().map(|(fake, card)| fake.look(card).unwrap().count("signed")).sum::<usize>(), runs);
    assert!(calls - runs <= 3 * CONCURRENCY, "only the runs of the three that were cut off are repeated: {calls}");
    println!("{} cards, {runs} runs, {} calls repeated under their key", cards.len(), calls - runs);
}

/// All of them can take longer than one wait allows.
fn wait_while_runs_start(model: &Model, runs: usize) {
    while model.count() < runs {
        let before = model.count();
        wait("another run starts", || model.count() > before);
    }
}
