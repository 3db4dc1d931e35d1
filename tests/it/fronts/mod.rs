//! The API, the dashboard and MCP.

mod access;
mod api;
mod browser;
mod mcp;

use std::path::PathBuf;
use std::process::Command;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::Project;

impl Project {
    fn origin(&self) -> String {
        format!("http://{}", self.read_state("address"))
    }

    pub fn token(&self) -> String {
        self.read_state("token")
    }

    /// `GET /api/status`, with no token.
    pub fn anonymous(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let client = kanbridge_connectors::http::client_builder().no_proxy().build().unwrap();
        client.request(method.parse::<Method>().unwrap(), self.origin() + path)
    }

    pub fn request(&self, line: &str) -> RequestBuilder {
        self.anonymous(line).bearer_auth(self.token())
    }

    pub async fn get(&self, path: &str) -> Value {
        done(self.request(&format!("GET {path}"))).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        done(self.request(&format!("POST {path}")).json(&body)).await
    }

    /// Runs a script beside the peer's packages, with all that it needs to reach this project's daemon.
    pub fn node(&self, script: &str, scene: &str) {
        let peer = PathBuf::from(std::env::var_os("KANBRIDGE_PEERS").expect("KANBRIDGE_PEERS")).join("dashboard");
        let folder = tempfile::tempdir_in(peer).expect("the peer's folder");
        std::fs::write(folder.path().join("script.mjs"), script).unwrap();
        let setup = json!({
            "scene": scene, "folder": self.path(""), "origin": self.origin(), "token": self.token(),
            "link": self.ok(&["link"]).trim(), "program": env!("CARGO_BIN_EXE_kanbridge"),
        });
        let output =
            Command::new("node").arg("script.mjs").arg(setup.to_string()).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

pub async fn done(request: RequestBuilder) -> Value {
    let (status, body) = answer(request).await;
    assert_eq!(status, 200, "{body}");
    body
}
