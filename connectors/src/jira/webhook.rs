//! Admin webhooks: verifying a delivery, and registering one.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::Jira;
use super::jql::Jql;
use super::layout::Layout;
use super::wire::{Account, Item, Named, is_by};
use crate::hosted::hmac_sha256_hex;
use crate::http::{Method, Request, join};
use crate::{CardId, Delivery, Finding, Level, Result, Verdict};

const EVENTS: [&str; 3] = ["jira:issue_created", "jira:issue_updated", "jira:issue_deleted"];

#[derive(Deserialize)]
struct Event {
    issue: Option<Named>,
    user: Option<Account>,
    changelog: Option<Changes>,
    comment: Option<Commented>,
}

#[derive(Deserialize)]
struct Commented {
    author: Option<Account>,
}

#[derive(Deserialize)]
struct Changes {
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    #[serde(rename = "self")]
    link: String,
    url: String,
    #[serde(default)]
    events: Vec<String>,
    enabled: Option<bool>,
    is_signed: Option<bool>,
    exclude_body: Option<bool>,
}

impl Registered {
    fn works(&self) -> bool {
        ![self.enabled, self.is_signed].contains(&Some(false))
            && self.exclude_body != Some(true)
            && EVENTS.iter().all(|event| self.events.iter().any(|it| it == event))
    }
}

impl Jira {
    /// Jira signs no time, so there is no replay window. A replay costs one read.
    pub(super) fn verify_delivery(&self, secret: &SecretString, delivery: &Delivery<'_>) -> Verdict {
        let signature = delivery.headers.get("x-hub-signature").and_then(|it| it.as_bytes().strip_prefix(b"sha256="));
        if !signature.is_some_and(|signature| hmac_sha256_hex(secret, delivery.body, signature)) {
            return Verdict::Unauthorized;
        }
        let Ok(event) = serde_json::from_slice::<Event>(delivery.body) else { return Verdict::Poll };
        let card = event.issue.as_ref().map(|issue| issue.id.card());
        Verdict::Hints(card.filter(|card| !self.is_echo(card, &event)).into_iter().collect())
    }

    /// The token may be a person's own, so the account alone does not show that a change is ours.
    fn is_echo(&self, card: &CardId, event: &Event) -> bool {
        let items = event.changelog.as_ref().map_or(&[][..], |changes| &changes.items);
        let is_our_move = |item: &Item| {
            item.field_id.as_deref() == Some("status")
                && item.from.zip(item.to).is_some_and(|step| self.echoes.holds(card, &step))
                && self.echoes.remove(card).is_some()
        };
        let is_us =
            |account: &Option<Account>| self.schema.get().is_some_and(|schema| is_by(account.as_ref(), &schema.me));
        match &event.comment {
            // A comment moves no card, and a card that waits for a reply is read anyway.
            Some(comment) if items.is_empty() => is_us(&comment.author),
            _ if items.is_empty() => false,
            _ => is_us(&event.user) && (items.iter().any(is_our_move) || items.iter().all(Item::is_incidental)),
        }
    }

    pub(super) fn webhook_secret(&self) -> Option<SecretString> {
        self.context.secrets.get(self.settings.webhook_secret_env.as_ref()?).ok()
    }

    /// Polling is enough, so a missing webhook is only a warning.
    pub(super) async fn check_webhook(&self, layout: &Layout, fix: bool) -> Option<Finding> {
        let warning = |message: String| Finding::new(Level::Warning, message);
        let secret = match self.context.secrets.get(self.settings.webhook_secret_env.as_ref()?) {
            Ok(secret) => secret,
            Err(error) => return Some(warning(format!("webhooks are off: {error}"))),
        };
        let Some(url) = &self.context.webhook_url else {
            return Some(warning(
                "set server.webhooks and server.public_url, or Jira has nowhere to send webhooks".into(),
            ));
        };
        Some(self.register(layout, url, &secret, fix).await.unwrap_or_else(|error| {
            warning(format!(
                "the webhook cannot be checked or registered ({error}); a Jira admin can add it under System > WebHooks, \
                 with the URL {url}, the secret, and the events Issue created, updated and deleted"
            ))
        }))
    }

    async fn register(&self, layout: &Layout, url: &str, secret: &SecretString, fix: bool) -> Result<Finding> {
        let list = self.client.rest(&["webhooks", "1.0", "webhook"]).await?;
        let mut ours: Vec<Registered> = self.client.json(Request::get(list.clone())).await?;
        ours.retain(|hook| hook.url == url);
        if ours.iter().any(Registered::works) {
            return Ok(Finding::new(Level::Ok, format!("webhook to {url}")));
        }
        if !fix {
            let message = format!("Jira has no working webhook to {url}; run `kanbridge check --fix` to register it");
            return Ok(Finding::new(Level::Warning, message));
        }
        // The whole project where there is one, so that a card that leaves the board's filter is heard of too.
        let scope = layout.project.map(Jql::project).or_else(|| layout.conditions.first().cloned());
        let hook = json!({
            "name": format!("kanbridge {}", self.context.name),
            "url": url,
            "events": EVENTS,
            "filters": {"issue-related-events-section": scope.as_ref().map_or("", Jql::as_str)},
            "excludeBody": false,
            "enabled": true,
            "secret": secret.expose_secret(),
        });
        let request = match ours.first().and_then(|hook| hook.link.rsplit('/').next()) {
            Some(id) => Request::write(Method::PUT, join(&list, [id])),
            None => Request::write(Method::POST, list),
        };
        self.client.send(request.json(&hook)).await.map_err(|error| {
            crate::Error::new(error.class, error.message.replace(secret.expose_secret(), "[secret]"))
        })?;
        Ok(Finding::new(Level::Fixed, format!("registered a webhook to {url}")))
    }
}
