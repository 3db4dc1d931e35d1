//! Teams through the real binary.

use std::collections::BTreeSet;

use kanbridge_fakes::model::{Gate, Model, Reply};

use super::{calls, project, usual};
use crate::support::{Project, wait};

const PEER_REVIEW: &str = "## Peer review (PeerReview)\n- Writer -> Reviewer\n  - **Cooldown**: 0s\n\
                           - Reviewer -> Writer\n  - **Stop keyword**: LGTM\n  - **Max rounds**: 2\n  - **Cooldown**: 0s\n";

/// The files of `init --template`, with a script for their agents that notes each call in `calls`.
fn example(name: &str, column: &str, script: &str) -> Project {
    let project = Project::new();
    project.ok(&["init", "--template", name]);
    project.configure("server.listen = '127.0.0.1:0'\n[executors.script]\nkind = 'command'\ncommand = ['./agent.sh']");
    let preamble = r#"prompt=$(cat); echo "$KANBRIDGE_AGENT $KANBRIDGE_IDEMPOTENCY_KEY" >> "$PROJECT/calls""#;
    project.write_script("agent.sh", &format!("{preamble}\n{script}"));
    assert!(project.ok(&["check"]).ends_with("Ready for `kanbridge run`.\n"));
    project.add_card(column, "Tides");
    project
}

/// Kills the daemon each time that a turn has started. Gives the agents in the order of their turns.
fn run_with_kills(project: &Project) -> Vec<String> {
    let turns = || {
        let mut seen = BTreeSet::new();
        project.read("calls").lines().filter(|line| seen.insert(*line)).map(str::to_owned).collect::<Vec<_>>()
    };
    let is_done = || project.column_of("Tides").as_deref() == Some("Done");
    while !is_done() {
        let (before, daemon) = (turns().len(), project.spawn(&["run"]));
        wait("another turn starts", || turns().len() > before || is_done());
        daemon.kill();
    }
    turns().iter().map(|turn| turn.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn the_peer_review_example_resumes_in_its_round_after_each_kill() {
    let script = r#"case "$KANBRIDGE_AGENT:$prompt" in
        Reviewer:*'draft three'*) echo 'Lgtm';;
        Reviewer:*) echo again;;
        *'draft two'*) echo 'draft three';;
        *'draft one'*) echo 'draft two';;
        *) echo 'draft one';;
    esac"#;
    let project = example("peer-review", "Draft", script);
    assert_eq!(run_with_kills(&project), ["Writer", "Reviewer"].repeat(3));
    assert_eq!(project.results_of("Tides"), ["## Writer\n\ndraft three\n\n## Reviewer\n\nLgtm"]);
    let logs = project.ok(&["logs", "Tides"]);
    assert!(["draft one", "again", "draft two"].iter().all(|text| logs.contains(text)), "{logs}");
}

/// Answers with its name and what it was given.
const ECHO: &str =
    r#"echo "$KANBRIDGE_AGENT($(echo "$prompt" | grep -A1 '^<card-input' | grep -v '^<card\|^--' | xargs))""#;

#[test]
fn the_pipeline_example_passes_work_through_its_transforms() {
    let project = example("pipeline", "Write", ECHO);
    assert_eq!(run_with_kills(&project), ["Researcher", "Condenser", "Writer", "Editor"]);
    assert_eq!(project.results_of("Tides"), ["Editor(Edit this draft: Writer(Condenser(Researcher())))"]);
}

#[test]
fn the_five_agent_example_joins_its_branches() {
    let project = example("five-agents", "Build", ECHO);
    assert_eq!(run_with_kills(&project).len(), 5);
    let code = "Coder(Spec())";
    assert_eq!(project.results_of("Tides"), [format!("Composer({code} Tester({code}) Documenter({code}))")]);
}

#[test]
fn the_watcher_example_starts_in_mid_run_and_once_though_the_worker_is_run_again() {
    let script = r#"if [ "$KANBRIDGE_AGENT" = Watcher ]; then echo "$prompt" | grep -c 'disk full'; exit; fi
        echo 'An error: disk full, and a long enough line after it'
        until [ -e "$PROJECT/go" ]; do sleep 0.02; done"#;
    let project = example("watcher", "Work", script);
    let daemon = project.start();
    daemon.wait_for_log("Watcher finished");
    daemon.kill();
    project.write("go", "");
    project.run_until_idle();
    assert_eq!((project.read("calls").matches("Watcher ").count(), project.read("calls").lines().count()), (1, 3));
    assert!(project.results_of("Tides")[0].ends_with("after it\n\n## Watcher\n\n1"));
}

