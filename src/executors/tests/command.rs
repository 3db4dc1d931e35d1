use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use FailureClass::{Permanent, Transient};

use super::*;
use crate::process::reap;

fn shell(script: &str, more_keys: &str) -> Bench {
    Bench::new(&format!("kind = 'command'\ncommand = ['sh', '-c', '''{script}''']\n{more_keys}"))
}

#[tokio::test]
async fn a_program_gets_the_prompt_and_its_variables_as_text() {
    let script = r#"cat; echo; cat "$KANBRIDGE_SYSTEM_PROMPT_FILE"; echo; touch here; echo working >&2
        echo "$KANBRIDGE_AGENT|$KANBRIDGE_BOARD|$KANBRIDGE_CARD_ID|$KANBRIDGE_CARD_TITLE"
        echo "$KANBRIDGE_IDEMPOTENCY_KEY|$KANBRIDGE_ATTEMPT|$MODE""#;
    let mut bench = shell(script, "env = { MODE = 'fast' }");
    (bench.call.attempt.number, bench.call.attempt.generation) = (2, 1);
    let (answer, progress) = bench.start().end().await;
    let text = "Explain 潮汐.\nUse plain words.\nWriter|blog|k3x9ab|Tides; $(date)\nkey-1|2|fast\n";
    assert_eq!(answer.unwrap(), Answer { text: text.into(), ..Answer::default() });
    assert_eq!((streamed(&progress).as_str(), logged(&progress).as_str()), (text, "working\n"));
    assert!(bench.file("here").exists());
}

#[tokio::test]
async fn a_large_prompt_may_be_echoed_or_left_unread() {
    for (script, length) in [("cat", 3 << 20), ("printf ok", 2)] {
        let mut bench = shell(script, "");
        bench.call.job.prompt = "潮".repeat(1 << 20);
        assert_eq!(bench.run().await.unwrap().text.len(), length);
    }
}

#[tokio::test]
async fn failures_have_their_class_and_the_programs_words() {
    shell("echo half; echo no disk >&2; exit 3", "").fails(Transient, "exit status 3: no disk").await;
    shell("echo", "").fails(Transient, "no output").await;
    shell("yes", "").fails(Permanent, "limit of 16 MiB").await;
    let missing = Bench::new("kind = 'command'\ncommand = ['./absent.sh']");
    missing.fails(Permanent, "cannot start `./absent.sh`").await;
    assert!(missing.check().await.starts_with("Error: cannot start `./absent.sh`"));
}

#[tokio::test]
async fn a_script_is_found_beside_the_config() {
    let bench = Bench::new("kind = 'command'\ncommand = ['sh', './agent.sh']");
    std::fs::write(bench.dir.path().join("agent.sh"), "echo found").unwrap();
    assert_eq!(bench.run().await.unwrap().text, "found\n");
}

