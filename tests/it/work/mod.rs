//! Agents that do real work: workspaces, hooks, output contracts and replay.

mod base;
mod code;
mod folders;
mod hosted;
mod inputs;
mod moves;
mod outputs;
mod pull_requests;
mod replay;
mod retention;
mod reused_ids;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Project;

impl Project {
    fn git(&self, dir: impl AsRef<Path>, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", self.path("home"));
        let output = git.current_dir(self.path("").join(dir)).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Makes the project's folder a repository that holds the roster and `app.txt`, with the remote `origin.git`.
    fn become_repository(&self) {
        self.write("home/.gitconfig", "[user]\nname = Test\nemail = test@localhost\n[maintenance]\nauto = false\n");
        self.write("app.txt", "broken\n");
        self.git("", "init --quiet --bare --initial-branch=main origin.git");
        for step in [
            "init --quiet --initial-branch=main",
            "add AGENTS.md app.txt",
            "commit --quiet -m Start",
            &format!("remote add origin {}", self.path("origin.git").display()),
            "push --quiet origin main",
        ] {
            self.git("", step);
        }
    }

    fn hook(&self, key: &str, script: &str) {
        self.write_script(&format!("{key}.sh"), script);
        self.configure(&format!("workspaces.{key} = ['./{key}.sh']"));
    }

    fn card_id(&self, title: &str) -> String {
        self.json(&["why", title])["id"].as_str().unwrap().to_owned()
    }

    /// Of a card on the board `blog`, in the default place.
    fn workspace(&self, title: &str) -> PathBuf {
        let mut roots = std::fs::read_dir(self.path("home/.local/share/kanbridge/workspaces")).unwrap();
        roots.next().unwrap().unwrap().path().join("blog").join(self.card_id(title))
    }
}

/// For a script: waits until the test writes this file.
fn gate(file: &str) -> String {
    format!("until [ -e \"$PROJECT/{file}\" ] || [ ! -d \"$PROJECT\" ]; do sleep 0.05; done")
}
