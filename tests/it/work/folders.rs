//! A card's folder or worktree, and the hooks that run in it.

use super::gate;
use crate::support::{Project, wait};

const TRACE: &str = r#">>"$PROJECT/trace""#;

#[test]
fn a_folder_lasts_across_stages_and_the_hooks_run_in_order() {
    let project = Project::scripted_blog("echo $KANBRIDGE_AGENT >>notes; cat notes");
    project.hook("after_create", &format!("echo seed >notes; echo create $KANBRIDGE_CARD_TITLE {TRACE}"));
    project.hook("before_run", &format!("echo before $KANBRIDGE_AGENT {TRACE}"));
    project.hook("verify", &format!("echo verify $KANBRIDGE_AGENT {TRACE}"));
    project.hook("after_run", &format!("echo after $KANBRIDGE_OUTCOME $(cat) {TRACE}"));
    project.configure("workspaces.verify_agents = ['writer']");
    project.add_card("Draft", "$(touch x)");
    project.run_until_idle();
    assert_eq!(project.results_of("$(touch x)"), ["seed\nWriter", "seed\nWriter\nEditor"]);
    assert_eq!(
        project.read("trace"),
        "create $(touch x)\nbefore Writer\nverify Writer\nafter done seed Writer\n\
         before Editor\nafter done seed Writer Editor\n"
    );
}

