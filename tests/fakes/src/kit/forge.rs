//! How one test drives a repository on a forge of any kind.

/// Someone on the forge. None of them is the account behind our token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Person {
    /// Can write to the repository. Their login is [`OWNER`](super::OWNER).
    Writer,
    /// Can only read it. Their login is [`GUEST`](super::GUEST).
    Stranger,
}

impl Person {
    pub fn login(self) -> &'static str {
        match self {
            Self::Writer => super::OWNER,
            Self::Stranger => super::GUEST,
        }
    }
}

/// A public repository as people use it. It starts with a `README.md` on the branch `main`. Our token can write to
/// it, but not administer it. An action takes effect before it returns, and one that makes no sense panics.
pub trait TestForge: Send + Sync {
    /// What a connector's `Repository` and a `[boards.NAME.pull_requests]` table are made from.
    fn access(&self) -> Access;
    /// The address that git clones and pushes to. It holds no credentials.
    fn remote(&self) -> String;

    /// Writes one file on a branch, which is made from `main` if it is new, and gives the commit.
    fn commit(&self, branch: &str, path: &str, text: &str) -> String;
    /// The newest commit of a branch, if there is such a branch.
    fn head(&self, branch: &str) -> Option<String>;
    /// A file's text on a branch.
    fn file(&self, branch: &str, path: &str) -> Option<String>;
    fn delete_branch(&self, branch: &str);
    /// Forbids pushes to the branches that match a pattern such as `kanbridge/*`.
    fn protect(&self, pattern: &str);

    fn review(&self, by: Person, number: u64, review: &Review<'_>);
    /// Comments in the conversation.
    fn comment(&self, by: Person, number: u64, text: &str);
    /// Resolves the thread that has a comment with this text.
    fn resolve(&self, number: u64, text: &str);
    /// Reports the state of a check on a commit, in place of an earlier one of that name.
    fn report(&self, commit: &str, name: &str, state: Ci, summary: &str);

    fn merge(&self, number: u64, how: Merge);
    /// Closes a pull request without merging it.
    fn close(&self, number: u64);
    /// Turns a pull request into a draft.
    fn make_draft(&self, number: u64);
    /// Opens a pull request into `main` from a stranger's fork, whose branch has this name, and gives its number.
    fn open_from_fork(&self, branch: &str) -> u64;

    /// Every pull request, oldest first.
    fn pull_requests(&self) -> Vec<SeenPullRequest>;
}

#[derive(Clone, Debug)]
pub struct Access {
    /// `github` or `gitea`.
    pub forge: &'static str,
    /// The forge's own pages, with a slash at the end.
    pub site: String,
    pub owner: String,
    pub name: String,
    pub api_url: String,
    /// The forge's usual variable for the token.
    pub token_env: &'static str,
    pub token: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Review<'a> {
    pub verdict: Verdict,
    pub summary: &'a str,
    /// The path, the line in the new file, and the text of each comment.
    pub lines: &'a [(&'a str, u32, &'a str)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approve,
    RequestChanges,
    Comment,
    /// The review is begun, but not sent.
    Unsent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ci {
    Pending,
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Commit,
    Squash,
}

/// What a person sees on opening a pull request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SeenPullRequest {
    pub number: u64,
    pub url: String,
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub open: bool,
    pub merged: bool,
    /// The comments from our account, oldest first.
    pub our_comments: Vec<SeenComment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenComment {
    /// As it is stored, with whatever is hidden in it.
    pub text: String,
    /// The path and line of its thread, or `None` in the conversation.
    pub thread: Option<(String, u32)>,
}
