//! The one thread that touches the board's file. What is asked of it while it is busy is done in a single write.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::document::Document;
use super::file::{self, LARGEST_BOARD, Saved, Stamp, problem};
use super::results::Results;
use super::{edit, identity, parse, partial};
use crate::hosted::lock;
use crate::{CardId, Error, Place, Result, Write};

/// How often a write gives way to other saves before it fails as passing.
const TRIES: usize = 20;
/// An editor leaves the file missing or empty for a moment. That is waited out, not reported.
const SAVE_TIME: Duration = Duration::from_millis(300);
const SAVE_STEP: Duration = Duration::from_millis(5);

pub enum Task {
    Look,
    /// Starts to mend ids, which nothing does before a daemon polls. It brings the cards known from before a restart.
    Poll(Vec<(CardId, String)>),
    /// Gives ids to the open cards at these places.
    Name(HashSet<Place>),
    Write(CardId, Vec<Write>),
}

/// The board after a task.
#[derive(Clone, Default)]
pub struct View {
    pub document: Arc<Document>,
    pub results: Arc<Results>,
}

/// What others' saves have done, until the board passes it on.
#[derive(Default)]
pub struct News {
    /// There was a save since the last poll.
    pub saved: bool,
    pub changed: HashSet<CardId>,
    pub restored: HashSet<CardId>,
}

type Job = (Task, oneshot::Sender<Result<View>>);

pub struct Keeper {
    jobs: mpsc::Sender<Job>,
    pub news: Arc<Mutex<News>>,
}

impl Keeper {
    pub fn start(path: PathBuf) -> Self {
        let (jobs, queue) = mpsc::channel();
        let news = Arc::<Mutex<News>>::default();
        let state = State {
            path,
            news: news.clone(),
            view: View::default(),
            saved: None,
            settled: false,
            polled: false,
            doubted: None,
            failing: false,
        };
        std::thread::spawn(move || state.serve(&queue));
        Self { jobs, news }
    }

    pub async fn ask(&self, task: Task) -> Result<View> {
        let (reply, answer) = oneshot::channel();
        let _ = self.jobs.send((task, reply));
        answer.await.map_err(|_| Error::board("the board's file is no longer being kept; restart kanbridge"))?
    }
}

struct State {
    path: PathBuf,
    news: Arc<Mutex<News>>,
    /// The last good version, and the file it stands for.
    view: View,
    saved: Option<Arc<Saved>>,
    /// Whether the file's stamp alone tells that it is unchanged.
    settled: bool,
    polled: bool,
    /// A version that seems cut short, and when it was first seen.
    doubted: Option<(Stamp, Instant)>,
    failing: bool,
}

