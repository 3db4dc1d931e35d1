//! Verifies deliveries, and registers the webhook. Repeats do not matter, since a hint only leads to a read.

use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use super::Issues;
use super::wire::Named;
use crate::hosted::hmac_sha256_hex;
use crate::http::{Method, Request};
use crate::{Delivery, Finding, Level, Result, Verdict};

/// What a webhook is registered for.
const EVENTS: [&str; 1] = ["issues"];

#[derive(Deserialize)]
struct Event {
    issue: Numbered,
    repository: Named,
}

#[derive(Deserialize)]
struct Numbered {
    number: u64,
}

#[derive(Deserialize)]
struct Hook {
    id: u64,
    active: bool,
    config: HookConfig,
}

#[derive(Deserialize)]
struct HookConfig {
    #[serde(default)]
    url: String,
}

impl Issues {
    pub(super) fn verify_delivery(&self, delivery: &Delivery<'_>) -> Verdict {
        let Some(secret) = self.webhook_secret.as_ref().and_then(|name| self.secrets.get(name).ok()) else {
            return Verdict::Disabled;
        };
        let header = |name: &str| {
            ["gitea", "forgejo"].iter().find_map(|vendor| delivery.headers.get(format!("x-{vendor}-{name}")))
        };
        if !header("signature").is_some_and(|given| hmac_sha256_hex(&secret, delivery.body, given.as_bytes())) {
            return Verdict::Unauthorized;
        }
        // It covers labels and assignees too.
        if header("event").is_none_or(|event| event != "issues") {
            return Verdict::Hints(Vec::new());
        }
        match serde_json::from_slice::<Event>(delivery.body) {
            Ok(event) if event.repository.full_name.eq_ignore_ascii_case(&self.client.full_name()) => {
                Verdict::Hints(vec![event.issue.number.to_string().into()])
            }
            // An organisation's webhook tells of all its repositories.
            Ok(_) => Verdict::Hints(Vec::new()),
            Err(_) => Verdict::Poll,
        }
    }

    /// Polling is correct without a webhook, so a problem with one is only a warning.
    pub(super) async fn check_webhook(&self, fix: bool) -> Result<Option<Finding>> {
        let finding = |level, message: String| Ok(Some(Finding::new(level, message)));
        let Some(variable) = &self.webhook_secret else { return Ok(None) };
        let secret = match self.secrets.get(variable) {
            Ok(secret) => secret,
            Err(error) => return finding(Level::Warning, format!("webhooks are off: {error}")),
        };
        let Some(url) = &self.webhook_url else {
            return finding(Level::Warning, "webhooks are off: set `webhooks` and `public_url` under [server]".into());
        };
        let Some(hooks) = self.client.all_if_visible::<Hook>(self.client.get(&["hooks"])).await? else {
            let message = format!(
                "only the repository's administrators see its webhooks. One of them adds {url} under Settings, \
                 Webhooks, with the secret in {} and the events of issues",
                variable.0
            );
            return finding(Level::Ok, message);
        };
        let request = match hooks.iter().find(|hook| hook.config.url == *url) {
            Some(hook) if hook.active => return finding(Level::Ok, format!("webhook: {url}")),
            _ if !fix => {
                return finding(Level::Warning, format!("no webhook is active for {url}; run `kanbridge check --fix`"));
            }
            Some(disabled) => {
                // An edit drops the events that it does not name.
                let hook = json!({ "active": true, "events": EVENTS });
                Request::write(Method::PATCH, self.client.url(&["hooks", &disabled.id.to_string()])).json(&hook)
            }
            None => {
                let config = json!({ "url": url, "content_type": "json", "secret": secret.expose_secret() });
                let hook = json!({ "type": "gitea", "active": true, "events": EVENTS, "config": config });
                Request::write(Method::POST, self.client.url(&["hooks"])).json(&hook)
            }
        };
        match self.client.http.send(request).await {
            Ok(_) => finding(Level::Fixed, format!("registered the webhook {url}")),
            Err(error) => finding(Level::Warning, format!("the webhook cannot be registered: {error}")),
        }
    }
}
