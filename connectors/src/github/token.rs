//! The token: from the variable that the config names, or else from where GitHub's own CLI finds it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use secrecy::SecretString;

use super::site::is_cloud;
use crate::cache::lock;
use crate::{Error, Result, SecretEnv, SecretError, Secrets};

pub const ENTERPRISE_TOKEN: &str = "GH_ENTERPRISE_TOKEN";
/// The first four hold a token, and are tried in this order. The first two are only for an Enterprise Server.
pub const SECRET_VARIABLES: [&str; 5] =
    [ENTERPRISE_TOKEN, "GITHUB_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GITHUB_WEBHOOK_SECRET"];

/// How long the answer of `gh` is used before it is asked again.
const LOGIN_LIFE: Duration = Duration::from_secs(60);

pub struct TokenSource {
    named: Option<SecretEnv>,
    host: String,
    secrets: Arc<dyn Secrets>,
    login: Mutex<Option<(Instant, SecretString)>>,
}

impl TokenSource {
    pub fn new(named: Option<SecretEnv>, host: &str, secrets: Arc<dyn Secrets>) -> Self {
        Self { named, host: host.to_owned(), secrets, login: Mutex::default() }
    }

    /// It may block, on a file or on `gh`.
    pub fn load(&self) -> Result<SecretString> {
        if let Some(name) = &self.named {
            return Ok(self.secrets.get(name)?);
        }
        let usual = if is_cloud(&self.host) { &SECRET_VARIABLES[2..4] } else { &SECRET_VARIABLES[..4] };
        for name in usual {
            match self.secrets.get(&SecretEnv((*name).to_owned())) {
                Err(SecretError::Missing(_)) => {}
                found => return Ok(found?),
            }
        }
        self.login().ok_or_else(|| {
            Error::board(format!("there is no token for {}; export GH_TOKEN, or run `gh auth login`", self.host))
        })
    }

    fn login(&self) -> Option<SecretString> {
        let mut login = lock(&self.login);
        if login.as_ref().is_none_or(|(asked, _)| asked.elapsed() > LOGIN_LIFE) {
            let token = self.secrets.printed_by("gh", &["auth", "token", "--hostname", &self.host]);
            *login = token.map(|token| (Instant::now(), token));
        }
        login.as_ref().map(|(_, token)| token.clone())
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// Each of these variables holds its own name, and a program prints its command line.
    struct Set(&'static [&'static str]);

    impl Secrets for Set {
        fn get(&self, SecretEnv(name): &SecretEnv) -> Result<SecretString, SecretError> {
            if self.0.contains(&name.as_str()) {
                Ok(name.as_str().into())
            } else {
                Err(SecretError::Missing(name.clone()))
            }
        }

        fn printed_by(&self, program: &str, arguments: &[&str]) -> Option<SecretString> {
            Some(format!("{program} {}", arguments.join(" ")).into())
        }
    }

    fn load(named: Option<&str>, host: &str, set: &'static [&'static str]) -> Option<String> {
        let source = TokenSource::new(named.map(|name| SecretEnv(name.into())), host, Arc::new(Set(set)));
        Some(source.load().ok()?.expose_secret().to_owned())
    }

    #[test]
    fn the_first_source_that_has_a_token_wins() {
        assert_eq!(load(Some("MINE"), "github.com", &["MINE", "GH_TOKEN"]).unwrap(), "MINE");
        assert_eq!(load(Some("MINE"), "github.com", &["GH_TOKEN"]), None);
        assert_eq!(load(None, "github.com", &SECRET_VARIABLES).unwrap(), "GH_TOKEN");
        assert_eq!(load(None, "git.example.com", &SECRET_VARIABLES).unwrap(), "GH_ENTERPRISE_TOKEN");
        assert_eq!(load(None, "git.example.com", &["GITHUB_TOKEN"]).unwrap(), "GITHUB_TOKEN");
        assert_eq!(load(None, "github.com", &[ENTERPRISE_TOKEN]).unwrap(), "gh auth token --hostname github.com");
    }

    #[test]
    fn no_agent_gets_these_variables() {
        assert!(SECRET_VARIABLES.iter().all(|name| crate::usual_secret_variables().any(|usual| usual == *name)));
    }
}
