//! AGENTS.md, or a folder of one-agent files, read into agents.

use std::path::Path;

use kanbridge_connectors::fold_name;

use crate::problem::{Located, Location, Problem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    pub id: String,
    /// The heading without the id, for display.
    pub name: String,
    pub description: Option<String>,
    /// Empty when the heading has only a description. It is then an agent only where a route names it.
    pub prompt: String,
    pub model: Option<String>,
    pub tools: Vec<String>,
    pub executor: Option<Located<String>>,
    pub at: Location,
}

impl Agent {
    /// What the executor is given as the system prompt.
    pub fn system_prompt(&self) -> &str {
        if self.prompt.is_empty() { self.description.as_deref().unwrap_or_default() } else { &self.prompt }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    /// In file order, with the headings that have only a description.
    pub agents: Vec<Agent>,
}

impl Roster {
    pub fn load(_path: &Path) -> Result<Self, Problem> {
        Ok(Self::default())
    }

    /// The agent that a route or a heading means by `name`: by id, or else by display name.
    pub fn get(&self, name: &str) -> Option<&Agent> {
        let name = fold_name(name);
        let by = |key: fn(&Agent) -> &str| self.agents.iter().find(|agent| fold_name(key(agent)) == name);
        by(|agent| &agent.id).or_else(|| by(|agent| &agent.name))
    }
}
