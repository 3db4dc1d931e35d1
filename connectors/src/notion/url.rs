//! Notion's ids, and the pasted addresses that hold them.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

/// An id in the form that replies use: lower case, with dashes. It is safe in a path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Id(String);

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let mut id = text.replace('-', "").to_ascii_lowercase();
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        for dash in [8, 13, 18, 23] {
            id.insert(dash, '-');
        }
        Some(Self(id))
    }

    /// The id that ends `Some-Title-<id>`.
    fn ending(segment: &str) -> Option<Self> {
        [32, 36].into_iter().find_map(|length| {
            let (title, id) = segment.split_at_checked(segment.len().checked_sub(length)?)?;
            if title.is_empty() || title.ends_with('-') { Self::parse(id) } else { None }
        })
    }

    /// Where a person finds the page with this id.
    pub fn address(&self) -> String {
        format!("https://www.notion.so/{}", self.0.replace('-', ""))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a Notion id"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What the address of a board names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    /// Usually a database, but people also paste a data source or the page around a database.
    pub id: Id,
    pub view: Option<Id>,
}

impl Address {
    pub fn is_notion(url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        ["notion.so", "notion.com", "notion.site"].iter().any(|domain| is_within(host, domain))
    }

    /// Takes the id from the path: `p=` is only the card that was open when the link was copied.
    pub fn parse(url: &Url) -> Option<Self> {
        let id = Id::ending(url.path_segments()?.rfind(|segment| !segment.is_empty())?)?;
        let view = url.query_pairs().find(|(key, _)| key == "v").and_then(|(_, view)| Id::parse(&view));
        Some(Self { id, view })
    }
}

/// A property's id without its percent-encoding.
pub(super) fn decoded(id: &str) -> String {
    let pair = format!("={}", id.replace('+', "%2B").replace('&', "%26"));
    url::form_urlencoded::parse(pair.as_bytes()).map(|(_, value)| value).collect()
}

/// The last segment of a signed link, which is the name of the file.
pub(super) fn file_name(link: &str) -> String {
    decoded(link.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default())
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARE: &str = "0123456789abcdef0123456789abcdef";
    const DASHED: &str = "01234567-89ab-cdef-0123-456789abcdef";
    const OTHER: &str = "ffffffffffffffffffffffffffffffff";

    fn parse(url: &str) -> Option<Address> {
        Address::parse(&url.parse().unwrap())
    }

    #[test]
    fn every_form_of_address_gives_the_id_in_its_path() {
        for url in [
            format!("https://www.notion.so/acme/Content-Plan-{BARE}?v={OTHER}"),
            format!("https://www.notion.so/acme/看板-cafe-{BARE}/"),
            format!("https://www.notion.so/{BARE}?v={OTHER}&p={OTHER}&pm=s"),
            format!("https://notion.so/{}#{OTHER}", BARE.to_uppercase()),
            format!("https://app.notion.com/p/{DASHED}"),
            format!("https://acme.notion.site/Plan-{DASHED}?source=copy_link"),
        ] {
            assert!(Address::is_notion(&url.parse().unwrap()), "{url}");
            assert_eq!(parse(&url).unwrap().id.as_str(), DASHED, "{url}");
        }
        assert_eq!(parse(&format!("https://notion.so/{BARE}?v={OTHER}")).unwrap().view, Id::parse(OTHER));
    }

    #[test]
    fn other_addresses_are_not_taken_for_a_board() {
        assert_eq!(parse("https://www.notion.so/acme"), None);
        assert_eq!(parse(&format!("https://www.notion.so/acme?p={BARE}")), None);
        assert_eq!(parse(&format!("https://www.notion.so/a{BARE}")), None);
        assert!(!Address::is_notion(&format!("https://notnotion.so/{BARE}").parse().unwrap()));
    }
}
