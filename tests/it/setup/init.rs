use kanbridge_fakes::kit::{COLUMNS, Hosted, OWNER};

use super::{Folder, each};

#[test]
fn each_template_is_a_working_pipeline_of_three_agents() {
    let templates = [
        ("blog", ["Outline", "Draft", "Done"]),
        ("blog-zh", ["大纲", "初稿", "完成"]),
        ("demo", ["Outline", "Review", "Done"]),
    ];
    for (template, next) in templates {
        let folder = Folder::from_template(template);
        assert_eq!(folder.files(), ["AGENTS.md", "kanban.md", "kanbridge.toml"]);
        if template != "demo" {
            folder.run(&["check"]).failed().said(&["AGENTS.md:", "set `default_executor`"]);
            folder.append("kanbridge.toml", "[executors.echo]\nkind = \"command\"\ncommand = [\"cat\"]\n");
        }
        let report = folder.run(&["check", "--json"]).succeeded().json();
        assert_eq!(each(&report["boards"][0]["routes"], "next"), next);
    }
}

#[test]
fn a_mistyped_executor_writes_nothing() {
    let folder = Folder::new();
    folder.run(&["init", "new", "--executor", "opnai"]).failed().said(&["did you mean `openai`?"]);
    assert!(folder.files().is_empty());
    folder.run(&["init", "my board", "--executor", "OpenAI"]).succeeded().said(&["cd 'my board'"]);
    assert!(folder.read("my board/kanbridge.toml").contains("\ndefault_executor = \"openai\"\n"));
}

#[test]
fn what_is_there_is_kept_and_a_repositorys_instructions_are_no_roster() {
    let folder = Folder::new();
    let (instructions, board) = ("# Rules\nRun the tests.\n", "## To do\n- [ ] Mine\n## Done\n");
    folder.write("AGENTS.md", instructions);
    folder.write("kanban.md", board);
    folder.run(&["init"]).succeeded().said(&["kept", "kanban.md"]).said(&["wrote", "ROSTER.md"]);
    assert_eq!([folder.read("AGENTS.md"), folder.read("kanban.md")], [instructions, board]);
    let roster = folder.run(&["agents", "--json"]).succeeded().json();
    assert_eq!(each(&roster["agents"], "id"), ["TrendAnalyst", "OutlineArchitect", "DraftWriter"]);

    let config = folder.read("kanbridge.toml");
    folder.run(&["init", "--template", "demo"]).succeeded().said(&["kept", "kanbridge.toml"]);
    assert_eq!(folder.read("kanbridge.toml"), config);
}

#[test]
fn an_address_that_is_no_board_writes_nothing() {
    let folder = Folder::new();
    folder.run(&["init", "--url", "file:///board"]).failed().said(&["Notion, Trello, Jira or Linear"]);
    assert!(folder.files().is_empty());
}

/// From the pasted address to a route with a card waiting at it.
fn set_up_from_its_address(fake: impl Hosted) {
    fake.add_card(OWNER, "Draft", "Tides", "");
    let before = fake.fingerprint();
    let (url, api_url) = (fake.pasted_url(), fake.api_url());
    let init = ["init", "--template", "demo", "--url", &url, "--api-url", &api_url];
    let mut folder = Folder::new();
    folder.run(&init).failed().said(&["is not set"]);
    assert!(folder.files().is_empty());

    folder.env = fake.env();
    folder.run(&init).succeeded();
    assert_eq!(folder.files(), ["AGENTS.md", "kanbridge.toml"]);
    let config = folder.read("kanbridge.toml");
    assert!(config.contains(api_url.trim_end_matches('/')), "{config}");
    let boards = folder.run(&["cards", "--json"]).succeeded().json();
    let columns = &boards["boards"][0]["columns"];
    assert_eq!(each(columns, "name"), COLUMNS);
    assert_eq!(each(&columns[2]["cards"], "title"), ["Tides"]);
    folder.run(&["check"]).succeeded().said(&["0 cards would start"]);

    let route = config.split("\n\n").find(|paragraph| paragraph.contains("column = \"Draft\"")).unwrap();
    folder.replace("kanbridge.toml", route, &route.replace("# ", "").replace("\"\"", "\"Editor\""));
    folder.run(&["check"]).succeeded().said(&["Draft -> Editor on demo -> Review"]).said(&["1 card would start"]);
    assert_eq!(fake.fingerprint(), before);

    folder.run(&init).succeeded().said(&["add this to kanbridge.toml"]).said(&["kind = "]);
}

#[tokio::test(flavor = "multi_thread")]
async fn trello_is_set_up_from_its_address() {
    set_up_from_its_address(kanbridge_fakes::trello::Fake::start());
}

#[tokio::test(flavor = "multi_thread")]
async fn notion_is_set_up_from_its_address() {
    set_up_from_its_address(kanbridge_fakes::notion::Fake::start());
}
