//! The set-up commands, as a new user meets them.

mod check;
mod demo;
mod init;
mod listings;
mod live;

use std::process::Command;

use serde_json::Value;

use crate::support::Project;

/// How a command ended, and what it printed.
struct Outcome {
    ok: bool,
    stdout: String,
    stderr: String,
}

impl Project {
    fn from_template(name: &str) -> Self {
        let project = Self::new();
        project.ok(&["init", "--template", name]);
        project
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
        let entries = self.as_ref().read_dir().unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn outcome(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { ok: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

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
}

/// The text under `key` in each item of a JSON list.
fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}
