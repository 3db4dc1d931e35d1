//! A repository's webhook from GitHub, GitLab, Gitea or Forgejo. It only ever means "poll now".

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::hosted::{hmac_sha256_hex, same_secret};
use crate::{Delivery, Verdict};

pub fn verdict(secret: &SecretString, delivery: &Delivery<'_>) -> Verdict {
    let header = |name: &str| delivery.headers.get(name).map(|value| value.as_bytes());
    let github = header("x-hub-signature-256").and_then(|value| value.strip_prefix(b"sha256="));
    let signature = github.or(header("x-gitea-signature")).or(header("x-forgejo-signature"));
    let genuine = signature.is_some_and(|given| hmac_sha256_hex(secret, delivery.body, given))
        || header("x-gitlab-token").is_some_and(|given| same_secret(secret, given))
        || has_gitlab_signature(secret, delivery) == Some(true);
    if genuine { Verdict::Poll } else { Verdict::Unauthorized }
}

/// GitLab's signing token follows the Standard Webhooks scheme. A replay costs one fetch, so its age is not checked.
fn has_gitlab_signature(secret: &SecretString, delivery: &Delivery<'_>) -> Option<bool> {
    let header = |name: &str| delivery.headers.get(name)?.to_str().ok();
    let key = STANDARD.decode(secret.expose_secret().strip_prefix("whsec_")?).ok().filter(|key| !key.is_empty())?;
    let start = format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?);
    let mac = Hmac::<Sha256>::new_from_slice(&key).ok()?.chain_update(start).chain_update(delivery.body);
    let mut given =
        header("webhook-signature")?.split(' ').filter_map(|one| STANDARD.decode(one.strip_prefix("v1,")?).ok());
    Some(given.any(|signature| mac.clone().verify_slice(&signature).is_ok()))
}
