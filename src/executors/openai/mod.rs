//! Chat completions on any server that is compatible with OpenAI's.

mod completion;
mod refused_images;
mod tool_calls;
mod tool_loop;
mod transcript;
mod usage;

use async_trait::async_trait;
use kanbridge_connectors::tasks;
use kanbridge_connectors::{Finding, Level};
use kanbridge_core::model::agent::Agent;
use kanbridge_core::model::attempt::{Answer, Attempt, Failure, FailureClass, Usage};
use kanbridge_core::model::problem::suggest;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::events::Events;
use super::http;
use super::intake::chat_content;
use super::reporter::Reporter;
use super::{Call, Executor, FINISH_GRACE, Streaming, ToolSupport};
use crate::config::{BaseUrl, OpenaiSettings};
use completion::Completion;

const DEFAULT_URL: &str = "https://api.openai.com/v1";

pub struct Openai {
    settings: OpenaiSettings,
}

impl Openai {
    pub fn new(settings: OpenaiSettings) -> Self {
        Self { settings }
    }

    fn base_url(&self) -> Result<BaseUrl, Failure> {
        self.settings.base_url.clone().map_or_else(base_url_from_environment, Ok)
    }

    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Failure> {
        http::request(method, &self.base_url()?.0, path, self.settings.key().as_ref())
    }

    /// The first request of a run.
    fn body(&self, Call { job, tools, .. }: &Call) -> Map<String, Value> {
        let mut messages = Vec::new();
        if !job.system_prompt.is_empty() {
            messages.push(json!({"role": "system", "content": job.system_prompt}));
        }
        messages.push(json!({"role": "user", "content": chat_content(job)}));
        let mut body = self.settings.params.clone();
        body.insert("messages".into(), messages.into());
        if let Some(model) = job.model.as_ref().or(self.settings.model.as_ref()) {
            body.insert("model".into(), json!(model));
        }
        for tool in tools.toolbox().descriptions() {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            // `params` may hold tools that the server runs itself.
            if let Value::Array(offered) = body.entry("tools").or_insert(json!([])) {
                offered.push(json!({"type": "function", "function": function}));
            }
        }
        if self.streaming() == Streaming::Always {
            body.insert("stream".into(), true.into());
            body.entry("stream_options").or_insert(json!({"include_usage": true}));
        }
        body
    }

    /// `earlier` is what the attempt has used so far.
    async fn complete(
        &self,
        body: &Value,
        attempt: &Attempt,
        earlier: Usage,
        reporter: &Reporter,
    ) -> Result<Completion, Failure> {
        let mut completion = Completion::new(self.settings.price, earlier);
        let received = reporter.unless_stopped(self.receive(body, attempt, &mut completion, reporter)).await;
        if !completion.has_finished() {
            let was_stopped = received.as_ref().is_err_and(|failure| failure.class == FailureClass::Stopped);
            completion.count_unfinished(body, was_stopped, reporter).await;
        }
        if let Err(failure) = received {
            let was_interrupted = matches!(failure.class, FailureClass::Stopped | FailureClass::Unanswered);
            if !(was_interrupted && completion.has_finished()) {
                return Err(failure);
            }
        }
        Ok(completion)
    }

