//! One card under test, and the calls that steps make about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Board, Card, CardId, Error};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Why a step did not pass. Only the error can hold words from the board.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The method of [`Board`] with this name failed.
    Call(&'static str, Error),
    /// The board answered, but wrongly.
    Differs(&'static str),
    Stopped,
}

pub(super) fn failed(call: &'static str) -> impl FnOnce(Error) -> Failure {
    move |error| Failure::Call(call, error)
}

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::Differs(otherwise)) }
}

/// Asks the steps to end. No call is cut off, since a write could then land after the card is archived.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.0.load(Ordering::Relaxed) { Err(Failure::Stopped) } else { Ok(()) }
    }
}

/// Paces the looks at a board that may be slow to show a write.
pub(super) struct Waiting {
    until: Instant,
    pause: Duration,
}

impl Waiting {
    pub fn new(patience: Duration) -> Self {
        Self { until: Instant::now() + patience, pause: FIRST_PAUSE }
    }

    /// Pauses before the next look. Returns false if the time is up.
    pub async fn goes_on(&mut self) -> bool {
        if Instant::now() >= self.until {
            return false;
        }
        sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}

pub struct Probe<'a> {
    pub(super) board: &'a dyn Board,
    pub(super) card: CardId,
    /// How long a read may take to show a write.
    pub(super) patience: Duration,
    pub(super) stop: Stop,
}

impl<'a> Probe<'a> {
    /// A probe that expects each write to show at once.
    pub fn new(board: &'a dyn Board, card: CardId) -> Self {
        Self { board, card, patience: Duration::ZERO, stop: Stop::default() }
    }

    pub(super) async fn read(&self) -> Result<Card, Failure> {
        let card = self.board.read_and_acknowledge(&self.card).await.map_err(failed("read"))?;
        card.ok_or(Failure::Differs("a read does not find the card"))
    }

    pub(super) async fn filled(&self) -> Result<Card, Failure> {
        self.board.fill(self.read().await?).await.map_err(failed("fill"))
    }

    /// Repeats a comparison for as long as it differs and there is patience left.
    pub(super) async fn soon<T>(&self, compare: impl AsyncFn() -> Result<T, Failure>) -> Result<T, Failure> {
        let mut waiting = Waiting::new(self.patience);
        loop {
            let outcome = compare().await;
            if !matches!(outcome, Err(Failure::Differs(_))) || !waiting.goes_on().await {
                return outcome;
            }
            self.stop.check()?;
        }
    }
}
