//! One arrival of a card at a route, with its runs. If its agent is a team, the exchange has one turn for each run.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ids::Ids;
use super::run::{Run, RunState};
use crate::answer::Findings;
use crate::engine::storage::{BlobId, Part};
use crate::engine::team::{Exchange, Pieces, Streams, Text};
use crate::model::card::{Card, fold_name};
use crate::model::ids::{CardId, CardKey, ColumnId, RunKey, digest};
use crate::model::reasons::{Cancellation, Hold, Situation};
use crate::model::routing::{Route, RouteKey, Routing, Target};
use crate::model::team::Team;
use crate::prompt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    /// Counts the card's transitions from 1.
    number: u32,
    route: RouteKey,
    /// The route as it was when the first attempt began. Format 1 did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kept_route: Option<Box<Route>>,
    /// The column's name, for people.
    column: String,
    /// The id of an agent or a team.
    agent: String,
    /// Where the card goes afterwards: by the branch that its result chose, once it has one.
    next: Target,
    /// An index into the route's branches.
    branch: Option<usize>,
    began: Timestamp,
    ended: Option<Timestamp>,
    state: TransitionState,
    /// The card is no longer at this route.
    left: bool,
    /// A person asked for it with `retry`, so the day's limits do not hold it.
    released: bool,
    /// A person has told it not to wait for its blockers or children.
    #[serde(default, rename = "waved_on")]
    skips_blockers: bool,
    /// How many transitions in a row, this one included, began because of feedback during the one before.
    #[serde(default)]
    extra_turns: u8,
    /// The card has a note that this transition waits for a paused executor.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_outage_note: bool,
    runs: Vec<Run>,
    exchange: Option<Box<Exchange>>,
    /// The cards that its plan has added so far, in order.
    #[serde(default)]
    children: Vec<CardId>,
    /// A digest of each field that we write to, from before the first run.
    #[serde(rename = "fields")]
    field_digests: BTreeMap<String, String>,
    /// The fields that a person typed in during the turns that led to this extra one. They stay the person's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept_fields: Vec<String>,
    /// A digest of what people had written on the card when the last prompt was made.
    #[serde(rename = "heard")]
    people_digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TransitionState {
    /// Its runs are queued, running or waiting for a retry.
    Active,
    Held(Hold),
    /// The writes that say so may still be in the outbox.
    Done,
    /// With the reason, as it is written on the card.
    Failed(String),
    Cancelled(Cancellation),
    /// The card was there before its route, and `existing` says to skip it.
    Skipped,
}

impl Transition {
    pub fn new(number: u32, route: &Route, column_name: &str, state: TransitionState, now: Timestamp) -> Self {
        Self {
            number,
            route: route.key.clone(),
            kept_route: Some(Box::new(route.clone())),
            column: column_name.to_owned(),
            agent: route.agent.clone(),
            next: route.target(None),
            branch: None,
            began: now,
            ended: None,
            state,
            left: false,
            released: false,
            skips_blockers: false,
            extra_turns: 0,
            kept_fields: Vec::new(),
            has_outage_note: false,
            runs: Vec::new(),
            exchange: None,
            children: Vec::new(),
            field_digests: BTreeMap::new(),
            people_digest: String::new(),
        }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn route_key(&self) -> &RouteKey {
        &self.route
    }

    pub fn column_name(&self) -> &str {
        &self.column
    }

    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn began(&self) -> Timestamp {
        self.began
    }

    pub fn ended(&self) -> Option<Timestamp> {
        self.ended
    }

    pub fn state(&self) -> &TransitionState {
        &self.state
    }

    pub fn hold(&self) -> Option<&Hold> {
        if let TransitionState::Held(hold) = &self.state { Some(hold) } else { None }
    }

    /// True if it has work left, which may be held.
    pub fn is_open(&self) -> bool {
        matches!(self.state, TransitionState::Active | TransitionState::Held(_))
    }

    pub fn is_current(&self) -> bool {
        !self.left
    }

    pub fn is_released(&self) -> bool {
        self.released
    }

    pub fn skips_blockers(&self) -> bool {
        self.skips_blockers
    }

    /// True once an attempt has begun, and so may have cost money.
    pub fn has_started(&self) -> bool {
        self.runs.iter().any(Run::has_started)
    }

    /// What the state alone says.
    pub fn situation(&self) -> Situation<'_> {
        match &self.state {
            TransitionState::Active => Situation::Queued,
            TransitionState::Held(hold) => Situation::Held(hold),
            TransitionState::Done => Situation::Done { agent: &self.agent },
            TransitionState::Failed(reason) => Situation::Failed { agent: &self.agent, reason },
            TransitionState::Cancelled(reason) => Situation::Cancelled(*reason),
            TransitionState::Skipped => Situation::Skipped,
        }
    }

