//! Argument parsing and printing.

mod card_commands;
mod env_file;
mod export;
mod follow;
mod live_lines;
mod logs;
mod print;
mod queue_commands;
mod queue_output;
mod replay;
mod setup_commands;
mod setup_output;
mod why;
mod wiring;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use futures_util::{FutureExt, TryFutureExt};

use crate::sandbox::landlock;
use crate::setup::Source;

/// Drag a card into a column and an agent does the work.
#[derive(Parser)]
#[command(name = "kanbridge", version)]
struct Cli {
    /// The config file [default: kanbridge.toml in the current folder, or in the nearest one above it]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Setup(setup_commands::Command),
    #[command(flatten)]
    Queue(queue_commands::Command),
    #[command(flatten)]
    Card(card_commands::Command),
    /// Repeat past runs with the current roster and compare the outputs, without writing to any board
    Replay(replay::Arguments),
    /// Connect an agent that speaks MCP only over stdio to the tools of its attempt
    #[command(hide = true)]
    ToolRelay,
    /// Become a program that Landlock confines
    #[command(hide = true)]
    Confine(landlock::Arguments),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = run(cli.command, Source { config_file: cli.config, executor: None });
    crate::logging::flush();
    outcome.unwrap_or_else(|error| {
        print::print_error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command, source: Source) -> anyhow::Result<ExitCode> {
    let env_folder = match &command {
        Command::Setup(command) => command.env_folder(&source),
        Command::Queue(_) | Command::Card(_) | Command::Replay(_) => env_file::beside_config(&source),
        Command::Confine(_) | Command::ToolRelay => None,
    };
    if let Some(folder) = env_folder {
        env_file::load(&folder)?;
    }
    // Without the box, `block_on` has every command compiled three times.
    let work = match command {
        Command::Setup(command) => command.run(source).boxed_local(),
        Command::Queue(command) => command.run(source).boxed_local(),
        Command::Card(command) => command.run(source).boxed_local(),
        Command::Replay(arguments) => replay::run(arguments, source).boxed_local(),
        Command::Confine(arguments) => return Err(landlock::confine(arguments).into()),
        Command::ToolRelay => crate::tools::relay().map_ok(|()| ExitCode::SUCCESS).boxed_local(),
    };
    tokio::runtime::Runtime::new()?.block_on(work)
}
