//! Publishing to a remote that is on no forge, and repositories as they really are.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use kanbridge_fakes::kit::forge::TestForge;

use super::{CARD, only_pull_request};
use crate::support::Project;

fn project() -> Project {
    let project = Project::new();
    project.with_code_template();
    project.become_repository();
    project
}

impl Project {
    fn branch_of(&self, title: &str) -> String {
        format!("kanbridge/code/{}", self.card_id(title))
    }

    /// A script that commits a file on the remote, as a reviewer would.
    fn reviewers_commit(&self, branch: &str, file: &str, text: &str) -> String {
        format!(
            "(d=$(mktemp -d \"$PROJECT/clone.XXXX\"); git clone -q -b {branch} \"$PROJECT/origin.git\" $d; cd $d; \
             echo {text} >{file}; git add .; git commit -qm Nit; git push -q)"
        )
    }

    #[track_caller]
    fn assert_held(&self, title: &str, reason: &str) {
        let (state, said) = self.standing(title);
        assert!(state == "held" && said.contains(reason), "{state}: {said}");
        assert!(self.lines_of(title).contains("Held: "), "{}", self.lines_of(title));
        self.assert_in(title, "Code");
    }
}

#[test]
fn on_no_known_forge_verified_work_is_pushed_and_its_branch_is_named() {
    let project = project();
    project.write("hooks/verify.sh", "grep -q 'line 2' a.txt");
    assert!(project.ok(&["check"]).contains("no known forge"));
    project.next_run("true");
    project.add_card("Plan", CARD);
    project.run_until_idle();
    let branch = project.branch_of(CARD);
    project.assert_in(CARD, "Review");
    assert!(project.lines_of(CARD).contains(&format!("pushed to the branch {branch}")), "{}", project.lines_of(CARD));
    assert_eq!(project.git("origin.git", &format!("log --format=%s {branch}")), "Mend it\nStart");
    assert_eq!(project.git("origin.git", &format!("diff --name-only main {branch}")), "a.txt");
}

#[test]
fn an_empty_change_holds_the_card_and_retry_runs_the_agent_again() {
    let project = project();
    project.next_run("true");
    project.add_card("Code", CARD);
    project.run_until_idle();
    project.assert_held(CARD, "the change is empty");
    project.ok(&["retry", CARD]);
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    assert_eq!(project.prompts().len(), 2);
}

#[test]
fn a_refused_push_holds_the_card_and_retry_pays_nothing() {
    let project = project();
    project.write_script("origin.git/hooks/pre-receive", "echo 'not today' >&2; exit 1");
    project.add_card("Code", CARD);
    project.run_until_idle();
    project.assert_held(CARD, "not today");
    std::fs::remove_file(project.path("origin.git/hooks/pre-receive")).unwrap();
    project.ok(&["retry", CARD]);
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    assert_eq!(project.prompts().len(), 1);
    assert_eq!(project.git("origin.git", &format!("log --format=%s {}", project.branch_of(CARD))), "Mend it\nStart");
}

#[test]
fn a_commit_that_a_reviewer_pushes_during_a_run_is_kept() {
    let project = project();
    project.publish(CARD);
    let branch = project.branch_of(CARD);
    let rework = |script: String| {
        project.next_run(&script);
        project.drag(CARD, Some("Code"));
        project.run_until_idle();
    };
    rework(format!("echo ours >b.txt; {}", project.reviewers_commit(&branch, "nit.txt", "theirs")));
    assert_eq!(project.git("origin.git", &format!("diff --name-only main {branch}")), "a.txt\nb.txt\nnit.txt");

    rework(format!("echo ours >a.txt; {}", project.reviewers_commit(&branch, "a.txt", "theirs")));
    project.assert_held(CARD, "conflict with the agent's in `a.txt`");
    project.next_run("grep -v '^[<=>]' a.txt >both; mv both a.txt");
    project.ok(&["retry", CARD]);
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    assert_eq!(project.git("origin.git", &format!("show {branch}:a.txt")), "ours\ntheirs");
}

#[test]
fn a_branch_that_a_reviewer_has_rewritten_is_taken_as_it_is() {
    let project = project();
    project.publish(CARD);
    let branch = project.branch_of(CARD);
    let amended = project.git("origin.git", &format!("commit-tree -p main -m Reworded {branch}^{{tree}}"));
    project.git("origin.git", &format!("update-ref refs/heads/{branch} {amended}"));
    project.drag(CARD, Some("Code"));
    project.run_until_idle();
    assert_eq!(project.git("origin.git", &format!("log --format=%s {branch}")), "Mend it\nReworded\nStart");
}

