//! The requests that change something. One that is refused changes nothing.

use serde_json::{Value, json};

use super::adf::is_valid_adf;
use super::api::{Outcome, bad_field, body, not_found, refusal};
use super::reads::{ISSUE_TYPES, parse_queries, project_id};
use super::state::*;
use super::views::user;
use crate::kit::{Reply, Request, utf16_len};

const NOT_ON_SCREEN: &str = "Field cannot be set. It is not on the appropriate screen, or unknown.";

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What `{"id": …}` or `{"key": …}` names.
fn named(value: &Value) -> &str {
    value["id"].as_str().or(value["key"].as_str()).unwrap_or_default()
}

impl State {
    pub(super) fn write(&mut self, request: &Request, path: &[&str]) -> Outcome<Reply> {
        match (request.method.as_str(), path) {
            ("POST", ["jql", "parse"]) => Ok(Reply::json(200, &parse_queries(&body(request)?))),
            ("POST", ["issue"]) => self.create(&body(request)?),
            ("POST", ["issueLink"]) => self.add_link(&body(request)?),
            ("PUT", ["issue", id]) => {
                self.permit("EDIT_ISSUES")?;
                let at = self.visible(id)?;
                if self.locked.contains(&self.issues[at].status) {
                    return Err(refusal(400, "The issue is not editable in its current workflow state."));
                }
                // Jira's document says that it ignores the parameter without this permission. People report a 403.
                let is_quiet = request.param("notifyUsers") == Some("false");
                if is_quiet {
                    self.permit("ADMINISTER_PROJECTS")?;
                }
                self.edit(BRIDGE, at, &body(request)?)?;
                self.mails += usize::from(!is_quiet);
                Ok(Reply::empty(204))
            }
            ("DELETE", ["issue", id]) => {
                let at = self.visible(id)?;
                self.permit("DELETE_ISSUES")?;
                self.delete(BRIDGE, at);
                Ok(Reply::empty(204))
            }
            ("POST", ["issue", id, "transitions"]) => self.transition(self.visible(id)?, &body(request)?),
            ("POST", ["issue", id, "comment"]) => {
                self.permit("ADD_COMMENTS")?;
                Ok(Reply::json(201, &self.comment(BRIDGE, self.visible(id)?, &body(request)?)?))
            }
            ("POST", ["issue", id, "attachments"]) => self.upload(self.visible(id)?, request),
            ("POST", ["field"]) => {
                self.permit("ADMINISTER")?;
                let (body, id) = (body(request)?, format!("customfield_{}", self.id()));
                let kind = body["type"].as_str().and_then(|kind| kind.rsplit(':').next()).unwrap_or_default();
                let field =
                    Field { on_screen: false, ..Field::custom(&id, body["name"].as_str().unwrap_or_default(), kind) };
                self.fields.push(field.clone());
                Ok(Reply::json(201, &field.json()))
            }
            ("POST", ["screens", "addToDefault", id]) => {
                self.fields.iter_mut().find(|field| field.id == *id).ok_or_else(not_found)?.on_screen = true;
                Ok(Reply::json(200, &json!({})))
            }
            _ => Err(refusal(405, "Method not allowed.")),
        }
    }

    fn document(&self, field: &str, doc: &Value) -> Outcome {
        if !is_valid_adf(doc, &self.refused_nodes) {
            return Err(bad_field(field, "INVALID_INPUT"));
        }
        if utf16_len(&doc.to_string()) > self.longest_text {
            return Err(refusal(400, "CONTENT_LIMIT_EXCEEDED"));
        }
        Ok(doc.clone())
    }

    /// A field's new value as Jira will send it.
    fn accepted(&self, id: &str, given: &Value) -> Outcome {
        let field = self.fields.iter().find(|field| field.id == id).ok_or_else(|| bad_field(id, NOT_ON_SCREEN))?;
        let is_line = |text: &str| utf16_len(text) <= 255 && !text.contains('\n');
        let is_label =
            |label: &Value| label.as_str().is_some_and(|it| is_line(it) && !it.contains(' ') && !it.is_empty());
        let rich = id == "description" || field.schema["custom"].as_str().is_some_and(|it| it.ends_with(":textarea"));
        let value = match field.schema["type"].as_str().unwrap_or_default() {
            _ if given.is_null() && id != "summary" => Some(Value::Null),
            _ if rich => Some(self.document(id, given)?),
            "string" => given.as_str().filter(|it| is_line(it) && !it.is_empty()).map(Value::from),
            "date" => given.as_str().filter(|it| it.parse::<jiff::civil::Date>().is_ok()).map(Value::from),
            "number" => given.is_number().then(|| given.clone()),
            "array" => given.as_array().filter(|labels| labels.iter().all(is_label)).map(|_| given.clone()),
            "user" => USERS.into_iter().find(|name| given["accountId"] == account_id(name)).map(user),
            _ => field.choices().into_iter().find(|it| members(given).any(|(key, value)| it[key] == *value)),
        };
        value.ok_or_else(|| bad_field(id, &format!("Specify a valid value for {}.", field.name)))
    }

