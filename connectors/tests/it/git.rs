//! A Markdown board in git, against the real `git`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use hmac::{Hmac, KeyInit, Mac};
use kanbridge_connectors::*;
use kanbridge_fakes::kit::{FakeBoard, OWNER};
use kanbridge_fakes::markdown::{Fake, git};
use reqwest::Method;
use reqwest::header::HeaderMap;

use crate::conformance::{Rig, again};

mod through_a_remote {
    use super::Fake;

    conformance_cases! { Fake::in_remote();
        reads::a_poll_hints_at_new_moved_and_reassigned_cards,
        reads::a_read_gives_the_card_as_it_is_now,
        reads::a_deleted_card_is_gone_and_harms_no_other,
        reads::reading_writes_nothing,
        writes::what_a_person_wrote_meanwhile_is_kept,
        writes::a_move_that_a_person_undid_is_never_called_missing,
        writes::a_move_is_not_completed_after_a_person_took_the_card,
    }
}

async fn stage(rig: &Rig<Fake>, card: &str) -> Vec<Write> {
    rig.stage(&rig.read(card).await, "A draft.", "Review").concat()
}

async fn committing() -> (Rig<Fake>, String) {
    let rig = Rig::with(Fake::in_work_tree(), "git_commit = true").await;
    let card = rig.add("Fix #12 for @dana");
    (rig, card)
}

