//! How a transition ends or is held, and what that puts on the card.

use super::{Context, alerts, outsiders, publishing, results, stopping, teams};
use crate::answer::plan::PlannedCard;
use crate::answer::{Findings, fields};
use crate::engine::card::{
    Conversation, NewChild, PendingWrite, Purpose, Step, TrackedCard, Transition, TransitionState, WriteKind,
};
use crate::engine::storage::{BlobId, Part};
use crate::model::attempt::Answer;
use crate::model::card::Card;
use crate::model::ids::{RunKey, digest};
use crate::model::reasons::{AlertKind, Hold, Note, Notice, RunFailure, Situation};
use crate::model::routing::{Route, Target};
use crate::model::settings::{card_link, is_allowed};

/// A transition's result, as one agent gave it or as it was put together from a team's answers.
pub struct FinalResult {
    pub blob: BlobId,
    pub text: String,
    /// One for each answer in it.
    pub findings: Vec<Findings>,
    /// The indexes of the runs whose answers it is made of.
    pub authors: Vec<usize>,
    /// The indexes of the runs whose files go with it.
    pub runs: Vec<usize>,
    /// The cards to add, or why the transition fails. It then still shows the result and the files.
    pub plan: Result<Vec<PlannedCard>, String>,
}

pub fn asked(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, answer: Answer, question: String) {
    for notice in &answer.notices {
        card.record.queue_write(&card.key, WriteKind::Note(notice.clone()), Purpose::Leftover);
    }
    let Some(output) = keep_files_and_conversation(card, cx, key, &answer) else { return };
    if let Some(run) = card.record.run_mut(key) {
        run.mark_asked(question.clone(), file_names(&answer), cx.now);
        let agent = run.agent().to_owned();
        card.record.prompts.record_question(&agent, &question);
    }
    cx.store(output, answer.text);
    hold(card, cx, Hold::Question(question));
}

pub fn answered(
    card: &mut TrackedCard,
    cx: &mut Context<'_>,
    key: &RunKey,
    answer: Answer,
    findings: Findings,
    plan: Vec<PlannedCard>,
) {
    let Some(output) = keep_files_and_conversation(card, cx, key, &answer) else { return };
    let Some(run) = card.record.run_mut(key) else { return };
    run.mark_answered(file_names(&answer), answer.notices, cx.now);
    let agent = run.agent().to_owned();
    let took = cx.now.duration_since(run.started().unwrap_or(cx.now)).unsigned_abs();
    cx.report(card, Notice::Finished { agent: &agent, took });
    if card.record.current().is_some_and(|transition| transition.is_agents_own_run(output.run)) {
        card.record.prompts.record_answer(&agent);
    }
    if card.record.current().is_some_and(|transition| transition.exchange().is_some()) {
        teams::answered(card, cx, output.run, &answer.text, &findings);
        cx.store(output, answer.text);
    } else {
        let (text, findings) = (answer.text, vec![findings]);
        let runs = vec![output.run];
        finish(card, cx, FinalResult { blob: output, text, findings, authors: runs.clone(), runs, plan: Ok(plan) });
    }
}

fn file_names(answer: &Answer) -> Vec<String> {
    answer.attachments.iter().map(|file| file.name.clone()).collect()
}

/// Returns where the answer's text is to be stored.
fn keep_files_and_conversation(
    card: &mut TrackedCard,
    cx: &mut Context<'_>,
    key: &RunKey,
    answer: &Answer,
) -> Option<BlobId> {
    let transition = card.record.transition.as_ref()?;
    let (index, run) = transition.run(key)?;
    for (number, file) in answer.attachments.iter().enumerate() {
        cx.store(transition.blob(index, Part::Attachment(number)), file.bytes.clone());
    }
    if transition.is_agents_own_run(index)
        && let (Some(id), Some(executor)) = (&answer.conversation, run.last_executor())
    {
        let given =
            card.record.prompts.current_prompt(run.agent()).map(|given| given.clone().with_answer(&answer.text));
        let conversation = Conversation { executor: executor.clone(), id: id.clone(), given };
        card.record.conversations.insert(run.agent().to_owned(), conversation);
    }
    Some(transition.blob(index, Part::Output))
}

pub fn finish(card: &mut TrackedCard, cx: &mut Context<'_>, result: FinalResult) {
    let number = card.record.last_result_number.saturating_add(1);
    card.record.last_result_number = number;
    let workspace = card.record.workspace.clone();
    let Some(transition) = card.record.current_mut() else { return };
    cx.store(BlobId::result(number), results::encode(transition.agent(), &result.text));
    cx.store(result.blob, result.text);
    let mut writes =
        results::writes(transition, &cx.board.settings.capabilities.outputs, result.blob, number, &result.runs);
    let plan = match result.plan {
        Ok(plan) => plan,
        Err(reason) => return fail(card, cx, reason, Some(number), writes),
    };
    writes.extend(publishing::first_write(transition, workspace, result.blob, cx));
    if let Some(route) = transition.route(&cx.board.routing) {
        let values = fields::values(&route.fields, &result.findings);
        writes.extend(values.into_iter().map(|(name, value)| WriteKind::Field { name, value }));
        writes.extend(plan.into_iter().filter_map(|planned| new_child(route, planned)).map(WriteKind::Child));
    }
    let target = transition.choose_target(&cx.board.routing, &result.findings);
    let agents = result.authors.iter().map(|index| transition.runs()[*index].agent().to_owned()).collect();
    card.record.has_unpublished_work |= writes.iter().any(|write| write.code().is_some());
    card.record.outbox.require_feedback_check(agents);
    conclude(card, cx, TransitionState::Done, Some(number), writes, Some(target));
}

