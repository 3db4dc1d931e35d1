//! What only GitHub does with pull requests.

use std::sync::Arc;
use std::time::Duration;

use kanbridge_connectors::forge::*;
use kanbridge_connectors::{ErrorClass, Level, Token, github};
use kanbridge_fakes::github::{self as fake, APP, BRIDGE, MEMBER, State, TOKEN};
use kanbridge_fakes::kit::forge::{Ci, Person, TestForge};
use kanbridge_fakes::kit::{Fault, GUEST, Kind, OWNER, Reply};
use serde_json::json;

use crate::conformance::Variables;

struct Rig {
    fake: fake::Repository,
    forge: Arc<dyn Forge>,
    /// The head of pull request 1.
    head: String,
}

fn connect(site: &str, api_url: Option<String>) -> Arc<dyn Forge> {
    connect_with(site, api_url, TOKEN)
}

fn connect_with(site: &str, api_url: Option<String>, token: &str) -> Arc<dyn Forge> {
    let repository = Repository {
        site: site.parse().unwrap(),
        owner: "acme".into(),
        name: "app".into(),
        api_url: api_url.map(|url| url.parse().unwrap()),
        token_env: None,
        secrets: Arc::new(Variables([("GITHUB_TOKEN".into(), token.into())].into())),
    };
    github::forge(repository).unwrap()
}

fn token() -> Token {
    "kb0123456789abcdef".into()
}

impl Rig {
    async fn start() -> Self {
        let fake = fake::Repository::start();
        let forge = connect("https://github.com/", Some(fake.control().url()));
        let rig = Self { head: fake.commit("work", "a.txt", "one\ntwo\n"), fake, forge };
        rig.open("work").await;
        rig
    }

    async fn open(&self, branch: &str) -> u64 {
        self.forge.open(&NewPullRequest { branch, base: "main", title: "Tides", body: "" }).await.unwrap().number
    }

    async fn read(&self) -> PullRequest {
        self.forge.read(&[1]).await.unwrap().remove(0)
    }

    async fn checks(&self) -> Vec<(String, CheckState)> {
        self.read().await.checks.into_iter().map(|check| (check.name, check.state)).collect()
    }

    /// A review by the owner with one thread, whose id is given.
    fn thread(&self, line: Option<u32>, text: &str) -> String {
        self.fake.with(|state| {
            let review = state.add_review(OWNER, &state.pull(1), "CHANGES_REQUESTED", "");
            state.add_thread(&review, "a.txt", line, text)
        })
    }

    async fn problems(&self, branch: &str) -> String {
        let findings = self.forge.check(branch).await.into_iter();
        findings.filter(|finding| finding.level != Level::Ok).map(|finding| finding.message).collect()
    }
}

#[tokio::test]
async fn fifty_idle_pull_requests_cost_one_request_and_two_points() {
    let rig = Rig::start().await;
    let mut numbers = vec![1];
    for n in 2..=50 {
        let branch = format!("work-{n}");
        rig.fake.commit(&branch, "a.txt", &branch);
        numbers.push(rig.open(&branch).await);
    }
    rig.thread(Some(2), "Rename this.");
    rig.fake.comment(Person::Writer, 7, "Why?");
    rig.fake.report(&rig.head, "test", Ci::Pending, "");
    let first = rig.forge.read(&numbers).await.unwrap();
    let control = rig.fake.control();
    control.clear_log();
    assert_eq!(rig.forge.read(&numbers).await.unwrap(), first);
    assert_eq!(control.count(Kind::ALL), 1);
    assert_eq!(State::points(control.log().iter().map(|entry| &*entry.request)), 2);

    // Only the part that changed is read again.
    rig.fake.report(&rig.head, "test", Ci::Failed, "");
    control.clear_log();
    assert_eq!(rig.forge.read(&numbers).await.unwrap()[0].checks[0].state, CheckState::Failed);
    assert_eq!(control.count(Kind::ALL), 2);
}