fn hook(path: std::path::PathBuf, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn a_commit_holds_the_board_and_its_results_and_nothing_else() {
    let (rig, card) = committing().await;
    let notes = rig.fake.folder().join("notes.txt");
    fs::write(&notes, "staged").unwrap();
    rig.fake.git(&["add", "notes.txt"]);
    fs::write(&notes, "unstaged").unwrap();
    hook(rig.fake.folder().join(".git/hooks/pre-commit"), "exit 1");

    rig.send(&card, &stage(&rig, &card).await).await;
    assert_eq!(
        rig.fake.git(&["show", "--name-only", "--format=%s"]),
        "kanbridge: Move \"Fix 12 for\" to Review with Writer's result\n\nkanban.md\nkanban.out/card0/01-Writer.md"
    );
    assert_eq!(rig.fake.git(&["status", "--porcelain"]), "AM notes.txt");
    assert_eq!(rig.fake.git(&["show", ":notes.txt"]), "staged");
}

#[tokio::test]
async fn ignored_results_stay_out_of_the_commit() {
    let (rig, card) = committing().await;
    fs::write(rig.fake.folder().join(".gitignore"), "*.out/\n").unwrap();
    rig.send(&card, &stage(&rig, &card).await).await;
    assert_eq!(rig.fake.git(&["show", "--name-only", "--format="]), "kanban.md");
}

#[tokio::test]
async fn the_board_waits_during_a_merge_a_rebase_and_on_a_detached_head() {
    let (mut rig, card) = committing().await;
    let writes = stage(&rig, &card).await;
    rig.fake.commit("Add a card");
    for (switch, text) in [(&["switch", "-c", "other"][..], "theirs"), (&["switch", "main"], "ours")] {
        rig.fake.git(switch);
        fs::write(rig.fake.folder().join("notes.txt"), text).unwrap();
        rig.fake.commit(text);
    }
    for (begin, end, cause) in [
        (["merge", "other"], ["merge", "--abort"], "merge"),
        (["rebase", "other"], ["rebase", "--abort"], "rebase"),
        (["checkout", "--detach"], ["checkout", "main"], "detached"),
    ] {
        let _ = git(&rig.fake.folder(), &begin);
        for error in
            [rig.try_poll(false).await.unwrap_err(), rig.board.write(&card.as_str().into(), &writes).await.unwrap_err()]
        {
            assert!(error.class == ErrorClass::Board && error.message.contains(cause), "{error}");
        }
        rig.fake.git(&end);
    }
    rig.send(&card, &writes).await;
    assert_eq!((rig.look(&card).column.as_str(), rig.fake.git(&["status", "--porcelain"]).as_str()), ("Review", ""));
}

#[tokio::test]
async fn a_commit_that_could_not_be_made_follows_later_also_after_a_restart() {
    for restart in [false, true] {
        let (mut rig, card) = committing().await;
        let lock = rig.fake.folder().join(".git/index.lock");
        fs::write(&lock, "").unwrap();
        rig.send(&card, &stage(&rig, &card).await).await;
        fs::remove_file(lock).unwrap();
        assert_ne!(rig.fake.git(&["status", "--porcelain"]), "");
        let _ = if restart { rig.restart().await } else { rig.poll().await };
        assert_eq!(rig.fake.git(&["status", "--porcelain"]), "");
    }
}

#[tokio::test]
async fn a_refused_push_is_made_again_on_the_new_head() {
    let rig = Rig::start(Fake::in_remote()).await;
    let card = rig.add("Tides");
    let writes = stage(&rig, &card).await;
    rig.fake.comment(OWNER, &card, "On the very line that we add.");
    let theirs = rig.fake.git(&["rev-parse", "HEAD"]);
    rig.send(&card, &writes).await;
    rig.send(&card, &again(&writes)).await;

    let seen = rig.look(&card);
    assert_eq!((seen.column.as_str(), seen.count("A draft."), seen.count("very line")), ("Review", 1, 1));
    assert_eq!(rig.fake.git(&["log", "-1", "--format=%P"]), theirs, "one commit, straight on top of theirs");
}

#[tokio::test]
async fn a_remote_that_is_away_or_refuses_us_is_a_wait_with_its_reason() {
    let mut rig = Rig::start(Fake::in_remote()).await;
    let card = rig.add("Tides");
    let writes = stage(&rig, &card).await;
    let (id, away) = (card.as_str().into(), rig.fake.remote().with_extension("away"));

    fs::rename(rig.fake.remote(), &away).unwrap();
    assert_eq!(rig.board.write(&id, &writes).await.unwrap_err().class, ErrorClass::Passing);
    let error = rig.try_poll(false).await.unwrap_err();
    assert!(error.class == ErrorClass::Board && error.message.contains("waiting for the git remote"), "{error}");
    fs::rename(&away, rig.fake.remote()).unwrap();

    let guard = rig.fake.remote().join("hooks/pre-receive");
    hook(guard.clone(), "echo protected branch; exit 1");
    let error = rig.board.write(&id, &writes).await.unwrap_err();
    assert!(error.class == ErrorClass::Board && error.message.contains("protected branch"), "{error}");
    assert_eq!(rig.find(&card, &writes, jiff::Timestamp::now()).await, Landed::No);
    fs::remove_file(guard).unwrap();
    rig.send(&card, &again(&writes)).await;
    assert_eq!(rig.look(&card).count("A draft."), 1);
}

#[tokio::test]
async fn a_token_in_the_remotes_url_is_never_shown() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://bot:hunter2@{}/board.git", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let mut rig = Rig::open(Fake::in_remote(), &format!("git_remote = {url:?}"));
    let error = rig.try_poll(true).await.unwrap_err();
    assert!(error.message.contains("/board.git") && !error.message.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn the_board_may_be_in_a_folder_on_another_branch() {
    let fake = Fake::in_remote();
    fake.git(&["switch", "-c", "board"]);
    fs::create_dir(fake.folder().join("plans")).unwrap();
    fs::write(fake.folder().join("plans/b.md"), "## Draft\r\n- Tides\r\n## Review\r\n").unwrap();
    fs::write(fake.folder().join(".gitignore"), "*.out/\n").unwrap();
    fake.commit("Add another board");
    fake.git(&["push", "origin", "board"]);

    let mut rig = Rig::open(fake, "path = 'plans/b.md'");
    assert!(rig.try_poll(true).await.unwrap_err().message.contains("has no plans/b.md"));
    rig.settings.insert("git_branch".into(), "board".into());
    let card = rig.restart().await[0].card.to_string();
    rig.send(&card, &stage(&rig, &card).await).await;
    let pushed = |path: &str| git(&rig.fake.remote(), &["show", &format!("board:plans/{path}")]).unwrap();
    assert!(pushed("b.md").starts_with("## Draft\r\n## Review\r\n- Tides"));
    assert_eq!(pushed(&format!("b.out/{card}/01-Writer.md")), "A draft.");
}

#[test]
fn only_a_signed_push_webhook_leads_to_a_poll() {
    let mut rig = Rig::open(Fake::start(), "");
    let judge = |rig: &Rig<Fake>, name: &'static str, value: &str| {
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        rig.board.webhook(&Delivery {
            method: &Method::POST,
            headers: &headers,
            body: b"{}",
            now: jiff::Timestamp::now(),
        })
    };
    assert_eq!(judge(&rig, "x-gitlab-token", ""), Verdict::Disabled);
    rig.settings.insert("webhook_secret_env".into(), "HOOK".into());
    rig.env.insert("HOOK".into(), "right".into());
    rig.reopen();
    for (secret, verdict) in [("right", Verdict::Poll), ("wrong", Verdict::Unauthorized)] {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(b"{}").finalize();
        let mac = hex::encode(mac.into_bytes());
        assert_eq!(judge(&rig, "x-hub-signature-256", &format!("sha256={mac}")), verdict);
        assert_eq!(judge(&rig, "x-gitea-signature", &mac), verdict);
        assert_eq!(judge(&rig, "x-gitlab-token", secret), verdict);
    }
    assert_eq!(judge(&rig, "x-github-event", "push"), Verdict::Unauthorized);
}

/// The example that the Standard Webhooks libraries test with.
#[test]
fn gitlabs_signing_token_is_understood() {
    let mut rig = Rig::open(Fake::start(), "webhook_secret_env = 'HOOK'");
    rig.env.insert("HOOK".into(), "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".into());
    rig.reopen();
    let mut headers = HeaderMap::new();
    headers.insert("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek".parse().unwrap());
    headers.insert("webhook-timestamp", "1614265330".parse().unwrap());
    headers.insert("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=".parse().unwrap());
    for (body, verdict) in [(r#"{"test": 2432232314}"#, Verdict::Poll), ("{}", Verdict::Unauthorized)] {
        let (body, now) = (body.as_bytes(), jiff::Timestamp::now());
        assert_eq!(rig.board.webhook(&Delivery { method: &Method::POST, headers: &headers, body, now }), verdict);
    }
}
