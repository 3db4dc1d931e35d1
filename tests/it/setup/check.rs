use kanbridge_fakes::kit::{COLUMNS, FakeBoard};

use super::Folder;

const CONFIG: &str = "kanbridge.toml";

fn route(board: &str, column: &str, agent: &str, next: &str) -> String {
    format!("\n[[boards.{board}.routes]]\ncolumn = \"{column}\"\nagent = \"{agent}\"\nnext = \"{next}\"\n")
}

#[test]
fn a_sound_set_up_shows_its_routes_and_is_left_as_it_was() {
    let folder = Folder::from_template("demo");
    let (files, board) = (folder.files(), folder.read("kanban.md"));
    let outcome = folder.run(&["check"]).succeeded();
    outcome.said(&["Analysis -> Analyst on demo -> Outline", "(1 card)"]).said(&["1 card would start"]);
    assert_eq!((folder.files(), folder.read("kanban.md")), (files, board));
}

#[test]
fn each_slip_gets_file_line_and_a_suggestion() {
    let slips = [
        (CONFIG, "path = ", "paht = ", "path", false),
        (CONFIG, "\"markdown\"", "\"markdwon\"", "markdown", false),
        (CONFIG, "executor = \"demo\"", "executor = \"dmeo\"", "demo", false),
        (CONFIG, "\"Ideas\"", "\"Idaes\"", "Ideas", false),
        (CONFIG, "\"Done\"", "\"Dnoe\"", "Done", false),
        (CONFIG, "\"Analyst\"", "\"Anlyst\"", "Analyst", false),
        ("AGENTS.md", "## Editor\n", "- **Executor**: opnai\n## Editor\n", "openai", false),
        ("AGENTS.md", "## Editor\n", "- **Modle**: large\n## Editor\n", "Model", true),
        ("kanban.md", "(Outliner)", "(Outlnier)", "Outliner", true),
    ];
    for (file, right, slip, meant, still_ready) in slips {
        let folder = Folder::from_template("demo");
        folder.append(CONFIG, &route("demo", "Ideas", "Analyst", "Done"));
        folder.replace(file, right, slip);
        let place = folder.place_of(file, slip.lines().next().unwrap());
        let outcome = folder.run(&["check"]).said(&[&format!("{place}: "), &format!("did you mean `{meant}`?")]);
        assert_eq!(outcome.ok, still_ready, "{slip}");
        outcome.said(&[if still_ready { "with 1 warning." } else { "1 error, 0 warnings." }]);
    }
}

#[test]
fn a_large_backlog_is_counted_as_held_until_the_config_decides() {
    let folder = Folder::from_template("demo");
    let add = |cards: &str| folder.replace("kanban.md", "(Outliner)\n", &format!("(Outliner)\n{cards}"));
    add(&(0..19).map(|number| format!("- [ ] Card {number}\n")).collect::<String>());
    add("- [x] Ticked\n");
    folder.run(&["check"]).succeeded().said(&["20 cards would start"]);
    add("- [ ] One too many\n");
    folder.run(&["check"]).succeeded().said(&["0 cards would start, 21 would be held"]).said(&["existing = "]);
    folder.append(CONFIG, "existing = \"run\"\n");
    folder.run(&["check"]).succeeded().said(&["21 cards would start"]);
}

#[test]
fn routes_in_a_circle_get_a_warning() {
    let folder = Folder::from_template("demo");
    folder.append(CONFIG, &route("demo", "Review", "Editor", "Analysis"));
    folder.run(&["check"]).succeeded().said(&["warning", "cards keep coming back"]);
}

#[test]
fn a_model_that_the_executor_would_ignore_gets_a_warning() {
    let folder = Folder::from_template("demo");
    folder.append("AGENTS.md", "- **Model**: large\n");
    folder.run(&["check"]).succeeded().said(&["warning", "Editor", "`large`"]);
}

#[test]
fn a_variable_stands_in_for_a_key_that_the_config_leaves_out() {
    let mut folder = Folder::from_template("demo");
    folder.env.push(("KANBRIDGE_LISTEN".into(), "8650".into()));
    folder.run(&["check"]).failed().said(&["`KANBRIDGE_LISTEN` takes an IP address and a port"]);
    folder.append(CONFIG, "[server]\nlisten = \"127.0.0.1:0\"\n");
    folder.run(&["check"]).succeeded();
}

#[tokio::test(flavor = "multi_thread")]
async fn fix_adds_a_missing_column_but_not_a_mistyped_one() {
    let fake = kanbridge_fakes::trello::Fake::start();
    let mut folder = Folder::from_template("demo");
    folder.env = fake.env();
    let routes = route("main", "Draft", "Editor", "Publish") + &route("main", "Reveiw", "Editor", "Review 2");
    folder.append(CONFIG, &format!("[boards.main]\n{}\n{routes}", fake.config()));
    let (missing, mistyped) = (folder.place_of(CONFIG, "Publish"), folder.place_of(CONFIG, "Reveiw"));
    folder.run(&["check"]).failed().said(&[&missing, "Publish", "--fix"]).said(&["3 errors"]);
    assert_eq!(fake.columns(), COLUMNS);

    let outcome = folder.run(&["check", "--fix"]).failed().said(&["fixed", "Publish"]);
    outcome.said(&["Draft -> Editor on demo -> Publish"]).said(&[&mistyped, "did you mean `Review`?"]);
    assert_eq!(fake.columns(), [&COLUMNS[..], &["Publish", "Review 2"]].concat());
    folder.replace(CONFIG, "Reveiw", "Review");
    folder.run(&["check"]).succeeded();
}
