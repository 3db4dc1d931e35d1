//! Who can write to the repository.
//!
//! Only an administrator may ask for someone's permission, and the answer leaves out what their teams may do. Anyone
//! may list those who can be assigned, who are the writers and the members of teams that may only read.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::client::Client;
use super::wire::{User, or_default};
use crate::Result;
use crate::cache::lock;
use crate::http::Request;

/// How long it takes for a change of someone's rights to count.
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Team {
    id: u64,
    name: String,
    permission: String,
    #[serde(default, deserialize_with = "or_default")]
    units_map: BTreeMap<String, String>,
}

impl Team {
    fn can_write(&self) -> bool {
        let units = ["repo.code", "repo.issues", "repo.pulls"].into_iter().filter_map(|unit| self.units_map.get(unit));
        units.chain([&self.permission]).any(|access| matches!(access.as_str(), "write" | "admin" | "owner"))
    }
}

pub(super) struct Writers {
    ids: HashSet<i64>,
    /// The teams that may only read, but whose members count as writers because the token cannot list them.
    hidden_teams: Vec<String>,
}

impl Writers {
    pub async fn read(client: &Client) -> Result<Self> {
        let assignable: Vec<User> = client.json(client.get(&["assignees"])).await?;
        let mut ids: HashSet<i64> = assignable.iter().map(|user| user.id).collect();
        let teams: Vec<Team> = client.if_visible(client.get(&["teams"])).await?.unwrap_or_default();
        let (writing, reading): (Vec<Team>, Vec<Team>) = teams.into_iter().partition(Team::can_write);
        if reading.is_empty() {
            return Ok(Self { ids, hidden_teams: Vec::new() });
        }
        let (Some(readers), Some(writers)) = (members(client, &reading).await?, members(client, &writing).await?)
        else {
            return Ok(Self { ids, hidden_teams: reading.into_iter().map(|team| team.name).collect() });
        };
        let collaborators: Vec<User> = client.all(client.get(&["collaborators"])).await?;
        for reader in readers.difference(&writers) {
            if !collaborators.iter().any(|user| user.id == *reader) {
                ids.remove(reader);
            }
        }
        Ok(Self { ids, hidden_teams: Vec::new() })
    }

    /// The repository's own workflows count.
    pub fn include(&self, user: &User) -> bool {
        user.is_actions() || self.ids.contains(&user.id)
    }

    pub fn warning(&self) -> Option<String> {
        if self.hidden_teams.is_empty() {
            return None;
        }
        Some(format!(
            "the members of these teams may only read, but count as writers because the token cannot list them: {}. \
             Give the token the scope read:organization, and make its account an owner of the organisation",
            self.hidden_teams.join(", ")
        ))
    }
}

/// `None` if the token may not list one of the teams.
async fn members(client: &Client, teams: &[Team]) -> Result<Option<HashSet<i64>>> {
    let mut ids = HashSet::new();
    for team in teams {
        let request = Request::get(client.api(&["teams", &team.id.to_string(), "members"]));
        let Some(members) = client.all_if_visible::<User>(request).await? else { return Ok(None) };
        ids.extend(members.iter().map(|user| user.id));
    }
    Ok(Some(ids))
}

#[derive(Default)]
pub(super) struct CachedWriters(Mutex<Option<(Instant, Arc<Writers>)>>);

impl CachedWriters {
    pub async fn get(&self, client: &Client) -> Result<Arc<Writers>> {
        let cached = lock(&self.0).clone();
        match cached {
            Some((read_at, writers)) if read_at.elapsed() < KEPT_FOR => Ok(writers),
            _ => self.reload(client).await,
        }
    }

    pub async fn reload(&self, client: &Client) -> Result<Arc<Writers>> {
        let writers = Arc::new(Writers::read(client).await?);
        *lock(&self.0) = Some((Instant::now(), writers.clone()));
        Ok(writers)
    }
}
