//! Starts an attempt: its request is made and stored, and it is counted.

use super::{
    Context, ending, lost_state, outsiders, publishing, queueing, repositories, results, rounds, teams, typing,
};
use crate::answer::Rules;
use crate::engine::calls::RunInputs;
use crate::engine::card::{CardRecord, Purpose, Run, TrackedCard, Transition, WriteKind};
use crate::engine::protocol::Action;
use crate::engine::scheduler::Spender;
use crate::engine::storage::{Part, StoreChange};
use crate::model::attempt::{Attempt, Job};
use crate::model::ids::{ExecutorName, RunKey};
use crate::model::reasons::{Hold, Limit, Note, Notice, RunFailure};
use crate::model::spending::{Account, Spent, hour_of};
use crate::prompt::{self, Given, Material, Verdicts};

/// It does nothing if something has come between since the run was admitted.
pub fn start(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, inputs: &RunInputs) {
    let Some((_, executor)) = queueing::admitted_run(card, cx).filter(|(run, _)| run == key) else { return };
    if !cx.scheduler.takes_work() || cx.scheduler.controls.is_executor_paused(&executor, cx.now) {
        return cx.scheduler.admission.release_unstarted(key);
    }
    let route = cx.board.routing.route(&inputs.card.place);
    if card.record.current().is_some_and(|transition| transition.is_superseded_by(route)) {
        // The routes have changed since the card was read.
        card.reads.hint();
        return cx.scheduler.admission.release_unstarted(key);
    }
    if typing::must_wait(card, cx, &inputs.card) {
        return cx.scheduler.admission.release_unstarted(key);
    }
    if let Some(limit) = reached_limit(card, cx, key) {
        return ending::hold(card, cx, Hold::LimitReached(limit));
    }
    if lost_state::has_unknown_results(&card.record, &inputs.card) {
        ending::hold(card, cx, Hold::AlreadyHasResult);
        return lost_state::catch_up(card, &inputs.card, cx.now);
    }
    card.record.last_result_number = card.record.last_result_number.max(inputs.card.last_result_number);
    let Some((index, run)) = card.record.current().and_then(|transition| transition.run(key)) else { return };
    if run.sent_request().is_none() {
        if !outsiders::is_accepted(card, cx, &inputs.card) {
            let author = inputs.card.author.as_ref().map(|user| user.name.clone()).unwrap_or_default();
            return ending::hold(card, cx, Hold::OutsidersBriefChanged(author));
        }
        if let Some(missing) = results::first_missing(&inputs.card, &inputs.extras) {
            return ending::hold(card, cx, Hold::MissingResult(missing));
        }
        if inputs.extras.has_workspace {
            match repositories::workspace_for(card, cx, &inputs.card) {
                Ok(workspace) => card.record.workspace = workspace,
                Err(hold) => return ending::hold(card, cx, hold),
            }
        }
        if !rounds::gather(card, cx, &inputs.extras) {
            return cx.scheduler.admission.release_unstarted(key);
        }
        if let Err(failure) = store_request(card, cx, index, &executor, inputs) {
            return ending::fail_run(card, cx, key, &failure);
        }
    }
    begin_attempt(card, cx, index, executor);
}

fn store_request(
    card: &mut TrackedCard,
    cx: &mut Context<'_>,
    index: usize,
    executor: &ExecutorName,
    inputs: &RunInputs,
) -> Result<(), RunFailure> {
    let Some(transition) = card.record.current() else { return Ok(()) };
    let run = &transition.runs()[index];
    let (job, given) = job(&card.record, transition, cx, index, executor, inputs)?;
    let is_agents_own_run = transition.is_agents_own_run(index);
    let request = serde_json::to_vec(&job).map_err(|error| RunFailure::Template(error.to_string()))?;
    cx.store(transition.blob(index, Part::Request), request);
    if run.round() == 1 && !run.has_started() && !inputs.extras.omissions.is_empty() {
        let note = Note::Omitted { agent: &job.agent, omissions: &inputs.extras.omissions };
        card.record.queue_write(&card.key, WriteKind::Note(note.to_string()), Purpose::Leftover);
        cx.report(card, Notice::Noted(note));
    }
    if is_agents_own_run {
        card.record.prompts.record_prompt(&job.agent, given);
    }
    let people_digest = ending::people_digest(cx, &inputs.card);
    if let Some(transition) = card.record.current_mut() {
        transition.note_request(&cx.board.routing, &inputs.card, people_digest);
    }
    Ok(())
}

