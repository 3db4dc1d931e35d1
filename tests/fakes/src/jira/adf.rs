//! The Atlassian Document Format: what Jira takes, and what a person sees of it.

use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::kit::openapi::spec_file;

const INLINE: &[&str] = &["text", "hardBreak", "mention", "emoji", "status", "date", "inlineCard"];
const NESTED: &[&str] = &["paragraph", "bulletList", "orderedList", "codeBlock", "mediaSingle"];
const TOP: &[&str] = &["heading", "blockquote", "rule", "table", "taskList", "panel", "expand"];

fn children(node: &Value) -> &[Value] {
    node["content"].as_array().map_or(&[], Vec::as_slice)
}

/// What the editor saves when a person types this.
pub(super) fn typed(text: &str) -> Value {
    let paragraph = |line| json!({ "type": "paragraph", "content": [{ "type": "text", "text": line }] });
    let content: Vec<_> = text.lines().filter(|line| !line.is_empty()).map(paragraph).collect();
    if content.is_empty() { Value::Null } else { json!({ "type": "doc", "version": 1, "content": content }) }
}

pub(super) fn text(node: &Value) -> String {
    let inline = children(node).iter().all(|child| INLINE.iter().any(|kind| child["type"] == *kind));
    match node["text"].as_str() {
        Some(text) => text.to_owned(),
        None if node["type"] == "hardBreak" => "\n".to_owned(),
        None => children(node).iter().map(text).collect::<Vec<_>>().join(if inline { "" } else { "\n" }),
    }
}

/// The accounts that are mentioned anywhere in a value.
pub(super) fn mentions(value: &Value) -> Vec<String> {
    match value {
        Value::Object(_) if value["type"] == "mention" => vec![value["attrs"]["id"].to_string()],
        Value::Object(members) => members.values().flat_map(mentions).collect(),
        Value::Array(items) => items.iter().flat_map(mentions).collect(),
        _ => Vec::new(),
    }
}

/// The documents anywhere in a request's body.
pub(super) fn documents(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(_) if value["type"] == "doc" => vec![value],
        Value::Object(members) => members.values().flat_map(documents).collect(),
        Value::Array(items) => items.iter().flat_map(documents).collect(),
        _ => Vec::new(),
    }
}

/// The chief rules of the format, which hold without the specs at hand. `refused` names nodes that this site lacks.
pub fn is_valid_adf(doc: &Value, refused: &[&str]) -> bool {
    doc["type"] == "doc" && doc["version"] == 1 && is_valid_node(doc, refused)
}

fn is_valid_node(node: &Value, refused: &[&str]) -> bool {
    let kind = node["type"].as_str().unwrap_or_default();
    let (allowed, may_be_empty): (Vec<&str>, bool) = match kind {
        "doc" | "tableCell" | "tableHeader" | "panel" | "expand" => ([NESTED, TOP].concat(), false),
        "paragraph" | "heading" | "taskItem" => (INLINE.into(), true),
        "blockquote" | "listItem" => (NESTED.into(), false),
        "bulletList" | "orderedList" => (vec!["listItem"], false),
        "taskList" => (vec!["taskItem", "taskList"], false),
        "table" => (vec!["tableRow"], false),
        "tableRow" => (vec!["tableCell", "tableHeader"], false),
        "mediaSingle" => (vec!["media"], false),
        "codeBlock" => (vec!["text"], true),
        _ => (Vec::new(), true),
    };
    let marks = Vec::from_iter(node["marks"].as_array().into_iter().flatten().map(|mark| &mark["type"]));
    let fits = |child: &Value| {
        allowed.iter().any(|allowed| child["type"] == *allowed)
            && (kind != "codeBlock" || child["marks"].is_null())
            && is_valid_node(child, refused)
    };
    !refused.contains(&kind)
        && (may_be_empty || !children(node).is_empty())
        && (kind == "text") == node["text"].as_str().is_some_and(|text| !text.is_empty())
        && (!kind.starts_with("task") || node["attrs"]["localId"].is_string())
        && (marks.iter().all(|mark| *mark != "code") || marks.iter().all(|mark| *mark == "code" || *mark == "link"))
        && children(node).iter().all(fits)
}

/// How a document breaks `adf.schema.json`. Nothing when `KANBRIDGE_SPECS` is not set.
pub fn adf_schema_problem(doc: &Value) -> Option<String> {
    static SCHEMA: LazyLock<Option<Validator>> = LazyLock::new(|| {
        let schema = serde_json::from_str(&spec_file("adf.schema.json")?).expect("a JSON schema");
        Some(jsonschema::draft4::new(&schema).expect("a schema that compiles"))
    });
    (!SCHEMA.as_ref()?.is_valid(doc)).then(|| format!("not valid ADF: {:.600}", doc.to_string()))
}