    pub(super) fn edit(&mut self, user: &str, at: usize, edit: &Value) -> Outcome<()> {
        let mut given: Vec<(String, Value)> =
            members(&edit["fields"]).map(|(id, it)| (id.clone(), it.clone())).collect();
        for (id, steps) in members(&edit["update"]) {
            if id != "labels" || edit["fields"].get(id).is_some() {
                return Err(bad_field(id, "Field does not support this update, or is in both 'fields' and 'update'."));
            }
            let mut labels = items(&self.issues[at].values["labels"]).to_vec();
            for step in items(steps) {
                labels.retain(|label| *label != step["remove"]);
                labels.extend(step.get("add").filter(|label| !labels.contains(label)).cloned());
            }
            given.push((id.clone(), labels.into()));
        }
        let mut changes = Vec::new();
        for (id, value) in given {
            let (before, after) = (self.issues[at].values[&id].clone(), self.accepted(&id, &value)?);
            changes.extend((before != after).then_some((id, before, after)));
        }
        for (id, _, after) in &changes {
            self.issues[at].values[id] = after.clone();
        }
        if !changes.is_empty() {
            self.record(user, at, &changes, &edit["historyMetadata"]);
        }
        Ok(())
    }

    /// A comment that rides along is dropped without a word.
    fn transition(&mut self, at: usize, body: &Value) -> Outcome<Reply> {
        let chosen = self.available(&self.issues[at]).find(|it| body["transition"]["id"] == it.id.to_string().as_str());
        let chosen = chosen.cloned().ok_or_else(|| refusal(400, "Transition id is not valid for this issue."))?;
        if let Some((id, _)) = members(&body["fields"]).find(|(id, _)| chosen.screen.iter().all(|it| it.0 != *id)) {
            return Err(bad_field(id, NOT_ON_SCREEN));
        }
        let is_empty = |id: &str| body["fields"][id].is_null() && self.issues[at].values[id].is_null();
        if let Some((id, _)) = chosen.screen.iter().find(|(id, required)| *required && is_empty(id)) {
            return Err(bad_field(id, "This field is required."));
        }
        self.edit(BRIDGE, at, &json!({ "fields": body["fields"] }))?;
        self.set_status(BRIDGE, at, chosen.to, &body["historyMetadata"]);
        Ok(Reply::empty(204))
    }

    /// Takes the body of `POST /issue/{id}/comment`.
    pub fn comment(&mut self, user: &str, at: usize, comment: &Value) -> Outcome {
        let body = self.document("comment", &comment["body"])?;
        let internal = |it: &Value| it["key"] == "sd.public.comment" && it["value"]["internal"] == true;
        self.add_comment(
            user,
            at,
            body,
            comment["visibility"].clone(),
            !items(&comment["properties"]).iter().any(internal),
        );
        Ok(self.issues[at].comments.last().expect("a comment").json())
    }

    fn upload(&mut self, at: usize, request: &Request) -> Outcome<Reply> {
        if request.header("x-atlassian-token") != Some("no-check") {
            return Err(Reply::text(404, "XSRF check failed"));
        }
        self.permit("CREATE_ATTACHMENTS")?;
        if self.attachments_off {
            return Err(refusal(403, "Attachments are disabled."));
        }
        // Any other part is ignored, and the answer is an empty list.
        let Some((name, part)) = request.part("file").and_then(|part| Some((part.file_name.as_ref()?, part))) else {
            return Ok(Reply::json(200, &json!([])));
        };
        if part.bytes.len() > 10 << 20 {
            return Err(refusal(413, "The attachment exceeds the maximum size."));
        }
        self.attach(BRIDGE, at, name, part.bytes.clone());
        Ok(Reply::json(200, &json!([self.issues[at].files.last().expect("a file").json()])))
    }

    /// An issue starts in its workflow's first status.
    fn create(&mut self, body: &Value) -> Outcome<Reply> {
        self.permit("CREATE_ISSUES")?;
        let fields = &body["fields"];
        let project =
            project_id(named(&fields["project"])).ok_or_else(|| bad_field("project", "Specify a valid project."))?;
        if !ISSUE_TYPES.iter().any(|(id, _, _, level)| *id == named(&fields["issuetype"]) && *level >= 0) {
            return Err(bad_field("issuetype", "Specify a valid issue type."));
        }
        let mut values = json!({ "summary": self.accepted("summary", &fields["summary"])? });
        for (id, value) in members(fields).filter(|(id, _)| !["project", "issuetype"].contains(&id.as_str())) {
            values[id] = self.accepted(id, value)?;
        }
        let id = self.add_issue(BRIDGE, project, self.statuses[0].id, values).to_string();
        let has_backlog = self.features.as_ref().is_some_and(|on| on.contains(&"jsw.agility.backlog"));
        let issue = self.issue(&id);
        issue.in_backlog = has_backlog;
        issue.kind = Some(named(&fields["issuetype"]).into());
        for property in items(&body["properties"]) {
            issue.properties[named(property)] = property["value"].clone();
        }
        Ok(Reply::json(201, &json!({ "id": id, "key": issue.key(), "self": format!("{SITE}/rest/api/3/issue/{id}") })))
    }

    /// It does not count as an update of the issues.
    pub(super) fn move_to_board(&mut self, body: &Value) -> Outcome<Reply> {
        for id in items(&body["issues"]) {
            let at = self.visible(id.as_str().unwrap_or_default())?;
            self.issues[at].in_backlog = false;
        }
        Ok(Reply::empty(204))
    }

    fn add_link(&mut self, body: &Value) -> Outcome<Reply> {
        let kind = self.link_types.iter().copied().find(|kind| body["type"]["name"] == *kind);
        let kind = kind.ok_or_else(|| refusal(404, "No issue link type with this name found."))?;
        let (inward, outward) = (named(&body["inwardIssue"]), named(&body["outwardIssue"]));
        self.visible(inward).and(self.visible(outward))?;
        self.link(BRIDGE, kind, inward, outward);
        Ok(Reply::empty(201))
    }
}
