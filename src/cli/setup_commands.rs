use std::process::ExitCode;

use crate::setup::{Setup, Source};

#[derive(clap::Subcommand)]
pub enum Command {
    Check,
}

impl Command {
    pub async fn run(self, source: Source) -> anyhow::Result<ExitCode> {
        Setup::load(&source)?;
        Ok(ExitCode::SUCCESS)
    }
}
