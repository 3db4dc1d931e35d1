//! Rich text as we send it. It only ever holds items of type `text`, which cannot mention anyone.

use serde::ser::{Serialize, SerializeMap, Serializer};
use url::Url;

use crate::hosted::chunks_utf16;
use crate::markup::split_at_addresses;

/// The most UTF-16 code units in one item.
pub(super) const MAX_UNITS: usize = 2000;
/// The most items in any array of rich text or blocks.
pub(super) const MAX_ITEMS: usize = 100;
/// What we put into one request, which leaves room for its envelope below Notion's 500 KB.
pub(super) const MAX_REQUEST_BYTES: usize = 450_000;
const MAX_URL: usize = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub(super) struct Style {
    pub bold: bool,
    pub italic: bool,
    pub strikethrough: bool,
    pub code: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub text: String,
    pub style: Style,
    pub link: Option<Url>,
}

impl Span {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Text<'a> {
            content: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            link: Option<Link<'a>>,
        }
        #[derive(serde::Serialize)]
        struct Link<'a> {
            url: &'a Url,
        }
        let mut item = serializer.serialize_map(None)?;
        item.serialize_entry("text", &Text { content: &self.text, link: self.link.as_ref().map(|url| Link { url }) })?;
        if self.style != Style::default() {
            item.serialize_entry("annotations", &self.style)?;
        }
        item.end()
    }
}

/// The target as a link that Notion accepts. One that it does not would have the whole request refused.
pub(super) fn link(target: &str) -> Option<Url> {
    Url::parse(target)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https" | "mailto") && url.as_str().len() <= MAX_URL)
}

/// Cuts spans that are too long for one item, between characters.
pub(super) fn cut(spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
    let mut items = Vec::new();
    for Span { text, style, link } in spans {
        items.extend(chunks_utf16(&text, MAX_UNITS).map(|text| Span { text: text.into(), style, link: link.clone() }));
    }
    items
}

/// Text in which nothing is markup. Notion does not link an address by itself.
pub(super) fn linked(text: &str) -> Vec<Span> {
    let span = |(piece, is_address)| Span { link: if is_address { link(piece) } else { None }, ..Span::plain(piece) };
    split_at_addresses(text).into_iter().map(span).collect()
}

/// Whether one property or comment can hold this text.
pub(super) fn fits(text: &str) -> bool {
    arrays(vec![Span::plain(text)], MAX_ITEMS, MAX_REQUEST_BYTES).len() == 1
}

pub(super) fn plain(text: &str) -> Vec<Span> {
    cut([Span::plain(text)])
}

/// How many bytes a value takes in a request.
pub(super) fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len() + 1)
}

/// How much of each limit something uses, or may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Weight {
    pub items: usize,
    pub blocks: usize,
    pub bytes: usize,
}

impl Weight {
    pub fn plus(self, other: Self) -> Self {
        Self { items: self.items + other.items, blocks: self.blocks + other.blocks, bytes: self.bytes + other.bytes }
    }

    pub fn within(self, limit: Self) -> bool {
        self.items <= limit.items && self.blocks <= limit.blocks && self.bytes <= limit.bytes
    }
}

/// Splits things, in order, into groups that each keep to the limit. There is always a first group.
pub(super) fn group<T>(things: Vec<T>, limit: Weight, weigh: impl Fn(&T) -> Weight) -> Vec<Vec<T>> {
    let (mut groups, mut open, mut used) = (Vec::new(), Vec::new(), Weight::default());
    for thing in things {
        let weight = weigh(&thing);
        if !open.is_empty() && !used.plus(weight).within(limit) {
            groups.push(std::mem::take(&mut open));
            used = Weight::default();
        }
        used = used.plus(weight);
        open.push(thing);
    }
    groups.push(open);
    groups
}

/// Splits spans into arrays of at most this many items and bytes.
pub(super) fn arrays(spans: Vec<Span>, items: usize, bytes: usize) -> Vec<Vec<Span>> {
    group(cut(spans), Weight { items, blocks: 0, bytes }, |span| Weight { items: 1, blocks: 0, bytes: size(span) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emoji_counts_twice_and_is_never_cut() {
        let items = plain(&format!("{}🚀", "a".repeat(1999)));
        assert_eq!(items, [Span::plain("a".repeat(1999)), Span::plain("🚀")]);
        assert_eq!(plain(&"字".repeat(2000)).len(), 1);
    }

    #[test]
    fn only_absolute_web_and_mail_addresses_become_links() {
        for target in [
            "#top",
            "../a.md",
            "",
            "javascript:alert(1)",
            "user://1",
            &format!("https://a.example/{}", "é".repeat(400)),
        ] {
            assert_eq!(link(target), None, "{target}");
        }
        assert_eq!(link("https://a.example/a b").unwrap().as_str(), "https://a.example/a%20b");
    }
}
