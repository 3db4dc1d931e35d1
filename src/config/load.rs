use std::path::Path;

use super::Config;
use crate::problem::{Location, Problem};

impl Config {
    /// Reads `file`, or else `kanbridge.toml` in the current folder. Without that, `kanban.md` and `AGENTS.md`
    /// there are the whole set-up.
    pub fn load(_file: Option<&Path>) -> Result<Self, Problem> {
        Err(Location::default().problem("the config loader is not built yet"))
    }
}
