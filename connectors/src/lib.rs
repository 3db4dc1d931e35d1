//! Boards of every kind behind one card model and one trait. Nothing here knows of agents or the queue.

mod board;
mod cache;
pub mod forge;
pub mod git;
pub mod graphql;
#[doc(hidden)]
pub mod hosted;
pub mod http;
mod kinds;
pub mod live;
pub mod markup;
mod results;
mod secret;
pub mod tasks;

pub mod gitea;
pub mod github;
pub mod jira;
pub mod linear;
pub mod markdown;
pub mod notion;
pub mod trello;

pub use board::*;
pub use hosted::pasted_url;
pub use kanbridge_core::model::board::{Capabilities, Cursor, Hint, KnownCard, Listed, Poll, WithMove};
pub use kanbridge_core::model::card::*;
pub use kanbridge_core::model::error::*;
pub use kanbridge_core::model::ids::{CardId, ColumnId};
pub use kanbridge_core::model::write::*;
pub use kinds::*;
pub use results::*;
pub use secret::*;
