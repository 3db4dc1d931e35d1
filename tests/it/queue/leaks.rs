//! Nothing reaches a proxy, an agent or a terminal by accident.

use std::io::{Read, Write};
use std::net::TcpListener;

use kanbridge_fakes::model::Model;

use crate::support::Project;

#[test]
fn requests_to_loopback_go_to_no_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    for (variable, scheme) in [("http_proxy", "http"), ("HTTP_PROXY", "http"), ("all_proxy", "socks5")] {
        let model = Model::start();
        let mut project = Project::blog(&model);
        project.set_env(variable, &format!("{scheme}://{}", proxy.local_addr().unwrap()));
        project.configure("executors.main.timeout = '5s'\nretry.max_attempts = 1");
        project.add_card("Review", "Tides");
        project.run_until_idle();
        assert!(proxy.accept().is_err(), "{variable}");
        assert_eq!(project.column_of("Tides").unwrap(), "Done");
    }
}

#[test]
fn other_requests_go_through_a_socks_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let model = Model::start();
    let model_address = model.origin().replace("http://", "");
    let mut project = Project::blog(&model);
    // With `socks5h` the proxy resolves the name, and this one connects to the model whatever it is asked for.
    project.set_env("ALL_PROXY", &format!("socks5h://{}", proxy.local_addr().unwrap()));
    project.configure("executors.main.base_url = 'http://model.invalid/v1'");
    let serving = std::thread::spawn(move || {
        let (mut client, _) = proxy.accept().unwrap();
        client.read_exact(&mut [0; 3]).unwrap();
        client.write_all(&[5, 0]).unwrap();
        let mut request = [0; 7 + "model.invalid".len()];
        client.read_exact(&mut request).unwrap();
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        let mut server = std::net::TcpStream::connect(model_address).unwrap();
        let (mut to_client, mut from_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
        let _ = std::io::copy(&mut client, &mut server);
        request
    });
    project.add_card("Review", "Tides");
    project.run_until_idle();
    assert_eq!(project.column_of("Tides").unwrap(), "Done");
    assert_eq!(&serving.join().unwrap()[5..18], b"model.invalid");
}

#[test]
fn an_agent_gets_no_boards_token_and_no_proxy_for_loopback() {
    let mut project = Project::scripted_blog(r#"env > "$PROJECT/seen"; echo done"#);
    for name in ["NOTION_TOKEN", "TRELLO_TOKEN", "JIRA_TOKEN", "LINEAR_API_KEY", "LINEAR_CLIENT_SECRET", "GH_TOKEN"] {
        project.set_env(name, "not-for-agents");
    }
    project.set_env("https_proxy", "http://127.0.0.1:9");
    project.set_env("no_proxy", "corp.invalid");
    project.add_card("Review", "Tides");
    project.run_until_idle();
    let seen = project.read("seen");
    assert!(!seen.contains("not-for-agents"), "{seen}");
    assert!(seen.contains("no_proxy=corp.invalid,localhost,127.0.0.1,"), "{seen}");
}

#[test]
fn a_title_steers_no_terminal_and_is_otherwise_shown_as_typed() {
    let model = Model::start();
    let project = Project::blog(&model);
    for number in 1..=2 {
        project.add_card("Review", &format!("Say \"hi\" C:\\x \u{1b}[2J\u{9b}2J\u{202e} {number}"));
    }
    let mut printed = vec![project.run_until_idle()];
    for command in [&["why", "Say"][..], &["cancel", "2J2J1"], &["why", "2J2J1"], &["cards"], &["status", "--json"]] {
        printed.push(project.says(command));
    }
    for text in &printed {
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    for text in &printed[..5] {
        assert!(text.contains("Say \"hi\" C:\\x"), "{text:?}");
    }
    assert!(project.json(&["status"])["cards"][0]["title"].as_str().unwrap().contains('\u{9b}'));
}
