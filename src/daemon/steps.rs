//! The steps of one attempt: workspace, other people's commits, `before_run`, the agent, its contract, `verify`, `after_run`.

use kanbridge_connectors::tasks;
use kanbridge_core::answer::{Outcome, Rules, tags};
use kanbridge_core::model::attempt::{Answer, Failure, FailureClass, Job, Stop};
use kanbridge_core::prompt::conflict_instruction;
use tokio::sync::watch;

use crate::executors::{Call, Link, Progress, Runner};
use crate::workspace::{self, Hook, HookContext, Workspace, leftovers};

/// In bytes. Reading this much takes less time than waking another thread.
const SHORT_ANSWER: usize = 2048;

/// `link.stop` stops the agent, and `stop_hooks` all the other steps.
pub async fn run(
    runner: &Runner,
    workspace: &Workspace<'_>,
    call: Call,
    rules: Rules,
    link: Link,
    stop_hooks: watch::Receiver<Option<Stop>>,
) -> Outcome {
    let shell = HookContext::for_attempt(workspace, &call, link.progress.clone(), stop_hooks);
    if runner.uses_workspace_with(&call.job.tools) {
        Box::pin(run_in_workspace(runner, workspace, call, rules, link, &shell)).await.unwrap_or_else(Outcome::Failure)
    } else {
        judge(runner.run(&call, link).await, &call.job, rules, &shell).await
    }
}

async fn run_in_workspace(
    runner: &Runner,
    workspace: &Workspace<'_>,
    mut call: Call,
    rules: Rules,
    link: Link,
    shell: &HookContext,
) -> Result<Outcome, Failure> {
    let entered = workspace.enter(shell).await;
    if entered.is_err() && call.attempt.resend && shell.is_cancelled() {
        runner.abandon(&call.job, &call.attempt).await;
    }
    let _in_use = entered?;
    call.job.append_to_prompt(&workspace.attachments_remark().unwrap_or_default());
    let answer = match workspace.kept_answer(&call).await {
        Some(answer) => Ok(answer),
        None => {
            before_run(workspace, &mut call, shell).await?;
            ask(runner, workspace, &call, link).await
        }
    };
    let outcome = judge(answer, &call.job, rules, shell).await;
    let outcome = check_for_publishing(workspace, &call.job, outcome, shell).await;
    let outcome = verify(workspace, &call.job, outcome, shell).await.unwrap_or_else(Outcome::Failure);
    let outcome = after_run(workspace, outcome, shell).await;
    let _ = workspace.mark_used();
    Ok(outcome)
}

async fn before_run(workspace: &Workspace<'_>, call: &mut Call, shell: &HookContext) -> Result<(), Failure> {
    // If there is a handle, the agent is already working in the folder.
    if call.attempt.handle.is_some() {
        return Ok(());
    }
    workspace.ensure_installed(Hook::Verify)?;
    workspace.ensure_sandbox().await?;
    let _turn = workspace.lock_for_hooks(shell).await?;
    leftovers::remove(workspace).await;
    let conflicts = shell.unless_stopped(Box::pin(workspace::catch_up(workspace, &call.job))).await??;
    if !conflicts.is_empty() {
        call.job.append_to_prompt(&format!("\n\n{}", conflict_instruction(&conflicts)));
    }
    workspace.require(Hook::BeforeRun, shell).await
}

async fn ask(runner: &Runner, workspace: &Workspace<'_>, call: &Call, link: Link) -> Result<Answer, Failure> {
    let answer = runner.run(call, link).await?;
    if (workspace.settings.verify.is_some() || workspace.settings.after_run.is_some() || call.job.publishing.is_some())
        && let Err(error) = workspace.keep_answer(call, &answer).await
    {
        tracing::warn!("an answer cannot be kept while its hooks run, so a restart would repeat it: {error}");
    }
    Ok(answer)
}

async fn judge(answer: Result<Answer, Failure>, job: &Job, rules: Rules, shell: &HookContext) -> Outcome {
    let answer = match answer {
        Ok(answer) => answer,
        Err(failure) => return Outcome::Failure(failure),
    };
    let usage = answer.usage;
    let outcome = outcome_of(answer, job, rules).await;
    if outcome.answer().is_err() {
        // It was paid for all the same.
        shell.report(Progress::Usage(usage)).await;
    }
    outcome
}

