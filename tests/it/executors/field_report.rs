//! Seven faults that people have met when running agents from Hermes's own board, in the order of their report.

use kanbridge_fakes::hermes::{Fake, Version};
use kanbridge_fakes::model::{Gate, Model, Reply};
use serde_json::{Value, json};

use super::{assert_failed_saying, on_gateway, options, with_card};
use crate::support::Project;

/// An executor of this kind whose program is a shell script.
fn scripted(kind: &str, script: &str, more_keys: &str) -> Project {
    let project = with_card(&format!("kind = '{kind}'\ncommand = ['./agent.sh']\n{more_keys}"));
    project.write_script("agent.sh", script);
    project
}

fn on_completions(model: &Model, more_keys: &str) -> Project {
    with_card(&format!("kind = 'openai'\nbase_url = '{}'\nmodel = 'stub-model'\n{more_keys}", model.url()))
}

/// A `hermes` that notes its calls, and shows its first task, its second and so on with this status and last run.
fn on_tasks(tasks: &[(&str, Value)], more_keys: &str) -> Project {
    let script = r#"echo "$@" >>calls; [ "$3" = show ] && cat "show-$(grep -c 'blog create' calls)" || cat "$3""#;
    let project = scripted("hermes-kanban", script, &format!("board = 'blog'\n{more_keys}"));
    project.write("create", r#"{"id": "t_1", "status": "ready"}"#);
    project.write("dispatch", "{}");
    for (number, (status, run)) in (1..).zip(tasks) {
        let shown = json!({"task": {"id": "t_1", "status": status}, "latest_summary": run["summary"], "runs": [run]});
        project.write(&format!("show-{number}"), &shown.to_string());
    }
    project
}

fn each_fails_saying(projects: &[&Project], words: &str) {
    let daemons = projects.iter().map(|project| {
        project.configure("retry.max_attempts = 1");
        project.spawn(&["run", "--until-idle"])
    });
    for (project, mut daemon) in projects.iter().zip(daemons.collect::<Vec<_>>()) {
        assert!(daemon.exit().success());
        assert_failed_saying(project, words);
    }
}

#[test]
fn work_cut_short_by_a_timeout_is_never_a_success() {
    let graceful = "trap 'echo done; exit 0' TERM; echo half; sleep 600 & wait";
    each_fails_saying(&[&scripted("command", graceful, "timeout = '300ms'")], "timed out");

    // An agent's own limit on a command is lifted to ours.
    for (kind, name, limit) in
        [("claude", "BASH_DEFAULT_TIMEOUT_MS", 7_200_000), ("hermes-cli", "TERMINAL_TIMEOUT", 7200)]
    {
        let project = scripted(kind, &format!("echo \"a limit of ${name} units\" >&2; exit 1"), "timeout = '2h'");
        each_fails_saying(&[&project], &format!("a limit of {limit} units"));
    }
}

#[test]
fn two_passing_failures_block_no_pipeline() {
    let gave_up = ("blocked", json!({"outcome": "gave_up", "error": "crashed"}));
    let project = on_tasks(&[gave_up.clone(), gave_up, ("done", json!({"summary": "Tides rise."}))], "");
    project.run_until_idle();
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
    assert_eq!(project.results_of("Tides"), ["Tides rise."]);
    let calls = project.read("calls");
    let keys: Vec<&str> = calls.split(' ').filter(|word| word.starts_with("--idempotency-key=")).collect();
    assert_eq!(keys[1..], [format!("{}-1", keys[0]), format!("{}-2", keys[0])], "each attempt is a new task");
}

#[test]
fn the_timeout_fires_on_every_kind_by_our_own_clock() {
    let (timeout, model) = ("timeout = '200ms'", Model::start());
    model.always(Reply::text("late").held(&Gate::default()));
    let gateway = Fake::start(&model, Version::Released, options(60));
    let task = on_tasks(&[("running", json!({}))], timeout);
    let (completion, run) = (on_completions(&model, timeout), on_gateway(&gateway.url(), timeout));
    each_fails_saying(&[&completion, &run, &scripted("codex", "sleep 600", timeout), &task], "timed out after 200ms");
    assert!(task.read("calls").ends_with("reassign t_1 none --reclaim\nkanban --board=blog archive t_1\n"));
}

#[test]
fn a_worker_that_is_alive_but_stuck_is_ended() {
    let (stall, model) = ("stall_timeout = '1500ms'", Model::start());
    model.always(Reply::text("half and half").held_midway(&Gate::default()));
    let silent_model = Model::start();
    let _gate = silent_model.hold_next();
    let gateway = Fake::start(&silent_model, Version::Released, options(60));
    let [program, cli] = ["command", "claude"].map(|kind| scripted(kind, "echo working; sleep 600", stall));
    let (completion, run) = (on_completions(&model, stall), on_gateway(&gateway.url(), stall));
    each_fails_saying(&[&completion, &run, &program, &cli], "stalled: no sign of life");
}

#[test]
fn no_card_waits_in_silence_for_what_is_not_set_up() {
    let no_profile = on_tasks(&[("ready", json!({}))], "profile = 'writer'");
    no_profile.write("dispatch", r#"{"skipped_nonspawnable": ["t_1"]}"#);
    each_fails_saying(&[&no_profile], "hermes profile create writer");
    each_fails_saying(&[&on_tasks(&[("triage", json!({}))], "")], "nothing will run it");
    each_fails_saying(&[&with_card("kind = 'kimi'\ncommand = ['./absent']")], "install it");

    let model = Model::start();
    let gateway = Fake::start(&model, Version::Released, options(60));
    let no_key = with_card(&format!("kind = 'hermes'\nbase_url = '{}'", gateway.url()));
    assert!(no_key.fails(&["run", "--until-idle"]).contains("API_SERVER_KEY"));
}

#[test]
fn the_log_of_a_long_run_is_kept_whole() {
    let script = r#"awk 'BEGIN { for (n = 1; n <= 2500; n++) printf "%02000d\n", n }' >&2; echo ok"#;
    let project = scripted("command", script, "");
    project.run_until_idle();
    let log = project.ok(&["logs", "Tides"]);
    let numbers = log.lines().map(str::trim).filter(|line| line.len() == 2000).map(|line| line.parse().unwrap_or(0));
    assert!(numbers.eq(1..=2500));
}

#[test]
fn a_hermes_board_must_be_named_and_must_exist() {
    assert!(with_card("kind = 'hermes-kanban'").fails(&["run", "--until-idle"]).contains("`board`"));
    // Like the real one, it exits 0 all the same.
    let project = scripted("hermes-kanban", "echo 'kanban: board blgo does not exist.' >&2", "board = 'blgo'");
    assert!(!project.command(&["check"]).output().unwrap().status.success());
    each_fails_saying(&[&project], "board blgo does not exist");
}
