//! The real gateway, as `.ci/peers/hermes.sh` installs it.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use super::{Options, PROFILE, PROFILE_MODEL};
use crate::kit::eventually;
use crate::model::{Home, Model, NAME};

/// Runs until it is dropped.
pub struct Gateway {
    child: Child,
    pub home: Home,
    port: u16,
}

impl Gateway {
    pub async fn start(model: &Model, options: Options) -> Self {
        let home = Home::new(model, "hermes");
        let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a free port").port();
        let config = fs::read_to_string(home.path().join(".hermes/config.yaml")).expect("a config");
        let (seconds, multiplex) = (options.approval_timeout.as_secs(), options.multiplex);
        let config = config.replace("timeout: 1}", &format!("timeout: {seconds}}}"));
        home.write(&format!(".hermes/profiles/{PROFILE}/config.yaml"), &config.replace(NAME, PROFILE_MODEL));
        home.write(".hermes/config.yaml", &format!("{config}gateway: {{multiplex_profiles: {multiplex}}}\n"));
        let key = options.key;
        home.write(
            ".hermes/.env",
            &format!("API_SERVER_ENABLED=true\nAPI_SERVER_PORT={port}\nAPI_SERVER_KEY='{key}'\n"),
        );
        let mut gateway = Self { child: launch(&home), home, port };
        gateway.listens().await;
        gateway
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Kills it, and starts it again.
    pub async fn restart(&mut self) {
        self.kill();
        self.child = launch(&self.home);
        self.listens().await;
    }

    async fn listens(&mut self) {
        eventually("the gateway listens", || {
            let log = || fs::read_to_string(self.home.path().join("gateway.log")).unwrap_or_default();
            assert!(matches!(self.child.try_wait(), Ok(None)), "the gateway has ended:\n{}", log());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        })
        .await;
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
    }
}

fn launch(home: &Home) -> Child {
    let log = File::create(home.path().join("gateway.log")).expect("a log");
    let mut hermes = home.command("hermes");
    hermes.args(["gateway", "run"]).stdin(Stdio::null()).stdout(log.try_clone().expect("a log")).stderr(log);
    hermes.spawn().expect("hermes starts")
}
