//! Moves and the working mark. Labels are added and removed one by one, so that nobody else's is overwritten.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::read::{Fetched, gone};
use super::schema::{Assignee, Schema};
use super::wire::{Event, Label};
use super::{Issues, WORKING_LABEL};
use crate::hosted::HasSchema;
use crate::http::{Method, Request, StatusCode};
use crate::{CardId, ColumnId, Error, Landed, Move, Result, fold_name};

/// How far the server's clock is taken to be behind ours, at most.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);

pub(super) const WORKING_COLOUR: &str = "#fbca04";

/// The assignees that a move changes.
struct Handover {
    add: Option<Assignee>,
    remove: Vec<Assignee>,
}

impl Handover {
    fn of(change: &Move, schema: &Schema) -> Self {
        let called =
            |name: &Option<String>| name.as_deref().map(|name| schema.assignees_called(name)).unwrap_or_default();
        let next = called(&change.assign);
        let mut remove = called(&change.unassign);
        remove.retain(|assignee| !next.contains(assignee));
        let next_name = change.assign.as_deref().map(fold_name);
        let is_assigned_already = change.from.assignees.iter().any(|name| Some(fold_name(name)) == next_name);
        Self { add: if is_assigned_already { None } else { next.into_iter().next() }, remove }
    }
}

pub(super) fn label_of(column: &ColumnId) -> Result<u64> {
    column.as_str().parse().map_err(|_| Error::permanent(format!("{column} is no label's id")))
}

impl Issues {
    pub(super) fn change(&self, method: Method, id: &CardId, below: &[&str]) -> Request {
        Request::write(method, self.client.url(&[&["issues", id.as_str()], below].concat())).about(id)
    }

    pub(super) async fn assignee_called(&self, name: &str) -> Result<Assignee> {
        let schema = self.schema_with(|schema| !schema.assignees_called(name).is_empty()).await?;
        schema.assignees_called(name).into_iter().next().ok_or_else(|| {
            Error::permanent(format!("the repository has no label or person \"{name}\"; run `kanbridge check --fix`"))
        })
    }

    pub(super) async fn move_card(&self, id: &CardId, change: &Move, resend: bool) -> Result<()> {
        if let Some(name) = &change.assign {
            self.assignee_called(name).await?;
        }
        let is_known = |schema: &Schema| change.unassign.iter().all(|name| !schema.assignees_called(name).is_empty());
        let schema = self.schema_with(is_known).await?;
        let Handover { mut add, mut remove } = Handover::of(change, &schema);
        let mut column = change.from.column.clone();
        if resend {
            let issue = self.issue(id).await?.ok_or_else(gone)?;
            column = schema.status_of(&issue).ok_or_else(gone)?.column_id();
            if column != change.from.column && column != change.to {
                return Err(Error::passing("the card has been moved since it was read"));
            }
            add.take_if(|assignee| assignee.is_on(&issue));
            remove.retain(|assignee| assignee.is_on(&issue));
        }

        // The new status takes the place of the old one, since they exclude each other.
        let mut labels = if column == change.to { Vec::new() } else { vec![label_of(&change.to)?] };
        if let Some(Assignee::Label(label)) = add {
            labels.push(label);
        }
        if !labels.is_empty() && !self.add_labels(id, &labels).await? {
            self.reload_schema().await?;
            return Err(Error::permanent("a label that the move needs has been deleted; run `kanbridge check --fix`"));
        }
        if add.iter().chain(&remove).any(|assignee| matches!(assignee, Assignee::User(_))) {
            self.change_users(id, add, &remove).await?;
        }
        for assignee in &remove {
            if let Assignee::Label(label) = assignee {
                self.remove_label(id, *label).await?;
            }
        }
        Ok(())
    }

    /// Gitea can only replace the whole set, so it is read just before.
    async fn change_users(&self, id: &CardId, add: Option<Assignee>, remove: &[Assignee]) -> Result<()> {
        let before = self.issue(id).await?.ok_or_else(gone)?.assignees;
        let mut logins: Vec<String> = before.iter().map(|user| user.login.clone()).collect();
        logins.retain(|login| !remove.contains(&Assignee::User(login.clone())));
        if let Some(Assignee::User(login)) = add
            && !logins.contains(&login)
        {
            logins.push(login);
        }
        if !logins.iter().eq(before.iter().map(|user| &user.login)) {
            self.client.http.send(self.change(Method::PATCH, id, &[]).json(&json!({ "assignees": logins }))).await?;
        }
        Ok(())
    }

