//! `git_remote`: a clone of our own. It holds nothing that the remote lacks, so it is made anew at every start.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::super::results::Results;
use super::commit::commit_paths;
use super::{Preparation, message};
use crate::git::{self, Outcome, without_credentials};
use crate::{Context, Error, Result};

const CLONE_PREFIX: &str = "clone-";
/// The keys of git's config that say how a remote is reached, and who commits.
const ACCESS_KEYS: &str = r"^(credential\.|http\.|url\.|ssh\.|core\.(sshcommand|askpass)$|user\.(name|email)$)";

pub struct Remote {
    /// As in the config.
    remote: String,
    branch: Option<String>,
    /// Within the repository.
    board: PathBuf,
    config_dir: PathBuf,
    data_dir: PathBuf,
    checkout: Option<Checkout>,
}

struct Checkout {
    dir: TempDir,
    for_daemon: bool,
    /// `refs/heads/…`
    branch: String,
    /// The remote's commit that is checked out. `None` while they may hold something else.
    head: Option<String>,
}

impl Remote {
    pub fn new(remote: &str, branch: Option<&str>, board: &Path, context: &Context) -> Result<Self> {
        let inside =
            |part| matches!(part, Component::CurDir) || matches!(part, Component::Normal(name) if name != ".git");
        if !board.components().all(inside) {
            return Err(Error::board("with `git_remote`, `path` is the board's path within the repository"));
        }
        if remote.trim().is_empty() || remote.starts_with('-') {
            return Err(Error::board("`git_remote` must be the URL or path of a repository"));
        }
        Ok(Self {
            remote: remote.to_owned(),
            branch: branch.map(|branch| format!("refs/heads/{}", branch.trim_start_matches("refs/heads/"))),
            board: board.to_owned(),
            config_dir: context.config_dir.clone(),
            data_dir: context.data_dir.clone(),
            checkout: None,
        })
    }

    pub fn prepare(&mut self, preparation: Preparation) -> Result<PathBuf> {
        let usable = |checkout: &Checkout| {
            (checkout.for_daemon || !preparation.for_daemon) && checkout.dir.path().join(".git").exists()
        };
        let mut checkout = match self.checkout.take().filter(usable) {
            Some(checkout) => checkout,
            None => self.start(preparation.for_daemon).map_err(|why| Error::board(self.unreachable(&why)))?,
        };
        if preparation.fetch || checkout.head.is_none() {
            match checkout.fetch() {
                // A failure here drops the clone, so that the next attempt starts clean.
                Ok(head) => {
                    checkout.check_out(head).map_err(|why| Error::board(format!("our clone is broken: {why}")))?
                }
                Err(why) => {
                    self.checkout = Some(checkout);
                    return Err(Error::board(self.unreachable(&why)));
                }
            }
        }
        let path = self.checkout.insert(checkout).dir.path().join(&self.board);
        if !path.exists() {
            let (remote, board) = (without_credentials(&self.remote), self.board.display());
            return Err(Error::board(format!("{remote} has no {board}; push one, or correct `path` or `git_branch`")));
        }
        Ok(path)
    }

    /// `false` if the branch has moved on. A push is never forced and nothing is ever merged.
    pub fn push(&mut self, changes: &[String]) -> Result<bool> {
        let Some(checkout) = &mut self.checkout else { return Ok(false) };
        let base = checkout.head.take();
        let board = checkout.dir.path().join(&self.board);
        let Results { dir, folder, .. } = Results::beside(&board);
        let file = board.file_name().unwrap_or_default().to_string_lossy();
        let paths: Vec<&str> = [&*file, &folder].into_iter().filter(|path| dir.join(path).exists()).collect();
        let committed = commit_paths(&dir, &["add", "--force"], &paths, &message(changes));
        if !committed.map_err(|why| Error::board(format!("cannot commit in our clone: {why}")))? {
            checkout.head = base;
            return Ok(true);
        }
        let Err(refusal) = git::run(&dir, ["push", "--quiet", "origin", &format!("HEAD:{}", checkout.branch)]) else {
            checkout.head = git::run(&dir, ["rev-parse", "HEAD"]).ok();
            return Ok(true);
        };
        match checkout.fetch() {
            // Another push holds the branch, and has not landed yet.
            Ok(head) if Some(&head) != base.as_ref() || refusal.contains("cannot lock ref") => Ok(false),
            Ok(_) => Err(Error::board(format!(
                "{} refuses our push; allow it to this branch, or set `git_branch` to another: {refusal}",
                without_credentials(&self.remote)
            ))),
            // The push may have landed all the same.
            Err(_) => Err(Error::passing(self.unreachable(&refusal))),
        }
    }

