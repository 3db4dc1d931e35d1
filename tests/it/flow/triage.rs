//! A planner's cards.

use kanbridge_fakes::model::{Model, Reply};

use super::{calls, project, usual};
use crate::support::{Project, title_in, wait};

const PLAN: &str = r#"{"cards": [{"title": "Docs", "after": ["c"]}, {"id": "c", "title": "Code", "body": "Do it."}]}"#;

fn planning(model: &Model) -> Project {
    let project =
        project(model, &["Plan", "Work (Worker)", "Wrap (Closer)", "Done", "Failed"], &["Planner", "Worker", "Closer"]);
    project.configure(
        "[[boards.blog.routes]]\ncolumn = 'Plan'\nagent = 'Planner'\nnext = 'Wrap'\nchildren = ['Work', 'Plan']",
    );
    project.add_card("Plan", "Feature");
    project
}

#[test]
fn a_plan_becomes_cards_that_run_in_order_before_the_parent_goes_on_each_made_once_despite_kills() {
    let model = Model::start();
    let project = planning(&model);
    model.answer_with(|request| if request.system == "Planner" { Reply::text(PLAN) } else { usual(request) });
    for sign in ["Planner finished", "added \"Code\"", "added \"Docs\""] {
        let daemon = project.spawn(&["run"]);
        wait(sign, || daemon.log().contains(sign) || project.column_of("Docs").is_some());
    }
    project.run_until_idle();
    let mut order = calls(&model);
    order.dedup();
    assert_eq!(
        order,
        ["Planner Feature", "Worker Code", "Closer Code", "Worker Docs", "Closer Docs", "Closer Feature"]
    );
    assert!(
        model.requests().last().unwrap().prompt.contains("Worker on Docs"),
        "the parent gets its children's results"
    );
    assert_eq!(project.read("kanban.md").matches("- [ ] ").count(), 3);
    assert_eq!(
        project.results_of("Feature")[0].trim_end(),
        "1. **Code** (Work)\n\n   Do it.\n2. **Docs** (Work, after 1)"
    );
    assert!(["Feature", "Code", "Docs"].iter().all(|title| project.column_of(title).unwrap() == "Done"));
}

#[test]
fn a_plan_over_the_count_or_outside_the_columns_is_asked_for_again_and_adds_nothing() {
    for (plan, fault) in
        [(PLAN, "children_per_card"), (r#"[{"title": "A", "column": "Done"}]"#, "no card may go to `Done`")]
    {
        let model = Model::start();
        let project = planning(&model);
        project.configure("limits.children_per_card = 1\nretry.max_attempts = 2");
        model.always(Reply::text(plan));
        project.run_until_idle();
        assert!(model.requests()[1].prompt.contains(fault));
        assert_eq!(project.column_of("Feature").unwrap(), "Failed");
        assert_eq!(project.read("kanban.md").matches("- [ ] ").count(), 1);
    }
}

#[test]
fn planning_stops_at_the_depth_limit_and_the_parents_say_what_they_wait_for() {
    let model = Model::start();
    let project = planning(&model);
    model.answer_with(|request| {
        Reply::text(format!(r#"[{{"title": "{}x", "column": "plan"}}]"#, title_in(&request.prompt)))
    });
    project.run_until_idle();
    assert_eq!(calls(&model), ["Planner Feature", "Planner Featurex"]);
    assert!(project.standing("Featurexx").1.contains("limits.child_depth = 2"));
    assert!(project.standing("Feature").1.starts_with("it waits for its child cards: \"Featurex\" in Plan"));
}
