//! Follows a running program: passes its output to the reader, and the reader's replies to its input.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use kanbridge_connectors::tasks;
use kanbridge_core::model::attempt::{Failure, FailureClass};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Exit, Reader, temp_file_failure};
use crate::executors::conversation::Turn;
use crate::executors::lines::Lines;
use crate::executors::permission::{self, Decision};
use crate::executors::reporter::Reporter;
use crate::executors::{FINISH_GRACE, Progress};
use crate::process::{self, Event, Process};

const STDERR_LINES: usize = 12;
/// How long a program that has been asked to cancel gets to save its conversation.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

pub struct Follower<'a, 'call> {
    process: Process,
    /// `None` once stdin is closed.
    input: Option<mpsc::UnboundedSender<String>>,
    reader: &'a mut dyn Reader,
    turn: &'a mut Turn<'call>,
    reporter: &'a Reporter,
    stderr: Lines,
    last_lines: VecDeque<String>,
}

impl<'a, 'call> Follower<'a, 'call> {
    pub fn new(
        (process, mut stdin): (Process, ChildStdin),
        first_input: String,
        reader: &'a mut dyn Reader,
        turn: &'a mut Turn<'call>,
        reporter: &'a Reporter,
    ) -> Self {
        let (input, mut pieces) = mpsc::unbounded_channel::<String>();
        // A program is free to leave its input unread.
        tasks::spawn(async move {
            while let Some(piece) = pieces.recv().await
                && stdin.write_all(piece.as_bytes()).await.is_ok()
            {}
        });
        let _ = input.send(first_input);
        Self {
            process,
            input: Some(input),
            reader,
            turn,
            reporter,
            stderr: Lines::default(),
            last_lines: VecDeque::new(),
        }
    }

    /// Follows the program until it ends or the attempt is stopped, and then ends all that it started.
    pub async fn run(mut self) -> Result<Exit, Failure> {
        let reporter = self.reporter;
        self.turn.begin(reporter).await;
        let mut status = reporter.unless_stopped(self.follow()).await;
        if status.as_ref().is_err_and(|failure| failure.class == FailureClass::Stopped) {
            status = self.wind_down().await;
        }
        self.process.end().await;
        Ok(Exit { status: status?, stderr: Vec::from(self.last_lines).join("\n") })
    }

    /// Work that was over before the stop came has been paid for, and is kept.
    async fn wind_down(&mut self) -> Result<Option<ExitStatus>, Failure> {
        if !self.reader.has_ended()
            && (self.process.has_exited() || self.reader.is_about_to_end())
            && let Ok(status) = timeout(FINISH_GRACE, self.follow()).await
        {
            return status;
        }
        if self.reader.has_ended() {
            return Ok(None);
        }
        if self.reader.cancel() {
            let _ = timeout(CANCEL_GRACE, self.follow()).await;
        }
        self.process.begin_to_end();
        let _ = timeout(process::GRACE, self.read_last_words()).await;
        let rest = self.stderr.rest();
        self.read_stderr(rest).await;
        Err(Failure::stopped())
    }

    /// A conversation must not go on, so such a program's stdout is dropped.
    async fn read_last_words(&mut self) -> Result<(), Failure> {
        loop {
            match self.process.next().await.map_err(temp_file_failure)? {
                Event::Stdout(_) if self.reader.converses() => {}
                Event::Exit(_) => return Ok(()),
                event => self.read(&event).await?,
            }
        }
    }

    /// Gives `None` if the program has said that its work is over, and lingers.
    async fn follow(&mut self) -> Result<Option<ExitStatus>, Failure> {
        let reporter = self.reporter;
        let mut deadline = None;
        let mut decision: Option<BoxFuture<'_, Decision>> = None;
        loop {
            self.send_input();
            self.turn.observe(self.reader.session(), reporter).await;
            if deadline.is_none() && self.reader.has_ended() {
                deadline = Some(Instant::now() + FINISH_GRACE);
            }
            match self.reader.permission_request() {
                Some(request) if decision.is_none() => {
                    decision = Some(Box::pin(async move { permission::decide(&request, reporter).await }));
                }
                None if decision.take().is_some() => reporter.report(Progress::ApprovalLapsed).await,
                _ => {}
            }
            let event = tokio::select! {
                biased;
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => return Ok(None),
                Some(decided) = OptionFuture::from(decision.as_mut()) => {
                    decision = None;
                    self.reader.answer_permission_request(decided);
                    continue;
                }
                event = self.process.next() => event.map_err(temp_file_failure)?,
            };
            reporter.alive();
            self.read(&event).await?;
            if let Event::Exit(status) = event {
                return Ok(Some(status));
            }
        }
    }

    async fn read(&mut self, event: &Event) -> Result<(), Failure> {
        match event {
            Event::Stdout(piece) => {
                for progress in self.reader.read(piece)? {
                    self.reporter.report(progress).await;
                }
            }
            Event::Stderr(piece) => {
                let lines = self.stderr.push_together(piece);
                self.read_stderr(lines).await;
            }
            Event::Exit(_) => {
                let rest = self.stderr.rest();
                self.read_stderr(rest).await;
            }
        }
        Ok(())
    }

    fn send_input(&mut self) {
        let piece = self.reader.take_input();
        if let Some(input) = self.input.as_ref().filter(|_| !piece.is_empty()) {
            let _ = input.send(piece);
        }
        if !self.reader.converses() || self.reader.has_ended() {
            self.input = None;
        }
    }

    async fn read_stderr(&mut self, lines: Option<String>) {
        let Some(text) = lines.filter(|text| !text.trim().is_empty()) else { return };
        let lines = || text.lines().filter(|line| !line.trim().is_empty());
        for line in lines() {
            self.reader.read_stderr(line);
        }
        let last: Vec<&str> = lines().rev().take(STDERR_LINES).collect();
        self.last_lines.extend(last.into_iter().rev().map(str::to_owned));
        self.last_lines.drain(..self.last_lines.len().saturating_sub(STDERR_LINES));
        self.reporter.log(text).await;
    }
}
