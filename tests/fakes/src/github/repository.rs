//! The fake as a forge. Its git remote is a real bare repository on disk.

use serde_json::{Value, json};

use super::git::Git;
use super::state::{BRIDGE, NAME, ORGANISATION, State, TOKEN, text};
use crate::kit::forge::{Access, Ci, Merge, Person, Review, SeenComment, SeenPullRequest, TestForge, Verdict};
use crate::kit::{Control, GUEST, Server};

pub struct Repository {
    server: Server<State>,
    git: Git,
}

impl Repository {
    pub fn start() -> Self {
        let git = Git::init();
        let server = Server::start(State::new);
        server.with(|state| state.git = Some(git.clone()));
        Self { server, git }
    }

    /// Reaches what [`TestForge`] does not.
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        self.server.with(|state| {
            state.follow_git();
            action(state)
        })
    }

    pub fn control(&self) -> &Control {
        self.server.control()
    }

    /// Reports a job of GitHub Actions that has failed with this log, and gives its id.
    pub fn fail_job(&self, commit: &str, name: &str, log: &str) -> u64 {
        self.with(|state| {
            let run = state.add_job(commit, name, "FAILURE", "");
            let job = state.node(&run)["databaseId"].as_u64().expect("an id");
            state.logs.insert(job, Some(log.to_owned()));
            job
        })
    }

    fn set(&self, number: u64, key: &str, value: Value) {
        self.with(|state| {
            let pull = state.pull(number);
            state.node(&pull)[key] = value;
            state.touch(&pull);
        });
    }
}

impl TestForge for Repository {
    fn access(&self) -> Access {
        Access {
            forge: "github",
            site: "https://github.com/".into(),
            owner: ORGANISATION.into(),
            name: NAME.into(),
            api_url: self.control().url(),
            token_env: "GH_TOKEN",
            token: TOKEN.into(),
        }
    }

    fn remote(&self) -> String {
        self.git.path().display().to_string()
    }

    fn commit(&self, branch: &str, path: &str, text: &str) -> String {
        // The server's lock keeps two commits from sharing the index.
        self.server.with(|_| {
            let branches = self.git.branches();
            self.git.commit(Some(branches.get(branch).unwrap_or(&branches["main"])), branch, path, text)
        })
    }

    fn head(&self, branch: &str) -> Option<String> {
        self.git.branches().remove(branch)
    }

    fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.git.try_run(&["cat-file", "blob", &format!("refs/heads/{branch}:{path}")], "")
    }

    fn delete_branch(&self, branch: &str) {
        self.with(|_| self.git.run(&["update-ref", "-d", &format!("refs/heads/{branch}")]));
    }

    fn protect(&self, pattern: &str) {
        self.with(|state| {
            state.rules.push((pattern.to_owned(), "update"));
            self.git.protect(&Vec::from_iter(state.rules.iter().map(|(pattern, _)| pattern.as_str())));
        });
    }

    fn review(&self, by: Person, number: u64, review: &Review<'_>) {
        let verdict = match review.verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "CHANGES_REQUESTED",
            Verdict::Comment => "COMMENTED",
            Verdict::Unsent => "PENDING",
        };
        self.with(|state| {
            let id = state.add_review(by.login(), &state.pull(number), verdict, review.summary);
            for (path, line, body) in review.lines {
                state.add_thread(&id, path, Some(*line), body);
            }
        });
    }

    fn comment(&self, by: Person, number: u64, text: &str) {
        self.with(|state| state.add_comment(by.login(), &state.pull(number), text));
    }

    fn resolve(&self, number: u64, words: &str) {
        self.with(|state| {
            let threads = state.listed(state.get(&state.pull(number)).expect("a pull request"), "reviewThreads");
            let has_words = |thread: &&Value| state.listed(thread, "comments").iter().any(|it| it["body"] == words);
            let thread = threads.into_iter().find(has_words).expect("a thread with that text")["id"].clone();
            state.node(text(&thread))["isResolved"] = json!(true);
        });
    }

    fn report(&self, commit: &str, name: &str, ci: Ci, summary: &str) {
        let result = match ci {
            Ci::Pending => "IN_PROGRESS",
            Ci::Passed => "SUCCESS",
            Ci::Failed => "FAILURE",
            Ci::Skipped => "SKIPPED",
        };
        self.with(|state| state.add_job(commit, name, result, summary));
    }

    fn merge(&self, number: u64, how: Merge) {
        self.with(|state| {
            let pull = state.node(&state.pull(number));
            assert_eq!(pull["state"], "OPEN");
            let (base, head) = (text(&pull["baseRef"]["target"]["oid"]), text(&pull["headRefOid"]));
            let tree = self.git.merged_tree(base, head).expect("a pull request without conflicts");
            let parents = if how == Merge::Squash { vec![base] } else { vec![base, head] };
            let commit = self.git.commit_tree(&tree, &parents, text(&pull["baseRefName"]), text(&pull["title"]));
            pull["baseRef"] = json!({ "target": { "oid": commit } });
            pull["state"] = json!("MERGED");
            pull["mergeable"] = json!("UNKNOWN");
        });
    }

    fn close(&self, number: u64) {
        self.set(number, "state", json!("CLOSED"));
    }

    fn make_draft(&self, number: u64) {
        self.set(number, "isDraft", json!(true));
    }

    fn open_from_fork(&self, branch: &str) -> u64 {
        self.with(|state| {
            let input = json!({ "title": "From a fork", "headRefName": branch, "baseRefName": "main" });
            let pull = state.add_pull_request(GUEST, &input);
            state.node(&pull)["number"].as_u64().expect("a number")
        })
    }

    fn pull_requests(&self) -> Vec<SeenPullRequest> {
        self.with(|state| state.all("PullRequest").map(|pull| state.look_at_pull(pull)).collect())
    }
}

impl State {
    fn look_at_pull(&self, pull: &Value) -> SeenPullRequest {
        let places = self.listed(pull, "reviewThreads").into_iter().chain([pull]);
        let mut comments: Vec<_> = places.flat_map(|place| self.listed(place, "comments")).collect();
        comments.retain(|comment| self.linked(comment, "author")["login"] == BRIDGE && comment["state"] != "PENDING");
        comments.sort_by_key(|comment| comment["databaseId"].as_u64());
        let seen = |comment: &Value| {
            let thread = self.linked(comment, "thread");
            let thread = thread["line"].as_u64().map(|line| (text(&thread["path"]).to_owned(), line as u32));
            SeenComment { text: text(&comment["body"]).into(), thread }
        };
        SeenPullRequest {
            number: pull["number"].as_u64().expect("a number"),
            url: text(&pull["url"]).into(),
            branch: text(&pull["headRefName"]).into(),
            base: text(&pull["baseRefName"]).into(),
            title: text(&pull["title"]).into(),
            body: text(&pull["body"]).into(),
            open: pull["state"] == "OPEN",
            merged: pull["state"] == "MERGED",
            our_comments: comments.into_iter().map(seen).collect(),
        }
    }
}
