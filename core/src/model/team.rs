//! A team: agents, and the connections between them. A transition stores its team, so these types are part of the
//! state format.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Team {
    pub id: String,
    /// The heading without the id, for display.
    pub name: String,
    /// Of its heading, from 1.
    pub line: usize,
    /// In file order, and never empty. The sender of the first one starts.
    pub connections: Vec<Connection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    /// Ids in the roster.
    pub from: String,
    pub to: String,
    pub trigger: Trigger,
    pub transform: Transform,
    pub max_rounds: u32,
    pub cooldown: Duration,
    pub stop_keyword: Option<String>,
    /// `A -> B, C` puts two connections on one line.
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    OnComplete,
    OnIdle(Duration),
    OnKeyword(String),
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transform {
    FullOutput,
    /// This many of the last lines.
    Raw(usize),
    PromptWrap(String),
    /// By this agent, here and for `AiRouting`.
    Summary(String),
    AiRouting(String),
}

impl Trigger {
    pub fn word(&self) -> &'static str {
        match self {
            Self::OnComplete => "on-complete",
            Self::OnIdle(_) => "on-idle",
            Self::OnKeyword(_) => "on-keyword",
            Self::Always => "always",
        }
    }
}

impl Transform {
    pub fn word(&self) -> &'static str {
        match self {
            Self::FullOutput => "full-output",
            Self::Raw(_) => "raw",
            Self::PromptWrap(_) => "prompt-wrap",
            Self::Summary(_) => "summary",
            Self::AiRouting(_) => "ai-routing",
        }
    }

    /// The agent that carries it out, if it takes one.
    pub fn agent(&self) -> Option<&str> {
        match self {
            Self::Summary(agent) | Self::AiRouting(agent) => Some(agent),
            Self::FullOutput | Self::Raw(_) | Self::PromptWrap(_) => None,
        }
    }
}

impl Connection {
    pub fn new(from: &str, to: &str) -> Self {
        Self {
            from: from.to_owned(),
            to: to.to_owned(),
            trigger: Trigger::OnComplete,
            transform: Transform::FullOutput,
            max_rounds: 5,
            cooldown: Duration::from_secs(3),
            stop_keyword: None,
            line: 0,
        }
    }
}

impl Team {
    pub fn first(&self) -> &str {
        self.connections.first().map_or("", |connection| &connection.from)
    }

    /// In the order in which they are first named.
    pub fn members(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let named = self.connections.iter().flat_map(|connection| [&*connection.from, &*connection.to]);
        named.filter(|agent| seen.insert(*agent)).collect()
    }

    /// The members, and the agents that carry out transforms.
    pub fn agents(&self) -> impl Iterator<Item = &str> {
        self.members().into_iter().chain(self.connections.iter().filter_map(|connection| connection.transform.agent()))
    }

    /// `from`, and the agents that it leads to over the connections, by index, that are `open`.
    pub fn reach<'a>(
        &'a self,
        from: impl IntoIterator<Item = &'a str>,
        open: impl Fn(usize, &Connection) -> bool,
    ) -> BTreeSet<&'a str> {
        let mut unvisited: Vec<&str> = from.into_iter().collect();
        let mut reached = BTreeSet::new();
        while let Some(agent) = unvisited.pop() {
            if reached.insert(agent) {
                let onward = self.connections.iter().enumerate().filter(|(at, it)| it.from == agent && open(*at, it));
                unvisited.extend(onward.map(|(_, connection)| connection.to.as_str()));
            }
        }
        reached
    }

    pub fn leads(&self, from: &str, to: &str) -> bool {
        self.reach([from], |_, _| true).contains(to)
    }

    pub fn is_in_loop(&self, connection: &Connection) -> bool {
        self.leads(&connection.to, &connection.from)
    }

    /// The agents whose last answers become the result, if every connection fires and the team ends well.
    pub fn result_agents(&self) -> BTreeSet<&str> {
        let members = self.members();
        let mut agents = BTreeSet::new();
        for &agent in &members {
            let outgoing: Vec<&Connection> = self.connections.iter().filter(|it| it.from == agent).collect();
            if outgoing.is_empty() {
                agents.insert(agent);
            } else if outgoing.iter().all(|connection| self.goes_back(connection)) {
                for back in outgoing {
                    let is_in_loop = |agent: &str| self.leads(&back.to, agent) && self.leads(agent, &back.from);
                    // Without a stop keyword, a loop ends at the connection that runs out of rounds first.
                    let of_loop = self.connections.iter().filter(|it| is_in_loop(&it.from) && is_in_loop(&it.to));
                    match of_loop.min_by_key(|connection| connection.max_rounds) {
                        Some(last) if back.stop_keyword.is_none() && !self.goes_back(last) => {
                            agents.insert(last.from.as_str());
                        }
                        _ => agents.extend(members.iter().copied().filter(|member| is_in_loop(member))),
                    }
                }
            }
        }
        agents
    }

    /// Whether it returns to an agent through whom alone its sender is reached, as from a reviewer to the writer.
    pub fn goes_back(&self, connection: &Connection) -> bool {
        let without = self.reach([self.first()], |_, other| other.from != connection.to);
        connection.from == connection.to || !without.contains(connection.from.as_str())
    }
}
