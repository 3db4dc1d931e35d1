//! Many cards, many runs at once, and a long life, on the stub board.

use std::fs;
use std::time::Instant;

use anyhow::Result;

use crate::compare::{burst, client};
use crate::process::Scratch;
use crate::stub::Stub;
use crate::{spread, until};

fn with_cards(cards: usize) -> Result<(Stub, Scratch)> {
    let stub = Stub::start()?;
    (0..cards).for_each(|_| drop(stub.add_card()));
    Ok((stub, Scratch::new()?))
}

fn published(scratch: &Scratch, name: &str) -> Result<String> {
    let file = scratch.path(&format!(".kanbridge/{name}"));
    until("it listens", || file.exists())?;
    Ok(fs::read_to_string(file)?.trim().to_owned())
}

pub fn backlog() -> Result<()> {
    for cards in [500, 5000, 50_000] {
        let ((stub, scratch), began) = (with_cards(cards)?, Instant::now());
        let daemon = stub.kanbridge(&scratch, "concurrency = 64", "Done", "")?;
        until("the cards are done", || stub.moves() == cards)?;
        let (rate, memory) = (cards as f64 / began.elapsed().as_secs_f64(), daemon.memory("VmHWM")?);
        println!("{cards} cards: {rate:.0} a second, at most {memory:.0} MiB");
    }
    Ok(())
}

pub fn in_flight() -> Result<()> {
    let (stub, scratch) = with_cards(1000)?;
    stub.holds.send_replace(true);
    let daemon = stub.kanbridge(&scratch, "concurrency = 1000", "Done", "")?;
    until("all are in flight", || stub.calls() == 1000)?;
    println!("1000 runs in flight: {:.0} MiB", daemon.memory("VmRSS")?);
    Ok(())
}

/// 2,000 cards go round until their cap of 50 runs holds them.
pub fn history() -> Result<()> {
    let ((stub, scratch), client) = (with_cards(2000)?, client()?);
    let daemon = stub.kanbridge(&scratch, "concurrency = 64", "Again", "")?;
    until("the cards are held", || stub.moves() == 100_000)?;
    std::thread::sleep(std::time::Duration::from_secs(3));
    let (address, token) = (published(&scratch, "address")?, published(&scratch, "token")?);
    for path in ["status", "boards/main"] {
        let ask = async |_| {
            let began = Instant::now();
            client
                .get(format!("http://{address}/api/{path}"))
                .bearer_auth(&token)
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await?;
            anyhow::Ok(began.elapsed())
        };
        let times = (0..100).map(|sample| stub.runtime.block_on(ask(sample))).collect::<Result<_>>()?;
        println!("/api/{path} with 100000 transitions of history: {}", spread(times));
    }
    println!("memory: {:.0} MiB", daemon.memory("VmRSS")?);
    Ok(())
}

pub fn endurance() -> Result<()> {
    let ((stub, scratch), client) = (with_cards(0)?, client()?);
    let daemon = stub.kanbridge(
        &scratch,
        "concurrency = 64",
        "Done",
        "history.keep = '2s'\nboards.main.sweep = '1s'\nboards.main.poll = '1s'",
    )?;
    let url = format!("http://{}/hooks/main", published(&scratch, "webhook-address")?);
    for thousands in 1..=640 {
        burst(&stub, &client, Some(&url), 1000)?;
        until("the burst is done", || stub.moves() >= thousands * 1000)?;
        if thousands % 160 == 0 {
            let disk = fs::metadata(scratch.path(".kanbridge/store/db"))?.len() >> 20;
            println!(
                "after {thousands}000 transitions: {:.0} MiB of memory, {disk} MiB on disk",
                daemon.memory("VmRSS")?
            );
        }
    }
    Ok(())
}
