//! Keeps the board in git, through the `git` program so that people's own credentials work. See `docs/git.md`.

mod commit;
mod history;
mod remote;
mod work_tree;

use std::path::PathBuf;

pub use history::has_brought_back;
pub use remote::Remote;
pub use work_tree::WorkTree;

use crate::Result;

/// The most changes that the body of a commit message lists.
const MOST_LISTED: usize = 100;

/// Where the board's file lives, and what has to happen before it is read and after it is written.
pub enum Storage {
    Plain(PathBuf),
    WorkTree(WorkTree),
    Remote(Remote),
}

/// What a batch of tasks needs of the file.
#[derive(Clone, Copy, Default)]
pub struct Preparation {
    /// The file must be up to date, even if that takes a fetch.
    pub fetch: bool,
    /// A daemon is asking, so the state folder may be used and commits may be made.
    pub for_daemon: bool,
}

impl Storage {
    /// The file, ready to be read.
    pub fn prepare(&mut self, preparation: Preparation) -> Result<PathBuf> {
        match self {
            Self::Plain(path) => Ok(path.clone()),
            Self::WorkTree(tree) => tree.prepare(preparation),
            Self::Remote(remote) => remote.prepare(preparation),
        }
    }

    pub fn warning(&self) -> Option<String> {
        if let Self::WorkTree(tree) = self { tree.warning() } else { None }
    }

    /// Records changes, each described by one line. `false` if someone else's came first, and ours must be redone.
    pub fn publish(&mut self, changes: &[String]) -> Result<bool> {
        match self {
            Self::Plain(_) => Ok(true),
            Self::WorkTree(tree) => {
                tree.commit(changes);
                Ok(true)
            }
            Self::Remote(remote) => remote.push(changes),
        }
    }
}

fn message(changes: &[String]) -> String {
    match changes {
        [] => "kanbridge: Update the board".to_owned(),
        [one] => format!("kanbridge: {one}"),
        _ => {
            let listed = changes[..changes.len().min(MOST_LISTED)].join("\n- ");
            format!("kanbridge: Make {} changes to the board\n\n- {listed}", changes.len())
        }
    }
}
