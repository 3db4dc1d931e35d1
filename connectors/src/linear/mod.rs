//! Linear: a team or a project is a board, and its workflow states are the columns.

mod archive;
mod auth;
mod check;
mod client;
mod create;
mod edit;
mod filter;
mod poll;
mod queries;
mod read;
mod schema;
mod update;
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

use self::auth::Login;
use self::client::Client;
use self::read::LastRead;
use self::schema::Schema;
use self::url::Address;
use crate::cache::Cache;
use crate::hosted::{Acknowledged, HasSchema, OneOrMany, OutputKey, SchemaCache, find_post, outputs, send_post};
use crate::http::Rate;
use crate::kinds::Kind;
use crate::{
    Attachment, Board, Brief, Capabilities, Card, CardId, CardText, Change, Context, Delivery, Discovery, Edit, Error,
    Finding, Landed, Listing, Needs, NewCard, Output, Pasted, Poll, PollRequest, Rendering, Result, SecretEnv, Secrets,
    Setting, Verdict, WithMove, Write,
};

pub(crate) const KIND: Kind =
    Kind { vendor: Some("Linear"), secret_variables: &[API_KEY, CLIENT_SECRET, "LINEAR_WEBHOOK_SECRET"] };

const API_KEY: &str = "LINEAR_API_KEY";
const CLIENT_ID: &str = "LINEAR_CLIENT_ID";
const CLIENT_SECRET: &str = "LINEAR_CLIENT_SECRET";

/// The label that shows while an agent works. It is never an assignee.
const WORKING_LABEL: &str = "Agent working";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    token_env: Option<SecretEnv>,
    client_id_env: Option<SecretEnv>,
    client_secret_env: Option<SecretEnv>,
    oauth_scope: Option<String>,
    webhook_secret_env: Option<SecretEnv>,
    api_url: Option<Url>,
    rate_limit: Option<Rate>,
    assignee_from: Option<OneOrMany<AssigneeSource>>,
    output: Option<OneOrMany<OutputKey>>,
    working_mark: Option<bool>,
}

/// What on an issue a route's `assignee` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum AssigneeSource {
    User,
    Delegate,
    Label,
}

struct Linear {
    client: Client,
    address: Address,
    sources: Vec<AssigneeSource>,
    outputs: Vec<Output>,
    marks: bool,
    secrets: Arc<dyn Secrets>,
    webhook_secret: Option<SecretEnv>,
    webhook_url: Option<String>,
    schema: SchemaCache<Schema>,
    /// Held while the working label is made, which several cards may ask for at once.
    making_label: tokio::sync::Mutex<()>,
    /// `None` for a card that was read as gone.
    acknowledged: Acknowledged<Option<LastRead>>,
    /// The `updatedAt` that each move and mark of ours gave an issue. A webhook about one of these needs no read.
    our_versions: Cache<(CardId, Timestamp), ()>,
    /// The issue in the answer to a comment or a move, until that write ends.
    returned: Cache<CardId, serde_json::Value>,
    /// By issue: the `updatedAt` at which Linear was last asked, and whether the filter hid it.
    judged: Cache<String, (Timestamp, bool)>,
    /// When we added each issue.
    added: Cache<String, Timestamp>,
}

pub(crate) fn open(settings: &Settings, context: Context) -> Result<Arc<dyn Board>> {
    if !context.mapped_fields.is_empty() {
        return Err(Error::board("Linear has no custom fields; remove `fields` from this board's routes"));
    }
    Ok(Arc::new(Linear::new(settings, context.secrets, context.webhook_url)?))
}

pub(crate) async fn discover(pasted: &Pasted<'_>) -> Result<Option<Discovery>> {
    if !url::is_linear(pasted.url) {
        return Ok(None);
    }
    let has_key = pasted.secrets.get(&SecretEnv(API_KEY.into())).is_ok();
    let has_app = pasted.secrets.get(&SecretEnv(CLIENT_SECRET.into())).is_ok();
    let mut settings =
        Settings { url: pasted.url.to_string(), api_url: pasted.api_url.cloned(), ..Settings::default() };
    let mut login = vec![("token_env", API_KEY)];
    if has_app && !has_key {
        settings.client_id_env = Some(SecretEnv(CLIENT_ID.into()));
        settings.client_secret_env = Some(SecretEnv(CLIENT_SECRET.into()));
        login = vec![("client_id_env", CLIENT_ID), ("client_secret_env", CLIENT_SECRET)];
    }
    let board = Linear::new(&settings, pasted.secrets.clone(), None)?;
    let schema = board.reload_schema().await?;
    let url = board.address.url();
    let keys = [("kind", "linear"), ("url", url.as_str())].into_iter().chain(login);
    Ok(Some(Discovery {
        title: schema.title.clone(),
        settings: keys.map(|(key, text)| (key, Setting::Text(text.to_owned()))).collect(),
        columns: schema.columns.clone(),
        assignees: schema.assignee_names(&board.sources).map(str::to_owned).collect(),
    }))
}

