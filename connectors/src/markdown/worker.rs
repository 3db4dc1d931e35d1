//! The one thread that reads and writes the board's file. Tasks that arrive while it is busy share a single write.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use super::access::Access;
use super::changes::Changes;
use super::dependents::Repin;
use super::document::Document;
use super::file::Fingerprint;
use super::git::{self, Preparation, Storage};
use super::identity::{self, Identities, Known, Reconciled};
use super::pins::Pin;
use super::results::Results;
use super::source::{Source, Version};
use super::{brief, dependents, edit, hidden_folder, nested};
use crate::cache::lock;
use crate::tasks::blocking;
use crate::{Card, CardId, Edit, Error, NewCard, Place, Result, Write};

/// How often a write starts again because someone else saved first. After that it fails, and the engine retries it.
const MAX_ATTEMPTS: usize = 20;
/// How long the thread may take to clear the hidden folder when the board is closed.
const SHUTDOWN_TIME: Duration = Duration::from_millis(500);

pub enum Task {
    /// Reads the board as it is now.
    Read,
    /// Reads the board without fetching from a remote.
    ReadLocally,
    /// Reads the board for a daemon that is about to poll for the first time.
    ReadBeforeFirstPoll,
    /// Reads the board. From the first poll on, ids that a save has lost or copied are repaired.
    Poll(Known),
    /// Gives ids to the open cards at these places.
    AssignIds(HashSet<Place>),
    /// Gives this id to a card that was listed without one.
    Identify(Box<Card>, CardId),
    Write(CardId, Vec<Write>),
    Create(NewCard),
    Edit(CardId, Edit),
    /// Removes a card and its results.
    Remove(CardId),
}

impl Task {
    fn is_edit(&self) -> bool {
        !matches!(self, Self::Read | Self::ReadLocally | Self::ReadBeforeFirstPoll | Self::Poll(_))
    }
}

/// The board after a task.
#[derive(Clone, Default)]
pub struct View {
    pub document: Arc<Document>,
    pub results: Arc<Results>,
}

/// What the thread publishes after each batch of tasks.
#[derive(Default)]
pub struct Shared {
    pub changes: Changes,
    pub warning: Option<String>,
    /// The board, for as long as its file has this fingerprint.
    current: Option<(Fingerprint, View)>,
}

type Job = (Task, oneshot::Sender<Result<View>>);

pub struct Worker {
    jobs: mpsc::Sender<Job>,
    shared: Arc<Mutex<Shared>>,
    /// Disconnected when the thread ends.
    ended: Mutex<mpsc::Receiver<()>>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        // The thread ends once its queue has no sender.
        self.jobs = mpsc::channel().0;
        let _ = lock(&self.ended).recv_timeout(SHUTDOWN_TIME);
    }
}

impl Worker {
    /// `wake` is notified whenever a task finds that someone has saved the file.
    pub fn start(storage: Storage, path_in_clone: Option<PathBuf>, wake: Arc<Notify>) -> Self {
        let (jobs, queue) = mpsc::channel();
        let shared = Arc::<Mutex<Shared>>::default();
        let mut source = Source::default();
        source.path_in_clone = path_in_clone;
        let state = State {
            storage,
            source,
            shared: shared.clone(),
            wake,
            last: None,
            results: Arc::default(),
            has_polled: false,
            identities: Identities::default(),
        };
        let (running, ended) = mpsc::channel();
        std::thread::spawn(move || {
            state.serve(&queue);
            drop(running);
        });
        Self { jobs, shared, ended: Mutex::new(ended) }
    }

