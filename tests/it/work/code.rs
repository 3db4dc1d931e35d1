//! The `code` template: from a card to a tested commit on its branch.

use kanbridge_fakes::model::{Home, Model, Reply};
use serde_json::json;

use crate::support::Project;

/// The template in a repository whose test passes once `app.txt` says `fixed`.
fn code_project() -> Project {
    let project = Project::new();
    project.ok(&["init", "--template", "code"]);
    project.become_repository();
    project
        .write("hooks/verify.sh", "grep -qx fixed app.txt || { echo \"expected fixed, got $(cat app.txt)\"; exit 1; }");
    project.configure("server.listen = '127.0.0.1:0'");
    project
}

fn is_published(project: &Project, title: &str) -> String {
    let branch = format!("kanbridge/code/{}", project.card_id(title));
    assert_eq!(project.column_of(title).unwrap(), "Review", "{}", project.lines_of(title));
    assert_eq!(project.git("origin.git", &format!("show {branch}:app.txt")), "fixed");
    assert!(project.lines_of(title).contains(&branch), "{}", project.lines_of(title));
    assert_eq!(project.read("app.txt"), "broken\n");
    branch
}

#[test]
fn a_persons_own_hook_can_publish_and_gets_a_reviewers_commit() {
    let project = code_project();
    let config = project.read("kanbridge.toml");
    project.write("kanbridge.toml", &config.replace("[boards.code.pull_requests]\nagents = [\"Coder\"]", ""));
    project.hook(
        "after_run",
        r#"git add --all; git commit -qm "$KANBRIDGE_CARD_TITLE"; git push -q origin "HEAD:refs/heads/$KANBRIDGE_BRANCH"
        echo "On $KANBRIDGE_BRANCH" >"$KANBRIDGE_NOTE_FILE""#,
    );
    project.write_script("agent.sh", "echo $KANBRIDGE_IDEMPOTENCY_KEY >round; echo fixed >app.txt; echo Mended");
    project.configure("default_executor = 'main'\nexecutors.main = { kind = 'command', command = ['./agent.sh'] }");
    project.add_card("Code", "Mend it");
    project.run_until_idle();
    let branch = is_published(&project, "Mend it");
    let nit = project.git("origin.git", &format!("commit-tree -p {branch} -m Nit {branch}^{{tree}}"));
    project.git("origin.git", &format!("update-ref refs/heads/{branch} {nit}"));
    project.drag("Mend it", Some("Code"));
    project.run_until_idle();
    assert_eq!(project.git("origin.git", &format!("log --format=%s {branch}")), "Mend it\nNit\nMend it\nStart");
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
