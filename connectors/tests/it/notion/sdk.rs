//! Notion's own SDK reads and writes the fake, so that the fake is not only our opinion.

use kanbridge_fakes::kit::{Deliveries, FakeBoard, Hosted};
use kanbridge_fakes::notion::{Fake, TOKEN, WEBHOOK_SECRET};
use serde_json::json;

use super::writes::FORMATTED;
use crate::conformance::*;

#[tokio::test]
#[ignore = "needs Notion's SDK: .ci/peers/notion-sdk.sh"]
async fn the_official_sdk_and_the_connector_read_each_others_writes() {
    let fake = Fake::start();
    fake.rules(|rules| rules.checks_replies = true);
    let mut rig = Rig::start(fake).await;
    (0..120).for_each(|_| drop(rig.fake.add_card("owner", "Review", "Waiting", "")));
    let ours = rig.add("Tides 🌊");
    for write in [rig.result("Writer", 1, FORMATTED), file("chart.csv", b"1,2"), note("It failed.")] {
        rig.send(&ours, &[write]).await;
    }
    rig.fake.control().deliveries(Deliveries::Withheld);
    rig.fake.subscribe("https://hooks.example.invalid/hooks/main");
    rig.send(&ours, &[rig.move_to(&rig.read(&ours).await, "Done", Some("Editor"))]).await;
    let delivery = rig.fake.control().withheld().remove(0);
    let setup = json!({
        "baseUrl": rig.fake.api_url(), "token": TOKEN, "url": rig.fake.pasted_url(), "secret": WEBHOOK_SECRET,
        "body": String::from_utf8(delivery.body).unwrap(),
        "signature": delivery.headers["x-notion-signature"].to_str().unwrap(),
    });

    let theirs = &crate::peer::run("notion-sdk", include_str!("sdk.mts"), &setup);

    rig.until_hinted(theirs, None).await;
    let card = rig.filled(theirs).await;
    assert_eq!((&*card.title, &card.place.column), ("From the SDK", &rig.column("Draft")));
    assert_eq!((&*card.body, &*card.comments[0].text), ("# Brief\n\n- **Short**", "Mind the units."));
    assert_eq!(card.place.assignees, ["Translator"]);
    let names: Vec<_> = card.attachments.iter().map(|attachment| &attachment.name).collect();
    assert_eq!(names, ["潮汐 notes.txt"]);
    assert_eq!(rig.board.download(&card.attachments[0], 100).await.unwrap(), "High at noon.");
}
