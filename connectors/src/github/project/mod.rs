//! A project is a board. The options of its Status field are the columns, and its issues and drafts are the cards.

mod assignees;
mod check;
mod edit;
mod fields;
mod filter;
mod issues;
mod moves;
mod parts;
mod people;
mod poll;
mod queries;
mod read;
mod schema;
mod uploads;
mod url;
mod webhook;
mod wire;
mod write;

use std::sync::Arc;
use std::time::Duration;

use ::url::Url;
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;

use self::assignees::Labels;
use self::people::Writers;
use self::poll::Listings;
use self::read::LastRead;
use self::schema::{STATUS, Schema};
use self::url::Address;
use super::client::Client;
use super::site::{Site, is_cloud};
use super::token::{ENTERPRISE_TOKEN, SECRET_VARIABLES};
use crate::cache::Cache;
use crate::hosted::{
    Acknowledged, HasSchema, OneOrMany, OutputKey, SchemaCache, deserialize_pasted, find_post_or_field, outputs,
    send_post_or_field,
};
use crate::http::Rate;
use crate::kinds::Kind;
use crate::{
    Attachment, Board, Brief, Capabilities, Card, CardId, CardText, Change, Context, Delivery, Discovery, Edit, Error,
    Finding, Landed, Listing, Needs, NewCard, Output, Pasted, Poll, PollRequest, Rendering, Result, SecretEnv, Secrets,
    Setting, Verdict, WithMove, Write,
};

pub(crate) const KIND: Kind = Kind { vendor: Some("GitHub"), secret_variables: &SECRET_VARIABLES };

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "deserialize_pasted")]
    url: Url,
    token_env: Option<SecretEnv>,
    webhook_secret_env: Option<SecretEnv>,
    api_url: Option<Url>,
    rate_limit: Option<Rate>,
    column_field: Option<String>,
    repository: Option<String>,
    assignee_from: Option<OneOrMany<AssigneeSource>>,
    output: Option<OneOrMany<OutputKey>>,
    output_field: Option<String>,
    log_link_field: Option<String>,
    working_mark: Option<bool>,
}

/// What on an issue a route's `assignee` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum AssigneeSource {
    Label,
    User,
}

struct Project {
    client: Client,
    address: Address,
    settings: Settings,
    outputs: Vec<Output>,
    /// The fields that we write to, as the config spells them.
    field_names: Vec<String>,
    secrets: Arc<dyn Secrets>,
    webhook_url: Option<String>,
    schema: SchemaCache<Schema>,
    labels: Labels,
    writers: Writers,
    listings: Listings,
    /// `None` for a card that was read as gone.
    acknowledged: Acknowledged<Option<LastRead>>,
    /// The time and the column of each of our moves. A webhook about one of these needs no read.
    our_moves: Cache<(CardId, Timestamp, String), ()>,
}

pub(crate) fn open(settings: &Settings, context: Context) -> Result<Arc<dyn Board>> {
    let mut project = Project::new(settings.clone(), context.secrets)?;
    project.field_names.extend(context.mapped_fields);
    project.webhook_url = context.webhook_url;
    Ok(Arc::new(project))
}

pub(crate) async fn discover(pasted: &Pasted<'_>) -> Result<Option<Discovery>> {
    let is_cloud = pasted.url.host_str().is_some_and(is_cloud);
    if !is_cloud && !url::is_project(pasted.url) {
        return Ok(None);
    }
    // Any site can have such an address, so a token that may be for github.com is not tried on it.
    let token_env = (!is_cloud).then(|| SecretEnv(ENTERPRISE_TOKEN.into()));
    if let Some(name) = &token_env {
        pasted.secrets.get(name)?;
    }
    let settings = Settings {
        url: pasted.url.clone(),
        token_env,
        webhook_secret_env: None,
        api_url: pasted.api_url.cloned(),
        rate_limit: None,
        column_field: None,
        repository: None,
        assignee_from: None,
        output: None,
        output_field: None,
        log_link_field: None,
        working_mark: None,
    };
    let board = Project::new(settings, pasted.secrets.clone())?;
    let schema = board.reload_schema().await?;
    let url = board.address.with_filter();
    let mut keys = vec![("kind", "github"), ("url", url.as_str())];
    if !is_cloud {
        keys.push(("token_env", ENTERPRISE_TOKEN));
    }
    if schema.column_field.name != STATUS {
        keys.push(("column_field", &schema.column_field.name));
    }
    let labels = match board.home_repository().await {
        Ok(repository) => board.fetch_labels(&repository).await?,
        Err(_) => Arc::default(),
    };
    Ok(Some(Discovery {
        title: schema.project.title.clone(),
        settings: keys.into_iter().map(|(key, text)| (key, Setting::Text(text.to_owned()))).collect(),
        columns: schema.columns.clone(),
        assignees: labels.iter().map(|label| label.name.clone()).filter(|name| !assignees::is_mark(name)).collect(),
    }))
}

