//! Gitea and Forgejo: a repository's pull requests as a forge.

mod client;
mod forge;
mod wire;
mod writers;

pub use forge::forge;

pub(crate) const TOKEN_ENV: &str = "GITEA_TOKEN";
