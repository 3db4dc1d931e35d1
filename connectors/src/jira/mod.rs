//! Jira Cloud. A column holds statuses, a move is a workflow transition, and an arrival is a changelog entry.

mod adf;
mod archive;
mod backlog;
mod check;
mod client;
mod create;
mod edit;
mod fields;
mod handover;
mod history;
mod jql;
mod layout;
mod mark;
mod moves;
mod poll;
mod read;
mod url;
mod webhook;
mod wire;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ::url::Url;
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;

use self::client::Client;
use self::fields::Fields;
use self::jql::Jql;
use self::layout::Layout;
use self::mark::Mark;
use self::url::{Narrowing, Target};
use self::wire::{Id, Time};
use crate::cache::Cache;
use crate::hosted::{Acknowledged, HasSchema, OneOrMany, OutputKey, SchemaCache, deserialize_pasted, outputs};
use crate::http::Rate;
use crate::kinds::Kind;
use crate::{
    Attachment, Board, Brief, Capabilities, Card, CardId, CardText, Context, Delivery, Discovery, Edit, Error, Finding,
    Landed, Listing, Needs, NewCard, Output, Pasted, Poll, PollRequest, Rendering, Result, SecretEnv, Setting, Verdict,
    WithMove, Write,
};

pub(crate) const KIND: Kind =
    Kind { vendor: Some("Jira"), secret_variables: &[TOKEN_ENV, "JIRA_API_TOKEN", "JIRA_WEBHOOK_SECRET"] };

const TOKEN_ENV: &str = "JIRA_TOKEN";
const EMAIL_ENV: &str = "JIRA_EMAIL";
/// The label that shows that an agent is working.
const MARK: &str = "kanbridge-working";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A board, a project, a saved filter or a search.
    #[serde(deserialize_with = "deserialize_pasted")]
    url: Url,
    /// Narrows what `url` shows. With it, `url` may be the bare site.
    jql: Option<String>,
    email: Option<String>,
    token_env: Option<SecretEnv>,
    webhook_secret_env: Option<SecretEnv>,
    api_url: Option<Url>,
    rate_limit: Option<Rate>,
    /// `labels`, `assignee` or the name of a select field.
    assignee_field: Option<String>,
    input_fields: Option<Vec<String>>,
    output: Option<OneOrMany<OutputKey>>,
    output_field: Option<String>,
    log_link_field: Option<String>,
    /// What to enter where a transition's screen asks for a field.
    #[serde(default)]
    transition_fields: BTreeMap<String, String>,
    /// The name of the link type that blocks.
    blocks_link: Option<String>,
    working_mark: Option<bool>,
    /// From the routes.
    #[serde(skip)]
    mapped_fields: Vec<String>,
}

pub(crate) fn open(settings: &Settings, context: Context) -> Result<Arc<dyn Board>> {
    let written = settings.jql.as_deref().map(Jql::written).transpose()?.flatten();
    let target = url::target(&settings.url);
    if target.is_none() && written.is_none() {
        return Err(no_target());
    }
    let mut narrowed = url::narrowing(&settings.url);
    if let Ok(narrowed) = &mut narrowed {
        narrowed.conditions.extend(written);
    }
    let supported = [OutputKey::Comment, OutputKey::File, OutputKey::Field];
    Ok(Arc::new(Jira {
        outputs: outputs(settings.output.as_ref(), settings.output_field.as_deref(), &supported)?,
        client: Client::new(settings, context.secrets.clone())?,
        settings: Settings { mapped_fields: context.mapped_fields.clone(), ..settings.clone() },
        context,
        target,
        narrowed,
        schema: SchemaCache::default(),
        listed: Cache::default(),
        acknowledged: Acknowledged::default(),
        matched: Cache::default(),
        unmapped: Cache::default(),
        just_moved: Cache::default(),
        echoes: Cache::default(),
        written_by: Cache::default(),
        before_move: Cache::brief(),
        editable: Cache::default(),
        known_marks: Cache::default(),
        locked: Cache::default(),
        accounts: Cache::default(),
    }))
}

fn no_target() -> Error {
    Error::board("the Jira address names no board, project or filter; open one in the browser and copy its address")
}

