//! What takes a hosted board: uploads in the workspace, and typed fields.

use kanbridge_fakes::kit::{FakeBoard, GUEST, Hosted, OWNER, eventually};
use kanbridge_fakes::{jira, linear, notion, trello};

use crate::support::Project;

/// The Editor is this script, and takes cards from Review to Done.
fn project_on(fake: &dyn FakeBoard, script: &str, output: &str, fields: &str) -> Project {
    let mut project = Project::new();
    fake.env().iter().for_each(|(name, value)| project.set_env(name, value));
    project.write("AGENTS.md", &format!("## Editor\n- **System prompt**: Edit.\n{output}"));
    project.write_script("agent.sh", script);
    project.configure("server.listen = '127.0.0.1:0'\nexecutors.main = { kind = 'command', command = ['./agent.sh'] }");
    let route = format!("{{ column = 'Review', agent = 'Editor', next = 'Done', fields = {{ {fields} }} }}");
    project.configure(&format!("[boards.main]\n{}\npoll = '100ms'\nsettle = '0s'\nroutes = [{route}]", fake.config()));
    project
}

fn with_fields() -> [Box<dyn FakeBoard>; 3] {
    [Box::new(notion::Fake::start()), Box::new(trello::Fake::start()), Box::new(jira::Fake::start())]
}

#[tokio::test(flavor = "multi_thread")]
async fn uploads_are_files_in_the_workspace_that_git_ignores() {
    for fake in with_fields() {
        let script = r#"cat >"$PROJECT/prompt"; cp card-attachments/* "$PROJECT"; echo "status:$(git status -s).""#;
        let project = project_on(&*fake, script, "", "");
        project.become_repository();
        project.configure("workspaces.repository = '.'");
        let card = fake.add_card(OWNER, "Review", "Tides", "");
        fake.attach(OWNER, &card, "chart.png", b"\x89PNG\xff\0");
        fake.attach(OWNER, &card, "chart.png", b"second");
        project.run_until_idle();
        let mut files = ["chart.png", "2-chart.png"].map(|name| std::fs::read(project.path(name)).unwrap());
        files.sort();
        assert_eq!(files, [b"second", b"\x89PNG\xff\0"]);
        assert!(project.read("prompt").contains("card-attachments/"));
        assert_eq!(fake.look(&card).unwrap().count("status:."), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn check_fix_adds_a_routes_field_and_the_answer_fills_it() {
    for fake in with_fields() {
        let project =
            project_on(&*fake, r#"echo '{"tags": ["sea", "moon"]}'"#, "- **Output**: json", "tags = 'Topics'");
        let card = fake.add_card(OWNER, "Review", "Tides", "");
        project.fails(&["check"]);
        project.ok(&["check", "--fix"]);
        project.run_until_idle();
        let seen = fake.look(&card).unwrap();
        assert_eq!((seen.column.as_str(), seen.fields["Topics"].as_str()), ("Done", "sea, moon"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn notion_takes_numbers_ticks_and_known_options() {
    let fake = notion::Fake::start();
    fake.add_property("Score", "number", &[]);
    fake.add_property("Ready", "checkbox", &[]);
    fake.add_property("Verdict", "select", &["Rework"]);
    let script = r#"echo '{"score": 4.5, "ready": true, "verdict": "publish"}'"#;
    let project =
        project_on(&fake, script, "- **Output**: json", "score = 'Score', ready = 'Ready', verdict = 'Verdict'");
    let card = fake.add_card(OWNER, "Review", "Tides", "");
    let daemon = project.start();
    assert!(project.wait_for_state("Tides", "held").contains(r#""Verdict" cannot hold "publish""#));
    assert_eq!(fake.options("Verdict"), ["Rework"]);
    fake.add_option("Verdict", "Publish");
    project.ok(&["retry", "Tides"]);
    eventually("the card is done", || fake.look(&card).unwrap().column == "Done").await;
    daemon.stop();
    let page = fake.shown_page(&card)["properties"].clone();
    assert!(page["Score"]["number"] == 4.5 && page["Ready"]["checkbox"] == true, "{page}");
    assert_eq!(page["Verdict"]["select"]["name"], "Publish");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_in_a_field_reaches_the_next_agent_and_the_log_link_is_set() {
    for fake in with_fields() {
        let project =
            project_on(&*fake, r#"grep -q 'first draft' && echo 'second draft' || echo 'first draft'"#, "", "");
        project.configure("server.dashboard_url = 'https://bridge.example.com'");
        project.configure("[boards.main]\noutput_field = 'Outcome'\nlog_link_field = 'Trail'");
        project.ok(&["check", "--fix"]);
        let card = fake.add_card(OWNER, "Review", "Tides", "");
        project.run_until_idle();
        fake.move_card(OWNER, &card, "Review");
        project.run_until_idle();
        let fields = fake.look(&card).unwrap().fields;
        assert!(fields["Outcome"].starts_with("second draft") && fields["Trail"].ends_with(&card), "{fields:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trello_card_waits_for_a_blocker_that_cannot_be_found() {
    let fake = trello::Fake::start();
    let project = project_on(&fake, "echo done", "", "");
    fake.add_card(OWNER, "Review", "Tides", "after: https://trello.com/c/Nope1234");
    project.run_until_idle();
    assert!(project.standing("Tides").1.contains("Nope1234, which is not on this board"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_in_a_comment_counts_only_if_its_author_does() {
    let fake = linear::Fake::start();
    let project = project_on(&fake, r#"cat; cat card-attachments/*"#, "", "");
    project.configure(&format!("boards.main.allow_users = ['{}']", fake.handle(OWNER)));
    let card = fake.add_card(OWNER, "Review", "Tides", "");
    fake.attach(OWNER, &card, "ours.txt", b"from the owner");
    fake.attach(GUEST, &card, "theirs.txt", b"from a guest");
    project.run_until_idle();
    let seen = fake.look(&card).unwrap();
    assert!(seen.count("from the owner") > 0 && seen.count("from a guest") == 0, "{seen:?}");
}
