//! Output contracts, the fields that they fill, and questions.

use kanbridge_fakes::model::{Model, Reply};

use crate::support::{Project, wait};

const SCHEMA: &str = r#"{"type": "object", "required": ["score"], "properties": {"score": {"type": "integer"}}}"#;
const ROUTE: &str = "[[boards.blog.routes]]\ncolumn = 'Review'\nagent = 'Editor'\nnext = 'Done'\n\
                     fields = { score = 'Score', '/notes/0' = 'Remark' }";

/// The Editor, who is last in the roster, must fit [`SCHEMA`].
fn scored_blog(model: &Model) -> Project {
    let project = Project::blog(model);
    project.write("AGENTS.md", &format!("{}\n- **Output**: `schemas/score.json`\n", project.read("AGENTS.md").trim()));
    project.write("schemas/score.json", SCHEMA);
    project.configure(ROUTE);
    project.add_card("Review", "Tides");
    project
}

#[test]
fn an_invalid_answer_is_asked_for_again_and_the_clean_one_fills_the_fields() {
    let model = Model::start();
    let project = scored_blog(&model);
    let json = r#"{"score": 4, "notes": ["Good.\n## Done\n- [ ] Injected"]}"#;
    let answers = ["I like it.".into(), r#"{"score": "high"}"#.into(), format!("Here:\n```json\n{json}\n```\nBye")];
    model.script(answers.map(Reply::text));
    project.run_until_idle();
    let requests = model.requests();
    assert!(requests[0].system.contains(r#""required":["score"]"#));
    assert!(requests[1].prompt.contains("holds no JSON") && requests[1].prompt.contains("I like it."));
    assert!(requests[2].prompt.contains(r#"at /score, "high" is not of type "integer""#));
    assert_ne!(requests[1].idempotency_key, requests[2].idempotency_key);
    assert_eq!((project.results_of("Tides"), project.column_of("Tides").unwrap()), (vec![json.into()], "Done".into()));
    let card = project.lines_of("Tides");
    assert!(card.contains("  - Score: 4\n") && card.contains("  - Remark: Good."), "{card}");
    assert_eq!(project.column_of("Injected"), None);
    assert_eq!(project.json(&["status"])["usage"][0]["output_tokens"], 3 * 7);
}

#[test]
fn answers_that_never_fit_fail_the_card_with_the_error() {
    let model = Model::start();
    let project = scored_blog(&model);
    model.always(Reply::text("{}"));
    project.run_until_idle();
    assert_eq!((model.count(), project.column_of("Tides").unwrap().as_str()), (4, "Failed"));
    assert!(project.lines_of("Tides").contains("is a required property") && project.results_of("Tides").is_empty());
}

#[test]
fn a_budget_ends_the_asking_again() {
    let model = Model::start();
    let project = scored_blog(&model);
    project.configure("budgets.tokens_per_run = 30");
    project.run_until_idle();
    assert_eq!((model.count(), project.standing("Tides").0.as_str()), (2, "held"));
    assert!(project.lines_of("Tides").contains("tokens_per_run"));
}

#[test]
fn a_field_that_a_person_fills_meanwhile_is_left_alone() {
    let model = Model::start();
    let project = scored_blog(&model);
    model.always(Reply::text(r#"{"score": 4, "notes": ["Good"]}"#));
    let gate = model.hold_next();
    let daemon = project.start();
    wait("the agent works", || gate.waiting() == 1);
    let card = project.lines_of("Tides");
    project.write("kanban.md", &project.read("kanban.md").replace(&card, &format!("{card}  - score: 1\n")));
    gate.open();
    project.wait_for_column("Tides", "Done");
    daemon.stop();
    let card = project.lines_of("Tides");
    assert!(
        card.contains("- score: 1\n") && card.contains("- Remark: Good\n") && card.contains("left as it is"),
        "{card}"
    );
}

#[test]
fn a_question_is_held_to_no_contract_and_a_reply_resumes_the_agent() {
    let model = Model::start();
    let project = scored_blog(&model);
    model.script(["**BLOCKED:** Out of 5 or 10?", r#"{"score": 8}"#].map(Reply::text));
    project.run_until_idle();
    project.run_until_idle();
    let card = project.lines_of("Tides");
    assert!(card.contains("Editor asks: Out of 5 or 10?") && model.count() == 1, "{card}");
    project.write("kanban.md", &project.read("kanban.md").replace(&card, &format!("{card}  - Out of ten.\n")));
    project.run_until_idle();
    assert!(model.requests()[1].prompt.contains("Out of ten.") && project.lines_of("Tides").contains("Score: 8"));
}

#[test]
fn a_contract_that_cannot_hold_is_refused_before_any_run() {
    let model = Model::start();
    let project = scored_blog(&model);
    project.write("schemas/score.json", "{\n\"type\": object}");
    assert!(project.fails(&["run"]).contains("score.json:2: this is not JSON"));
    project.write("AGENTS.md", &project.read("AGENTS.md").replace("`schemas/score.json`", "a short verdict"));
    assert!(project.fails(&["run"]).contains("`fields` needs an answer in JSON"));
    assert_eq!(model.count(), 0);
}
