//! The tools that kanbridge runs for agents: those of the `[tools.NAME]` tables, and the built-in ones.
//!
//! A [`Provider`] turns an agent's list of names into a [`Toolbox`]. An executor calls that itself, or its program
//! reaches it through a [`Server`].

mod built_in;
mod command;
mod files;
mod mcp_client;
pub mod mcp_host;
mod mcp_server;
mod names;
mod provider;
mod relay;
mod toolbox;
mod web;

use serde_json::{Map, Value};

pub use built_in::{needs_workspace, reads_files};
pub use files::SavedFile;
pub use mcp_host::SERVER_NAME;
pub use mcp_server::{Address, Server};
pub use names::same as same_name;
pub use provider::{Missing, Provider, Wanted};
pub use relay::relay;
pub use toolbox::Toolbox;

pub type Arguments = Map<String, Value>;

/// How many calls of one attempt run at the same time.
pub const PARALLEL_CALLS: usize = 8;

/// A tool as the model is told of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Map<String, Value>,
}

/// What the model is told about a call. A call that fails is no failure of the attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    pub is_error: bool,
    pub saved: Option<SavedFile>,
}

impl Output {
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true, saved: None }
    }
}

/// The innermost cause of an error says most.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}
