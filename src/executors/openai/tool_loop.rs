//! Asks the model, carries out the calls that it asks for, and asks again, until it answers.

use futures_util::{StreamExt, stream};
use kanbridge_core::model::attempt::{Answer, Attempt, Failure, FailureClass, Usage};
use serde_json::{Value, json};

use super::completion::Reply;
use super::tool_calls::ToolCall;
use super::transcript::{Step, Transcript};
use super::{Openai, refused_images};
use crate::executors::reporter::Reporter;
use crate::executors::{Call, Progress};
use crate::tools::{Output, PARALLEL_CALLS};

pub async fn run(openai: &Openai, call: &Call, reporter: &Reporter) -> Result<Answer, Failure> {
    let mut request = Value::from(openai.body(call));
    let mut transcript = Transcript::resume(&request, &call.checkpoints);
    let prompt_messages = request["messages"].as_array().map_or(0, Vec::len);
    if transcript.rounds() > 0 {
        reporter.log(format!("going on from round {} of tool calls", transcript.rounds())).await;
    }
    for file in transcript.saved_files() {
        call.tools.toolbox().restore(file.clone());
    }
    // Earlier attempts have reported their own.
    let mut usage = Usage::default();
    loop {
        let step = match transcript.open_calls() {
            Some(calls) => reporter.unless_stopped(async { Ok(carry_out(calls, call, reporter).await) }).await?,
            None => {
                let round = transcript.rounds();
                put_transcript_after(prompt_messages, &mut request, &transcript);
                let completion = openai.complete(&request, &of_round(&call.attempt, round), usage, reporter).await;
                if let Err(failure) = &completion
                    && round == 0
                    && refused_images::may_explain(failure, call)
                {
                    reporter.log(format!("asking again without the images, after {failure}")).await;
                    return refused_images::run_without(openai, call, reporter).await;
                }
                let completion = completion?;
                usage = completion.usage();
                match completion.reply(round)? {
                    Reply::Answer(text) => return Ok(Answer { text, usage, ..Answer::default() }),
                    Reply::Calls { .. } if round >= openai.settings.max_rounds() => return Err(too_many_rounds(round)),
                    Reply::Calls { message, calls } => {
                        if message["content"].as_str().is_some_and(|text| !text.ends_with('\n')) {
                            reporter.report(Progress::Text("\n".into())).await;
                        }
                        Step::Calls { message, calls }
                    }
                }
            }
        };
        reporter.report(transcript.push(step)).await;
        reporter.wait_for_daemon().await?;
    }
}

/// The request is changed in place, since its prompt may hold megabytes of images.
fn put_transcript_after(prompt_messages: usize, request: &mut Value, transcript: &Transcript) {
    if let Some(messages) = request["messages"].as_array_mut() {
        messages.truncate(prompt_messages);
        messages.extend(transcript.messages().cloned());
    }
}

/// A server that honours idempotency keys would answer each round like the first.
fn of_round(attempt: &Attempt, round: u32) -> Attempt {
    match round {
        0 => attempt.clone(),
        _ => Attempt { key: format!("{}-round{round}", attempt.key).into(), ..attempt.clone() },
    }
}

async fn carry_out(calls: &[ToolCall], attempt: &Call, reporter: &Reporter) -> Step {
    let pending: Vec<_> = calls.iter().map(|call| carry_out_one(call, attempt, reporter)).collect();
    let outputs: Vec<Output> = stream::iter(pending).buffered(PARALLEL_CALLS).collect().await;
    let mut messages = Vec::new();
    let mut saved = Vec::new();
    for (call, output) in calls.iter().zip(outputs) {
        let content = match output.text {
            text if output.is_error => format!("Error: {text}"),
            // Some servers refuse an empty message.
            text if text.trim().is_empty() => "(no output)".to_owned(),
            text => text,
        };
        messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
        saved.extend(output.saved);
    }
    Step::Results { messages, saved }
}

async fn carry_out_one(call: &ToolCall, attempt: &Call, reporter: &Reporter) -> Output {
    match call.arguments() {
        Ok(arguments) => attempt.tools.call(&call.name, arguments, reporter).await,
        Err(mistake) => {
            reporter.log(format!("tool {} failed: {mistake}", call.name)).await;
            Output::error(mistake)
        }
    }
}

fn too_many_rounds(rounds: u32) -> Failure {
    let message =
        format!("the model gave no answer after {rounds} rounds of tool calls; raise the executor's `max_rounds`");
    Failure::new(FailureClass::Permanent, message)
}
