//! A pull request in the one form that every forge is read into.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::card::fold_name;
use super::write::Token;
use crate::string_id;

/// Comments that ask for nothing, in the form that `fold_name` gives.
const ACKNOWLEDGEMENTS: &[&str] = &["lgtm", "looksgood", "looksgoodtome", "thanks", "thankyou", "+1", "shipit", "谢谢"];

string_id! {
    /// The full hash of a commit.
    Commit
}
string_id! {
    /// Names a remark among all those of its pull request, whether it is a review, a comment or part of a thread.
    RemarkId
}
string_id! {
    /// Names a thread on a line of the change. It holds what the forge needs to reply there.
    ThreadId
}

/// A pull request as one read found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub head: Commit,
    /// The branch that it is to be merged into.
    pub base: String,
    /// The newest commit of that branch.
    pub base_head: Commit,
    pub mergeable: Mergeable,
    /// The latest result of each check on `head`.
    pub checks: Vec<Check>,
    /// Everything that people and bots have sent, oldest first. An unsent draft is not among them.
    pub remarks: Vec<Remark>,
}

impl PullRequest {
    /// None while any check is still running, so that one round has them all.
    pub fn failed_checks(&self) -> impl Iterator<Item = &Check> {
        let have_ended = self.checks.iter().all(|check| check.state != CheckState::Pending);
        self.checks.iter().filter(move |check| have_ended && check.state == CheckState::Failed)
    }
}

/// A pull request that has been opened or looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    Open,
    Merged,
    /// Closed without a merge.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mergeable {
    Yes,
    Conflicting,
    /// The forge has not worked it out yet.
    Unknown,
    /// The forge hints at a conflict and may mean something else, as Gitea does for a draft. Only git can tell.
    NotReported,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What the check says of its result. It may be empty.
    pub summary: String,
    pub url: Option<String>,
    /// The forge's id of the job, if the forge has a log of it.
    pub job: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Pending,
    Passed,
    /// It failed or timed out.
    Failed,
    /// It ended with no verdict on the code, such as a job that was cancelled or skipped.
    Inconclusive,
}

/// The summary of a review, a comment on the pull request, or a comment in a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub id: RemarkId,
    pub author: Author,
    /// When it was sent or last edited.
    pub at: Timestamp,
    /// Markdown. A review may have none.
    pub text: String,
    pub place: RemarkPlace,
    /// Set if it is a reply of ours. The author does not tell, since a person may review with our account.
    pub token: Option<Token>,
}

impl Remark {
    pub fn thread(&self) -> Option<&Thread> {
        if let RemarkPlace::Thread(thread) = &self.place { Some(thread) } else { None }
    }

    /// Whether an agent is to see it: someone who can write has said something, and it still stands.
    pub fn is_feedback(&self) -> bool {
        let stands = match &self.place {
            RemarkPlace::Thread(thread) => !thread.resolved,
            RemarkPlace::Review(verdict) => *verdict != ReviewVerdict::Dismissed,
            RemarkPlace::Conversation => true,
        };
        stands && self.author.can_write && self.token.is_none() && !self.text.trim().is_empty()
    }

    /// Whether it is worth a run by itself. Bots sum up every push, whether or not they have found anything.
    pub fn calls_for_work(&self) -> bool {
        let asks = match &self.place {
            RemarkPlace::Review(ReviewVerdict::ChangesRequested) => true,
            RemarkPlace::Review(ReviewVerdict::Approved | ReviewVerdict::Dismissed) => false,
            RemarkPlace::Thread(_) => !self.is_acknowledgement(),
            RemarkPlace::Review(ReviewVerdict::Commented) | RemarkPlace::Conversation => {
                !self.author.bot && !self.is_acknowledgement()
            }
        };
        asks && self.is_feedback()
    }

    fn is_acknowledgement(&self) -> bool {
        let text = self.text.trim();
        let is_hidden =
            text.strip_prefix("<!--").and_then(|rest| rest.split_once("-->")).is_some_and(|it| it.1.is_empty());
        let has_words = text.contains(|c: char| c.is_alphanumeric() || matches!(c, '?' | '？'));
        is_hidden || !has_words || ACKNOWLEDGEMENTS.contains(&fold_name(text).as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    pub name: String,
    /// They can write to the repository. A bot that the repository's owners installed counts.
    pub can_write: bool,
    pub bot: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RemarkPlace {
    Conversation,
    Review(ReviewVerdict),
    Thread(Thread),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
}

impl ReviewVerdict {
    /// A later review that only comments leaves such a verdict standing.
    pub fn is_decisive(self) -> bool {
        self != Self::Commented
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub id: ThreadId,
    pub path: String,
    /// `None` for a thread on the whole file.
    pub line: Option<u32>,
    pub resolved: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remark(place: RemarkPlace, text: &str) -> Remark {
        let author = Author { name: "rev".into(), can_write: true, bot: false };
        Remark { id: "1".into(), author, at: Timestamp::UNIX_EPOCH, text: text.into(), place, token: None }
    }

    fn thread(resolved: bool) -> RemarkPlace {
        RemarkPlace::Thread(Thread { id: "t".into(), path: "a.txt".into(), line: Some(1), resolved })
    }

    #[test]
    fn only_a_writers_standing_request_calls_for_work() {
        use {RemarkPlace::*, ReviewVerdict::*};
        for place in [Conversation, Review(Commented), Review(ChangesRequested), thread(false)] {
            let asked = remark(place.clone(), "Rename this.");
            assert!(asked.calls_for_work(), "{place:?}");
            assert!(!remark(place, " \n").calls_for_work());
            assert!(!Remark { token: Some("kb1".into()), ..asked.clone() }.is_feedback());
            assert!(!Remark { author: Author { can_write: false, ..asked.author.clone() }, ..asked }.is_feedback());
        }
        for place in [Review(Approved), Review(Dismissed), thread(true)] {
            assert!(!remark(place, "Rename this.").calls_for_work());
        }
        for text in ["LGTM!", "Thanks 🙏", "👍", "+1", "<!-- summary -->"] {
            assert!(!remark(Conversation, text).calls_for_work(), "{text}");
        }
        assert!(remark(Conversation, "LGTM, but rename this").calls_for_work());
    }

    #[test]
    fn a_bot_calls_for_work_only_with_a_finding_on_a_line_or_a_request_for_changes() {
        let by_bot = |place| {
            let remark = remark(place, "Reviewed 3 files.");
            Remark { author: Author { bot: true, ..remark.author.clone() }, ..remark }
        };
        for place in [RemarkPlace::Conversation, RemarkPlace::Review(ReviewVerdict::Commented)] {
            assert!(by_bot(place.clone()).is_feedback() && !by_bot(place).calls_for_work());
        }
        assert!(by_bot(thread(false)).calls_for_work());
        assert!(by_bot(RemarkPlace::Review(ReviewVerdict::ChangesRequested)).calls_for_work());
    }
}
