//! The real binary on a kanban.md, with syncs on and a model that answers at once. See docs/performance.md.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kanbridge_fakes::model::Model;
use tempfile::TempDir;

const SAMPLES: usize = 50;
const PATIENCE: Duration = Duration::from_secs(600);

fn main() -> Result<()> {
    latency()?;
    [500, 5000].into_iter().try_for_each(throughput)
}

fn latency() -> Result<()> {
    let bench = Bench::start("## One (Writer)\n\n## Two (Writer)\n\n## Three (Writer)\n\n## Done\n")?;
    std::thread::sleep(Duration::from_secs(2));
    println!("idle memory: {:.1} MiB", bench.memory("VmRSS")?);
    let (mut starts, mut stages) = (Vec::new(), Vec::new());
    for card in 1..=SAMPLES {
        let board = bench.board()?.replacen('\n', &format!("\n- [ ] Card {card}\n"), 1);
        fs::write(bench.dir.path().join("draft"), board)?;
        let saved = Instant::now();
        fs::rename(bench.dir.path().join("draft"), bench.dir.path().join("kanban.md"))?;
        // Reading the board meanwhile would take time from the daemon.
        std::thread::sleep(Duration::from_millis(300));
        bench.wait_until_done(card)?;
        let calls = bench.model.arrivals().split_off(3 * (card - 1));
        ensure!(calls.len() == 3, "a card took {} calls", calls.len());
        starts.push(calls[0] - saved);
        stages.extend([calls[1] - calls[0], calls[2] - calls[1]]);
    }
    println!("save to agent start: {}", spread(starts));
    println!("stage to stage: {}", spread(stages));
    Ok(())
}

fn throughput(cards: usize) -> Result<()> {
    let lines: String = (0..cards).map(|card| format!("- [ ] Card {card}\n")).collect();
    let (began, bench) = (Instant::now(), Bench::start(&format!("## One (Writer)\n{lines}\n## Done\n"))?);
    bench.wait_until_done(cards)?;
    let rate = cards as f64 / began.elapsed().as_secs_f64();
    ensure!(bench.model.count() == cards, "{cards} cards took {} calls", bench.model.count());
    println!("{cards} cards: {rate:.0} a second, at most {:.0} MiB", bench.memory("VmHWM")?);
    Ok(())
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.1?}, slowest {:.1?}", times[times.len() / 2], times[times.len() - 1])
}

struct Bench {
    daemon: Child,
    model: Model,
    dir: TempDir,
}

impl Bench {
    fn start(board: &str) -> Result<Self> {
        // The system's temporary folder may be in memory, where a sync costs nothing.
        let (model, dir) = (Model::instant(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?);
        let config = format!(
            "server.listen = '127.0.0.1:0'\nlimits = {{ runs_per_day = 1000000, concurrency = 64 }}\n\
             executors.llm = {{ kind = 'openai', base_url = '{}', model = 'stub-model' }}\n\
             boards.main = {{ kind = 'markdown', path = 'kanban.md', existing = 'run' }}",
            model.url()
        );
        fs::write(dir.path().join("kanbridge.toml"), config)?;
        fs::write(dir.path().join("AGENTS.md"), "## Writer\n- **System prompt**: Write.\n")?;
        fs::write(dir.path().join("kanban.md"), board)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_kanbridge"));
        command.arg("run").current_dir(&dir).env_clear().env("HOME", dir.path());
        Ok(Self { daemon: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, model, dir })
    }

    fn board(&self) -> Result<String> {
        Ok(fs::read_to_string(self.dir.path().join("kanban.md"))?)
    }

    fn wait_until_done(&self, cards: usize) -> Result<()> {
        let (began, done) =
            (Instant::now(), |board: String| Some(board.split_once("## Done")?.1.matches("- [ ]").count()));
        while self.model.count() < cards || done(self.board()?) != Some(cards) {
            ensure!(began.elapsed() < PATIENCE, "the cards did not finish");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// In MiB, from Linux's `/proc`.
    fn memory(&self, measure: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.daemon.id()))?;
        let line = status.lines().find(|line| line.starts_with(measure));
        Ok(line.and_then(|line| line.split_whitespace().nth(1)).context("no such measure")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}
