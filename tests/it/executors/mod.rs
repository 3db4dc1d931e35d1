//! Executors through the real binary. What only one kind's own code can show is tested in `src/executors/tests`.

mod approvals;
mod clis;
mod field_report;
mod hermes;
mod hermes_kanban;

use std::time::Duration;

use kanbridge_fakes::hermes::Options;
use kanbridge_fakes::model::Home;

use crate::support::Project;

const KEY: &str = "a-key-for-the-gateway";

pub fn options(approval_seconds: u64) -> Options {
    Options { key: KEY.into(), multiplex: false, approval_timeout: Duration::from_secs(approval_seconds) }
}

/// The blog on a Hermes gateway, with the card `Tides` at its last agent.
pub fn on_gateway(url: &str, more_keys: &str) -> Project {
    let mut project = with_card(&format!("kind = 'hermes'\nbase_url = '{url}'\n{more_keys}"));
    project.set_env("API_SERVER_KEY", KEY);
    project
}

/// The same on a real program.
fn on_program(kind: &str, home: &Home, more_keys: &str) -> Project {
    let program = kind.split('-').next().unwrap();
    with_card(&format!("kind = '{kind}'\n{}{more_keys}", home.executor_keys(program)))
}

fn with_card(executor_keys: &str) -> Project {
    let project = Project::blog_with(executor_keys);
    project.add_card("Review", "Tides");
    project
}

#[track_caller]
fn assert_failed_saying(project: &Project, words: &str) {
    let card = project.lines_of("Tides");
    assert_eq!(project.column_of("Tides").unwrap(), "Failed", "{card}");
    assert!(card.contains(words) && project.results_of("Tides").is_empty(), "{card}");
}
