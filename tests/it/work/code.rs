//! The `code` template: from a card to a tested commit on its branch, and a pull request.

use kanbridge_fakes::model::{Home, Model, Reply};
use serde_json::json;

use crate::support::Project;

const PULL_REQUEST: &str = "https://git.example.com/acme/app/pull/7";

/// The template in a repository whose test passes once `app.txt` says `fixed`. `gh` is a script that takes notes.
fn code_project() -> Project {
    let mut project = Project::new();
    project.ok(&["init", "--template", "code"]);
    project.become_repository();
    project
        .write("hooks/verify.sh", "grep -qx fixed app.txt || { echo \"expected fixed, got $(cat app.txt)\"; exit 1; }");
    project.write("bin/.keep", "");
    let gh = format!(
        r#"case "$1 $2" in
            "pr list") [ ! -e "$PROJECT/created" ] || echo {PULL_REQUEST} ;;
            "pr create") {{ echo "$@"; cat; }} >>"$PROJECT/created"; echo {PULL_REQUEST} ;;
            *) exit 1 ;;
        esac"#
    );
    project.write_script("bin/gh", &gh);
    project.set_env("PATH", &format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap()));
    project.configure("server.listen = '127.0.0.1:0'");
    project
}

fn is_published(project: &Project, title: &str) -> String {
    let branch = format!("kanbridge/code/{}", project.card_id(title));
    assert_eq!(project.column_of(title).unwrap(), "Review", "{}", project.lines_of(title));
    assert_eq!(project.git("origin.git", &format!("show {branch}:app.txt")), "fixed");
    assert!(project.lines_of(title).contains(&format!("Pull request: {PULL_REQUEST}")), "{}", project.lines_of(title));
    assert_eq!(project.read("app.txt"), "broken\n");
    branch
}

#[test]
fn the_template_pushes_verified_work_and_links_one_pull_request() {
    let project = code_project();
    let coder = "echo $KANBRIDGE_IDEMPOTENCY_KEY >round; grep -q 'got broken' && echo fixed >app.txt";
    project.write_script(
        "agent.sh",
        &format!("[ $KANBRIDGE_AGENT = Coder ] && {{ {coder}; }}; echo $KANBRIDGE_AGENT says so"),
    );
    project.configure("default_executor = 'main'\nexecutors.main = { kind = 'command', command = ['./agent.sh'] }");
    project.ok(&["check"]);
    project.add_card("Plan", "Mend it");
    project.run_until_idle();
    project.drag("Mend it", Some("Code"));
    project.run_until_idle();
    let branch = is_published(&project, "Mend it");
    assert_eq!(project.git("origin.git", &format!("log --format=%s {branch}")), "Mend it\nMend it\nStart");
    assert_eq!(project.git("origin.git", &format!("diff --name-only main {branch}")), "app.txt\nround");
    let created = format!("pr create --head {branch} --title Mend it --body-file -\nCoder says so");
    assert_eq!(project.read("created").trim(), created);
}

#[test]
#[ignore = "needs .ci/peers/agent-clis.sh"]
fn claude_code_commits_through_its_tools_after_a_verify_that_fails_once() {
    let (model, project) = (Model::start(), code_project());
    let home = Home::new(&model, "agent-clis");
    home.write(".gitconfig", &project.read("home/.gitconfig"));
    let allow = json!(["Bash(git commit *)"]);
    project.configure(&format!("[executors.claude]\n{}allow = {allow}", home.executor_keys("claude")));
    let write = |text: &str| Reply::shell(format!("echo {text} > app.txt"));
    model.script([
        write("nearly"),
        Reply::text("Mended."),
        write("fixed"),
        Reply::shell("git commit -am 'Mend the app'"),
        Reply::text("Mended, and it passes now."),
    ]);
    project.add_card("Code", "Mend it");
    project.run_until_idle();
    let branch = is_published(&project, "Mend it");
    assert_eq!(project.git("origin.git", &format!("log --format=%s {branch}")), "Mend the app\nStart");
    assert_eq!(project.results_of("Mend it"), ["Mended, and it passes now."]);
    let requests = model.requests();
    assert_eq!(requests.len(), 5);
    let told = requests[2].body.to_string();
    assert!(told.contains("expected fixed, got nearly") && told.contains("Mended."), "it goes on in its conversation");
    assert!(requests.iter().all(|request| !request.body.to_string().contains("You plan a change")));
}