    async fn receive(
        &self,
        body: &Value,
        attempt: &Attempt,
        completion: &mut Completion,
        reporter: &Reporter,
    ) -> Result<(), Failure> {
        let request = self.request(Method::POST, &["chat", "completions"])?.json(body);
        let response = http::accepted(http::send_work(request, attempt).await?).await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        if !content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let whole = http::json(response).await?;
            completion.mark_done();
            return completion.add(whole, reporter).await;
        }
        let mut events = Events::new(response);
        loop {
            let next = if completion.has_finished() {
                // Only the usage is still to come, which is not worth waiting long for.
                tokio::time::timeout(FINISH_GRACE, events.next()).await.unwrap_or(Ok(None))
            } else {
                events.next().await
            };
            let Some(data) = next? else { return Ok(()) };
            if data == "[DONE]" {
                completion.mark_done();
                // Reading on to the end lets the connection be used again, but a server may be slow to get there.
                tasks::spawn(tokio::time::timeout(http::SHORT_TIMEOUT, async move { events.next().await }));
                return Ok(());
            }
            completion.add(http::parse(data.as_bytes())?, reporter).await?;
        }
    }

    /// Returns `None` if the server has no list of models.
    async fn models(&self) -> Result<Option<Vec<String>>, Failure> {
        #[derive(Deserialize)]
        struct List {
            data: Vec<Listed>,
        }
        #[derive(Deserialize)]
        struct Listed {
            id: String,
        }
        let request = self.request(Method::GET, &["models"])?.timeout(http::SHORT_TIMEOUT);
        let mut listed = http::json::<List>(http::send(request).await?).await;
        // Anthropic takes a bearer token for completions, but not for its list.
        let refuses_bearer = |listed: &Result<List, Failure>| {
            listed.as_ref().is_err_and(|failure| failure.message.contains("Invalid bearer token"))
        };
        if refuses_bearer(&listed)
            && let Some(Ok(key)) = self.settings.key().map(|key| key.load())
        {
            let request = http::request(Method::GET, &self.base_url()?.0, &["models"], None)?;
            let request = request.header("x-api-key", key.expose_secret()).header("anthropic-version", "2023-06-01");
            listed =
                http::json(http::send(request.query(&[("limit", 1000)]).timeout(http::SHORT_TIMEOUT)).await?).await;
        }
        if refuses_bearer(&listed) {
            return Ok(None);
        }
        match listed {
            Ok(list) => Ok(Some(list.data.into_iter().map(|model| model.id).collect())),
            Err(failure) if failure.class == FailureClass::Unauthorized => Err(failure),
            Err(_) => Ok(None),
        }
    }
}

/// Gemini lists `models/NAME`, Ollama `NAME:latest`, and Anthropic only the dated form of an alias.
fn is_listed_as(model: &str, listed: &str) -> bool {
    let Some(rest) = listed.strip_prefix(model).or_else(|| listed.strip_prefix("models/")?.strip_prefix(model)) else {
        return false;
    };
    let is_date = rest.strip_prefix('-').is_some_and(|date| date.len() == 8 && date.parse::<u32>().is_ok());
    rest.is_empty() || rest == ":latest" || is_date
}

fn base_url_from_environment() -> Result<BaseUrl, Failure> {
    let url = std::env::var("OPENAI_BASE_URL").ok().filter(|url| !url.is_empty());
    let wrong = |remedy| Failure::new(FailureClass::Permanent, format!("OPENAI_BASE_URL is wrong: {remedy}"));
    url.as_deref().unwrap_or(DEFAULT_URL).parse().map_err(wrong)
}

#[async_trait]
impl Executor for Openai {
    fn streaming(&self) -> Streaming {
        if self.settings.stream == Some(false) { Streaming::Never } else { Streaming::Always }
    }

    fn default_model(&self) -> Option<&str> {
        self.settings.model.as_deref()
    }

    fn image_bytes(&self) -> u64 {
        12 << 20
    }

    fn tool_support(&self) -> ToolSupport {
        ToolSupport::Direct
    }

    async fn run(&self, call: &Call, reporter: &Reporter) -> Result<Answer, Failure> {
        if refused_images::in_earlier_attempt(self, call) {
            return refused_images::run_without(self, call, reporter).await;
        }
        tool_loop::run(self, call, reporter).await
    }

    async fn check(&self, agents: &[&Agent]) -> Vec<Finding> {
        let models = self.models().await;
        let mut findings = vec![match &models {
            Ok(Some(_)) => Finding::new(Level::Ok, "the server answers"),
            Ok(None) => Finding::new(Level::Warning, "the server lists no models; `base_url` usually ends in /v1"),
            Err(failure) => Finding::new(Level::Error, &failure.message),
        }];
        let models = models.ok().flatten().unwrap_or_default();
        for agent in agents {
            let remedy = |typed: &str| suggest(typed, models.iter().map(String::as_str));
            let warning = match agent.model.as_ref().or(self.settings.model.as_ref()) {
                None if models.len() != 1 => Some("names no model; give it one, or set the executor's `model`".into()),
                Some(model) if !models.is_empty() && !models.iter().any(|listed| is_listed_as(model, listed)) => {
                    Some(format!("asks for `{model}`, which the server does not list; {}", remedy(model)))
                }
                _ => None,
            };
            findings.extend(warning.map(|warning| Finding::new(Level::Warning, format!("{} {warning}", agent.id))));
        }
        findings
    }
}
