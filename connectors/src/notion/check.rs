//! `check` and `check --fix`.

use serde_json::{Value, json};

use super::Notion;
use super::client::{Capability, change, get};
use super::schema::{ASSIGNEE, LOG_LINK, MAPPED, OUTPUT, PROGRESS, PROGRESS_NAME, Schema, called};
use super::update::{is_user_called, no_assignee_field};
use super::url::Id;
use super::wire::{Property, Type};
use crate::hosted::{HasSchema, column_findings, distinct_names, missing_columns};
use crate::http::{Method, StatusCode};
use crate::{ErrorClass, Finding, Level, Needs, Output, Result, fold_name};

/// Names no page, so that a request about it can only be refused.
const NO_PAGE: &str = "00000000-0000-4000-8000-000000000000";

impl Notion {
    pub(super) async fn check_board(&self, needs: &Needs, fix: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Err(error) = self.add_findings(&mut findings, needs, fix).await {
            findings.push(error.into());
        }
        findings.extend(self.webhook_finding().await);
        findings
    }

    /// Fails when nothing more can be checked.
    async fn add_findings(&self, findings: &mut Vec<Finding>, needs: &Needs, fix: bool) -> Result<()> {
        let source = &self.origin().await?.source;
        if fix {
            self.add_properties(source, findings).await?;
        }
        let mut schema = self.reload_schema().await?;
        findings.push(Finding::new(Level::Ok, format!("connected to \"{}\" as {}", schema.title, schema.me.name())));
        if fix {
            self.add_options(source, &schema.column, missing_columns(needs, &schema.columns), findings).await?;
            if let Some(property) = schema.assignee.as_ref().filter(|property| property.kind != Type::People) {
                self.add_options(source, property, missing_options(needs, property), findings).await?;
            }
            schema = self.reload_schema().await?;
        }
        let remedy = format!("Add it to the property \"{}\", or run `kanbridge check --fix`", schema.column.name);
        findings.extend(column_findings(needs, &schema.columns, "column", &remedy));
        for message in self.assignee_errors(needs, &schema).await? {
            findings.push(Finding::new(Level::Error, message));
        }
        if schema.progress.is_none() && self.settings.progress_field.is_none() {
            let message = format!(
                "without a Text property \"{PROGRESS_NAME}\", the working mark is a comment, and a move that Notion does \
                 not confirm may hold its card. `kanbridge check --fix` adds it"
            );
            findings.push(Finding::new(Level::Warning, message));
        }
        self.check_capabilities(&schema, findings).await
    }

    async fn assignee_errors(&self, needs: &Needs, schema: &Schema) -> Result<Vec<String>> {
        if needs.assignees.is_empty() {
            return Ok(Vec::new());
        }
        let Some(property) = &schema.assignee else { return Ok(vec![no_assignee_field().message]) };
        let field = &property.name;
        if property.kind != Type::People {
            let error = |name| format!("\"{field}\" has no option \"{name}\". Add it, or run `kanbridge check --fix`");
            return Ok(missing_options(needs, property).into_iter().map(error).collect());
        }
        let members = self.members().await?;
        let missing = needs.assignees.iter().filter(|name| !members.iter().any(|user| is_user_called(user, name)));
        let error = |name| {
            format!(
                "no member of the workspace is called \"{name}\". Agents need no seat if assignee_field is a Select"
            )
        };
        Ok(missing.map(error).collect())
    }