    /// False if one of them no longer exists, which Gitea passes over in silence.
    pub(super) async fn add_labels(&self, id: &CardId, labels: &[u64]) -> Result<bool> {
        let request = self.change(Method::POST, id, &["labels"]).json(&json!({ "labels": labels }));
        let now: Vec<Label> = self.client.json(request).await?;
        Ok(labels.iter().all(|wanted| now.iter().any(|label| label.id == *wanted)))
    }

    /// It does not matter if the label or the issue has been deleted.
    async fn remove_label(&self, id: &CardId, label: u64) -> Result<()> {
        let request = self.change(Method::DELETE, id, &["labels", &label.to_string()]);
        let request = request.tolerate(StatusCode::NOT_FOUND).tolerate(StatusCode::UNPROCESSABLE_ENTITY);
        self.client.http.send(request).await.map(drop)
    }

    /// The column that the card is in now says little, since a person may have moved it on. Its timeline decides.
    pub(super) async fn find_move(&self, id: &CardId, change: &Move, sent: Timestamp) -> Result<Landed> {
        let Some(Fetched { schema, issue, timeline, .. }) = self.fetch(id).await? else { return Ok(Landed::No) };
        let since = change.since.as_ref().and_then(|arrival| arrival.id.parse::<u64>().ok());
        let is_later = |event: &&Event| since.is_none_or(|since| event.id > since);
        let is_ours = |event: &Event| event.user.id == schema.me.id;
        let later: Vec<&Event> = timeline.arrivals(&schema).filter(is_later).collect();
        let is_there = schema.status_of(&issue).is_some_and(|status| status.column_id() == change.to);

        // A change of assignee that is logged counts, even if a person has undone it.
        let is_done = |assignee: &Assignee, assigned: bool| {
            let ours = timeline.events().iter().filter(is_later).filter(|event| is_ours(event));
            let mut recent = ours.filter(|event| sent.duration_since(event.created_at) <= CLOCK_SKEW);
            assignee.is_on(&issue) == assigned
                || recent.any(|event| event.assignment(&schema) == Some((assignee.clone(), assigned)))
        };
        let Handover { add, remove } = Handover::of(change, &schema);
        let mut steps: Vec<bool> = add.iter().map(|assignee| is_done(assignee, true)).collect();
        if !remove.is_empty() {
            steps.push(remove.iter().all(|assignee| is_done(assignee, false)));
        }
        let rest = if steps.contains(&false) { Landed::Partly } else { Landed::Yes };

        if change.to == change.from.column {
            let has_stayed = is_there && later.is_empty();
            return Ok(if rest == Landed::Yes || (has_stayed && steps.contains(&true)) { rest } else { Landed::No });
        }
        let is_our_move =
            |event: &&Event| is_ours(event) && event.added_label().is_some_and(|it| it.column_id() == change.to);
        Ok(match later.iter().position(is_our_move) {
            Some(ours) if is_there && ours + 1 == later.len() => rest,
            Some(_) => Landed::Yes,
            None => Landed::No,
        })
    }

    pub(super) async fn set_mark(&self, id: &CardId, working: bool) -> Result<()> {
        let known = self.schema().await?.working_labels();
        if !working {
            for label in known {
                self.remove_label(id, label).await?;
            }
            return Ok(());
        }
        if let Some(label) = known.first()
            && self.add_labels(id, &[*label]).await?
        {
            return Ok(());
        }
        let label = self.make_working_label(&known).await?;
        self.add_labels(id, &[label]).await.map(drop)
    }

    /// Looks for the label first, since Gitea allows two of the same name.
    async fn make_working_label(&self, tried: &[u64]) -> Result<u64> {
        let _one_at_a_time = self.making_label.lock().await;
        let schema = self.schema_with(|schema| schema.working_labels().iter().any(|it| !tried.contains(it))).await?;
        if let Some(label) = schema.working_labels().first() {
            return Ok(*label);
        }
        let label = self.make_label(WORKING_LABEL, WORKING_COLOUR, false).await?;
        self.reload_schema().await?;
        Ok(label.id)
    }

    pub(super) async fn make_label(&self, name: &str, colour: &str, exclusive: bool) -> Result<Label> {
        let label = json!({ "name": name, "color": colour, "exclusive": exclusive });
        self.client.json(Request::write(Method::POST, self.client.url(&["labels"])).json(&label)).await
    }
}