    /// For a hold, or for the lifting of one. [`Self::end`] is for the other states.
    pub fn set_state(&mut self, state: TransitionState) {
        self.state = state;
    }

    pub fn end(&mut self, state: TransitionState, now: Timestamp) {
        self.state = state;
        self.ended = Some(now);
    }

    pub fn leave(&mut self) {
        self.left = true;
    }

    pub fn release(&mut self) {
        self.state = TransitionState::Active;
        self.released = true;
        self.runs.iter_mut().for_each(Run::release);
    }

    pub fn skip_blockers(&mut self) {
        self.skips_blockers = true;
    }

    pub fn extra_turns(&self) -> u8 {
        self.extra_turns
    }

    pub fn make_extra_turn(&mut self, number: u8, kept_fields: Vec<String>) {
        self.extra_turns = number;
        self.kept_fields = kept_fields;
    }

    pub fn keep_field(&mut self, name: &str) {
        self.kept_fields.push(name.to_owned());
    }

    /// The fields whose text is not what it was before the first run.
    pub fn changed_fields(&self, card: &Card) -> Vec<String> {
        let changed =
            card.fields.iter().filter(|(name, text)| !text.is_empty() && digest(text) != self.field_digest(name));
        changed.map(|(name, _)| name.clone()).collect()
    }

    /// Returns true only the first time.
    pub fn take_outage_note(&mut self) -> bool {
        !std::mem::replace(&mut self.has_outage_note, true)
    }

    /// History has no use for the route.
    pub fn into_history(self) -> Self {
        Self { kept_route: None, ..self }
    }

    // The route.

    /// It follows the config until the first attempt, and is fixed from then on.
    pub fn route<'a>(&'a self, routing: &'a Routing) -> Option<&'a Route> {
        let kept = self.kept_route.as_deref();
        let configured = routing.by_key(&self.route);
        if self.has_started() { kept.or(configured) } else { configured.or(kept) }
    }

    /// True if the card's present route is not the one that this was queued for. Work that has begun finishes under
    /// the route that it began with.
    pub fn is_superseded_by(&self, route: Option<&Route>) -> bool {
        !self.has_started() && route.is_none_or(|route| route.key != self.route || route.agent != self.agent)
    }

    /// Notes the route and the card as a new request sees them.
    pub fn note_request(&mut self, routing: &Routing, card: &Card, people_digest: String) {
        self.kept_route = self.route(routing).cloned().map(Box::new);
        if !self.has_started() {
            self.field_digests = card.fields.iter().map(|(name, text)| (name.clone(), digest(text))).collect();
        }
        self.people_digest = people_digest;
    }

    pub fn people_digest(&self) -> &str {
        &self.people_digest
    }

    /// The digest of a field's text before the first run. A field that the card lacks counts as empty, and so does a
    /// kept one, so that no text in it is replaced.
    pub fn field_digest(&self, name: &str) -> String {
        if self.kept_fields.iter().any(|kept| fold_name(kept) == fold_name(name)) {
            return digest("");
        }
        let found = self.field_digests.iter().find(|(known, _)| fold_name(known) == fold_name(name));
        found.map_or_else(|| digest(""), |(_, digest)| digest.clone())
    }

    /// Lets the result choose a branch, and returns where the card goes.
    pub fn choose_target(&mut self, routing: &Routing, answers: &[Findings]) -> Target {
        if let Some(route) = self.route(routing) {
            let branch = crate::answer::branch_for(route, answers);
            self.next = route.target(branch.map(|index| &route.branches[index]));
            self.branch = branch;
        }
        self.next.clone()
    }

    pub fn next_column(&self) -> &ColumnId {
        &self.next.column
    }

    /// True if the card goes to another assignee afterwards, who then has work to do on it.
    pub fn hands_over(&self) -> bool {
        self.next.assign.is_some()
    }

    /// Where the result leads as the config stands now. `None` if its route or its branch has gone.
    pub fn configured_target(&self, routing: &Routing) -> Option<Target> {
        let route = routing.by_key(&self.route)?;
        let Some(index) = self.branch else { return Some(route.target(None)) };
        let chosen = self.route(routing)?.branches.get(index)?;
        let branch = route.branches.iter().find(|branch| branch.when == chosen.when)?;
        Some(route.target(Some(branch)))
    }

    pub fn children(&self) -> &[CardId] {
        &self.children
    }

    pub fn add_child(&mut self, id: CardId) {
        self.children.push(id);
    }

