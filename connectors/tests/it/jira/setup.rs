//! Tokens, addresses, `check` and webhooks.

use kanbridge_fakes::jira::{HR, SITE, TOKEN, WEBHOOK_SECRET};
use kanbridge_fakes::kit::{COLUMNS, HeaderMap, Method};

use super::*;

async fn titles(rig: &Rig<Fake>) -> Vec<String> {
    rig.board.list().await.unwrap().cards.into_iter().map(|card| card.title).collect()
}

#[tokio::test]
async fn an_empty_200_from_a_dead_token_is_an_auth_failure_and_moves_no_cursor() {
    let mut rig = start().await;
    let (card, cursor) = (rig.add("Tides"), rig.cursor.clone());
    rig.fake.control().dead_token(true);
    // The read is answered with a 404, and the search with an empty list.
    let errors = [rig.board.read(&card.as_str().into()).await.unwrap_err(), rig.try_poll(false).await.unwrap_err()];
    for error in errors {
        assert!(error.class == ErrorClass::Board && error.message.contains("JIRA_TOKEN"), "{error:?}");
    }
    assert_eq!(rig.cursor, cursor);
}

#[tokio::test]
async fn a_scoped_token_goes_through_the_gateway_and_links_stay_on_the_site() {
    let rig = start_with(|state| state.scoped_token = true, "").await;
    let id = rig.add("Tides");
    rig.fake.attach(OWNER, &id, "chart.png", b"png");
    rig.fake.control().clear_log();
    let card = rig.filled(&id).await;
    assert_eq!(card.url, Some(format!("{SITE}/browse/OPS-1")));
    assert_eq!(rig.board.download(&card.attachments[0], 3).await.unwrap(), "png");
    for writes in rig.stage(&card, "A draft.", "Review") {
        rig.send(&id, &writes).await;
    }
    assert_eq!(rig.look(&id).column, "Review");
    let log = rig.fake.control().log();
    assert!(log.iter().all(|entry| entry.request.header("x-forwarded-host") == Some("api.atlassian.com")));
}

#[tokio::test]
async fn a_missing_scope_is_named() {
    let mut rig = Rig::open(Fake::start(), "");
    rig.fake.with(|state| (state.scoped_token, state.lacks_board_scope) = (true, true));
    let error = rig.try_poll(true).await.unwrap_err();
    assert!(error.class == ErrorClass::Board && error.message.contains("read:board-scope:jira-software"), "{error:?}");
}

#[tokio::test]
async fn data_center_is_refused_by_name_and_gets_no_token() {
    let mut rig = Rig::open(Fake::start(), "url = 'https://jira.example.com/jira/secure/RapidBoard.jspa?rapidView=12'");
    rig.fake.with(|state| state.data_center = true);
    let error = rig.try_poll(true).await.unwrap_err();
    assert!(error.class == ErrorClass::Board && error.message.contains("not Jira Data Center"), "{error:?}");
    assert!(rig.fake.control().log().iter().all(|entry| entry.request.header("authorization").is_none()));
}

