//! GitHub, with the organisation `acme` and its repository `app`. [`Repository`] drives it as a forge, and [`Fake`]
//! as a board.

mod api;
mod board;
mod git;
mod issues;
mod look;
mod mutations;
mod project;
mod pulls;
mod query;
mod repository;
mod rest;
mod schema;
mod state;
mod webhooks;

pub use board::Fake;
pub use repository::Repository;
pub use schema::schema_violations;
pub use state::{APP, BRIDGE, MEMBER, State, TOKEN};
pub use webhooks::WEBHOOK_SECRET;
