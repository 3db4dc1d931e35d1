//! A pull request from its opening to its end, and its checks.

use kanbridge_connectors::forge::{CheckState, Mergeable, NewPullRequest, PullRequest, PullRequestState};
use kanbridge_connectors::hosted::restore_text;
use kanbridge_connectors::{ErrorClass, Finding, Level};
use kanbridge_fakes::kit::forge::{Ci, Merge, TestForge};
use secrecy::ExposeSecret;

use super::{BRANCH, FILE, Rig};

pub async fn a_branch_gets_one_pull_request(rig: Rig<impl TestForge>) {
    let head = rig.site.commit(BRANCH, FILE, "Hello\n");
    assert_eq!(rig.forge.find(BRANCH, "main").await.unwrap(), None);

    let opened = rig.open().await;
    assert_eq!(opened.state, PullRequestState::Open);
    assert_eq!(rig.open().await, opened);
    assert_eq!(rig.forge.find(BRANCH, "main").await.unwrap().as_ref(), Some(&opened));
    assert_eq!(rig.forge.find("kanbridge/1", "main").await.unwrap(), None);
    assert_eq!(rig.forge.find(BRANCH, "release").await.unwrap(), None);

    let [seen] = &rig.site.pull_requests()[..] else { panic!("not one pull request") };
    assert_eq!((seen.number, &seen.url), (opened.number, &opened.url));
    assert_eq!(
        [&seen.branch, &seen.base, &seen.title, &seen.body],
        [BRANCH, "main", "Add a greeting", "It says hello."]
    );

    let expected = PullRequest {
        number: opened.number,
        url: opened.url,
        state: PullRequestState::Open,
        head: head.into(),
        base: "main".to_owned(),
        base_head: rig.site.head("main").unwrap().into(),
        mergeable: Mergeable::Yes,
        checks: Vec::new(),
        remarks: Vec::new(),
    };
    rig.read_until(opened.number, |pull| pull.mergeable == Mergeable::Yes).await;
    assert_eq!(rig.forge.read(&[999, opened.number]).await.unwrap(), [expected]);
    assert_eq!(rig.forge.git_password().await.unwrap().expose_secret(), rig.site.access().token);
}

pub async fn our_text_mentions_nobody_and_closes_nothing(rig: Rig<impl TestForge>) {
    rig.site.commit(BRANCH, FILE, "Hello\n");
    let start = "Fixes #7 for @guest";
    let (title, body) = (format!("{start} {}", "长".repeat(400)), format!("{start}\n\n{}", "word ".repeat(40_000)));
    let opened = rig.forge.open(&NewPullRequest { branch: BRANCH, base: "main", title: &title, body: &body }).await;
    rig.forge.reply(opened.unwrap().number, None, &body, &"kb0000000000000001".into()).await.unwrap();

    let seen = rig.site.pull_requests().remove(0);
    for text in [&seen.title, &seen.body, &seen.our_comments[0].text] {
        assert!(restore_text(text).contains(start) && !text.contains("Fixes") && !text.contains("@guest"));
        assert!(text.chars().count() <= 65_536);
    }
}

pub async fn the_newest_pull_request_is_found_and_never_one_from_a_fork(rig: Rig<impl TestForge>) {
    rig.site.open_from_fork(BRANCH);
    assert_eq!(rig.forge.find(BRANCH, "main").await.unwrap(), None);

    let first = rig.propose().await;
    rig.site.close(first);
    let found = rig.forge.find(BRANCH, "main").await.unwrap().unwrap();
    assert_eq!((found.number, found.state), (first, PullRequestState::Closed));
    assert_eq!(rig.read(first).await.state, PullRequestState::Closed);

    let second = rig.open().await;
    assert!(second.number > first);
    assert_eq!(rig.open().await, second);
    assert_eq!(rig.forge.find(BRANCH, "main").await.unwrap(), Some(second));
}

pub async fn a_merge_shows_after_a_squash_and_with_the_branch_deleted(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    let head = rig.site.head(BRANCH).unwrap();
    rig.site.merge(number, Merge::Squash);
    rig.site.delete_branch(BRANCH);

    let pull = rig.read(number).await;
    assert_eq!((pull.state, pull.head.as_str()), (PullRequestState::Merged, head.as_str()));
    assert_ne!(pull.mergeable, Mergeable::Conflicting);
    let found = rig.forge.find(BRANCH, "main").await.unwrap().unwrap();
    assert_eq!((found.number, found.state), (number, PullRequestState::Merged));
    assert_eq!(rig.site.file("main", FILE).unwrap(), "one\ntwo\nthree\n");
}

