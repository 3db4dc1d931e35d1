//! What `check` tests, and what `--fix` adds.

use serde_json::json;

use super::schema::Schema;
use super::{AssigneeKind, Trello, WORKING_LABEL, wire};
use crate::hosted::{HasSchema, column_findings, did_you_mean, distinct_names, missing_columns};
use crate::http::Method;
use crate::{Finding, Level, Needs, Result};

const FIX: &str = "`kanbridge check --fix`";

impl Trello {
    /// Fails when nothing more can be checked.
    pub(super) async fn add_findings(&self, findings: &mut Vec<Finding>, needs: &Needs, fix: bool) -> Result<()> {
        let mut schema = self.reload_schema().await?;
        findings.extend(self.check_access(&schema).await?);
        if fix {
            findings.extend(self.add_missing(&schema, needs).await);
            schema = self.reload_schema().await?;
        }
        findings.extend(column_findings(needs, &schema.columns, "list", &format!("Add it, or run {FIX}")));
        for name in self.missing_assignees(&schema, needs) {
            findings.push(self.missing_assignee_finding(&schema, name));
        }
        findings.extend(self.our_fields().filter_map(|name| check_field(&schema, name)));
        findings.extend(self.check_webhook(&schema, fix).await?);
        Ok(())
    }

    async fn check_access(&self, schema: &Schema) -> Result<Vec<Finding>> {
        let board = &schema.board.name;
        let me = schema.me.username.as_ref().unwrap_or(&schema.me.id);
        let mut findings = Vec::new();
        if schema.members.iter().any(|member| member.id == schema.me.id) {
            findings.push(Finding::new(Level::Ok, format!("signed in to \"{board}\" as @{me}")));
        } else {
            findings.push(Finding::new(Level::Error, format!("@{me} is no member of \"{board}\"; invite it (Share)")));
        }
        let token: wire::Token = self.client.get(self.client.token_request(None)?).await?;
        let on_boards =
            || token.permissions.iter().filter(|permission| permission.model_type.eq_ignore_ascii_case("board"));
        if on_boards().next().is_some() && !on_boards().any(|permission| permission.write) {
            findings.push(Finding::new(Level::Error, "the token can only read; make one with scope=read,write"));
        }
        if let Some(end) = token.date_expires {
            let message = format!("the token expires on {}; make one with expiration=never", end.strftime("%Y-%m-%d"));
            findings.push(Finding::new(Level::Warning, message));
        }
        Ok(findings)
    }

    fn missing_assignees<'a>(&self, schema: &Schema, needs: &'a Needs) -> Vec<&'a str> {
        distinct_names(&needs.assignees).filter(|name| self.assignees_called(schema, name).is_empty()).collect()
    }

    fn missing_assignee_finding(&self, schema: &Schema, name: &str) -> Finding {
        let names = self.assignee_names(&schema.members, &schema.labels);
        let hint = did_you_mean(name, names.iter().map(String::as_str));
        let (what, remedy) = match (self.assigns_by(AssigneeKind::Member), self.assigns_by(AssigneeKind::Label)) {
            (true, true) => ("member or label", format!("Invite the member, or run {FIX} to add a label")),
            (false, _) => ("label", format!("Add it, or run {FIX}")),
            (_, false) => ("member", "Invite them to the board".to_owned()),
        };
        Finding::new(Level::Error, format!("no {what} is called \"{name}\". {hint}{remedy}"))
    }

    async fn add_missing(&self, schema: &Schema, needs: &Needs) -> Vec<Finding> {
        let report = |noun: &str, name: &str, outcome: Result<()>| match outcome {
            Ok(()) => Finding::new(Level::Fixed, format!("added the {noun} \"{name}\"")),
            Err(error) => Finding::new(Level::Error, format!("the {noun} \"{name}\" cannot be added: {error}")),
        };
        let create = |what, body| self.client.execute(self.client.change(Method::POST, [what]).json(&body));
        let board = &schema.board.id;
        let mut findings = Vec::new();
        for name in missing_columns(needs, &schema.columns) {
            let body = json!({ "name": name, "idBoard": board, "pos": "bottom" });
            findings.push(report("list", name, create("lists", body).await));
        }
        if self.assigns_by(AssigneeKind::Label) {
            for name in self.missing_assignees(schema, needs) {
                findings.push(report("label", name, self.make_label(schema, name, "blue").await));
            }
        }
        if self.marks && schema.working_labels().next().is_none() {
            findings.push(report("label", WORKING_LABEL, self.make_label(schema, WORKING_LABEL, "yellow").await));
        }
        let missing: Vec<_> = self.our_fields().filter(|name| schema.field(name).is_none()).collect();
        for name in missing {
            let body = json!({ "idModel": board, "modelType": "board", "name": name, "type": "text", "pos": "bottom" });
            findings.push(report("custom field", name, create("customFields", body).await));
        }
        findings
    }

    /// Polling is correct without a webhook, so a problem with one is only a warning.
    async fn check_webhook(&self, schema: &Schema, fix: bool) -> Result<Option<Finding>> {
        let warning = |message: String| Ok(Some(Finding::new(Level::Warning, message)));
        let Some(secret) = &self.webhook_secret else { return Ok(None) };
        if let Err(error) = self.secrets.get(secret) {
            return warning(format!("webhooks are off: {error}"));
        }
        let Some(url) = self.callback() else {
            return warning("webhooks are off: Trello's need `webhooks` and `public_url` under [server]".into());
        };
        match self.find_webhook(schema, url).await? {
            Some(hook) if hook.active && hook.consecutive_failures > 0 => {
                warning(format!("the last {} deliveries to {url} failed", hook.consecutive_failures))
            }
            Some(hook) if hook.active => Ok(Some(Finding::new(Level::Ok, format!("webhook: {url}")))),
            _ if !fix => warning(format!("no webhook is active for {url}; with `kanbridge run` going, run {FIX}")),
            disabled => match self.register(schema, url, disabled.as_ref()).await {
                Ok(()) => Ok(Some(Finding::new(Level::Fixed, format!("registered the webhook {url}")))),
                Err(error) => warning(format!(
                    "the webhook cannot be registered: {error}. Trello must reach {url}, so start `kanbridge run` first"
                )),
            },
        }
    }
}

fn check_field(schema: &Schema, name: &str) -> Option<Finding> {
    let message = match schema.field(name) {
        Some(field) if field.is_text() => return None,
        Some(field) => format!("the custom field \"{name}\" is of type {}; name a text field", field.kind),
        None => format!("no custom field is called \"{name}\"; run {FIX}. Custom fields need a paid Trello plan"),
    };
    Some(Finding::new(Level::Error, message))
}
