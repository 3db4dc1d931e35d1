//! Markdown as a flat list of elements and text, from which a page builds nodes without ever parsing HTML.

use kanbridge_connectors::markup::{Markup, as_markdown};
use pulldown_cmark::{Event, Tag};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub enum Piece {
    /// An element with this name and no attributes.
    Open(&'static str),
    /// A link to this web or mail address. An image is one too, so that nothing is fetched.
    Link(String),
    /// A list that counts from this number.
    Numbered(u64),
    Text(String),
    Close,
}

impl Piece {
    /// Opens a link, or plain text if the address is not for the web or for mail.
    pub fn link(address: &str) -> Self {
        match url::Url::parse(address) {
            Ok(url) if matches!(url.scheme(), "http" | "https" | "mailto") => Self::Link(url.into()),
            _ => Self::Open("span"),
        }
    }
}

pub fn pieces(markdown: &str) -> Vec<Piece> {
    let markup = Markup::new(&as_markdown(markdown));
    let whole = |name, text: &str| vec![Piece::Open(name), Piece::Text(text.to_owned()), Piece::Close];
    let pieces = markup.events().flat_map(|(event, _)| match event {
        Event::Start(tag) => vec![open(tag)],
        Event::End(_) => vec![Piece::Close],
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => vec![Piece::Text(text.into_string())],
        Event::Code(text) => whole("code", &text),
        Event::SoftBreak | Event::HardBreak => whole("br", ""),
        Event::Rule => whole("hr", ""),
        Event::TaskListMarker(done) => vec![Piece::Text(if done { "☑ " } else { "☐ " }.to_owned())],
        _ => Vec::new(),
    });
    pieces.collect()
}

fn open(tag: Tag<'_>) -> Piece {
    Piece::Open(match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return Piece::link(&dest_url),
        // Below the page's own headings.
        Tag::Heading { level, .. } => ["h3", "h4", "h5"].get(level as usize - 1).unwrap_or(&"h6"),
        Tag::Paragraph => "p",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(Some(first)) => return Piece::Numbered(first),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    })
}

#[cfg(test)]
mod tests {
    use super::Piece::{Close, Link, Open, Text};

    #[test]
    fn a_models_answer_reads_as_it_was_meant() {
        let text = |text: &str| Text(text.to_owned());
        let link = Link("https://a.example/b".into());
        let expected = [Open("strong"), text("注意："), Close, text("见"), link, text("https://a.example/b"), Close];
        assert_eq!(super::pieces("**注意：**见https://a.example/b")[1..8], expected);
        assert!(super::pieces("| a<br>b |\n|---|").contains(&Open("br")));
        assert_eq!(super::pieces("{\"_a_\": 1}"), [Open("pre"), text("{\"_a_\": 1}\n"), Close]);
    }

    #[test]
    fn html_stays_text_and_only_web_addresses_are_links() {
        let pieces = super::pieces("a <b> [x](javascript:alert(1)) ![y](https://example.com/y.png)");
        let text = |text: &str| Text(text.to_owned());
        let link = Link("https://example.com/y.png".into());
        let expected =
            [text("a "), text("<b>"), text(" "), Open("span"), text("x"), Close, text(" "), link, text("y"), Close];
        assert_eq!(pieces[1..pieces.len() - 1], expected);
    }
}
