//! `check`, `init --url` and webhooks.

use std::sync::Arc;

use jiff::Timestamp;
use kanbridge_connectors::*;
use kanbridge_fakes::kit::{AGENTS, COLUMNS, Deliveries, FakeBoard, HeaderMap, Hosted, Kind, Method, OWNER};

use super::*;

fn needs(columns: &[&str]) -> Needs {
    Needs { columns: columns.iter().map(|name| (*name).into()).collect(), assignees: AGENTS.map(Into::into).into() }
}

fn errors(findings: &[Finding]) -> Vec<&str> {
    findings.iter().filter(|finding| finding.level == Level::Error).map(|finding| finding.message.as_str()).collect()
}

pub async fn check_passes_a_sound_board_and_names_a_missing_column(fake: impl FakeBoard) {
    fake.add_card(OWNER, "Draft", "Tides", "");
    let before = fake.fingerprint();
    let rig = Rig::open(fake, "");
    let findings = rig.board.check(&needs(&["draft", " REVIEW ", "Done"]), false).await;
    assert!(errors(&findings).is_empty(), "{findings:#?}");
    let findings = rig.board.check(&needs(&["Draft", "Publish"]), false).await;
    assert!(errors(&findings).iter().any(|message| message.contains("Publish")), "{findings:#?}");
    assert_eq!(rig.fake.fingerprint(), before);
}

pub async fn fix_adds_a_missing_column_once_and_removes_nothing(fake: impl FakeBoard) {
    let card = fake.add_card(OWNER, "Review", "Tides", "For pilots.");
    let mut rig = Rig::open(fake, "");
    let needs = needs(&["Draft", "Publish", "publish"]);
    let findings = rig.board.check(&needs, true).await;
    assert_eq!(rig.look(&card).column, "Review");
    if !rig.fake.features().adds_columns {
        assert_eq!(rig.fake.columns(), COLUMNS);
        return assert!(errors(&findings).iter().any(|message| message.contains("Publish")), "{findings:#?}");
    }
    assert!(errors(&findings).is_empty() && findings.iter().any(|it| it.level == Level::Fixed), "{findings:#?}");
    let (added, kept): (Vec<_>, Vec<_>) = rig.fake.columns().into_iter().partition(|name| name == "Publish");
    assert!(added.len() == 1 && kept == COLUMNS, "{added:?} and {kept:?}");

    let fixed = rig.fake.fingerprint();
    rig.board.check(&needs, true).await;
    assert_eq!(rig.fake.fingerprint(), fixed);
    rig.sweep().await;
    rig.send(&card, &[rig.move_to(&rig.read(&card).await, "Publish", None)]).await;
    assert_eq!(rig.look(&card).column, "Publish");
}

pub async fn a_pasted_url_gives_settings_that_work(fake: impl Hosted) {
    let card = fake.add_card(OWNER, "Draft", "Tides", "");
    let before = fake.fingerprint();
    let mut rig = Rig::open(fake, "");
    let (url, api_url) = (rig.fake.pasted_url().parse().unwrap(), rig.fake.api_url().parse().unwrap());
    let pasted = Pasted { url: &url, api_url: Some(&api_url), secrets: Arc::new(Variables(rig.env.clone())) };
    let found = discover(&pasted).await.unwrap();
    assert_eq!(found.columns.iter().map(|column| &column.name).collect::<Vec<_>>(), COLUMNS);
    assert!(!found.title.is_empty() && found.settings[0].0 == "kind", "{found:?}");
    assert_eq!(rig.fake.fingerprint(), before);

    let value = |setting| match setting {
        Setting::Text(text) => toml::Value::from(text),
        Setting::List(texts) => texts.into(),
    };
    rig.settings = found.settings.into_iter().map(|(key, setting)| (key.to_owned(), value(setting))).collect();
    rig.settings.insert("api_url".into(), rig.fake.api_url().into());
    assert!(rig.restart().await.iter().any(|hint| hint.card.as_str() == card));
}

pub async fn only_a_signed_delivery_is_believed(fake: impl Hosted) {
    // Deliveries are withheld, so the port only has to be ours.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hooks/main", port.local_addr().unwrap());
    let mut rig = Rig::open(fake, "");
    rig.webhook_url = Some(url.clone());
    rig.restart().await;
    let card = rig.add("Café 🚀");
    let control = rig.fake.control().clone();
    control.deliveries(Deliveries::Withheld);
    rig.fake.subscribe(&url);
    control.withheld();
    rig.fake.move_card(OWNER, &card, "Review");
    let delivery = control.withheld().into_iter().next().expect("a delivery");
    let judge = |board: &dyn Board, headers: &HeaderMap, body: &[u8]| {
        board.webhook(&Delivery { method: &Method::POST, headers, body, now: Timestamp::now() })
    };

    // A delivery may come before the first poll has ended.
    let polled = rig.board.clone();
    rig.reopen();
    control.clear_log();
    for board in [&*polled, &*rig.board] {
        let verdict = judge(board, &delivery.headers, &delivery.body);
        assert!([Verdict::Hints(vec![card.as_str().into()]), Verdict::Poll].contains(&verdict), "{verdict:?}");
        assert_eq!(judge(board, &HeaderMap::new(), &delivery.body), Verdict::Unauthorized);
        for body in [&[&delivery.body[..], b" "].concat()[..], b"", b"{}", b"\xff\x00"] {
            assert_eq!(judge(board, &delivery.headers, body), Verdict::Unauthorized);
        }
    }
    assert_eq!(control.count(Kind::ALL), 0);

    let variable = rig.settings["webhook_secret_env"].as_str().unwrap().to_owned();
    rig.env.insert(variable.clone(), "another-secret".into());
    rig.reopen();
    assert_eq!(judge(&*rig.board, &delivery.headers, &delivery.body), Verdict::Unauthorized);
    rig.env.remove(&variable);
    rig.settings.remove("webhook_secret_env");
    rig.reopen();
    assert_eq!(judge(&*rig.board, &delivery.headers, &delivery.body), Verdict::Disabled);
}

pub async fn an_address_works_without_its_scheme(fake: impl Hosted) {
    let keys = format!("url = '{}'", fake.pasted_url().trim_start_matches("https://"));
    let rig = Rig::with(fake, &keys).await;
    assert_eq!(rig.read(&rig.add("Tides")).await.title, "Tides");
}
