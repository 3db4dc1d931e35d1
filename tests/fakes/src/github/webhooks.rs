//! The organisation's webhook, for the events "Projects v2 items" and "Issues".

use serde_json::{Value, json};

use super::state::{ORGANISATION, State};
use crate::kit::{Delivery, sign};

pub const WEBHOOK_SECRET: &str = "github-hook-secret";

impl State {
    pub(super) fn tell_of_item(&mut self, login: &str, item: &str, action: &str, changes: Value) {
        let item = self.node(item).clone();
        let subject = json!({
            "id": item["databaseId"], "node_id": item["id"], "project_node_id": item["projectId"],
            "content_node_id": item["contentId"], "content_type": self.linked(&item, "content")["__typename"],
            "created_at": item["createdAt"], "updated_at": item["updatedAt"],
        });
        let mut body = json!({ "action": action, "projects_v2_item": subject });
        if !changes.is_null() {
            body["changes"] = changes;
        }
        self.deliver("projects_v2_item", login, body);
    }

    pub(super) fn tell_of_issue(&mut self, login: &str, issue: &str, action: &str, label: Option<&Value>) {
        let issue = self.node(issue);
        let subject = json!({ "node_id": issue["id"], "number": issue["number"], "title": issue["title"] });
        let mut body = json!({ "action": action, "issue": subject });
        if let Some(name) = label {
            body["label"] = json!({ "name": name });
        }
        self.deliver("issues", login, body);
    }

    fn deliver(&mut self, event: &str, login: &str, mut body: Value) {
        let Some(url) = &self.webhook else { return };
        body["sender"] = json!({ "login": login });
        body["organization"] = json!({ "login": ORGANISATION });
        let body = body.to_string();
        let signature = format!("sha256={}", sign(WEBHOOK_SECRET, &body));
        self.outbox.push(Delivery::new(url, &[("x-github-event", event), ("x-hub-signature-256", &signature)], body));
    }
}
