//! Verifies a delivery. Repeats and their order do not matter, since a hint only leads to a read.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::Project;
use super::assignees::is_mark;
use crate::hosted::hmac_sha256_hex;
use crate::{CardId, Delivery, Verdict};

/// What can happen to an issue that changes its route.
const ISSUE_ACTIONS: [&str; 8] =
    ["labeled", "unlabeled", "assigned", "unassigned", "closed", "reopened", "deleted", "transferred"];

/// The kind of event is told from the body, since the signature does not cover the headers.
#[derive(Deserialize)]
struct Event {
    action: String,
    projects_v2_item: Option<Item>,
    issue: Option<Issue>,
    label: Option<Label>,
    #[serde(default)]
    changes: Value,
}

#[derive(Deserialize)]
struct Item {
    node_id: CardId,
    project_node_id: String,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Issue {
    node_id: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl Project {
    pub(super) fn verify_delivery(&self, delivery: &Delivery<'_>) -> Verdict {
        let Some(secret) = self.settings.webhook_secret_env.as_ref().and_then(|name| self.secrets.get(name).ok())
        else {
            return Verdict::Disabled;
        };
        let signature =
            delivery.headers.get("x-hub-signature-256").and_then(|it| it.as_bytes().strip_prefix(b"sha256="));
        if !signature.is_some_and(|signature| hmac_sha256_hex(&secret, delivery.body, signature)) {
            return Verdict::Unauthorized;
        }
        // Unless it is told otherwise, GitHub sends the JSON in a form.
        let form = url::form_urlencoded::parse(delivery.body).next().filter(|(key, _)| key == "payload");
        let body = form.as_ref().map_or(delivery.body, |(_, json)| json.as_bytes());
        let Ok(event) = serde_json::from_slice::<Event>(body) else { return Verdict::Hints(Vec::new()) };
        match (&event.projects_v2_item, &event.issue) {
            (Some(item), _) if self.may_change_route(&event, item) => Verdict::Hints(vec![item.node_id.clone()]),
            (None, Some(issue)) if changes_issues_route(&event) => match self.listings.card_of(&issue.node_id) {
                Some(card) => Verdict::Hints(vec![card]),
                None => Verdict::Poll,
            },
            _ => Verdict::Hints(Vec::new()),
        }
    }

    /// A webhook covers a whole organisation, and each read costs a point.
    fn may_change_route(&self, event: &Event, item: &Item) -> bool {
        let Some(schema) = self.schema.get() else { return true };
        let change = &event.changes["field_value"];
        let is_of_other_field = change["field_node_id"].as_str().is_some_and(|id| id != schema.column_field.id);
        let is_our_move = (change["to"]["id"].as_str())
            .is_some_and(|to| self.our_moves.contains(&(item.node_id.clone(), item.updated_at, to.to_owned())));
        item.project_node_id == schema.project.id && event.action != "reordered" && !is_of_other_field && !is_our_move
    }
}

fn changes_issues_route(event: &Event) -> bool {
    ISSUE_ACTIONS.contains(&event.action.as_str()) && !event.label.as_ref().is_some_and(|label| is_mark(&label.name))
}
