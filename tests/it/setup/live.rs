//! `check --live` on a kanban.md.

use kanbridge_fakes::markdown::Fake;
use kanbridge_fakes::model::Model;

use super::*;
use crate::support::BLOG_AGENTS;

#[test]
fn the_live_check_leaves_a_file_as_it_was() {
    for board in [
        "# Zanzibar\n\n## Ideas\n- [ ] No id\n- [ ] Twin <!-- id:a -->\n- [ ] Twin <!-- id:a -->\n\n## Draft (Writer)\n\
         - [ ] Waits\n\n## Done",
        "## Draft (Writer)\r\n\r\n### Zanzibar\r\nText.\r\n\r\n## Later\r\n\r\n## Done\r\n\r\n### Old\r\n",
        "---\nkanban-plugin: board\n---\n\n## Draft (Writer)\n\n- [ ] Zanzibar\n\n\n## Done\n\n**Complete**\n\n## Later\n",
    ] {
        let project = Project::scripted_blog("touch \"$PROJECT/ran\"");
        project.write("kanban.md", board);
        let report = project.outcome(&["check", "--live"]).succeeded().said(&["ok", "move it"]).stdout;
        assert!(!["Zanzibar", "Draft", "Done", "blog"].iter().any(|word| report.contains(word)), "{report}");
        assert_eq!(project.read("kanban.md"), board);
        assert!(!["ran", "kanban.out", ".kanbridge"].iter().any(|name| project.path(name).exists()));
    }
}

#[test]
fn the_live_check_disturbs_no_daemon() {
    let model = Model::start();
    let project = Project::blog(&model);
    let titles = ["Tides", "Moon", "Sun", "Wind"];
    titles.iter().for_each(|title| project.add_card("Analysis", title));
    let daemon = project.start();
    project.outcome(&["check", "--live"]).succeeded();
    titles.iter().for_each(|title| project.wait_for_column(title, "Done"));
    daemon.stop();
    assert_eq!(model.count(), titles.len() * BLOG_AGENTS.len());
    assert!(!project.read("kanban.md").contains("live check"));
    assert_eq!(project.path("kanban.out").read_dir().unwrap().count(), titles.len());
}

#[test]
fn a_daemon_runs_no_scratch_card_that_strays_into_a_route() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.add_card("Review", "kanbridge live check 0123abcd");
    project.add_card("Review", "kanbridge live check is a good command");
    project.run_until_idle();
    assert_eq!(project.column_of("kanbridge live check 0123abcd").unwrap(), "Review");
    assert_eq!(model.count(), 1);
}

#[test]
fn the_live_check_says_when_columns_are_too_few() {
    let project = Project::scripted_blog("true");
    project.configure("boards.blog.routes = [{ column = 'Doing', assignee = 'Editor', agent = 'Editor' }]");
    project.write("kanban.md", "## Doing\n\n## Draft (Writer)\n");
    project.outcome(&["check", "--live"]).failed().said(&["no card was added", "add a column without a route"]);
    assert!(!project.path(".kanban.md.kanbridge").exists());

    project.append("kanban.md", "\n## Done\n");
    project.outcome(&["check", "--live"]).succeeded().said(&["skipped", "move it", "only one column"]);
}

#[test]
fn the_live_check_names_no_broken_board_and_can_leave_it_out() {
    let project = Project::scripted_blog("true");
    project.configure("boards.zanzibar = { kind = 'markdown', path = 'zanzibar.md' }");
    let report = project.outcome(&["check", "--live"]).failed().said(&["ok", "archive it"]).said(&["`list`"]);
    assert!(!(report.stdout + &report.stderr).contains("zanzibar"));
    assert!(project.read_state("live-check-errors.txt").contains("zanzibar.md"));
    assert!(project.path(".kanbridge/.gitignore").exists());

    project.outcome(&["check", "--live", "--board", "blog"]).succeeded();
    project.outcome(&["check", "--live", "--board", "other"]).failed().said(&["no such board"]);
}

#[test]
fn the_live_check_leaves_the_same_files_in_git() {
    for (fake, keys) in [(Fake::in_work_tree(), "git_commit = true"), (Fake::in_remote(), "")] {
        let project = Project::scripted_blog("true");
        project.configure(&format!("[boards.blog]\n{}{keys}", kanbridge_fakes::kit::FakeBoard::config(&fake)));
        let tree = fake.git(&["rev-parse", "HEAD^{tree}"]);
        project.outcome(&["check", "--live"]).succeeded();
        fake.text();
        assert!(fake.git(&["log", "-1", "--format=%s"]).contains("Remove"));
        assert_eq!((fake.git(&["rev-parse", "HEAD^{tree}"]), fake.git(&["status", "--short"])), (tree, String::new()));
    }
}
