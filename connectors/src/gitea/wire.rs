//! What the board and the forge both read of Gitea's JSON.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// The id of the built-in account that workflows act as.
const ACTIONS_USER: i64 = -2;

/// Gitea writes an empty list as `null`.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// The default is nobody, for what a deleted account or a migration left.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct User {
    pub id: i64,
    pub login: String,
}

impl User {
    pub fn is_actions(&self) -> bool {
        self.id == ACTIONS_USER
    }
}

#[derive(Deserialize)]
pub(super) struct Repository {
    pub owner: User,
    pub name: String,
    pub full_name: String,
    pub private: bool,
    #[serde(default)]
    pub archived: bool,
    #[serde(default)]
    pub has_issues: bool,
    /// `None` where the issues are in another tracker.
    pub internal_tracker: Option<Tracker>,
    #[serde(default)]
    pub has_pull_requests: bool,
    #[serde(default)]
    pub has_actions: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub permissions: Permissions,
}

#[derive(Deserialize)]
pub(super) struct Tracker {
    pub enable_issue_dependencies: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct Permissions {
    pub admin: bool,
    pub push: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Open,
    Closed,
}

#[derive(Deserialize)]
pub(super) struct Comment {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    pub assets: Vec<Asset>,
}

/// An attached file.
#[derive(Deserialize)]
pub(super) struct Asset {
    pub uuid: String,
    pub name: String,
    pub size: u64,
    pub created_at: Timestamp,
}