    /// No call lists a connection's capabilities, so each is tried on a page that does not exist: only a missing
    /// capability gives a 403.
    async fn check_capabilities(&self, schema: &Schema, findings: &mut Vec<Finding>) -> Result<()> {
        let adds_blocks = self.outputs.iter().any(|output| matches!(output, Output::Body | Output::File));
        let update = change(Method::PATCH, &format!("pages/{NO_PAGE}")).json(&json!({ "properties": {} }));
        let insert = change(Method::PATCH, &format!("blocks/{NO_PAGE}/children")).json(&json!({ "children": [] }));
        let comment = json!({ "parent": { "page_id": NO_PAGE }, "rich_text": [] });
        let probes = [
            (Capability::UpdateContent, Level::Error, update),
            (Capability::InsertContent, if adds_blocks { Level::Error } else { Level::Warning }, insert),
            (Capability::ReadComments, Level::Error, get("comments").query("block_id", NO_PAGE)),
            (Capability::InsertComments, Level::Error, change(Method::POST, "comments").json(&comment)),
            (Capability::ReadUsers, Level::Warning, get(&format!("users/{}", schema.me.id))),
        ];
        for (capability, level, request) in probes {
            match self.client.exchange(request.tolerate(StatusCode::FORBIDDEN)).await {
                Ok(answer) if answer.status == StatusCode::FORBIDDEN => {
                    findings.push(Finding::new(level, capability.missing()));
                }
                Err(error) if error.class != ErrorClass::Permanent => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn add_properties(&self, id: &Id, findings: &mut Vec<Finding>) -> Result<()> {
        let settings = &self.settings;
        let wanted = [
            (ASSIGNEE, settings.assignee_field.as_deref()),
            (OUTPUT, settings.output_field.as_deref()),
            (LOG_LINK, settings.log_link_field.as_deref()),
            (PROGRESS, settings.progress_field.as_deref().or(Some(PROGRESS_NAME))),
        ];
        let source = self.data_source(id).await?;
        for (role, name) in wanted.into_iter().chain(settings.mapped_fields.iter().map(|name| (MAPPED, Some(&**name))))
        {
            // Sending a property that exists would change its type.
            let name = name.filter(|name| !name.is_empty() && called(&source, name).is_none());
            let name = name.filter(|name| !source.properties.values().any(|property| property.id == *name));
            let (Some(name), Some(kind)) = (name, role.types.first()) else { continue };
            self.change_schema(id, json!({ name: { kind.key(): {} } })).await?;
            findings.push(Finding::new(Level::Fixed, format!("added the {} property \"{name}\"", kind.names().1)));
        }
        Ok(())
    }

    async fn add_options(
        &self,
        id: &Id,
        property: &Property,
        names: Vec<&str>,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let (refused, names): (Vec<_>, Vec<_>) = names.into_iter().map(str::trim).partition(|name| name.contains(','));
        let refused = refused.iter().map(|name| format!("Notion allows no comma in an option, as in \"{name}\""));
        findings.extend(refused.map(|message| Finding::new(Level::Error, message)));
        if names.is_empty() {
            return Ok(());
        }
        // An option that is left out is deleted.
        let kept = property.choices.options.iter().map(|option| json!({ "id": option.id }));
        // A request names a group in English, whatever the workspace calls it.
        let added = names.iter().map(|name| match property.kind {
            Type::Status => json!({ "name": name, "group": "In progress" }),
            _ => json!({ "name": name }),
        });
        let options: Vec<_> = kept.chain(added).collect();
        self.change_schema(id, json!({ &property.id: { property.kind.key(): { "options": options } } })).await?;
        let done = names.iter().map(|name| format!("added the option \"{name}\" to \"{}\"", property.name));
        findings.extend(done.map(|message| Finding::new(Level::Fixed, message)));
        Ok(())
    }

    async fn change_schema(&self, id: &Id, properties: Value) -> Result<()> {
        let request = change(Method::PATCH, &format!("data_sources/{id}")).json(&json!({ "properties": properties }));
        self.client.send(Capability::UpdateContent, request).await?;
        Ok(())
    }

    async fn webhook_finding(&self) -> Option<Finding> {
        let name = self.settings.webhook_secret_env.as_ref()?;
        let address = self.webhook_url.as_deref().unwrap_or("this board's webhook address (set server.public_url)");
        Some(match self.secrets.get(name) {
            Ok(_) => {
                Finding::new(Level::Ok, format!("the webhook secret is set; in Notion, subscribe to {address} by hand"))
            }
            Err(error) => Finding::new(
                Level::Warning,
                format!(
                    "{error}. To get it, start `kanbridge run` and subscribe to {address} in the connection's Webhooks \
                     tab: Notion's verification token is the secret. Polling works meanwhile"
                ),
            ),
        })
    }
}

/// The assignees that the config names and the property lacks, each once.
fn missing_options<'a>(needs: &'a Needs, property: &Property) -> Vec<&'a str> {
    let exists = |name: &str| property.choices.options.iter().any(|option| fold_name(&option.name) == fold_name(name));
    distinct_names(&needs.assignees).filter(|name| !exists(name)).collect()
}
