//! Searches for the cards that may have changed. Jira's index lags, so each search reaches back past the last.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::jql::Jql;
use super::layout::Layout;
use super::wire::{Issue, Time};
use super::{Jira, Schema};
use crate::hosted::{Recent, read_cursor, write_cursor};
use crate::{CardId, Hint, Listing, Poll, PollRequest, Result};

const CURSOR_VERSION: u32 = 1;
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
/// After a bulk edit the overlap fills many pages. They are all read this often, and else only while they hold news.
const DEEP_EVERY: SignedDuration = SignedDuration::from_mins(1);

#[derive(Serialize, Deserialize)]
struct Position {
    /// Jira's time at the start of the last search that was read to its end.
    at: Timestamp,
}

/// The `updated` of each card.
#[derive(Default)]
pub(super) struct Versions {
    /// As a search last showed it.
    pub listed: Recent<CardId, Time>,
    /// As it was last read, or as a sweep found it when it had not changed since before the cursor.
    pub read: Recent<CardId, Time>,
}

fn reach(at: Timestamp) -> Timestamp {
    at.checked_sub(OVERLAP).unwrap_or(at)
}

impl Jira {
    pub(super) async fn poll_cards(&self, request: PollRequest<'_>) -> Result<Poll> {
        let last = read_cursor::<Position>(CURSOR_VERSION, request.cursor).map(|position| position.at);
        let schema = if request.sweep { self.fresh_schema().await? } else { self.schema().await? };
        let since = last.filter(|_| !request.sweep);
        let (mut issues, at) = match since {
            Some(since) => self.changes(&schema, since).await?,
            None => {
                // With the latest changes anywhere on the board, the next poll knows what is not news.
                let lately = Jql::updated_since(reach(Timestamp::now()));
                let wanted = schema.layout.statuses(request.watched).map_or(lately.clone(), |it| it.or(&lately));
                self.all(&schema, &wanted, &schema.fields.listed()).await?
            }
        };
        let mut schema = schema;
        for issue in &issues {
            schema = self.schema_with(issue.fields.status.id).await?;
        }
        sort(&schema, &mut issues);
        let hints =
            issues.iter().filter_map(|issue| self.hint(&schema, issue, request, last, since.is_none())).collect();
        Ok(Poll { columns: schema.layout.columns(), hints, cursor: write_cursor(CURSOR_VERSION, &Position { at }) })
    }

    /// The cards updated since the cursor, and the next cursor.
    async fn changes(&self, schema: &Schema, since: Timestamp) -> Result<(Vec<Issue>, Timestamp)> {
        let jql = schema.layout.narrow(&Jql::updated_since(reach(since)));
        // A card that is updated between pages moves to the front, where the next poll finds it.
        let jql = format!("{} ORDER BY updated DESC, id DESC", jql.as_str());
        let mut search = self.client.search(&jql, &schema.fields.listed());
        let (mut issues, mut started) = (Vec::new(), None);
        while let Some(page) = search.next().await? {
            let started = *started.get_or_insert(page.at);
            let seen = |issue: &Issue| self.versions.listed.holds(&issue.id.card(), &issue.fields.updated);
            let nothing_new = page.issues.last().is_some_and(seen);
            issues.extend(page.issues);
            if nothing_new && started.duration_since(since).abs() < DEEP_EVERY {
                return Ok((issues, since));
            }
        }
        Ok((issues, started.unwrap_or(since)))
    }

    async fn all(&self, schema: &Schema, wanted: &Jql, fields: &[&str]) -> Result<(Vec<Issue>, Timestamp)> {
        let jql = format!("{} ORDER BY id ASC", schema.layout.narrow(wanted).as_str());
        let mut search = self.client.search(&jql, fields);
        let (mut issues, mut started) = (Vec::new(), None);
        while let Some(page) = search.next().await? {
            started.get_or_insert(page.at);
            issues.extend(page.issues);
        }
        Ok((issues, started.unwrap_or_else(Timestamp::now)))
    }

    fn hint(
        &self,
        schema: &Schema,
        issue: &Issue,
        request: PollRequest<'_>,
        last: Option<Timestamp>,
        sweep: bool,
    ) -> Option<Hint> {
        let (id, updated) = (issue.id.card(), issue.fields.updated);
        self.versions.listed.insert(id.clone(), updated);
        let place = schema.place(issue);
        let column = schema.layout.lane(&place.column).map(|lane| &lane.column);
        let read = self.versions.read.get(&id);
        let wanted = match sweep {
            true => column.is_some_and(request.watched),
            // The index may be behind what we have read.
            false => read.is_none_or(|read| read <= updated),
        };
        if !wanted {
            return None;
        }
        let changed = match read {
            Some(read) => read < updated,
            None if last.is_some_and(|last| updated.0 < reach(last)) => {
                self.versions.read.insert(id.clone(), updated);
                false
            }
            None => column.is_some_and(|column| (request.routed)(column, &place.assignees)),
        };
        Some(Hint { changed, ..Hint::listed(id, &issue.fields.summary, place) })
    }

    pub(super) async fn newest_issue(&self, layout: &Layout, fields: &[&str]) -> Result<Option<Issue>> {
        let Some(shown) = layout.statuses(|_| true) else { return Ok(None) };
        let jql = format!("{} ORDER BY id DESC", layout.narrow(&shown).as_str());
        Ok(self.client.search(&jql, fields).next().await?.and_then(|page| page.issues.into_iter().next()))
    }

    pub(super) async fn list_cards(&self) -> Result<Listing> {
        let schema = self.fresh_schema().await?;
        let mut issues = match schema.layout.statuses(|_| true) {
            Some(shown) => self.all(&schema, &shown, &schema.fields.read()).await?.0,
            None => Vec::new(),
        };
        sort(&schema, &mut issues);
        let cards = issues.iter().map(|issue| self.card(&schema, issue)).collect();
        Ok(Listing { columns: schema.layout.columns(), cards })
    }
}

/// In board order, each card once, in its latest version.
fn sort(schema: &Schema, issues: &mut Vec<Issue>) {
    issues.sort_by_key(|issue| (issue.id, std::cmp::Reverse(issue.fields.updated)));
    issues.dedup_by_key(|issue| issue.id);
    issues.sort_by_cached_key(|issue| {
        let lane = schema.layout.lanes.iter().position(|lane| lane.statuses.contains(&issue.fields.status.id));
        (lane, schema.position(issue))
    });
}
