//! GitHub, with the organisation `acme` and its repository `app`. [`Repository`] drives it as a forge.

mod api;
mod git;
mod mutations;
mod pulls;
mod query;
mod repository;
mod rest;
mod schema;
mod state;

pub use repository::Repository;
pub use schema::schema_violations;
pub use state::{APP, BRIDGE, MEMBER, State, TOKEN};
