//! The requests that change nothing.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::api::{Outcome, not_found, refusal};
use super::jql::Query;
use super::state::*;
use super::views::{project, user};
use crate::kit::Request;

/// Each with its id, its name in English and in Chinese, and its level.
pub(super) const ISSUE_TYPES: [(&str, &str, &str, i32); 4] = [
    ("10003", "Sub-task", "子任务", -1),
    ("10000", "Epic", "长篇故事", 1),
    ("10004", "Bug", "缺陷", 0),
    ("10002", "Task", "任务", 0),
];

/// The values of a parameter that is repeated or holds commas.
fn listed<'a>(request: &'a Request, name: &str) -> Vec<&'a str> {
    request.query.iter().filter(|(key, _)| key == name).flat_map(|(_, value)| value.split(',')).collect()
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn page(request: &Request, member: &str, all: Vec<Value>) -> Value {
    let number = |name, default| request.param(name).map_or(default, |it| it.parse().expect("a number"));
    let (start, most, total): (usize, usize, _) = (number("startAt", 0), number("maxResults", 50).min(100), all.len());
    let items = Vec::from_iter(all.into_iter().skip(start).take(most));
    json!({ "startAt": start, "maxResults": most, "total": total, "isLast": start + most >= total, member: items })
}

pub(super) fn project_id(id_or_key: &str) -> Option<u64> {
    PROJECTS.iter().find(|(id, key, _)| id.to_string() == id_or_key || *key == id_or_key).map(|it| it.0)
}

impl State {
    pub(super) fn configuration(&self) -> Value {
        let column = |(name, statuses): &(String, Vec<u64>)| json!({ "name": name, "statuses": Vec::from_iter(statuses.iter().map(|id| json!({ "id": id.to_string() }))) });
        let mut board = json!({
            "id": 12, "name": "Content", "type": if self.scrum { "scrum" } else { "kanban" }, "filter": { "id": "10020" },
            "columnConfig": { "columns": Vec::from_iter(self.columns.iter().map(column)), "constraintType": "none" },
        });
        if self.features.is_some() {
            board["type"] = "simple".into();
        } else if !self.scrum {
            board["subQuery"] = json!({ "query": "fixVersion in unreleasedVersions() OR fixVersion is EMPTY" });
        }
        board
    }

    pub(super) fn board_features(&self) -> Outcome {
        let on = self.features.as_ref().ok_or_else(|| refusal(400, "The board is not team-managed."))?;
        let feature =
            |name| json!({ "feature": name, "state": if on.contains(&name) { "ENABLED" } else { "DISABLED" } });
        Ok(json!({ "features": (["jsw.agility.backlog", "jsw.agility.sprints"].map(feature)) }))
    }

    /// One issue to a page.
    pub(super) fn backlog(&self, request: &Request) -> Outcome {
        let mut found =
            Query::parse(request.param("jql").unwrap_or_default()).map_err(|it| refusal(400, &it))?.run(self);
        found.retain(|issue| issue.in_backlog);
        let at = request.param("nextPageToken").map_or(0, |token| token.parse().expect("a token"));
        let issues = Vec::from_iter(found.get(at).map(|issue| self.issue_json(issue, &[], &[])));
        Ok(json!({ "issues": issues, "nextPageToken": (at + 1 < found.len()).then(|| (at + 1).to_string()) }))
    }

    fn issue_types(&self) -> [Value; 4] {
        ISSUE_TYPES.map(|(id, english, chinese, level)| {
            let name = if self.translated { chinese } else { english };
            json!({ "id": id, "name": name, "untranslatedName": english, "subtask": level < 0, "hierarchyLevel": level })
        })
    }

