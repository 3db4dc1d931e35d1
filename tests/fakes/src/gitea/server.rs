//! The server's process, its accounts, and requests as any of them.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};
use std::{fs, net};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::kit::{GUEST, OWNER, PATIENCE, Reply, wait_until};

/// The account behind our token.
pub const BOT: &str = "kanbridge-bot";
const ADMIN: &str = "root";
const PASSWORD: &str = "a-password-for-every-account";

/// Ends the server and removes its folder once its input is closed, which happens however the test process ends.
const SUPERVISOR: &str = r#"./gitea -c app.ini web >web.log 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$PWD""#;

pub struct Gitea {
    /// With no slash at the end.
    pub url: String,
    admin_token: String,
    /// A token of [`BOT`] with the scopes that the docs ask for.
    pub token: String,
    client: reqwest::Client,
    /// Requests run here, so that they can be made from synchronous code inside another runtime.
    runtime: tokio::runtime::Runtime,
    _supervisor: Child,
}

impl Gitea {
    /// Starts the server at the first call.
    pub fn shared() -> &'static Self {
        static SERVER: LazyLock<Gitea> = LazyLock::new(Gitea::start);
        &SERVER
    }

    fn start() -> Self {
        let peers = PathBuf::from(std::env::var_os("KANBRIDGE_PEERS").expect("KANBRIDGE_PEERS"));
        let folder = tempfile::Builder::new().prefix("gitea").tempdir().expect("a folder").keep();
        // A copy, since the user that it runs as may not be able to reach the original.
        let (installed, program) = (peers.join("gitea/bin/gitea"), folder.join("gitea"));
        if fs::hard_link(&installed, &program).is_err() {
            assert!(installed.exists(), "Gitea: run .ci/peers/gitea.sh");
            run(Command::new("cp").arg(&installed).arg(&program));
        }
        // Below the ports that the system hands out, so that it stays free until the server is up.
        let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let port = std::iter::repeat_with(|| fastrand::u16(10_000..30_000)).find(is_free).expect("a free port");
        fs::write(folder.join("app.ini"), config(&folder, port)).expect("a config");
        if is_root() {
            run(Command::new("chown").arg("nobody:").arg(&folder).arg(folder.join("app.ini")));
        }
        let gitea =
            |arguments: &str| run(command(&folder).args(["./gitea", "-c", "app.ini"]).args(arguments.split(' ')));
        gitea("migrate");
        let created = gitea(&format!(
            "admin user create --admin --username {ADMIN} --password {PASSWORD} --email root@example.test \
             --must-change-password=false --access-token"
        ));
        let mut supervisor = command(&folder);
        supervisor.args(["sh", "-c", SUPERVISOR]).process_group(0);
        supervisor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());

        let mut server = Self {
            url: format!("http://127.0.0.1:{port}"),
            admin_token: created.split_whitespace().last().expect("a token").to_owned(),
            token: String::new(),
            client: crate::kit::loopback_client(),
            runtime: tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()
                .expect("threads"),
            _supervisor: supervisor.spawn().expect("a shell"),
        };
        wait_until("Gitea listens", || net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        for login in [BOT, OWNER, GUEST] {
            server.add_user(login);
        }
        server.token = server.new_token(BOT, &["write:repository", "write:issue", "read:user"]);
        server
    }

    pub fn add_user(&self, login: &str) {
        let email = format!("{login}@example.test");
        let user = json!({ "username": login, "password": PASSWORD, "email": email, "must_change_password": false });
        self.call(ADMIN, "POST", "/admin/users", user);
    }

    pub fn new_token(&self, login: &str, scopes: &[&str]) -> String {
        let request = self.request("POST", &format!("/api/v1/users/{login}/tokens")).basic_auth(login, Some(PASSWORD));
        let created = self.json(request.json(&json!({ "name": unique("token"), "scopes": scopes })));
        text(&created["sha1"])
    }

    /// A request with no credentials. The path starts at the server's root.
    pub(super) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(Method::from_bytes(method.as_bytes()).expect("a method"), format!("{}{path}", self.url))
    }

    /// A request to the API as this user.
    pub(super) fn request_as(&self, login: &str, method: &str, path: &str) -> RequestBuilder {
        self.request(method, &format!("/api/v1{path}")).bearer_auth(&self.admin_token).header("sudo", login)
    }

    /// Calls the API as this user, with no body for `Null`, and fails the test on a refusal.
    pub fn call(&self, login: &str, method: &str, path: &str, body: Value) -> Value {
        let request = self.request_as(login, method, path);
        self.json(if body.is_null() { request } else { request.json(&body) })
    }

    pub(super) fn json(&self, request: RequestBuilder) -> Value {
        let described = format!("{request:?}");
        let reply = self.send(request);
        assert!(reply.status < 300, "{described}: {} {}", reply.status, String::from_utf8_lossy(&reply.body));
        serde_json::from_slice(&reply.body).unwrap_or_default()
    }

    pub(super) fn send(&self, request: RequestBuilder) -> Reply {
        let (sender, receiver) = mpsc::channel();
        self.runtime.spawn(async move {
            let exchange = async {
                let response = request.send().await?;
                let header = |(name, value): (&reqwest::header::HeaderName, &reqwest::header::HeaderValue)| {
                    (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
                };
                let (status, headers) = (response.status().as_u16(), response.headers().iter().map(header).collect());
                reqwest::Result::Ok(Reply { status, headers, body: response.bytes().await? })
            };
            let _ = sender.send(exchange.await);
        });
        receiver.recv_timeout(PATIENCE).expect("an answer in time").expect("an answer from Gitea")
    }

    /// Signs in and posts one of the web pages' forms, for what the API cannot do.
    pub(super) fn post_form(&self, login: &str, path: &str, fields: &[(&str, &str)]) {
        let mut cookies = BTreeMap::new();
        let sign_in = self.request("POST", "/user/login").form(&[("user_name", login), ("password", PASSWORD)]);
        keep_cookies(&mut cookies, &self.send(sign_in));
        // The next page gives the session its token against forged requests.
        let home = self.send(self.request("GET", "/").header("cookie", cookie_header(&cookies)));
        keep_cookies(&mut cookies, &home);
        let form = self.request("POST", path).header("cookie", cookie_header(&cookies));
        self.json(form.header("x-csrf-token", &cookies["_csrf"]).form(fields));
    }
}