pub(crate) async fn discover(pasted: &Pasted<'_>) -> Result<Option<Discovery>> {
    if !url::looks_like_jira(pasted.url) {
        return Ok(None);
    }
    let settings: Settings = serde_json::from_value(serde_json::json!({"url": pasted.url, "api_url": pasted.api_url}))
        .map_err(|error| Error::board(error.to_string()))?;
    let client = Client::new(&settings, pasted.secrets.clone())?;
    client.myself().await?;
    let target = url::target(pasted.url).ok_or_else(no_target)?;
    let layout = Layout::load(&client, Some(&target), &url::narrowing(pasted.url)?).await?;
    let text = |key, value: &str| (key, Setting::Text(value.to_owned()));
    let mut keys = vec![
        text("kind", "jira"),
        text("url", pasted.url.as_str()),
        text("email", &client.email()?),
        text("token_env", TOKEN_ENV),
        text("assignee_field", "labels"),
    ];
    keys.extend(pasted.api_url.map(|api_url| text("api_url", api_url.as_str())));
    let labels: wire::Page<String> = client.json(client.get(&["label"]).await?.query("maxResults", 50)).await?;
    let assignees = labels.values.into_iter().filter(|label| label != MARK).collect();
    Ok(Some(Discovery { columns: layout.columns(), title: layout.title, settings: keys, assignees }))
}

struct Jira {
    settings: Settings,
    context: Context,
    outputs: Vec<Output>,
    target: Option<Target>,
    /// A filter that cannot be applied stops this board when it is used, and no other.
    narrowed: Result<Narrowing>,
    client: Client,
    schema: SchemaCache<Schema>,
    /// The `updated` of each card as a search last showed it.
    listed: Cache<CardId, Time>,
    /// The `updated` of each card as the engine last read it. A poll also records a card that has not changed since
    /// before its cursor.
    acknowledged: Acknowledged<Time>,
    /// The cards that have matched the filter since the last sweep, each with its latest change at the time.
    matched: Cache<CardId, Option<Id>>,
    /// Statuses that were in no column even after the columns were read afresh.
    unmapped: Cache<Id, ()>,
    /// Cards that we have moved and that the engine has not read since.
    just_moved: Cache<CardId, ()>,
    /// The statuses from and to which we have moved a card, until a webhook reports that move.
    echoes: Cache<CardId, (Id, Id)>,
    /// Jira's time just after we last marked or moved a card. A poll that shows no later version calls for no read.
    written_by: Cache<CardId, Timestamp>,
    /// An issue with its transitions, if the engine's last read of it was the one before a move.
    before_move: Cache<CardId, Arc<wire::Issue>>,
    /// Statuses in which Jira has let us set the mark. Others may forbid edits.
    editable: Cache<Id, ()>,
    known_marks: Cache<CardId, Mark>,
    /// The statuses in which Jira has refused a handover.
    locked: Cache<Id, ()>,
    /// Users by the name that the config uses.
    accounts: Cache<String, wire::Account>,
}

/// What is read once for each sweep.
struct Schema {
    /// The token's account id.
    me: String,
    layout: Layout,
    fields: Fields,
    /// Unless the settings ask for the working mark, it is shown only where that mails nobody.
    shows_mark: bool,
}

impl HasSchema for Jira {
    type Schema = Schema;

    fn schema_cache(&self) -> &SchemaCache<Schema> {
        &self.schema
    }

    async fn fetch_schema(&self) -> Result<Schema> {
        let me = self.client.myself().await?.account_id;
        let layout = self.layout().await?;
        // A project that can no longer be seen is no longer recognised in the filter either.
        let project = layout.project.or_else(|| self.schema.get()?.layout.project);
        self.ensure_access(project).await?;
        let fields = Fields::resolve(&fields::all(&self.client).await?, &self.settings)?;
        let shows_mark = match self.settings.working_mark {
            Some(is_wanted) => is_wanted,
            None => self.can_edit_without_mail(project).await.map_err(Error::of_the_board)?,
        };
        Ok(Schema { me, layout, fields, shows_mark })
    }
}