    fn unreachable(&self, why: &str) -> String {
        format!("waiting for the git remote {}: {why}", without_credentials(&self.remote))
    }

    fn start(&self, for_daemon: bool) -> Outcome<Checkout> {
        // A remote's name, such as `origin`, and a relative path are both resolved in the config's folder.
        let url = git::run(&self.config_dir, ["ls-remote", "--get-url", &self.remote])?;
        let url = self.config_dir.join(&url).canonicalize().map_or(url, |path| path.display().to_string());
        let dir = self.folder(for_daemon).map_err(|error| format!("cannot make a folder for our clone: {error}"))?;
        let here = dir.path();
        git::run(here, ["init", "--quiet"])?;
        // A pushed symlink must not lead us to other files of this machine.
        for setting in [["remote.origin.url", &url], ["core.symlinks", "false"], ["core.autocrlf", "false"]] {
            git::run(here, ["config", "--"].into_iter().chain(setting))?;
        }
        // A helper would save a password from any other address in place of the person's own.
        if git::run(&self.config_dir, ["config", &format!("remote.{}.url", self.remote)]).is_ok() {
            self.copy_credentials(here)?;
        }
        let branch = self.branch.clone().map_or_else(|| default_branch(here), Ok)?;
        Ok(Checkout { dir, for_daemon, branch, head: None })
    }

    /// The repository around the config may have its own way to reach its remote, which a new clone lacks.
    fn copy_credentials(&self, clone: &Path) -> Outcome<()> {
        let entries_in = |dir| git::run(dir, ["config", "--null", "--get-regexp", ACCESS_KEYS]).unwrap_or_default();
        let (wanted, present) = (entries_in(&self.config_dir), entries_in(clone));
        let mut present = present.split_terminator('\0').peekable();
        // The order is kept, since an empty value drops those before it.
        for entry in wanted.split_terminator('\0').filter(|entry| present.next_if_eq(entry).is_none()) {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            git::run(clone, ["config", "--add", "--", key, value])?;
        }
        if let Ok(push_url) = git::run(&self.config_dir, ["config", &format!("remote.{}.pushurl", self.remote)]) {
            git::run(clone, ["config", "--", "remote.origin.pushurl", &push_url])?;
        }
        Ok(())
    }

    /// Finds out whether the remote takes a push from us. It changes nothing.
    pub fn try_push(&self) -> Result<()> {
        let tried = self.start(false).and_then(|checkout| {
            let refspec = format!("{}:{}", checkout.fetch()?, checkout.branch);
            git::run(checkout.dir.path(), ["push", "--dry-run", "origin", &refspec])
        });
        let remote = without_credentials(&self.remote);
        tried.map(drop).map_err(|why| Error::board(format!("git cannot push to {remote}; allow it to: {why}")))
    }

    fn folder(&self, for_daemon: bool) -> std::io::Result<TempDir> {
        let mut private = tempfile::Builder::new();
        private.permissions(Permissions::from_mode(0o700));
        if !for_daemon {
            return private.tempdir();
        }
        std::fs::create_dir_all(&self.data_dir)?;
        for left in std::fs::read_dir(&self.data_dir)?.flatten() {
            if left.file_name().to_string_lossy().starts_with(CLONE_PREFIX) {
                let _ = std::fs::remove_dir_all(left.path());
            }
        }
        private.prefix(CLONE_PREFIX).tempdir_in(self.data_dir.canonicalize()?)
    }
}

/// The branch that the remote's HEAD names, or else its only one.
fn default_branch(dir: &Path) -> Outcome {
    let listing = git::run(dir, ["ls-remote", "--symref", "origin", "HEAD", "refs/heads/*"])?;
    let named = listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
    let branches: Vec<_> = listing.lines().filter_map(|line| Some(line.split_once('\t')?.1)).collect();
    match (named.filter(|named| branches.contains(named)), branches.as_slice()) {
        (Some(branch), _) | (None, &[branch]) => Ok(branch.to_owned()),
        _ => Err("it has no default branch; push one, or set `git_branch`".to_owned()),
    }
}

impl Checkout {
    /// Returns the branch's newest commit.
    fn fetch(&self) -> Outcome {
        git::run(self.dir.path(), ["fetch", "--quiet", "--depth=1", "--no-tags", "origin", &self.branch])?;
        git::run(self.dir.path(), ["rev-parse", "FETCH_HEAD"])
    }

    fn check_out(&mut self, head: String) -> Outcome<()> {
        if self.head.as_ref() != Some(&head) {
            git::run(self.dir.path(), ["reset", "--quiet", "--hard", &head])?;
            git::run(self.dir.path(), ["clean", "--quiet", "--force", "-dx"])?;
            self.head = Some(head);
        }
        Ok(())
    }
}
