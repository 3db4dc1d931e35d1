//! The sentences about pull requests, on a card and on the pull request itself.

use std::fmt::{Display, Formatter, Result};

use crate::model::publishing::PublishFailure;
use crate::model::pull_request::{Check, CheckState, Commit, PullRequestState, ReviewVerdict};

/// A thread gets this much of the agent's answer, since each of a round's threads gets the same one.
const THREAD_REPLY_BYTES: usize = 1500;

/// Each gives the cause, and what a person can do about it.
impl Display for PublishFailure {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        const RUN_AGAIN: &str = "Say on the card what is wanted; `kanbridge retry` then runs the agent again";
        const PUBLISH_AGAIN: &str = "The work is kept; `kanbridge retry` publishes it without running the agent again";
        match self {
            Self::Empty => write!(f, "the change is empty, so there is nothing to publish. {RUN_AGAIN}"),
            Self::Unchanged => write!(
                f,
                "the agent changed nothing, so the pull request still has its failed check or its conflict. {RUN_AGAIN}"
            ),
            Self::Diverged(files) => write!(
                f,
                "someone has pushed to the branch, and their commits conflict with the agent's in `{}`. `kanbridge \
                 retry` has the agent resolve that",
                files.join("`, `")
            ),
            Self::NestedRepository(folder) => write!(
                f,
                "`{folder}` in the workspace is a submodule or another repository, and its changes cannot go into \
                 this pull request. Undo or remove them. {PUBLISH_AGAIN}"
            ),
            Self::NoWorkspace => f.write_str(
                "the workspace with the agent's work is not on this machine. `kanbridge retry` runs the agent again",
            ),
            Self::Refused(message) => {
                write!(f, "the work cannot be published: {}. {PUBLISH_AGAIN}", message.trim_end_matches('.'))
            }
        }
    }
}

impl PullRequestState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Merged => "merged",
            Self::Closed => "closed without a merge",
        }
    }
}

impl CheckState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Inconclusive => "inconclusive",
        }
    }
}

impl ReviewVerdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::ChangesRequested => "changes requested",
            Self::Commented => "commented",
            Self::Dismissed => "dismissed",
        }
    }
}

/// What has sent a card back, as in "a review and a conflict with its base".
pub(super) fn causes(has_remarks: bool, failed_checks: &[Check], has_conflict: bool) -> String {
    let mut causes = Vec::from_iter(has_remarks.then(|| "a review".to_owned()));
    match failed_checks {
        [] => {}
        [check] => causes.push(format!("a failed check, `{}`", check.name)),
        several => causes.push(format!("{} failed checks", several.len())),
    }
    causes.extend(has_conflict.then(|| "a conflict with its base".to_owned()));
    causes.join(", and ")
}

/// A pull request's description.
pub fn description(answer: &str, card_url: Option<&str>) -> String {
    match card_url.filter(|url| url.starts_with("http")) {
        Some(url) => format!("Card: {url}\n\n{answer}"),
        None => answer.to_owned(),
    }
}

/// The reply to a round's feedback. `commit` is `None` if the agent has changed nothing.
pub fn reply(answer: &str, commit: Option<&Commit>, is_in_thread: bool) -> String {
    let opening = commit.map_or("Nothing was changed.".to_owned(), |commit| format!("Pushed {commit}."));
    let answer = answer.trim();
    if is_in_thread && answer.len() > THREAD_REPLY_BYTES {
        let start = &answer[..answer.floor_char_boundary(THREAD_REPLY_BYTES)];
        return format!("{opening} The card has all of this answer.\n\n{start}…");
    }
    format!("{opening}\n\n{answer}")
}
