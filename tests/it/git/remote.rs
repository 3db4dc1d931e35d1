//! The daemon in a clone of its own, and a teammate who pushes cards and pulls results.

use std::fs;

use kanbridge_fakes::kit::Delivery;
use kanbridge_fakes::markdown;
use kanbridge_fakes::model::Model;

use super::{assert_finished_once, commit_card, git, repository};
use crate::support::{Project, wait};

fn shared(model: &Model) -> Project {
    let project = repository(model, "git_remote = 'origin'");
    git(&project, &["init", "--bare", "--initial-branch=main", "remote.git"]);
    git(&project, &["-C", "remote.git", "config", "receive.denyNonFastForwards", "true"]);
    git(&project, &["remote", "add", "origin", "remote.git"]);
    git(&project, &["push", "--set-upstream", "origin", "main"]);
    project
}

fn pull(project: &Project) {
    git(project, &["fetch"]);
    git(project, &["reset", "--keep", "origin/main"]);
}

fn push_card(project: &Project, title: &str) {
    wait("the push is taken", || {
        pull(project);
        commit_card(project, title);
        markdown::git(project.as_ref(), &["push"]).is_ok()
    });
}

fn pull_until_done(project: &Project, titles: &[&str]) {
    wait("every card is done", || {
        pull(project);
        titles.iter().all(|title| project.column_of(title).as_deref() == Some("Done"))
    });
}

#[test]
fn a_persons_pushes_race_ours_and_every_card_finishes_once() {
    let model = Model::start();
    let project = shared(&model);
    // While `remote.hold` exists, each of the daemon's pushes waits in the remote until `remote.held` is removed.
    project.write_script(
        "remote.git/hooks/pre-receive",
        r#"read -r _ new _
        [ -e "$PROJECT/remote.hold" ] && [ "$(git log -1 --format=%cn "$new")" = kanbridge ] || exit 0
        touch "$PROJECT/remote.held"
        while [ -e "$PROJECT/remote.held" ] && [ -e "$PROJECT/remote.hold" ]; do sleep 0.02; done"#,
    );
    let titles = ["Tides", "Currents", "Knots", "Charts", "Sails", "Buoys", "Winds", "Anchors"];
    let gate = model.hold_next();
    let daemon = project.start();
    push_card(&project, titles[0]);
    wait("the agent is at work", || gate.waiting() == 1);
    project.write("remote.hold", "");
    gate.open();
    for title in &titles[1..4] {
        wait("the daemon is pushing", || project.path("remote.held").exists());
        push_card(&project, title);
        fs::remove_file(project.path("remote.held")).unwrap();
    }
    fs::remove_file(project.path("remote.hold")).unwrap();
    titles[4..].iter().for_each(|title| push_card(&project, title));
    pull_until_done(&project, &titles);
    daemon.stop();

    pull(&project);
    assert_finished_once(&project, &model, &titles);
    assert_eq!(git(&project, &["log", "--merges"]), "");
    assert_eq!(git(&project, &["log", "--format=%an"]).matches("owner").count(), 1 + titles.len());
}

#[test]
fn a_pushed_revert_pays_for_nothing_again() {
    let model = Model::start();
    let project = shared(&model);
    push_card(&project, "Tides");
    project.run_until_idle();
    pull(&project);
    git(&project, &["revert", "--no-edit", "HEAD~4..HEAD"]);
    git(&project, &["push"]);
    project.run_until_idle();
    pull(&project);
    assert_finished_once(&project, &model, &["Tides"]);
}

#[test]
fn an_unreachable_remote_is_a_visible_wait_that_keeps_the_result_through_a_restart() {
    let model = Model::start();
    let (project, gate) = (shared(&model), model.hold_next());
    push_card(&project, "Tides");
    let daemon = project.start();
    wait("the agent is at work", || gate.waiting() == 1);
    fs::rename(project.path("remote.git"), project.path("remote.away")).unwrap();
    gate.open();
    wait("the result is stored", || project.ok(&["logs", "Tides"]).contains("TrendAnalyst on Tides"));
    let says_why = || project.standing("Tides").1.contains("waiting for the git remote origin");
    wait("the card says why it waits", says_why);
    daemon.stop();

    let _daemon = project.start();
    wait("the card says so again", says_why);
    assert!(project.json(&["status"])["boards"][0]["error"].as_str().unwrap().contains("remote.git"));
    fs::rename(project.path("remote.away"), project.path("remote.git")).unwrap();
    pull_until_done(&project, &["Tides"]);
    assert_finished_once(&project, &model, &["Tides"]);
}

#[tokio::test]
async fn a_signed_push_webhook_brings_the_fetch_forward() {
    // The example in GitHub's documentation.
    let (secret, body) = ("It's a Secret to Everybody", "Hello, World!");
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let model = Model::start();
    let mut project = shared(&model);
    project.set_env("HOOK_SECRET", secret);
    project.configure(
        "server.webhooks = '127.0.0.1:0'\nboards.blog = { poll = '1h', webhook_secret_env = 'HOOK_SECRET' }",
    );
    let _daemon = project.start();
    wait("the first poll is over", || project.json(&["status"])["boards"][0]["last_polled"].is_string());
    push_card(&project, "Tides");

    let deliver = |body| Delivery::new(&project.webhook_url("blog"), &[("x-hub-signature-256", signature)], body);
    assert_eq!(deliver("Hello, Moon!").send().await, Some(401));
    assert_eq!(model.count(), 0);
    assert_eq!(deliver(body).send().await, Some(200));
    pull_until_done(&project, &["Tides"]);
    assert_finished_once(&project, &model, &["Tides"]);
}

#[test]
fn the_clone_reaches_the_remote_as_the_repository_does_and_check_tries_a_push() {
    let model = Model::start();
    let project = shared(&model);
    push_card(&project, "Tides");
    // Only this repository's own config leads to the remote.
    let ssh = r#"for command; do :; done
        case $command in git-receive-pack*) [ -e "$PROJECT/remote.writable" ] || exit 1; esac; exec sh -c "$command""#;
    project.write_script("remote.ssh", ssh);
    git(&project, &["config", "core.sshCommand", project.path("remote.ssh").to_str().unwrap()]);
    git(&project, &["config", "ssh.variant", "ssh"]);
    git(
        &project,
        &["remote", "set-url", "origin", &format!("ssh://127.0.0.1:1{}", project.path("remote.git").display())],
    );
    assert!(project.says(&["check"]).contains("git cannot push to origin"));

    project.write("remote.writable", "");
    project.ok(&["check"]);
    project.run_until_idle();
    pull(&project);
    assert_finished_once(&project, &model, &["Tides"]);
}
