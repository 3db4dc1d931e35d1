use FailureClass::{Passing, Permanent, Unanswered, Wait};
use kanbridge_fakes::model::Reply;
use serde_json::{Value, json};

use super::clis::Rig;
use super::*;

/// A `hermes` that notes each call, and answers `kanban VERB` with the file of that name. Where there is none it
/// complains and, like the real one, exits 0.
pub fn stand_in(more_keys: &str, status: &str, last_run: Value) -> Bench {
    let script = r#"echo "$@" >>calls; cat "$3" || true"#;
    let bench = Bench::new(&format!(
        "kind = 'hermes-kanban'\nboard = 'blog'\ncommand = ['sh', '-c', '{script}', 'sh']\n{more_keys}"
    ));
    let task = json!({"id": "t_1", "status": status, "result": null});
    let shown = json!({"task": task, "latest_summary": last_run["summary"], "runs": [last_run]});
    for (verb, document) in [("create", task), ("dispatch", json!({})), ("show", shown)] {
        std::fs::write(bench.dir.path().join(verb), document.to_string()).unwrap();
    }
    bench
}

pub fn calls(bench: &Bench) -> String {
    std::fs::read_to_string(bench.dir.path().join("calls")).unwrap()
}

#[tokio::test]
async fn a_task_has_our_key_and_limits_and_is_dispatched_at_once() {
    let bench = stand_in("timeout = '10m'\nworker_attempts = 3", "done", json!({"summary": "Tides rise."}));
    assert_eq!(bench.run().await.unwrap().text, "Tides rise.");
    let calls = calls(&bench);
    for part in ["--idempotency-key=key-1 ", "--max-runtime=600 ", "--max-retries=3 ", "kanban --board=blog dispatch"] {
        assert!(calls.contains(part), "{calls}");
    }
}

#[tokio::test]
async fn exit_0_without_json_is_a_failure_that_keeps_the_key() {
    let bench = stand_in("", "done", json!({}));
    std::fs::remove_file(bench.dir.path().join("create")).unwrap();
    bench.fails(Unanswered, "`hermes kanban create` failed").await;
}

#[tokio::test]
#[ignore = "needs Hermes Agent"]
async fn a_real_worker_finishes_or_asks_and_is_not_started_twice() {
    let rig = Rig::new("hermes-kanban");
    let mut bench = rig.bench("board = 'default'");
    assert!(bench.check().await.starts_with("Ok"));
    let finish = Reply::tool("kanban_complete", json!({"summary": "潮汐 rise\n\nand fall"}));
    rig.model.script([Reply::tool("kanban_show", json!({})), finish]);
    assert_eq!(bench.run().await.unwrap().text, "潮汐 rise\n\nand fall");
    assert!(rig.model.requests()[1].tool_results[0].contains("Use plain words."));
    rig.model.received(3).await;

    bench.call.this_try.resend = true;
    assert_eq!((bench.run().await.unwrap().text.as_str(), rig.model.count()), ("潮汐 rise\n\nand fall", 3));

    bench.call.this_try.key = "key-2".into();
    rig.model.script([Reply::tool("kanban_block", json!({"reason": "Which sea?"}))]);
    assert_eq!(bench.run().await.unwrap().text, "BLOCKED: Which sea?");
}

#[tokio::test]
#[ignore = "needs Hermes Agent"]
async fn a_real_worker_is_ended_on_cancel_and_its_model_error_is_classed() {
    let rig = Rig::new("hermes-kanban");
    let mut bench = rig.bench("board = 'default'");
    let gate = rig.model.hold_next();
    let running = bench.start();
    gate.reached().await;
    running.stop(Stop::Cancel).await;
    eventually("the worker has ended", || gate.waiting() == 0).await;

    bench.call.this_try.key = "key-2".into();
    rig.model.always(Reply::error(429));
    bench.fails(Wait(None), "HTTP 429").await;
}

#[tokio::test]
#[ignore = "needs Hermes Agent"]
async fn the_real_hermes_has_no_such_board_or_profile() {
    let rig = Rig::new("hermes-kanban");
    for (keys, words) in [("board = 'blgo'", "does not exist"), ("board = 'default'\nprofile = 'x'", "no profile `x`")]
    {
        let bench = rig.bench(keys);
        bench.fails(Permanent, words).await;
        let found = bench.check().await;
        assert!(found.starts_with("Error") && found.contains(words), "{found}");
    }
}

#[tokio::test]
async fn a_task_that_somebody_put_away_is_not_waited_for() {
    stand_in("", "archived", json!({})).fails(Permanent, "nothing will run it").await;
    stand_in("", "blocked", json!({"outcome": "crashed", "error": "pid gone"})).fails(Passing, "pid gone").await;
}
