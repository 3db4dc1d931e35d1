//! GitHub: the shared suites, and the traps of its API.

mod forge;
mod people;
mod reading;
mod sdk;
mod setup;
mod writing;

use jiff::Timestamp;
use kanbridge_connectors::*;
use kanbridge_fakes::github::{APP, BRIDGE, Fake, MEMBER, State};
use kanbridge_fakes::kit::{FakeBoard, Fault, GUEST, Hosted, Kind, OWNER};
use serde_json::json;

use crate::conformance::{Rig, again, file, leads_to_read, note, write};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());
conformance_cases! { Fake::start();
    results::chinese_emphasis_and_a_break_in_a_cell_survive_the_vendors_parser,
}

mod forge_suite {
    forge_suite!(start: kanbridge_fakes::github::Repository::start(), open: kanbridge_connectors::github::forge);
}

async fn start() -> Rig<Fake> {
    Rig::start(Fake::start()).await
}

fn points(rig: &Rig<Fake>) -> u64 {
    State::points(rig.fake.control().log().iter().map(|entry| &*entry.request))
}

fn add_draft(rig: &Rig<Fake>, column: &str) -> String {
    let card = rig.fake.with(|state| state.add_draft(OWNER, "Tides", "For pilots."));
    rig.fake.move_card(OWNER, &card, column);
    card
}

/// The id of the field that holds the columns.
fn status_field(state: &State) -> String {
    state.field(&state.project, "Status").unwrap()["id"].as_str().unwrap().to_owned()
}
