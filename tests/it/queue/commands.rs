//! The commands that look into the queue and steer it, with a daemon and without.

use std::io::{Read, Write};
use std::net::TcpStream;

use kanbridge_fakes::model::Model;
use serde_json::Value;

use super::wait_at;
use crate::support::Project;

#[test]
fn cancel_leaves_the_card_at_rest_and_retry_starts_it_afresh() {
    let model = Model::start();
    let (project, gate) = (Project::blog(&model), model.hold_next());
    project.add_card("Review", "Tides");
    let daemon = project.start();
    wait_at(&gate, 1);
    assert!(project.fails(&["retry", "Tides"]).contains("is running"));
    project.ok(&["cancel", "tide"]);
    wait_at(&gate, 0);
    daemon.kill();
    project.run_until_idle();
    assert_eq!((project.standing("Tides").0.as_str(), model.count()), ("cancelled", 1));
    project.ok(&["retry", "Tides"]);
    project.run_until_idle();
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
}

#[test]
fn a_pause_is_stored() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.add_card("Review", "Tides");
    project.ok(&["pause"]);
    project.run_until_idle();
    let _daemon = project.start();
    assert!(project.wait_for_state("Tides", "waiting").contains("kanbridge resume"));
    assert_eq!(model.count(), 0);
    project.ok(&["resume"]);
    project.wait_for_column("Tides", "Done");
}

#[test]
fn why_and_logs_tell_the_whole_way_and_an_unclear_name_lists_the_cards() {
    let project = Project::scripted_blog("echo \"thinking as $KANBRIDGE_AGENT\" >&2; echo \"by $KANBRIDGE_AGENT\"");
    project.add_card("Draft", "Spring tides");
    project.add_card("Draft", "Neap tides");
    project.run_until_idle();
    let why = project.ok(&["why", "spring"]);
    assert!(["in Done", "Draft -> Writer: done", "Review -> Editor: done"].iter().all(|s| why.contains(s)), "{why}");
    let id = project.json(&["why", "spring"])["id"].as_str().unwrap().to_owned();
    let logs = project.ok(&["logs", &format!("blog/{id}")]);
    assert!(["thinking as Writer", "by Writer", "by Editor"].iter().all(|s| logs.contains(s)), "{logs}");
    assert!(project.fails(&["why", "tides"]).contains(&id));
    assert!(project.fails(&["why", "currents"]).contains("no card `currents`"));
}

#[test]
fn an_export_moves_the_whole_state_and_a_cut_one_moves_nothing() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.write("kanban.md", "## Draft (Writer)\n- [ ] Tides\n\n## Review (Editor)\n");
    project.run_until_idle();
    let daemon = project.start();
    project.ok(&["export", "state.jsonl"]);
    assert!(project.fails(&["import", "state.jsonl"]).contains("stop it first"));
    daemon.stop();
    assert!(project.fails(&["import", "state.jsonl"]).contains("already holds cards"));

    std::fs::remove_dir_all(project.path(".kanbridge")).unwrap();
    let export = project.read("state.jsonl");
    project.write("cut.jsonl", export.trim_end().rsplit_once('\n').unwrap().0);
    assert!(project.fails(&["import", "cut.jsonl"]).contains("cut short"));
    project.write("windows.jsonl", &format!("\u{feff}{}\r\n", export.replace('\n', "\r\n")));
    project.ok(&["import", "windows.jsonl"]);
    assert_eq!(project.ok(&["export"]), export);
    project.run_until_idle();
    assert_eq!((project.standing("Tides").0.as_str(), model.count()), ("done", 2));
}

#[test]
fn a_dry_run_runs_one_card_and_changes_nothing() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.add_card("Review", "Currents");
    project.add_card("Draft", "Tides");
    let board = project.read("kanban.md");
    let shown = project.ok(&["run", "--dry-run"]);
    assert!(shown.contains("Writer on Tides") && shown.contains("Would move it to Review"), "{shown}");
    assert!(project.ok(&["run", "--dry-run", "currents"]).contains("Editor on Currents"));
    assert_eq!((project.read("kanban.md"), model.count()), (board, 2));
    assert!(!project.path(".kanbridge").exists());
}

#[test]
fn the_log_can_be_json() {
    let project = Project::scripted_blog("echo done");
    project.add_card("Review", "Tides");
    let output = project.command(&["run", "--until-idle", "--log-format", "json"]).output().unwrap();
    let lines: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stderr).into_iter().map(Result::unwrap).collect();
    assert!(lines.iter().any(|line| line["title"] == "Tides" && line["message"] == "moved to Done"), "{lines:?}");
}

#[test]
fn the_api_needs_its_token_and_the_webhook_port_serves_none_of_it() {
    let project = Project::blog(&Model::start());
    project.configure("server.webhooks = '127.0.0.1:0'");
    let _daemon = project.start();
    let status = |address: &str, request: &str, token: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let headers =
            format!("Host: {address}\r\nConnection: close\r\nContent-Length: 0\r\nAuthorization: Bearer {token}");
        write!(stream, "{request} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    let (api, token, hook) =
        (project.read(".kanbridge/address"), project.read(".kanbridge/token"), project.webhook_url("blog"));
    let (api, token, hooks) = (api.trim(), token.trim(), hook.split('/').nth(2).unwrap());
    assert_eq!(status(api, "GET /api/status", token), "200");
    assert_eq!(status(api, "GET /api/status", "guess"), "401");
    assert_eq!(status(api, "POST /api/pause", ""), "401");
    assert_eq!(status(api, "GET /healthz", ""), "200");
    assert_eq!(status(hooks, "GET /healthz", ""), "200");
    assert_eq!(status(hooks, "GET /api/status", token), "404");
    assert_eq!(status(hooks, "POST /hooks/blog", ""), "404", "a board without a secret takes no webhooks");
}
