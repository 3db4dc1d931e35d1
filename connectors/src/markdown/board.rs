//! A Markdown file behind the [`Board`] trait.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::changes::{Changes, Save};
use super::claim::Claim;
use super::document::{Document, Position};
use super::git::{Remote, Storage, WorkTree};
use super::identity::{self, Known};
use super::link::Link;
use super::watch::Watch;
use super::worker::{Task, View, Worker};
use super::{Settings, edit, linked_files, nested};
use crate::hosted::column_findings;
use crate::tasks::blocking;
use crate::{
    Board, Brief, Capabilities, Card, CardId, CardText, Context, Delivery, Edit, Error, Finding, Hint, Landed, Level,
    Listed, Listing, Needs, NewCard, Output, Poll, PollRequest, Result, SecretEnv, Secrets, Verdict, WithMove, Write,
};

/// Lets the events of one save arrive together.
const EVENT_PAUSE: Duration = Duration::from_millis(3);
/// How soon a broken board is read again. Whatever fixes it may cause no file event.
const RECHECK: Duration = Duration::from_secs(1);

pub struct MarkdownBoard {
    /// The file to watch. A remote has none.
    local: Option<PathBuf>,
    uses_git: bool,
    /// For `check`, which must not disturb the worker's own.
    remote: Option<Arc<Remote>>,
    webhook_secret: Option<SecretEnv>,
    secrets: Arc<dyn Secrets>,
    worker: Worker,
    claim: Claim,
    watch: Arc<Watch>,
    failing: AtomicBool,
}

impl MarkdownBoard {
    pub fn new(settings: &Settings, context: Context) -> Result<Self> {
        let path = context.config_dir.join(&settings.path);
        let branch = settings.git_branch.as_deref();
        let open_remote = |remote: &str| Remote::new(remote, branch, &settings.path, &context);
        let remote = settings.git_remote.as_deref().map(open_remote).transpose()?.map(Arc::new);
        let storage = match (&settings.git_remote, branch) {
            (Some(remote), _) => Storage::Remote(open_remote(remote)?),
            (None, Some(_)) => return Err(Error::board("`git_branch` goes with `git_remote`; set that, or remove it")),
            (None, None) if settings.git_commit => Storage::WorkTree(WorkTree::new(path.clone())),
            (None, None) => Storage::Plain(path.clone()),
        };
        let is_remote = settings.git_remote.is_some();
        let watch = Arc::new(Watch::default());
        Ok(Self {
            local: (!is_remote).then_some(path),
            remote,
            uses_git: is_remote || settings.git_commit,
            worker: Worker::start(storage, is_remote.then(|| settings.path.clone()), watch.events.clone()),
            webhook_secret: settings.webhook_secret_env.clone(),
            secrets: context.secrets,
            claim: Claim::default(),
            watch,
            failing: AtomicBool::new(false),
        })
    }

    /// Runs a task that only reads. An unchanged file outside git needs no work at all.
    async fn view(&self, task: Task) -> Result<View> {
        if let Some(path) = &self.local
            && !self.uses_git
            && let Some(view) = self.worker.view_if_unchanged(path).await?
        {
            return Ok(view);
        }
        self.worker.run(task).await
    }

    async fn read_card(&self, id: &CardId, save: fn(&mut Changes, &CardId) -> Save) -> Result<Option<Card>> {
        let view = self.view(Task::Read).await?;
        let Some(position) = view.document.position(id) else { return Ok(None) };
        let save = save(&mut self.worker.shared().changes, id);
        blocking(move || {
            let wording = Some(nested::wording(view.document.entry(position)));
            Ok(Some(Card { restored: save.restored, removed_with: save.removed, wording, ..card(&view, position) }))
        })
        .await
    }

    /// Reads the board, and gives an id to each open card at a route.
    async fn poll_document(&self, request: PollRequest<'_>) -> Result<Arc<Document>> {
        if request.read_only {
            return Ok(self.worker.run(Task::Read).await?.document);
        }
        let mut known = Known::default();
        if !request.known.is_empty() {
            let columns = self.worker.run(Task::ReadBeforeFirstPoll).await?.document.columns().into_iter();
            known = Known {
                cards: request.known.to_vec(),
                watched: columns.filter(request.watched).map(|column| column.id).collect(),
            };
        }
        let document = self.worker.run(Task::Poll(known)).await?.document;
        let without_id =
            document.cards().filter(|(position, entry)| entry.id.is_none() && is_routed(&document, *position, request));
        let places: HashSet<_> = without_id.map(|(position, _)| document.place(position)).collect();
        if places.is_empty() {
            return Ok(document);
        }
        Ok(self.worker.run(Task::AssignIds(places)).await?.document)
    }
}

