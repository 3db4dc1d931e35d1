//! The dashboard in Chromium. Each scene is in browser.mjs.

use kanbridge_fakes::hermes::{Fake, Version};
use kanbridge_fakes::model::{Model, Reply};

use super::*;
use crate::support::with_lines;

fn play(project: &Project, scene: &str) {
    let _daemon = project.start();
    project.node(include_str!("browser.mjs"), scene);
}

#[test]
#[ignore = "needs Chromium: .ci/peers/dashboard.sh"]
fn a_drag_starts_an_agent_and_its_log_and_result_appear_without_a_reload() {
    let project = Project::scripted_blog(
        r#"echo thinking >&2; until [ -e "$PROJECT/go" ]; do sleep 0.02; done
           grep -q Shorter && echo '**Brief** tides' || echo '**Long** tides'"#,
    );
    play(&project, "work");
    assert_eq!(project.results_of("潮汐 tables"), ["**Long** tides", "**Brief** tides"]);
}

#[test]
#[ignore = "needs Chromium: .ci/peers/dashboard.sh"]
fn a_canvas_edit_changes_the_file() {
    let model = Model::start();
    let project = Project::blog(&model);
    project.write("TEAMAGENTS.md", "# Teams\n\n## Pair\n- TrendAnalyst -> Writer\n  - Cooldown: 1s\n");
    play(&project, "canvas");
    let edited = "- TrendAnalyst -> Writer\n  - **Trigger**: on-keyword\n  - **Keyword**: 就绪\n  - Cooldown: 1s\n- Writer -> Editor\n";
    assert_eq!(project.read("TEAMAGENTS.md"), format!("# Teams\n\n## Pair\n{edited}"));
}

#[test]
#[ignore = "needs Chromium: .ci/peers/dashboard.sh"]
fn hostile_titles_and_output_stay_text() {
    let (model, markup) = (Model::start(), "<img src=x onerror=alert(1)><script>alert(2)</script>");
    let project = Project::blog(&model);
    model.script([
        Reply::text(format!("{markup}\n\n[link](javascript:alert(3)) ![image](/x.png)")),
        Reply::error_saying(400, markup),
    ]);
    project.add_card("Draft", markup);
    play(&project, "hostile");
}

#[test]
#[ignore = "needs Chromium: .ci/peers/dashboard.sh"]
fn a_board_of_5000_cards_draws_one_page_and_an_idle_page_asks_nothing() {
    let model = Model::start();
    let project = Project::blog(&model);
    let cards: String = (0..5000).map(|number| format!("- [ ] Card {number}\n")).collect();
    project.write("kanban.md", &with_lines(&project.read("kanban.md"), "Ideas", &cards));
    play(&project, "large");
}

#[test]
#[ignore = "needs Chromium: .ci/peers/dashboard.sh"]
fn the_overview_leads_to_a_held_card_which_is_released_and_cancelled() {
    let project = Project::scripted_blog("if grep -q Slow; then echo thinking >&2; sleep 600; fi; echo done");
    project.configure("limits = { runs_per_day = 1, concurrency = 1 }");
    project.write("kanban.md", &with_lines(&project.read("kanban.md"), "Review", "- [ ] Quick\n- [ ] Slow\n"));
    play(&project, "steering");
    assert_eq!(project.column_of("Slow").unwrap(), "Review");
    assert!(project.results_of("Slow").is_empty());
}

#[test]
#[ignore = "needs Chromium: .ci/peers/dashboard.sh"]
fn an_approval_is_given_from_the_cards_page() {
    let model = Model::start();
    model.script([Reply::shell("rm -rf ./no-such-folder"), Reply::text("All gone.")]);
    let gateway = Fake::start(&model, Version::Released, crate::executors::options(60));
    play(&crate::executors::on_gateway(&gateway.url(), "approvals = 'ask'"), "approval");
}