#[test]
fn running_out_of_rounds_fails_the_card_with_the_last_draft_and_review() {
    let model = Model::start();
    let project = project(&model, &["Draft (PeerReview)", "Done", "Failed"], &["Writer", "Reviewer"]);
    project.write("TEAMAGENTS.md", PEER_REVIEW);
    project.add_card("Draft", "Tides");
    project.run_until_idle();
    assert_eq!((project.column_of("Tides").unwrap().as_str(), model.count()), ("Failed", 6));
    assert_eq!(project.results_of("Tides"), ["## Writer\n\nWriter on Tides\n\n## Reviewer\n\nReviewer on Tides"]);
    assert!(project.lines_of("Tides").contains("Reviewer has not said LGTM"));
}

#[test]
fn branches_run_side_by_side_and_a_question_in_one_does_not_cost_the_other() {
    let (model, gate) = (Model::start(), Gate::default());
    let project = project(&model, &["Work (Team)", "Done"], &["A", "B", "C", "D"]);
    project.write("TEAMAGENTS.md", "## Team\n- A -> B, C -> D");
    let slow = gate.clone();
    model.answer_with(move |request| match request.system.as_str() {
        "B" if !request.prompt.contains("You asked") => Reply::text("BLOCKED: Which harbour?"),
        "C" => usual(request).held(&slow),
        _ => usual(request),
    });
    project.add_card("Work", "Tides");
    let daemon = project.start();
    wait("B has asked and C is at work", || project.lines_of("Tides").contains("B asks") && gate.waiting() == 1);
    gate.open();
    daemon.wait_for_log("C finished");
    let lines = project.lines_of("Tides");
    project.write("kanban.md", &project.read("kanban.md").replace(&lines, &format!("{lines}  - Dover.\n")));
    project.wait_for_column("Tides", "Done");
    let mut calls = calls(&model);
    calls.sort();
    assert_eq!(calls, ["A Tides", "B Tides", "B Tides", "C Tides", "D Tides"]);
}

#[test]
fn moving_the_card_away_stops_every_branch() {
    let (model, gate) = (Model::start(), Gate::default());
    let project = project(&model, &["Ideas", "Work (Team)", "Done"], &["A", "B", "C", "D"]);
    project.write("TEAMAGENTS.md", "## Team\n- A -> B, C -> D");
    let slow = gate.clone();
    model.answer_with(move |request| if request.system == "A" { usual(request) } else { usual(request).held(&slow) });
    project.add_card("Work", "Tides");
    let daemon = project.start();
    wait("both branches run", || gate.waiting() == 2);
    project.drag("Tides", Some("Ideas"));
    project.wait_for_state("Tides", "cancelled");
    gate.open();
    daemon.stop();
    project.run_until_idle();
    assert_eq!((project.column_of("Tides").unwrap().as_str(), model.count()), ("Ideas", 3));
}

#[test]
fn why_tells_of_a_cooldown() {
    let model = Model::start();
    let project = project(&model, &["Work (Team)", "Done"], &["A"]);
    project.write("TEAMAGENTS.md", "## Team\n- A -> A\n  - Cooldown: 30s");
    project.add_card("Work", "Tides");
    let _daemon = project.start();
    assert!(project.wait_for_state("Tides", "waiting").starts_with("`A -> A` cools down until"));
}

#[test]
fn check_finds_what_is_unreachable_or_endless_and_draws_the_flow() {
    let model = Model::start();
    let project = project(&model, &["Draft (Team)", "Review", "Done", "Late (D)"], &["A", "B", "C", "D", "E"]);
    project.write("TEAMAGENTS.md", "## Team\n- A -> B\n- C -> B\n");
    let route = "{ column = 'Review', agent = 'D', next = 'Done', branches = [{ keyword = 'no\"', next = 'Draft' }] }";
    project.configure(&format!("boards.blog.routes = [{route}]"));
    let report = project.ok(&["check"]);
    for finding in
        ["TEAMAGENTS.md:3: C is unreachable", "leads there: E", "`Late` is a dead end", "no person in the loop"]
    {
        assert!(report.contains(finding), "{finding}: {report}");
    }
    let drawing = project.ok(&["check", "--mermaid"]);
    for line in ["flowchart LR", r#"b0c1 -->|"D: no#34;"| b0c0"#, r#"t0a0 -->|"on-complete"| t0a1"#] {
        assert!(drawing.contains(line), "{line}: {drawing}");
    }
    project.write("TEAMAGENTS.md", "## Team\n- A -> Z\n");
    assert!(project.fails(&["check", "--mermaid"]).contains("TEAMAGENTS.md:2: the roster has no agent `Z`"));
}

#[test]
fn a_dry_run_takes_a_card_through_its_whole_team() {
    let project = example("five-agents", "Build", ECHO);
    let board = project.read("kanban.md");
    assert!(project.ok(&["run", "--dry-run"]).contains("Composer(Coder(Spec()) Tester("));
    assert_eq!(project.read("kanban.md"), board);
}
