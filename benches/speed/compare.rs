//! kanbridge, n8n and a polling script, each taking cards from the same stub board through the same stub model.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Client;

use crate::process::{Process, Scratch};
use crate::stub::Stub;
use crate::{spread, until};

const SAMPLES: usize = 200;
const BURST: usize = 1000;
const CONNECTIONS: usize = 32;
const N8N: &str = "http://127.0.0.1:5678";

pub fn all() -> Result<()> {
    measure("kanbridge", Scratch::new()?, kanbridge)?;
    measure("polling script", Scratch::new()?, script)?;
    match std::env::var_os("N8N") {
        Some(_) => measure("n8n", Scratch::new()?, n8n)?,
        None => println!("n8n is left out; benches/compare.sh brings it in"),
    }
    Ok(())
}

/// A program that has just been started, and where it takes webhooks, if it does.
type Started = (Process, Instant, Option<String>);

pub fn kanbridge(stub: &Stub, scratch: &Scratch) -> Result<Started> {
    let (began, process) = (Instant::now(), stub.kanbridge(scratch, "concurrency = 64", "Done", "")?);
    let address = scratch.path(".kanbridge/webhook-address");
    until("it listens", || address.exists())?;
    Ok((process, began, Some(format!("http://{}/hooks/main", std::fs::read_to_string(address)?.trim()))))
}

fn script(stub: &Stub, scratch: &Scratch) -> Result<Started> {
    let mut command = scratch.command("python3");
    command.args(["-c", include_str!("../poll.py"), &stub.origin]).env("no_proxy", "127.0.0.1");
    Ok((Process::start(command)?, Instant::now(), None))
}

fn n8n(stub: &Stub, scratch: &Scratch) -> Result<Started> {
    let program = std::env::var("N8N")?;
    std::fs::write(scratch.path("flow.json"), include_str!("../n8n.json").replace("STUB", &stub.origin))?;
    for step in [["import:workflow", "--input=flow.json"], ["publish:workflow", "--id=bench"]] {
        ensure!(scratch.command(&program).args(step).status()?.success(), "n8n {step:?} failed");
    }
    let mut command = scratch.command(&program);
    command.arg("start");
    let (began, process, client) = (Instant::now(), Process::start(command)?, client()?);
    // Until then it answers 200 to a webhook, and drops it.
    let ask = async || client.get(format!("{N8N}/healthz/readiness")).send().await?.error_for_status();
    until("it is ready", || stub.runtime.block_on(ask()).is_ok())?;
    Ok((process, began, Some(format!("{N8N}/webhook/card"))))
}

pub fn client() -> Result<Client> {
    Ok(kanbridge_connectors::http::client_builder().no_proxy().build()?)
}

async fn deliver(client: &Client, url: Option<&str>, body: String) -> reqwest::Result<()> {
    let Some(url) = url else { return Ok(()) };
    let request = client.post(url).header("x-trello-webhook", Stub::signature(&body));
    request.header("content-type", "application/json").body(body).send().await?.error_for_status().map(drop)
}

pub fn burst(stub: &Stub, client: &Client, url: Option<&str>, cards: usize) -> Result<()> {
    let deliveries = stream::iter(0..cards).map(|_| deliver(client, url, stub.add_card()));
    Ok(stub.runtime.block_on(deliveries.buffer_unordered(CONNECTIONS).try_collect())?)
}

pub fn measure(name: &str, scratch: Scratch, start: fn(&Stub, &Scratch) -> Result<Started>) -> Result<()> {
    let (stub, client) = (Stub::start()?, client()?);
    let (process, began, url) = start(&stub, &scratch)?;
    let (url, first) = (url.as_deref(), stub.add_card());
    until("it takes a webhook", || stub.runtime.block_on(deliver(&client, url, first.clone())).is_ok())?;
    until("the first card is done", || stub.moves() == 1)?;
    println!("{name}\n  start to the first finished card: {:.2?}", began.elapsed());
    std::thread::sleep(Duration::from_secs(10));
    let (memory, mapped) = (process.memory("VmRSS")?, process.memory("RssFile")?);
    println!("  idle memory: {memory:.1} MiB, of which {mapped:.1} are mapped files");

    let mut waits = Vec::new();
    // Each of the script's samples takes up to its interval.
    let samples = if url.is_some() { SAMPLES } else { SAMPLES / 10 };
    for card in 1..=samples {
        std::thread::sleep(Duration::from_millis(20 + if url.is_some() { 0 } else { fastrand::u64(..1000) }));
        let (body, sent) = (stub.add_card(), Instant::now());
        stub.runtime.block_on(deliver(&client, url, body))?;
        until("the card is done", || stub.moves() > card)?;
        waits.push(stub.calls_from(card)[0] - sent);
    }
    println!("  new card to agent call: {}", spread(waits));

    let (began, all) = (Instant::now(), 1 + samples + BURST);
    burst(&stub, &client, url, BURST)?;
    until("the burst is done", || stub.moves() >= all)?;
    ensure!(stub.calls() == all, "{all} cards took {} calls", stub.calls());
    println!("  burst of {BURST}: {:.1} cards a second", BURST as f64 / began.elapsed().as_secs_f64());
    Ok(())
}
