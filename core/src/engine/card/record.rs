//! What is stored about a card.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alerts::Alerts;
use super::cancelled::CancelledAttempt;
use super::ids::Ids;
use super::location::Location;
use super::outbox::Outbox;
use super::pull_request::PullRequestRecord;
use super::trail::{Step, Trail};
use super::transition::{Transition, TransitionState};
use super::writes::{PendingWrite, Purpose, WriteKind};
use crate::engine::scheduler::CardSpending;
use crate::model::card::{Card, Priority};
use crate::model::ids::{CardId, CardKey, ColumnId, ExecutorName, RunKey};
use crate::model::pull_request::PullRequestState;
use crate::model::reasons::{CardState, Hold};
use crate::model::workspace::WorkspaceId;
use crate::model::write::{NewCard, Token};
use crate::prompt::{Given, History};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CardRecord {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub ids: Ids,
    #[serde(flatten)]
    pub location: Location,
    #[serde(flatten)]
    pub alerts: Alerts,
    #[serde(flatten)]
    pub trail: Trail,
    #[serde(flatten)]
    pub spending: CardSpending,
    /// The latest one. Those before it are history.
    pub transition: Option<Transition>,
    pub outbox: Outbox,
    /// No attempt starts until these have ended.
    #[serde(rename = "stopping")]
    pub cancelled: Vec<CancelledAttempt>,
    /// The token of the request that added the card, if that had an idempotency key or the card must not wait for typing.
    pub created_by: Option<Token>,
    /// For a card that we added, on a board where an old copy can remove it.
    pub added: Option<Box<AddedCard>>,
    /// Its wait for other cards or for room, as last explained, for commands that run while no daemon does.
    pub last_wait: Option<(CardState, String)>,
    /// Every card that its plans have added.
    pub children: BTreeMap<CardId, ChildCard>,
    pub last_result_number: u32,
    /// True if the working mark may be showing.
    pub marked: bool,
    /// By agent.
    pub conversations: BTreeMap<String, Conversation>,
    /// The agents and tools about which the card has had a note.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub missing_tools: BTreeSet<(String, String)>,
    /// The one in which its agents last worked, or will work next.
    #[serde(flatten)]
    pub workspace: WorkspaceId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<Box<PullRequestRecord>>,
    /// It has work that is to be published, and is not yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_unpublished_work: bool,
    /// For a card that an outsider wrote, a digest of the title and body that agents may be given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_brief: Option<String>,
    #[serde(skip_serializing_if = "History::is_empty")]
    pub prompts: History,
}

/// What the last read showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub title: String,
    /// What people call the card, where that is not its id.
    pub key: Option<String>,
    pub url: Option<String>,
    pub priority: Priority,
    pub position: i64,
    pub closed: bool,
    /// Those that the board does not call finished.
    pub blockers: Vec<CardId>,
}

