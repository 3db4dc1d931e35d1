//! The steps of one try: workspace, `before_run`, the agent, its contract, `verify`, `after_run`.

use crate::engine::question_in;
use crate::executors::{Answer, Call, CardAccess, Failure, FailureClass, Job, Link, Progress, Runner, Try};
use crate::workspace::{Hook, Shell, Workspace};

/// In bytes: how much of an answer that was turned down the agent is shown again.
const LONGEST_QUOTE: usize = 8 << 10;

pub async fn run(
    runner: &Runner,
    workspace: &Workspace<'_>,
    job: Job,
    this_try: Try,
    link: Link,
    card_access: Option<CardAccess>,
) -> Result<Answer, Failure> {
    let mut call = Call { job, this_try, workspace: workspace.folder.clone(), card_access };
    let shell = Shell::of_try(workspace, &call, link.progress.clone(), link.stop.clone());
    if !runner.uses_workspace() {
        return hold_to_contract(&call.job, runner.run(&call, link).await?, &shell).await;
    }
    let entered = workspace.enter(&shell).await;
    if entered.is_err() && call.this_try.resend && shell.is_cancelled() {
        runner.abandon(&call.job, &call.this_try).await;
    }
    let _in_use = entered?;
    call.job.prompt.extend(workspace.attachments_remark());
    let outcome = match workspace.kept_answer(&call).await {
        Some(answer) => Ok(answer),
        None => {
            before_run(workspace, &call, &shell).await?;
            ask(runner, workspace, &call, link).await
        }
    };
    let outcome =
        async { verify(workspace, &call.job, hold_to_contract(&call.job, outcome?, &shell).await?, &shell).await }
            .await;
    let outcome = after_run(workspace, outcome, &shell).await;
    let _ = workspace.mark_used();
    outcome
}

async fn before_run(workspace: &Workspace<'_>, call: &Call, shell: &Shell) -> Result<(), Failure> {
    // With a handle, the agent is at work there already.
    if call.this_try.handle.is_some() {
        return Ok(());
    }
    workspace.ensure_installed(Hook::Verify)?;
    let _turn = workspace.turn(shell).await?;
    workspace.require(Hook::BeforeRun, shell).await
}

async fn ask(runner: &Runner, workspace: &Workspace<'_>, call: &Call, link: Link) -> Result<Answer, Failure> {
    let answer = runner.run(call, link).await?;
    if (workspace.recipe.verify.is_some() || workspace.recipe.after_run.is_some())
        && let Err(error) = workspace.keep_answer(call, &answer).await
    {
        tracing::warn!("an answer cannot be kept while its hooks run, so a restart would repeat it: {error}");
    }
    Ok(answer)
}

async fn hold_to_contract(job: &Job, answer: Answer, shell: &Shell) -> Result<Answer, Failure> {
    let Some(contract) = job.contract.as_ref().filter(|_| question_in(&answer.text).is_none()) else {
        return Ok(answer);
    };
    match contract.clean(&answer.text) {
        Ok(json) => Ok(Answer { text: json.to_owned(), ..answer }),
        Err(fault) => {
            let quote = answer.text[..answer.text.floor_char_boundary(LONGEST_QUOTE)].trim();
            let feedback = format!(
                "Your last answer was turned down, since {fault}\n\n<last-answer>\n{quote}\n</last-answer>\n\n\
                 Answer again in full, with the JSON alone."
            );
            Err(reject(answer, fault, feedback, shell).await)
        }
    }
}

async fn verify(workspace: &Workspace<'_>, job: &Job, answer: Answer, shell: &Shell) -> Result<Answer, Failure> {
    let recipe = &workspace.recipe;
    let applies = recipe.verify_agents.as_ref().is_none_or(|agents| agents.contains(&job.agent));
    let Some(command) = Hook::Verify.command(recipe).filter(|_| applies && question_in(&answer.text).is_none()) else {
        return Ok(answer);
    };
    let _turn = workspace.turn(shell).await?;
    let ran = workspace.run(Hook::Verify, shell, &answer.text).await?;
    let Some(failure) = ran.failure else { return Ok(answer) };
    let feedback = format!(
        "Your last attempt is still in the working folder, but the check `{}` did not pass. It printed:\n\n\
         <check-output>\n{}\n</check-output>\n\nMend the cause, then answer again in full.",
        command.join(" "),
        ran.output.trim()
    );
    Err(reject(answer, failure, feedback, shell).await)
}

/// The answer was paid for all the same.
async fn reject(answer: Answer, why: String, feedback: String, shell: &Shell) -> Failure {
    shell.report(Progress::Usage(answer.usage)).await;
    // A tool that was denied may well be the cause.
    let message = [why].into_iter().chain(answer.notices.into_iter().take(1)).collect::<Vec<_>>().join("; ");
    Failure::new(FailureClass::Rejected { feedback, conversation: answer.conversation }, message)
}

/// Its failure costs no answer: a note on the card tells of it.
async fn after_run(
    workspace: &Workspace<'_>,
    outcome: Result<Answer, Failure>,
    shell: &Shell,
) -> Result<Answer, Failure> {
    let (word, text) = match &outcome {
        _ if workspace.recipe.after_run.is_none() => return outcome,
        Err(failure) if failure.class == FailureClass::Stopped => return outcome,
        Err(failure) => ("failed", &failure.message),
        Ok(answer) => (if question_in(&answer.text).is_some() { "blocked" } else { "done" }, &answer.text),
    };
    let ran = async {
        let _turn = workspace.turn(shell).await?;
        workspace.run(Hook::AfterRun(word), shell, text).await
    };
    let ran = ran.await;
    let mut answer = outcome?;
    match ran {
        Ok(ran) => answer.notices.extend([ran.note].into_iter().filter(|note| !note.is_empty()).chain(ran.failure)),
        Err(failure) if failure.class != FailureClass::Stopped => answer.notices.push(failure.message),
        Err(_) if shell.is_cancelled() => answer.notices.push("`after_run` was stopped before its end".to_owned()),
        // The next start finds the kept answer, and runs the hook again.
        Err(parked) => return Err(parked),
    }
    Ok(answer)
}
