//! GitHub's own client reads and writes the fake, so that the fake is not only our opinion.

use kanbridge_fakes::github::{TOKEN, WEBHOOK_SECRET};
use kanbridge_fakes::kit::Deliveries;

use super::*;

#[test]
#[ignore = "needs GitHub's schema: .ci/peers/github.sh"]
fn the_schema_refuses_an_unknown_or_deprecated_field() {
    for field in ["nonsense", "databaseId"] {
        let query = format!("{{ node(id: 1) {{ ... on ProjectV2Item {{ {field} }} }} }}");
        assert!(kanbridge_fakes::github::schema_violations(&query).concat().contains(field));
    }
}

#[tokio::test]
#[ignore = "needs Octokit: .ci/peers/github.sh"]
async fn octokit_and_the_connector_read_each_others_writes() {
    let mut rig = start().await;
    (0..60).for_each(|_| drop(rig.fake.add_card(OWNER, "Review", "Waiting", "")));
    let ours = rig.add("Tides 🌊");
    rig.send(&ours, &[rig.result("Writer", 1, "## Tides")]).await;
    let control = rig.fake.control().clone();
    control.deliveries(Deliveries::Withheld);
    rig.fake.subscribe("https://hooks.example.invalid/hooks/main");
    rig.send(&ours, &[rig.move_to(&rig.read(&ours).await, "Done", Some("Editor"))]).await;
    let delivery = control.withheld().remove(0);
    rig.fake.with(|state| state.logs.insert(5, Some("It failed.".into())));
    let setup = json!({
        "baseUrl": format!("{}/api/v3", rig.fake.api_url()), "token": TOKEN, "secret": WEBHOOK_SECRET,
        "body": String::from_utf8(delivery.body).unwrap(),
        "signature": delivery.headers["x-hub-signature-256"].to_str().unwrap(),
    });
    let theirs = &crate::peer::run("github", include_str!("sdk.mts"), &setup);

    rig.until_hinted(theirs, None).await;
    let card = rig.filled(theirs).await;
    assert_eq!((&*card.title, &*card.body, &*card.comments[0].text), ("From Octokit", "**Short**", "Mind the units."));
    assert_eq!(card.place, Place { column: rig.column("Draft"), assignees: vec!["Editor".into()] });
    assert_eq!(card.blockers, [Blocker { id: ours.into(), finished: None }]);
}
