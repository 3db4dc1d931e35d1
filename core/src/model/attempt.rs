//! What an executor is given and what it gives back.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::agent::{Agent, Contract};
use super::card::Card;
use super::ids::{BoardName, CardId, ExecutorName, RunKey};
use super::reasons::Risk;
use super::workspace::WorkspaceId;

/// The most that one run may give back, answer and attachments together.
pub const OUTPUT_LIMIT: usize = 16 * 1024 * 1024;

/// The request. It is stored before it is sent, so an executor that builds its bytes from this alone resends the
/// same bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub agent: String,
    pub board: BoardName,
    pub card_id: CardId,
    pub card_title: String,
    pub system_prompt: String,
    pub prompt: String,
    pub model: Option<String>,
    pub tools: Vec<String>,
    /// See [`Agent::denied_tools`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    /// The conversation that this agent last had about this card, for executors that can resume one.
    #[serde(default)]
    pub conversation: Option<String>,
    /// What to send in place of `prompt` if that conversation is resumed: only what it has not had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
    /// What people call the card where that is not its id.
    #[serde(default)]
    pub card_key: Option<String>,
    #[serde(default)]
    pub card_url: Option<String>,
    #[serde(default)]
    pub contract: Option<Contract>,
    #[serde(flatten)]
    pub workspace: WorkspaceId,
    /// Set if the run's work is to be published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publishing: Option<Publishing>,
    /// The paused executor whose fallback runs this. The agent gets no wider access than it would have there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_in_for: Option<ExecutorName>,
    /// The card's images, for an executor that says that it takes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publishing {
    /// The base is merged in before the agent starts, and the agent resolves any conflict.
    pub merges_base: bool,
    /// The base of the open pull request, which a person may have changed.
    pub base: Option<String>,
}

/// An image that goes to the model beside the prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The name of its attachment in the prompt.
    pub name: String,
    /// `image/png`, `image/jpeg`, `image/gif` or `image/webp`.
    pub media_type: String,
    pub base64: String,
}

impl Job {
    pub fn new(agent: &Agent, board: BoardName, card: &Card, prompt: String) -> Self {
        let instruction = agent.contract.iter().map(|contract| format!("\n\n{}", contract.instruction()));
        Self {
            agent: agent.id.clone(),
            board,
            card_id: card.id.clone(),
            card_title: card.title.clone(),
            system_prompt: agent.system_prompt().to_owned() + &instruction.collect::<String>(),
            prompt,
            model: agent.model.clone(),
            tools: agent.tools.clone(),
            denied_tools: agent.denied_tools.clone(),
            conversation: None,
            follow_up: None,
            card_key: card.key.clone(),
            card_url: card.url.clone(),
            contract: agent.contract.clone(),
            workspace: WorkspaceId::default(),
            publishing: None,
            images: Vec::new(),
            stands_in_for: None,
        }
    }

    pub fn prompt_for(&self, is_resumed: bool) -> &str {
        match &self.follow_up {
            Some(follow_up) if is_resumed => follow_up,
            _ => &self.prompt,
        }
    }

    pub fn append_to_prompt(&mut self, text: &str) {
        self.prompt += text;
        if let Some(follow_up) = &mut self.follow_up {
            *follow_up += text;
        }
    }
}

/// Identifies one attempt at a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub key: RunKey,
    /// From 1. An attempt that was interrupted or told to wait does not raise it.
    #[serde(rename = "attempt")]
    pub number: u32,
    /// How many requests are known to have ended badly.
    pub generation: u32,
    /// This request may have been sent before, with an unknown outcome.
    pub resend: bool,
    /// What the executor needs to find the attempt that was interrupted.
    pub handle: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
}

/// A conversation in which an earlier attempt of the run was interrupted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// In the executor's own format.
    pub conversation: String,
    pub interruption: Interruption,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    /// The daemon was stopped, or crashed.
    Restart,
    Budget,
    /// The attempt failed with this message, as after a timeout.
    Failure(String),
}

/// What an executor reports about the conversation of an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConversationEvent {
    /// The work goes on in this one, which is to be resumed after an interruption.
    Opened(String),
    /// The model has replied in an earlier conversation.
    Resumed,
    /// The one that was opened holds nothing worth resuming.
    Unused,
    /// The earlier conversation is gone or was refused, and must not be offered again.
    Dropped,
}

impl Attempt {
    pub fn first(key: RunKey) -> Self {
        Self { key, number: 1, generation: 0, resend: false, handle: None, unfinished: None }
    }

    /// The key to send to a server. Servers replay failures, so it changes after each known one.
    pub fn server_key(&self) -> String {
        match self.generation {
            0 => self.key.to_string(),
            generation => format!("{}-{generation}", self.key),
        }
    }
}

/// `None` is unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// The part of `input_tokens` that the provider read from its cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    /// The part of `cost_usd` that is our estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_usd: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    pub attachments: Vec<File>,
    pub usage: Usage,
    /// Names the conversation, where a later run can resume it.
    pub conversation: Option<String>,
    /// What a person should know beside the answer, such as a command that was denied. Each goes on the card.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub bytes: Bytes,
}

/// The message goes on the card: the status and the executor's own words, kept short.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: FailureClass,
    pub message: String,
    /// Set for an error from a model whose cause is not known. It is the same for the same error on another card.
    pub signature: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FailureClass {
    /// A 5xx, a timeout, a non-zero exit. It spends an attempt, and the next one has a new server key.
    Transient,
    /// The request went out and no answer came. It spends an attempt, and the same request is sent again.
    Unanswered,
    /// The answer was not good enough. It spends an attempt, and the next one is told this, in that conversation.
    Rejected { feedback: String, conversation: Option<String> },
    /// A 429 or a usage limit, with the wait if one was named. The executor pauses and no attempt is spent.
    Wait(Option<Duration>),
    /// A refused or missing key. Like `Wait`, but it takes a person to end it.
    Unauthorized,
    /// Any other 4xx, or a program that does not exist. No retry.
    Permanent,
    /// It was not safe to start. The card is held, and no attempt is spent.
    Held(Box<Risk>),
    /// We asked it to stop, and it has.
    Stopped,
}

impl Failure {
    pub fn new(class: FailureClass, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), signature: None }
    }

    pub fn held(risk: Risk) -> Self {
        let message = risk.to_string();
        Self::new(FailureClass::Held(Box::new(risk)), message)
    }

    pub fn stopped() -> Self {
        Self::new(FailureClass::Stopped, "stopped")
    }
}

/// Why an attempt is asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The work is no longer wanted: end it, wherever it runs.
    Cancel,
    /// The daemon is going down. Work that can be picked up again is left running.
    Park,
}
