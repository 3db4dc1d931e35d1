//! Chat completions on any server that is compatible with OpenAI's.

use async_trait::async_trait;
use kanbridge_connectors::{Finding, Level, SecretEnv};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::http::{self, BaseUrl, Events};
use super::price::Price;
use super::reporter::Reporter;
use super::{
    Answer, Call, Executor, Failure, FailureClass, Job, OUTPUT_LIMIT, Progress, Streaming, Usage, ignored_tools,
    too_large,
};
use crate::problem::suggest;
use crate::roster::Agent;

const DEFAULT_URL: &str = "https://api.openai.com/v1";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    base_url: Option<BaseUrl>,
    api_key_env: Option<SecretEnv>,
    /// For agents that name none.
    model: Option<String>,
    pub(in crate::executors) price: Option<Price>,
    stream: Option<bool>,
    /// More fields for the request, such as `temperature`.
    #[serde(default)]
    params: Map<String, Value>,
}

impl Settings {
    /// OpenAI's key goes by default only to the default address.
    pub fn key(&self) -> Option<SecretEnv> {
        self.api_key_env.clone().or_else(|| self.base_url.is_none().then(|| SecretEnv("OPENAI_API_KEY".into())))
    }

    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Failure> {
        let from_environment = || {
            let url = std::env::var("OPENAI_BASE_URL").ok().filter(|url| !url.is_empty());
            let wrong = |remedy| Failure::new(FailureClass::Permanent, format!("OPENAI_BASE_URL is wrong: {remedy}"));
            url.as_deref().unwrap_or(DEFAULT_URL).parse().map_err(wrong)
        };
        let BaseUrl(base) = self.base_url.clone().map_or_else(from_environment, Ok)?;
        http::request(method, &base, path, self.key().as_ref())
    }

    fn body(&self, job: &Job) -> Map<String, Value> {
        let system = (!job.system_prompt.is_empty()).then(|| json!({"role": "system", "content": job.system_prompt}));
        let messages = system.into_iter().chain([json!({"role": "user", "content": job.prompt})]);
        let mut body = self.params.clone();
        body.insert("messages".into(), messages.collect());
        body.extend(job.model.as_ref().or(self.model.as_ref()).map(|model| ("model".into(), json!(model))));
        if self.streaming() == Streaming::Always {
            body.insert("stream".into(), true.into());
            body.entry("stream_options").or_insert(json!({"include_usage": true}));
        }
        body
    }

    async fn complete(&self, call: &Call, reporter: &Reporter) -> Result<Answer, Failure> {
        let request = self.request(Method::POST, &["chat", "completions"])?.json(&self.body(&call.job));
        let response = http::accepted(http::send_work(request, &call.this_try).await?).await?;
        let mut completion = Completion { price: self.price, ..Completion::default() };
        if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let mut events = Events::new(response);
            // Reading on to the end lets the connection be used again, but a server may be slow to get there.
            while let Some(data) = events.next().await? {
                if data == "[DONE]" {
                    completion.whole = true;
                    tokio::spawn(tokio::time::timeout(http::QUICK, async move { events.next().await }));
                    break;
                }
                completion.add(http::parse(data.as_bytes())?, reporter).await?;
            }
        } else {
            completion.add(http::json(response).await?, reporter).await?;
            completion.whole = true;
        }
        completion.answer()
    }

    /// `None` where the server has no list.
    async fn models(&self) -> Result<Option<Vec<String>>, Failure> {
        #[derive(Deserialize)]
        struct List {
            data: Vec<Listed>,
        }
        #[derive(Deserialize)]
        struct Listed {
            id: String,
        }
        let response = http::send(self.request(Method::GET, &["models"])?.timeout(http::QUICK)).await?;
        match http::json::<List>(response).await {
            Ok(list) => Ok(Some(list.data.into_iter().map(|model| model.id).collect())),
            Err(failure) if failure.class == FailureClass::Unauthorized => Err(failure),
            Err(_) => Ok(None),
        }
    }
}

#[async_trait]
impl Executor for Settings {
    fn streaming(&self) -> Streaming {
        if self.stream == Some(false) { Streaming::Never } else { Streaming::Always }
    }

    async fn run(&self, call: &Call, reporter: &Reporter) -> Result<Answer, Failure> {
        reporter.unless_stopped(self.complete(call, reporter)).await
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
            let warning = match agent.model.as_ref().or(self.model.as_ref()) {
                None if models.len() != 1 => Some("names no model; give it one, or set the executor's `model`".into()),
                Some(model) if !models.is_empty() && !models.contains(model) => {
                    Some(format!("asks for `{model}`, which the server does not list; {}", remedy(model)))
                }
                _ => None,
            };
            findings.extend(warning.map(|warning| Finding::new(Level::Warning, format!("{} {warning}", agent.id))));
            findings.extend(ignored_tools(agent, "a chat completion runs none; use Hermes or an agent CLI"));
        }
        findings
    }
}

/// A whole completion, or one event of a stream.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Tokens>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Message>,
    message: Option<Message>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Option<Content>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

#[derive(Default)]
struct Completion {
    price: Option<Price>,
    text: String,
    refusal: String,
    usage: Usage,
    finish_reason: Option<String>,
    /// The server has said that there is no more.
    whole: bool,
}

impl Completion {
    async fn add(&mut self, chunk: Chunk, reporter: &Reporter) -> Result<(), Failure> {
        // Reasoning is a sign of life too.
        reporter.alive();
        if let Some(error) = chunk.error {
            let status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
            let class = status.map_or(FailureClass::Passing, |status| http::class_of(status, None));
            return Err(Failure::new(class, format!("the server reports an error: {}", http::error_message(&error))));
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            let message = choice.delta.or(choice.message).unwrap_or_default();
            let piece = match message.content {
                Some(Content::Text(text)) => text,
                Some(Content::Parts(parts)) => parts.into_iter().filter_map(|part| part.text).collect(),
                None => String::new(),
            };
            self.text.push_str(&piece);
            self.refusal.extend(message.refusal);
            if self.text.len() + self.refusal.len() > OUTPUT_LIMIT {
                return Err(too_large());
            }
            reporter.report(Progress::Text(piece)).await;
            self.finish_reason = choice.finish_reason.filter(|reason| !reason.is_empty()).or(self.finish_reason.take());
        }
        if let Some(Tokens { prompt_tokens, completion_tokens }) = chunk.usage {
            let usage = Usage { input_tokens: prompt_tokens, output_tokens: completion_tokens, cost_usd: None };
            self.usage = Price::apply(self.price, usage);
            reporter.report(Progress::Usage(self.usage)).await;
        }
        Ok(())
    }

    fn answer(self) -> Result<Answer, Failure> {
        use FailureClass::{Passing, Permanent, Unanswered};
        let (class, message) = match self.finish_reason.as_deref() {
            _ if !self.refusal.is_empty() => (Permanent, format!("the model refused: {}", self.refusal)),
            None if !self.whole => (Unanswered, "the answer was cut off: the stream ended early".into()),
            Some(reason @ ("length" | "max_tokens" | "model_length")) => (
                Passing,
                format!("the answer was cut off at the token limit ({reason}); raise `max_tokens` in `params`"),
            ),
            Some("content_filter") => (Permanent, "the answer was cut off by the server's content filter".into()),
            Some(reason @ ("error" | "abort" | "insufficient_system_resource" | "tool_calls")) => {
                (Passing, format!("the answer was cut off ({reason}): {}", self.text))
            }
            _ => return Ok(Answer { text: self.text, usage: self.usage, ..Answer::default() }),
        };
        Err(Failure::new(class, message))
    }
}
