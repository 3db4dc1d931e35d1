//! A board with history, agents, a disk and a clock, all in memory around the real engine. It checks the promises
//! from its own side as things happen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kanbridge_connectors::{
    Arrival, Card, CardId, Column, Cursor, Error, ErrorClass, Hint, Landed, Output, Place, Poll, Token, Traits, User,
    WithMove,
};

use crate::config::Config;
use crate::engine::record::{BlobId, CardKey, Part, What};
use crate::engine::time::after;
use crate::engine::view::CardStatus;
use crate::engine::{Action, Ask, Batch, Change, Engine, Event, Plan, Reply, RunEvent, Snapshot};
use crate::executors::{Answer, Failure, FailureClass, RunKey, Try};
use crate::roster::{Agent, Roster};
use crate::setup::Setup;

pub const COLUMNS: [&str; 5] = ["Ideas", "Draft (Writer)", "Review (Editor)", "Done", "Failed"];
pub const WRITE_DEADLINE: Duration = Duration::from_secs(30);
pub const FIELD: &str = "Output";

pub struct OnBoard {
    pub card: Card,
    pub deleted: bool,
    pub landed: Vec<(Token, What)>,
    changed_at: usize,
}

pub struct Running {
    pub card: CardKey,
    pub this_try: Try,
    pub stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    Fails(ErrorClass),
    /// It takes effect, and then fails all the same.
    LosesReply(ErrorClass),
    /// It gets no answer, and takes effect later.
    LandsLate,
}

pub struct World {
    pub now: Timestamp,
    pub engine: Engine,
    pub cards: BTreeMap<CardId, OnBoard>,
    /// Asked of the board, and not yet carried out.
    pub calls: Vec<Action>,
    /// Carried out, and not yet heard of.
    pub replies: Vec<Event>,
    pub running: Vec<Running>,
    pub started: Vec<Try>,
    plan: Plan,
    disk: Snapshot,
    unsaved: Vec<Change>,
    stored_outputs: BTreeSet<(CardKey, BlobId)>,
    late_writes: Vec<(CardId, Batch)>,
    changes: usize,
    /// The arrival that the engine last read, and the run that each arrival has had.
    read_arrival: BTreeMap<CardId, String>,
    runs: BTreeMap<String, RunKey>,
}

pub fn key(id: &str) -> CardKey {
    CardKey { board: "b".into(), id: id.into() }
}

impl World {
    /// `config` ends in the board's table.
    pub fn new(config: &str, outputs: Vec<Output>) -> Self {
        let config = format!("default_executor = 'openai'\n{config}\nkind = 'markdown'");
        let agent = |id: &str| Agent { id: id.into(), prompt: id.into(), ..Agent::default() };
        let roster = Roster { agents: vec![agent("Writer"), agent("Editor")], ..Roster::default() };
        let config = Config::parse(Path::new("/nowhere/kanbridge.toml"), &config).unwrap();
        let traits = Traits {
            outputs,
            log_link_field: None,
            with_move: WithMove::Fields,
            stale_saves: false,
            columns_by_name: false,
            marks: true,
            write_deadline: WRITE_DEADLINE,
            settle: Duration::from_secs(2),
            poll: Duration::from_secs(15),
        };
        let plan = Plan { setup: Arc::new(Setup { config, roster }), traits: [("b".into(), traits)].into() };
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let mut world = Self {
            now,
            engine: Engine::new(Snapshot::default(), plan.clone(), now, 1),
            cards: BTreeMap::new(),
            calls: Vec::new(),
            replies: Vec::new(),
            running: Vec::new(),
            started: Vec::new(),
            plan,
            disk: Snapshot::default(),
            unsaved: Vec::new(),
            stored_outputs: BTreeSet::new(),
            late_writes: Vec::new(),
            changes: 0,
            read_arrival: BTreeMap::new(),
            runs: BTreeMap::new(),
        };
        world.decide();
        world
    }

    /// A person puts a card, new or not, into a column.
    pub fn drag(&mut self, id: &str, column: &str) {
        let place = Place { column: column.into(), assignees: Vec::new() };
        let card = Card::new(id, id, place);
        let entry =
            self.cards.entry(id.into()).or_insert(OnBoard { card, deleted: false, landed: vec![], changed_at: 0 });
        entry.card.moved_by = Some(User { name: "Dana".into(), handles: vec!["dana".into()] });
        self.arrive(&id.into(), column);
    }

    pub fn delete(&mut self, id: &str) {
        self.changes += 1;
        self.cards.entry(id.into()).and_modify(|entry| (entry.deleted, entry.changed_at) = (true, self.changes));
    }

