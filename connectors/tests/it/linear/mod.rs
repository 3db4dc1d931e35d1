//! Linear: the conformance suite, and the traps of its API.

mod reading;
mod sdk;
mod setup;
mod writing;

use jiff::Timestamp;
use kanbridge_connectors::*;
use kanbridge_fakes::kit::{FakeBoard, Fault, GUEST, Hosted, Kind, OWNER, Reply};
use kanbridge_fakes::linear::{DELEGATE, Fake, State};
use serde_json::json;

use crate::conformance::{Rig, file};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());
conformance_cases! { Fake::start(); results::a_long_result_is_attached_once_whatever_the_outputs, setup::an_address_works_without_its_scheme, }
conformance_cases! { Fake::start(); results::chinese_emphasis_and_a_break_in_a_cell_survive_the_vendors_parser, }

async fn start() -> Rig<Fake> {
    Rig::start(Fake::start()).await
}
