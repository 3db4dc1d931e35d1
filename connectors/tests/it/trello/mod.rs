//! Trello: the conformance suite, and the traps of its API.

mod polling;
mod reading;
mod setup;
mod writing;

use jiff::Timestamp;
use kanbridge_connectors::*;
use kanbridge_fakes::kit::{FakeBoard, Fault, GUEST, Hosted, Kind, OWNER, Reply};
use kanbridge_fakes::trello::{BRIDGE, Content, Fake};

use crate::conformance::{Rig, again, file, long_draft, write};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());
conformance_cases! { Fake::start(); results::a_long_result_is_attached_once_whatever_the_outputs, setup::an_address_works_without_its_scheme, }
conformance_cases! { Fake::start(); results::chinese_emphasis_and_a_break_in_a_cell_survive_the_vendors_parser, }

/// The cases that depend on what an assignee is.
mod agents_as_labels {
    conformance_cases! { super::Fake::with_labels();
        reads::a_sweep_lists_the_columns_and_every_routed_card,
        reads::a_read_gives_the_card_as_it_is_now,
        writes::each_write_is_found_only_once_it_has_landed,
        writes::a_move_changes_column_and_assignee_together,
        writes::our_writes_look_like_no_move_and_no_comment,
        flow::a_card_is_added_once_with_its_parent_and_blockers,
        faults::each_write_lands_once_after_saved_then_503,
        faults::each_write_lands_once_after_a_plain_503,
    }
}

async fn start() -> Rig<Fake> {
    Rig::start(Fake::start()).await
}

fn changed(hints: &[Hint]) -> Vec<&str> {
    hints.iter().filter(|hint| hint.changed).map(|hint| hint.card.as_str()).collect()
}