    pub fn shared(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    /// The board, if a `stat` shows that the file is as we last saw it. This does not wait for a write in progress.
    pub async fn view_if_unchanged(&self, path: &Path) -> Result<Option<View>> {
        let Some((fingerprint, view)) = self.shared().current.clone() else { return Ok(None) };
        let path = path.to_owned();
        blocking(move || Ok((Fingerprint::at(&path) == Some(fingerprint)).then_some(view))).await
    }

    pub async fn run(&self, task: Task) -> Result<View> {
        let (reply, answer) = oneshot::channel();
        let _ = self.jobs.send((task, reply));
        answer
            .await
            .map_err(|_| Error::board("the thread that writes the board's file has stopped; restart kanbridge"))?
    }
}

struct State {
    storage: Storage,
    source: Source,
    shared: Arc<Mutex<Shared>>,
    wake: Arc<Notify>,
    last: Option<Version>,
    results: Arc<Results>,
    has_polled: bool,
    identities: Identities,
}

/// What one attempt at a batch of tasks has done to the document.
#[derive(Default)]
struct Effects {
    /// The cards that were added, edited or given an id, or whose blockers are now other cards.
    identified: Vec<CardId>,
    written: Vec<CardId>,
    /// If ids were repaired after a save: the cards that the save changed, and what it did to their ids.
    save: Option<(Vec<CardId>, Reconciled)>,
    /// Lines for the commit message.
    summaries: Vec<String>,
}

impl State {
    fn serve(mut self, queue: &mpsc::Receiver<Job>) {
        loop {
            self.source.late.rescue(&self.source.path);
            match queue.recv_timeout(self.source.late.next_check()) {
                Ok(first) => self.answer(std::iter::once(first).chain(queue.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.source.late.clean_up(0),
            }
        }
    }

    fn answer(&mut self, jobs: impl Iterator<Item = Job>) {
        let (tasks, replies): (Vec<_>, Vec<_>) = jobs.unzip();
        let outcomes = self.run_batch(&tasks).unwrap_or_else(|error| vec![Err(error); tasks.len()]);
        let view = View { document: self.last_document(), results: self.results.clone() };
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            let _ = reply.send(outcome.map(|()| view.clone()));
        }
    }

    fn last_document(&self) -> Arc<Document> {
        self.last.as_ref().map(|last| last.document.clone()).unwrap_or_default()
    }

    fn run_batch(&mut self, tasks: &[Task]) -> Result<Vec<Result<()>>> {
        for attempt in 0..MAX_ATTEMPTS {
            if let Some(outcomes) = self.attempt(tasks, attempt > 0)? {
                return Ok(outcomes);
            }
        }
        Err(Error::passing(format!("{} changes too often to be written to", self.source.name().display())))
    }

    /// Each task's outcome. `None` if someone else saved first, in which case nothing was changed.
    fn attempt(&mut self, tasks: &[Task], is_retry: bool) -> Result<Option<Vec<Result<()>>>> {
        let poll = tasks.iter().find_map(|task| if let Task::Poll(known) = task { Some(known) } else { None });
        let is_first_poll = poll.is_some() && !self.has_polled;
        let repairs_ids = self.has_polled || poll.is_some();

        let path = self.storage.prepare(Preparation {
            fetch: tasks.iter().any(|task| matches!(task, Task::Read | Task::Poll(_))),
            for_daemon: repairs_ids || tasks.iter().any(|task| matches!(task, Task::ReadBeforeFirstPoll)),
        })?;
        let has_moved = path != self.source.path;
        self.source.path = path;
        if is_first_poll {
            self.source.late.adopt(&self.source.path);
        }
        let mut version = self.source.load(self.last.as_ref(), poll.is_some() || is_retry)?;
        let before = self.last_document();
        let was_saved = is_first_poll || !Arc::ptr_eq(&before, &version.document);
        if was_saved || has_moved {
            self.results = Arc::new(Results::beside(&self.source.path));
        }
        if poll.is_some() {
            self.restrict_folders();
        }

        let mut effects = Effects::default();
        let mut outcomes = vec![Ok(()); tasks.len()];
        let needs_repair = was_saved && repairs_ids;
        if needs_repair || tasks.iter().any(Task::is_edit) {
            let mut document = Document::clone(&version.document);
            if needs_repair {
                effects.save = Some(self.repair_ids(&mut document, &before, poll));
            }
            outcomes = tasks.iter().map(|task| self.perform(task, &mut document, &mut effects)).collect();
            if needs_repair || !effects.identified.is_empty() {
                follow_titles(&mut document, &before, &mut effects);
            }
            let Some(stored) = self.store(&version, document, &effects.summaries)? else { return Ok(None) };
            version = stored;
            // Git has to find the folder in order to commit that its files are gone.
            if tasks.iter().any(|task| matches!(task, Task::Remove(_))) {
                self.results.remove_folder_if_empty();
            }
        }
        self.has_polled = repairs_ids;
        self.publish(version, effects, was_saved, poll.is_some());
        Ok(Some(outcomes))
    }

    /// Writes the document to the file, and to git if the board is there. `None` if someone else saved first.
    fn store(&mut self, old: &Version, document: Document, summaries: &[String]) -> Result<Option<Version>> {
        let Some(stored) = self.source.store(old, document)? else { return Ok(None) };
        let has_written = !Arc::ptr_eq(&stored.saved, &old.saved) || !summaries.is_empty();
        if has_written && !self.storage.publish(summaries)? {
            return Ok(None);
        }
        Ok(Some(stored))
    }

    /// Makes the outcome of a batch the current state of the board.
    fn publish(&mut self, version: Version, effects: Effects, was_saved: bool, is_poll: bool) {
        let changed_by_save = effects.save.iter().flat_map(|(changed, _)| changed);
        for id in effects.identified.iter().chain(changed_by_save) {
            if let Some(position) = version.document.position(id) {
                self.identities.note(id, nested::wording(version.document.entry(position)));
            }
        }
        let view = View { document: version.document.clone(), results: self.results.clone() };
        let warning = self.storage.warning().or_else(|| self.source.warning(&version));

        let mut shared = lock(&self.shared);
        shared.current = version.saved.is_fingerprint_reliable.then_some((version.saved.fingerprint, view));
        shared.warning = warning;
        self.last = Some(version);
        let changes = &mut shared.changes;
        changes.add_changed(effects.identified);
        for id in &effects.written {
            changes.record_write(id);
        }
        if let Some((changed, reconciled)) = effects.save {
            changes.record_save(changed, reconciled);
        }
        if is_poll {
            changes.set_saved_since_poll(false);
        } else if was_saved {
            changes.set_saved_since_poll(true);
            self.wake.notify_one();
        }
    }

    /// Also returns the cards that the save changed. The first poll compares the file with what the daemon knows.
    fn repair_ids(
        &mut self,
        document: &mut Document,
        before: &Document,
        poll: Option<&Known>,
    ) -> (Vec<CardId>, Reconciled) {
        let is_back = |id: &CardId| git::has_brought_back(&self.source.path, id);
        if let Some(known) = poll
            && !self.has_polled
        {
            let reconciled = self.identities.reconcile(document, &Document::default(), known, is_back);
            return (known.changed_in(document), reconciled);
        }
        let reconciled = self.identities.reconcile(document, before, &Known::default(), is_back);
        (identity::changed(before, document), reconciled)
    }

    /// The board may have been made more private since these folders were made.
    fn restrict_folders(&self) {
        let Results { board, dir, folder } = &*self.results;
        let Ok(access) = Access::of(board) else { return };
        for folder in [dir.join(folder), hidden_folder::path(board)] {
            let _ = access.restrict_folder(&folder);
        }
    }

    fn perform(&self, task: &Task, document: &mut Document, effects: &mut Effects) -> Result<()> {
        match task {
            Task::Read | Task::ReadLocally | Task::ReadBeforeFirstPoll | Task::Poll(_) => {}
            Task::AssignIds(places) => {
                let without_id = document.cards().filter(|(_, entry)| entry.id.is_none() && !entry.is_closed());
                let positions = without_id
                    .map(|(position, _)| position)
                    .filter(|position| places.contains(&document.place(*position)));
                for position in positions.collect::<Vec<_>>() {
                    effects.summaries.push(format!("Take up {}", edit::quoted_title(document, position)));
                    effects.identified.push(identity::assign_id(document, position));
                }
            }
            Task::Identify(card, id) => {
                let position = identity::assign_id_to_listed(document, card, id)?;
                effects.summaries.push(format!("Take up {}", edit::quoted_title(document, position)));
                effects.identified.push(id.clone());
            }
            Task::Write(id, writes) => {
                let summary = edit::summary(document, id, writes)?;
                // The files go first, so that no link is ever broken.
                self.results.store(id, writes)?;
                edit::apply(document, id, writes, &self.results.folder)?;
                effects.summaries.push(summary);
                effects.written.push(id.clone());
            }
            Task::Create(new) => {
                let id = identity::of_token(&new.token);
                if brief::add(document, new)? {
                    if let Some(position) = document.position(&id) {
                        effects.summaries.push(format!("Add {}", edit::quoted_title(document, position)));
                    }
                    effects.identified.push(id);
                }
            }
            Task::Edit(id, change) => {
                let (position, _) = edit::check(document, id, &[])?;
                brief::edit(document, position, change);
                effects.summaries.push(format!("Edit {}", edit::quoted_title(document, position)));
                effects.identified.push(id.clone());
            }
            Task::Remove(id) => {
                let Some(position) = document.position(id) else { return Ok(()) };
                self.results.remove(id)?;
                effects.summaries.push(format!("Remove {}", edit::quoted_title(document, position)));
                document.remove(position);
            }
        }
        Ok(())
    }
}

/// Pins each blocker that is named by its title, and has the cards read again whose blockers changed.
fn follow_titles(document: &mut Document, before: &Document, effects: &mut Effects) {
    for Repin { card, kept: mut pins, unpinned } in dependents::repins(before, document) {
        for (name, blocker) in unpinned {
            let id = document.entry(blocker).id.clone().unwrap_or_else(|| {
                effects.summaries.push(format!("Take up {}", edit::quoted_title(document, blocker)));
                let id = identity::assign_id(document, blocker);
                effects.identified.push(id.clone());
                id
            });
            pins.push(Pin::new(&name, id));
        }
        effects.summaries.push(format!("Pin the blockers of {}", edit::quoted_title(document, card)));
        document.replace(card, document.entry(card).with_pins(&pins));
    }
    effects.identified.extend(dependents::changed(before, document));
}
