//! What goes into the engine and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use kanbridge_connectors::{Card, CardId, Cursor, Error, Landed, Move, Poll, Traits};

use super::prompt::AttachedText;
use super::record::{BlobId, BoardRecord, CardKey, CardRecord, Controls, Past, Pending};
use super::spending::{Account, Spent};
use crate::config::{BoardName, ExecutorName};
use crate::executors::{Answer, Failure, RunKey, Stop, Try, Usage};
use crate::setup::Setup;

/// All that the engine starts from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub controls: Controls,
    pub boards: BTreeMap<BoardName, BoardRecord>,
    pub cards: BTreeMap<CardKey, CardRecord>,
    pub hints: Vec<CardKey>,
    pub spending: BTreeMap<Account, Spent>,
}

/// A set-up, with the traits of the boards that it opened.
#[derive(Clone)]
pub struct Plan {
    pub setup: Arc<Setup>,
    pub traits: BTreeMap<BoardName, Traits>,
}

pub enum Event {
    Reloaded(Plan),
    /// A poll is worth making now.
    Wake(BoardName),
    Polled(BoardName, Result<Poll, Error>),
    /// From a webhook.
    Hinted(BoardName, Vec<CardId>),
    /// The answer to [`Action::Ask`].
    Replied(CardKey, Result<Reply, Error>),
    Run(CardKey, RunKey, RunEvent),
    /// Take no more work.
    Drain,
    /// The time for finishing has run out.
    Park,
}

pub enum Reply {
    Read(Option<Box<Card>>),
    Filled(Box<Card>, Vec<AttachedText>),
    Sent,
    Found(Landed),
    Marked,
}

pub enum RunEvent {
    Handle(String),
    Usage(Usage),
    Approval(String),
    Ended(Result<Answer, Failure>),
}

#[derive(Debug)]
pub enum Action {
    Poll { board: BoardName, cursor: Option<Cursor>, sweep: bool, known: Vec<(CardId, String)> },
    /// One card has one of these under way at a time.
    Ask(CardKey, Ask),
    Start { card: CardKey, executor: ExecutorName, request: BlobId, this_try: Try },
    Stop(RunKey, Stop),
    /// End what an earlier daemon left running, then report the run as ended.
    Abandon { card: CardKey, executor: ExecutorName, request: BlobId, this_try: Try },
    Approve(RunKey, bool),
    Report(Report),
}

#[derive(Debug)]
pub enum Ask {
    Read,
    /// Names the executor that is about to get the card, if one is.
    Fill(Box<Card>, Option<ExecutorName>),
    Send(Batch),
    Find(Batch, Timestamp),
    Mark(bool),
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub writes: Vec<Pending>,
    /// The move among `writes`, in full.
    pub moved: Option<Move>,
}

/// A line for the person who watches.
#[derive(Debug)]
pub struct Report {
    pub trouble: bool,
    pub board: Option<BoardName>,
    pub card: Option<(CardId, String)>,
    pub message: String,
}

#[derive(Clone, Debug)]
pub enum Change {
    Controls(Controls),
    Board(BoardName, BoardRecord),
    Card(CardKey, Option<Box<CardRecord>>),
    Hint(CardKey, bool),
    Blob(CardKey, BlobId, Bytes),
    Past(Box<Past>),
    Spending(Account, Option<Spent>),
}

/// The changes are stored, all or none, before any of the actions is taken.
#[derive(Debug, Default)]
pub struct Decisions {
    pub changes: Vec<Change>,
    pub actions: Vec<Action>,
    /// Something cannot be found out again after a power cut, so the changes must reach the disk first.
    pub durable: bool,
}

impl Decisions {
    pub(super) fn act(&mut self, action: Action) {
        self.durable |= !matches!(
            action,
            Action::Poll { .. } | Action::Report(_) | Action::Ask(_, Ask::Read | Ask::Fill(..) | Ask::Find(..))
        );
        self.actions.push(action);
    }
}
