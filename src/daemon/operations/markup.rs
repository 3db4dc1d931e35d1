//! Markdown as a flat list of elements and text, from which a page builds nodes without ever parsing HTML.

use pulldown_cmark::{Event, Options, Parser, Tag};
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

pub fn pieces(markdown: &str) -> Vec<Piece> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let whole = |name, text: &str| vec![Piece::Open(name), Piece::Text(text.to_owned()), Piece::Close];
    let pieces = Parser::new_ext(markdown, options).flat_map(|event| match event {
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
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => match url::Url::parse(&dest_url) {
            Ok(url) if matches!(url.scheme(), "http" | "https" | "mailto") => return Piece::Link(url.into()),
            _ => "span",
        },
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
    fn html_stays_text_and_only_web_addresses_are_links() {
        let pieces = super::pieces("a <b> [x](javascript:alert(1)) ![y](https://example.com/y.png)");
        let text = |text: &str| Text(text.to_owned());
        let link = Link("https://example.com/y.png".into());
        let expected =
            [text("a "), text("<b>"), text(" "), Open("span"), text("x"), Close, text(" "), link, text("y"), Close];
        assert_eq!(pieces[1..pieces.len() - 1], expected);
    }
}