    /// There is no total and no offset, and without `fields` there are only ids.
    pub(super) fn search(&self, body: &Value) -> Outcome {
        let jql = body["jql"].as_str().unwrap_or_default();
        let mut found = Query::parse(jql).map_err(|error| refusal(400, &error))?.run(self);
        found.retain(|_| self.permit("BROWSE_PROJECTS").is_ok());
        let start = match body["nextPageToken"].as_str() {
            Some(token) => token.strip_suffix(&hex::encode(jql)).and_then(|start| start.parse().ok()),
            None => Some(0),
        };
        let start: usize = start.ok_or_else(|| refusal(400, "The provided next page token is invalid or expired."))?;
        let most = self.page_size.min(body["maxResults"].as_u64().unwrap_or(50) as usize);
        let json = |issue: &&Issue| {
            let mut json = self.issue_json(issue, &texts(&body["fields"]), &[]);
            for key in texts(&body["properties"]).into_iter().filter(|key| !issue.properties[key].is_null()) {
                json["properties"][key] = issue.properties[key].clone();
            }
            json
        };
        let is_last = start + most >= found.len();
        let mut answer =
            json!({ "issues": Vec::from_iter(found.iter().skip(start).take(most).map(json)), "isLast": is_last });
        if !is_last {
            answer["nextPageToken"] = format!("{}{}", start + most, hex::encode(jql)).into();
        }
        Ok(answer)
    }

    /// Jira does not tell what is hidden from what is missing.
    pub(super) fn visible(&self, id_or_key: &str) -> Outcome<usize> {
        self.find(id_or_key).filter(|_| self.permit("BROWSE_PROJECTS").is_ok()).ok_or_else(not_found)
    }

    pub(super) fn read(&self, request: &Request, path: &[&str]) -> Outcome {
        let statuses = || Vec::from_iter(self.statuses.iter().map(|status| self.status_json(status.id)));
        let known_project = |key| {
            let visible = project_id(key).filter(|_| self.permit("BROWSE_PROJECTS").is_ok());
            visible.ok_or_else(|| refusal(404, &format!("No project could be found with key '{key}'.")))
        };
        Ok(match path {
            ["myself"] => user(BRIDGE),
            ["status"] => statuses().into(),
            ["field"] => self.fields.iter().filter(|field| field.on_screen).map(Field::json).collect(),
            ["filter", "10020"] => json!({ "id": "10020", "name": "Filter for Content", "jql": self.filter }),
            ["project", key] => project(known_project(key)?),
            ["project", key, "statuses"] => {
                known_project(key)?;
                let kind = |it: Value| json!({ "id": it["id"], "name": it["name"], "subtask": it["subtask"], "statuses": statuses() });
                json!(self.issue_types().map(kind))
            }
            ["issue", "createmeta", key, "issuetypes"] => {
                known_project(key)?;
                page(request, "issueTypes", self.issue_types().into())
            }
            ["label"] => {
                let labels: BTreeSet<_> = self.issues.iter().flat_map(Issue::labels).collect();
                page(request, "values", labels.into_iter().map(Value::from).collect())
            }
            ["attachment", "meta"] => json!({ "enabled": !self.attachments_off, "uploadLimit": 10 << 20 }),
            ["mypermissions"] => {
                let held = |key: &str| json!({ "key": key, "name": key, "havePermission": self.permit(key).is_ok() });
                let asked = listed(request, "permissions").into_iter();
                json!({ "permissions": Map::from_iter(asked.map(|key| (key.to_owned(), held(key)))) })
            }
            ["user", "assignable", "search"] => {
                self.visible(request.param("issueId").ok_or_else(|| refusal(400, "No project or issue was given."))?)?;
                let start = request.param("query").map(str::to_lowercase);
                let fits = |name: &&str| {
                    start
                        .as_ref()
                        .is_some_and(|start| format!("{}@example.com", name.to_lowercase()).starts_with(start))
                        || request.param("accountId") == Some(&account_id(name))
                };
                USERS.into_iter().filter(fits).map(user).collect()
            }
            ["issue", id, part @ ..] => {
                let (issue, expand) = (&self.issues[self.visible(id)?], listed(request, "expand"));
                match part {
                    [] => self.issue_json(issue, &listed(request, "fields"), &expand),
                    ["changelog"] => page(request, "values", issue.history.clone()),
                    ["comment"] => page(request, "comments", issue.comments.iter().map(Comment::json).collect()),
                    ["transitions"] => {
                        json!({ "transitions": self.transitions_json(issue, expand.contains(&"transitions.fields")) })
                    }
                    _ => return Err(refusal(404, "Not found.")),
                }
            }
            _ => return Err(refusal(404, "Not found.")),
        })
    }
}

pub(super) fn parse_queries(body: &Value) -> Value {
    let parsed = |query: &str| json!({ "query": query, "errors": Vec::from_iter(Query::parse(query).err()) });
    json!({ "queries": Vec::from_iter(texts(&body["queries"]).into_iter().map(parsed)) })
}
