//! GitHub and GitHub Enterprise Server, as a forge.

#[macro_use]
mod operations;

mod account;
mod api;
mod client;
mod forge;
mod site;
mod token;

pub use self::forge::forge;
pub(crate) use self::token::TOKEN_VARIABLES;