#[tokio::test]
async fn a_board_a_project_a_filter_and_jql_each_choose_their_cards() {
    let mut rig = Rig::open(Fake::start(), "");
    let (_, labelled) = (rig.add("Plain"), rig.add("Labelled"));
    rig.fake.assign(OWNER, &labelled, Some("Writer"));
    rig.fake.with(|state| state.add_issue(OWNER, HR, state.status_id("Draft"), json!({ "summary": "Theirs" })));
    for (path, jql, expected) in [
        ("/jira/software/projects/OPS/boards/12", "", &["Plain", "Labelled"][..]),
        ("/jira/software/projects/OPS/boards/12", "labels = Writer OR project = HR", &["Labelled"]),
        ("/jira/core/projects/HR/board", "", &["Theirs"]),
        ("/jira/software/projects/OPS/boards/12?jql=labels%20%3D%20Writer", "", &["Labelled"]),
        ("/jira/software/projects/OPS/boards/12?label=Writer,Editor", "", &["Labelled"]),
        ("/jira/software/projects/OPS/boards/12?quickFilter=3", "", &["Labelled"]),
        ("/jira/software/projects/OPS/list?jql=labels%20is%20EMPTY", "", &["Plain"]),
        ("/jira/software/projects/OPS/list?filter=labels%20is%20EMPTY", "labels = Writer", &[]),
        ("/jira/software/c/projects/OPS/issues?jql=labels%20is%20EMPTY", "", &["Plain"]),
        ("/issues/?filter=10020", "", &["Plain", "Labelled"]),
        ("/issues/?jql=labels%20is%20EMPTY%20ORDER%20BY%20created", "", &["Plain", "Theirs"]),
        ("/", "project in (OPS, HR)", &["Plain", "Labelled", "Theirs"]),
    ] {
        rig.settings.extend([("url".into(), format!("{SITE}{path}").into()), ("jql".into(), jql.into())]);
        rig.restart().await;
        assert_eq!(titles(&rig).await, expected, "{path} {jql}");
        assert_eq!(Vec::from_iter(rig.columns.iter().map(|column| &column.name)), COLUMNS);
    }
}

#[tokio::test]
async fn a_scrum_board_leaves_out_its_backlog_and_says_so_of_a_card_that_we_add() {
    let rig = start_with(|state| state.scrum = true, "").await;
    let (backlog, planned) = (rig.add("Backlog"), rig.add("Planned"));
    rig.fake.with(|state| state.issue(&planned).in_sprint = true);
    assert_eq!(titles(&rig).await, ["Planned"]);
    assert_eq!(rig.board.read(&backlog.into()).await, Ok(None));
    let error = rig.board.create(&rig.new_card("Draft", "New")).await.unwrap_err();
    assert!(error.class == ErrorClass::Permanent && error.message.contains("OPS-3 was added"), "{error:?}");
}

#[tokio::test]
async fn a_team_managed_board_leaves_out_its_backlog_and_the_next_poll_shows_what_comes_from_there() {
    for features in [vec!["jsw.agility.backlog", "jsw.agility.sprints"], vec!["jsw.agility.backlog"]] {
        let mut rig = start_with(|state| state.features = Some(features), "").await;
        let [first, second, planned] = ["First", "Second", "Planned"].map(|title| rig.add(title));
        let place = |fake: &Fake, card: &str, is_planned: bool| {
            fake.with(|state| {
                let issue = state.issue(card);
                issue.in_sprint = is_planned;
                issue.in_backlog = !is_planned;
                issue.updated -= jiff::SignedDuration::from_hours(1);
            });
        };
        for (card, is_planned) in [(&first, false), (&second, false), (&planned, true)] {
            place(&rig.fake, card, is_planned);
        }
        assert_eq!(titles(&rig).await, ["Planned"]);
        assert_eq!((rig.sweep().await.len(), rig.poll().await.len()), (1, 1));
        assert_eq!(rig.board.read(&second.as_str().into()).await, Ok(None));

        place(&rig.fake, &second, true);
        assert!(rig.poll().await.iter().any(|hint| hint.card.as_str() == second));
        assert_eq!(rig.read(&second).await.title, "Second");
    }
}

#[tokio::test]
async fn a_card_that_we_add_is_a_task_in_any_language_and_does_not_stay_in_the_backlog() {
    let change = |state: &mut State| {
        state.translated = true;
        state.features = Some(vec!["jsw.agility.backlog"]);
    };
    let rig = start_with(change, "").await;
    let card = rig.board.create(&rig.new_card("Draft", "New")).await.unwrap();
    assert_eq!(rig.fake.with(|state| state.issue(card.as_str()).kind.clone()).unwrap(), "10002");
    assert_eq!(titles(&rig).await, ["New"]);
}

