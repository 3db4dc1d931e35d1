//! The state as Trello's JSON, with the nulls and the undocumented fields that it really sends.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::state::*;

pub(super) fn time(at: Timestamp) -> String {
    format!("{at:.3}")
}

/// Keeps the id and the fields asked for.
pub(super) fn only(mut object: Value, fields: Option<&str>) -> Value {
    if let Some(fields) = fields.filter(|fields| *fields != "all") {
        object.as_object_mut().unwrap().retain(|key, _| key == "id" || fields.split(',').any(|field| field == key));
    }
    object
}

impl Member {
    pub(super) fn json(&self) -> Value {
        json!({ "id": self.id, "username": self.username, "fullName": self.full_name, "agenticIdentity": null })
    }
}

impl Label {
    pub(super) fn json(&self) -> Value {
        json!({ "id": self.id, "idBoard": BOARD, "name": self.name, "color": self.color })
    }
}

impl Field {
    fn option_id(index: usize) -> String {
        format!("6a0000000000000000f{index:05x}")
    }

    pub(super) fn json(&self) -> Value {
        let option = |(index, text)| json!({ "id": Self::option_id(index), "value": { "text": text } });
        let options = (self.kind == "list").then(|| self.options.iter().enumerate().map(option).collect::<Value>());
        json!({ "id": self.id, "idModel": BOARD, "name": self.name, "type": self.kind, "options": options })
    }

    fn item(&self, value: &str) -> Value {
        let (value, option) = match self.kind.as_str() {
            "list" => (Value::Null, self.options.iter().position(|text| text == value).map(Self::option_id)),
            "checkbox" => (json!({ "checked": value }), None),
            kind => (json!({ kind: value }), None),
        };
        json!({ "idCustomField": self.id, "value": value, "idValue": option })
    }
}

impl Webhook {
    pub(super) fn json(&self) -> Value {
        json!({
            "id": self.id, "idModel": BOARD, "callbackURL": self.url, "active": self.active, "consecutiveFailures": 0,
        })
    }
}

impl Attachment {
    /// What Trello stores an upload as.
    pub(super) fn file_name(&self) -> String {
        self.name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_")
    }

    pub(super) fn json(&self, card: &str) -> Value {
        let (id, file_name) = (&self.id, self.file_name());
        let (url, bytes) = match &self.content {
            Content::Upload(bytes) => {
                (format!("https://trello.com/1/cards/{card}/attachments/{id}/download/{file_name}"), Some(bytes.len()))
            }
            Content::Link(url) => (url.clone(), None),
        };
        json!({
            "id": id, "name": self.name, "fileName": bytes.map(|_| file_name), "url": url, "bytes": bytes,
            "isUpload": bytes.is_some(), "idMember": self.member, "date": time(self.date), "mimeType": null,
        })
    }
}

impl State {
    pub(super) fn action_json(&self, action: &Action) -> Value {
        let member = self.members.iter().find(|member| member.username == action.member).expect("a member");
        json!({
            "id": action.id, "type": action.kind, "date": time(action.date), "data": action.data,
            "idMemberCreator": member.id, "memberCreator": member.json(),
            "appCreator": action.by_app.then(|| json!({ "id": "6a00000000000000000000ff" })),
        })
    }

    pub(super) fn card_json(&self, card: &Card) -> Value {
        let labels = self.labels.iter().filter(|label| card.labels.contains(&label.id));
        json!({
            "id": card.id, "idBoard": card.board, "idList": card.list, "name": card.name, "desc": card.desc,
            "pos": card.pos, "closed": card.closed, "dueComplete": card.complete, "isTemplate": false, "due": card.due,
            "idMembers": card.members, "idLabels": card.labels, "labels": labels.map(Label::json).collect::<Value>(),
            "shortLink": card.short_link, "shortUrl": format!("https://trello.com/c/{}", card.short_link),
            "aiMetadata": null, "cardRole": card.role,
        })
    }

    /// Not in order of position, which Trello does not promise.
    pub(super) fn checklists_json(card: &Card) -> Value {
        let item = |(pos, (name, done)): (usize, &(String, bool))| json!({ "name": name, "pos": pos, "state": if *done { "complete" } else { "incomplete" } });
        let checklist = |(pos, (name, items)): (usize, &(String, Vec<_>))| json!({ "name": name, "pos": pos, "checkItems": items.iter().enumerate().rev().map(item).collect::<Value>() });
        card.checklists.iter().enumerate().rev().map(checklist).collect()
    }

    pub(super) fn items_json(&self, card: &Card) -> Value {
        self.fields.iter().filter_map(|field| Some(field.item(card.values.get(&field.id)?))).collect()
    }
}
