//! A real Gitea on a loopback port, as `.ci/peers/gitea.sh` installs it. The tests of one process share a server, and
//! each has a repository of its own. Our requests go through a proxy, which counts them and injects faults.

mod actions;
mod board;
mod forge;
mod proxy;
mod server;
mod webhooks;

pub use actions::JobResult;
pub use board::Board;
pub use forge::Forge;
pub use server::{BOT, Gitea, Repository};
