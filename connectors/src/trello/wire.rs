//! Trello's JSON, as far as we use it. Any field may be null or absent, and no value is checked against a list.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::CardId;

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// For a part whose shape varies, and must not spoil the page that it is on.
fn if_readable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    serde_json::Value::deserialize(deserializer).map(|value| T::deserialize(value).unwrap_or_default())
}

#[derive(Clone, Deserialize)]
pub struct Ref {
    pub id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Board {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub closed: bool,
    pub short_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OnBoard {
    pub id_board: String,
}

#[derive(Deserialize)]
pub struct List {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub closed: bool,
    #[serde(default, deserialize_with = "if_readable")]
    pub pos: f64,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub id: String,
    pub username: Option<String>,
    pub full_name: Option<String>,
}

#[derive(Deserialize)]
pub struct Label {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
}

#[derive(Deserialize)]
pub struct CustomField {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(rename = "type", default, deserialize_with = "or_default")]
    pub kind: String,
    #[serde(default, deserialize_with = "or_default")]
    pub options: Vec<FieldOption>,
}

impl CustomField {
    pub fn is_text(&self) -> bool {
        self.kind == "text"
    }
}

#[derive(Deserialize)]
pub struct FieldOption {
    pub id: String,
    #[serde(default, deserialize_with = "if_readable")]
    pub value: FieldValue,
}

#[derive(Default, Deserialize)]
pub struct FieldValue {
    text: Option<String>,
    number: Option<String>,
    date: Option<String>,
    checked: Option<String>,
}

impl FieldValue {
    pub fn as_text(&self) -> Option<&str> {
        [&self.text, &self.number, &self.date, &self.checked].into_iter().find_map(Option::as_deref)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldItem {
    pub id_custom_field: String,
    #[serde(default, deserialize_with = "if_readable")]
    pub value: FieldValue,
    pub id_value: Option<String>,
}

/// A snapshot's card has the fields down to `short_url`; a read has all.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub id: CardId,
    pub id_board: String,
    pub id_list: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub closed: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub due_complete: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub is_template: bool,
    #[serde(default, deserialize_with = "if_readable")]
    card_role: Option<String>,
    #[serde(default, deserialize_with = "if_readable")]
    pub pos: f64,
    #[serde(default, deserialize_with = "or_default")]
    pub id_members: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Vec<Label>,
    pub short_link: Option<String>,
    pub short_url: Option<String>,

    #[serde(default, deserialize_with = "or_default")]
    pub desc: String,
    #[serde(default, deserialize_with = "if_readable")]
    pub due: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub members: Vec<Member>,
    #[serde(default, deserialize_with = "or_default")]
    pub checklists: Vec<Checklist>,
    #[serde(default, deserialize_with = "or_default")]
    pub custom_field_items: Vec<FieldItem>,
    #[serde(default, deserialize_with = "or_default")]
    pub attachments: Vec<Attachment>,
    #[serde(default, deserialize_with = "or_default")]
    pub actions: Vec<Action>,
}

impl Card {
    /// False for a line between cards, and for a card that only points to something else.
    pub fn is_work(&self) -> bool {
        !matches!(self.card_role.as_deref(), Some("separator" | "mirror" | "link" | "board"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checklist {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "if_readable")]
    pub pos: f64,
    #[serde(default, deserialize_with = "or_default")]
    pub check_items: Vec<CheckItem>,
}

#[derive(Deserialize)]
pub struct CheckItem {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "if_readable")]
    pub pos: f64,
    pub state: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    pub file_name: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub url: String,
    #[serde(default, deserialize_with = "if_readable")]
    pub bytes: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub is_upload: bool,
    pub id_member: Option<String>,
    pub date: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub date: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    pub id_member_creator: String,
    pub member_creator: Option<Member>,
    /// Null for what is done on Trello's own pages.
    pub app_creator: Option<serde::de::IgnoredAny>,
    #[serde(default, deserialize_with = "or_default")]
    pub data: ActionData,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ActionData {
    #[serde(deserialize_with = "if_readable")]
    pub card: Option<Ref>,
    #[serde(deserialize_with = "if_readable")]
    pub list: Option<Ref>,
    #[serde(deserialize_with = "if_readable")]
    pub list_before: Option<Ref>,
    #[serde(deserialize_with = "if_readable")]
    pub list_after: Option<Ref>,
    #[serde(deserialize_with = "if_readable")]
    pub old: Old,
    pub id_member: Option<String>,
    pub id_original_commenter: Option<String>,
    pub text: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Old {
    pub closed: Option<bool>,
    pub id_list: Option<String>,
    pub id_labels: Option<Vec<String>>,
    pub due_complete: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub id: String,
    pub id_model: String,
    #[serde(rename = "callbackURL")]
    pub callback_url: String,
    #[serde(default, deserialize_with = "or_default")]
    pub active: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub consecutive_failures: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub date_expires: Option<Timestamp>,
    #[serde(default, deserialize_with = "if_readable")]
    pub permissions: Vec<Permission>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub model_type: String,
    pub write: bool,
}