#[test]
fn a_failing_verify_is_sent_back_until_the_attempts_are_spent() {
    let mut project = Project::scripted_blog(r#"cat >"$PROJECT/prompt-$KANBRIDGE_ATTEMPT"; echo done"#);
    project.set_env("GH_TOKEN", "ghp-0123456789");
    project.hook("before_run", r#"echo "$GH_TOKEN" >leaked"#);
    project.hook("verify", r#"echo first; seq 100000; echo "[$GH_TOKEN] $(cat leaked) in $KANBRIDGE_ATTEMPT"; exit 3"#);
    project.configure("retry.max_attempts = 2\nworkspaces.pass_env = ['GH_TOKEN']");
    project.add_card("Review", "Tides");
    project.run_until_idle();
    let prompt = project.read("prompt-2");
    assert!(prompt.contains("first\n1\n") && prompt.contains("100000\n[] [secret] in 1") && prompt.len() < 20_000);
    assert!(!project.read("prompt-1").contains("did not pass") && project.read("prompt-3").is_empty());
    assert_eq!((project.column_of("Tides").unwrap().as_str(), project.results_of("Tides").len()), ("Failed", 0));
    assert!(project.standing("Tides").1.contains("`verify` failed (exit status 3)"));
    assert!(project.ok(&["logs", "Tides"]).contains("\n50000\n"));
}

#[test]
fn the_agent_clis_usual_keys_reach_no_other_program() {
    let keys = ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "KIMI_API_KEY"];
    let mut project = Project::scripted_blog(r#"env >"$PROJECT/agent"; echo done"#);
    keys.iter().for_each(|key| project.set_env(key, "sk-0123456789"));
    project.hook("verify", r#"env >"$PROJECT/verifier""#);
    project.add_card("Review", "Tides");
    project.run_until_idle();
    for seen in ["agent", "verifier"].map(|file| project.read(file)) {
        assert!(seen.contains("KANBRIDGE_CARD_ID") && !seen.contains("sk-0123456789"), "{seen}");
    }
}

#[test]
fn what_a_hook_prints_while_it_is_being_ended_reaches_the_log() {
    let project = Project::scripted_blog("echo done");
    let ready = "touch \"$(dirname \"$0\")/ready\"";
    project.hook(
        "before_run",
        &format!("trap 'echo cleaned up; exit 1' TERM; {ready}; while :; do sleep 60 & wait; done"),
    );
    project.add_card("Review", "Tides");
    let _daemon = project.start();
    wait("the hook is running", || project.path("ready").exists());
    project.ok(&["cancel", "Tides"]);
    wait("its last words are logged", || project.ok(&["logs", "Tides"]).contains("cleaned up"));
}

#[test]
fn a_verify_that_hangs_is_ended_and_a_question_is_not_verified() {
    let project = Project::scripted_blog(r#"[ $KANBRIDGE_ATTEMPT = 1 ] && echo done || echo "BLOCKED: why?""#);
    project.hook("verify", &gate("never"));
    project.configure("workspaces.hook_timeout = '200ms'");
    project.add_card("Review", "Tides");
    assert!(project.run_until_idle().contains("`verify` failed (over `hook_timeout`)"));
    assert_eq!(project.standing("Tides").0, "held");
}

#[test]
fn a_restart_during_a_hook_does_not_pay_for_the_agent_again() {
    for (hook, killed) in [("verify", true), ("after_run", false)] {
        let agent = format!(r#"echo agent {TRACE}; echo chart >"$KANBRIDGE_OUTPUT_DIR/a.txt"; echo done"#);
        let project = Project::scripted_blog(&agent);
        project.hook(hook, &format!("echo hook {TRACE}; {}", gate("open")));
        project.configure("limits.shutdown_grace = '0s'");
        project.add_card("Review", "Tides");
        let daemon = project.start();
        wait("the hook runs", || project.read("trace").contains("hook"));
        if killed {
            daemon.kill()
        } else {
            drop(daemon.stop())
        }
        project.write("open", "");
        project.run_until_idle();
        assert_eq!(project.read("trace"), "agent\nhook\nhook\n");
        assert!(project.results_of("Tides") == ["done"] && project.lines_of("Tides").contains("a.txt"));
    }
}

#[test]
fn a_card_that_is_taken_away_stops_its_hook() {
    let project = Project::scripted_blog("echo done");
    project.hook("verify", &format!("trap 'echo stopped {TRACE}; exit' TERM; echo began {TRACE}; {}", gate("never")));
    project.add_card("Review", "Tides");
    let daemon = project.start();
    wait("verify runs", || project.read("trace") == "began\n");
    project.drag("Tides", Some("Ideas"));
    wait("verify is stopped", || project.read("trace") == "began\nstopped\n");
    daemon.stop();
    assert!(project.results_of("Tides").is_empty());
}

#[test]
fn a_hook_that_fails_early_costs_no_run_and_one_that_fails_late_no_result() {
    let project = Project::scripted_blog(&format!("echo agent {TRACE}; ls"));
    project.hook("after_create", "touch made-$KANBRIDGE_ATTEMPT; [ $KANBRIDGE_ATTEMPT = 2 ]");
    project.hook("before_run", "[ $KANBRIDGE_ATTEMPT = 3 ]");
    project.hook("after_run", "echo the remote is down >&2; exit 1");
    project.add_card("Review", "Tides");
    project.run_until_idle();
    assert_eq!((project.read("trace").as_str(), project.results_of("Tides")), ("agent\n", vec!["made-2".into()]));
    assert!(project.lines_of("Tides").contains("the remote is down"));
    assert_eq!(project.column_of("Tides").unwrap(), "Done");

    project.configure("workspaces.verify = ['./missing.sh']");
    project.add_card("Review", "Waves");
    project.run_until_idle();
    assert!(project.standing("Waves").1.contains("`verify` cannot start `./missing.sh`"));
    assert_eq!(project.read("trace"), "agent\n");
}

#[test]
fn cards_get_worktrees_of_the_fetched_base_without_the_roster() {
    let project = Project::scripted_blog("echo $KANBRIDGE_CARD_TITLE >>app.txt; git add -A; git commit -qm Work; ls");
    project.become_repository();
    project.git("", "clone --quiet origin.git other");
    project.git("other", "commit --quiet --allow-empty -m Newer");
    project.git("other", "push --quiet");
    project.configure("boards.blog.workspace = { repository = '.', base = 'origin/main' }\nretry.max_attempts = 1");
    let titles = ["A1", "B2", "C3", "D4"];
    titles.iter().for_each(|title| project.add_card("Review", title));
    project.run_until_idle();
    for title in titles {
        let branch = format!("kanbridge/blog/{}", project.card_id(title));
        assert_eq!(project.results_of(title), ["app.txt"]);
        assert_eq!(project.git("", &format!("log --format=%s {branch}")), "Work\nNewer\nStart");
        assert_eq!(project.git("", &format!("diff --name-only main {branch}")), "app.txt");
    }
    assert_eq!(project.git("", "status --porcelain --untracked-files=no"), "");

    // A person deletes the folder, and the card comes back to its branch.
    std::fs::remove_dir_all(project.workspace("A1")).unwrap();
    project.drag("A1", Some("Review"));
    project.run_until_idle();
    assert_eq!(std::fs::read_to_string(project.workspace("A1").join("app.txt")).unwrap(), "broken\nA1\nA1\n");
}

#[test]
fn earlier_work_is_not_replaced_by_a_worktree() {
    let project = Project::scripted_blog("echo mine >notes; echo done");
    project.add_card("Review", "Tides");
    project.run_until_idle();
    project.become_repository();
    project.configure("workspaces.repository = '.'");
    project.drag("Tides", Some("Review"));
    project.run_until_idle();
    assert!(project.standing("Tides").1.contains("move it aside") && project.workspace("Tides").join("notes").exists());
}

#[test]
fn a_dry_run_works_on_the_code_and_leaves_no_branch() {
    let project = Project::scripted_blog("cat app.txt; ls; git remote");
    project.become_repository();
    project.configure("workspaces.repository = '.'");
    project.hook("after_run", &format!("echo published {TRACE}"));
    project.add_card("Review", "Tides");
    assert!(project.ok(&["run", "--dry-run"]).contains("\nbroken\napp.txt\n\n"));
    assert_eq!((project.git("", "branch").as_str(), project.read("trace").as_str()), ("* main", ""));
}

#[test]
fn check_finds_what_would_fail_overnight() {
    for (keys, says) in [
        ("repository = 'nowhere'", "which git cannot use"),
        ("repository = '.', base = 'trunk'", "has no commit `trunk`"),
        ("repository = 'https://example.com/a.git'", "clone the repository"),
        ("base = 'main'", "does nothing without `repository`"),
        ("before_run = ['no-such-program']", "`before_run` cannot start"),
        ("verify = ['true'], verify_agents = ['Writre']", "did you mean `Writer`?"),
        ("dir = 'work'", "agent CLIs may read every agent's prompt"),
    ] {
        let project = Project::scripted_blog("");
        project.become_repository();
        project.configure(&format!("workspaces = {{ {keys} }}"));
        let said = String::from_utf8(project.command(&["check"]).output().unwrap().stdout).unwrap();
        assert!(said.contains(says), "{said}");
    }
}
