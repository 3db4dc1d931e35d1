use std::path::PathBuf;

use serde_json::{Value, json};

use super::each;
use crate::support::Project;

#[test]
fn two_files_are_a_whole_set_up_and_listing_them_writes_nothing() {
    let project = Project::new();
    let board = "## Draft (Writer)\n- [ ] Tides @dana\n  - For pilots.\n## Done\n- [x] Knots <!-- id:k3x9ab -->\n";
    project.write("kanban.md", board);
    project.write("AGENTS.md", "## Style\nUse tabs.\n## Writer\n- Description: Writes drafts.\n");

    let boards = project.json(&["cards"]);
    let columns = &boards["boards"][0]["columns"];
    assert_eq!([each(columns, "name"), each(columns, "heading")], [["Draft", "Done"], ["Draft (Writer)", "Done"]]);
    let (waiting, done) = (&columns[0]["cards"][0], &columns[1]["cards"][0]);
    assert_eq!(json!([waiting["id"], waiting["title"], waiting["assignees"]]), json!([null, "Tides @dana", ["dana"]]));
    assert_eq!(json!([done["id"], done["closed"]]), json!(["k3x9ab", true]));
    assert_eq!(project.json(&["cards", "kanban.md"]), boards);
    project.outcome(&["cards"]).succeeded().said(&["[ ] Tides @dana"]);

    let roster = project.json(&["agents"]);
    assert_eq!([each(&roster["agents"], "id"), each(&roster["agents"], "prompt")], [["Writer"], ["Writes drafts."]]);
    assert_eq!(project.files(), ["AGENTS.md", "kanban.md"]);
    assert_eq!(project.read("kanban.md"), board);
}

#[test]
fn a_board_that_cannot_be_read_hides_no_other() {
    let project = Project::from_template("demo");
    project.append("kanbridge.toml", "[boards.lost]\nkind = \"markdown\"\npath = \"lost.md\"\n");
    project.outcome(&["cards"]).failed().said(&["board lost", "lost.md"]).said(&["Explain tide tables"]);
}

#[test]
fn a_card_cannot_steer_the_terminal() {
    let project = Project::new();
    project.write("kanban.md", "## To do\n- [ ] Red \u{1b}[31malert\n## Done\n");
    assert!(!project.outcome(&["cards"]).succeeded().said(&["Red", "alert"]).stdout.contains('\u{1b}'));
}

#[test]
fn completions_know_the_commands_and_templates() {
    let script = Project::new().ok(&["completions", "bash"]);
    assert!(script.contains("blog blog-zh") && script.contains("--fix"), "{script}");
}

#[test]
#[ignore = "needs the sample rosters"]
fn the_sample_rosters_read_as_expected_however_they_are_saved() {
    let samples = PathBuf::from(std::env::var_os("KANBRIDGE_SPECS").unwrap()).join("../samples/rosters");
    let mut files: Vec<PathBuf> = samples.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    assert!(!files.is_empty());
    let project = Project::new();
    for file in files {
        let expected: Value =
            serde_json::from_slice(&std::fs::read(file.with_extension("expected.json")).unwrap()).unwrap();
        let text = std::fs::read_to_string(&file).unwrap();
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            project.write("roster.md", &text);
            let found = project.json(&["agents", "roster.md"]);
            assert_eq!(each(&found["agents"], "id"), each(&expected["agents"], "id"), "{file:?}");
            for (found, expected) in
                found["agents"].as_array().unwrap().iter().zip(expected["agents"].as_array().unwrap())
            {
                assert_eq!((&found["model"], &found["tools"]), (&expected["model"], &expected["tools"]), "{file:?}");
                let prompt = found["prompt"].as_str().unwrap();
                assert!(prompt.contains(expected["prompt_contains"].as_str().unwrap()), "{file:?}: {prompt}");
            }
        }
    }
}
