//! Secrets are named in the config and held in the environment.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use secrecy::SecretString;
use serde::Deserialize;

/// A CLI can wait for ever on a locked keyring.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(10);

/// The value of a `*_env` key: the name of a variable that holds a secret, or, with `_FILE`, the path to one.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct SecretEnv(pub String);

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("{0} is not set; export it, or point {0}_FILE at a file that holds it")]
    Missing(String),
    #[error("{0}_FILE names a file that cannot be read: {1}")]
    Unreadable(String, std::io::Error),
}

impl SecretEnv {
    /// Reads the secret as it is now, so that a rotated file is picked up. The read is too small for a thread of its own.
    pub fn load(&self) -> Result<SecretString, SecretError> {
        let name = &self.0;
        let set = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let value = match (set(name), set(&format!("{name}_FILE"))) {
            (Some(value), _) => value,
            (None, Some(path)) => {
                std::fs::read_to_string(path).map_err(|error| SecretError::Unreadable(name.clone(), error))?
            }
            (None, None) => String::new(),
        };
        match value.trim_start_matches('\u{feff}').trim() {
            "" => Err(SecretError::Missing(name.clone())),
            secret => Ok(secret.into()),
        }
    }
}

impl From<SecretError> for crate::Error {
    fn from(error: SecretError) -> Self {
        Self::board(error.to_string())
    }
}

/// Where a board gets the secrets that its settings name. Tests supply their own, since the environment is shared.
pub trait Secrets: Send + Sync {
    fn get(&self, name: &SecretEnv) -> Result<SecretString, SecretError>;

    /// The secret that a vendor's own CLI prints, if that is installed and logged in. It blocks.
    fn printed_by(&self, _program: &str, _arguments: &[&str]) -> Option<SecretString> {
        None
    }
}

/// The process's environment.
pub struct Environment;

impl Secrets for Environment {
    fn get(&self, name: &SecretEnv) -> Result<SecretString, SecretError> {
        name.load()
    }

    fn printed_by(&self, program: &str, arguments: &[&str]) -> Option<SecretString> {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let started = Instant::now();
        while child.try_wait().ok()?.is_none() {
            if started.elapsed() > PROGRAM_TIMEOUT {
                child.kill().ok()?;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
        let printed = String::from_utf8(output.stdout).ok()?;
        Some(printed.trim()).filter(|secret| !secret.is_empty()).map(SecretString::from)
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn only_a_program_that_succeeds_gives_a_secret() {
        assert_eq!(Environment.printed_by("sh", &["-c", "echo ' secret'"]).unwrap().expose_secret(), "secret");
        assert!(Environment.printed_by("sh", &["-c", "echo 'not logged in'; exit 1"]).is_none());
        assert!(Environment.printed_by("sh", &["-c", "echo"]).is_none());
        assert!(Environment.printed_by("kanbridge-no-such-program", &[]).is_none());
    }
}
