//! Follows an attempt, and decides what its end leads to.

use std::time::Duration;

use super::{Context, FollowUp, alerts, ending, starting, teams};
use crate::answer::Outcome;
use crate::engine::card::{CancelledAttempt, Conversation, Purpose, TrackedCard, WriteKind};
use crate::engine::protocol::{Action, RunEvent};
use crate::engine::scheduler::Rejection;
use crate::engine::storage::{BlobId, Part};
use crate::model::attempt::{Answer, ConversationEvent, Failure, FailureClass, Interruption, Usage};
use crate::model::ids::{ExecutorName, RunKey};
use crate::model::reasons::{AlertKind, Hold, Note, Notice, Risk, RunFailure};
use crate::model::spending::Rate;
use crate::model::time::{after, backoff};

pub fn handle(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, event: RunEvent) {
    match event {
        RunEvent::Handle(handle) => {
            cx.out.durable = true;
            if let Some(cancelled) = card.record.cancelled.iter_mut().find(|it| it.attempt.key == *key) {
                cancelled.attempt.handle = Some(handle);
            } else if let Some(run) = card.record.run_mut(key) {
                run.set_handle(handle);
            }
        }
        RunEvent::Conversation(event) => follow_conversation(card, cx, key, event),
        RunEvent::Text(piece) => teams::streamed(card, cx, key, &piece),
        RunEvent::Usage(usage) => {
            count_usage(card, cx, key, usage);
            stop_if_over_budget(card, cx, key);
        }
        RunEvent::Approval(request) => ask_for_approval(card, cx, key, request),
        RunEvent::ApprovalLapsed => cx.scheduler.admission.set_approval(key, None),
        RunEvent::Checkpoint(number, bytes) => {
            if let Some(transition) = card.record.current()
                && let Some((index, _)) = transition.run(key)
            {
                cx.out.durable = true;
                cx.store(transition.blob(index, Part::Checkpoint(number)), bytes);
            }
        }
        RunEvent::MissingTools(tools) => note_missing_tools(card, cx, key, tools),
        RunEvent::Ended(outcome) => {
            ended(card, cx, key, *outcome);
            if let Some((index, _)) = card.record.transition.as_ref().and_then(|transition| transition.run(key)) {
                card.streams.forget(index);
            }
        }
    }
}

fn follow_conversation(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, event: ConversationEvent) {
    let Some(run) = card.record.run_mut(key) else { return };
    let agent = run.agent().to_owned();
    match event {
        ConversationEvent::Opened(conversation) => {
            cx.out.durable = true;
            run.open_conversation(conversation);
        }
        ConversationEvent::Resumed => cx.report(card, Notice::Resumed { agent: &agent }),
        ConversationEvent::Unused => run.forget_conversation(),
        ConversationEvent::Dropped => {
            run.forget_conversation();
            card.record.conversations.remove(&agent);
        }
    }
}

fn ask_for_approval(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, request: String) {
    cx.report(card, Notice::AwaitsApproval(&request));
    if let Some((_, run)) = card.record.active().and_then(|transition| transition.run(key)) {
        let name = card.record.summary.key.as_deref().unwrap_or(card.key.id.as_str());
        let text = Note::AwaitsApproval { agent: run.agent(), request: &request, card: name }.to_string();
        alerts::raise(card, cx, AlertKind::Question, &text);
        card.record.queue_write(&card.key, WriteKind::Note(text), Purpose::Explanation);
    }
    cx.scheduler.admission.set_approval(key, Some(request));
}

/// Each is noted once on a card, however often its agent runs there.
fn note_missing_tools(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, mut tools: Vec<String>) {
    let Some(agent) = card.record.run_mut(key).map(|run| run.agent().to_owned()) else { return };
    tools.retain(|tool| card.record.missing_tools.insert((agent.clone(), tool.clone())));
    if tools.is_empty() {
        return;
    }
    let note = Note::MissingTools { agent: &agent, tools: &tools };
    card.record.queue_write(&card.key, WriteKind::Note(note.to_string()), Purpose::Leftover);
    cx.report(card, Notice::Noted(note));
}

fn count_usage(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, mut total: Usage) {
    if cx.settings.budgets.counts_dollars() {
        let known = cx.scheduler.admission.slot(key).and_then(|slot| cx.board.record.rates.get(&slot.executor));
        total = total.estimated_at(known.copied().unwrap_or(Rate::HIGH));
    }
    let more = match card.record.cancelled.iter_mut().find(|cancelled| cancelled.attempt.key == *key) {
        Some(cancelled) => cancelled.reported.advance_to(total),
        None => card.record.run_mut(key).and_then(|run| run.report_usage(total)),
    };
    if let Some(more) = more {
        starting::spend(card, cx, key, more);
    }
}

fn stop_if_over_budget(card: &TrackedCard, cx: &mut Context<'_>, key: &RunKey) {
    if let Some(spender) = starting::spender(card, key)
        && let Some(budget) = cx.scheduler.ledger.reached_budget(cx.settings, &spender)
        && cx.scheduler.admission.mark_over_budget(key, budget)
    {
        cx.out.act(Action::StopAgent(key.clone()));
    }
}

