//! How the steps went. It is meant to be published, and a board's error can quote anything, so the sentences here are
//! made of fixed words and numbers alone.

use std::time::Duration;

use serde::Serialize;

use super::probe::Failure;
use crate::{Error, ErrorClass};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub steps: Vec<Step>,
    /// The title of the scratch card, if it may still be on the board.
    pub left_behind: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub name: &'static str,
    pub outcome: Outcome,
    pub milliseconds: u128,
    /// Why it failed or was skipped.
    pub reason: Option<String>,
    /// The error in full. It may quote the board, so it is no part of the report.
    #[serde(skip)]
    pub private_error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Skipped,
    Failed,
}

impl Report {
    pub fn has_passed(&self) -> bool {
        self.steps.iter().all(|step| step.outcome != Outcome::Failed)
    }

    pub fn record(&mut self, name: &'static str, took: Duration, failure: Option<&Failure>) {
        self.steps.push(Step {
            name,
            outcome: if failure.is_some() { Outcome::Failed } else { Outcome::Ok },
            milliseconds: took.as_millis(),
            reason: failure.map(reason),
            private_error: if let Some(Failure::Call(_, error)) = failure { Some(error.clone()) } else { None },
        });
    }

    pub(super) fn skip(&mut self, name: &'static str, reason: &'static str) {
        let reason = Some(reason.to_owned());
        self.steps.push(Step { name, outcome: Outcome::Skipped, milliseconds: 0, reason, private_error: None });
    }
}

fn reason(failure: &Failure) -> String {
    let (call, error) = match failure {
        Failure::Call(call, error) => (call, error),
        Failure::Differs(what) => return (*what).to_owned(),
        Failure::Stopped => return "the check was interrupted".to_owned(),
    };
    let what = match error.class {
        ErrorClass::Passing => "failed, and may work later",
        ErrorClass::Unanswered => "got no answer",
        ErrorClass::Wait(_) => "met the rate limit",
        ErrorClass::Board => "found the board or the token unusable",
        ErrorClass::Permanent => "was refused",
    };
    let status = http_status(&error.message).map(|status| format!(" (HTTP {status})"));
    format!("`{call}` {what}{}", status.unwrap_or_default())
}

/// The status in a message such as `Trello answered 403: …`.
fn http_status(message: &str) -> Option<u16> {
    let (_, rest) = message.split_once(" answered ")?;
    rest.split([':', ';']).next()?.parse().ok().filter(|status| (300..600).contains(status))
}
