//! How an attempt has ended. This is the only place that reads an answer.

use super::contract::json_of;
use super::plan::{Plan, PlannedCard};
use super::question::question_in;
use super::rules::{Findings, Rules};
use super::tags::quote;
use crate::model::agent::Contract;
use crate::model::attempt::{Answer, Failure, FailureClass};

/// In bytes: how much of a rejected answer the agent is shown again.
const LONGEST_QUOTE: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Result(Answer, Findings),
    Question(Answer, String),
    Plan(Answer, Findings, Plan),
    Failure(Failure),
}

/// The answers that make up a team's result.
pub struct TeamAnswers {
    pub texts: Vec<String>,
    pub findings: Vec<Findings>,
    /// The last good plan among them, or else what is wrong with one. Empty if the route asks for no plan.
    pub plan: Result<Vec<PlannedCard>, String>,
}

impl Outcome {
    /// Its work grows with the answer, which can be large.
    pub fn of(mut answer: Answer, contract: Option<&Contract>, rules: &Rules) -> Self {
        if rules.may_ask
            && let Some(question) = question_in(&answer.text)
        {
            return Self::Question(answer, question);
        }
        if let Some(contract) = contract {
            match json_of(contract, &answer.text) {
                Ok(json) => answer.text = json.to_owned(),
                Err(fault) => {
                    let start = answer.text[..answer.text.floor_char_boundary(LONGEST_QUOTE)].trim();
                    let feedback = format!(
                        "Your last answer was turned down, since {fault}\n\n{}\nAnswer again in full, with the JSON alone.",
                        quote("last-answer", start)
                    );
                    return Self::rejected(&answer, fault, feedback);
                }
            }
        }
        let findings = rules.findings(&answer.text);
        match rules.plan.as_ref().map(|plan| plan.read(&answer.text)) {
            None => Self::Result(answer, findings),
            Some(Ok(plan)) => Self::Plan(answer, findings, plan),
            Some(Err(fault)) => {
                let feedback = format!("Your last plan was turned down: {fault}. Answer again.");
                Self::rejected(&answer, fault, feedback)
            }
        }
    }

    /// A failure after which the agent is given `feedback` and asked again.
    pub fn rejected(answer: &Answer, reason: String, feedback: String) -> Self {
        // A tool that was denied may well be the cause.
        let message = match answer.notices.first() {
            Some(notice) => format!("{reason}; {notice}"),
            None => reason,
        };
        let class = FailureClass::Rejected { feedback, conversation: answer.conversation.clone() };
        Self::Failure(Failure::new(class, message))
    }

    pub fn answer(&self) -> Result<&Answer, &Failure> {
        match self {
            Self::Result(answer, _) | Self::Question(answer, _) | Self::Plan(answer, ..) => Ok(answer),
            Self::Failure(failure) => Err(failure),
        }
    }

    pub fn answer_mut(&mut self) -> Option<&mut Answer> {
        match self {
            Self::Result(answer, _) | Self::Question(answer, _) | Self::Plan(answer, ..) => Some(answer),
            Self::Failure(_) => None,
        }
    }

    pub fn into_answer(self) -> Result<Answer, Failure> {
        match self {
            Self::Result(answer, _) | Self::Question(answer, _) | Self::Plan(answer, ..) => Ok(answer),
            Self::Failure(failure) => Err(failure),
        }
    }
}

impl TeamAnswers {
    pub fn read(mut texts: Vec<String>, rules: &Rules) -> Self {
        let findings = texts.iter().map(|text| rules.findings(text)).collect();
        let mut plan = None;
        if let Some(rules) = &rules.plan {
            for text in texts.iter_mut().rev() {
                match rules.read(text) {
                    Ok(good) => {
                        *text = good.text;
                        plan = Some(Ok(good.cards));
                        break;
                    }
                    Err(fault) => plan = Some(Err(fault)),
                }
            }
        }
        Self { texts, findings, plan: plan.unwrap_or(Ok(Vec::new())) }
    }
}
