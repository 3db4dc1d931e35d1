//! What the overview lists for a person to do.

use kanbridge_fakes::kit::OWNER;
use kanbridge_fakes::model::Reply;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_card_leaves_the_list_once_a_person_moves_it_on() {
    for fake in every_kind_of_board() {
        let model = Model::start();
        let project = Project::reviewing_on(&*fake, &model);
        project.configure("boards.main.poll = '100ms'");
        model.script([Reply::error_saying(400, "no")]);
        let _daemon = project.start();
        let added = project.post("/api/boards/main/cards", json!({ "title": "Tides", "column": "Review" })).await;
        let id = added["id"].as_str().unwrap();
        project.get(&format!("/api/cards/main%2F{id}/wait")).await;
        assert_eq!(project.get("/api/overview").await["needs_person"][0]["needs"], "repair");
        fake.move_card(OWNER, id, "Done");
        project.get_once("/api/overview", |overview| overview["needs_person_total"] == 0).await;
    }
}