fn ended(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, mut outcome: Outcome) {
    cx.out.durable = true;
    if let Ok(answer) = outcome.answer() {
        count_usage(card, cx, key, answer.usage);
    }
    let slot = cx.scheduler.admission.release(key);
    card.abandonments.end(key);
    if let Some(index) = card.record.cancelled.iter().position(|cancelled| cancelled.attempt.key == *key) {
        let CancelledAttempt { request, .. } = card.record.cancelled.remove(index);
        // The answer is paid for, so `logs` shows it, but the card has moved on without it.
        if let Ok(answer) = outcome.into_answer() {
            cx.store(BlobId { part: Part::Output, ..request }, answer.text);
        }
        return;
    }
    let Some(slot) = slot else { return };
    if let Some(answer) = outcome.answer_mut() {
        cx.scheduler.executor_answered(&slot.executor, cx.now);
        if let Some(rate) = Rate::of(answer.usage) {
            cx.board.record.update(|record| record.learn_rate(&slot.executor, rate));
        }
        if let Some(run) = card.record.run_mut(key)
            && let Some(paused) = cx.settings.replaced_executor(run.agent(), &slot.executor)
        {
            answer.notices.push(Note::Fallback { agent: run.agent(), executor: &slot.executor, paused }.to_string());
        }
    }
    match (outcome, slot.over_budget) {
        (Outcome::Result(answer, findings), _) => {
            ending::answered(card, cx, key, answer, findings, Vec::new());
        }
        (Outcome::Plan(answer, findings, plan), _) => {
            ending::answered(card, cx, key, Answer { text: plan.text, ..answer }, findings, plan.cards);
        }
        (Outcome::Question(answer, question), _) => ending::asked(card, cx, key, answer, question),
        (Outcome::Failure(failure), None) => failed(card, cx, key, &slot.executor, failure),
        (Outcome::Failure(_), Some(budget)) => {
            if let Some(run) = card.record.run_mut(key) {
                run.discard_request();
                run.set_interruption(Interruption::Budget);
            }
            ending::hold(card, cx, Hold::LimitReached(budget));
        }
    }
}

fn failed(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, executor: &ExecutorName, failure: Failure) {
    let Failure { class, message, signature } = failure;
    let Some(run) = card.record.run_mut(key) else { return };
    let agent = run.agent().to_owned();
    if class == FailureClass::Stopped {
        return cx.report(card, Notice::Interrupted { agent: &agent });
    }
    // A request that got no answer is sent again as it is, so that the server can tell that it is a repeat.
    if class != FailureClass::Unanswered {
        run.discard_request();
    }
    let is_repeat = run.last_error() == Some(&message);
    run.set_last_error(&message);
    run.set_interruption(Interruption::Failure(message.clone()));
    let has_used_tokens = run.reported().output_tokens > Some(0);
    if signature.is_some_and(|signature| cx.scheduler.repeated_errors.add(executor, signature, cx.key)) {
        // Work that is paid for counts toward the caps, which then bound these attempts.
        if !has_used_tokens {
            starting::refund(card, cx, key);
        }
        return pause_executor(card, cx, key, executor, Rejection { reason: message, wait: None, needs_person: true });
    }
    let retry = &cx.settings.retry;
    let wait = match class {
        FailureClass::Wait(wait) => {
            starting::refund(card, cx, key);
            return pause_executor(card, cx, key, executor, Rejection { reason: message, wait, needs_person: false });
        }
        FailureClass::Unauthorized => {
            starting::refund(card, cx, key);
            return pause_executor(
                card,
                cx,
                key,
                executor,
                Rejection { reason: message, wait: None, needs_person: true },
            );
        }
        FailureClass::Held(risk) => return hold_for_risk(card, cx, key, *risk, is_repeat),
        FailureClass::Permanent => {
            run.count_failure();
            return ending::fail_run(card, cx, key, &RunFailure::Attempt { message, attempts: None });
        }
        FailureClass::Rejected { feedback, conversation } => {
            run.set_feedback(feedback);
            run.forget_conversation();
            if let Some(id) = conversation {
                let given = card.record.prompts.current_prompt(&agent).cloned();
                card.record.conversations.insert(agent, Conversation { executor: executor.clone(), id, given });
            }
            Duration::ZERO
        }
        FailureClass::Transient | FailureClass::Unanswered | FailureClass::Stopped => {
            backoff(retry.base, retry.max, run.attempts_failed() + 1, cx.random)
        }
    };
    retry_or_fail(card, cx, key, message, wait);
}

fn retry_or_fail(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, message: String, wait: Duration) {
    let Some(run) = card.record.run_mut(key) else { return };
    let attempt = run.count_failure();
    let most = cx.settings.retry.max_attempts;
    if attempt >= most {
        let attempts = if attempt > 1 { Some(attempt) } else { None };
        return ending::fail_run(card, cx, key, &RunFailure::Attempt { message, attempts });
    }
    run.wait_for_retry(after(cx.now, wait));
    let agent = run.agent().to_owned();
    cx.report(card, Notice::AttemptFailed { agent: &agent, attempt, most, wait, message: &message });
}

/// Each reload lifts this hold, so only its first time is noted on the card.
fn hold_for_risk(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, risk: Risk, is_repeat: bool) {
    starting::refund(card, cx, key);
    if is_repeat {
        ending::hold_without_note(card, cx, &Hold::Risk(risk));
    } else {
        ending::hold(card, cx, Hold::Risk(risk));
    }
}

/// Waiting is not failing, so the attempt does not count toward `retry.max_attempts`.
fn pause_executor(
    card: &mut TrackedCard,
    cx: &mut Context<'_>,
    key: &RunKey,
    executor: &ExecutorName,
    rejection: Rejection,
) {
    if let Some(run) = card.record.run_mut(key) {
        run.count_refusal();
    }
    let reason = rejection.reason.clone();
    let wait = cx.scheduler.controls.pause_executor(executor, rejection, &cx.settings.retry, cx.now, cx.random);
    cx.scheduler.doubt(executor);
    cx.follow_up(&card.key.id, FollowUp::ExecutorPaused(executor.clone()));
    cx.out.report(None, None, Notice::ExecutorPaused { executor, wait, reason: &reason });
}
