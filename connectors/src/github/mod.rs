//! GitHub and GitHub Enterprise Server, as a forge and as a board. The two share all that is in this folder.

#[macro_use]
mod operations;

mod account;
mod api;
mod client;
mod forge;
mod project;
mod site;
mod token;

pub use self::forge::forge;
pub use self::project::Settings;
pub(crate) use self::project::{KIND, discover, open};
