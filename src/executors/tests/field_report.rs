//! Seven faults that people have met when running agents from Hermes's own board.

use FailureClass::{Passing, Permanent};
use kanbridge_fakes::hermes::Version;
use kanbridge_fakes::model::{Gate, Reply};
use serde_json::json;

use super::command::shell;
use super::hermes_kanban::{calls, stand_in};
use super::*;

#[tokio::test]
async fn work_cut_short_by_a_timeout_is_never_a_success() {
    let graceful = shell("trap 'echo done; exit 0' TERM; echo half; sleep 60 & wait", "timeout = '300ms'");
    graceful.fails(Passing, "timed out").await;

    // An agent's own limit on a command is lifted to ours.
    for (kind, name, limit) in
        [("claude", "BASH_DEFAULT_TIMEOUT_MS", 7_200_000), ("hermes-cli", "TERMINAL_TIMEOUT", 7200)]
    {
        let command = format!("['sh', '-c', 'echo \"<${name}>\" >&2; exit 1']");
        let bench = Bench::new(&format!("kind = '{kind}'\ncommand = {command}\ntimeout = '2h'"));
        bench.fails(Passing, &format!("<{limit}>")).await;
    }
}

#[tokio::test]
async fn hermes_giving_up_is_a_passing_failure_and_the_next_attempt_a_new_task() {
    let mut bench = stand_in("worker_attempts = 2", "blocked", json!({"outcome": "gave_up", "error": "crashed twice"}));
    bench.fails(Passing, "crashed twice").await;
    bench.call.this_try.generation = 1;
    bench.fails(Passing, "crashed twice").await;
    assert!(calls(&bench).contains("--idempotency-key=key-1-1 "));
}

#[tokio::test]
async fn the_timeout_fires_on_every_kind_by_our_own_clock() {
    let timeout = "timeout = '200ms'";
    let (model, completion) = openai::openai(timeout);
    let (rig, _fake) = hermes::Rig::fake(Version::Released, hermes::options(false));
    let _gates = [model.hold_next(), rig.model.hold_next()];
    let cli = Bench::new(&format!("kind = 'codex'\ncommand = ['sh', '-c', 'sleep 60']\n{timeout}"));
    let task = stand_in(timeout, "running", json!({}));
    for bench in [&completion, &rig.bench(timeout), &cli, &task] {
        bench.fails(Passing, "timed out after 200ms").await;
    }
    assert!(calls(&task).ends_with("reassign t_1 none --reclaim\nkanban --board=blog archive t_1\n"));
}

#[tokio::test]
async fn a_worker_that_is_alive_but_stuck_is_ended() {
    let stall = "stall_timeout = '1500ms'";
    let (model, completion) = openai::openai(stall);
    model.always(Reply::text("half and half").held_midway(&Gate::default()));
    let (rig, _fake) = hermes::Rig::fake(Version::Released, hermes::options(false));
    let _gate = rig.model.hold_next();
    let (on_gateway, program) = (rig.bench(stall), shell("echo working; sleep 60", stall));
    let stalls = [&completion, &on_gateway, &program].map(|bench| bench.fails(Passing, "stalled: no sign of life"));
    futures_util::future::join_all(stalls).await;
}

#[tokio::test]
async fn no_card_waits_for_what_is_not_set_up() {
    let bench = stand_in("profile = 'writer'", "ready", json!({}));
    std::fs::write(bench.dir.path().join("dispatch"), r#"{"skipped_nonspawnable": ["t_1"]}"#).unwrap();
    bench.fails(Permanent, "hermes profile create writer").await;
    stand_in("", "triage", json!({})).fails(Permanent, "nothing will run it").await;
    Bench::new("kind = 'kimi'\ncommand = ['./absent']").fails(Permanent, "install it").await;
}

#[tokio::test]
async fn every_line_of_a_long_run_reaches_its_log() {
    let bench = shell(r#"awk 'BEGIN { for (n = 1; n <= 25000; n++) printf "%0200d\n", n }' >&2; echo done"#, "");
    let log = logged(&bench.start().end().await.1);
    assert!(log.len() > 5_000_000 && log.lines().map(|line| line.parse().unwrap_or(0)).eq(1..=25_000));
}

#[tokio::test]
async fn a_hermes_board_must_be_named_and_must_exist() {
    let unnamed = Config::parse("/team/kanbridge.toml".as_ref(), "[executors.x]\nkind = 'hermes-kanban'");
    assert!(unnamed.unwrap_err().message.contains("`board`"));
    let script = r#"echo "kanban: board blgo does not exist." >&2"#;
    let bench = Bench::new(&format!("kind = 'hermes-kanban'\nboard = 'blgo'\ncommand = ['sh', '-c', '{script}']"));
    bench.fails(Permanent, "board blgo does not exist").await;
    assert!(bench.check().await.starts_with("Error"));
}
