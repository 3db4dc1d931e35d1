//! Replies that never come or never end, and a flood of requests.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use futures_util::StreamExt;

use super::*;

/// Answers each request with a body that has no end, or with silence until the caller hangs up.
fn misbehaving(endless: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |mut stream: TcpStream| -> std::io::Result<()> {
        let _ = stream.read(&mut [0; 65536])?;
        if !endless {
            return std::io::copy(&mut stream, &mut std::io::sink()).map(drop);
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n")?;
        loop {
            stream.write_all(&[b' '; 65536])?;
        }
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || answer(it))))
    });
    url
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_silent_or_endless_reply_holds_up_nothing_else() {
    let mut five = Five::new("");
    let hosted: [Box<dyn FakeBoard>; 4] = [
        Box::new(notion::Fake::start()),
        Box::new(trello::Fake::start()),
        Box::new(jira::Fake::start()),
        Box::new(linear::Fake::start()),
    ];
    for (index, fake) in hosted.iter().enumerate() {
        for (name, endless) in [("silent", false), ("endless", true)] {
            five.site.add_board(&format!("{name}{index}"), &**fake, &format!("api_url = '{}'", misbehaving(endless)));
        }
    }
    five.site.launch();
    five.finished(&five.enter("Tides")).await;
    for index in 0..hosted.len() {
        eventually("the endless reply is cut off", || five.site.board_error(&format!("endless{index}")).is_some())
            .await;
    }
}

#[test]
fn a_silent_or_endless_model_fails_its_card_with_the_reason() {
    for (endless, timeout, reason) in [(false, "200ms", "timed out"), (true, "1m", "MiB")] {
        let keys =
            format!("kind = 'openai'\nmodel = 'm'\nbase_url = '{}'\ntimeout = '{timeout}'", misbehaving(endless));
        let project = crate::support::Project::blog_with(&keys);
        project.add_card("Review", "Tides");
        project.run_until_idle();
        assert!(project.lines_of("Tides").contains(reason), "{}", project.lines_of("Tides"));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_flood_of_unsigned_webhooks_is_refused_within_a_memory_cap() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let mut five = Five::new("");
    five.site.project.set_env("TOKIO_WORKER_THREADS", "2");
    five.site.start_with_webhooks(NEVER).await;
    let (daemon, cap) = (five.site.daemon.as_ref().unwrap().pid(), Some(320 << 20));
    prlimit(Pid::from_raw(daemon as i32), Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
    let cards = five.enter("Tides");
    let (client, body) = (
        kanbridge_connectors::http::client_builder().no_proxy().build().unwrap(),
        bytes::Bytes::from(vec![b'x'; 1 << 20]),
    );
    let urls = ["main", "notion", "jira", "linear"].map(|board| five.site.project.webhook_url(board));
    let flood = (0..500)
        .map(|index| client.post(&urls[index % urls.len()]).header("connection", "close").body(body.clone()).send());
    let answers: Vec<_> = futures_util::stream::iter(flood).buffer_unordered(400).collect().await;
    assert!(answers.iter().all(|answer| answer.as_ref().is_ok_and(|it| it.status() == 401)), "{answers:?}");
    five.finished(&cards).await;
    five.finished(&five.enter("Afterwards")).await;
}