fn is_judged(mergeable: Mergeable) -> bool {
    matches!(mergeable, Mergeable::Yes | Mergeable::Conflicting)
}

pub async fn a_conflict_shows_until_it_is_mended(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    rig.site.commit("main", "other.txt", "No clash\n");
    let settled = rig.read_until(number, |pull| is_judged(pull.mergeable)).await;
    assert_eq!(settled.mergeable, Mergeable::Yes);

    let base_head = rig.site.commit("main", FILE, "Another greeting\n");
    let pull = rig.read_until(number, |pull| pull.mergeable == Mergeable::Conflicting).await;
    assert_eq!(pull.base_head.as_str(), base_head);

    let head = rig.site.commit(BRANCH, FILE, "Another greeting\n");
    let pull = rig.read_until(number, |pull| is_judged(pull.mergeable)).await;
    assert_eq!((pull.mergeable, pull.head.as_str()), (Mergeable::Yes, head.as_str()));
}

pub async fn a_draft_is_not_conflicting(rig: Rig<impl TestForge>) {
    let draft = rig.propose().await;
    rig.site.make_draft(draft);
    // A real conflict beside it shows when the forge has had the time to judge both.
    rig.site.commit("clash", "other.txt", "Ours\n");
    let clash = NewPullRequest { branch: "clash", base: "main", title: "Clash", body: "" };
    let clash = rig.forge.open(&clash).await.unwrap().number;
    rig.site.commit("main", "other.txt", "Theirs\n");
    assert_ne!(rig.read(draft).await.mergeable, Mergeable::Conflicting);
    rig.read_until(clash, |pull| pull.mergeable == Mergeable::Conflicting).await;

    let pull = rig.read(draft).await;
    assert_eq!(pull.state, PullRequestState::Open);
    assert_ne!(pull.mergeable, Mergeable::Conflicting);
}

pub async fn checks_are_the_latest_of_the_current_head(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    let head = rig.site.head(BRANCH).unwrap();
    rig.site.report(&head, "test", Ci::Pending, "Running");
    rig.site.report(&head, "test", Ci::Failed, "2 tests failed");
    rig.site.report(&head, "lint", Ci::Passed, "");
    rig.site.report(&head, "build", Ci::Pending, "");
    rig.site.report(&head, "deploy", Ci::Skipped, "");

    let mut checks = rig.read(number).await.checks;
    checks.sort_by(|a, b| a.name.cmp(&b.name));
    let states: Vec<_> = checks.iter().map(|check| (check.name.as_str(), check.state)).collect();
    let expected = [
        ("build", CheckState::Pending),
        ("deploy", CheckState::Inconclusive),
        ("lint", CheckState::Passed),
        ("test", CheckState::Failed),
    ];
    assert_eq!(states, expected);
    assert_eq!(checks[3].summary, "2 tests failed");

    let head = rig.site.commit(BRANCH, FILE, "Mended\n");
    let pull = rig.read(number).await;
    assert_eq!((pull.head.as_str(), pull.checks), (head.as_str(), Vec::new()));
}

pub async fn a_wrong_token_fails_and_is_not_taken_for_nothing(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    let token = "0123456789abcdef0123456789abcdef01234567";
    let forge = rig.with_token(token);
    for error in [forge.read(&[number]).await.unwrap_err(), forge.find(BRANCH, "main").await.unwrap_err()] {
        assert_eq!(error.class, ErrorClass::Board, "{error}");
        assert!(!error.message.contains(token), "{error}");
    }
    assert!(has_error(&forge.check(BRANCH).await));
}

pub async fn check_tests_the_token_and_a_protected_branch(rig: Rig<impl TestForge>) {
    let findings = rig.forge.check(BRANCH).await;
    assert!(!findings.is_empty() && findings.iter().all(|finding| finding.level == Level::Ok), "{findings:?}");
    assert_eq!((rig.site.head(BRANCH), rig.site.pull_requests()), (None, Vec::new()));

    rig.site.commit(BRANCH, FILE, "Hello\n");
    rig.site.protect("kanbridge/*");
    let findings = rig.forge.check(BRANCH).await;
    assert!(has_error(&findings), "{findings:?}");
    assert!(!has_error(&rig.forge.check("agents/1").await));
}

pub fn has_error(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.level == Level::Error)
}
