use kanbridge_fakes::kit::{COLUMNS, Hosted, OWNER};

use super::each;
use crate::support::Project;

#[test]
fn each_template_is_a_working_pipeline_of_three_agents() {
    let templates = [
        ("blog", ["Outline", "Draft", "Done"]),
        ("blog-zh", ["大纲", "初稿", "完成"]),
        ("demo", ["Outline", "Review", "Done"]),
    ];
    for (template, next) in templates {
        let project = Project::from_template(template);
        assert_eq!(project.files(), ["AGENTS.md", "kanban.md", "kanbridge.toml"]);
        if template != "demo" {
            project.outcome(&["check"]).failed().said(&["AGENTS.md:", "set `default_executor`"]);
            project.append("kanbridge.toml", "[executors.echo]\nkind = \"command\"\ncommand = [\"cat\"]\n");
        }
        let report = project.json(&["check"]);
        assert_eq!(each(&report["boards"][0]["routes"], "next"), next);
    }
}

#[test]
fn a_mistyped_executor_writes_nothing() {
    let project = Project::new();
    project.outcome(&["init", "new", "--executor", "opnai"]).failed().said(&["did you mean `openai`?"]);
    assert!(project.files().is_empty());
    project.outcome(&["init", "my board", "--executor", "OpenAI"]).succeeded().said(&["cd 'my board'"]);
    assert!(project.read("my board/kanbridge.toml").contains("\ndefault_executor = \"openai\"\n"));
}

#[test]
fn what_is_there_is_kept_and_a_repositorys_instructions_are_no_roster() {
    let project = Project::new();
    let (instructions, board) = ("# Rules\nRun the tests.\n", "## To do\n- [ ] Mine\n## Done\n");
    project.write("AGENTS.md", instructions);
    project.write("kanban.md", board);
    project.outcome(&["init"]).succeeded().said(&["kept", "kanban.md"]).said(&["wrote", "ROSTER.md"]);
    assert_eq!([project.read("AGENTS.md"), project.read("kanban.md")], [instructions, board]);
    let roster = project.json(&["agents"]);
    assert_eq!(each(&roster["agents"], "id"), ["TrendAnalyst", "OutlineArchitect", "DraftWriter"]);

    let config = project.read("kanbridge.toml");
    project.outcome(&["init", "--template", "demo"]).succeeded().said(&["kept", "kanbridge.toml"]);
    assert_eq!(project.read("kanbridge.toml"), config);
}

#[test]
fn an_address_that_is_no_board_writes_nothing() {
    let project = Project::new();
    project.outcome(&["init", "--url", "file:///board"]).failed().said(&["Notion, Trello, Jira, Linear"]);
    assert!(project.files().is_empty());
}

/// From the pasted address to a route with a card waiting at it.
fn set_up_from_its_address(fake: impl Hosted) {
    fake.add_card(OWNER, "Draft", "Tides", "");
    let before = fake.fingerprint();
    let (url, api_url) = (fake.pasted_url(), fake.api_url());
    let init = ["init", "--template", "demo", "--url", &url, "--api-url", &api_url];
    let mut project = Project::new();
    project.outcome(&init).failed().said(&["is not set"]);
    assert!(project.files().is_empty());

    fake.env().iter().for_each(|(name, value)| project.set_env(name, value));
    project.ok(&init);
    assert_eq!(project.files(), ["AGENTS.md", "kanbridge.toml"]);
    let config = project.read("kanbridge.toml");
    assert!(config.contains(api_url.trim_end_matches('/')), "{config}");
    let boards = project.json(&["cards"]);
    let columns = &boards["boards"][0]["columns"];
    assert_eq!(each(columns, "name"), COLUMNS);
    assert_eq!(each(&columns[2]["cards"], "title"), ["Tides"]);
    project.outcome(&["check"]).succeeded().said(&["0 cards would start"]);

    let route = config.split("\n\n").find(|paragraph| paragraph.contains("column = \"Draft\"")).unwrap();
    project.replace("kanbridge.toml", route, &route.replace("# ", "").replace("\"\"", "\"Editor\""));
    project.outcome(&["check"]).succeeded().said(&["Draft -> Editor on demo -> Review"]).said(&["1 card would start"]);
    assert_eq!(fake.fingerprint(), before);

    project.outcome(&init).succeeded().said(&["add this to kanbridge.toml"]).said(&["kind = "]);
}

#[tokio::test(flavor = "multi_thread")]
async fn trello_is_set_up_from_its_address() {
    set_up_from_its_address(kanbridge_fakes::trello::Fake::start());
}

#[tokio::test(flavor = "multi_thread")]
async fn notion_is_set_up_from_its_address() {
    set_up_from_its_address(kanbridge_fakes::notion::Fake::start());
}
