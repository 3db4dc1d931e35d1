//! kanbridge turns a team's board into the control panel for its AI agents. The product is the binary.

pub mod cli;
mod config;
mod engine;
mod executors;
mod onboard;
mod problem;
mod roster;
mod setup;
mod workspace;
