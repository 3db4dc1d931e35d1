//! Gitea, against a real server.

mod board;
mod forge;
