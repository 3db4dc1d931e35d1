//! The main job.

use kanbridge_fakes::model::{Gate, Model, Reply};

use super::{all_answers, callers, wait_at};
use crate::support::{BLOG_AGENTS, Project, title_in, wait, with_lines};

#[test]
fn a_card_passes_through_three_agents_and_ends_with_three_linked_results() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.add_card("Ideas", "Left alone");
    project.add_card("Analysis", "Tides");
    let log = project.run_until_idle();

    assert_eq!(project.column_of("Tides").unwrap(), "Done");
    assert_eq!(project.results_of("Tides"), all_answers("Tides"));
    assert_eq!(project.lines_of("Left alone"), "- [ ] Left alone\n");
    assert!(model.requests()[2].prompt.contains("Writer on Tides"));
    assert!(log.contains("\"Tides\": moved to Done"), "{log}");
    project.run_until_idle();
    assert_eq!(callers(&model), BLOG_AGENTS);
}

#[test]
fn a_command_gets_the_prompt_and_its_files_become_attachments() {
    let project = Project::scripted_blog(
        r#"grep -c Tides; echo "$KANBRIDGE_AGENT" >> seen; cp seen "$KANBRIDGE_OUTPUT_DIR/seen.txt""#,
    );
    project.add_card("Draft", "Tides");
    project.run_until_idle();
    assert_eq!(project.results_of("Tides"), ["1", "1"]);
    let lines = project.lines_of("Tides");
    let last = lines.lines().last().unwrap().split_once("](").unwrap().1.split_once(')').unwrap().0;
    assert_eq!(project.read(last), "Writer\nEditor\n", "the workspace lasts across stages");
}

#[test]
fn the_more_specific_route_wins_and_hands_the_card_on() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.configure(
        "[[boards.blog.routes]]\ncolumn = 'Ideas'\nagent = 'TrendAnalyst'\n\
         [[boards.blog.routes]]\ncolumn = 'Ideas'\nassignee = 'Writer'\nagent = 'Writer'\nnext = 'Done'\n\
         next_assignee = 'dana'\ntemplate = 'Write about {{ title }}'",
    );
    project.add_card("Ideas", "Plain");
    project.add_card("Ideas", "Assigned @writer");
    project.run_until_idle();
    project.run_until_idle();

    assert_eq!(project.column_of("Plain").unwrap(), "Ideas");
    assert_eq!(project.results_of("Plain"), ["TrendAnalyst on Plain"]);
    assert_eq!(project.column_of("Assigned @dana").unwrap(), "Done");
    assert!(model.requests().iter().any(|request| request.prompt.starts_with("Write about Assigned")));
    assert_eq!(model.count(), 2);
}

#[test]
fn concurrency_is_bounded_and_cards_start_in_board_order() {
    for limit in ["limits.concurrency = 2", "executors.main.concurrency = 2"] {
        let (model, gate) = (Model::start(), Gate::default());
        let project = Project::blog(&model);
        project.configure(limit);
        model.always(Reply::text("done").held(&gate));
        let cards: String = (1..=5).map(|n| format!("- [ ] Card {n}\n")).collect();
        project.write("kanban.md", &with_lines(&project.read("kanban.md"), "Review", &cards));
        let _daemon = project.start();
        wait_at(&gate, 2);
        assert!(project.wait_for_state("Card 5", "queued").contains("concurrency"));
        let mut started: Vec<_> = model.requests().iter().map(|r| title_in(&r.prompt).to_owned()).collect();
        started.sort();
        assert_eq!(started, ["Card 1", "Card 2"]);
        gate.open();
        project.wait_for_column("Card 5", "Done");
    }
}

#[test]
fn boards_take_turns_so_a_backlog_starves_no_other() {
    let (model, gate) = (Model::start(), Gate::default());
    let project = Project::blog(&model);
    project.configure("limits.concurrency = 1\n[boards.small]\nkind = 'markdown'\npath = 'small.md'");
    project.write("small.md", "## Review (Editor)\n- [ ] Small 1\n- [ ] Small 2\n\n## Done\n");
    let backlog: String = (1..=5).map(|n| format!("- [ ] Card {n}\n")).collect();
    project.write("kanban.md", &with_lines(&project.read("kanban.md"), "Review", &backlog));
    model.always(Reply::text("done").held(&gate));
    let _daemon = project.start();
    project.wait_for_state("Card 5", "queued");
    project.wait_for_state("Small 2", "queued");
    gate.open();
    project.wait_for_column("Card 5", "Done");
    let mut first: Vec<_> = model.requests()[..4].iter().map(|r| title_in(&r.prompt).to_owned()).collect();
    first.sort();
    assert_eq!(first, ["Card 1", "Card 2", "Small 1", "Small 2"]);
}

#[test]
fn the_roster_reloads_and_a_broken_config_keeps_the_last_good_one() {
    let model = Model::start();
    let project = Project::blog(&model);
    let daemon = project.start();
    project.write("AGENTS.md", "## Editor\n- **System prompt**: Stricter\n");
    daemon.wait_for_log("reloaded");
    project.write("kanbridge.toml", "concurency = [");
    daemon.wait_for_log("last good");
    wait("status names the mistake", || project.ok(&["status"]).contains("kanbridge.toml:1"));
    project.add_card("Review", "Tides");
    project.wait_for_column("Tides", "Done");
    assert_eq!(callers(&model), ["Stricter"]);
}

#[test]
fn an_agent_that_is_blocked_asks_on_the_card_and_a_reply_resumes_it() {
    let model = Model::start();
    let project = Project::blog(&model);
    model.script([Reply::text("**BLOCKED:** Which sea?")]);
    project.add_card("Review", "Tides");
    project.run_until_idle();
    project.run_until_idle();
    let card = project.lines_of("Tides");
    assert!(card.contains("Editor asks: Which sea?"), "{card}");
    assert_eq!((project.standing("Tides").0.as_str(), model.count()), ("held", 1));

    project.write("kanban.md", &project.read("kanban.md").replace(&card, &format!("{card}  - The Baltic.\n")));
    project.run_until_idle();
    let prompt = &model.requests()[1].prompt;
    assert!(prompt.contains("The Baltic.") && prompt.contains("Which sea?"), "{prompt}");
    assert_eq!(project.results_of("Tides"), ["Editor on Tides"]);
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
}
