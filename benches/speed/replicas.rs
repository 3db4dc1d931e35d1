//! On a real PostgreSQL, which `.ci/peers/postgres.sh` installs.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::compare::{kanbridge, measure};
use crate::process::{Process, Scratch};
use crate::stub::Stub;
use crate::until;

const BOARDS: usize = 30;
const CARDS: usize = 16;
const AGENT_TAKES: Duration = Duration::from_secs(1);

pub fn beside_sled() -> Result<()> {
    measure("on sled", Scratch::new()?, kanbridge)?;
    measure("on PostgreSQL", Scratch::with_postgres()?, kanbridge)
}

fn start(stub: &Stub, scratch: &Scratch, name: usize) -> Result<Process> {
    let board = |at| format!("boards.b{at} = {{ kind = 'markdown', path = '{at}.md' }}\n");
    let mut command =
        scratch.kanbridge(&stub.model_url(), "concurrency = 8", &(0..BOARDS).map(board).collect::<String>())?;
    command.env("KANBRIDGE_STATE_DIR", format!(".{name}"));
    Process::start(command)
}

fn fill_boards(scratch: &Scratch, cards: usize) -> Result<()> {
    let lines: String = (0..cards).map(|card| format!("- [ ] Card {card}\n")).collect();
    let board = format!("## One (Writer)\n{lines}\n## Done\n");
    Ok((0..BOARDS).try_for_each(|at| fs::write(scratch.path(&format!("{at}.md")), &board))?)
}

fn done(scratch: &Scratch) -> usize {
    (0..BOARDS).map(|at| crate::file::done_in(scratch, &format!("{at}.md"))).sum()
}

/// Idle, with the boards spread.
fn replicas(stub: &Stub, count: usize) -> Result<(Scratch, Vec<Process>)> {
    let scratch = Scratch::with_postgres()?;
    fill_boards(&scratch, 0)?;
    let processes = (0..count).map(|name| start(stub, &scratch, name)).collect::<Result<_>>()?;
    std::thread::sleep(Duration::from_secs(5));
    Ok((scratch, processes))
}

pub fn with_slow_agents() -> Result<()> {
    for count in [1, 3] {
        let stub = Stub::start()?;
        stub.delay_answers(AGENT_TAKES);
        let ((scratch, _processes), began, all) = (replicas(&stub, count)?, Instant::now(), BOARDS * CARDS);
        fill_boards(&scratch, CARDS)?;
        until("the cards are done", || stub.calls() >= all && done(&scratch) == all)?;
        ensure!(stub.calls() == all, "{all} cards took {} calls", stub.calls());
        println!("{count} replicas, {all} cards: {:.1} a second", all as f64 / began.elapsed().as_secs_f64());
    }
    Ok(())
}

/// From the signal until a card that was added to every board just after it has finished.
pub fn takeover() -> Result<()> {
    for (name, signal) in [("a kill", Signal::KILL), ("a freeze", Signal::STOP), ("a stop", Signal::TERM)] {
        let mut times = Vec::new();
        for _ in 0..3 {
            let stub = Stub::start()?;
            let (scratch, processes) = replicas(&stub, 2)?;
            std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
            let began = Instant::now();
            processes[0].signal(signal)?;
            fill_boards(&scratch, 1)?;
            until("the cards are done", || done(&scratch) == BOARDS)?;
            times.push(began.elapsed());
        }
        println!("after {name}: {times:.2?}");
    }
    Ok(())
}
