//! The suite that every forge passes. A forge's module names it with `forge_suite!`.

pub mod feedback;
pub mod lifecycle;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kanbridge_connectors::forge::{Forge, Found, NewPullRequest, PullRequest, Repository};
use kanbridge_connectors::{Result, SecretEnv, SecretError, Secrets};
use kanbridge_fakes::kit::forge::{Access, TestForge};
use secrecy::SecretString;

pub const BRANCH: &str = "kanbridge/1-greeting";
pub const FILE: &str = "greeting.txt";

/// Defines the suite's tests. `$start` makes a [`TestForge`], and `$open` is the connector's function that opens a
/// [`Repository`]. Attributes before them, such as `#[ignore]`, go on every test.
macro_rules! forge_suite {
    ($(#[$attribute:meta])* start: $start:expr, open: $open:expr $(,)?) => {
        forge_suite!(@each [$(#[$attribute])*] $start, $open;
            lifecycle::a_branch_gets_one_pull_request,
            lifecycle::our_text_mentions_nobody_and_closes_nothing,
            lifecycle::the_newest_pull_request_is_found_and_never_one_from_a_fork,
            lifecycle::a_merge_shows_after_a_squash_and_with_the_branch_deleted,
            lifecycle::a_conflict_shows_until_it_is_mended,
            lifecycle::a_draft_is_not_conflicting,
            lifecycle::checks_are_the_latest_of_the_current_head,
            lifecycle::a_wrong_token_fails_and_is_not_taken_for_nothing,
            lifecycle::check_tests_the_token_and_a_protected_branch,
            feedback::reviews_threads_and_comments_are_read_with_their_authors,
            feedback::a_resolved_thread_shows_at_the_next_read,
            feedback::replies_are_found_by_their_tokens,
            feedback::long_listings_are_read_whole,
        );
    };
    (@each $attributes:tt $start:expr, $open:expr; $($module:ident::$name:ident,)*) => {
        $(forge_suite!(@one $attributes $start, $open, $module, $name);)*
    };
    (@one [$(#[$attribute:meta])*] $start:expr, $open:expr, $module:ident, $name:ident) => {
        #[tokio::test]
        $(#[$attribute])*
        async fn $name() {
            $crate::forges::$module::$name($crate::forges::Rig::new($start, $open)).await;
        }
    };
}

pub type Open = fn(Repository) -> Result<Arc<dyn Forge>>;

pub struct Rig<F> {
    /// The forge as people use it.
    pub site: F,
    pub forge: Arc<dyn Forge>,
    open: Open,
}

struct OneSecret(&'static str, String);

impl Secrets for OneSecret {
    fn get(&self, name: &SecretEnv) -> Result<SecretString, SecretError> {
        if name.0 == self.0 { Ok(self.1.as_str().into()) } else { Err(SecretError::Missing(name.0.clone())) }
    }
}

pub fn repository(access: Access) -> Repository {
    Repository {
        site: access.site.parse().unwrap(),
        owner: access.owner,
        name: access.name,
        api_url: Some(access.api_url.parse().unwrap()),
        token_env: None,
        secrets: Arc::new(OneSecret(access.token_env, access.token)),
    }
}

impl<F: TestForge> Rig<F> {
    pub fn new(site: F, open: Open) -> Self {
        Self { forge: open(repository(site.access())).unwrap(), site, open }
    }

    /// The same repository, opened afresh with another token.
    pub fn with_token(&self, token: &str) -> Arc<dyn Forge> {
        (self.open)(repository(Access { token: token.to_owned(), ..self.site.access() })).unwrap()
    }

    /// Opens a pull request from [`BRANCH`], which must exist.
    pub async fn open(&self) -> Found {
        let new = NewPullRequest { branch: BRANCH, base: "main", title: "Add a greeting", body: "It says hello." };
        self.forge.open(&new).await.unwrap()
    }

    /// Commits three lines to [`FILE`] on [`BRANCH`], opens a pull request, and gives its number.
    pub async fn propose(&self) -> u64 {
        self.site.commit(BRANCH, FILE, "one\ntwo\nthree\n");
        self.open().await.number
    }

    pub async fn read(&self, number: u64) -> PullRequest {
        self.forge.read(&[number]).await.unwrap().pop().expect("the pull request")
    }

    /// Reads until the forge has worked something out.
    pub async fn read_until(&self, number: u64, condition: impl Fn(&PullRequest) -> bool) -> PullRequest {
        let start = Instant::now();
        loop {
            let pull = self.read(number).await;
            if condition(&pull) {
                return pull;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "gave up at {pull:#?}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
