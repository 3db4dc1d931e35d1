//! Which repository on which forge a git remote is.

use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use super::{Forge, Repository};
use crate::{Result, SecretEnv, Secrets};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    #[serde(alias = "forgejo")]
    Gitea,
}

impl ForgeKind {
    /// A token goes only to a host that is known to be of its kind, so a name that merely looks like GitHub's is not.
    fn of_host(host: &str) -> Option<Self> {
        if host == "github.com" || host.ends_with(".ghe.com") {
            Some(Self::Github)
        } else if host == "codeberg.org" || host.starts_with("gitea.") || host.starts_with("forgejo.") {
            Some(Self::Gitea)
        } else {
            None
        }
    }
}

/// The keys of a `pull_requests` table that say how the forge is reached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ForgeSettings {
    /// If unset, it is known from the remote's address.
    pub kind: Option<ForgeKind>,
    pub token_env: Option<SecretEnv>,
    pub api_url: Option<Url>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub kind: ForgeKind,
    site: Url,
    owner: String,
    name: String,
    /// Whether git reaches the remote at `site`, and so needs the token.
    is_over_http: bool,
}

impl Address {
    /// `None` if the remote is on no known forge.
    pub fn of_remote(remote: &str, settings: &ForgeSettings) -> Option<Self> {
        let url = parse_remote(remote)?;
        let mut path: Vec<&str> = url.path_segments()?.filter(|segment| !segment.is_empty()).collect();
        let name = path.pop()?;
        let name = name.strip_suffix(".git").unwrap_or(name).to_owned();
        let owner = path.pop()?.to_owned();
        let host = url.host_str().map(|host| if host == "ssh.github.com" { "github.com" } else { host });
        let kind = settings.kind.or_else(|| ForgeKind::of_host(&host?.to_lowercase()))?;
        let is_over_http = matches!(url.scheme(), "http" | "https");
        let site = if is_over_http {
            let prefix: String = path.iter().map(|segment| format!("/{segment}")).collect();
            format!("{}{prefix}/", url.origin().ascii_serialization())
        } else if let Some(host) = host.filter(|host| host.contains('.')) {
            format!("https://{host}/")
        } else {
            // A folder, or a host's alias in the ssh config.
            match (kind, &settings.api_url) {
                (_, Some(api)) => format!("{}/", api.origin().ascii_serialization()),
                (ForgeKind::Github, None) => "https://github.com/".to_owned(),
                (ForgeKind::Gitea, None) => format!("https://{}/", host?),
            }
        };
        Some(Self { kind, site: site.parse().ok()?, owner, name, is_over_http })
    }

    /// The addresses below this one take the token, if git reaches the remote over HTTP.
    pub fn git_site(&self) -> Option<&Url> {
        self.is_over_http.then_some(&self.site)
    }

    pub fn open(&self, settings: &ForgeSettings, secrets: Arc<dyn Secrets>) -> Result<Arc<dyn Forge>> {
        let repository = Repository {
            site: self.site.clone(),
            owner: self.owner.clone(),
            name: self.name.clone(),
            api_url: settings.api_url.clone(),
            token_env: settings.token_env.clone(),
            secrets,
        };
        match self.kind {
            ForgeKind::Github => crate::github::forge(repository),
            ForgeKind::Gitea => crate::gitea::forge(repository),
        }
    }
}

/// git takes a URL, `user@host:path`, or a folder.
fn parse_remote(remote: &str) -> Option<Url> {
    if remote.contains("://") {
        return remote.parse().ok();
    }
    match remote.split_once(':').filter(|(host, _)| !host.contains('/')) {
        Some((host, path)) => format!("ssh://{host}/{path}").parse().ok(),
        None => format!("file:///{remote}").parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(remote: &str, kind: Option<ForgeKind>) -> Option<String> {
        let found = Address::of_remote(remote, &ForgeSettings { kind, ..ForgeSettings::default() })?;
        Some(format!("{:?} {} {} {}", found.kind, found.site, found.owner, found.name))
    }

    #[test]
    fn a_known_host_is_recognised_in_every_form_of_address() {
        for remote in [
            "https://github.com/acme/app",
            "https://me:secret@GitHub.com/acme/app.git/",
            "git@github.com:acme/app.git",
            "ssh://git@ssh.github.com:443/acme/app.git",
        ] {
            assert_eq!(described(remote, None).unwrap(), "Github https://github.com/ acme app", "{remote}");
        }
        assert_eq!(described("git@codeberg.org:acme/app", None).unwrap(), "Gitea https://codeberg.org/ acme app");
    }

    #[test]
    fn another_host_is_a_forge_only_if_the_config_says_so() {
        for remote in ["https://github.com.example.com/acme/app", "git@gitlab.com:acme/app.git", "/srv/acme/app.git"] {
            assert_eq!(described(remote, None), None, "{remote}");
        }
        let below_path = described("http://example.com:3000/git/acme/app.git", Some(ForgeKind::Gitea));
        assert_eq!(below_path.unwrap(), "Gitea http://example.com:3000/git/ acme app");
        let by_alias = described("work:acme/app.git", Some(ForgeKind::Github));
        assert_eq!(by_alias.unwrap(), "Github https://github.com/ acme app");
    }
}