#[tokio::test]
async fn check_names_each_thing_that_is_wrong() {
    type Spoil = fn(&mut State);
    let cases: [(Spoil, &str, &str); 10] = [
        (|state| state.lacks.push("ADMINISTER_PROJECTS"), "", "mails an issue's watchers"),
        (|state| state.lacks.push("TRANSITION_ISSUES"), "", "lacks \"TRANSITION_ISSUES\""),
        (|state| state.lacks.push("BROWSE_PROJECTS"), "", "BROWSE_PROJECTS"),
        (|state| state.attachments_off = true, "", "attachments are off"),
        (|_| (), "url = 'https://acme.atlassian.net/browse/NONE'", "project NONE does not exist"),
        (|_| (), "jql = 'lables = ai'", "Field 'lables' does not exist"),
        (|_| (), "output_field = 'Reslut'", "Did you mean \"Result\"?"),
        (|_| (), "output_field = 'Description'", "must be a custom text field"),
        (|_| (), "assignee_field = 'Agent'", "no option \"Translator\""),
        (|_| (), "assignee_field = 'assignee'", "no assignable user \"Translator\""),
    ];
    for (spoil, keys, words) in cases {
        let rig = Rig::open(Fake::start(), keys);
        rig.add("Tides");
        rig.fake.with(spoil);
        let needs = Needs { assignees: vec!["Writer".into(), "Translator".into()], ..Needs::default() };
        let findings = rig.board.check(&needs, false).await;
        assert!(
            findings.iter().any(|it| it.level != Level::Ok && it.message.contains(words)),
            "{words}: {findings:#?}"
        );
    }
}

#[tokio::test]
async fn fix_adds_fields_and_a_signed_webhook_once() {
    let mut rig = Rig::open(Fake::start(), "output_field = 'Answer'\nlog_link_field = 'Log'");
    rig.webhook_url = Some("https://hooks.example.invalid/hooks/main".into());
    rig.reopen();
    let fixed =
        async || rig.board.check(&Needs::default(), true).await.iter().filter(|it| it.level == Level::Fixed).count();
    assert_eq!([fixed().await, fixed().await], [3, 0]);
    rig.fake.with(|state| state.webhooks[0]["enabled"] = false.into());
    assert_eq!([fixed().await, fixed().await], [1, 0]);
    let hooks = rig.fake.with(|state| state.webhooks.clone());
    assert!(hooks.len() == 1 && hooks[0]["secret"] == WEBHOOK_SECRET, "{hooks:?}");

    rig.fake.with(|state| state.lacks.push("ADMINISTER"));
    let said = format!("{:?}", rig.board.check(&Needs::default(), true).await);
    assert!(said.contains("System > WebHooks") && !said.contains(WEBHOOK_SECRET) && !said.contains(TOKEN), "{said}");
}

#[test]
fn the_published_signatures_are_accepted() {
    let event = r#"{"timestamp":1798200000000,"webhookEvent":"jira:issue_updated","user":{"accountId":"a-1","displayName":"Zoë"},"issue":{"id":"10042","key":"OPS-7"},"changelog":{"id":"9001","items":[{"fieldId":"status","from":"10000","to":"10001"}]}}"#;
    let mut rig = Rig::open(Fake::start(), "");
    let mut judge = |secret: &str, body: &str, signature: &str| {
        rig.env.insert("JIRA_WEBHOOK_SECRET".into(), secret.into());
        rig.reopen();
        let headers = HeaderMap::from_iter([("x-hub-signature".parse().unwrap(), signature.parse().unwrap())]);
        rig.board.webhook(&Delivery {
            method: &Method::POST,
            headers: &headers,
            body: body.as_bytes(),
            now: Timestamp::now(),
        })
    };
    let hello = "sha256=a4771c39fbe90f317c7824e83ddef3caae9cb3d976c214ace1f2937e133263c9";
    assert_eq!(judge("It's a Secret to Everybody", "Hello World!", hello), Verdict::Poll);
    let digest = "af03839d4bb8ed3da14ff94a1fa13eb5b29f0eb532cf738e9f09c158c877d394";
    assert_eq!(judge("example-jira-secret", event, &format!("sha256={digest}")), Verdict::Hints(vec!["10042".into()]));
    assert_eq!(judge("example-jira-secret", event, digest), Verdict::Unauthorized);
}