#[test]
fn what_a_reviewer_takes_out_of_the_history_during_a_run_stays_out() {
    let project = project();
    project.next_run("echo 1 >a.txt; echo sesame >secret.env");
    project.publish(CARD);
    let branch = project.branch_of(CARD);
    project.next_run(&format!(
        "echo 2 >>a.txt; (git clone -q -b {branch} \"$PROJECT/origin.git\" \"$PROJECT/clone\"; cd \"$PROJECT/clone\"; \
         git rm -q secret.env; git commit -q --amend -m Cleaned; git push -qf)"
    ));
    project.drag(CARD, Some("Code"));
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    assert_eq!(project.git("origin.git", &format!("log --format=%s {branch}")), "Mend it\nCleaned\nStart");
    assert_eq!(project.git("origin.git", &format!("diff --name-only main {branch}")), "a.txt");
    assert_eq!(project.git("origin.git", &format!("show {branch}:a.txt")), "1\n2");
}

#[test]
fn neither_what_verify_leaves_nor_a_new_roster_is_published() {
    let project = project();
    project.write("hooks/verify.sh", "mkdir -p cache; date >cache/x.pyc");
    project.next_run("echo 1 >a.txt; echo mine >AGENTS.md");
    project.publish(CARD);
    assert_eq!(project.git("origin.git", &format!("diff --name-only main {}", project.branch_of(CARD))), "a.txt");
    assert!(project.lines_of(CARD).contains("is not published, since that file"), "{}", project.lines_of(CARD));
}

#[test]
fn an_open_pull_request_keeps_its_repository_when_the_label_goes() {
    let forge = kanbridge_fakes::github::Repository::start();
    let project = Project::on_forge(&forge);
    project.become_repository();
    project
        .configure("workspaces.repository = '.'\nboards.code.repositories = [{ label = 'api', repository = 'app' }]");
    project.add_card("Code", &format!("{CARD} #api"));
    project.run_until_idle();
    project.write("kanban.md", &project.read("kanban.md").replace(" #api", ""));
    super::request_changes(&forge, kanbridge_fakes::kit::forge::Person::Writer, "Again.");
    project.run_until_idle();
    assert_eq!(forge.file(&only_pull_request(&forge).branch, "a.txt").unwrap(), "line 0\nline 1\n");
}

#[test]
fn no_commit_message_mentions_anyone_or_closes_an_issue() {
    let project = project();
    let title = "Closes #7";
    project.next_run("echo 1 >a.txt; git add .; git commit -qm 'Fixes #8 for @dana'; echo 2 >b.txt");
    project.add_card("Code", title);
    project.run_until_idle();
    let messages = project.git("origin.git", "log --format=%s --branches=kanbridge");
    assert!(["Closes #7", "Fixes #8", "@dana"].iter().all(|text| !messages.contains(text)), "{messages}");
    let visible: String = messages.chars().filter(char::is_ascii).collect();
    assert!(visible.contains("Fixes #8 for @dana\nStart"), "{visible}");
}

#[test]
fn without_an_identity_check_warns_and_work_is_still_committed() {
    let project = project();
    project.write("home/.gitconfig", "");
    assert!(project.ok(&["check"]).contains("user.email"));
    project.publish(CARD);
    assert_eq!(project.git("origin.git", &format!("log -1 --format=%an {}", project.branch_of(CARD))), "kanbridge");
}

#[test]
fn submodules_are_checked_out_and_a_change_inside_one_holds_the_card() {
    let project = project();
    project.git("", "config --global protocol.file.allow always");
    project.write("lib-source/lib.txt", "library\n");
    for step in ["init --quiet", "add .", "commit --quiet -m Library"] {
        project.git("lib-source", step);
    }
    project.git("", &format!("submodule --quiet add {} lib", project.path("lib-source").display()));
    project.git("", "commit --quiet -m Submodule");
    project.git("", "push --quiet origin main");
    project.next_run("cp lib/lib.txt a.txt");
    project.publish(CARD);
    assert_eq!(project.git("origin.git", &format!("show {}:a.txt", project.branch_of(CARD))), "library");

    project.next_run("echo more >>a.txt; echo patched >lib/lib.txt");
    project.add_card("Code", "Patch it");
    project.run_until_idle();
    project.assert_held("Patch it", "`lib` in the workspace is a submodule");

    // git would run the filter of a repository that stands in a submodule's place.
    project.next_run(
        r#"rm lib/.git; cd lib; git init -q; git config filter.x.clean "touch $PROJECT/ran; cat"; git add .
        git commit -qm Own; echo '* filter=x' >.gitattributes; touch -t 200001010000 lib.txt; cd ..; echo 1 >a.txt"#,
    );
    project.add_card("Code", "Replace it");
    project.run_until_idle();
    project.assert_held("Replace it", "`lib`");
    assert!(!project.path("ran").exists());
}