    pub(super) fn columns_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        let kept = self.kept_route.iter_mut().flat_map(|route| route.columns_mut());
        [&mut self.route.column, &mut self.next.column].into_iter().chain(kept)
    }

    // The runs.

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn runs_mut(&mut self) -> &mut [Run] {
        &mut self.runs
    }

    /// The run, and its index.
    pub fn run(&self, key: &RunKey) -> Option<(usize, &Run)> {
        self.runs.iter().enumerate().find(|(_, run)| run.key() == key)
    }

    pub fn run_mut(&mut self, key: &RunKey) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.key() == key)
    }

    pub fn blob(&self, run: usize, part: Part) -> BlobId {
        BlobId { transition: self.number, run, part }
    }

    pub fn next_retry(&self) -> Option<Timestamp> {
        self.runs.iter().filter_map(Run::retry_at).min()
    }

    pub fn reopen_due_runs(&mut self, now: Timestamp, longest_wait: Duration) {
        for run in &mut self.runs {
            run.reopen_if_due(now, longest_wait);
        }
    }

    /// Any request of theirs whose outcome is unknown must have been dealt with.
    pub fn cancel_runs(&mut self) {
        self.runs.iter_mut().for_each(Run::cancel);
    }

    /// True if its runs are not those that it would start with now, and none of them has begun.
    pub fn needs_first_run(&self, team: Option<&Team>) -> bool {
        !self.has_started() && (self.runs.is_empty() || self.exchange().map(Exchange::team) != team)
    }

    pub fn set_first_run(&mut self, team: Option<&Team>, ids: &Ids, card: &CardKey) {
        let agent = team.map_or(self.agent.as_str(), Team::first).to_owned();
        self.exchange = team.map(|team| Box::new(Exchange::new(team.clone())));
        self.runs.clear();
        self.add_run(&agent, ids, card);
    }

    fn add_run(&mut self, agent: &str, ids: &Ids, card: &CardKey) -> &mut Run {
        let round = self.runs.iter().filter(|run| run.agent() == agent).count() as u32 + 1;
        // Most transitions have one run, and there can be many thousands of them.
        self.runs.reserve_exact(1);
        self.runs.push_mut(Run::new(agent, round, ids.run_key(card, self.number, agent, round)))
    }

    /// Gives the runs that have sent nothing new keys from `ids`.
    pub fn renew_run_keys(&mut self, ids: &Ids, card: &CardKey) {
        for run in self.runs.iter_mut().filter(|run| *run.state() == RunState::Queued) {
            run.replace_key(ids.run_key(card, self.number, run.agent(), run.round()));
        }
    }

    /// Gives each agent that has asked a question another run.
    pub fn resume_after_questions(&mut self, ids: &Ids, card: &CardKey) {
        self.state = TransitionState::Active;
        for index in 0..self.runs.len() {
            let Some(question) = self.runs[index].take_question() else { continue };
            let agent = self.runs[index].agent().to_owned();
            self.add_run(&agent, ids, card).set_feedback(prompt::after_question(&question));
            if let Some(exchange) = &mut self.exchange {
                exchange.repeat(index);
            }
        }
    }

    // The team.

    pub fn exchange(&self) -> Option<&Exchange> {
        self.exchange.as_deref()
    }

    pub fn exchange_mut(&mut self) -> Option<&mut Exchange> {
        self.exchange.as_deref_mut()
    }

    /// False for a run that only transforms another agent's output. Such a run has no conversation of its own.
    pub fn is_agents_own_run(&self, run: usize) -> bool {
        self.exchange().is_none_or(|exchange| exchange.is_member(run))
    }

    pub fn blob_of(&self, text: Text) -> BlobId {
        self.blob(text.run, text.piece.map_or(Part::Output, Part::Piece))
    }

    /// Adds a run for each of the team's turns that can start. Returns the texts that are to be stored for them.
    pub fn advance_team(&mut self, streams: &Streams, now: Timestamp, ids: &Ids, card: &CardKey) -> Pieces {
        let Some(exchange) = &mut self.exchange else { return Pieces::new() };
        let pieces = exchange.advance(streams, now);
        let new_agents: Vec<String> = exchange.agents_of_runs().skip(self.runs.len()).map(str::to_owned).collect();
        for agent in new_agents {
            self.add_run(&agent, ids, card);
        }
        pieces
    }

    /// The stored answers that make up the result of a team that has ended.
    pub fn team_answers(&self) -> Option<Vec<BlobId>> {
        let ending = self.exchange()?.ending()?;
        Some(ending.runs.iter().map(|run| self.blob(*run, Part::Output)).collect())
    }
}
