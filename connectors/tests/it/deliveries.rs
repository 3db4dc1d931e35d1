//! Whatever a vendor signs, it gets a verdict.

use jiff::Timestamp;
use kanbridge_connectors::http::Method;
use kanbridge_connectors::{Delivery, Verdict};
use kanbridge_fakes::kit::{Deliveries, Hosted, OWNER};
use kanbridge_fakes::{fuzz, gitea, github, jira, linear, notion, trello};

use crate::conformance::*;

const URL: &str = "https://hooks.example.invalid/hooks/main";

fn fuzz_bodies(fake: impl Hosted) {
    let mut rig = Rig::open(fake, "");
    rig.webhook_url = Some(URL.into());
    rig.reopen();
    rig.fake.control().deliveries(Deliveries::Withheld);
    rig.fake.subscribe(URL);
    let card = rig.add("Tides");
    rig.fake.comment(OWNER, &card, "Shorter.");
    rig.fake.delete_card(OWNER, &card);
    let (genuine, now) = (rig.fake.control().withheld(), Timestamp::now());
    let (_, secret) = rig
        .fake
        .env()
        .into_iter()
        .find(|(name, _)| *name == rig.settings["webhook_secret_env"].as_str().unwrap())
        .unwrap();
    let bodies: Vec<&str> = genuine.iter().map(|delivery| std::str::from_utf8(&delivery.body).unwrap()).collect();
    let judge = |headers, body: &str| {
        rig.board.webhook(&Delivery { method: &Method::POST, headers: &headers, body: body.as_bytes(), now })
    };
    assert!(matches!(judge(genuine[0].signed_anew(&secret, bodies[1]), bodies[1]), Verdict::Hints(_)));
    fuzz::run(&bodies, |body| {
        judge(genuine[0].signed_anew(&secret, body), body);
        assert!(body == bodies[0] || judge(genuine[0].headers.clone(), body) == Verdict::Unauthorized);
    });
}

#[test]
fn no_mutant_body_panics_or_passes_unsigned() {
    fuzz_bodies(notion::Fake::start());
    fuzz_bodies(trello::Fake::start());
    fuzz_bodies(jira::Fake::start());
    fuzz_bodies(linear::Fake::start());
    fuzz_bodies(github::Fake::start());
}

#[test]
#[ignore = "needs Gitea"]
fn no_mutant_of_giteas_bodies_panics_or_passes_unsigned() {
    fuzz_bodies(gitea::Board::start());
}
