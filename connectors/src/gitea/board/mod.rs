//! A repository's issues. The exclusive labels `Status/…` are the columns, and people and other labels the assignees.

mod check;
mod create;
mod edit;
mod filter;
mod history;
mod moves;
mod poll;
mod read;
mod schema;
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

use self::filter::Filter;
use self::poll::Progress;
use self::schema::Schema;
use self::url::Address;
use super::TOKEN_ENV;
use super::client::Client;
use super::writers::CachedWriters;
use crate::forge::Repository;
use crate::hosted::{HasSchema, OneOrMany, OutputKey, SchemaCache, find_post, outputs, pasted_url, send_post};
use crate::http::{Rate, RateUse};
use crate::{
    Attachment, Board, Brief, Capabilities, Card, CardId, CardText, Change, Context, Delivery, Discovery, Edit, Error,
    Finding, Landed, Listing, Needs, NewCard, Output, Pasted, Poll, PollRequest, Rendering, Result, SecretEnv, Secrets,
    Setting, Verdict, WithMove, Write, vendor_names,
};

/// The label that shows while an agent works. It is never an assignee.
const WORKING_LABEL: &str = "Agent working";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    token_env: Option<SecretEnv>,
    webhook_secret_env: Option<SecretEnv>,
    api_url: Option<Url>,
    rate_limit: Option<Rate>,
    output: Option<OneOrMany<OutputKey>>,
    working_mark: Option<bool>,
}

struct Issues {
    client: Client,
    outputs: Vec<Output>,
    /// One that cannot be applied stops this board when it is read, and no other.
    filter: Result<Filter>,
    marks: bool,
    secrets: Arc<dyn Secrets>,
    webhook_secret: Option<SecretEnv>,
    webhook_url: Option<String>,
    schema: SchemaCache<Schema>,
    writers: CachedWriters,
    /// Held while the working label is made, which several cards may ask for at once.
    making_label: tokio::sync::Mutex<()>,
    progress: Progress,
}

pub(crate) fn open(settings: &Settings, context: Context) -> Result<Arc<dyn Board>> {
    if !context.mapped_fields.is_empty() {
        return Err(Error::board("an issue on Gitea has no custom fields; remove `fields` from this board's routes"));
    }
    Ok(Arc::new(Issues::new(settings, context.secrets, context.webhook_url)?))
}

/// A server can have any address, so only asking it tells whether it is Gitea.
pub(crate) async fn discover(pasted: &Pasted<'_>) -> Result<Option<Discovery>> {
    let Ok(address) = Address::parse(pasted.url.as_str()) else { return Ok(None) };
    let settings = Settings { url: pasted.url.to_string(), api_url: pasted.api_url.cloned(), ..Settings::default() };
    let board = Issues::new(&settings, pasted.secrets.clone(), None)?;
    if let Err(error) = board.client.token() {
        let vendors = vendor_names();
        return Err(Error::permanent(format!(
            "that is not the address of a {vendors} board, unless it is a repository on Gitea or Forgejo. In that \
             case: {error}"
        )));
    }
    if !board.client.is_gitea().await? {
        return Ok(None);
    }
    let schema = board.reload_schema().await?;
    let url = if schema.filter.is_empty() { address.to_string() } else { url::without_login(pasted.url) };
    let keys = [("kind", "gitea"), ("url", &url), ("token_env", TOKEN_ENV)];
    Ok(Some(Discovery {
        title: address.name,
        settings: keys.map(|(key, text)| (key, Setting::Text(text.to_owned()))).into(),
        columns: schema.columns.clone(),
        assignees: schema.assignee_names(&schema.assignable, &schema.labels),
    }))
}

impl Issues {
    fn new(settings: &Settings, secrets: Arc<dyn Secrets>, webhook_url: Option<String>) -> Result<Self> {
        let address = Address::parse(&settings.url)?;
        let filter = pasted_url(&settings.url).map_or(Ok(Filter::default()), |url| Filter::in_address(&url));
        let Address { site, owner, name } = address;
        let (api_url, token_env) = (settings.api_url.clone(), settings.token_env.clone());
        let repository = Repository { site, owner, name, api_url, token_env, secrets: secrets.clone() };
        Ok(Self {
            client: Client::new(repository, settings.rate_limit)?,
            outputs: outputs(settings.output.as_ref(), None, &[OutputKey::Comment, OutputKey::File])?,
            filter,
            marks: settings.working_mark.unwrap_or(true),
            secrets,
            webhook_secret: settings.webhook_secret_env.clone(),
            webhook_url,
            schema: SchemaCache::default(),
            writers: CachedWriters::default(),
            making_label: tokio::sync::Mutex::default(),
            progress: Progress::default(),
        })
    }
}

#[async_trait]
impl Board for Issues {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            outputs: self.outputs.clone(),
            log_link_field: None,
            with_move: WithMove::Nothing,
            stale_saves: false,
            columns_by_name: false,
            polls_miss_changes: true,
            marks: self.marks,
            carries_read: false,
            write_deadline: Duration::from_secs(30),
            settle: Duration::from_secs(2),
            poll: Duration::from_secs(3),
            recheck: Duration::from_secs(60),
        }
    }

    async fn poll(&self, request: PollRequest<'_>) -> Result<Poll> {
        self.poll_board(request).await.map_err(Error::of_the_board)
    }

    async fn read(&self, id: &CardId) -> Result<Option<Card>> {
        Ok(self.read_card(id).await?.card)
    }

    async fn read_and_acknowledge(&self, id: &CardId) -> Result<Option<Card>> {
        let read = self.read_card(id).await?;
        self.progress.acknowledge(id, &read);
        Ok(read.card)
    }

    async fn read_with_text(&self, id: &CardId) -> Result<Option<(Card, CardText)>> {
        let Some(comments) = self.comments_of_others(id).await? else { return Ok(None) };
        let Some(card) = self.read_and_acknowledge(id).await? else { return Ok(None) };
        let text = CardText { title: card.title.clone(), body: card.body.clone(), comments };
        Ok(Some((card, text)))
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
            match &write.change {
                Change::Move(change) => self.move_card(id, change, write.resend).await?,
                _ => send_post(self, id, write).await?,
            }
        }
        Ok(())
    }

    async fn find(&self, id: &CardId, writes: &[Write], sent: Timestamp) -> Result<Landed> {
        let mut found = Vec::new();
        for write in writes {
            found.push(match &write.change {
                Change::Move(change) => self.find_move(id, change, sent).await?,
                _ => find_post(self, id, write).await?,
            });
        }
        Ok(Landed::together(found))
    }

    async fn mark(&self, id: &CardId, working: bool) -> Result<()> {
        if self.marks { self.set_mark(id, working).await } else { Ok(()) }
    }

    async fn create(&self, card: &NewCard) -> Result<CardId> {
        self.create_card(card).await
    }

    async fn brief(&self, id: &CardId) -> Result<Brief> {
        self.read_brief(id).await
    }

    async fn edit(&self, id: &CardId, edit: &Edit) -> Result<()> {
        self.edit_issue(id, edit).await
    }

    async fn archive(&self, id: &CardId) -> Result<()> {
        self.close(id).await
    }

    fn rate_use(&self) -> Option<RateUse> {
        self.client.http.rate_use()
    }

    fn account(&self) -> Result<Option<String>> {
        self.client.http.account().map(Some)
    }

    async fn list(&self) -> Result<Listing> {
        self.list_cards().await.map_err(Error::of_the_board)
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