impl From<&Card> for Summary {
    fn from(card: &Card) -> Self {
        let open_blockers = card.blockers.iter().filter(|blocker| blocker.finished != Some(true));
        Self {
            title: card.title.clone(),
            key: card.key.clone(),
            url: card.url.clone(),
            priority: card.priority,
            position: card.position,
            closed: card.closed,
            blockers: open_blockers.map(|blocker| blocker.id.clone()).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildCard {
    /// It is 1 for the child of a card that a person made.
    pub depth: u32,
    /// Where it was added.
    pub column: ColumnId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddedCard {
    pub card: NewCard,
    pub at: Timestamp,
    pub loss: Option<Loss>,
}

/// Whether it was an old copy of the board that removed a card, and not a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Certain,
    /// It was, if a person says so of this card, which is held.
    HangsOn(CardId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub executor: ExecutorName,
    pub id: String,
    /// What it has had. Without this, a run that resumes it is sent the whole prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
}

impl CardRecord {
    pub fn new(now: Timestamp) -> Self {
        Self { ids: Ids::new(now), ..Self::default() }
    }

    /// True once the card has reached a route, has a notification, or has been added or written to by us.
    pub fn is_worth_storing(&self) -> bool {
        self.transition.is_some()
            || self.alerts.announced_in().is_some()
            || self.alerts.has_unsent()
            || self.created_by.is_some()
            || self.added.is_some()
            || self.outbox.has_requests()
    }

    /// True if it has been at a route and has not been deleted.
    pub fn is_on_board(&self) -> bool {
        self.transition.is_some() && !self.location.is_gone()
    }

    /// The latest transition, if the card is still at its route.
    pub fn current(&self) -> Option<&Transition> {
        self.transition.as_ref().filter(|transition| transition.is_current())
    }

    pub fn current_mut(&mut self) -> Option<&mut Transition> {
        self.transition.as_mut().filter(|transition| transition.is_current())
    }

    /// The current transition, if its runs are queued, running or waiting for a retry.
    pub fn active(&self) -> Option<&Transition> {
        self.current().filter(|transition| *transition.state() == TransitionState::Active)
    }

    pub fn run_mut(&mut self, key: &RunKey) -> Option<&mut super::Run> {
        self.transition.as_mut()?.run_mut(key)
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.outbox.hold().or_else(|| self.current()?.hold())
    }

    pub fn awaits_reply(&self) -> bool {
        !self.location.is_gone() && matches!(self.hold(), Some(Hold::Question(_)))
    }

    pub fn may_be_old_copy(&self) -> bool {
        matches!(self.outbox.hold(), Some(Hold::MaybeOldCopy(_)))
    }

    pub fn written_steps(&self) -> impl Iterator<Item = &Step> {
        self.trail.written(&self.outbox)
    }

    /// Forgets all that would carry over from the card that had this id before. Its history stays.
    pub fn forget_earlier_card(&mut self, card: &CardKey) {
        self.location = Location::default();
        self.trail = Trail::default();
        self.spending = CardSpending::default();
        self.outbox.keep_only_requests();
        self.added = None;
        self.children.clear();
        self.prompts = History::default();
        self.missing_tools.clear();
        self.pull_request = None;
        self.leave_workspace(card);
    }

    /// Later runs get a new workspace on a new branch. Returns the one that is left behind.
    pub fn leave_workspace(&mut self, card: &CardKey) -> WorkspaceId {
        // A conversation speaks of the files that it had.
        self.conversations.clear();
        self.has_unpublished_work = false;
        let old = self.workspace.clone();
        self.workspace.suffix = Some(self.ids.next_workspace_suffix(card));
        old
    }

    /// Whether the card is in the column that its last result sent it to.
    pub fn is_where_result_led(&self) -> bool {
        let done = self.transition.as_ref().filter(|transition| *transition.state() == TransitionState::Done);
        done.zip(self.location.place()).is_some_and(|(transition, place)| *transition.next_column() == place.column)
    }

    /// Whether its code is not in the base, and no person has taken the card on without that.
    pub fn awaits_merge(&self) -> bool {
        let is_unmerged = self.pull_request.as_ref().is_some_and(|it| it.state() != PullRequestState::Merged);
        (is_unmerged || self.has_unpublished_work) && (self.current().is_some() || self.is_where_result_led())
    }

    /// A write with a token of its own. It is not yet in the outbox.
    pub fn new_write(&mut self, card: &CardKey, kind: WriteKind, purpose: Purpose) -> PendingWrite {
        let replaces = kind.field().and_then(|name| Some(self.current()?.field_digest(name)));
        PendingWrite { token: self.ids.next_token(card), kind, purpose, resend: false, replaces }
    }

    pub fn queue_write(&mut self, card: &CardKey, kind: WriteKind, purpose: Purpose) {
        let write = self.new_write(card, kind, purpose);
        self.outbox.push(write);
    }

    pub fn rename_columns(&mut self, renames: &BTreeMap<ColumnId, ColumnId>) {
        let transition = self.transition.iter_mut().flat_map(Transition::columns_mut);
        let columns = transition
            .chain(self.outbox.columns_mut())
            .chain(self.trail.columns_mut())
            .chain(self.location.column_mut())
            .chain(self.pull_request.as_mut().map(|record| record.column_mut()))
            .chain(self.alerts.column_mut());
        for column in columns {
            if let Some(new) = renames.get(column) {
                *column = new.clone();
            }
        }
    }
}
