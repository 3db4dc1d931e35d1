//! Keys, apps, addresses, `check` and webhooks.

use kanbridge_fakes::kit::{Deliveries, HeaderMap, Method};
use kanbridge_fakes::linear::{API_KEY, CLIENT_ID, CLIENT_SECRET, WEBHOOK_SECRET};

use super::*;

fn as_app(secret: &str) -> Rig<Fake> {
    let mut rig = Rig::open(Fake::start(), "client_id_env = 'ID'\nclient_secret_env = 'SECRET'");
    rig.env = [("ID".into(), CLIENT_ID.into()), ("SECRET".into(), secret.into())].into();
    rig.reopen();
    rig
}

fn grants(rig: &Rig<Fake>) -> usize {
    rig.fake.control().log().iter().filter(|entry| entry.request.path == "/oauth/token").count()
}

#[tokio::test]
async fn a_personal_key_goes_without_bearer_even_if_it_was_pasted_with_it() {
    let mut rig = Rig::open(Fake::start(), "");
    rig.env.insert("LINEAR_API_KEY".into(), format!("Bearer {API_KEY}"));
    rig.restart().await;
    assert_eq!(rig.fake.control().log()[0].request.header("authorization"), Some(API_KEY));
}

#[tokio::test]
async fn an_apps_token_is_renewed_once_when_refused_and_before_it_runs_out() {
    let mut rig = as_app(CLIENT_SECRET);
    rig.sweep().await;
    let cards = ["One", "Two", "Three"].map(|title| rig.add(title));
    assert_eq!(grants(&rig), 1);

    rig.fake.with(|state| state.tokens.clear());
    let writes = [rig.result("Writer", 1, "A draft.")];
    futures_util::future::join_all(cards.iter().map(|card| rig.send(card, &writes))).await;
    assert!(cards.iter().all(|card| rig.look(card).our_comments.len() == 1));
    assert_eq!(grants(&rig), 2);

    rig.fake.with(|state| state.token_life = 0);
    rig.restart().await;
    rig.fake.control().clear_log();
    rig.poll().await;
    assert_eq!((grants(&rig), rig.fake.control().count(&[Kind::Poll])), (1, 1));
}

#[tokio::test]
async fn a_wrong_client_secret_is_the_boards_fault_and_stays_secret() {
    let error = as_app("not-the-secret").try_poll(true).await.unwrap_err();
    assert!(error.class == ErrorClass::Board && error.message.contains("check ID and SECRET"), "{error:?}");
    assert!(!error.message.contains("not-the-secret"));
}

#[tokio::test]
async fn the_same_team_key_in_another_workspace_or_an_unknown_team_is_refused() {
    for (path, words) in [("other/team/ENG", "workspace \"acme\""), ("acme/team/OPS", "no team OPS")] {
        let error =
            Rig::open(Fake::start(), &format!("url = 'https://linear.app/{path}'")).try_poll(true).await.unwrap_err();
        assert!(error.class == ErrorClass::Board && error.message.contains(words), "{error:?}");
    }
}

#[tokio::test]
async fn a_project_joins_its_teams_states_by_name() {
    let fake = Fake::start();
    let (project, card) = fake.with(|state| {
        let other = state.add_team("OPS", &["Ideas", "Draft", "Review"]);
        let teams = [&state.team, &other];
        let project = state.add("Project", json!({ "name": "Launch", "slugId": "0a1b2c3d4e5f", "teamIds": teams }));
        let issue =
            json!({ "teamId": other, "stateId": state.state_id(&other, "Draft"), "title": "In", "projectId": project });
        (project, state.create_issue(OWNER, &issue).unwrap())
    });
    let mut rig = Rig::with(fake, "url = 'https://linear.app/acme/project/launch-0a1b2c3d4e5f/overview'").await;
    let outside = rig.add("Outside");
    assert_eq!((rig.sweep().await.len(), rig.columns.len()), (1, 6));
    assert_eq!(rig.board.read(&outside.into()).await, Ok(None));

    rig.send(&card, &[rig.move_to(&rig.read(&card).await, "Review", None)]).await;
    assert_eq!(rig.look(&card).column, "Review");
    let error = rig.board.write(&card.as_str().into(), &[rig.move_to(&rig.read(&card).await, "Done", None)]).await;
    assert!(error.unwrap_err().message.contains("the team OPS has no state \"Done\""));

    let added = rig.board.create(&rig.new_card("Draft", "New")).await.unwrap();
    assert_eq!(rig.fake.with(|state| state.entity(added.as_str())["projectId"].clone()), project);

    // An issue that leaves the project during its run does not keep the mark.
    rig.board.mark(&added, true).await.unwrap();
    assert!(rig.look(added.as_str()).working);
    rig.fake.with(|state| state.entity(added.as_str())["projectId"].take());
    assert_eq!(rig.board.read_and_acknowledge(&added).await, Ok(None));
    rig.board.mark(&added, false).await.unwrap();
    assert!(!rig.look(added.as_str()).working);
}

