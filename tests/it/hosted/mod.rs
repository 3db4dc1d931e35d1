//! The real binary on each hosted board. A board joins with `hosted_board!` and a place in `every_hosted_board`.

mod conversation;
mod crashes;
mod from_the_api;
mod gitea_only;
mod github_only;
mod live_check;
mod notion_only;
mod on_the_card;
mod outsiders;
mod people;
mod pipeline;
mod requests;
mod results;
mod schedules;
mod setup;
pub mod site;
mod together;
mod typing;

use kanbridge_fakes::kit::*;
use kanbridge_fakes::{gitea, github, jira, linear, notion, trello};

use self::site::*;

macro_rules! cases {
    (@one $fake:expr, [$($why:literal)?], $module:ident, $case:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        $(#[ignore = $why])?
        async fn $case() {
            $module::$case(Site::new($fake)).await;
        }
    };
    ($fake:expr, ignore = $why:tt; $($module:ident::$case:ident,)*) => {
        $(cases!(@one $fake, $why, $module, $case);)*
    };
    ($fake:expr; $($cases:tt)*) => {
        cases!($fake, ignore = []; $($cases)*);
    };
}

macro_rules! hosted_board {
    ($name:ident $(ignore = $why:literal)?, $fake:expr $(, $module:ident::$case:ident)*) => {
        mod $name {
            use super::*;

            cases! { $fake, ignore = [$($why)?];
                pipeline::polling_alone_takes_cards_through_three_agents,
                pipeline::a_comment_just_before_our_move_reaches_the_next_agent,
                pipeline::a_card_that_leaves_and_comes_back_after_our_move_runs_again,
                pipeline::repeated_deliveries_run_each_stage_once,
                pipeline::late_and_missing_deliveries_change_nothing,
                pipeline::only_a_signed_delivery_of_a_bounded_size_is_taken,
                crashes::an_acknowledged_delivery_outlives_a_kill,
                crashes::a_run_cut_off_by_a_kill_is_repeated_under_its_key,
                crashes::a_restored_outbox_writes_nothing_twice,
                crashes::a_kill_at_any_write_costs_no_run_and_doubles_nothing,
                crashes::writes_that_are_saved_then_refused_land_once,
                conversation::words_during_a_run_give_two_extra_turns_and_then_a_note,
                conversation::a_bots_comment_starts_nothing_and_is_marked_in_later_prompts,
                conversation::under_allow_users_a_stranger_starts_nothing_and_an_edit_gets_only_the_note,
                conversation::comments_and_results_come_in_their_true_order,
                from_the_api::a_move_and_a_comment_outlive_a_kill_and_land_once,
                from_the_api::the_shell_changes_a_card_without_a_daemon,
                live_check::the_live_check_passes_beside_a_daemon_and_leaves_nothing,
                live_check::a_failed_live_check_archives_its_card_and_quotes_nothing,
                live_check::an_interrupted_live_check_archives_its_card,
                on_the_card::the_mark_shows_during_a_run_unless_it_is_off,
                on_the_card::a_long_draft_reaches_the_card_and_the_next_agent_whole,
                on_the_card::a_failed_run_leaves_its_reason_and_no_mark,
                on_the_card::the_log_names_a_card_by_its_key,
                typing::a_card_runs_once_its_text_has_stopped_changing,
                typing::a_new_card_waits_for_its_text_and_a_dragged_one_does_not,
                people::comment_and_drag_back_is_rework,
                results::every_upload_reaches_the_prompt_or_is_named_on_the_card,
                results::a_result_whose_file_is_gone_is_restored_or_holds_the_card,
                results::only_allowed_users_uploads_reach_the_agent,
                people::a_deleted_card_has_its_run_cancelled,
                people::a_card_taken_away_during_its_run_stays_where_it_was_put,
                people::allow_users_limits_whose_moves_and_comments_count,
                schedules::a_scheduled_card_is_added_once_across_a_kill_and_runs_whoever_is_allowed,
                setup::a_pasted_url_and_check_fix_lead_to_a_finished_card,
                setup::a_dead_token_shows_in_status_and_nowhere_else,
                requests::an_idle_poll_is_one_request,
                requests::a_pipeline_keeps_to_its_budget,
                requests::a_stage_keeps_to_its_budget,
                requests::a_handover_takes_at_most_two_more_requests,
                requests::a_backlog_draws_no_429,
                $($module::$case,)*
            }
        }
    };
}

hosted_board!(
    on_notion,
    notion::Fake::start(),
    typing::a_blank_card_waits_until_it_is_typed_and_takes_no_room,
    requests::a_poll_that_overtakes_the_first_read_costs_no_second
);
hosted_board!(
    on_trello,
    trello::Fake::start(),
    setup::check_fix_registers_the_webhook,
    setup::an_address_with_a_filter_that_cannot_be_applied_is_refused,
    setup::a_board_with_such_a_filter_in_its_config_runs_nothing_and_stops_no_other
);
hosted_board!(
    on_jira,
    jira::Fake::start(),
    setup::an_address_with_a_filter_that_cannot_be_applied_is_refused,
    setup::a_board_with_such_a_filter_in_its_config_runs_nothing_and_stops_no_other
);
hosted_board!(
    on_linear,
    linear::Fake::start(),
    setup::an_address_with_a_filter_that_cannot_be_applied_is_refused,
    setup::a_board_with_such_a_filter_in_its_config_runs_nothing_and_stops_no_other
);
hosted_board!(
    on_github,
    github::Fake::start(),
    setup::a_board_with_such_a_filter_in_its_config_runs_nothing_and_stops_no_other
);
hosted_board!(
    on_gitea ignore = "needs Gitea",
    gitea::Board::administered(),
    setup::check_fix_registers_the_webhook,
    gitea_only::a_closed_blocker_that_was_never_a_card_gets_no_note,
    setup::a_board_with_such_a_filter_in_its_config_runs_nothing_and_stops_no_other
);

mod on_public_github {
    use super::*;

    cases! { github::Fake::public();
        outsiders::an_outsiders_words_and_files_reach_no_agent,
        outsiders::an_outsiders_edit_holds_the_card_until_it_is_accepted,
        outsiders::an_edit_between_the_move_and_our_first_read_holds_the_card,
        outsiders::the_title_of_an_outsiders_blocker_reaches_no_other_cards_agent,
        outsiders::allow_users_can_let_an_outsider_in,
    }
}

mod on_public_gitea {
    use super::*;

    cases! { gitea::Board::with_outsider(), ignore = ["needs Gitea"];
        outsiders::an_outsiders_words_and_files_reach_no_agent,
        outsiders::an_outsiders_edit_holds_the_card_until_it_is_accepted,
        outsiders::an_edit_between_the_move_and_our_first_read_holds_the_card,
        outsiders::the_title_of_an_outsiders_blocker_reaches_no_other_cards_agent,
        outsiders::allow_users_can_let_an_outsider_in,
        gitea_only::an_outsider_who_reopens_their_issue_starts_nothing,
    }
}

mod on_bare_gitea {
    use super::*;

    cases! { gitea::Board::without_labels(), ignore = ["needs Gitea"];
        gitea_only::check_fix_turns_a_new_repository_into_a_board,
    }
}

/// Set-ups that take other paths through their connector.
mod on_trello_with_labels {
    use super::*;

    cases! { trello::Fake::with_labels();
        pipeline::repeated_deliveries_run_each_stage_once,
        crashes::writes_that_are_saved_then_refused_land_once,
    }
}

mod on_notion_with_fields {
    use super::*;

    cases! { notion::Fake::of(notion::Layout::Chinese);
        conversation::words_during_a_run_give_two_extra_turns_and_then_a_note,
        people::comment_and_drag_back_is_rework,
    }
}

fn every_hosted_board() -> [(&'static str, Box<dyn Hosted>); 5] {
    [
        ("notion", Box::new(notion::Fake::start())),
        ("trello", Box::new(trello::Fake::start())),
        ("jira", Box::new(jira::Fake::start())),
        ("linear", Box::new(linear::Fake::start())),
        ("github", Box::new(github::Fake::start())),
    ]
}