    fn arrive(&mut self, id: &CardId, column: &str) {
        self.changes += 1;
        let entry = self.cards.get_mut(id).unwrap();
        (entry.deleted, entry.changed_at, entry.card.place.column) = (false, self.changes, column.into());
        entry.card.arrival = Some(Arrival { id: format!("arrival {}", self.changes), at: self.now });
    }

    pub fn card(&mut self, id: &str) -> &mut OnBoard {
        self.cards.get_mut(&id.into()).unwrap()
    }

    pub fn column(&mut self, id: &str) -> &str {
        self.card(id).card.place.column.as_str()
    }

    pub fn status(&self, id: &str) -> CardStatus {
        self.engine.card_status(&key(id)).unwrap()
    }

    pub fn tell(&mut self, event: Event) {
        self.engine.handle(event, self.now);
        self.decide();
    }

    pub fn webhook(&mut self, id: &str) {
        self.tell(Event::Hinted("b".into(), vec![id.into()]));
    }

    pub fn decide(&mut self) {
        let decisions = self.engine.decide(self.now);
        self.unsaved.extend(decisions.changes);
        if decisions.durable {
            for change in std::mem::take(&mut self.unsaved) {
                if let Change::Blob(card, id @ BlobId { part: Part::Output, .. }, _) = &change {
                    self.stored_outputs.insert((card.clone(), *id));
                }
                self.disk.apply(change);
            }
        }
        for action in decisions.actions {
            match action {
                Action::Start { card, request, this_try, .. } => self.start(card, request, this_try),
                Action::Stop(run, _) => {
                    self.running.iter_mut().filter(|it| it.this_try.key == run).for_each(|it| it.stopped = true);
                }
                Action::Abandon { card, this_try, .. } => {
                    self.replies.push(Event::Run(card, this_try.key, RunEvent::Ended(Err(stopped()))));
                }
                Action::Ask(ref card, _) => {
                    let asked = |call: &Action| matches!(call, Action::Ask(other, _) if other == card);
                    let answered = |reply: &Event| matches!(reply, Event::Replied(other, _) if other == card);
                    assert!(!self.calls.iter().any(asked) && !self.replies.iter().any(answered), "one thing at a time");
                    self.calls.push(action);
                }
                Action::Poll { .. } => self.calls.push(action),
                Action::Approve(..) | Action::Notify { .. } | Action::Report(_) => {}
            }
        }
    }

    fn start(&mut self, card: CardKey, request: BlobId, this_try: Try) {
        let output = (card.clone(), BlobId { part: Part::Output, ..request });
        assert!(!self.stored_outputs.contains(&output), "a finished run is paid for again");
        let run = self.runs.entry(self.read_arrival[&card.id].clone()).or_insert(this_try.key.clone());
        assert_eq!(*run, this_try.key, "one arrival has two runs");
        assert!(self.running.iter().all(|other| other.card != card), "a card has two tries at once");
        self.started.push(this_try.clone());
        self.running.push(Running { card, this_try, stopped: false });
        assert!(self.running.len() <= self.plan.setup.config.limits.concurrency);
    }

    pub fn end_try(&mut self, index: usize, failure: Option<FailureClass>) {
        let Running { card, this_try, stopped: asked } = self.running.remove(index);
        let outcome = match failure {
            None => Ok(Answer { text: "answer".into(), ..Answer::default() }),
            Some(_) if asked => Err(stopped()),
            Some(class) => Err(Failure::new(class, "trouble")),
        };
        self.tell(Event::Run(card, this_try.key, RunEvent::Ended(outcome)));
    }

    pub fn carry_out(&mut self, index: usize, fault: Fault) {
        let error = |class| Error::new(class, "trouble");
        let reply = match (self.calls.remove(index), fault) {
            (Action::Poll { board, cursor, sweep, .. }, Fault::None) => {
                Event::Polled(board, Ok(self.poll(cursor, sweep)))
            }
            (Action::Poll { board, .. }, _) => Event::Polled(board, Err(error(ErrorClass::Passing))),
            (Action::Ask(card, ask), Fault::None) => Event::Replied(card.clone(), self.ask(&card.id, ask)),
            (Action::Ask(card, _), Fault::Fails(class)) => Event::Replied(card, Err(error(class))),
            (Action::Ask(card, ask), Fault::LosesReply(class)) => {
                let _ = self.ask(&card.id, ask);
                Event::Replied(card, Err(error(class)))
            }
            (Action::Ask(card, ask), Fault::LandsLate) => {
                self.late_writes.extend(if let Ask::Send(batch) = ask { Some((card.id.clone(), batch)) } else { None });
                Event::Replied(card, Err(error(ErrorClass::Unanswered)))
            }
            (other, _) => unreachable!("{other:?}"),
        };
        self.replies.push(reply);
    }

