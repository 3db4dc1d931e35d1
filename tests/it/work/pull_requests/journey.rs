//! The whole way, with real programs and a daemon that is killed along it.

use kanbridge_fakes::gitea::{Forge, JobResult};
use kanbridge_fakes::kit::forge::{Merge, Person, TestForge};
use kanbridge_fakes::model::{Home, Model, Reply};
use kanbridge_fakes::postgres::Database;

use super::{CARD, only_pull_request, request_changes};
use crate::support::{Project, wait};

#[test]
#[ignore = "needs .ci/peers/gitea.sh and agent-clis.sh"]
fn claude_code_takes_a_card_through_a_review_red_ci_a_conflict_and_the_merge() {
    let (forge, model) = (Forge::start(), Model::start());
    let project = Project::on_forge(&forge);
    let home = Home::new(&model, "agent-clis");
    project.configure(&format!("default_executor = 'claude'\n[executors.claude]\n{}", home.executor_keys("claude")));
    project.configure("boards.code.write_deadline = '1s'\nexecutors.claude.allow = ['Bash(echo *)']");
    let runs = ["first", "reviewed", "green", "resolved"];
    model.script(runs.into_iter().flat_map(|word| [Reply::shell(format!("echo {word} > a.txt")), Reply::text(word)]));
    // The first daemon dies as soon as the agent has answered, so somewhere within the publishing.
    let run = |number: usize| {
        let daemon = project.start();
        wait("the agent has answered", || project.results_of(CARD).len() == number);
        daemon.kill();
        let daemon = project.start();
        project.wait_for_results(CARD, number);
        daemon.kill();
        model.requests()[2 * number - 2].body.to_string()
    };

    project.add_card("Code", CARD);
    run(1);
    let branch = only_pull_request(&forge).branch;
    request_changes(&forge, Person::Writer, "Call it reviewed.");
    assert!(run(2).contains("Call it reviewed."));
    forge.run_job(&branch, JobResult::Failure, &["compiling", "assertion failed: tides"]);
    let told = run(3);
    assert!(told.contains("CI / test") && told.contains("assertion failed: tides"));
    forge.commit("main", "a.txt", "theirs\n");
    assert!(run(4).contains("these files have conflicts"));

    forge.merge(only_pull_request(&forge).number, Merge::Squash);
    project.run_until_idle();
    project.assert_in(CARD, "Done");
    assert_eq!(project.results_of(CARD), runs);
    assert_eq!(model.requests().len(), 2 * runs.len());
    assert_eq!(forge.file("main", "a.txt").unwrap(), "resolved\n");
    assert_eq!(only_pull_request(&forge).our_comments.len(), 2, "one in the thread, and one for the summary");
    assert_eq!(project.workspaces().len(), 0);
}

#[test]
#[ignore = "needs .ci/peers/postgres.sh"]
fn a_replica_with_another_disk_takes_up_the_review() {
    let (forge, database) = (kanbridge_fakes::github::Repository::start(), Database::start());
    let mut project = Project::on_forge(&forge);
    project.set_env("DATABASE_URL", &database.url());
    project.configure("database_url_env = 'DATABASE_URL'");
    project.publish(CARD);
    request_changes(&forge, Person::Writer, "Again.");

    project.set_env("KANBRIDGE_STATE_DIR", ".other");
    project.git("", &format!("clone --quiet --single-branch {} other-app", forge.remote()));
    project.configure("workspaces.repository = 'other-app'");
    project.run_until_idle();
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    assert_eq!(project.prompts().len(), 2);
    assert_eq!(forge.file(&only_pull_request(&forge).branch, "a.txt").unwrap(), "line 0\nline 1\n");
}

#[test]
#[ignore = "needs .ci/peers/gitea.sh"]
fn files_in_lfs_reach_the_server_and_the_next_workspace() {
    let forge = Forge::start();
    forge.commit("main", ".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n");
    let project = Project::on_forge(&forge);
    project.git("app", "lfs install --skip-repo");
    project.next_run("echo large >data.bin");
    project.publish(CARD);
    let branch = only_pull_request(&forge).branch;
    assert!(project.git("app", &format!("show {branch}:data.bin")).starts_with("version https://git-lfs"));

    forge.merge(only_pull_request(&forge).number, Merge::Commit);
    std::fs::remove_dir_all(project.path("app/.git/lfs")).unwrap();
    project.next_run("cp data.bin copy.txt");
    project.publish("Copy it");
    assert_eq!(forge.file(&forge.pull_requests()[1].branch, "copy.txt").unwrap(), "large\n");
}
