//! jira.js reads and writes the fake, and holds each answer to its own schemas.

use kanbridge_fakes::jira::{EMAIL, TOKEN};

use super::*;

#[tokio::test]
#[ignore = "needs jira.js: .ci/peers/jira-js.sh"]
async fn jira_js_and_the_connector_read_each_others_writes() {
    let mut rig = start().await;
    (0..120).for_each(|_| drop(rig.fake.add_card(OWNER, "Review", "Waiting", "")));
    let ours = rig.add("Tides 🌊");
    let result = rig.result("Writer", 1, "## Tides\n\n```rust\nlet depth = 2;\n```");
    for write in [result, file("chart.csv", b"1,2"), rig.move_to(&rig.read(&ours).await, "Done", Some("Editor"))] {
        rig.send(&ours, &[write]).await;
    }
    let setup = json!({ "host": rig.fake.api_url(), "email": EMAIL, "apiToken": TOKEN });
    let theirs = &crate::peer::run("jira-js", include_str!("sdk.mts"), &setup);

    rig.until_hinted(theirs, None).await;
    let card = rig.filled(theirs).await;
    assert_eq!((&*card.title, card.priority), ("From jira.js", Priority::High));
    assert_eq!(card.place, Place { column: rig.column("Draft"), assignees: vec!["Translator".into()] });
    assert_eq!((&*card.body, &*card.comments[0].text), ("**Short**", "**Mind the units.**"));
    assert_eq!(card.blockers, [Blocker { id: ours.into(), finished: Some(true) }]);
    assert_eq!(card.attachments[0].name, "潮汐 notes.txt");
    assert_eq!(rig.board.download(&card.attachments[0], 100).await.unwrap(), "High at noon.");
}