fn job(
    record: &CardRecord,
    transition: &Transition,
    cx: &Context<'_>,
    index: usize,
    executor: &ExecutorName,
    inputs: &RunInputs,
) -> Result<(Job, Given), RunFailure> {
    let run = &transition.runs()[index];
    let agent = cx.settings.roster.get(run.agent()).ok_or_else(|| RunFailure::AgentRemoved(run.agent().to_owned()))?;
    let routing = &cx.board.routing;
    let route = transition.route(routing);
    let mut instructions = Vec::new();
    let mut conversation = None;
    if transition.is_agents_own_run(index) {
        conversation = record.conversations.get(&agent.id).filter(|last| last.executor == *executor);
        let stop_keywords =
            transition.exchange().map(|exchange| exchange.rules_for(index).keywords).unwrap_or_default();
        instructions.extend(rounds::instruction(record, &inputs.extras));
        instructions.extend(Verdicts { stop_keywords, route, routing }.instruction(agent.contract.is_some()));
        instructions.extend(route_rules(transition, cx).plan.map(|plan| plan.instruction()));
    }
    instructions.extend(run.feedback().map(str::to_owned));
    let material = Material {
        board: cx.key.board.as_str(),
        column_name: transition.column_name(),
        agent: &agent.id,
        result_owner: transition.agent(),
        card: &inputs.card,
        extras: &inputs.extras,
        last_result: record.last_result_number,
        history: &record.prompts,
        conversation: conversation.and_then(|conversation| conversation.given.as_ref()),
        is_extra_turn: transition.extra_turns() > 0,
        allow_users: &cx.board.settings.rules.allow_users,
        briefing: teams::briefing(transition, index, inputs),
        instructions,
    };
    let template = route.and_then(|route| route.template.as_deref());
    let prompt = prompt::render(template, &material).map_err(RunFailure::Template)?;
    let mut job = Job::new(agent, cx.key.board.clone(), &inputs.card, prompt.text);
    job.conversation = conversation.map(|conversation| conversation.id.clone());
    job.follow_up = prompt.follow_up;
    if let Some(paused) = cx.settings.replaced_executor(&agent.id, executor) {
        job.stands_in_for = Some(paused.clone());
        // The agent's model is one of its own executor's.
        job.model = None;
    }
    job.workspace = record.workspace.clone();
    if publishing::is_published(transition, &agent.id, cx) {
        job.publishing = Some(rounds::publishing(record, &inputs.card));
    }
    job.images = inputs.extras.images.clone();
    Ok((job, prompt.given))
}

/// What the route looks for in the transition's result.
pub fn route_rules(transition: &Transition, cx: &Context<'_>) -> Rules {
    match transition.route(&cx.board.routing) {
        Some(route) => Rules::of_route(route, &cx.board.routing, cx.settings.limits.children_per_card),
        None => Rules { may_ask: true, ..Rules::default() },
    }
}

fn begin_attempt(card: &mut TrackedCard, cx: &mut Context<'_>, index: usize, executor: ExecutorName) {
    let Some(transition) = card.record.current_mut() else { return };
    let run = &mut transition.runs_mut()[index];
    let attempt = run.start(&executor, cx.now);
    let agent = run.agent().to_owned();
    let request = transition.blob(index, Part::Request);
    // The route looks at a team's answers only once the team has ended.
    let (watched, rules) = match transition.exchange_mut() {
        Some(exchange) => {
            exchange.started(index, cx.now);
            (exchange.is_watched(index), exchange.rules_for(index))
        }
        None => (false, route_rules(transition, cx)),
    };
    card.record.spending.count_attempt(cx.now);
    spend(card, cx, &attempt.key, Spent::runs(1));
    card.reads.forget_card();
    cx.scheduler.admission.mark_started(&attempt.key);
    cx.report(card, Notice::Started { agent: &agent, executor: &executor, attempt: &attempt });
    cx.out.act(Action::Start { card: card.key.clone(), executor, request, attempt, watched, rules });
}

/// Counts it for the run, for the card and for the day.
pub fn spend(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey, more: Spent) {
    let agent = if let Some(run) = card.record.run_mut(key) {
        run.add_spent(more);
        run.agent().to_owned()
    } else if let Some(cancelled) = card.record.cancelled.iter().find(|cancelled| cancelled.attempt.key == *key) {
        cancelled.agent.clone()
    } else {
        return;
    };
    let account = Account { hour: hour_of(cx.now), board: card.key.board.clone(), agent };
    card.record.spending.add(more);
    let total = cx.scheduler.ledger.add(&account, more);
    cx.out.changes.push(StoreChange::Spending(account, Some(total)));
}

/// For an attempt that has cost nothing, and so counts toward no cap.
pub fn refund(card: &mut TrackedCard, cx: &mut Context<'_>, key: &RunKey) {
    let less = Spent::runs(-1);
    card.record.spending.uncount_attempt();
    let Some(run) = card.record.run_mut(key) else { return };
    run.add_spent(less);
    // The hour in which it was counted may have passed, or have left the day.
    if let Some(account) = cx.scheduler.ledger.last_with_attempt(&cx.key.board, run.agent()) {
        let total = cx.scheduler.ledger.add(&account, less);
        cx.out.changes.push(StoreChange::Spending(account, Some(total)));
    }
    card.record.spending.add(less);
}

pub fn spender<'a>(card: &'a TrackedCard, key: &RunKey) -> Option<Spender<'a>> {
    let transition = card.record.current()?;
    let run = transition.run(key).map(|(_, run)| run).map(Run::spent_since_release)?;
    Some(Spender { run, card: &card.record.spending, released: transition.is_released() })
}

/// The cap or budget that forbids the run another attempt.
pub fn reached_limit(card: &TrackedCard, cx: &Context<'_>, key: &RunKey) -> Option<Limit> {
    cx.scheduler.ledger.reached_limit(cx.settings, &spender(card, key)?, cx.now)
}

/// True if what other engines have done forbids an attempt that has been decided and not yet carried out.
pub fn is_overtaken(card: &TrackedCard, cx: &Context<'_>, attempt: &Attempt) -> bool {
    let Some(spender) = spender(card, &attempt.key) else { return false };
    card.record.active().is_some()
        && (cx.scheduler.controls.paused || cx.scheduler.ledger.is_overdrawn(cx.settings, &spender))
}

pub fn undo(card: &mut TrackedCard, cx: &mut Context<'_>, attempt: &Attempt) {
    cx.out.durable = true;
    cx.scheduler.admission.release(&attempt.key);
    refund(card, cx, &attempt.key);
    if let Some(run) = card.record.run_mut(&attempt.key) {
        run.undo_start(attempt);
    }
}
