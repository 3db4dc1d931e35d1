//! Gitea and Forgejo: a repository's issues as a board, and its pull requests as a forge.

mod board;
mod client;
mod forge;
mod wire;
mod writers;

pub use board::Settings;
pub(crate) use board::{discover, open};
pub use forge::forge;

use crate::kinds::Kind;

pub(crate) const KIND: Kind =
    Kind { vendor: Some("Gitea"), secret_variables: &[TOKEN_ENV, "GITEA_WEBHOOK_SECRET", "FORGEJO_TOKEN"] };

const TOKEN_ENV: &str = "GITEA_TOKEN";
