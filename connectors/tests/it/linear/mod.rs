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

async fn start() -> Rig<Fake> {
    Rig::start(Fake::start()).await
}