pub async fn outcome_of(answer: Answer, job: &Job, rules: Rules) -> Outcome {
    if job.contract.is_none() && answer.text.len() <= SHORT_ANSWER {
        return Outcome::of(answer, None, &rules);
    }
    let contract = job.contract.clone();
    match tasks::spawn_blocking(move || Outcome::of(answer, contract.as_ref(), &rules)).await {
        Ok(outcome) => outcome,
        Err(error) => {
            Outcome::Failure(Failure::new(FailureClass::Permanent, format!("the answer cannot be read: {error}")))
        }
    }
}

/// Rejects an answer that leaves a conflict, and notes a file that cannot be published.
async fn check_for_publishing(
    workspace: &Workspace<'_>,
    job: &Job,
    mut outcome: Outcome,
    shell: &HookContext,
) -> Outcome {
    let (Outcome::Result(answer, _) | Outcome::Plan(answer, ..), Some(_)) = (&mut outcome, &job.publishing) else {
        return outcome;
    };
    for file in workspace.roster_files().await.unwrap_or_default() {
        answer.notices.push(format!("The agent's `{file}` is not published, since that file defines the agents."));
    }
    let files = Box::pin(workspace::unresolved_files(workspace)).await;
    if files.is_empty() {
        return outcome;
    }
    shell.report(Progress::Usage(answer.usage)).await;
    let failure = format!("conflicts are left in `{}`", files.join("`, `"));
    let feedback = format!("These conflicts are still as they were:\n{}", tags::quote("files", &files.join("\n")));
    Outcome::rejected(answer, failure, feedback)
}

async fn verify(
    workspace: &Workspace<'_>,
    job: &Job,
    outcome: Outcome,
    shell: &HookContext,
) -> Result<Outcome, Failure> {
    let (Outcome::Result(answer, _) | Outcome::Plan(answer, ..)) = &outcome else { return Ok(outcome) };
    let recipe = &workspace.settings;
    let Some(command) = Hook::Verify.command(recipe) else { return Ok(outcome) };
    if recipe.verify_agents.as_ref().is_some_and(|agents| !agents.contains(&job.agent)) {
        return Ok(outcome);
    }
    let _turn = workspace.lock_for_hooks(shell).await?;
    if job.publishing.is_some() {
        leftovers::note_present_files(workspace).await;
    }
    let ran = workspace.run(Hook::Verify, shell, &answer.text).await;
    leftovers::remove(workspace).await;
    let ran = ran?;
    let Some(failure) = ran.failure else { return Ok(outcome) };
    let feedback = format!(
        "Your last attempt is still in the working folder, but the check `{}` did not pass. It printed:\n\n{}\n\
         Fix the cause, then answer again in full.",
        command.join(" "),
        tags::quote("check-output", ran.output.trim())
    );
    shell.report(Progress::Usage(answer.usage)).await;
    Ok(Outcome::rejected(answer, failure, feedback))
}

/// If the hook fails, the answer is kept, and a note on the card reports the failure.
async fn after_run(workspace: &Workspace<'_>, mut outcome: Outcome, shell: &HookContext) -> Outcome {
    let (word, text) = match &outcome {
        _ if workspace.settings.after_run.is_none() => return outcome,
        Outcome::Failure(Failure { class: FailureClass::Stopped | FailureClass::Held(_), .. }) => return outcome,
        Outcome::Failure(failure) => ("failed", &failure.message),
        Outcome::Question(answer, _) => ("blocked", &answer.text),
        Outcome::Result(answer, _) | Outcome::Plan(answer, ..) => ("done", &answer.text),
    };
    let ran = async {
        let _turn = workspace.lock_for_hooks(shell).await?;
        workspace.run(Hook::AfterRun(word), shell, text).await
    };
    let ran = ran.await;
    let Some(answer) = outcome.answer_mut() else { return outcome };
    match ran {
        Ok(ran) => {
            if !ran.note.is_empty() {
                answer.notices.push(ran.note);
            }
            answer.notices.extend(ran.failure);
        }
        Err(failure) if failure.class != FailureClass::Stopped => answer.notices.push(failure.message),
        Err(_) if shell.is_cancelled() => answer.notices.push("`after_run` was stopped before its end".to_owned()),
        // The next start finds the kept answer, and runs the hook again.
        Err(parked) => return Outcome::Failure(parked),
    }
    outcome
}
