//! `check` and `check --fix`.

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::schema::Schema;
use super::wire::{Team, Webhook};
use super::{AssigneeSource, Linear, WORKING_LABEL, queries};
use crate::graphql::{Call, GraphQl};
use crate::hosted::{HasSchema, column_findings, did_you_mean, distinct_names, same_secret};
use crate::{Column, Finding, Level, Needs, Result, fold_name};

const FIX: &str = "run `kanbridge check --fix`";
const ISSUE_EVENTS: &str = "Issue";

impl Linear {
    /// Fails when nothing more can be checked.
    pub(super) async fn add_findings(&self, findings: &mut Vec<Finding>, needs: &Needs, fix: bool) -> Result<()> {
        let mut schema = self.reload_schema().await?;
        findings.push(Finding::new(Level::Ok, format!("Linear: {}, as {}", schema.title, schema.viewer.name)));
        if fix {
            for team in &schema.teams {
                findings.extend(self.add_missing(&schema, team, needs).await);
            }
            schema = self.reload_schema().await?;
        }
        let remedy = format!("Add it under the team's issue statuses, or {FIX}.");
        findings.extend(column_findings(needs, &schema.columns, "status", &remedy));
        for team in &schema.teams {
            for name in &needs.columns {
                if schema.columns.iter().any(|column| column.is_called(name)) && !has_state(&schema, team, name) {
                    let message = format!("the team {} has no status \"{name}\" for its issues. {remedy}", team.key);
                    findings.push(Finding::new(Level::Warning, message));
                }
            }
        }
        findings.extend(needs.assignees.iter().filter_map(|name| self.check_assignee(&schema, name)));
        findings.extend(self.check_webhooks(&schema, fix).await?);
        Ok(())
    }

    /// Adds the states and labels that the config needs and the team lacks.
    async fn add_missing(&self, schema: &Schema, team: &Team, needs: &Needs) -> Vec<Finding> {
        let report = |what: String, outcome: Result<()>| match outcome {
            Ok(()) => Finding::new(Level::Fixed, format!("added {what} to the team {}", team.key)),
            Err(error) => Finding::new(Level::Error, format!("cannot add {what} to the team {}: {error}", team.key)),
        };
        let mut findings = Vec::new();
        // New states go last, in the order of the config.
        let mut position = schema.states.iter().map(|state| state.position).fold(0.0, f64::max);
        for (name, kind) in missing_states(schema, team, needs) {
            position += 1.0;
            let input =
                json!({ "teamId": team.id, "name": name, "type": kind, "color": "#8a8f98", "position": position });
            let outcome = self.client.change(Call::new(queries::ADD_STATE, json!({ "input": input }))).await;
            findings.push(report(format!("the status \"{name}\""), outcome));
        }
        for name in self.missing_labels(schema, team, needs) {
            findings.push(report(format!("the label \"{name}\""), self.add_label(name, &team.id).await));
        }
        findings
    }

