//! On a kanban.md.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::process::{Process, Scratch};
use crate::stub::Stub;
use crate::{spread, until};

const SAMPLES: usize = 100;

fn start(stub: &Stub, scratch: &Scratch, board: &str, concurrency: usize) -> Result<Process> {
    fs::write(scratch.path("kanban.md"), board)?;
    let board = "boards.main = { kind = 'markdown', existing = 'run' }";
    Process::start(scratch.kanbridge(&stub.model_url(), &format!("concurrency = {concurrency}"), board)?)
}

fn done(scratch: &Scratch) -> usize {
    done_in(scratch, "kanban.md")
}

pub fn done_in(scratch: &Scratch, file: &str) -> usize {
    let board = fs::read_to_string(scratch.path(file)).unwrap_or_default();
    board.split_once("## Done").map_or(0, |(_, done)| done.matches("- [ ]").count())
}

/// A new file, synced, renamed into place, and its folder synced.
fn synced_write(scratch: &Scratch, name: &str, text: &str) -> Result<Instant> {
    let mut file = File::create(scratch.path("draft"))?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    let saved = Instant::now();
    fs::rename(scratch.path("draft"), scratch.path(name))?;
    File::open(scratch.path(""))?.sync_all()?;
    Ok(saved)
}

pub fn latency() -> Result<()> {
    let (stub, scratch, elsewhere) = (Stub::start()?, Scratch::new()?, Scratch::new()?);
    let daemon = start(&stub, &scratch, "## One (Writer)\n\n## Two (Writer)\n\n## Three (Writer)\n\n## Done\n", 4)?;
    std::thread::sleep(Duration::from_secs(2));
    println!("idle memory: {:.1} MiB", daemon.memory("VmRSS")?);
    let (mut starts, mut stages, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for card in 0..SAMPLES {
        let board = fs::read_to_string(scratch.path("kanban.md"))?.replacen('\n', &format!("\n- [ ] Card {card}\n"), 1);
        let saved = synced_write(&scratch, "kanban.md", &board)?;
        // Reading the board meanwhile would take time from the daemon.
        std::thread::sleep(Duration::from_millis(100));
        until("the card is done", || done(&scratch) > card)?;
        let calls = stub.calls_from(3 * card);
        ensure!(calls.len() == 3, "a card took {} calls", calls.len());
        starts.push(calls[0] - saved);
        stages.extend([calls[1] - calls[0], calls[2] - calls[1]]);
        let began = Instant::now();
        (0..3).try_for_each(|_| synced_write(&elsewhere, "probe", &board).map(drop))?;
        writes.push(began.elapsed());
    }
    println!("save to agent call: {}\nstage to stage: {}", spread(starts), spread(stages));
    println!("three synced file writes: {}", spread(writes));
    Ok(())
}

pub fn throughput() -> Result<()> {
    for (cards, concurrency) in [(5000, 4), (500, 64), (5000, 64), (50_000, 64)] {
        let lines: String = (0..cards).map(|card| format!("- [ ] Card {card}\n")).collect();
        let (stub, scratch, began) = (Stub::start()?, Scratch::new()?, Instant::now());
        let daemon = start(&stub, &scratch, &format!("## One (Writer)\n{lines}\n## Done\n"), concurrency)?;
        until("the cards are done", || stub.calls() >= cards && done(&scratch) == cards)?;
        let (rate, memory) = (cards as f64 / began.elapsed().as_secs_f64(), daemon.memory("VmHWM")?);
        ensure!(stub.calls() == cards, "{cards} cards took {} calls", stub.calls());
        println!("{cards} cards, {concurrency} at a time: {rate:.0} a second, at most {memory:.0} MiB");
    }
    Ok(())
}