#[tokio::test]
async fn every_change_that_leaves_updated_at_alone_is_seen() {
    let rig = Rig::start().await;
    let thread = rig.thread(Some(2), "Rename this.");
    let comment = rig.fake.with(|state| state.add_comment(OWNER, &state.pull(1), "Why?"));
    rig.fake.fail_job(&rig.head, "test", "");
    let changes: [&dyn Fn(); 7] = [
        &|| rig.fake.resolve(1, "Rename this."),
        &|| rig.fake.with(|state| state.node(&thread)["isResolved"] = json!(false)),
        &|| rig.fake.with(|state| state.edit(&comment, "Why not?")),
        &|| rig.fake.with(|state| state.remove(&comment)),
        &|| _ = rig.fake.fail_job(&rig.head, "test", "again"),
        &|| rig.fake.with(|state| state.set_status(&rig.head, "lint", "ERROR", "")),
        &|| _ = rig.fake.commit("main", "a.txt", "other\n"),
    ];
    for (n, change) in changes.iter().enumerate() {
        let before = rig.read().await;
        change();
        let afresh = connect("https://github.com/", Some(rig.fake.control().url())).read(&[1]).await.unwrap();
        let after = rig.read().await;
        assert!(after != before && after == afresh[0], "change {n}: {after:#?}");
    }
}

#[tokio::test]
async fn long_lists_are_read_to_their_ends() {
    let rig = Rig::start().await;
    let first = rig.thread(Some(1), "first");
    rig.fake.with(|state| {
        for n in 0..120 {
            state.add_comment(OWNER, &state.pull(1), "comment");
            state.reply_in_thread(OWNER, &first, "reply");
            let review = state.add_review(OWNER, &state.pull(1), "COMMENTED", "summary");
            state.add_thread(&review, "a.txt", Some(2), "line");
            state.add_job(&rig.head, &format!("job {n}"), "SUCCESS", "");
        }
    });
    let read = rig.read().await;
    let count = |text: &str| read.remarks.iter().filter(|remark| remark.text == text).count();
    assert_eq!(["comment", "reply", "summary", "line", ""].map(count), [120, 120, 120, 120, 1]);
    assert_eq!(read.checks.len(), 120);

    rig.fake.resolve(1, "first");
    let first = rig.read().await.remarks.into_iter().find(|remark| remark.text == "first").unwrap();
    assert!(matches!(first.place, RemarkPlace::Thread(Thread { resolved: true, .. })));
}

#[tokio::test]
async fn the_permission_is_asked_for_and_asked_again_with_each_new_remark() {
    let rig = Rig::start().await;
    let say = |login: &str| rig.fake.with(|state| state.add_comment(login, &state.pull(1), "Change it."));
    let [.., ghost] = [OWNER, MEMBER, GUEST, APP, GUEST].map(say);
    rig.fake.with(|state| state.node(&ghost)["authorId"] = json!(null));
    let authors = async || {
        let remarks = rig.read().await.remarks.into_iter();
        Vec::from_iter(
            remarks.map(|Remark { author, .. }| format!("{} {} {}", author.name, author.can_write, author.bot)),
        )
    };
    let expected =
        ["owner true false", "member false false", "guest false false", "linter[bot] true true", "ghost false false"];
    assert_eq!(authors().await, expected);

    rig.fake.with(|state| state.roles.extend([(OWNER.into(), "read"), (MEMBER.into(), "maintain")]));
    say(OWNER);
    say(MEMBER);
    assert_eq!(authors().await[5..], ["owner false false", "member true false"]);

    // A permission that cannot be read is not taken for a refusal.
    say(OWNER);
    rig.fake.with(|state| state.roles.remove(BRIDGE));
    assert!(rig.forge.read(&[1]).await.unwrap_err().message.contains("push access"));
}

