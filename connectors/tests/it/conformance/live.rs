//! The steps of `check --live`, in their order and on one card.

use std::time::Duration;

use kanbridge_connectors::Column;
use kanbridge_connectors::live::{Outcome, Patience, Stop, run, scratch_title};
use kanbridge_fakes::kit::{FakeBoard, OWNER};

use super::*;

pub async fn every_step_of_the_live_check_passes_and_no_other_card_changes(fake: impl FakeBoard) {
    assert_every_step_passes(&Rig::open(fake, "")).await;
}

pub async fn assert_every_step_passes(rig: &Rig<impl FakeBoard>) {
    let others = ["Ideas", "Draft"].map(|column| rig.fake.add_card(OWNER, column, "Tides", "A brief."));
    let seen = || others.each_ref().map(|card| rig.look(card));
    let (before, cards) = (seen(), rig.board.list().await.unwrap().cards.len());
    let free = |columns: Vec<Column>| {
        let free = columns.into_iter().filter(|column| !ROUTED.iter().any(|name| column.is_called(name)));
        free.map(|column| column.id).collect()
    };
    let patience = Patience { read: Duration::ZERO, ..Patience::default() };
    let report = run(&*rig.board, &scratch_title(), free, patience, Stop::default()).await;
    assert!(report.steps.iter().all(|step| step.outcome == Outcome::Ok), "{:?}: {report:#?}", rig.settings);
    assert_eq!(report.steps.last().map(|step| step.name), Some("archive it"));
    assert_eq!((seen(), rig.board.list().await.unwrap().cards.len()), (before, cards));
}