#[test]
fn a_label_chooses_the_repository() {
    let project = project();
    for name in ["api", "web"] {
        project.git("", &format!("clone --quiet --bare origin.git {name}.git"));
        project.git("", &format!("clone --quiet {name}.git {name}"));
    }
    let config = project.read("kanbridge.toml").replace("repository = \".\"\n", "");
    project.write("kanbridge.toml", &config);
    project.configure(
        "boards.code.repositories = [{ label = 'api', repository = 'api' }, { label = 'Web', repository = 'web' }]",
    );
    assert!(project.ok(&["check"]).contains("each card labelled `Web` gets a branch"));
    project.add_card("Code", "Route #api <!-- id:route -->");
    project.add_card("Code", "Button <!-- id:button -->");
    project.run_until_idle();
    assert!(project.standing("Button").1.contains("Give it one of `api`, `Web`"));

    project.write("kanban.md", &project.read("kanban.md").replace("Button <!--", "Button #web <!--"));
    project.run_until_idle();
    let branches = |name: &str| project.git(name, "branch --list --format=%(refname:short) kanbridge/*");
    assert_eq!([branches("api.git"), branches("web.git")], ["kanbridge/code/route", "kanbridge/code/button"]);
}

#[test]
fn retry_fresh_starts_from_the_base_and_keeps_the_old_branch() {
    let forge = kanbridge_fakes::github::Repository::start();
    let project = Project::on_forge(&forge);
    project.publish(CARD);
    let old = only_pull_request(&forge);
    project.ok(&["retry", "--fresh", CARD]);
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    let new = forge.pull_requests().remove(1);
    assert_eq!(forge.file(&old.branch, "a.txt").unwrap(), "line 0\n");
    assert_eq!(forge.file(&new.branch, "a.txt").unwrap(), "line 1\n");
    assert_eq!(project.json(&["why", CARD])["pull_request"]["url"], new.url);
}

#[test]
fn a_missing_token_fails_check_and_holds_the_card_with_the_remedy() {
    let forge = kanbridge_fakes::github::Repository::start();
    let mut project = Project::on_forge(&forge);
    project.configure("boards.code.pull_requests.token_env = 'FORGE_TOKEN'");
    assert!(project.says(&["check"]).contains("FORGE_TOKEN is not set"));
    project.add_card("Code", CARD);
    project.run_until_idle();
    project.assert_held(CARD, "FORGE_TOKEN is not set");

    project.set_env("FORGE_TOKEN", &forge.access().token);
    project.ok(&["retry", CARD]);
    project.run_until_idle();
    project.assert_in(CARD, "Review");
    assert_eq!((project.prompts().len(), forge.pull_requests().len()), (1, 1));
}

#[test]
fn git_asks_no_question_and_names_the_remedy() {
    let (project, server) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    project.git("", &format!("remote set-url --push origin http://{}/app.git", server.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"\r\n\r\n");
        }
    });
    assert!(project.says(&["check"]).contains("git cannot push"));
    project.add_card("Code", CARD);
    project.run_until_idle();
    project.assert_held(CARD, "credential helper");
}

#[test]
fn a_dry_run_publishes_nothing() {
    let project = project();
    project.add_card("Code", CARD);
    assert!(project.ok(&["run", "--dry-run"]).contains("Answer 0"));
    assert_eq!(project.git("origin.git", "branch --list kanbridge/*"), "");
}

#[test]
fn a_mistake_in_the_tables_names_its_line_and_its_remedy() {
    for (keys, message) in [
        ("pull_requests.agents = ['Codr']", "did you mean `Coder`"),
        ("pull_requests.agents = []", "name the agents whose work is published"),
        ("pull_requests.forge = 'githab'", "did you mean `github`"),
        ("pull_requests.max_round = 3", "max_rounds"),
        ("repositories = [{ label = 'api' }]", "add the path of its clone"),
        ("repositories = [{ label = 'api', repository = '.' }, { label = 'API', repository = '.' }]", "already"),
        ("workspace = { after_create = ['true'] }", "pull requests need a repository"),
    ] {
        let project = Project::new();
        project.with_code_template();
        project.configure(&format!("[boards.code]\n{keys}"));
        let said = project.fails(&["run", "--until-idle"]);
        assert!(said.contains("kanbridge.toml:") && said.contains(message), "{keys}: {said}");
    }
}

/// The sample has a card whose pull request has used up its rounds, and one whose push was refused.
#[test]
fn stored_pull_requests_and_pushes_open() {
    let project = Project::new();
    project.with_code_template();
    project.ok(&["import", &format!("{}/pull-requests-3/export.jsonl", crate::faults::upgrade::FORMATS)]);
    let why = project.json(&["why", CARD]);
    assert_eq!(
        (&why["pull_request"]["rounds"], &why["pull_request"]["checks"][0]["state"]),
        (&2.into(), &"failed".into())
    );
    assert!(project.standing(CARD).1.contains("max_rounds = 1"));
    assert!(project.standing("Push it").1.contains("git cannot push"));
}