fn is_routed(document: &Document, position: Position, request: PollRequest<'_>) -> bool {
    let entry = document.entry(position);
    !entry.is_closed() && (request.routed)(document.column(position), &entry.assignees())
}

fn hints(document: &Document, mut changed: HashSet<CardId>, request: PollRequest<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for (position, entry) in document.cards() {
        let Some(id) = &entry.id else { continue };
        let changed = changed.remove(id);
        if changed || (request.sweep && is_routed(document, position, request)) {
            let listed = Some(Listed { title: entry.typed_title(), place: document.place(position) });
            hints.push(Hint { card: id.clone(), listed, changed, in_column_since: None });
        }
    }
    let mut vanished: Vec<_> = changed.into_iter().collect();
    vanished.sort();
    hints.extend(vanished.into_iter().map(Hint::changed));
    hints
}

/// It lists the card's folder of results, and so may block.
fn card(view: &View, position: Position) -> Card {
    let mut card = nested::card(&view.document, position);
    if !card.id.as_str().is_empty() {
        card.last_result_number = card.last_result_number.max(view.results.last_number(&card.id));
    }
    card
}

#[async_trait]
impl Board for MarkdownBoard {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            outputs: vec![Output::File],
            log_link_field: None,
            with_move: WithMove::Everything,
            stale_saves: true,
            columns_by_name: true,
            polls_miss_changes: false,
            marks: false,
            carries_read: false,
            write_deadline: Duration::ZERO,
            settle: Duration::ZERO,
            poll: Duration::from_secs(if self.local.is_some() { 2 } else { 15 }),
            recheck: Duration::from_secs(if self.local.is_some() { 8 } else { 60 }),
        }
    }

    fn claim(&self, owner: &str) -> Result<()> {
        self.local.as_ref().map_or(Ok(()), |path| self.claim.take(path, owner))
    }

    async fn poll(&self, request: PollRequest<'_>) -> Result<Poll> {
        if let Some(path) = self.local.clone() {
            let watch = self.watch.clone();
            blocking(move || {
                watch.follow(&path);
                Ok(())
            })
            .await?;
            crate::http::rest_for(self.watch.time_between_polls());
        }
        let document = self.poll_document(request).await;
        self.failing.store(document.is_err(), Ordering::Relaxed);
        let document = document?;
        let changed = self.worker.shared().changes.take_changed();
        Ok(Poll { columns: document.columns(), hints: hints(&document, changed, request), cursor: None })
    }

    async fn changed(&self) {
        if self.local.is_none() {
            return self.watch.event().await;
        }
        if self.failing.load(Ordering::Relaxed) {
            let _ = tokio::time::timeout(RECHECK, self.watch.event()).await;
            return;
        }
        // Our own writes cause events too, and need no poll.
        while self.view(Task::ReadLocally).await.is_ok() && !self.worker.shared().changes.was_saved_since_poll() {
            self.watch.event().await;
            tokio::time::sleep(EVENT_PAUSE).await;
        }
    }

    async fn read(&self, id: &CardId) -> Result<Option<Card>> {
        self.read_card(id, |changes, id| changes.last_save(id)).await
    }

    async fn read_and_acknowledge(&self, id: &CardId) -> Result<Option<Card>> {
        self.read_card(id, Changes::acknowledge_save).await
    }

    async fn read_with_text(&self, id: &CardId) -> Result<Option<(Card, CardText)>> {
        Ok(self.read_and_acknowledge(id).await?.map(|card| (card.clone(), card.into())))
    }

    async fn fill(&self, mut card: Card) -> Result<Card> {
        if card.results.is_empty() && !linked_files::may_have_links(&card) {
            return Ok(card);
        }
        let View { document, results } = self.view(Task::ReadLocally).await?;
        let by_position =
            || Some(Position { lane: document.lane(&card.place.column)?, slot: card.position.try_into().ok()? });
        let position = if card.id.as_str().is_empty() { by_position() } else { document.position(&card.id) };
        let results_at = |position: Position| {
            document.get(position).map(|entry| Vec::from_iter(nested::links(entry).into_iter().filter(Link::is_result)))
        };
        let links = position.and_then(results_at);
        let of_blockers = card.blockers.iter().filter_map(|blocker| results_at(document.position(&blocker.id)?));
        let given = of_blockers.chain(links.clone()).flatten().map(|link| link.path()).collect();
        let entry = position.and_then(|position| document.get(position));
        // As they stand in the file, where a link in a text that we wrote leads nowhere.
        let brief = entry.map(|entry| Brief { title: entry.title(), body: nested::body(entry).1 }).unwrap_or_default();
        blocking(move || {
            if let Some(links) = links {
                card.results = links.iter().map(|link| results.read(link, &card.id)).collect::<Result<_>>()?;
            }
            card.attachments = linked_files::attachments(&brief, &card.comments, &results, given);
            Ok(card)
        })
        .await
    }

    async fn write(&self, id: &CardId, writes: &[Write]) -> Result<()> {
        // The worker would store the files too, but one card after another. In git, it must be the only writer.
        if !self.uses_git {
            let View { document, results } = self.view(Task::ReadLocally).await?;
            edit::check(&document, id, writes)?;
            drop(document);
            let card = id.clone();
            let writes = writes.to_vec();
            blocking(move || results.store(&card, &writes)).await?;
        }
        self.worker.run(Task::Write(id.clone(), writes.to_vec())).await?;
        Ok(())
    }

    async fn find(&self, id: &CardId, writes: &[Write], _sent: Timestamp) -> Result<Landed> {
        let view = self.view(Task::Read).await?;
        Ok(edit::find(&view.document, id, writes, &view.results.folder))
    }

    async fn create(&self, card: &NewCard) -> Result<CardId> {
        self.worker.run(Task::Create(card.clone())).await?;
        Ok(identity::of_token(&card.token))
    }

    async fn brief(&self, id: &CardId) -> Result<Brief> {
        let card = self.read(id).await?.ok_or_else(|| Error::permanent("the card is no longer on the board"))?;
        Ok(Brief { title: card.title, body: card.body })
    }

    async fn edit(&self, id: &CardId, edit: &Edit) -> Result<()> {
        self.worker.run(Task::Edit(id.clone(), edit.clone())).await?;
        Ok(())
    }

    async fn archive(&self, id: &CardId) -> Result<()> {
        self.worker.run(Task::Remove(id.clone())).await?;
        Ok(())
    }

    async fn identify(&self, card: &Card) -> Result<CardId> {
        if !card.id.as_str().is_empty() {
            return Ok(card.id.clone());
        }
        let id = identity::unused_id(&self.view(Task::ReadLocally).await?.document);
        self.worker.run(Task::Identify(Box::new(card.clone()), id.clone())).await?;
        Ok(id)
    }

    fn warning(&self) -> Option<String> {
        self.worker.shared().warning.clone()
    }

    fn account(&self) -> Result<Option<String>> {
        match self.local.as_ref().filter(|path| !path.exists()) {
            Some(path) => Err(super::file::problem(path, "there is no such file here")),
            None => Ok(None),
        }
    }

    async fn list(&self) -> Result<Listing> {
        let view = self.view(Task::Read).await?;
        blocking(move || {
            let cards = view.document.cards().map(|(position, _)| card(&view, position)).collect();
            Ok(Listing { columns: view.document.columns(), cards })
        })
        .await
    }

    async fn check(&self, needs: &Needs, _fix: bool) -> Vec<Finding> {
        let mut findings = match self.view(Task::Read).await {
            Ok(view) => column_findings(needs, &view.document.columns(), "column", "Add a heading for it."),
            Err(error) => vec![error.into()],
        };
        if let Some(remote) = self.remote.clone()
            && findings.iter().all(|finding| finding.level != Level::Error || finding.missing_column.is_some())
            && let Err(error) = blocking(move || remote.try_push()).await
        {
            findings.push(error.into());
        }
        if let Some(warning) = self.warning() {
            findings.push(Finding::new(Level::Warning, warning));
        }
        if let Some(name) = &self.webhook_secret
            && let Err(error) = self.secrets.get(name)
        {
            findings.push(Error::from(error).into());
        }
        findings
    }

    fn webhook(&self, delivery: &Delivery<'_>) -> Verdict {
        let Some(name) = &self.webhook_secret else { return Verdict::Disabled };
        self.secrets.get(name).map_or(Verdict::Unauthorized, |secret| crate::forge::webhook::verdict(&secret, delivery))
    }
}
