//! How much of each vendor's rate limit a backlog uses, and whether it draws a 429. See docs/performance.md.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Duration;

use kanbridge_fakes::kit::{Hosted, Kind, OWNER, RateLimit};
use kanbridge_fakes::model::Model;
use kanbridge_fakes::{jira, linear, notion, trello};

/// Left out of the share, since the burst at the start would flatter it.
const WARM_UP: Duration = Duration::from_secs(20);
const MEASURED: Duration = Duration::from_secs(120);

fn main() -> Result<(), Box<dyn Error>> {
    measure("Notion", &notion::Fake::start(), 180, 60)?;
    measure("Trello", &trello::Fake::start(), 100, 10)?;
    measure("Jira", &jira::Fake::start(), 50, 1)?;
    measure("Linear", &linear::Fake::start(), 2500, 3600)
}

/// The daemon has its default settings, and the model answers at once.
fn measure(name: &str, fake: &dyn Hosted, requests: usize, seconds: u64) -> Result<(), Box<dyn Error>> {
    let (model, dir, control) = (Model::instant(), tempfile::tempdir()?, fake.control());
    let window = Duration::from_secs(seconds);
    let allowed = requests as f64 * MEASURED.div_duration_f64(window);
    // A card takes at least four requests, so the backlog outlasts the run.
    for _ in 0..allowed as usize / 3 + requests / 50 {
        fake.add_card(OWNER, "Draft", "Tides", "For readers who have never sailed.");
    }
    control.limit(Some(RateLimit { requests, window }));

    let mut board: toml::Table = fake.config().parse()?;
    board.remove("rate_limit");
    let config = format!(
        "default_executor = 'llm'\nserver.listen = '127.0.0.1:0'\nlimits.runs_per_day = 100000\n\
         executors.llm = {{ kind = 'openai', base_url = '{}', model = 'stub-model' }}\n\
         [boards.main]\n{board}existing = 'run'\nroutes = [{{ column = 'Draft', agent = 'Writer', next = 'Done' }}]",
        model.url()
    );
    std::fs::write(dir.path().join("kanbridge.toml"), config)?;
    std::fs::write(dir.path().join("AGENTS.md"), "## Writer\n- **System prompt**: Write.\n")?;
    let mut daemon = Command::new(env!("CARGO_BIN_EXE_kanbridge"));
    daemon.arg("run").current_dir(&dir).env_clear().env("HOME", dir.path()).envs(fake.env());
    let mut daemon = daemon.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

    std::thread::sleep(WARM_UP);
    let before = control.count(Kind::ALL);
    std::thread::sleep(MEASURED);
    let share = 100.0 * (control.count(Kind::ALL) - before) as f64 / allowed;
    daemon.kill()?;
    daemon.wait()?;
    let (refused, moved) = (control.over_limit(), control.count(&[Kind::Move]));
    println!("{name}: {share:.1}% of {requests} requests in {seconds} s, {refused} refused, {moved} cards finished");
    Ok(())
}
