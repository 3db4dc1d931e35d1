//! A run in the fake gateway.

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::{Shared, State, Version};
use crate::kit::lock;

/// How often Hermes asks for the rest of an answer that was cut off.
const CONTINUATIONS: usize = 3;

pub struct Run {
    pub status: Value,
    /// `None` once the run has ended.
    sender: Option<mpsc::UnboundedSender<Value>>,
    /// `None` once somebody has read it.
    pub events: Option<mpsc::UnboundedReceiver<Value>>,
    pub approval: Option<oneshot::Sender<bool>>,
    task: AbortHandle,
}

impl Run {
    pub fn start(state: Shared, id: &str, session: &str, request: Value) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let task = tokio::spawn(Agent { state, run: id.to_owned(), session: session.to_owned() }.work(request));
        let status = json!({"object": "hermes.run", "run_id": id, "session_id": session, "status": "running", "updated_at": 0.5});
        Self { status, sender: Some(sender), events: Some(events), approval: None, task: task.abort_handle() }
    }

    pub fn is_active(&self) -> bool {
        self.sender.is_some()
    }

    /// Text leaves no trace in the status.
    pub fn emit(&mut self, name: &str, mut event: Value) {
        (event["event"], event["run_id"]) = (name.into(), self.status["run_id"].clone());
        if name != "message.delta" {
            self.status["last_event"] = name.into();
            self.status["updated_at"] = self.status["updated_at"].as_f64().map(|at| at + 1.0).into();
        }
        self.sender.iter().for_each(|sender| drop(sender.send(event.clone())));
    }

    pub fn end(&mut self, status: &str, fields: Value) {
        if self.is_active() {
            self.status["status"] = status.into();
            fields.as_object().into_iter().flatten().for_each(|(name, value)| self.status[name] = value.clone());
            self.emit(&format!("run.{status}"), fields);
            (self.sender, self.approval) = (None, None);
            self.task.abort();
        }
    }
}

struct Agent {
    state: Shared,
    run: String,
    session: String,
}

impl Agent {
    fn with_run(&self, change: impl FnOnce(&mut Run)) {
        lock(&self.state).runs.get_mut(&self.run).map(change);
    }

    fn add(&self, request: &mut Value, message: Value) {
        lock(&self.state).sessions.entry(self.session.clone()).or_default().push(message.clone());
        request["messages"].as_array_mut().expect("a list of messages").push(message);
    }

    /// `request` is for the model, and ends with the prompt.
    async fn work(self, mut request: Value) {
        let prompt = request["messages"].as_array_mut().and_then(Vec::pop).expect("a prompt");
        self.add(&mut request, prompt);
        let (mut output, mut tokens, mut continued) = (String::new(), [0, 0], 0);
        loop {
            let completion = match self.ask_model(&request).await {
                Ok(completion) => completion,
                Err(error) => return self.with_run(|run| run.end("failed", json!({"error": error}))),
            };
            for (total, name) in tokens.iter_mut().zip(["prompt_tokens", "completion_tokens"]) {
                *total += completion["usage"][name].as_u64().unwrap_or_default();
            }
            let mut message = completion["choices"][0]["message"].clone();
            message["finish_reason"] = completion["choices"][0]["finish_reason"].clone();
            self.add(&mut request, message.clone());
            if let Some(arguments) = message["tool_calls"][0]["function"]["arguments"].as_str() {
                let arguments: Value = serde_json::from_str(arguments).expect("arguments in JSON");
                let result = self.terminal(&arguments["command"]).await;
                self.add(&mut request, json!({"role": "tool", "content": result}));
                continue;
            }
            output.extend(message["content"].as_str());
            self.with_run(|run| run.emit("message.delta", json!({"delta": message["content"]})));
            if message["finish_reason"] != "length" || continued == CONTINUATIONS {
                let usage = json!({"input_tokens": tokens[0], "output_tokens": tokens[1]});
                return self.with_run(|run| run.end("completed", json!({"output": output, "usage": usage})));
            }
            continued += 1;
            self.add(&mut request, json!({"role": "user", "content": "Go on."}));
        }
    }

    async fn ask_model(&self, request: &Value) -> Result<Value, String> {
        let url = format!("{}/chat/completions", lock(&self.state).model_url);
        #[expect(deprecated, reason = "the client needs a provider, though it never uses TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("a client");
        let response = client.post(url).json(request).send().await.map_err(|_| "Connection error.")?;
        let status = response.status().as_u16();
        let body: Value = response.json().await.map_err(|_| "Connection error.")?;
        let words = body["error"]["message"].as_str().unwrap_or_default();
        if status == 200 { Ok(body) } else { Err(format!("HTTP {status}: {words}")) }
    }

    async fn terminal(&self, command: &Value) -> &'static str {
        self.with_run(|run| run.emit("tool.started", json!({"tool": "terminal", "preview": command})));
        let mut allowed = true;
        if command.as_str().is_some_and(|command| command.contains("rm -rf")) {
            let (sender, answer) = oneshot::channel();
            let mut request = json!({"command": command, "description": "recursive delete"});
            if lock(&self.state).version == Version::Idempotent {
                request["request_id"] = format!("approval_{}", self.run).into();
                self.with_run(|run| run.status["approval"] = request.clone());
            }
            self.with_run(|run| {
                (run.approval, run.status["status"]) = (Some(sender), "waiting_for_approval".into());
                run.emit("approval.request", request);
            });
            let timeout = lock(&self.state).options.approval_timeout;
            allowed = tokio::time::timeout(timeout, answer).await == Ok(Ok(true));
        }
        self.with_run(|run| run.emit("tool.completed", json!({"tool": "terminal", "error": !allowed})));
        if allowed { "done" } else { "BLOCKED" }
    }
}

impl State {
    pub fn active_runs(&self) -> usize {
        self.runs.values().filter(|run| run.is_active()).count()
    }
}
