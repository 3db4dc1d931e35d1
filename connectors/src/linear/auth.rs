//! A personal key, or an OAuth app's token that is fetched and renewed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::time::Instant;

use super::client::{Api, endpoint};
use super::{API_KEY, Settings};
use crate::cache::lock;
use crate::http::{Credential, Http, Method, Request};
use crate::{Error, ErrorClass, Result, SecretEnv, Secrets};

/// An app's token lasts 30 days. A refusal renews it sooner.
const LONGEST_LIFE: u64 = 30 * 24 * 3600;

pub enum Login {
    Key(SecretEnv),
    App { id: SecretEnv, secret: SecretEnv, scope: String },
}

impl Login {
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        match (&settings.token_env, &settings.client_id_env, &settings.client_secret_env, &settings.oauth_scope) {
            (key, None, None, None) => Ok(Self::Key(key.clone().unwrap_or_else(|| SecretEnv(API_KEY.into())))),
            (None, Some(id), Some(secret), scope) => Ok(Self::App {
                id: id.clone(),
                secret: secret.clone(),
                scope: scope.clone().unwrap_or_else(|| "read,write".into()),
            }),
            _ => Err(Error::board(
                "give either token_env for a personal key, or both client_id_env and client_secret_env for an OAuth \
                 app; oauth_scope goes with an app",
            )),
        }
    }
}

pub struct Auth {
    login: Login,
    secrets: Arc<dyn Secrets>,
    token: Mutex<Option<AppToken>>,
    /// Held while a token is fetched, so that many requests cause one renewal.
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct AppToken {
    value: SecretString,
    fetched: Instant,
    good_for: Duration,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: Option<u64>,
}

impl Auth {
    pub fn new(login: Login, secrets: Arc<dyn Secrets>) -> Self {
        Self { login, secrets, token: Mutex::default(), renewing: tokio::sync::Mutex::default() }
    }

    pub fn is_app(&self) -> bool {
        matches!(self.login, Login::App { .. })
    }

    pub fn credential(&self) -> Result<Credential> {
        match &self.login {
            Login::Key(name) => {
                let secret = self.secrets.get(name)?;
                let key = secret.expose_secret().trim_start_matches("Bearer ");
                // Linear refuses a personal key that has this prefix, and needs it on an OAuth token.
                let prefix = if key.starts_with("lin_oauth_") { "Bearer " } else { "" };
                Credential::new(&format!("{prefix}{key}"), &key.into())
            }
            Login::App { secret, .. } => {
                let token = lock(&self.token).clone().ok_or_else(|| Error::passing("Linear has given no token yet"))?;
                // The limit is the app's, so a new token must not get a new limiter.
                Credential::new(&format!("Bearer {}", token.value.expose_secret()), &self.secrets.get(secret)?)
            }
        }
    }

    pub fn account(&self) -> Result<String> {
        match &self.login {
            Login::Key(_) => Ok(self.credential()?.account),
            Login::App { secret, .. } => Ok(Credential::account_of(&self.secrets.get(secret)?)),
        }
    }

    /// Makes sure that an app has a token that has not expired. `refused` is when a request that Linear refused was
    /// sent; the token must then be newer than that.
    pub async fn renew(&self, http: &Http<Api>, refused: Option<Instant>) -> Result<()> {
        let Login::App { id, secret, scope } = &self.login else { return Ok(()) };
        let _renewing = self.renewing.lock().await;
        let usable =
            |token: &AppToken| token.fetched.elapsed() < token.good_for && refused.is_none_or(|at| token.fetched > at);
        if lock(&self.token).as_ref().is_some_and(usable) {
            return Ok(());
        }
        let client_id = self.secrets.get(id)?;
        let client_secret = self.secrets.get(secret)?;
        let request = Request::read(Method::POST, endpoint("oauth/token")?).anonymous().form(&[
            ("grant_type", "client_credentials"),
            ("client_id", client_id.expose_secret()),
            ("client_secret", client_secret.expose_secret()),
            ("scope", scope),
        ]);
        let answer = http.send(request).await.map_err(|error| {
            let message = error.message.replace(client_secret.expose_secret(), "[secret]");
            match error.class {
                ErrorClass::Permanent | ErrorClass::Board => Error::board(format!(
                    "{message}; check {} and {}, and that client credentials are switched on for the app",
                    id.0, secret.0
                )),
                class => Error::new(class, message),
            }
        })?;
        let Grant { access_token, expires_in } = answer.json()?;
        let life = Duration::from_secs(expires_in.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE));
        *lock(&self.token) =
            Some(AppToken { value: access_token.into(), fetched: Instant::now(), good_for: life.mul_f64(0.9) });
        Ok(())
    }
}
