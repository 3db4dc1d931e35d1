//! The work behind the commands that set kanbridge up and show how it reads a set-up.

pub mod check;
pub mod demo;
pub mod demo_agents;
mod flow;
pub mod health;
pub mod init;
pub mod listing;
pub mod live;
mod needs;
mod pasted;
pub mod templates;
