//! Writes the log to standard error. A reader that stops reading, as after Ctrl-S or in a pager, holds up no work.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use rustix::fs::FileType;

/// In bytes. Lines beyond it are dropped and counted.
const LONGEST_QUEUE: usize = 4 << 20;
/// How long an exit waits for the reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(5);
const TICK: Duration = Duration::from_millis(250);
const LIVE_LINE: &str = "{spinner:.cyan} {elapsed:>4} {wide_msg}";

static QUEUE: OnceLock<Sender<Job>> = OnceLock::new();
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);
static LIVE_LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

enum Job {
    Write(Vec<u8>),
    ShowLiveLines(Vec<String>),
    Flush(Sender<()>),
}

/// A file never stalls, and is written directly, so that a kill loses no line.
pub(super) fn start() {
    let stat = rustix::fs::fstat(io::stderr().as_fd());
    if !stat.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile) {
        let (queue, jobs) = mpsc::channel();
        std::thread::spawn(move || serve(&jobs));
        let _ = QUEUE.set(queue);
    }
}

fn send(job: Job) {
    if let Some(queue) = QUEUE.get() {
        let _ = queue.send(job);
    }
}

/// Replaces the lines that are kept up to date below the log on a terminal.
pub fn show_live_lines(lines: Vec<String>) {
    send(Job::ShowLiveLines(lines));
}

/// Takes the live lines away while `print` writes to the terminal.
pub fn above_live_lines<T>(print: impl FnOnce() -> T) -> T {
    if super::is_on_terminal() { LIVE_LINES.suspend(print) } else { print() }
}

/// Call it before the process ends.
pub fn flush() {
    let (done, is_done) = mpsc::channel();
    show_live_lines(Vec::new());
    send(Job::Flush(done));
    let _ = is_done.recv_timeout(FLUSH_TIMEOUT);
}

fn serve(jobs: &Receiver<Job>) {
    let mut shown: BTreeMap<String, ProgressBar> = BTreeMap::new();
    loop {
        match next_job(jobs, if shown.is_empty() { Duration::MAX } else { TICK }) {
            Ok(Job::Write(line)) => {
                let _ = above_live_lines(|| io::stderr().write_all(&line));
                let is_last = QUEUED_BYTES.fetch_sub(line.len(), Ordering::Relaxed) == line.len();
                if is_last && let dropped @ 1.. = DROPPED_LINES.swap(0, Ordering::Relaxed) {
                    tracing::warn!("{dropped} lines of this log were dropped, since its reader had stopped reading");
                }
            }
            Ok(Job::ShowLiveLines(texts)) => {
                let mut before = std::mem::take(&mut shown);
                for text in texts {
                    let line = before.remove(&text).unwrap_or_else(|| live_line(text.clone()));
                    shown.insert(text, line);
                }
                before.values().for_each(ProgressBar::finish_and_clear);
            }
            Ok(Job::Flush(done)) => drop(done),
            Err(RecvTimeoutError::Timeout) => shown.values().for_each(ProgressBar::tick),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Lines that come during the pause cost their sender no system call to wake this thread.
fn next_job(jobs: &Receiver<Job>, timeout: Duration) -> Result<Job, RecvTimeoutError> {
    jobs.try_recv().or_else(|_| {
        std::thread::sleep(PAUSE);
        jobs.recv_timeout(timeout)
    })
}

fn live_line(text: String) -> ProgressBar {
    let style = ProgressStyle::with_template(LIVE_LINE).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let line = LIVE_LINES.add(ProgressBar::new_spinner().with_style(style));
    line.set_message(text);
    line
}

/// Each write is one whole line of the log.
pub(super) struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if QUEUE.get().is_none() {
            io::stderr().write_all(line)?;
        } else if QUEUED_BYTES.load(Ordering::Relaxed) > LONGEST_QUEUE {
            DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
        } else {
            QUEUED_BYTES.fetch_add(line.len(), Ordering::Relaxed);
            send(Job::Write(line.to_vec()));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
