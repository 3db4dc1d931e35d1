//! A move: the column first, then the next assignee, and then the one who is done.

use jiff::Timestamp;
use serde_json::json;

use super::read::gone;
use super::wire::{Event, Item};
use super::{AssigneeSource, Project, queries};
use crate::graphql::Call;
use crate::hosted::HasSchema;
use crate::{CardId, ColumnId, Error, Landed, Move, Place, Result, fold_name};

/// Whoever is still to be added to the card, and whoever is still to be taken off it.
fn handover_left<'a>(place: &Place, change: &'a Move) -> (Option<&'a String>, Option<&'a String>) {
    let has = |name: &&String| place.assignees.iter().any(|held| fold_name(held) == fold_name(name));
    let stays = |name: &&String| change.assign.as_ref().is_some_and(|next| fold_name(next) == fold_name(name));
    (
        change.assign.as_ref().filter(|name| !has(name)),
        change.unassign.as_ref().filter(|name| has(name) && !stays(name)),
    )
}

impl Project {
    pub(super) async fn move_card(&self, id: &CardId, change: &Move, resend: bool) -> Result<()> {
        let read = match self.acknowledged.get(id).flatten() {
            Some(read) if !resend && read.place == change.from => read,
            _ => self.fetch_item(id).await?.and_then(|item| self.summarise(&item.row)).ok_or_else(gone)?,
        };
        if read.place.column != change.from.column && read.place.column != change.to {
            return Err(Error::passing("the card was moved meanwhile"));
        }
        if read.place.column != change.to {
            self.set_column(id, &change.to).await?;
        }
        let (next, done) = handover_left(&read.place, change);
        if let Some(name) = next {
            self.assign(id, &self.issue_of(id).await?, name).await?;
        }
        if let Some(name) = done {
            // As when assigning, the label wins: a person of the same name stays responsible.
            let label = read.labels.iter().find(|it| it.name == *name && self.routes_by(AssigneeSource::Label));
            let user = read.users.iter().find(|user| user.name == *name);
            if let Some((query, held)) =
                label.map(|it| (queries::UNLABEL, it)).or(user.map(|it| (queries::UNASSIGN, it)))
            {
                let variables = json!({ "issue": self.issue_of(id).await?.id, "id": held.id });
                self.client.change(Call::new(query, variables).about(id)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn set_column(&self, id: &CardId, column: &ColumnId) -> Result<()> {
        let schema = self.schema().await?;
        let value = json!({ "singleSelectOptionId": column });
        let at = self.set_value(&schema, id, &schema.column_field, value).await?;
        self.our_moves.insert((id.clone(), at, column.to_string()), ());
        self.listings.expect(id, Some(column));
        Ok(())
    }

    pub(super) async fn find_move(&self, id: &CardId, change: &Move, sent: Timestamp) -> Result<Landed> {
        let Some(item) = self.fetch_item(id).await? else { return Ok(Landed::No) };
        let Some(read) = self.summarise(&item.row) else { return Ok(Landed::No) };
        if read.place.column != change.to && change.to != change.from.column {
            return self.find_undone_move(&item, change).await;
        }
        let changes_column = change.to != change.from.column;
        let viewer = self.schema().await?.viewer.clone();
        let since_column = item.events().rev().take_while(|event| !changes_column || event.status.is_none());
        let is_by_us = |event: &&Event| event.actor.as_ref().is_some_and(|actor| actor.name() == viewer);
        let ours: Vec<_> =
            since_column.filter(is_by_us).filter(|it| it.created_at.as_second() >= sent.as_second()).collect();
        // If the history has a step of ours that the card lacks, a person has undone it.
        let is_missing =
            |name: Option<&String>, adds| name.is_some_and(|name| !ours.iter().any(|it| it.is_step(name, adds)));
        let (next, done) = handover_left(&read.place, change);
        if !is_missing(next, true) && !is_missing(done, false) {
            return Ok(Landed::Yes);
        }
        let has_begun = changes_column || (next, done) != handover_left(&change.from, change);
        Ok(if has_begun && read.place.column == change.to { Landed::Partly } else { Landed::No })
    }

    /// For a card that is not in the column to which we were moving it.
    async fn find_undone_move(&self, item: &Item, change: &Move) -> Result<Landed> {
        if item.row.arrival() == change.since {
            return Ok(Landed::No);
        }
        let schema = self.schema().await?;
        let target = schema.column_field.options.iter().find(|option| option.id == change.to.as_str());
        let is_later = |event: &&Event| change.since.as_ref().is_none_or(|since| event.created_at > since.at);
        let later: Vec<_> = item.events().filter(is_later).filter_map(|event| event.status.as_ref()).collect();
        Ok(match target {
            Some(target) if later.contains(&&target.name) => Landed::Yes,
            _ if later.is_empty() => Landed::CannotTell,
            _ => Landed::No,
        })
    }
}