#[tokio::test]
async fn only_a_failure_or_a_timeout_of_the_latest_run_fails() {
    let rig = Rig::start().await;
    let results = ["SUCCESS", "FAILURE", "TIMED_OUT", "CANCELLED", "NEUTRAL", "ACTION_REQUIRED", "WAITING", "QUEUED"];
    rig.fake.with(|state| {
        for (n, result) in results.iter().enumerate() {
            state.add_job(&rig.head, &n.to_string(), "FAILURE", "");
            state.add_job(&rig.head, &n.to_string(), result, "");
        }
        state.set_status(&rig.head, "outside", "ERROR", "");
    });
    use CheckState::*;
    let checks = rig.read().await.checks;
    let expected = [Passed, Failed, Failed, Inconclusive, Inconclusive, Inconclusive, Inconclusive, Pending, Failed];
    assert_eq!(Vec::from_iter(checks.iter().map(|check| check.state)), expected);
    assert!(checks[1].job.is_some() && checks[8].job.is_none());
}

#[tokio::test]
async fn a_workflow_between_two_jobs_has_not_ended() {
    let rig = Rig::start().await;
    let job = rig.fake.with(|state| state.add_job(&rig.head, "build", "FAILURE", ""));
    let set_suite = |status: &str| rig.fake.with(|state| state.node(&job)["checkSuite"]["status"] = json!(status));
    set_suite("IN_PROGRESS");
    assert_eq!(rig.checks().await, [("build".into(), CheckState::Failed), ("CI".into(), CheckState::Pending)]);
    set_suite("COMPLETED");
    assert_eq!(rig.checks().await, [("build".into(), CheckState::Failed)]);
}

#[tokio::test]
async fn a_log_ends_with_the_failure_and_is_not_fetched_whole() {
    let rig = Rig::start().await;
    let line = |text: &str| format!("2026-05-01T10:00:00.1234567Z {text}\n");
    let end = ["潮汐 failed", "##[error]Exit code 1.", "Post job cleanup.", "git config"].map(line).concat();
    let job = rig.fake.fail_job(&rig.head, "test", &(line("compiling").repeat(20_000) + &end));
    let log = rig.forge.job_log(job, 34).await.unwrap();
    assert_eq!(log.unwrap(), "汐 failed\n##[error]Exit code 1.\n");
    let last = rig.fake.control().log().pop().unwrap();
    assert!(last.request.header("range").is_some_and(|range| !range.starts_with("bytes=0")));

    assert_eq!(rig.forge.job_log(rig.fake.fail_job(&rig.head, "test", ""), 9).await, Ok(Some(String::new())));
    rig.fake.with(|state| state.logs.insert(job, None));
    for gone in [job, 999_999] {
        assert_eq!(rig.forge.job_log(gone, 9).await, Ok(None));
    }
}

#[tokio::test]
async fn a_reply_is_one_remark_and_only_ours_has_a_token() {
    let rig = Rig::start().await;
    let thread = rig.thread(None, "Delete this file.");
    rig.forge.reply(1, Some(&thread.as_str().into()), "Done.", &token()).await.unwrap();
    let ours = rig.fake.pull_requests().remove(0).our_comments.remove(0).text;
    rig.fake.with(|state| {
        state.reply_in_thread(OWNER, &thread, &ours);
        state.reply_in_thread(BRIDGE, &thread, &format!("> {ours}"));
    });
    let remarks = rig.read().await.remarks;
    assert_eq!(Vec::from_iter(remarks.iter().map(|it| it.token.is_some())), [false, false, true, false, false]);
    assert!(matches!(&remarks[2].place, RemarkPlace::Thread(Thread { line: None, .. })) && remarks[2].text == "Done.");
}

#[tokio::test]
async fn a_reply_that_its_thread_cannot_show_goes_to_the_conversation() {
    let rig = Rig::start().await;
    let [deleted, other] = ["One.", "Two."].map(|text| rig.thread(Some(1), text));
    rig.fake.with(|state| {
        state.remove(&deleted);
        state.add_review(BRIDGE, &state.pull(1), "PENDING", "A person's draft.");
    });
    for thread in [deleted, other.clone()] {
        rig.forge.reply(1, Some(&thread.into()), "Done.", &token()).await.unwrap();
    }
    let ours: Vec<_> = rig.read().await.remarks.into_iter().filter(|remark| remark.token.is_some()).collect();
    assert!(ours.len() == 2 && ours.iter().all(|remark| remark.place == RemarkPlace::Conversation), "{ours:?}");
    assert_eq!(rig.fake.with(|state| state.listed(state.get(&other).unwrap(), "comments").len()), 1);
}