impl Linear {
    fn new(settings: &Settings, secrets: Arc<dyn Secrets>, webhook_url: Option<String>) -> Result<Self> {
        let every_source = vec![AssigneeSource::User, AssigneeSource::Delegate, AssigneeSource::Label];
        let sources = settings.assignee_from.clone().map_or(every_source, |sources| sources.0);
        if sources.is_empty() {
            return Err(Error::board("assignee_from is empty; choose from \"user\", \"delegate\" and \"label\""));
        }
        let login = Login::from_settings(settings)?;
        Ok(Self {
            client: Client::new(login, secrets.clone(), settings.api_url.as_ref(), settings.rate_limit)?,
            address: Address::parse(&settings.url)?,
            sources,
            outputs: outputs(settings.output.as_ref(), None, &[OutputKey::Comment, OutputKey::File])?,
            marks: settings.working_mark.unwrap_or(true),
            secrets,
            webhook_secret: settings.webhook_secret_env.clone(),
            webhook_url,
            schema: SchemaCache::default(),
            making_label: tokio::sync::Mutex::default(),
            acknowledged: Acknowledged::default(),
            our_versions: Cache::default(),
            returned: Cache::brief(),
            judged: Cache::default(),
            added: Cache::default(),
        })
    }
}

#[async_trait]
impl Board for Linear {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            outputs: self.outputs.clone(),
            log_link_field: None,
            with_move: WithMove::Nothing,
            stale_saves: false,
            columns_by_name: false,
            polls_miss_changes: false,
            marks: self.marks,
            carries_read: false,
            write_deadline: Duration::from_secs(30),
            settle: Duration::from_secs(2),
            poll: Duration::from_secs(9),
            recheck: Duration::from_secs(60),
        }
    }

    async fn poll(&self, request: PollRequest<'_>) -> Result<Poll> {
        self.poll_issues(request).await.map_err(Error::of_the_board)
    }

    async fn read(&self, id: &CardId) -> Result<Option<Card>> {
        Ok(self.fetch_issue(id).await?.map(|(card, _)| card))
    }

    async fn read_and_acknowledge(&self, id: &CardId) -> Result<Option<Card>> {
        let (card, read) = self.fetch_issue(id).await?.unzip();
        self.acknowledged.record(id, read);
        Ok(card)
    }

    async fn read_with_text(&self, id: &CardId) -> Result<Option<(Card, CardText)>> {
        let (card, read) = self.fetch_issue_with_text(id).await?.unzip();
        self.acknowledged.record(id, read);
        Ok(card)
    }

    async fn fill(&self, card: Card) -> Result<Card> {
        self.fill_issue(card).await
    }

    fn rendering(&self) -> Rendering {
        write::RENDERING
    }

    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Bytes> {
        self.client.download(attachment, limit).await
    }

    async fn write(&self, id: &CardId, writes: &[Write]) -> Result<()> {
        for write in writes {
            match &write.change {
                Change::Move(change) => self.move_issue(id, change, write.resend).await?,
                _ => send_post(self, id, write).await?,
            }
        }
        Ok(())
    }

    async fn write_and_read(&self, id: &CardId, writes: &[Write]) -> Result<Option<(Card, CardText)>> {
        self.returned.remove(id);
        self.write(id, writes).await?;
        let Some((card, read)) = self.read_returned(id).await else { return Ok(None) };
        // Linear does not promise that the history in its answer has the move already.
        if let Some(Change::Move(change)) = writes.last().map(|write| &write.change)
            && change.to != change.from.column
            && (card.place.column != change.to || card.arrival.is_none() || card.arrival == change.since)
        {
            return Ok(None);
        }
        self.acknowledged.record(id, Some(read));
        Ok(Some((card.clone(), card.into())))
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
        self.create_issue(card).await
    }

    async fn brief(&self, id: &CardId) -> Result<Brief> {
        self.read_brief(id).await
    }

    async fn edit(&self, id: &CardId, edit: &Edit) -> Result<()> {
        self.edit_issue(id, edit).await
    }

    async fn archive(&self, id: &CardId) -> Result<()> {
        self.archive_issue(id).await
    }

    fn rate_use(&self) -> Option<crate::http::RateUse> {
        self.client.http.rate_use()
    }

    fn account(&self) -> Result<Option<String>> {
        self.client.http.account().map(Some)
    }

    async fn list(&self) -> Result<Listing> {
        self.list_issues().await.map_err(Error::of_the_board)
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