impl State {
    fn serve(mut self, queue: &mpsc::Receiver<Job>) {
        while let Ok(first) = queue.recv() {
            let (tasks, replies): (Vec<_>, Vec<_>) = std::iter::once(first).chain(queue.try_iter()).unzip();
            let outcomes = (0..TRIES).find_map(|_| self.attempt(&tasks).transpose()).unwrap_or_else(|| {
                Err(Error::passing(format!("{} is being saved too often to write to", self.path.display())))
            });
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); tasks.len()]);
            for (reply, outcome) in replies.into_iter().zip(outcomes) {
                let _ = reply.send(outcome.map(|()| self.view.clone()));
            }
        }
    }

    /// Each task's outcome. `None` if a save came between, which leaves everything as it was.
    fn attempt(&mut self, tasks: &[Task]) -> Result<Option<Vec<Result<()>>>> {
        let poll = tasks.iter().find_map(|task| if let Task::Poll(known) = task { Some(known) } else { None });
        let first_poll = poll.filter(|_| !self.polled);
        self.settled &= poll.is_none();
        let (mut saved, fresh) = self.load_patiently()?;
        let is_news = fresh.is_some() || first_poll.is_some();
        if !is_news && tasks.iter().all(|task| matches!(task, Task::Look | Task::Poll(_))) {
            self.saved = Some(saved);
            lock(&self.news).saved &= poll.is_none();
            return Ok(Some(vec![Ok(()); tasks.len()]));
        }

        let before = self.view.document.clone();
        let mut document = fresh.unwrap_or_else(|| Document::clone(&before));
        let (mut restored, mut changed) = (Vec::new(), Vec::new());
        if is_news {
            self.view.results = Arc::new(Results::beside(&self.path));
            if self.polled || poll.is_some() {
                restored = identity::reconcile(&mut document, &before, first_poll.map_or(&[], Vec::as_slice));
            }
            if self.polled {
                changed = identity::changed(&before, &document);
            }
        }
        let mut named = Vec::new();
        let outcomes = tasks.iter().map(|task| self.perform(task, &mut document, &mut named)).collect();

        let text = document.render();
        if text != saved.text {
            if text.len() > LARGEST_BOARD {
                return Err(file::too_large(&self.path));
            }
            let unwritable = |error| {
                problem(
                    &self.path,
                    format!("cannot be replaced: {error}; kanbridge needs to write to the file and its folder"),
                )
            };
            let Some(stamp) = file::replace(&self.path, &saved, &text).map_err(unwritable)? else {
                self.settled = false;
                return Ok(None);
            };
            (saved, self.settled) = (Arc::new(Saved { text, stamp }), false);
        }
        (self.saved, self.view.document) = (Some(saved), Arc::new(document));
        self.polled |= poll.is_some();
        let mut news = lock(&self.news);
        news.saved = (news.saved || is_news) && poll.is_none();
        news.changed.extend(named);
        news.changed.extend(changed.into_iter().chain(restored.iter().cloned()));
        news.restored.extend(restored);
        Ok(Some(outcomes))
    }

    fn perform(&self, task: &Task, document: &mut Document, named: &mut Vec<CardId>) -> Result<()> {
        match task {
            Task::Look | Task::Poll(_) => {}
            Task::Name(places) => {
                let unnamed = document.cards().filter(|(_, entry)| entry.id.is_none() && !entry.is_ticked());
                let spots = unnamed.map(|(spot, _)| spot).filter(|spot| places.contains(&document.place(*spot)));
                named.extend(spots.collect::<Vec<_>>().into_iter().map(|spot| identity::name(document, spot)));
            }
            Task::Write(id, writes) => edit::apply(document, id, writes, &self.view.results.folder)?,
        }
        Ok(())
    }

    fn load_patiently(&mut self) -> Result<(Arc<Saved>, Option<Document>)> {
        let start = Instant::now();
        loop {
            let loaded = self.load();
            if loaded.is_ok() || self.failing || self.saved.is_none() || start.elapsed() > SAVE_TIME {
                self.failing = loaded.is_err();
                return loaded;
            }
            std::thread::sleep(SAVE_STEP);
        }
    }

    /// The file as it is now, and its document if that is not the one we have.
    fn load(&mut self) -> Result<(Arc<Saved>, Option<Document>)> {
        let stamp = Stamp::at(&self.path);
        if let Some(saved) = self.saved.as_ref().filter(|saved| self.settled && Some(saved.stamp) == stamp) {
            return Ok((saved.clone(), None));
        }
        self.settled = false;
        let saved = Arc::new(file::read(&self.path)?);
        let old_text = self.saved.as_ref().map(|old| old.text.as_str());
        if old_text == Some(&saved.text) {
            self.settled = stamp == Some(saved.stamp) && saved.stamp.is_settled();
            return Ok((saved, None));
        }
        let document = parse::parse(&saved.text).map_err(|flaw| {
            let line = flaw.line.map(|line| format!(":{line}")).unwrap_or_default();
            Error::board(format!("{}{line}: {}", self.path.display(), flaw.message))
        })?;
        let doubt = partial::doubt(old_text.unwrap_or_default(), &self.view.document, &saved.text, &document);
        let since = self.doubted.filter(|(stamp, _)| *stamp == saved.stamp).map_or_else(Instant::now, |(_, at)| at);
        self.doubted = Some((saved.stamp, since));
        if doubt.is_some_and(|doubt| since.elapsed() < doubt) || Stamp::at(&self.path) != Some(saved.stamp) {
            return Err(problem(
                &self.path,
                "the file seems to be only partly saved, as its end is missing; save it again",
            ));
        }
        Ok((saved, Some(document)))
    }
}