fn keep_cookies(cookies: &mut BTreeMap<String, String>, reply: &Reply) {
    let set = reply.headers.iter().filter(|(name, _)| name == "set-cookie");
    let pairs = set.filter_map(|(_, cookie)| cookie.split(';').next()?.split_once('='));
    cookies.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

fn cookie_header(cookies: &BTreeMap<String, String>) -> String {
    cookies.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ")
}

/// A public repository of [`OWNER`], to which [`BOT`] can write.
#[derive(Clone, Debug)]
pub struct Repository {
    pub owner: String,
    pub name: String,
}

impl Repository {
    /// `options` are those of Gitea's request, without the name.
    pub(super) fn create(mut options: Value) -> Self {
        let repository = Self { owner: OWNER.to_owned(), name: unique("app") };
        options["name"] = json!(repository.name);
        Gitea::shared().call(OWNER, "POST", "/user/repos", options);
        repository.grant(BOT, "write");
        repository
    }

    /// Makes someone a collaborator who may `read`, `write` or `admin`.
    pub fn grant(&self, login: &str, permission: &str) {
        self.call(OWNER, "PUT", &format!("/collaborators/{login}"), json!({ "permission": permission }));
    }

    /// The address of its page.
    pub fn url(&self) -> String {
        format!("{}/{}/{}", Gitea::shared().url, self.owner, self.name)
    }

    pub(super) fn api_path(&self, path: &str) -> String {
        format!("/repos/{}/{}{path}", self.owner, self.name)
    }

    /// Like [`Gitea::call`], with a path below the repository.
    pub fn call(&self, login: &str, method: &str, path: &str, body: Value) -> Value {
        Gitea::shared().call(login, method, &self.api_path(path), body)
    }

    /// `None` for a 404.
    pub fn get(&self, path: &str) -> Option<Value> {
        let gitea = Gitea::shared();
        let reply = gitea.send(gitea.request_as(OWNER, "GET", &self.api_path(path)));
        assert!(matches!(reply.status, 200 | 404), "{path}: {} {}", reply.status, String::from_utf8_lossy(&reply.body));
        (reply.status == 200).then(|| serde_json::from_slice(&reply.body).expect("JSON"))
    }

    /// The items of a listing that comes whole.
    pub(super) fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).and_then(|list| list.as_array().cloned()).unwrap_or_default()
    }

    /// The items of a listing that comes in pages. The path must have a query.
    pub(super) fn pages(&self, path: &str) -> Vec<Value> {
        let pages = (1..).map(|page| self.list(&format!("{path}&limit=50&page={page}")));
        pages.take_while(|page| !page.is_empty()).flatten().collect()
    }
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).to_owned()
}

/// A name that no other test on the server has.
pub(super) fn unique(start: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    format!("{start}{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

fn config(folder: &Path, port: u16) -> String {
    let folder = folder.display();
    format!(
        "WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
BATCH_LENGTH = 1
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = warn
"
    )
}

fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// Gitea refuses to run as root.
fn command(folder: &Path) -> Command {
    let mut command = Command::new("setpriv");
    if is_root() {
        command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    command.current_dir(folder).env_clear().env("PATH", path).env("HOME", folder).env("USER", "nobody");
    command
}

fn run(command: &mut Command) -> String {
    let output = command.output().expect("a program that runs");
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}
