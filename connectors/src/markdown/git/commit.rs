//! Commits the board and its results without touching the rest of the repository.

use std::path::Path;

use crate::git::{self, Outcome, WITHOUT_HOOKS_OR_PATTERNS};

/// Commits the changes under these paths and nothing else, whatever is staged. Returns false if there are none.
/// `add` is the `git add` command with its options.
pub fn commit_paths(dir: &Path, add: &[&str], paths: &[&str], message: &str) -> Outcome<bool> {
    if paths.is_empty() {
        return Ok(false);
    }
    let on_paths = |command: &[&str]| git::run(dir, [&["--literal-pathspecs"], command, &["--"], paths].concat());
    // No content is staged: if our commit failed, it would end up in the person's next one.
    on_paths(&[add, &["--intent-to-add", "--ignore-removal"]].concat())?;
    let changed = on_paths(&["diff", "HEAD", "--name-only", "--no-renames", "--relative", "-z"]);
    // Before the first commit there is no HEAD.
    let files = changed.or_else(|_| on_paths(&["ls-files", "-z"]))?;
    if files.is_empty() {
        return Ok(false);
    }
    // A hook that stashes or reformats would touch the person's other work.
    let mut arguments = WITHOUT_HOOKS_OR_PATTERNS.to_vec();
    let defaults = git::DEFAULT_IDENTITY.map(|(key, value)| (key, format!("{key}={value}")));
    for (key, default) in &defaults {
        if !git::run(dir, ["config", key]).is_ok_and(|value| !value.is_empty()) {
            arguments.extend(["-c", default]);
        }
    }
    arguments.extend(["commit", "--quiet", "--only", "--pathspec-from-file=-", "--pathspec-file-nul", "-m", message]);
    git::run_with_input(dir, arguments, &files)?;
    Ok(true)
}