impl Jira {
    async fn layout(&self) -> Result<Layout> {
        Layout::load(&self.client, self.target.as_ref(), self.narrowed.as_ref().map_err(Error::clone)?).await
    }

    /// A status that was added to a column since the last sweep must not look like a move out of that column.
    async fn schema_for_status(&self, status: Id) -> Result<Arc<Schema>> {
        self.schema_with(|schema| schema.layout.lane_of(status).is_some() || self.unmapped.contains(&status)).await
    }

    /// Keeps a status that is in no column from causing one reload of the schema after another.
    fn remember_if_unmapped(&self, status: Id) {
        if self.schema.get().is_some_and(|schema| schema.layout.lane_of(status).is_none()) {
            self.unmapped.insert(status, ());
        }
    }

    fn blocks_link(&self) -> &str {
        self.settings.blocks_link.as_deref().unwrap_or("Blocks")
    }

    fn marks(&self) -> bool {
        self.settings.working_mark.unwrap_or(true)
    }
}

#[async_trait]
impl Board for Jira {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            outputs: self.outputs.clone(),
            log_link_field: self.settings.log_link_field.clone(),
            with_move: WithMove::Nothing,
            stale_saves: false,
            columns_by_name: false,
            polls_miss_changes: true,
            marks: self.marks(),
            carries_read: true,
            write_deadline: Duration::from_secs(60),
            settle: Duration::from_secs(2),
            poll: Duration::from_secs(3),
            recheck: Duration::from_secs(60),
        }
    }

    async fn poll(&self, request: PollRequest<'_>) -> Result<Poll> {
        self.client.limit_failed_logins(self.poll_cards(request)).await
    }

    async fn read(&self, id: &CardId) -> Result<Option<Card>> {
        Ok(self.read_card(id).await?.map(|(card, _)| card))
    }

    async fn read_and_acknowledge(&self, id: &CardId) -> Result<Option<Card>> {
        Ok(self.acknowledge(id, self.read_card(id).await?))
    }

    async fn read_with_text(&self, id: &CardId) -> Result<Option<(Card, CardText)>> {
        Ok(self.acknowledge(id, self.read_card_with_text(id).await?))
    }

    async fn fill(&self, card: Card) -> Result<Card> {
        self.fill_card(card).await
    }

    fn rendering(&self) -> Rendering {
        write::RENDERING
    }

    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Bytes> {
        self.download_file(attachment, limit).await
    }

    async fn write(&self, id: &CardId, writes: &[Write]) -> Result<()> {
        for write in writes {
            self.send_write(id, write).await?;
        }
        Ok(())
    }

    async fn find(&self, id: &CardId, writes: &[Write], sent: Timestamp) -> Result<Landed> {
        let mut found = Vec::new();
        for write in writes {
            found.push(self.find_write(id, write, sent).await?);
        }
        Ok(Landed::together(found))
    }

    async fn create(&self, card: &NewCard) -> Result<CardId> {
        self.create_issue(card).await
    }

    async fn mark(&self, id: &CardId, working: bool) -> Result<()> {
        if self.marks() { self.set_mark(id, working).await } else { Ok(()) }
    }

    async fn brief(&self, id: &CardId) -> Result<Brief> {
        self.read_brief(id).await
    }

    async fn edit(&self, id: &CardId, edit: &Edit) -> Result<()> {
        self.edit_issue(id, edit).await
    }

    async fn archive(&self, id: &CardId) -> Result<()> {
        self.delete_issue(id).await
    }

    fn rate_use(&self) -> Option<crate::http::RateUse> {
        self.client.http.rate_use()
    }

    fn account(&self) -> Result<Option<String>> {
        self.client.http.account().map(Some)
    }

    async fn list(&self) -> Result<Listing> {
        self.list_cards().await
    }

    async fn check(&self, needs: &Needs, fix: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Err(error) = self.add_findings(&mut findings, needs, fix).await {
            findings.push(error.into());
        }
        findings
    }

    fn webhook(&self, delivery: &Delivery<'_>) -> Verdict {
        self.webhook_secret().map_or(Verdict::Disabled, |secret| self.verify_delivery(&secret, delivery))
    }
}