fn new_child(route: &Route, planned: PlannedCard) -> Option<NewChild> {
    let PlannedCard { column, title, body, assignee, after } = planned;
    Some(NewChild { column: route.children.get(column)?.clone(), title, body, assignee, after })
}

/// A run that fails for good fails its transition.
pub fn fail_run(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, failure: &RunFailure) {
    let Some(transition) = &card.record.transition else { return };
    let Some((index, run)) = transition.run(key).filter(|(_, run)| run.is_open()) else { return };
    let reason = match transition.exchange() {
        Some(_) => format!("{}: {failure}", run.agent()),
        None => failure.to_string(),
    };
    stopping::stop_attempt(card, cx, index);
    if let Some(run) = card.record.run_mut(key) {
        run.mark_failed(cx.now);
    }
    stopping::cancel_runs(card, cx);
    fail(card, cx, reason, None, Vec::new());
}

fn fail(card: &mut TrackedCard, cx: &mut Context<'_>, reason: String, result: Option<u32>, mut writes: Vec<WriteKind>) {
    let Some(transition) = card.record.current() else { return };
    let note = Note::Failed { agent: transition.agent(), reason: &reason };
    let text = note.to_string();
    cx.report(card, Notice::Noted(note));
    alerts::raise(card, cx, AlertKind::Failure, &text);
    writes.push(WriteKind::Note(text));
    let target = cx.board.routing.failed_column.clone().map(Target::column);
    conclude(card, cx, TransitionState::Failed(reason), result, writes, target);
}

fn conclude(
    card: &mut TrackedCard,
    cx: &mut Context<'_>,
    state: TransitionState,
    result: Option<u32>,
    mut kinds: Vec<WriteKind>,
    target: Option<Target>,
) {
    let Some(transition) = card.record.current_mut() else { return };
    transition.end(state, cx.now);
    cx.board.record.update(|record| record.count_stage(transition, cx.now));
    kinds.extend(log_link(transition, cx));
    let number = transition.number();
    let began = transition.began();
    let route = transition.route_key().clone();
    // Fields come after the rest, so that they can share the move's read and call. The move comes last.
    kinds.sort_by_key(|kind| (kind.is_child(), kind.field().is_some()));
    let mut writes: Vec<PendingWrite> = Vec::new();
    for kind in kinds {
        let write = card.record.new_write(&card.key, kind, Purpose::Outcome);
        card.record.outbox.push(write.clone());
        writes.push(write);
    }
    if let Some(target) = target
        && (target.column != route.column || target.assign.is_some())
    {
        card.record.queue_write(&card.key, WriteKind::Move(target), Purpose::Outcome);
    }
    if cx.board.settings.capabilities.stale_saves {
        writes.retain(|write| write.kind.is_on_card());
        card.record.trail.push(Step { transition: number, route, result, writes, began, ended: cx.now });
    }
}

/// The write that links the card to its page, unless the card has that link already.
fn log_link(transition: &Transition, cx: &Context<'_>) -> Option<WriteKind> {
    let name = cx.board.settings.capabilities.log_link_field.clone()?;
    let value = String::from(card_link(cx.settings.dashboard_url.as_ref(), cx.key)?);
    if transition.field_digest(&name) == digest(&value) { None } else { Some(WriteKind::Field { name, value }) }
}

/// Holds the transition for a person. The runs of a team that are under way finish, since they are paid for.
pub fn hold(card: &mut TrackedCard, cx: &mut Context<'_>, hold: Hold) {
    hold_without_note(card, cx, &hold);
    let Some(transition) = card.record.current() else { return };
    let text = hold_note(transition, &hold).to_string();
    let Some(kind) = hold.alert_kind() else { return };
    if matches!(hold, Hold::LimitReached(limit) if limit.is_daily()) {
        // It falls on every card at once, so it gets no note and one alert a day.
        if cx.scheduler.controls.take_daily_alert(cx.now) {
            alerts::raise(card, cx, kind, &text);
        }
        return;
    }
    alerts::raise(card, cx, kind, &text);
    card.record.queue_write(&card.key, WriteKind::Note(text), Purpose::Explanation);
}

pub fn hold_without_note(card: &mut TrackedCard, cx: &mut Context<'_>, hold: &Hold) {
    stopping::stop_unfollowed_attempts(card, cx);
    let Some(transition) = card.record.current_mut() else { return };
    transition.set_state(TransitionState::Held(hold.clone()));
    cx.report(card, Notice::Held(Situation::Held(hold)));
}

fn hold_note<'a>(transition: &'a Transition, hold: &'a Hold) -> Note<'a> {
    if let Hold::Question(question) = hold
        && let Some(run) = transition.runs().iter().rfind(|run| run.question() == Some(question))
    {
        return Note::Question { agent: run.agent(), question };
    }
    Note::Held(hold)
}

/// A digest of what can count as a reply. Nothing tells who edited a body, so it is left out under `allow_users`,
/// and where an outsider wrote it.
pub fn people_digest(cx: &Context<'_>, filled: &Card) -> String {
    let allow_users = &cx.board.settings.rules.allow_users;
    let mut words = Vec::new();
    if allow_users.is_empty() && !outsiders::wrote(cx, filled) {
        words.extend(filled.body.split_whitespace());
    }
    for comment in filled.comments.iter().filter(|comment| is_allowed(comment.author.as_ref(), allow_users)) {
        if !comment.is_from_bot {
            words.extend(comment.text.split_whitespace());
        }
    }
    digest(&words.join(" "))
}

pub fn resume_on_reply(card: &mut TrackedCard, cx: &Context<'_>, filled: &Card) {
    if card.record.awaits_reply()
        && let Some(transition) = &mut card.record.transition
        && transition.people_digest() != people_digest(cx, filled)
    {
        transition.resume_after_questions(&card.record.ids, &card.key);
    }
}
