//! Jira: the conformance suite, and the traps of its API.

mod reading;
mod sdk;
mod setup;
mod writing;

use jiff::Timestamp;
use kanbridge_connectors::*;
use kanbridge_fakes::jira::{Agents, Fake, State};
use kanbridge_fakes::kit::{FakeBoard, Hosted, Kind, OWNER};
use serde_json::json;

use crate::conformance::{Rig, file, write};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());
conformance_cases! { Fake::start(); results::a_long_result_is_attached_once_whatever_the_outputs, setup::an_address_works_without_its_scheme, }

/// The cases that depend on what an assignee is.
macro_rules! with_agents_as {
    ($module:ident, $agents:expr) => {
        mod $module {
            use super::*;

            conformance_cases! { Fake::of($agents);
                reads::a_poll_hints_at_new_moved_and_reassigned_cards,
                reads::a_read_gives_the_card_as_it_is_now,
                writes::each_write_is_found_only_once_it_has_landed,
                writes::a_move_changes_column_and_assignee_together,
                writes::a_move_is_not_completed_after_a_person_took_the_card,
                flow::a_card_is_added_once_with_its_parent_and_blockers,
                faults::each_write_lands_once_after_saved_then_503,
            }
        }
    };
}

with_agents_as!(agents_as_users, Agents::Users);
with_agents_as!(agents_as_options, Agents::Select);

async fn start() -> Rig<Fake> {
    Rig::start(Fake::start()).await
}

/// On a site that differs from the usual one, and with further keys.
async fn start_with(change: impl FnOnce(&mut State), keys: &str) -> Rig<Fake> {
    let fake = Fake::start();
    fake.with(change);
    Rig::with(fake, keys).await
}
