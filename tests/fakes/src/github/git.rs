//! The real bare repository behind the fake's pull requests.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;

use super::state::{NAME, ORGANISATION};

#[derive(Clone, Debug)]
pub struct Git(Arc<TempDir>);

impl Git {
    pub fn init() -> Self {
        let git = Self(Arc::new(tempfile::tempdir().expect("a folder")));
        std::fs::create_dir_all(git.path()).expect("a folder");
        git.run(&["init", "--bare", "--initial-branch", "main"]);
        git.commit(None, "main", "README.md", "# app\n");
        git
    }

    /// It ends in `acme/app.git`.
    pub fn path(&self) -> PathBuf {
        self.0.path().join(ORGANISATION).join(format!("{NAME}.git"))
    }

    /// The commit of each branch.
    pub fn branches(&self) -> BTreeMap<String, String> {
        let lines = self.run(&["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads"]);
        lines.lines().filter_map(|line| line.split_once(' ')).map(|(name, oid)| (name.into(), oid.into())).collect()
    }

    pub fn commit(&self, parent: Option<&str>, branch: &str, path: &str, text: &str) -> String {
        self.run(&["read-tree", parent.unwrap_or("--empty")]);
        let blob = self.try_run(&["hash-object", "-w", "--stdin"], text).expect("a blob");
        self.run(&["update-index", "--add", "--cacheinfo", "100644", blob.trim(), path]);
        self.commit_tree(&self.run(&["write-tree"]), parent.as_slice(), branch, &format!("Change {path}"))
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], branch: &str, message: &str) -> String {
        let mut arguments = vec!["commit-tree", tree, "-m", message];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        let commit = self.run(&arguments);
        self.run(&["update-ref", &format!("refs/heads/{branch}"), &commit]);
        commit
    }

    /// The tree of a merge, or `None` if the two conflict.
    pub fn merged_tree(&self, base: &str, head: &str) -> Option<String> {
        Some(self.try_run(&["merge-tree", "--write-tree", base, head], "")?.trim().to_owned())
    }

    /// Refuses pushes to the branches that match any of these patterns.
    pub fn protect(&self, patterns: &[&str]) {
        let refs: Vec<_> = patterns.iter().map(|pattern| format!("refs/heads/{pattern}")).collect();
        let refusal = "echo \"error: GH013: Repository rule violations found for $1.\" >&2; exit 1";
        let hook = self.path().join("hooks/update");
        std::fs::create_dir_all(self.path().join("hooks")).expect("a folder");
        std::fs::write(&hook, format!("#!/bin/sh\ncase $1 in {}) {refusal};; esac\n", refs.join("|"))).expect("a hook");
        std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).expect("a hook that runs");
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        self.try_run(arguments, "").unwrap_or_else(|| panic!("git {arguments:?} failed")).trim().to_owned()
    }

    pub fn try_run(&self, arguments: &[&str], input: &str) -> Option<String> {
        let mut command = Command::new("git");
        command.args(["-c", "user.name=owner", "-c", "user.email=owner@example.com"]).args(arguments);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_DIR", self.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("git");
        child.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("git reads its input");
        let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
        String::from_utf8(output.stdout).ok()
    }
}
