//! Who did something, and whether they can write to a repository.

use serde::Deserialize;

use super::client::Client;
use crate::http::{Request, StatusCode};
use crate::{Result, User};

/// GitHub gives none for an account that was deleted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

impl Actor {
    /// An app acts under its own name only where it is installed.
    pub fn is_bot(&self) -> bool {
        self.kind == "Bot"
    }

    /// As GitHub's pages spell it. GraphQL leaves out the `[bot]` that keeps an app apart from a user of its name.
    pub fn name(&self) -> String {
        if self.is_bot() { format!("{}[bot]", self.login) } else { self.login.clone() }
    }

    pub fn user(&self) -> User {
        User::new(self.name(), vec![self.name()])
    }
}

#[derive(Deserialize)]
struct Permission {
    /// The roles `maintain` and `triage` show here as `write` and `read`.
    permission: String,
}

impl Client {
    /// Asks for the permission itself: a member of the organisation or a collaborator may only be able to read.
    pub async fn can_write(&self, repository: &str, actor: &Actor) -> Result<bool> {
        if actor.kind != "User" {
            return Ok(actor.is_bot());
        }
        let url = self.repository_url(repository, ["collaborators", &actor.login, "permission"]);
        let answer = self.http.send(Request::get(url).tolerate(StatusCode::NOT_FOUND)).await?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        Ok(matches!(answer.json::<Permission>()?.permission.as_str(), "admin" | "write"))
    }
}
