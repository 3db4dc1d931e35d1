//! The three classes of failure, and that nothing waits in silence.

use kanbridge_fakes::model::{Model, Reply};

use super::keys;
use crate::support::Project;

#[test]
fn passing_failures_are_tried_again_under_new_server_keys() {
    let model = Model::start();
    let project = Project::blog(&model);
    model.script([Reply::error(503), Reply::error(500)]);
    project.add_card("Review", "Tides");
    project.run_until_idle();
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
    let keys = keys(&model);
    assert_eq!(keys[1..], [format!("{}-1", keys[0]), format!("{}-2", keys[0])]);
}

#[test]
fn a_request_that_got_no_answer_is_sent_again_as_it_was() {
    let model = Model::start();
    let project = Project::blog(&model);
    model.script([Reply::hang_up()]);
    project.add_card("Review", "Tides");
    project.run_until_idle();
    let requests = model.requests();
    assert_eq!((&requests[0].idempotency_key, &requests[0].body), (&requests[1].idempotency_key, &requests[1].body));
}

#[test]
fn a_card_that_fails_for_good_says_why_and_starts_afresh_when_dragged_back_or_retried() {
    let model = Model::start();
    let project = Project::blog(&model);
    model.script((0..4).map(|_| Reply::error_saying(503, "overloaded")).chain([Reply::error_saying(400, "too long")]));
    project.add_card("Review", "Tides");
    project.run_until_idle();
    assert_eq!((project.column_of("Tides").unwrap().as_str(), model.count()), ("Failed", 4));
    let card = project.lines_of("Tides");
    assert!(card.contains("503") && card.contains("overloaded"), "{card}");

    project.drag("Tides", Some("Review"));
    project.run_until_idle();
    assert_eq!((project.column_of("Tides").unwrap().as_str(), model.count()), ("Failed", 5), "a 400 is not retried");
    assert!(project.ok(&["why", "Tides"]).contains("too long"));

    project.ok(&["retry", "Tides"]);
    project.run_until_idle();
    assert_eq!((project.column_of("Tides").unwrap().as_str(), model.count()), ("Done", 6));
}

#[test]
fn without_a_failed_column_the_card_stays_with_its_reason_and_rests() {
    let project = Project::scripted_blog("echo ran >> \"$PROJECT/runs\"; echo 'no ink' >&2; exit 3");
    project.write("kanban.md", "## Review (Editor)\n- [ ] Tides\n\n## Done\n");
    project.configure("retry.max_attempts = 2");
    project.run_until_idle();
    project.run_until_idle();
    assert_eq!(project.column_of("Tides").unwrap(), "Review");
    assert!(project.lines_of("Tides").contains("no ink"));
    assert_eq!(project.read("runs").lines().count(), 2);
}

#[test]
fn a_rate_limit_spends_no_attempt_and_counts_toward_no_cap() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.configure("retry.max_attempts = 1\nlimits.runs_per_card = 1");
    model.script([Reply::error(429), Reply::error(429)]);
    project.add_card("Review", "Tides");
    project.run_until_idle();
    assert_eq!((project.column_of("Tides").unwrap().as_str(), model.count()), ("Done", 3));
}

#[test]
fn a_long_wait_pauses_the_executor_across_a_restart_until_resume() {
    let model = Model::start();
    let project = Project::blog(&model);
    model.script([Reply::error(429).retry_after(3600)]);
    project.add_card("Review", "Tides");
    let daemon = project.start();
    project.wait_for_state("Tides", "waiting");
    daemon.kill();
    project.add_card("Review", "Currents");
    let _daemon = project.start();
    assert!(project.wait_for_state("Currents", "waiting").contains("executor main is paused"));
    assert_eq!(model.count(), 1);
    project.ok(&["resume"]);
    project.wait_for_column("Tides", "Done");
}

#[test]
fn a_refused_key_fails_no_card_and_reaches_no_log() {
    let model = Model::start();
    let mut project = Project::blog(&model);
    project.configure("executors.main.api_key_env = 'MODEL_KEY'");
    model.require_key("the-right-key");
    project.set_env("MODEL_KEY", "the-wrong-key");
    project.add_card("Review", "Tides");
    let log = project.fails(&["run", "--until-idle"]);
    assert!(log.contains("401") && !log.contains("the-wrong-key"), "{log}");
    assert_eq!(project.column_of("Tides").unwrap(), "Review");
    project.set_env("MODEL_KEY", "the-right-key");
    project.run_until_idle();
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
}

#[test]
fn a_card_whose_agent_has_no_executor_says_so_and_goes_on_once_it_has_one() {
    let project = Project::scripted_blog("echo done");
    project.write("kanbridge.toml", "server.listen = '127.0.0.1:0'");
    project.add_card("Review", "Tides");
    assert!(project.fails(&["run", "--until-idle"]).contains("default_executor"));
    let _daemon = project.start();
    project.configure("[executors.main]\nkind = 'command'\ncommand = ['./agent.sh']");
    project.wait_for_column("Tides", "Done");
}

#[test]
fn a_board_that_is_down_holds_up_no_other() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.configure("[boards.absent]\nkind = 'markdown'\npath = 'nowhere.md'");
    project.add_card("Review", "Tides");
    assert!(project.fails(&["run", "--until-idle"]).contains("nowhere.md"));
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
}
