//! Finds and opens pull requests, and replies on them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{GitHub, State, queries};
use crate::forge::{Found, NewPullRequest, ThreadId, text};
use crate::github::client::{BODY_LIMIT, TITLE_LIMIT};
use crate::graphql::{Call, GraphQl};
use crate::{Error, ErrorClass, Result, Token};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    number: u64,
    url: String,
    state: State,
    is_cross_repository: bool,
}

impl From<Listed> for Found {
    fn from(Listed { number, url, state, .. }: Listed) -> Self {
        Self { number, url, state: state.into() }
    }
}

#[derive(Deserialize)]
struct Reply {
    id: String,
    state: String,
}

impl GitHub {
    /// The newest of the repository's own pull requests that fits the filter.
    pub(super) async fn newest(&self, filter: Value) -> Result<Option<Found>> {
        let is_own = |listed: &Listed| !listed.is_cross_repository;
        let call = Call::new(queries::BY_BRANCH, self.variables(filter));
        let first = self.client.page(call.clone()).await?;
        let listed = self.client.complete_until(first, call, |page| page.iter().any(is_own)).await?;
        Ok(listed.into_iter().find(is_own).map(Found::from))
    }

    pub(super) async fn open_pull_request(&self, new: &NewPullRequest<'_>) -> Result<Found> {
        // Whatever its base: GitHub would open a second one beside one that a person has retargeted.
        let open = json!({ "branch": new.branch, "states": ["OPEN"] });
        if let Some(found) = self.newest(open.clone()).await? {
            return Ok(found);
        }
        let input = json!({
            "repositoryId": self.access().await?.0.id,
            "headRefName": new.branch,
            "baseRefName": new.base,
            "title": text::title(new.title, TITLE_LIMIT),
            "body": text::markdown_within(new.body, BODY_LIMIT),
        });
        self.client.wait_to_create().await?;
        match self.client.mutate::<Listed>(Call::new(queries::OPEN, json!({ "input": input }))).await {
            Ok(opened) => Ok(opened.into()),
            // Another request may have opened it meanwhile.
            Err(error) if error.class == ErrorClass::Permanent => self.newest(open).await?.ok_or(error),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn send_reply(&self, number: u64, to: Option<&ThreadId>, text: &str, token: &Token) -> Result<()> {
        let body = text::with_token(text, token, BODY_LIMIT);
        if let Some(thread) = to
            && self.reply_in_thread(thread, &body).await?
        {
            return Ok(());
        }
        let gone = || Error::permanent(format!("{} has no pull request {number}", self.full_name()));
        let id = self.node_id(number).await?.ok_or_else(gone)?;
        self.client.wait_to_create().await?;
        self.client.change(Call::new(queries::COMMENT, json!({ "id": id, "body": body }))).await
    }

    /// False if the thread cannot show the reply, which then goes to the conversation.
    async fn reply_in_thread(&self, thread: &ThreadId, body: &str) -> Result<bool> {
        self.client.wait_to_create().await?;
        let call = Call::new(queries::REPLY, json!({ "thread": thread, "body": body }));
        let reply: Reply = match self.client.mutate(call).await {
            Ok(reply) => reply,
            // The thread may have been deleted.
            Err(error) if error.class == ErrorClass::Permanent => return Ok(false),
            Err(error) => return Err(error),
        };
        // If the token's owner has begun a review, the reply joins that draft, where nobody else sees it.
        if reply.state == "PENDING" {
            self.client.change(Call::new(queries::WITHDRAW_REPLY, json!({ "id": reply.id }))).await?;
            return Ok(false);
        }
        Ok(true)
    }
}
