use std::process::Command;

use super::Outcome;
use crate::support::Project;

#[test]
fn a_binary_that_is_not_on_the_path_runs_the_demo_and_its_next_steps_work() {
    let project = Project::new();
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script, env!("CARGO_BIN_EXE_kanbridge")]).current_dir(&project).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("TMPDIR", project.as_ref());
        command.env("KANBRIDGE_LISTEN", "127.0.0.1:0").env("KANBRIDGE_STATE_DIR", project.path("real-state"));
        command.env("KANBRIDGE_DATABASE_URL", "not for the demo");
        Outcome::of(&mut command).succeeded()
    };
    let demo = shell(r#"mkdir "Dana's tools"; cp "$0" "Dana's tools"; "Dana's tools/kanbridge" demo"#)
        .said(&["not models"])
        .said(&["\"Explain tide tables\" is in Done, with 3 results"])
        .said(&["Key words: height, chart, tide"])
        .said(&["1. A tide table gives"])
        .said(&["Point 2 can do without \"basically\""]);
    let [tools, folder] = project.files().try_into().expect("the demo keeps to its own folder");
    assert_eq!(tools, "Dana's tools");

    // The heading moves above the card in Ideas.
    let board = format!("{folder}/kanban.md");
    project.replace(&board, "## Analysis (Analyst)\n", "");
    project.replace(&board, "## Ideas", "## Analysis (Analyst)");
    let steps: Vec<&str> = demo.stdout.lines().skip_while(|line| *line != "Next:").skip(1).take(2).collect();
    shell(&format!("{} --until-idle", steps.join("\n"))).said(&["Start a sourdough", "moved to Done"]);
}

#[test]
fn the_demo_never_runs_a_folder_that_has_files() {
    let project = Project::new();
    project.write("kanban.md", "## Analysis (Analyst)\n- [ ] Real work\n");
    project.outcome(&["demo", "."]).failed().said(&["is not empty"]);
    assert_eq!(project.files(), ["kanban.md"]);
}

#[test]
fn the_health_check_follows_the_daemon_whose_state_a_variable_places() {
    let mut project = Project::from_template("demo");
    project.set_env("KANBRIDGE_LISTEN", "127.0.0.1:0");
    project.set_env("KANBRIDGE_STATE_DIR", project.path("elsewhere").to_str().unwrap());
    let _daemon = project.start();
    assert_eq!(project.ok(&["health", project.read("elsewhere/address").trim()]), "healthy\n");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    std::thread::spawn(move || silent.accept().map(drop));
    project.fails(&["health", &address]);
}
