//! The one client of the forge and the board.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use url::Url;

use super::api::{Api, Failures, HOUR};
use super::site::{Site, is_cloud};
use super::token::TokenSource;
use crate::graphql::{Call, GraphQl};
use crate::http::{Answer, Credential, Http, Lane, Limiter, Options, Rate, Request, join};
use crate::tasks::blocking;
use crate::{Error, ErrorClass, Result, SecretEnv, Secrets};

/// The most characters in the body of a comment, an issue or a pull request.
pub const BODY_LIMIT: usize = 65_536;
pub const TITLE_LIMIT: usize = 256;

/// GitHub refuses more than 80 new comments, issues and pull requests a minute, and asks for a second between them.
const CREATION_RATE: Rate = Rate::new(60, Duration::from_secs(60));

#[derive(Clone)]
pub struct Client {
    pub http: Arc<Http<Api>>,
    pub site: Site,
}

#[derive(Deserialize)]
struct Roots {
    data: Option<BTreeMap<String, Option<IgnoredAny>>>,
}

#[derive(Deserialize)]
struct Outcome<T> {
    outcome: Made<T>,
}

#[derive(Deserialize)]
struct Made<T> {
    made: T,
}

impl GraphQl for Client {
    const VENDOR: &'static str = "GitHub";

    fn endpoint(&self) -> Result<Url> {
        Ok(self.site.graphql.clone())
    }

    async fn send(&self, request: Request) -> Result<Answer> {
        self.http.send(request).await
    }

    /// GitHub gives null for what it did not find, beside the rest. So this is set only if there is no rest.
    fn not_found_message(answer: &Answer) -> Result<Option<String>> {
        let Some(failure) = answer.json::<Failures>()?.errors.into_iter().next() else { return Ok(None) };
        let has_data = answer.json::<Roots>()?.data.unwrap_or_default().values().any(Option::is_some);
        Ok((!has_data).then_some(failure.message))
    }
}

impl Client {
    pub fn new(
        site: Site,
        token_env: Option<SecretEnv>,
        secrets: Arc<dyn Secrets>,
        limit: Option<Rate>,
    ) -> Result<Self> {
        let host = site.rest.host_str().unwrap_or_default().to_owned();
        let api = Api { host, pages_host: site.host.clone(), token: TokenSource::new(token_env, &site.host, secrets) };
        let options = Options::new(Rate::new(5000, HOUR)).settings(site.unusual_origin().as_ref(), limit);
        // The header asks for the present form of ids. An older form names the same thing in other letters.
        let headers = vec![("accept", "application/vnd.github+json"), ("x-github-next-global-id", "1")];
        Ok(Self { http: Arc::new(Http::new(api, Options { headers, ..options })?), site })
    }

    pub async fn token(&self) -> Result<SecretString> {
        let http = self.http.clone();
        blocking(move || http.vendor().token.load()).await
    }

    /// An address of the REST API below a repository, which is given as `owner/name`.
    pub fn repository_url<'a>(&self, repository: &'a str, path: impl IntoIterator<Item = &'a str>) -> Url {
        join(&self.site.rest, ["repos"].into_iter().chain(repository.split('/')).chain(path))
    }

    /// Runs a mutation whose payload has the alias `outcome`, and returns the member with the alias `made`.
    pub async fn mutate<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        Ok(self.query::<Outcome<T>>(call).await?.outcome.made)
    }

    /// A mutation of which nothing is needed back.
    pub async fn change(&self, call: Call<'_>) -> Result<()> {
        self.query::<IgnoredAny>(call).await?;
        Ok(())
    }

    /// Waits for a turn to add a comment, an issue or a pull request. An Enterprise Server sets no such limit.
    pub async fn wait_to_create(&self) -> Result<()> {
        if !is_cloud(&self.http.vendor().host) {
            return Ok(());
        }
        let key = format!("GitHub content {}", Credential::account_of(&self.token().await?));
        let turn = Limiter::shared(&key, CREATION_RATE).acquire(Lane::Write).await;
        turn.map_err(|wait| Error::new(ErrorClass::Wait(wait), "GitHub's rate limit is reached; waiting"))
    }
}
