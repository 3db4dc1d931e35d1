//! `check` and `check --fix`.

use serde_json::{Value, json};

use super::assignees::MARK;
use super::schema::Schema;
use super::wire::Repository;
use super::{AssigneeSource, Project, queries};
use crate::graphql::Call;
use crate::hosted::{HasSchema, column_findings, did_you_mean, distinct_names, missing_columns};
use crate::{ErrorClass, Finding, Level, Needs, Result};

const FIX: &str = "run `kanbridge check --fix`";

fn added(what: &str, outcome: Result<()>) -> Finding {
    match outcome {
        Ok(()) => Finding::new(Level::Fixed, format!("added {what}")),
        Err(error) => Finding::new(Level::Error, format!("cannot add {what}: {error}")),
    }
}

impl Project {
    /// Fails when nothing more can be checked.
    pub(super) async fn add_findings(&self, findings: &mut Vec<Finding>, needs: &Needs, fix: bool) -> Result<()> {
        let mut schema = self.reload_schema().await?;
        let (project, viewer) = (&schema.project, &schema.viewer);
        findings.push(Finding::new(Level::Ok, format!("GitHub: {}, as {viewer}", project.title)));
        if !project.viewer_can_update {
            let message =
                format!("{viewer} cannot change the project; give that account the Write role in its settings");
            findings.push(Finding::new(Level::Error, message));
        }
        if project.closed {
            findings.push(Finding::new(Level::Warning, "the project is closed; reopen it in its settings"));
        }
        if fix {
            findings.extend(self.add_columns(&schema, needs).await);
            findings.extend(self.add_fields_to(&schema).await);
            schema = self.reload_schema().await?;
        }
        let remedy = format!("Add it to the field {}, or {FIX}.", schema.column_field.name);
        findings.extend(column_findings(needs, &schema.columns, "column", &remedy));
        findings
            .extend(distinct_names(&self.field_names).filter_map(|it| schema.writable_field(it).err()).map(Into::into));
        match self.home_repository().await {
            Ok(repository) => self.check_repository(findings, &repository, needs, fix).await?,
            Err(error) if error.class == ErrorClass::Permanent && self.settings.repository.is_none() => {
                findings.push(Finding::new(Level::Warning, error.message));
            }
            Err(error) => return Err(error),
        }
        findings.extend(self.check_webhook().await?);
        Ok(())
    }

    /// Every option is sent back with its id. The schema must be fresh, or an option that it lacks would be deleted.
    async fn add_columns(&self, schema: &Schema, needs: &Needs) -> Option<Finding> {
        let missing = missing_columns(needs, &schema.columns);
        if missing.is_empty() {
            return None;
        }
        let old = schema.column_field.options.iter().map(|option| json!(option));
        let new = missing.iter().map(|name| json!({ "name": name.trim(), "color": "GRAY", "description": "" }));
        let variables = json!({ "field": schema.column_field.id, "options": old.chain(new).collect::<Value>() });
        let outcome = self.client.change(Call::new(queries::SET_OPTIONS, variables)).await;
        Some(added(&format!("the column \"{}\"", missing.join("\", \"")), outcome))
    }

    async fn add_fields_to(&self, schema: &Schema) -> Vec<Finding> {
        let mut findings = Vec::new();
        for name in distinct_names(&self.field_names).filter(|name| schema.project.field(name).is_none()) {
            let call = Call::new(queries::ADD_FIELD, json!({ "project": schema.project.id, "name": name.trim() }));
            findings.push(added(&format!("the text field \"{name}\""), self.client.change(call).await));
        }
        findings
    }

    async fn check_repository(
        &self,
        findings: &mut Vec<Finding>,
        repository: &Repository,
        needs: &Needs,
        fix: bool,
    ) -> Result<()> {
        let home = &repository.name_with_owner;
        findings.push(Finding::new(Level::Ok, format!("drafts and new cards become issues in {home}")));
        let labels = self.fetch_labels(repository).await?;
        let mut missing = Vec::new();
        for name in distinct_names(&needs.assignees) {
            if self.find_assignee(repository, name).await?.is_some() {
                continue;
            }
            if !self.routes_by(AssigneeSource::Label) {
                let message =
                    format!("nobody called {name} can be assigned in {home}; check the login, and assignee_from");
                findings.push(Finding::new(Level::Error, message));
            } else if fix {
                missing.push(name);
            } else {
                let suggestion = did_you_mean(name, labels.iter().map(|label| label.name.as_str()));
                let message = format!("{home} has no label or user \"{name}\". {suggestion}Add the label, or {FIX}.");
                findings.push(Finding::new(Level::Error, message));
            }
        }
        if fix && self.marks() && self.find_label(repository, MARK).await?.is_none() {
            missing.push(MARK);
        }
        for name in missing {
            findings
                .push(added(&format!("the label \"{name}\" to {home}"), self.label(repository, name).await.map(drop)));
        }
        Ok(())
    }

    /// Polling is enough, so only a missing secret is an error. Reading or adding an organisation's webhooks takes a
    /// scope that this token should not have.
    async fn check_webhook(&self) -> Result<Option<Finding>> {
        let Some(name) = &self.settings.webhook_secret_env else { return Ok(None) };
        self.secrets.get(name)?;
        Ok(Some(match &self.webhook_url {
            _ if !self.address.is_of_organisation => {
                Finding::new(Level::Warning, "GitHub sends no webhook for a move in a user's project; polls find those")
            }
            Some(url) => {
                let events = "\"Projects v2 items\" and \"Issues\"";
                Finding::new(
                    Level::Ok,
                    format!("an owner of {} can send {events} to {url}, as JSON", self.address.owner),
                )
            }
            None => Finding::new(Level::Warning, "the webhook has no address without server.public_url"),
        }))
    }
}
