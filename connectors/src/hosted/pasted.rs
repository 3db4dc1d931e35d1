//! Addresses as people paste them.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::{Error, Result};

/// Browsers hide `https://`, and chat programs put angle brackets around an address.
pub fn pasted_url(text: &str) -> Result<Url, url::ParseError> {
    let text = text.trim().trim_start_matches('<').trim_end_matches('>');
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
    if has_scheme { Url::parse(text) } else { Url::parse(&format!("https://{text}")) }
}

/// For a `url` in the settings.
pub fn deserialize_pasted<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    pasted_url(&String::deserialize(from)?).map_err(D::Error::custom)
}

/// For an address that shows only some cards, by a filter that we cannot apply. Dropping the filter would run the rest.
pub fn unusable_filter(remedy: &str) -> Error {
    Error::board(format!(
        "that address shows only some of the board's cards, by a filter that kanbridge cannot apply, so it would run \
         the others too. {remedy}; a route's `assignee` then picks the cards for an agent"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_may_be_left_out() {
        for text in ["https://a.example:8/b?c=d://e", " a.example:8/b?c=d://e\n", "<https://a.example:8/b?c=d://e>"] {
            assert_eq!(pasted_url(text).unwrap().as_str(), "https://a.example:8/b?c=d://e");
        }
    }

    #[test]
    fn an_international_name_is_the_same_however_it_is_typed() {
        for text in ["bücher.example", "BÜCHER.example", "bu\u{308}cher.example", "ｂüｃｈｅｒ。example"] {
            assert_eq!(pasted_url(text).unwrap().as_str(), "https://xn--bcher-kva.example/", "{text}");
        }
    }
}
