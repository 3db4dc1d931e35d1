//! Where the API of a GitHub site is.

use url::{Host, Url};

use crate::http::join;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Site {
    /// The host of its pages, by which `gh` knows it.
    pub host: String,
    pub rest: Url,
    pub graphql: Url,
}

/// True for a site that GitHub runs, and false for an Enterprise Server.
pub fn is_cloud(host: &str) -> bool {
    ["github.com", "ghe.com"].iter().any(|it| host == *it || host.ends_with(&format!(".{it}")))
}

impl Site {
    /// `pages` is any address on the site. `api_url` is the base of the REST API, if it does not follow from that.
    pub fn new(pages: &Url, api_url: Option<&Url>) -> Result<Self> {
        let invalid = || Error::board("GitHub's address must start with https://");
        let host = pages.host_str().ok_or_else(invalid)?;
        let host = if host.ends_with(".github.com") { "github.com" } else { host };
        let rest = match api_url {
            Some(api_url) => api_url.clone(),
            None if is_cloud(host) => Url::parse(&format!("https://api.{host}/")).map_err(|_| invalid())?,
            None => pages.join("/api/v3").map_err(|_| invalid())?,
        };
        if !matches!(rest.scheme(), "http" | "https") {
            return Err(invalid());
        }
        // An Enterprise Server has `/api/graphql` beside `/api/v3`.
        let mut base = rest.clone();
        let path = rest.path().trim_end_matches('/');
        base.set_path(path.strip_suffix("/v3").unwrap_or(path));
        Ok(Self { host: host.to_owned(), graphql: join(&base, ["graphql"]), rest })
    }

    /// The API's origin, unless the HTTP layer reaches it without being told: by HTTPS and a host name.
    pub fn unusual_origin(&self) -> Option<Url> {
        let is_usual = self.rest.scheme() == "https" && matches!(self.rest.host(), Some(Host::Domain(_)));
        if is_usual { None } else { self.rest.join("/").ok() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_site_has_its_own_api() {
        for (pages, api_url, rest, graphql) in [
            ("https://github.com/", None, "https://api.github.com/", "https://api.github.com/graphql"),
            ("http://www.github.com/a/b", None, "https://api.github.com/", "https://api.github.com/graphql"),
            ("https://acme.ghe.com/", None, "https://api.acme.ghe.com/", "https://api.acme.ghe.com/graphql"),
            ("https://a.test:8443/b?c", None, "https://a.test:8443/api/v3", "https://a.test:8443/api/graphql"),
            ("https://notgithub.com/", None, "https://notgithub.com/api/v3", "https://notgithub.com/api/graphql"),
            ("https://a.test/", Some("https://b.test/api/v3/"), "https://b.test/api/v3/", "https://b.test/api/graphql"),
            ("https://github.com/", Some("http://127.0.0.1:9"), "http://127.0.0.1:9/", "http://127.0.0.1:9/graphql"),
        ] {
            let site = Site::new(&pages.parse().unwrap(), api_url.map(|it| it.parse().unwrap()).as_ref()).unwrap();
            assert_eq!((site.rest.as_str(), site.graphql.as_str()), (rest, graphql));
        }
    }
}