    pub fn deliver(&mut self, index: usize) {
        let reply = self.replies.remove(index);
        if let Event::Replied(_, Ok(Reply::Read(Some(card)))) = &reply {
            self.read_arrival.insert(card.id.clone(), card.arrival.clone().unwrap().id);
        }
        self.tell(reply);
    }

    fn poll(&self, cursor: Option<Cursor>, sweep: bool) -> Poll {
        let since = cursor.map_or(self.changes, |cursor| cursor.as_str().parse().unwrap());
        let hints = self.cards.values().filter_map(|OnBoard { card, deleted, changed_at, .. }| {
            let changed = *changed_at > since;
            match deleted {
                true => changed.then(|| Hint::changed(card.id.clone())),
                false => (changed || sweep)
                    .then(|| Hint { changed, ..Hint::listed(card.id.clone(), "", card.place.clone()) }),
            }
        });
        let column = |heading: &str| Column::new(heading.split(' ').next().unwrap(), heading);
        Poll {
            columns: COLUMNS.map(column).into(),
            hints: hints.collect(),
            cursor: Some(self.changes.to_string().into()),
        }
    }

    fn ask(&mut self, id: &CardId, ask: Ask) -> Result<Reply, Error> {
        let entry = self.cards.get(id).filter(|entry| !entry.deleted);
        Ok(match ask {
            Ask::Read => Reply::Read(entry.map(|entry| Box::new(entry.card.clone()))),
            Ask::Fill(card, ..) => Reply::Filled(card, Default::default(), Default::default()),
            Ask::Load(_) | Ask::Create(_) => unreachable!(),
            Ask::Mark(_) => Reply::Marked,
            Ask::Send(batch) => self.write(id, batch).map(|()| Reply::Sent)?,
            Ask::Find(batch, _) => {
                let landed = self.cards[id].landed.iter().any(|(token, _)| *token == batch.writes[0].token);
                Reply::Found(if landed { Landed::Yes } else { Landed::No })
            }
        })
    }

    /// Like the vendors, it stores whatever it is sent, twice if it is sent twice.
    fn write(&mut self, id: &CardId, batch: Batch) -> Result<(), Error> {
        let entry = self.cards.get_mut(id).filter(|entry| !entry.deleted).ok_or(Error::permanent("404"))?;
        if let Some(moved) = &batch.moved {
            assert!(self.runs.contains_key(&moved.since.as_ref().unwrap().id), "a person's move is undone");
            if moved.since != entry.card.arrival {
                return Err(Error::passing("the card has moved"));
            }
        }
        for write in batch.writes {
            assert!(entry.landed.iter().all(|(token, _)| *token != write.token), "a write lands twice");
            entry.card.fields.extend(write.what.field().map(|name| (name.to_owned(), write.token.to_string())));
            entry.landed.push((write.token, write.what));
        }
        batch.moved.into_iter().for_each(|moved| self.arrive(id, moved.to.as_str()));
        Ok(())
    }

    /// A write that is on its way lands within the deadline, so it does before much time has passed.
    pub fn pass(&mut self, time: Duration) {
        for (id, batch) in std::mem::take(&mut self.late_writes) {
            let _ = self.write(&id, batch);
        }
        self.now = after(self.now, time);
        self.decide();
    }

    pub fn crash(&mut self) {
        for call in std::mem::take(&mut self.calls) {
            if let Action::Ask(card, Ask::Send(batch)) = call {
                self.late_writes.push((card.id, batch));
            }
        }
        (self.replies, self.running, self.unsaved) = (Vec::new(), Vec::new(), Vec::new());
        self.engine = Engine::new(self.disk.clone(), self.plan.clone(), self.now, 1);
        self.decide();
    }

    /// Lets the board answer all that it is asked, with no time passing.
    pub fn serve(&mut self) {
        for _ in 0..10_000 {
            match (self.replies.is_empty(), self.calls.is_empty()) {
                (false, _) => self.deliver(0),
                (true, false) => self.carry_out(0, Fault::None),
                (true, true) => return,
            }
        }
        panic!("the engine spins: {:?}", self.calls);
    }

    /// Serves the board through the engine's next deadlines, for this long.
    pub fn serve_for(&mut self, time: Duration, agents_answer: bool) {
        let end = after(self.now, time);
        loop {
            self.serve();
            if agents_answer && !self.running.is_empty() {
                self.end_try(0, None);
                continue;
            }
            let next = self.engine.next_deadline().unwrap().min(end);
            assert!(next > self.now || next == end, "a deadline has passed with nothing done");
            self.pass(next.duration_since(self.now).unsigned_abs());
            if self.now == end {
                return self.serve();
            }
        }
    }
}

fn stopped() -> Failure {
    Failure::new(FailureClass::Stopped, "stopped")
}
