//! The keys of a connection, as the API shows and takes them.

use std::time::Duration;

use kanbridge_core::model::team::{Connection, Transform, Trigger};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::read::{DEFAULT_IDLE, DEFAULT_LINES};

/// In an edit, a key that is left out keeps its value.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Wiring")]
pub struct ConnectionKeys {
    /// `on-complete`, `on-idle`, `on-keyword` or `always`.
    pub trigger: Option<String>,
    /// For `on-keyword`.
    pub keyword: Option<String>,
    /// For `on-idle`.
    pub idle_seconds: Option<f64>,
    /// `full-output`, `raw`, `prompt-wrap`, `summary` or `ai-routing`.
    pub transform: Option<String>,
    /// For `prompt-wrap`.
    pub template: Option<String>,
    /// For `raw`.
    pub lines: Option<usize>,
    /// For `summary` and `ai-routing`.
    pub agent: Option<String>,
    pub max_rounds: Option<u32>,
    pub cooldown_seconds: Option<f64>,
    /// An empty one removes it.
    pub stop_keyword: Option<String>,
}

impl From<&Connection> for ConnectionKeys {
    fn from(connection: &Connection) -> Self {
        let Connection { trigger, transform, .. } = connection;
        Self {
            trigger: Some(trigger.word().to_owned()),
            keyword: if let Trigger::OnKeyword(keyword) = trigger { Some(keyword.clone()) } else { None },
            idle_seconds: if let Trigger::OnIdle(idle) = trigger { Some(idle.as_secs_f64()) } else { None },
            transform: Some(transform.word().to_owned()),
            template: if let Transform::PromptWrap(template) = transform { Some(template.clone()) } else { None },
            lines: if let Transform::Raw(lines) = transform { Some(*lines) } else { None },
            agent: transform.agent().map(str::to_owned),
            max_rounds: Some(connection.max_rounds),
            cooldown_seconds: Some(connection.cooldown.as_secs_f64()),
            stop_keyword: connection.stop_keyword.clone(),
        }
    }
}

impl ConnectionKeys {
    /// `connection` with these keys set. Their ranges are checked when the file is read back.
    pub fn applied_to(&self, connection: &Connection) -> Result<Connection, String> {
        let old = Self::from(connection);
        let trigger = match (text(&self.trigger, &old.trigger).as_deref(), text(&self.keyword, &old.keyword)) {
            (Some("on-complete"), _) => Trigger::OnComplete,
            (Some("on-idle"), _) => Trigger::OnIdle(time(self.idle_seconds.or(old.idle_seconds), DEFAULT_IDLE)?),
            (Some("always"), _) => Trigger::Always,
            (Some("on-keyword"), Some(keyword)) => Trigger::OnKeyword(keyword),
            _ => return Err("a trigger is `on-complete`, `on-idle`, `always`, or `on-keyword` with a `keyword`".into()),
        };
        let template = text(&self.template, &old.template);
        let agent = text(&self.agent, &old.agent);
        let transform = match (text(&self.transform, &old.transform).as_deref(), template, agent) {
            (Some("full-output"), ..) => Transform::FullOutput,
            (Some("raw"), ..) => Transform::Raw(self.lines.or(old.lines).unwrap_or(DEFAULT_LINES)),
            (Some("prompt-wrap"), Some(template), _) => Transform::PromptWrap(template),
            (Some("summary"), _, Some(agent)) => Transform::Summary(agent),
            (Some("ai-routing"), _, Some(agent)) => Transform::AiRouting(agent),
            _ => {
                return Err("a transform is `full-output`, `raw`, `prompt-wrap` with a `template`, \
                            or `summary` or `ai-routing` with an `agent`"
                    .into());
            }
        };
        Ok(Connection {
            trigger,
            transform,
            max_rounds: self.max_rounds.unwrap_or(connection.max_rounds),
            cooldown: time(self.cooldown_seconds, connection.cooldown)?,
            stop_keyword: text(&self.stop_keyword, &old.stop_keyword),
            ..connection.clone()
        })
    }
}

fn text(new: &Option<String>, old: &Option<String>) -> Option<String> {
    let text = new.as_ref().or(old.as_ref())?.trim().replace("\r\n", "\n");
    if text.is_empty() { None } else { Some(text) }
}

fn time(seconds: Option<f64>, otherwise: Duration) -> Result<Duration, String> {
    let Some(seconds) = seconds else { return Ok(otherwise) };
    Duration::try_from_secs_f64(seconds).map_err(|_| format!("{seconds} is not a number of seconds to wait"))
}
