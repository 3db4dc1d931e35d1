//! Strict stand-ins, on loopback, for the services that kanbridge talks to.

pub mod fuzz;
pub mod gitea;
pub mod github;
pub mod hermes;
pub mod jira;
pub mod kit;
pub mod linear;
pub mod markdown;
pub mod model;
pub mod notion;
pub mod postgres;
pub mod receiver;
pub mod trello;
