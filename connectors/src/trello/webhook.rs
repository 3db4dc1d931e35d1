//! Verifies deliveries, and keeps the webhook registered. Repeats do not matter, since a hint only leads to a read.

use serde::Deserialize;
use serde_json::json;

use super::client::IDENTIFIER_HEADER;
use super::history::LIST_ACTIONS;
use super::schema::Schema;
use super::url::is_id;
use super::{Trello, wire};
use crate::hosted::hmac_sha1_base64;
use crate::http::Method;
use crate::{Delivery, Result, Verdict};

#[derive(Deserialize)]
struct Event {
    action: wire::Action,
}

impl Trello {
    pub(super) fn verify_delivery(&self, delivery: &Delivery<'_>) -> Verdict {
        let secret = self.webhook_secret.as_ref().and_then(|name| self.secrets.get(name).ok());
        let Some((secret, url)) = secret.zip(self.webhook_url.as_ref()) else { return Verdict::Disabled };
        // Trello probes the address, unsigned, before it registers a webhook.
        if delivery.method == Method::HEAD {
            return Verdict::Hints(Vec::new());
        }
        // The address is the one that we registered: behind a tunnel, the request shows another.
        let signed = [delivery.body, url.as_bytes()];
        let signature = delivery.headers.get("x-trello-webhook");
        if !signature.is_some_and(|signature| hmac_sha1_base64(&secret, &signed, signature.as_bytes())) {
            return Verdict::Unauthorized;
        }
        if delivery.headers.get(IDENTIFIER_HEADER).is_some_and(|value| *value == self.client.identifier) {
            return Verdict::Hints(Vec::new());
        }
        let Ok(Event { action }) = serde_json::from_slice(delivery.body) else { return Verdict::Poll };
        if action.is_among(LIST_ACTIONS) {
            return Verdict::Poll;
        }
        let card = action.data.card.as_ref().filter(|card| action.changes_place() && is_id(&card.id));
        Verdict::Hints(card.map(|card| card.id.as_str().into()).into_iter().collect())
    }

    /// The address to register, if deliveries are wanted.
    pub(super) fn callback(&self) -> Option<&str> {
        self.webhook_secret.as_ref().and(self.webhook_url.as_deref())
    }

    pub(super) async fn find_webhook(&self, schema: &Schema, url: &str) -> Result<Option<wire::Webhook>> {
        let webhooks: Vec<wire::Webhook> = self.client.get(self.client.token_request(Some("webhooks"))?).await?;
        Ok(webhooks.into_iter().find(|hook| hook.id_model == schema.board.id && hook.callback_url == url))
    }

    /// Registers the webhook, or turns on again the one that Trello has disabled.
    pub(super) async fn register(&self, schema: &Schema, url: &str, disabled: Option<&wire::Webhook>) -> Result<()> {
        let request = match disabled {
            Some(hook) => self.client.change(Method::PUT, ["webhooks", &hook.id]).json(&json!({ "active": true })),
            None => {
                let body = json!({ "idModel": schema.board.id, "callbackURL": url, "description": "kanbridge" });
                self.client.change(Method::POST, ["webhooks"]).json(&body)
            }
        };
        self.client.add_if_missing(request).await
    }

    /// Trello deletes a webhook along with its token, without notice.
    pub(super) async fn warn_of_a_lost_webhook(&self, schema: &Schema) {
        let Some(url) = self.callback() else { return };
        if self.find_webhook(schema, url).await.is_ok_and(|hook| !hook.is_some_and(|hook| hook.active)) {
            let board = &schema.board.name;
            tracing::warn!(board, "Trello has no active webhook for this board; `kanbridge check --fix` registers it");
        }
    }
}