#[tokio::test]
async fn fix_adds_labels_and_a_webhook_once_and_mends_a_disabled_one() {
    let mut rig = Rig::open(Fake::start(), "");
    rig.webhook_url = Some("https://hooks.example.invalid/hooks/main".into());
    rig.reopen();
    let needs = Needs { assignees: ["Translator", "writer", DELEGATE].map(Into::into).into(), ..Needs::default() };
    let fixed = async || rig.board.check(&needs, true).await.iter().filter(|it| it.level == Level::Fixed).count();
    // The agent's label, the working mark and the webhook.
    assert_eq!([fixed().await, fixed().await], [3, 0]);
    let hook = rig.fake.with(|state| state.all("Webhook")[0].clone());
    assert_eq!(hook["secret"], WEBHOOK_SECRET);
    rig.fake.with(|state| state.entity(hook["id"].as_str().unwrap())["enabled"] = false.into());
    assert_eq!([fixed().await, fixed().await], [1, 0]);

    rig.fake.with(|state| state.admin = false);
    let findings = rig.board.check(&needs, true).await;
    assert!(findings.iter().any(|it| it.level == Level::Warning && it.message.contains("an admin can add")));
}

#[test]
fn a_delivery_outside_the_replay_window_is_refused() {
    let body = r#"{"action":"update","type":"Issue","actor":{"id":"u-1","type":"user","name":"Zoë"},"data":{"id":"i-1","stateId":"s-2"},"updatedFrom":{"stateId":"s-1"},"webhookId":"w-1","webhookTimestamp":1798200000000}"#;
    let digest = "f4ffb87726fe89ca01718bc164f917425967f636f4ab16651a71f675cf3aa562";
    let mut rig = Rig::open(Fake::start(), "");
    rig.env.insert("LINEAR_WEBHOOK_SECRET".into(), "example-linear-secret".into());
    rig.reopen();
    let judge = |signature: &str, late: i64| {
        let now = Timestamp::from_millisecond(1_798_200_000_000 + late).unwrap();
        // The header is not signed, so its time must not count.
        let headers =
            [("linear-signature", signature.to_owned()), ("linear-timestamp", now.as_millisecond().to_string())];
        let headers =
            HeaderMap::from_iter(headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
        rig.board.webhook(&Delivery { method: &Method::POST, headers: &headers, body: body.as_bytes(), now })
    };
    for late in [-60_000, 0, 60_000] {
        assert_eq!(judge(digest, late), Verdict::Hints(vec!["i-1".into()]));
    }
    for (signature, late) in
        [(digest, 60_001), (digest, -60_001), (&digest.to_uppercase(), 0), (&format!("sha256={digest}"), 0)]
    {
        assert_eq!(judge(signature, late), Verdict::Unauthorized);
    }
}

#[tokio::test]
async fn every_move_from_one_webhook_is_a_hint_and_our_comment_is_none() {
    let rig = start().await;
    let (card, control) = (rig.add("Tides"), rig.fake.control());
    control.deliveries(Deliveries::Withheld);
    rig.fake.subscribe("https://hooks.example.invalid/hooks/main");
    rig.fake.move_card(OWNER, &card, "Review");
    rig.send(&card, &[rig.result("Writer", 1, "A draft.")]).await;
    rig.fake.edit_body(OWNER, &card, "For pilots.");
    rig.fake.move_card(OWNER, &card, "Draft");
    let hints = control.withheld().into_iter().map(|delivery| {
        let now = serde_json::from_slice::<serde_json::Value>(&delivery.body).unwrap()["createdAt"].take();
        let (headers, body, now) = (&delivery.headers, &delivery.body[..], serde_json::from_value(now).unwrap());
        rig.board.webhook(&Delivery { method: &Method::POST, headers, body, now })
    });
    let (hint, none) = (Verdict::Hints(vec![card.as_str().into()]), Verdict::Hints(Vec::new()));
    assert_eq!(Vec::from_iter(hints), [hint.clone(), none.clone(), none, hint]);
}