#[tokio::test]
async fn a_script_that_cannot_start_says_why() {
    let bench = Bench::new("kind = 'command'\ncommand = ['./agent.sh']");
    let script = bench.dir.path().join("agent.sh");
    // Written by another process: a file that one of our threads has open for writing cannot be run.
    let mut sh = std::process::Command::new("sh");
    assert!(sh.args(["-c", r#"printf '#!/bin/sh\r\necho ok\r\n' >"$0""#]).arg(&script).status().unwrap().success());
    bench.fails(Permanent, "chmod +x").await;
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
    bench.fails(Permanent, "not end in CRLF").await;
}

#[tokio::test]
async fn files_left_in_the_output_folder_are_attached_but_links_are_not() {
    let bench = shell(r#"cd "$KANBRIDGE_OUTPUT_DIR"; mkdir a; printf 1 >a/b.txt; ln -s a/b.txt link"#, "");
    let answer = bench.run().await.unwrap();
    assert_eq!(answer.attachments, [File { name: "a-b.txt".into(), bytes: "1".into() }]);
    assert_eq!(answer.notices, ["link was not attached: it is not a plain file"]);
}

#[tokio::test]
async fn a_program_sees_only_its_own_secrets_and_cannot_show_them() {
    let script = format!(r#"echo "<${SECRET_ENV}>"; echo "<${SECRET_ENV}>" >&2"#);
    let others = format!("[server]\ntoken_env = '{SECRET_ENV}'");
    assert_eq!(shell(&script, &others).run().await.unwrap().text, "<>\n");
    let (answer, progress) = shell(&script, &format!("pass_env = ['{SECRET_ENV}']")).start().end().await;
    assert_eq!([answer.unwrap().text, streamed(&progress), logged(&progress)], ["<[secret]>\n"; 3]);
}

#[tokio::test]
async fn a_timeout_names_its_key() {
    shell("sleep 60", "timeout = '100ms'").fails(Transient, "timed out after 100ms (`timeout` of executor x)").await;
}

#[tokio::test]
async fn what_a_program_prints_while_it_is_being_ended_is_reported_but_is_no_answer() {
    let bench =
        shell("trap 'echo saved; printf bye >&2; exit 0' TERM; echo $$ >pid; while :; do sleep 60 & wait; done", "");
    let running = bench.start();
    bench.pid("pid").await;
    running.stop.send_replace(Some(Stop::Cancel));
    let (outcome, progress) = running.end().await;
    assert_eq!(outcome.unwrap_err().class, FailureClass::Stopped);
    assert_eq!([streamed(&progress), logged(&progress)], ["saved\n", "bye\n"]);
}

#[tokio::test]
async fn the_last_words_of_a_program_behind_a_wrapper_are_reported() {
    // It takes longer than the output of a program that has exited is usually waited for.
    let program = "trap 'sleep 1.2; echo saved; exit' TERM; echo $$ >pid; while :; do sleep 60 & wait; done";
    let bench = shell(&format!("({program}); echo never"), "");
    let running = bench.start();
    bench.pid("pid").await;
    running.stop.send_replace(Some(Stop::Cancel));
    assert_eq!(streamed(&running.end().await.1), "saved\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_cancel_ends_the_whole_tree_and_nothing_else() {
    let bystander = shell("echo $$ >pid; sleep 60", "");
    let standing_by = bystander.start();
    let bench = shell(
        r#"sleep 60 & echo $! >child
        (setsid sh -c 'echo $$ >orphan; exec sleep 60' &)
        env -i setsid sh -c 'echo $$ >unmarked; exec sleep 60' &
        trap '' TERM; echo $$ >stubborn; sleep 60"#,
        "",
    );
    let running = bench.start();
    let mut pids = vec![bystander.pid("pid").await];
    for name in ["child", "orphan", "unmarked", "stubborn"] {
        pids.push(bench.pid(name).await);
    }
    running.stop(Stop::Cancel).await;
    assert_eq!(pids.into_iter().map(is_alive).collect::<Vec<_>>(), [true, false, false, false, false]);
    standing_by.stop(Stop::Park).await;
}

#[tokio::test]
async fn what_a_program_leaves_behind_does_not_hold_up_its_answer() {
    let bench = shell("sleep 600 & echo $! >child; echo done", "");
    assert_eq!(bench.run().await.unwrap().text, "done\n");
    let child = bench.pid("child").await;
    eventually("the child has ended", || !is_alive(child)).await;
}

#[tokio::test]
async fn reaping_ends_what_a_crash_left_and_spares_what_is_looked_after() {
    let bench = shell("echo $$ >pid; sleep 60", "");
    let running = bench.start();
    let looked_after = bench.pid("pid").await;
    // As a crash leaves it: the folder is there, and nobody holds its record.
    let folder = Launcher::new(&bench.config).scratch().unwrap().path().to_owned();
    std::fs::create_dir(&folder).unwrap();
    let mut sh = std::process::Command::new("sh");
    sh.args(["-c", "echo $$ >left; sleep 60; true"]).current_dir(&bench.call.workspace).process_group(0);
    let mut child = sh.env("KANBRIDGE_PROCESS", folder.file_name().unwrap()).spawn().unwrap();
    let left = bench.pid("left").await;

    reap(&bench.dir.path().join("another state")).await;
    assert!(is_alive(left));
    reap(&bench.config.state_dir).await;
    assert!(!child.wait().unwrap().success() && !folder.exists() && is_alive(looked_after));
    running.stop(Stop::Cancel).await;
}
