//! Answers a query from the graph: fields, fragments, connections and pages.

use serde_json::{Value, json};

use super::api::{Failure, Outcome};
use super::state::{BRIDGE, State, text};
use crate::kit::graphql::Field;

pub struct Answering<'a> {
    pub state: &'a State,
    pub errors: &'a mut Vec<Value>,
}

fn implements(kind: &str, condition: &str) -> bool {
    match condition {
        "Comment" => matches!(kind, "Issue" | "IssueComment" | "PullRequestReview" | "PullRequestReviewComment"),
        "ProjectV2Owner" => matches!(kind, "Organization" | "User"),
        "ProjectV2FieldCommon" => matches!(kind, "ProjectV2Field" | "ProjectV2SingleSelectField"),
        "ProjectV2ItemFieldValueCommon" => kind.starts_with("ProjectV2ItemField"),
        _ => kind == condition,
    }
}

impl Answering<'_> {
    pub fn field(&mut self, parent: &Value, field: &Field) -> Value {
        let outcome = self.state.resolve(parent, field);
        self.outcome(outcome, field)
    }

    pub fn outcome(&mut self, outcome: Outcome, field: &Field) -> Value {
        match outcome {
            Ok(value) => self.select(&value, field),
            Err(Failure { kind, message }) => {
                self.errors.push(json!({ "type": kind, "path": [field.alias], "message": message }));
                Value::Null
            }
        }
    }

    fn select(&mut self, value: &Value, field: &Field) -> Value {
        match value {
            _ if field.fields.is_empty() => value.clone(),
            Value::Array(items) => items.iter().map(|item| self.select(item, field)).collect(),
            // A node is passed around as its id.
            Value::String(id) => match self.state.visible(id) {
                Ok(node) => self.select(node, field),
                Err(failure) => self.outcome(Err(failure), field),
            },
            Value::Object(_) => {
                let kind = text(&value["__typename"]);
                let applies =
                    |field: &&Field| field.conditions.iter().all(|it| kind.is_empty() || implements(kind, it));
                field.fields.iter().filter(applies).map(|field| (&field.alias, self.field(value, field))).collect()
            }
            _ => Value::Null,
        }
    }
}

impl State {
    pub(super) fn visible(&self, id: &str) -> Outcome<&Value> {
        let node = self.get(id).filter(|node| !self.shut_out || node.get("login").is_some());
        node.ok_or_else(|| Failure::not_found(id))
    }

    fn resolve(&self, parent: &Value, field: &Field) -> Outcome {
        let given = &field.arguments;
        let kind = text(&parent["__typename"]);
        Ok(match (kind, field.name.as_str()) {
            ("Query", "viewer") => json!(self.account(BRIDGE)),
            ("Query", "node") => given["id"].clone(),
            ("Query", "nodes") => {
                assert!(given["ids"].as_array().is_some_and(|ids| ids.len() <= 100), "more than 100 ids");
                given["ids"].clone()
            }
            ("Query", "repository") => {
                let name = format!("{}/{}", text(&given["owner"]), text(&given["name"]));
                json!(self.find("Repository", "nameWithOwner", name.to_lowercase()).unwrap_or(name))
            }
            ("Repository", "viewerPermission") => json!(self.role(BRIDGE).to_uppercase()),
            (_, "viewerDidAuthor") => json!(self.linked(parent, "author")["login"] == BRIDGE),
            (_, "comments") if given["orderBy"].is_object() => {
                assert_eq!(given["orderBy"], json!({ "field": "UPDATED_AT", "direction": "DESC" }));
                let mut comments = self.listed(parent, "comments");
                comments.sort_by_key(|comment| text(&comment["updatedAt"]));
                comments.reverse();
                page(comments, field)
            }
            (_, name) => {
                match self.resolve_for_pulls(parent, field).or_else(|| self.resolve_for_project(parent, field)) {
                    Some(outcome) => outcome?,
                    None if parent.get(format!("{name}Ids")).is_some() => page(self.listed(parent, name), field),
                    None if parent.get(format!("{name}Id")).is_some() => self.linked(parent, name)["id"].clone(),
                    None => parent.get(name).unwrap_or_else(|| panic!("{kind}.{name} is not modelled")).clone(),
                }
            }
        })
    }
}

/// One page of a connection. A cursor is the id of a node.
pub fn page(mut rows: Vec<&Value>, field: &Field) -> Value {
    let given = &field.arguments;
    let total = rows.len();
    let size = given["first"].as_u64().or(given["last"].as_u64()).filter(|size| *size <= 100);
    let size = size.unwrap_or_else(|| panic!("{} needs `first` or `last` of at most 100", field.name)) as usize;
    if let Some(after) = given["after"].as_str() {
        rows.drain(..=rows.iter().position(|row| row["id"] == after).expect("a valid cursor"));
    }
    let over = rows.len().saturating_sub(size);
    let backwards = !given["last"].is_null();
    let rows = if backwards { &rows[over..] } else { &rows[..rows.len() - over] };
    let ids: Vec<_> = rows.iter().map(|row| &row["id"]).collect();
    let info = json!({
        "hasNextPage": over > 0 && !backwards, "hasPreviousPage": over > 0 && backwards,
        "startCursor": ids.first(), "endCursor": ids.last(),
    });
    json!({ "totalCount": total, "nodes": ids, "pageInfo": info })
}
