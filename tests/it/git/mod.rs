//! kanban.md in git, through the real binary and the real `git`. The daemon has no git identity.

mod remote;
mod work_tree;

use kanbridge_fakes::markdown;
use kanbridge_fakes::model::Model;

use crate::support::{BLOG_AGENTS, Project, answer};

/// Runs git as the person, whose work tree is the project's folder.
#[track_caller]
fn git(project: &Project, arguments: &[&str]) -> String {
    markdown::git(project.as_ref(), arguments).unwrap()
}

/// The blog with these keys for its board, committed on `main`.
fn repository(model: &Model, keys: &str) -> Project {
    let project = Project::blog(model);
    project.configure(&format!("[boards.blog]\n{keys}"));
    project.write(".gitignore", "/home\n/remote.*\n");
    git(&project, &["init", "--initial-branch=main"]);
    git(&project, &["add", "--all"]);
    git(&project, &["commit", "--message=Start a blog"]);
    project
}

fn commit_card(project: &Project, title: &str) {
    project.add_card("Analysis", title);
    git(project, &["commit", "--message=Add a card", "kanban.md"]);
}

/// These cards are done, and each agent was paid once for each.
#[track_caller]
fn assert_finished_once(project: &Project, model: &Model, titles: &[&str]) {
    let board = project.read("kanban.md");
    for title in titles {
        assert_eq!(project.column_of(title).as_deref(), Some("Done"), "{board}");
        assert_eq!(project.results_of(title), BLOG_AGENTS.map(|agent| answer(agent, title)), "{board}");
    }
    assert_eq!((board.matches("- [ ] ").count(), model.count()), (titles.len(), 3 * titles.len()), "{board}");
}
