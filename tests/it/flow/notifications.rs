//! Messages to people.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};

use kanbridge_fakes::model::{Model, Reply};
use kanbridge_fakes::receiver::Receiver;

use super::{project, usual};
use crate::support::{Project, title_in, wait};

fn reviewed(model: &Model, notifier: &str) -> Project {
    let project =
        project(model, &["Draft (Writer)", "Human review", "Preview", "Reviewed", "Done", "Failed"], &["Writer"]);
    project.configure(&format!("[notify.team]\n{notifier}"));
    project
}

fn events(receiver: &Receiver) -> Vec<String> {
    let event =
        |body: &serde_json::Value| format!("{} {}", body["event"].as_str().unwrap(), body["title"].as_str().unwrap());
    receiver.bodies().iter().map(event).collect()
}

#[test]
fn each_arrival_in_a_review_column_is_told_once_across_restarts_and_edits() {
    let receiver = Receiver::start(&[]);
    let model = Model::start();
    let project = reviewed(&model, &format!("kind = 'webhook'\nurl = '{}'", receiver.url()));
    project.add_card("Draft", "Tides");
    project.run_until_idle();
    let lines = project.lines_of("Tides");
    project.write("kanban.md", &project.read("kanban.md").replace(&lines, &format!("{lines}  - Reading it.\n")));
    project.run_until_idle();
    assert_eq!(events(&receiver), ["review Tides"]);

    project.drag("Tides", Some("Draft"));
    project.run_until_idle();
    project.add_card("Human review", "By hand");
    ["Preview", "Reviewed"].iter().for_each(|column| project.add_card(column, "Not for review"));
    project.run_until_idle();
    assert_eq!(events(&receiver), ["review Tides", "review Tides", "review By hand"]);
}

#[test]
fn failures_questions_and_spent_budgets_are_told() {
    let (model, receiver) = (Model::start(), Receiver::start(&[]));
    let notifier = format!("kind = 'webhook'\nurl = '{}'\non = ['failure', 'question', 'budget']", receiver.url());
    let project = reviewed(&model, &notifier);
    project.configure("limits.runs_per_card = 1");
    model.answer_with(|request| match title_in(&request.prompt) {
        "Bad" => Reply::error(400),
        "Vague" => Reply::text("BLOCKED: Which harbour?"),
        "Costly" => Reply::error(503),
        _ => usual(request),
    });
    ["Bad", "Vague", "Costly", "Fine"].iter().for_each(|title| project.add_card("Draft", title));
    project.run_until_idle();
    let mut events = events(&receiver);
    events.sort();
    assert_eq!(events, ["budget Costly", "failure Bad", "question Vague"]);
}

#[test]
fn a_refused_message_is_sent_again_under_its_id() {
    let receiver = Receiver::start(&[503]);
    let model = Model::start();
    let project = reviewed(&model, &format!("kind = 'webhook'\nurl = '{}'", receiver.url()));
    project.add_card("Draft", "Tides");
    project.run_until_idle();
    let bodies = receiver.bodies();
    assert_eq!((bodies.len(), &bodies[0]), (2, &bodies[1]));
}

#[test]
fn a_title_mentions_nobody_in_slack_and_its_address_reaches_no_log() {
    let receiver = Receiver::start(&[404]);
    let model = Model::start();
    let mut project = reviewed(&model, "kind = 'slack'\nurl_env = 'SLACK_URL'");
    project.set_env("SLACK_URL", &receiver.url());
    project.add_card("Draft", "Ask <!channel> & co");
    let log = project.run_until_idle();
    assert!(log.contains("team could not be notified") && !log.contains(&receiver.url()), "{log}");
    let text = receiver.bodies()[0]["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("Ready for review: Ask &lt;!channel&gt; &amp; co\n"), "{text}");
}

struct MailServer(Child);

impl Drop for MailServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs a mail server: .ci/peers/smtp.sh"]
fn mail_reaches_a_real_server() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let addresses = "from = 'bridge@example.com'\nto = ['team@example.com']";
    let notifier = format!("kind = 'smtp'\nhost = '127.0.0.1'\nport = {port}\nsecurity = 'none'\n{addresses}");
    let model = Model::start();
    let project = reviewed(&model, &notifier);
    assert!(project.command(&["check"]).output().unwrap().status.code() == Some(1), "no server is there yet");

    let python = PathBuf::from(std::env::var_os("KANBRIDGE_PEERS").expect("KANBRIDGE_PEERS")).join("smtp/bin/python");
    let mut server = Command::new(python);
    server.args(["-m", "aiosmtpd", "-n", "-l", &format!("127.0.0.1:{port}"), "-c", "aiosmtpd.handlers.Mailbox"]);
    let _server = MailServer(server.arg(project.path("mail")).spawn().unwrap());
    wait("the mail server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    project.ok(&["check"]);
    project.add_card("Draft", "Tides");
    project.run_until_idle();
    let mails: Vec<_> = std::fs::read_dir(project.path("mail/new")).unwrap().collect();
    let mail = std::fs::read_to_string(mails[0].as_ref().unwrap().path()).unwrap();
    assert_eq!(mails.len(), 1);
    for line in
        ["Subject: Ready for review: Tides", "X-RcptTo: team@example.com", "It waits for a person in Human review."]
    {
        assert!(mail.contains(line), "{line}: {mail}");
    }
}
