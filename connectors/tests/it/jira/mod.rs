//! Jira: the conformance suite, and the traps of its API.

use kanbridge_fakes::jira::{Agents, Fake};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());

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
                faults::each_write_lands_once_after_saved_then_503,
            }
        }
    };
}

with_agents_as!(agents_as_users, Agents::Users);
with_agents_as!(agents_as_options, Agents::Select);
