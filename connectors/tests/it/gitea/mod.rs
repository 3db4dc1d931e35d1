//! Gitea, against a real server.

mod forge;
