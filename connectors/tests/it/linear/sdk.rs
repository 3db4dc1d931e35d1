//! Linear's own SDK reads and writes the fake, so that the fake is not only our opinion.

use kanbridge_fakes::kit::Deliveries;
use kanbridge_fakes::linear::{API_KEY, WEBHOOK_SECRET};

use super::*;

#[tokio::test]
#[ignore = "needs the specs, and Linear's SDK: .ci/peers/linear-sdk.sh"]
async fn the_official_sdk_and_the_connector_read_each_others_writes() {
    let mut rig = start().await;
    (0..60).for_each(|_| drop(rig.fake.add_card(OWNER, "Review", "Waiting", "")));
    let ours = rig.add("Tides 🌊");
    for write in [rig.result("Writer", 1, "## Tides"), file("chart.csv", b"1,2")] {
        rig.send(&ours, &[write]).await;
    }
    let control = rig.fake.control().clone();
    control.deliveries(Deliveries::Withheld);
    rig.fake.subscribe("https://hooks.example.invalid/hooks/main");
    rig.send(&ours, &[rig.move_to(&rig.read(&ours).await, "Done", Some("Editor"))]).await;
    let delivery = control.withheld().remove(0);
    let setup = json!({
        "apiUrl": format!("{}/graphql", rig.fake.api_url()), "apiKey": API_KEY, "secret": WEBHOOK_SECRET,
        "body": String::from_utf8(delivery.body).unwrap(),
        "signature": delivery.headers["linear-signature"].to_str().unwrap(),
    });
    let theirs = &crate::peer::run("linear-sdk", include_str!("sdk.mts"), &setup);

    rig.until_hinted(theirs, None).await;
    let card = rig.filled(theirs).await;
    assert_eq!((&*card.title, &*card.body, card.priority), ("From the SDK", "**Short**", Priority::High));
    assert_eq!(card.place, Place { column: rig.column("Draft"), assignees: vec!["Writer".into()] });
    assert_eq!(card.comments[0].text, "Mind the units.");
    assert_eq!(card.blockers, [Blocker { id: ours.into(), finished: Some(true) }]);
    assert_eq!(card.attachments[0].name, "潮汐 notes.txt");
    assert_eq!(rig.board.download(&card.attachments[0], 100).await.unwrap(), "High at noon.");
}
