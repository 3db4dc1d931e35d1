//! The Notion connector against its fake.

mod reads;
mod sdk;
mod setup;
mod writes;

use kanbridge_fakes::notion::{Fake, Layout};

board_conformance!(Fake::start());
hosted_conformance!(Fake::start());
conformance_cases! { Fake::start(); results::a_long_result_is_attached_once_whatever_the_outputs, setup::an_address_works_without_its_scheme, }

/// People as assignees, and a comment as the working mark.
mod new_board {
    use super::*;

    conformance_cases! { Fake::of(Layout::New);
        reads::a_sweep_lists_the_columns_and_every_routed_card,
        reads::a_poll_hints_at_new_moved_and_reassigned_cards,
        reads::a_deleted_card_is_gone_and_harms_no_other,
        writes::a_move_changes_column_and_assignee_together,
        writes::our_writes_look_like_no_move_and_no_comment,
        writes::a_move_that_a_person_undid_is_never_called_missing,
        writes::a_move_is_not_completed_after_a_person_took_the_card,
        writes::the_working_mark_comes_and_goes_also_across_a_restart,
        writes::a_stage_keeps_to_its_budget,
        faults::a_lost_reply_to_the_mark_leaves_no_mark_behind,
        flow::a_card_is_added_once_with_its_parent_and_blockers,
        setup::check_passes_a_sound_board_and_names_a_missing_column,
    }
}

/// Selects, and results in a field.
mod chinese_database {
    use super::*;

    board_conformance!(Fake::of(Layout::Chinese));
    conformance_cases! { Fake::of(Layout::Chinese);
        faults::each_write_lands_once_after_saved_then_503,
        faults::each_write_lands_once_after_a_plain_503,
        setup::a_pasted_url_gives_settings_that_work,
    }
}