impl Project {
    fn new(settings: Settings, secrets: Arc<dyn Secrets>) -> Result<Self> {
        if settings.assignee_from.as_ref().is_some_and(|sources| sources.0.is_empty()) {
            return Err(Error::board("assignee_from is empty; choose from \"label\" and \"user\""));
        }
        if settings.repository.as_ref().is_some_and(|name| name.split('/').count() != 2 || name.contains(':')) {
            return Err(Error::board("`repository` takes the owner and the name, such as \"acme/app\""));
        }
        let address = Address::parse(&settings.url)?;
        let site = Site::new(&address.url, settings.api_url.as_ref())?;
        let supported = [OutputKey::Comment, OutputKey::File, OutputKey::Field];
        Ok(Self {
            client: Client::new(site, settings.token_env.clone(), secrets.clone(), settings.rate_limit)?,
            address,
            outputs: outputs(settings.output.as_ref(), settings.output_field.as_deref(), &supported)?,
            field_names: settings.output_field.iter().chain(&settings.log_link_field).cloned().collect(),
            settings,
            secrets,
            webhook_url: None,
            schema: SchemaCache::default(),
            labels: Labels::default(),
            writers: Writers::default(),
            listings: Listings::default(),
            acknowledged: Acknowledged::default(),
            our_moves: Cache::default(),
        })
    }

    fn routes_by(&self, source: AssigneeSource) -> bool {
        self.settings.assignee_from.as_ref().is_none_or(|sources| sources.0.contains(&source))
    }

    fn marks(&self) -> bool {
        self.settings.working_mark.unwrap_or(true)
    }
}

#[async_trait]
impl Board for Project {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            outputs: self.outputs.clone(),
            log_link_field: self.settings.log_link_field.clone(),
            with_move: WithMove::Nothing,
            stale_saves: false,
            columns_by_name: false,
            polls_miss_changes: false,
            marks: self.marks(),
            carries_read: false,
            write_deadline: Duration::from_secs(30),
            settle: Duration::from_secs(2),
            poll: Duration::from_secs(6),
            recheck: Duration::from_secs(60),
        }
    }

    async fn poll(&self, request: PollRequest<'_>) -> Result<Poll> {
        self.poll_items(request).await.map_err(Error::of_the_board)
    }

    async fn read(&self, id: &CardId) -> Result<Option<Card>> {
        Ok(self.read_card(id).await?.map(|(card, _)| card))
    }

    async fn read_and_acknowledge(&self, id: &CardId) -> Result<Option<Card>> {
        let (card, read) = self.read_card(id).await?.unzip();
        self.listings.expect(id, card.as_ref().filter(|card| !card.closed).map(|card| &card.place.column));
        self.acknowledged.record(id, read);
        Ok(card)
    }

    async fn read_with_text(&self, id: &CardId) -> Result<Option<(Card, CardText)>> {
        Ok(self.read_and_acknowledge(id).await?.map(|card| (card.clone(), card.into())))
    }

    /// Only a card from a listing lacks anything.
    async fn fill(&self, card: Card) -> Result<Card> {
        if card.is_complete { Ok(card) } else { self.read(&card.id).await?.ok_or_else(read::gone) }
    }

    fn rendering(&self) -> Rendering {
        write::RENDERING
    }

    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Bytes> {
        match parts::content(attachment) {
            Some(text) => Ok(Bytes::copy_from_slice(text.as_bytes())),
            None => self.download_upload(attachment, limit).await,
        }
    }

    async fn write(&self, id: &CardId, writes: &[Write]) -> Result<()> {
        for write in writes {
            match &write.change {
                Change::Move(change) => self.move_card(id, change, write.resend).await?,
                _ => send_post_or_field(self, id, write).await?,
            }
        }
        Ok(())
    }

    async fn find(&self, id: &CardId, writes: &[Write], sent: Timestamp) -> Result<Landed> {
        let mut found = Vec::new();
        for write in writes {
            found.push(match &write.change {
                Change::Move(change) => self.find_move(id, change, sent).await?,
                _ => find_post_or_field(self, id, write).await?,
            });
        }
        Ok(Landed::together(found))
    }

    async fn create(&self, card: &NewCard) -> Result<CardId> {
        self.create_card(card).await
    }

    async fn brief(&self, id: &CardId) -> Result<Brief> {
        self.read_brief(id).await
    }

    async fn edit(&self, id: &CardId, edit: &Edit) -> Result<()> {
        self.edit_card(id, edit).await
    }

    async fn archive(&self, id: &CardId) -> Result<()> {
        self.archive_card(id).await
    }

    async fn mark(&self, id: &CardId, working: bool) -> Result<()> {
        if self.marks() { self.set_mark(id, working).await } else { Ok(()) }
    }

    fn rate_use(&self) -> Option<crate::http::RateUse> {
        self.client.http.rate_use()
    }

    fn account(&self) -> Result<Option<String>> {
        self.client.http.account().map(Some)
    }

    async fn list(&self) -> Result<Listing> {
        self.list_items().await.map_err(Error::of_the_board)
    }

    async fn check(&self, needs: &Needs, fix: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Err(error) = self.add_findings(&mut findings, needs, fix).await {
            findings.push(error.into());
        }
        findings
    }

    fn webhook(&self, delivery: &Delivery<'_>) -> Verdict {
        self.verify_delivery(delivery)
    }
}
