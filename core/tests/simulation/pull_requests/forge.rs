//! A repository and its forge in memory.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kanbridge_core::engine::{Opening, PullRequestReply};
use kanbridge_core::model::ids::CardId;
use kanbridge_core::model::publishing::{BaseMerge, Branches, Destination, PublishFailure, Pushed};
use kanbridge_core::model::pull_request::{
    Author, Check, CheckState, Commit, Found, Mergeable, PullRequest, PullRequestState, Remark, RemarkPlace, Thread,
};
use kanbridge_core::model::workspace::WorkspaceId;
use kanbridge_core::model::write::Token;

/// Every text that must reach no agent has this word.
pub const FROM_STRANGER: &str = "stranger";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Reviewer,
    Stranger,
    /// It sums up, and finds nothing.
    Bot,
}

#[derive(Default)]
pub struct Branch {
    /// On the remote. Commits are numbers, and 0 is none.
    pub head: u32,
    /// In the workspace.
    pub work: u32,
    pub has_workspace: bool,
    /// Whether git would find a conflict with the base, and whether the forge thinks so.
    pub conflicts: bool,
    pub seems_to_conflict: bool,
    work_has_base: bool,
}

pub struct Opened {
    pub card: CardId,
    pub branch: String,
    pub state: PullRequestState,
    /// It stays as it is once the pull request has ended.
    head: u32,
    pub remarks: Vec<Remark>,
}

#[derive(Default)]
pub struct Forge {
    pub branches: BTreeMap<String, Branch>,
    /// A pull request's number is its index.
    pub pull_requests: Vec<Opened>,
    /// By commit.
    pub checks: BTreeMap<u32, Vec<Check>>,
    base: u32,
    serial: u32,
}

pub fn branch_of(card: &CardId, workspace: &WorkspaceId) -> String {
    format!("{card}.{}", workspace.suffix.as_deref().unwrap_or_default())
}

fn commit(number: u32) -> Commit {
    number.to_string().into()
}

impl Forge {
    fn next(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn latest(&self, card: &CardId) -> Option<usize> {
        self.pull_requests.iter().rposition(|opened| opened.card == *card)
    }

    pub fn read(&self, number: usize) -> PullRequest {
        let opened = &self.pull_requests[number];
        let branch = &self.branches[&opened.branch];
        let head = if opened.state == PullRequestState::Open { branch.head } else { opened.head };
        PullRequest {
            number: number as u64,
            url: format!("https://forge.test/{number}"),
            state: opened.state,
            head: commit(head),
            base: "main".into(),
            base_head: commit(self.base),
            mergeable: if branch.seems_to_conflict { Mergeable::Conflicting } else { Mergeable::Yes },
            checks: self.checks.get(&head).cloned().unwrap_or_default(),
            remarks: opened.remarks.clone(),
        }
    }

    // What people and CI do.

    pub fn remark(&mut self, number: usize, by: Writer, thread: Option<u32>, at: Timestamp) {
        let id = self.next();
        let text = if by == Writer::Stranger { format!("[{FROM_STRANGER} {id}]") } else { format!("[remark {id}]") };
        let author = Author { name: format!("{by:?}"), can_write: by != Writer::Stranger, bot: by == Writer::Bot };
        let place = place_of(thread.filter(|_| by != Writer::Bot).map(|line| line.to_string()));
        let remark = Remark { id: id.to_string().into(), author, at, text, place, token: None };
        self.pull_requests[number].remarks.push(remark);
    }

    /// Reports on one of the head's two checks.
    pub fn report(&mut self, number: usize, job: usize, state: CheckState) {
        let head = self.branches[&self.pull_requests[number].branch].head;
        let pending = |job| Check {
            name: format!("[check {job} of {head}]"),
            state: CheckState::Pending,
            summary: String::new(),
            url: None,
            job: None,
        };
        self.checks.entry(head).or_insert_with(|| vec![pending(0), pending(1)])[job].state = state;
    }

    pub fn move_base(&mut self, number: usize, conflicts: bool) {
        self.base = self.next();
        let branch = self.branches.get_mut(&self.pull_requests[number].branch).unwrap();
        branch.seems_to_conflict = true;
        branch.conflicts |= conflicts;
        branch.work_has_base = false;
    }

    pub fn end(&mut self, number: usize, state: PullRequestState) {
        let opened = &mut self.pull_requests[number];
        opened.head = self.branches[&opened.branch].head;
        opened.state = state;
    }

    // What the daemon does.

    pub fn work(&mut self, branch: &str, changes: bool, merges_base: bool) {
        let new = self.next();
        let branch = self.branches.entry(branch.to_owned()).or_default();
        branch.has_workspace = true;
        branch.work = branch.work.max(branch.head);
        if changes || (merges_base && branch.seems_to_conflict) {
            branch.work = new;
        }
        branch.work_has_base |= merges_base;
    }

    pub fn push(&mut self, name: &str) -> Result<Pushed, PublishFailure> {
        let branch = self.branches.get_mut(name).filter(|it| it.has_workspace).ok_or(PublishFailure::NoWorkspace)?;
        if branch.work == 0 {
            return Err(PublishFailure::Empty);
        }
        branch.head = branch.head.max(branch.work);
        if branch.work_has_base {
            (branch.conflicts, branch.seems_to_conflict) = (false, false);
        }
        let branches = Branches { repository: None, branch: name.to_owned(), base: "main".into() };
        Ok(Pushed { branches, commit: commit(branch.head), to: Destination::Forge })
    }

    pub fn open(&mut self, card: &CardId, opening: &Opening) -> Found {
        let branch = opening.branches.branch.clone();
        let newest = self.pull_requests.iter().rposition(|opened| opened.branch == branch);
        let number = newest.filter(|number| opening.is_served_by(&self.read(*number))).unwrap_or_else(|| {
            let state = PullRequestState::Open;
            self.pull_requests.push(Opened { card: card.clone(), branch, state, head: 0, remarks: Vec::new() });
            self.pull_requests.len() - 1
        });
        let PullRequest { number, url, state, .. } = self.read(number);
        Found { number, url, state }
    }

    /// Like a real forge, it stores a reply twice if it is sent twice.
    pub fn reply(&mut self, reply: &PullRequestReply, token: &Token, at: Timestamp) {
        let id = self.next().to_string().into();
        // Our account is a reviewer's too, as where one person runs it all.
        let author = Author { name: "Reviewer".into(), can_write: true, bot: false };
        let place = place_of(reply.thread.as_ref().map(ToString::to_string));
        let remark = Remark { id, author, at, text: "Done.".into(), place, token: Some(token.clone()) };
        self.pull_requests[reply.number as usize].remarks.push(remark);
    }

    pub fn has_reply(&self, number: u64, token: &Token) -> bool {
        self.pull_requests[number as usize].remarks.iter().any(|remark| remark.token.as_ref() == Some(token))
    }

    pub fn merge_base(&mut self, name: &str) -> BaseMerge {
        let new = self.next();
        let branch = self.branches.get_mut(name).unwrap();
        if branch.conflicts {
            return BaseMerge::Conflicts;
        }
        if std::mem::take(&mut branch.seems_to_conflict) {
            branch.head = new;
        }
        BaseMerge::Clean
    }
}

fn place_of(thread: Option<String>) -> RemarkPlace {
    match thread {
        Some(id) => RemarkPlace::Thread(Thread { id: id.into(), path: "a.txt".into(), line: Some(1), resolved: false }),
        None => RemarkPlace::Conversation,
    }
}