#[tokio::test]
async fn lost_access_and_partial_answers_never_look_like_a_deletion() {
    let rig = Rig::start().await;
    rig.fake.report(&rig.head, "test", Ci::Failed, "");
    rig.read().await;
    rig.fake.with(|state| state.shut_out = true);
    for number in [1, 2] {
        assert_eq!(rig.forge.read(&[number]).await.unwrap_err().class, ErrorClass::Board);
    }
    rig.fake.with(|state| (state.shut_out, state.narrow_token) = (false, true));
    assert!(rig.forge.read(&[1]).await.unwrap_err().message.contains("not accessible"));
    rig.fake.with(|state| state.remove(&state.pull(1)));
    assert_eq!(rig.forge.read(&[1, 2]).await, Ok(Vec::new()));
}

#[tokio::test]
async fn an_empty_quota_comes_with_a_200_and_is_waited_out() {
    let rig = Rig::start().await;
    let body = json!({ "errors": [{ "type": "RATE_LIMITED", "message": "API rate limit exceeded for user ID 1." }] });
    let reset = jiff::Timestamp::now().as_second() + 600;
    let reply = Reply::json(200, &body).header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", reset);
    // The pause outlives the test, so it gets a token of its own.
    let forge = connect_with("https://github.com/", Some(rig.fake.control().url()), "ghp_spent");
    rig.fake.control().clear_log();
    rig.fake.control().fail(Kind::ALL, 1, Fault::Reply(reply));
    for _ in 0..2 {
        let class = forge.read(&[1]).await.unwrap_err().class;
        assert!(matches!(class, ErrorClass::Wait(wait) if wait > Duration::from_secs(500)), "{class:?}");
    }
    assert_eq!(rig.fake.control().count(Kind::ALL), 1);
}

#[tokio::test]
async fn an_enterprise_server_has_its_api_below_its_pages() {
    let rig = Rig::start().await;
    rig.fake.comment(Person::Writer, 1, "Why?");
    let control = rig.fake.control();
    control.clear_log();
    assert!(connect(&control.url(), None).read(&[1]).await.unwrap()[0].remarks[0].author.can_write);
    let paths: Vec<_> = control.log().iter().map(|entry| entry.request.path.clone()).collect();
    assert_eq!(paths, ["/api/graphql", "/api/graphql", "/api/v3/repos/acme/app/collaborators/owner/permission"]);
}

#[tokio::test]
async fn check_names_each_obstacle() {
    let rig = Rig::start().await;
    rig.fake.with(|state| {
        let rule = json!({
            "pattern": "old/*", "lockBranch": false, "restrictsPushes": false, "requiresApprovingReviews": true,
            "isAdminEnforced": false, "requiresStatusChecks": false, "requiresCommitSignatures": false,
        });
        let rule = state.add("BranchProtectionRule", rule);
        state.link(&state.repository.clone(), "branchProtectionRules", &rule);
        state.rules.push(("kanbridge/*".into(), "non_fast_forward"));
    });
    assert_eq!(rig.problems("kanbridge/a").await, "");
    assert!(rig.problems("old/a").await.contains("`old/*`"));
    rig.fake.protect("new/*");
    assert!(rig.problems("new/a").await.contains("`update`"));
    rig.fake.with(|state| state.roles.insert(BRIDGE.into(), "admin"));
    assert_eq!([rig.problems("old/a").await, rig.problems("new/a").await], ["", ""]);

    rig.fake.report(&rig.fake.head("main").unwrap(), "test", Ci::Passed, "");
    rig.fake.with(|state| state.narrow_token = true);
    let said = rig.problems("kanbridge/a").await;
    assert!(said.contains("cannot open pull requests") && said.contains("cannot read the checks"), "{said}");
    rig.fake.with(|state| state.roles.remove(BRIDGE));
    assert!(rig.problems("kanbridge/a").await.contains("bridge cannot push to acme/app"));
}
