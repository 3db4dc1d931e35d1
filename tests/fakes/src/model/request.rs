//! A request for a completion, in one form for all three APIs.

use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    ChatCompletions,
    Responses,
    Messages,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    pub idempotency_key: Option<String>,
    pub api_key: Option<String>,
    pub model: Option<String>,
    /// All system and developer text.
    pub system: String,
    /// All of the user's text, earlier turns included.
    pub prompt: String,
    /// What the model said in earlier turns.
    pub said: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub tool_results: Vec<String>,
    pub body: Value,
}

impl Request {
    pub(super) fn new(path: &str, headers: &HeaderMap, body: Value) -> Self {
        let api = match path {
            "/v1/responses" => Api::Responses,
            "/v1/messages" => Api::Messages,
            _ => Api::ChatCompletions,
        };
        let turns = || items(&body["messages"]).chain(items(&body["input"]));
        let by = |roles: &'static [&str]| {
            turns().filter(move |turn| roles.iter().any(|role| turn["role"] == *role)).map(|turn| &turn["content"])
        };
        let blocks = by(&["user"]).flat_map(items).filter(|block| block["type"] == "tool_result");
        let outputs = turns().filter(|turn| turn["type"] == "function_call_output").map(|turn| &turn["output"]);
        let results = by(&["tool"]).chain(blocks.map(|block| &block["content"])).chain(outputs);
        let tools =
            items(&body["tools"]).filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()));
        Self {
            api,
            idempotency_key: header(headers, "idempotency-key").map(str::to_owned),
            api_key: api_key(headers),
            model: body["model"].as_str().map(str::to_owned),
            system: text([&body["system"], &body["instructions"]].into_iter().chain(by(&["system", "developer"]))),
            prompt: text(by(&["user"])),
            said: text(by(&["assistant"])),
            tools: tools.map(str::to_owned).collect(),
            tool_results: results.map(|result| text([result])).collect(),
            body,
        }
    }

    /// Why a real server would answer 400.
    pub(super) fn fault(&self) -> Option<&'static str> {
        if self.api != Api::Responses && items(&self.body["messages"]).next().is_none() {
            return Some("'messages' must be a list of at least one message");
        }
        let stray_options = !self.body["stream_options"].is_null() && self.body["stream"] != true;
        stray_options.then_some("'stream_options' is only allowed when 'stream' is true")
    }
}

pub(super) fn api_key(headers: &HeaderMap) -> Option<String> {
    let bearer = header(headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    bearer.or(header(headers, "x-api-key")).map(str::to_owned)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Each content is a string or a list of blocks.
fn text<'a>(contents: impl IntoIterator<Item = &'a Value>) -> String {
    let pieces =
        |content: &'a Value| content.as_str().into_iter().chain(items(content).flat_map(|b| b["text"].as_str()));
    contents.into_iter().flat_map(pieces).collect::<Vec<_>>().join("\n")
}
