//! The set-up commands, as a new user meets them.

mod check;
mod init;
mod listings;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_kanbridge");

/// An empty folder to type commands in, with no kanbridge on the PATH and no variable but those given.
struct Folder {
    dir: tempfile::TempDir,
    program: PathBuf,
    env: Vec<(String, String)>,
}

struct Outcome {
    ok: bool,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), program: PROGRAM.into(), env: Vec::new() }
    }

    fn from_template(name: &str) -> Self {
        let folder = Self::new();
        folder.run(&["init", "--template", name]).succeeded();
        folder
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "no {old:?} in:\n{text}");
        self.write(name, &text.replacen(old, new, 1));
    }

    fn append(&self, name: &str, text: &str) {
        self.write(name, &(self.read(name) + text));
    }

    /// `name:line` of the first line that holds `text`.
    fn place_of(&self, name: &str, text: &str) -> String {
        format!("{name}:{}", self.read(name).lines().position(|line| line.contains(text)).unwrap() + 1)
    }

    fn files(&self) -> Vec<String> {
        let entries = self.dir.path().read_dir().unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(&self.dir).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.dir.path()).env("TMPDIR", self.dir.path()).envs(self.env.clone());
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { ok: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert!(self.ok, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn failed(self) -> Self {
        assert!(!self.ok, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that exactly one line holds all of `parts`.
    #[track_caller]
    fn said(self, parts: &[&str]) -> Self {
        let lines = self.stdout.lines().chain(self.stderr.lines());
        let count = lines.filter(|line| parts.iter().all(|part| line.contains(part))).count();
        assert_eq!(count, 1, "{parts:?} in:\n{}{}", self.stdout, self.stderr);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// The text under `key` in each item of a JSON list.
fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}
