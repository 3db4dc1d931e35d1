//! What a pasted address names.

use url::Url;

use crate::hosted::pasted_url;
use crate::{Error, Result};

/// A short link or an id, which is case-sensitive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Address {
    Board(String),
    /// A card's address means the board that the card is on.
    Card(String),
}

pub(super) fn is_trello(url: &Url) -> bool {
    matches!(url.host_str(), Some("trello.com" | "www.trello.com"))
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == 24 && text.bytes().all(|b| b.is_ascii_hexdigit())
}

impl Address {
    /// The message does not quote the address, since an invitation's is a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let url = pasted_url(text).ok().filter(is_trello);
        let segments: Vec<_> = url.iter().filter_map(Url::path_segments).flatten().collect();
        let link = |segment: &str| {
            let link = segment.strip_suffix(".json").unwrap_or(segment);
            let is_short = link.len() == 8 && link.bytes().all(|b| b.is_ascii_alphanumeric());
            (is_short || is_id(link)).then(|| link.to_owned())
        };
        let address = match segments.as_slice() {
            ["b", board, ..] => link(board).map(Self::Board),
            ["c", card, ..] => link(card).map(Self::Card),
            _ => None,
        };
        address.ok_or_else(|| {
            Error::board(
                "url is not the address of a Trello board; open the board and copy the browser's address, \
                 which looks like https://trello.com/b/Zy9xWv8u/content",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_or_a_card_is_known_by_its_short_link() {
        for text in [
            "https://trello.com/b/Zy9xWv8u/content?filter=label:Writer#top",
            " trello.com/b/Zy9xWv8u/ ",
            "HTTPS://WWW.Trello.com/b/Zy9xWv8u.json",
        ] {
            assert_eq!(Address::parse(text), Ok(Address::Board("Zy9xWv8u".into())), "{text}");
        }
        assert_eq!(Address::parse("https://trello.com/c/Ab3dEf7h/7-潮汐"), Ok(Address::Card("Ab3dEf7h".into())));
    }

    #[test]
    fn other_addresses_are_refused_without_being_quoted() {
        for text in
            ["", "https://trello.com/w/acme", "https://trello.com/b/..%2F..%2F", "https://trello.example/b/Zy9xWv8u"]
        {
            assert!(Address::parse(text).is_err(), "{text}");
        }
        let invitation = Address::parse("https://trello.com/invite/b/Zy9xWv8u/ATTIsecret/content");
        assert!(!invitation.unwrap_err().message.contains("ATTIsecret"));
    }
}
