//! The backlog of a team-managed board without sprints. Its issues have the board's statuses, and no JQL tells them
//! from the others.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::json;

use super::Jira;
use super::jql::Jql;
use super::layout::Layout;
use super::wire::{Id, Issue, Named};
use crate::http::{Method, Request};
use crate::{CardId, Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BacklogPage {
    issues: Vec<Named>,
    next_page_token: Option<String>,
}

impl Jira {
    /// Those of the issues that meet this condition which are in the backlog.
    pub(super) async fn in_backlog(&self, layout: &Layout, wanted: &Jql) -> Result<HashSet<Id>> {
        let mut ids = HashSet::new();
        let Some(board) = layout.backlog_of else { return Ok(ids) };
        let url = self.client.rest(&["software", "1.0", "board", &board.to_string(), "backlog"]).await?;
        let first = Request::get(url).query("jql", wanted.as_str()).query("fields", "id").query("maxResults", 5000);
        let mut request = first.clone();
        let mut tokens = HashSet::new();
        loop {
            let page: BacklogPage = self.client.json(request).await.map_err(Error::of_the_board)?;
            ids.extend(page.issues.iter().map(|issue| issue.id));
            let Some(token) = page.next_page_token else { return Ok(ids) };
            if !tokens.insert(token.clone()) {
                return Err(Error::passing("Jira gave the same page of the backlog twice"));
            }
            request = first.clone().query("nextPageToken", token);
        }
    }

    /// `issues` are what a search for `wanted` found.
    pub(super) async fn drop_backlog(&self, layout: &Layout, wanted: &Jql, issues: &mut Vec<Issue>) -> Result<()> {
        if !issues.is_empty() {
            let backlog = self.in_backlog(layout, wanted).await?;
            issues.retain(|issue| !backlog.contains(&issue.id));
        }
        Ok(())
    }

    /// An issue that is added through the API starts in the backlog.
    pub(super) async fn take_from_backlog(&self, layout: &Layout, id: &CardId) -> Result<()> {
        let Some(board) = layout.backlog_of else { return Ok(()) };
        let url = self.client.rest(&["agile", "1.0", "board", &board.to_string(), "issue"]).await?;
        self.client.send(Request::write(Method::POST, url).about(id).json(&json!({"issues": [id]}))).await?;
        Ok(())
    }
}
