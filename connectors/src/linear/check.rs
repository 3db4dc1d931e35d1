//! `check` and `check --fix`.

use secrecy::ExposeSecret;
use serde_json::json;

use super::client::Call;
use super::schema::{Extent, Schema};
use super::wire::{Team, Webhook};
use super::{AssigneeSource, Linear, WORKING_LABEL, queries};
use crate::hosted::{column_findings, did_you_mean, same_secret};
use crate::{Column, Finding, Level, Needs, Result, fold_name};

const FIX: &str = "run `kanbridge check --fix`";

/// Something that the config needs and a team lacks.
enum Gap<'a> {
    State(&'a str),
    Label(&'a str),
}

impl Linear {
    pub(super) async fn check_board(&self, needs: &Needs, fix: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        let outcome = self.add_findings(&mut findings, needs, fix).await;
        findings.extend(outcome.err().map(Finding::from));
        findings
    }

    async fn add_findings(&self, findings: &mut Vec<Finding>, needs: &Needs, fix: bool) -> Result<()> {
        let mut schema = self.load_schema(Extent::Whole).await?;
        findings.push(Finding::new(Level::Ok, format!("Linear: {}, as {}", schema.title, schema.viewer.name)));
        if fix {
            for team in &schema.teams {
                for (earlier, gap) in (0..).zip(self.gaps(&schema, team, needs)) {
                    findings.push(self.close(&schema, team, gap, earlier).await);
                }
            }
            schema = self.load_schema(Extent::Whole).await?;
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
        self.check_webhooks(findings, &schema, fix).await
    }

    fn gaps<'a>(&self, schema: &Schema, team: &Team, needs: &'a Needs) -> Vec<Gap<'a>> {
        let distinct = |names: &'a [String]| {
            let mut seen = std::collections::HashSet::new();
            names.iter().map(|name| name.trim()).filter(move |name| seen.insert(fold_name(name)))
        };
        let states = distinct(&needs.columns).filter(|name| !has_state(schema, team, name));
        let labels = distinct(&needs.assignees).filter(|name| {
            self.sources.contains(&AssigneeSource::Label)
                && schema.assignee(name, &team.id, &self.sources).is_none()
                && user_name(schema, name).is_none()
        });
        let mark = (self.marks && schema.label(WORKING_LABEL, &team.id).is_none()).then_some(WORKING_LABEL);
        states.map(Gap::State).chain(labels.chain(mark).map(Gap::Label)).collect()
    }

    /// `earlier` counts the gaps closed since `schema` was read, so that new states keep the config's order.
    async fn close(&self, schema: &Schema, team: &Team, gap: Gap<'_>, earlier: u32) -> Finding {
        let (what, outcome) = match gap {
            Gap::Label(name) => (format!("the label \"{name}\""), self.add_label(name, &team.id).await),
            Gap::State(name) => {
                // Never "canceled", even for a failed column: that would unblock other issues and get archived.
                let namesake = schema.states.iter().find(|state| Column::new("", &state.name).is_called(name));
                let kind =
                    if ["done", "完成", "已完成"].contains(&&*fold_name(name)) { "completed" } else { "started" };
                let (name, kind) = namesake.map_or((name, kind), |state| (&state.name, &state.kind));
                let last = schema.states.iter().map(|state| state.position).fold(0.0, f64::max);
                let position = last + 1.0 + f64::from(earlier);
                let input =
                    json!({ "teamId": team.id, "name": name, "type": kind, "color": "#8a8f98", "position": position });
                let outcome = self.client.change(Call::new(queries::ADD_STATE, json!({ "input": input }))).await;
                (format!("the status \"{name}\""), outcome)
            }
        };
        match outcome {
            Ok(()) => Finding::new(Level::Fixed, format!("added {what} to the team {}", team.key)),
            Err(error) => Finding::new(Level::Error, format!("cannot add {what} to the team {}: {error}", team.key)),
        }
    }

    fn check_assignee(&self, schema: &Schema, name: &str) -> Option<Finding> {
        let team = schema.teams.iter().find(|team| schema.assignee(name, &team.id, &self.sources).is_none())?;
        let remedy = match user_name(schema, name) {
            Some(user) if fold_name(user) == fold_name(name) => "assignee_from leaves that user out.".to_owned(),
            Some(user) => format!("Users go by their user name, so write \"{user}\"."),
            None => {
                let near = did_you_mean(name, schema.assignee_names(&self.sources));
                match self.sources.contains(&AssigneeSource::Label) {
                    true => format!("{near}Add a label of that name, or {FIX}."),
                    false => format!("{near}Check the user name, and assignee_from."),
                }
            }
        };
        Some(Finding::new(Level::Error, format!("the team {} has no assignee \"{name}\". {remedy}", team.key)))
    }

    /// Polling is enough, so only a missing secret is an error.
    async fn check_webhooks(&self, findings: &mut Vec<Finding>, schema: &Schema, fix: bool) -> Result<()> {
        let Some(name) = &self.webhook_secret else { return Ok(()) };
        let secret = self.secrets.get(name)?;
        let mut say = |level, message: String| findings.push(Finding::new(level, message));
        let Some(url) = &self.webhook_url else {
            say(Level::Warning, "the webhook cannot be checked or registered without server.public_url".into());
            return Ok(());
        };
        let by_hand = format!("an admin can add {url} for Issues under Settings > API > Webhooks");
        let webhooks: Vec<Webhook> = match self.client.all(Call::new(queries::WEBHOOKS, json!({}))).await {
            Ok(webhooks) => webhooks,
            Err(error) => {
                say(Level::Warning, format!("the webhook cannot be checked ({error}); {by_hand}"));
                return Ok(());
            }
        };
        for team in &schema.teams {
            let covers =
                |it: &&Webhook| it.url.as_ref() == Some(url) && it.team.as_ref().is_none_or(|t| t.id == team.id);
            let webhook = webhooks.iter().find(covers);
            let what = format!("the webhook of the team {}", team.key);
            let mut events = webhook.map(|webhook| webhook.resource_types.clone()).unwrap_or_default();
            let has_issues = events.iter().any(|event| event == "Issue");
            events.extend((!has_issues).then(|| "Issue".to_owned()));
            let fault = match webhook {
                None => "is not registered",
                Some(webhook) if !webhook.enabled => "is switched off, as Linear does after many failed deliveries",
                Some(Webhook { secret: Some(theirs), .. }) if !same_secret(&secret, theirs.as_bytes()) => {
                    "signs with another secret"
                }
                Some(_) if !has_issues => "leaves out issues",
                Some(_) => {
                    say(Level::Ok, format!("{what} goes to {url}"));
                    continue;
                }
            };
            if !fix {
                say(Level::Warning, format!("{what} {fault}; {FIX}"));
                continue;
            }
            let mut input = json!({ "enabled": true, "resourceTypes": events, "secret": secret.expose_secret() });
            let call = match webhook {
                Some(webhook) => Call::new(queries::MEND_WEBHOOK, json!({ "id": webhook.id, "input": input })),
                None => {
                    (input["url"], input["teamId"], input["label"]) = (json!(url), json!(team.id), json!("kanbridge"));
                    Call::new(queries::ADD_WEBHOOK, json!({ "input": input }))
                }
            };
            match self.client.change(call).await {
                Ok(()) => say(Level::Fixed, format!("{what} now goes to {url}")),
                Err(error) => {
                    let error = error.message.replace(secret.expose_secret(), "[secret]");
                    say(Level::Warning, format!("{what} {fault} ({error}); {by_hand}"));
                }
            }
        }
        Ok(())
    }
}

fn has_state(schema: &Schema, team: &Team, name: &str) -> bool {
    let columns = schema.columns.iter().filter(|column| column.is_called(name));
    columns.flat_map(|column| schema.states_in(&column.id)).any(|state| state.team.id == team.id)
}

/// The user name of whoever has this name or email.
fn user_name<'a>(schema: &'a Schema, name: &str) -> Option<&'a str> {
    let name = fold_name(name);
    let mut users = schema.users.iter();
    let user = users.find(|user| [&user.display_name, &user.name, &user.email].iter().any(|it| fold_name(it) == name));
    user.map(|user| user.display_name.as_str())
}
