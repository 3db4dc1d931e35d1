//! Everything on GitHub as one graph of JSON nodes.
//!
//! A node's key `xId` links it to the node that the field `x` gives, and `xIds` to those of the connection `x`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::git::Git;
use crate::kit::{Delivery, GUEST, OWNER};

pub const TOKEN: &str = "ghp_fake0123456789abcdefghijklmnopqrstuv";
/// The account behind the token.
pub const BRIDGE: &str = "bridge";
/// A member of the organisation who can only read.
pub const MEMBER: &str = "member";
/// An installed app.
pub const APP: &str = "linter";
pub const ORGANISATION: &str = "acme";
pub const NAME: &str = "app";

#[derive(Clone, Debug)]
pub struct State {
    nodes: BTreeMap<String, Value>,
    serial: u64,
    pub(super) url: String,
    pub(super) git: Option<Git>,
    pub(super) outbox: Vec<Delivery>,
    /// The id of `acme/app`.
    pub repository: String,
    /// The id of the project that is the board.
    pub project: String,
    /// Where the organisation's webhook goes.
    pub(super) webhook: Option<String>,
    /// People's uploads, by path.
    pub(super) uploads: BTreeMap<String, Vec<u8>>,
    /// The column that the project's workflow gives each new item.
    pub default_column: Option<&'static str>,
    /// Moves leave no event in the history.
    pub loses_events: bool,
    /// Each login's role in the repositories, as the REST API names it. Anyone else can read.
    pub roles: BTreeMap<String, &'static str>,
    /// The token has lost its access, so that all is "not found".
    pub shut_out: bool,
    /// The token is a fine-grained one, which cannot read checks, and was given no write access.
    pub narrow_token: bool,
    /// The log of each job, or `None` once it has expired.
    pub logs: BTreeMap<u64, Option<String>>,
    /// The pattern and type of each rule of a ruleset.
    pub rules: Vec<(String, &'static str)>,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// GitHub counts in seconds.
pub fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

impl State {
    pub(super) fn new(url: &str) -> Self {
        let mut state = Self {
            nodes: BTreeMap::new(),
            serial: 0,
            url: url.to_owned(),
            git: None,
            outbox: Vec::new(),
            repository: String::new(),
            project: String::new(),
            webhook: None,
            uploads: BTreeMap::new(),
            default_column: None,
            loses_events: false,
            roles: [(BRIDGE, "write"), (OWNER, "admin"), (MEMBER, "triage")].map(|(a, b)| (a.to_owned(), b)).into(),
            shut_out: false,
            narrow_token: false,
            logs: BTreeMap::new(),
            rules: Vec::new(),
        };
        for (kind, login) in [("User", BRIDGE), ("User", OWNER), ("User", GUEST), ("User", MEMBER), ("Bot", APP)] {
            state.add(kind, json!({ "login": login }));
        }
        state.add("Organization", json!({ "login": ORGANISATION }));
        state.repository = state.add_repository(NAME);
        state
    }

    pub fn add_repository(&mut self, name: &str) -> String {
        let repository = json!({
            "name": name, "nameWithOwner": format!("{ORGANISATION}/{name}"), "isArchived": false, "isPrivate": false,
            "pullRequestsIds": [], "issuesIds": [], "labelsIds": [], "branchProtectionRulesIds": [], "lastNumber": 0,
        });
        self.add("Repository", repository)
    }

    /// Ids sort in the order in which the nodes of one type were added.
    pub fn add(&mut self, kind: &str, mut node: Value) -> String {
        self.serial += 1;
        let id = format!("{}_kw{:06}", kind.replace(|c: char| !c.is_ascii_uppercase(), ""), self.serial);
        for (key, value) in [
            ("__typename", json!(kind)),
            ("id", json!(id)),
            ("databaseId", json!(self.serial)),
            ("createdAt", json!(now())),
            ("updatedAt", json!(now())),
        ] {
            node[key] = value;
        }
        self.nodes.insert(id.clone(), node);
        id
    }

    pub fn get(&self, id: &str) -> Option<&Value> {
        self.nodes.get(id)
    }

    pub fn node(&mut self, id: &str) -> &mut Value {
        self.nodes.get_mut(id).unwrap_or_else(|| panic!("there is no node {id:?}"))
    }

    /// Links to it lead nowhere from now on, and connections leave it out.
    pub fn remove(&mut self, id: &str) {
        self.nodes.remove(id);
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Value> {
        self.nodes.values().filter(move |node| node["__typename"] == kind)
    }

    /// The id of the first node of this type whose key has this value.
    pub fn find(&self, kind: &str, key: &str, value: impl Into<Value>) -> Option<String> {
        let value = value.into();
        self.all(kind).find(|node| node[key] == value).map(|node| text(&node["id"]).to_owned())
    }

    pub fn account(&self, login: &str) -> String {
        ["User", "Bot"].iter().find_map(|kind| self.find(kind, "login", login)).expect("an account")
    }

    /// The node that a field gives, or null.
    pub fn linked(&self, node: &Value, field: &str) -> &Value {
        self.get(text(&node[format!("{field}Id")])).unwrap_or(&Value::Null)
    }

    /// The nodes of a connection, oldest first.
    pub fn listed(&self, node: &Value, field: &str) -> Vec<&Value> {
        let ids = node[format!("{field}Ids")].as_array().into_iter().flatten();
        ids.filter_map(|id| self.get(text(id))).collect()
    }

    /// Appends a node to a connection, unless it is there.
    pub fn link(&mut self, from: &str, field: &str, to: &str) {
        let ids = self.node(from)[format!("{field}Ids")].as_array_mut().expect("a connection");
        if !ids.contains(&json!(to)) {
            ids.push(json!(to));
        }
    }

    pub fn touch(&mut self, id: &str) {
        self.node(id)["updatedAt"] = json!(now());
    }

    /// Issues and pull requests share their numbers.
    pub(super) fn next_number(&mut self, repository: &str) -> u64 {
        let number = self.node(repository)["lastNumber"].as_u64().expect("a repository") + 1;
        self.node(repository)["lastNumber"] = json!(number);
        number
    }

    /// Adds a node that implements `Comment`.
    pub(super) fn add_words(&mut self, kind: &str, login: &str, body: &str, mut more: Value) -> String {
        more["authorId"] = json!(self.account(login));
        more["body"] = json!(body);
        more["publishedAt"] = json!(now());
        more["lastEditedAt"] = Value::Null;
        self.add(kind, more)
    }

    /// Comments on an issue or a pull request.
    pub fn add_comment(&mut self, login: &str, subject: &str, body: &str) -> String {
        let id = self.add_words("IssueComment", login, body, json!({ "subjectId": subject }));
        self.link(subject, "comments", &id);
        self.touch(subject);
        id
    }

    /// Edits a comment or a review, a second after its last change at the earliest.
    pub fn edit(&mut self, id: &str, body: &str) {
        let node = self.node(id);
        let last: Timestamp = text(&node["updatedAt"]).parse().expect("a time");
        let at = now().max((last + jiff::SignedDuration::from_secs(1)).to_string());
        node["body"] = json!(body);
        node["lastEditedAt"] = json!(at);
        node["updatedAt"] = json!(at);
    }

    pub(super) fn role(&self, login: &str) -> &'static str {
        self.roles.get(login).copied().unwrap_or("read")
    }
}