    fn missing_labels<'a>(&self, schema: &Schema, team: &Team, needs: &'a Needs) -> Vec<&'a str> {
        let mut labels = Vec::new();
        if self.sources.contains(&AssigneeSource::Label) {
            labels.extend(distinct_names(&needs.assignees).map(str::trim).filter(|name| {
                schema.assignee(name, &team.id, &self.sources).is_none() && user_name(schema, name).is_none()
            }));
        }
        if self.marks && schema.label(WORKING_LABEL, &team.id).is_none() {
            labels.push(WORKING_LABEL);
        }
        labels
    }

    fn check_assignee(&self, schema: &Schema, name: &str) -> Option<Finding> {
        let team = schema.teams.iter().find(|team| schema.assignee(name, &team.id, &self.sources).is_none())?;
        let remedy = match user_name(schema, name) {
            Some(user) if fold_name(user) == fold_name(name) => "assignee_from leaves that user out.".to_owned(),
            Some(user) => format!("Users go by their user name, so write \"{user}\"."),
            None => {
                let suggestion = did_you_mean(name, schema.assignee_names(&self.sources));
                if self.sources.contains(&AssigneeSource::Label) {
                    format!("{suggestion}Add a label of that name, or {FIX}.")
                } else {
                    format!("{suggestion}Check the user name, and assignee_from.")
                }
            }
        };
        Some(Finding::new(Level::Error, format!("the team {} has no assignee \"{name}\". {remedy}", team.key)))
    }

    /// Polling is enough, so only a missing secret is an error.
    async fn check_webhooks(&self, schema: &Schema, fix: bool) -> Result<Vec<Finding>> {
        let warning = |message: String| Finding::new(Level::Warning, message);
        let Some(name) = &self.webhook_secret else { return Ok(Vec::new()) };
        let secret = self.secrets.get(name)?;
        let Some(url) = &self.webhook_url else {
            return Ok(vec![warning("the webhook cannot be checked or registered without server.public_url".into())]);
        };
        let by_hand = format!("an admin can add {url} for Issues under Settings > API > Webhooks");
        let webhooks: Vec<Webhook> = match self.client.all(Call::new(queries::WEBHOOKS, json!({}))).await {
            Ok(webhooks) => webhooks,
            Err(error) => return Ok(vec![warning(format!("the webhook cannot be checked ({error}); {by_hand}"))]),
        };
        let mut findings = Vec::new();
        for team in &schema.teams {
            let webhook = webhooks.iter().find(|webhook| {
                webhook.url.as_ref() == Some(url) && webhook.team.as_ref().is_none_or(|owner| owner.id == team.id)
            });
            let what = format!("the webhook of the team {}", team.key);
            findings.push(match webhook_problem(webhook, &secret) {
                None => Finding::new(Level::Ok, format!("{what} goes to {url}")),
                Some(problem) if !fix => warning(format!("{what} {problem}; {FIX}")),
                Some(problem) => match self.register_webhook(webhook, team, url, &secret).await {
                    Ok(()) => Finding::new(Level::Fixed, format!("{what} now goes to {url}")),
                    Err(error) => {
                        let error = error.message.replace(secret.expose_secret(), "[secret]");
                        warning(format!("{what} {problem} ({error}); {by_hand}"))
                    }
                },
            });
        }
        Ok(findings)
    }

    /// Adds the team's webhook, or corrects the existing one.
    async fn register_webhook(
        &self,
        existing: Option<&Webhook>,
        team: &Team,
        url: &str,
        secret: &SecretString,
    ) -> Result<()> {
        let mut events = existing.map(|webhook| webhook.resource_types.clone()).unwrap_or_default();
        if !events.iter().any(|event| event == ISSUE_EVENTS) {
            events.push(ISSUE_EVENTS.to_owned());
        }
        let mut input = json!({ "enabled": true, "resourceTypes": events, "secret": secret.expose_secret() });
        if let Some(webhook) = existing {
            let call = Call::new(queries::UPDATE_WEBHOOK, json!({ "id": webhook.id, "input": input }));
            return self.client.change(call).await;
        }
        input["url"] = json!(url);
        input["teamId"] = json!(team.id);
        input["label"] = json!("kanbridge");
        self.client.change(Call::new(queries::ADD_WEBHOOK, json!({ "input": input }))).await
    }
}

fn webhook_problem(webhook: Option<&Webhook>, secret: &SecretString) -> Option<&'static str> {
    let Some(webhook) = webhook else { return Some("is not registered") };
    if !webhook.enabled {
        Some("is switched off, as Linear does after many failed deliveries")
    } else if webhook.secret.as_ref().is_some_and(|theirs| !same_secret(secret, theirs.as_bytes())) {
        Some("signs with another secret")
    } else if !webhook.resource_types.iter().any(|event| event == ISSUE_EVENTS) {
        Some("leaves out issues")
    } else {
        None
    }
}

/// The name and type of each state to add. Another team's state of the same name serves as the model.
fn missing_states<'a>(schema: &'a Schema, team: &Team, needs: &'a Needs) -> Vec<(&'a str, &'a str)> {
    let mut missing = Vec::new();
    for name in distinct_names(&needs.columns).map(str::trim).filter(|name| !has_state(schema, team, name)) {
        // The type is never "canceled", even for the failed column: such issues unblock others and get archived.
        missing.push(match schema.states.iter().find(|state| Column::new("", &state.name).is_called(name)) {
            Some(model) => (model.name.as_str(), model.kind.as_str()),
            None if ["done", "完成", "已完成"].contains(&&*fold_name(name)) => (name, "completed"),
            None => (name, "started"),
        });
    }
    missing
}

fn has_state(schema: &Schema, team: &Team, name: &str) -> bool {
    let columns = schema.columns.iter().filter(|column| column.is_called(name));
    columns.flat_map(|column| schema.states_in(&column.id)).any(|state| state.team.id == team.id)
}

/// The user name of whoever has this name or email.
fn user_name<'a>(schema: &'a Schema, name: &str) -> Option<&'a str> {
    let name = fold_name(name);
    let user = schema
        .users
        .iter()
        .find(|user| [&user.display_name, &user.name, &user.email].iter().any(|text| fold_name(text) == name));
    user.map(|user| user.display_name.as_str())
}
