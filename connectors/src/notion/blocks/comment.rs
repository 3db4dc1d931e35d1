//! Markdown for a comment, which has styles and links but no blocks.

use pulldown_cmark::{Event, Tag, TagEnd};

use super::parse::spans_of;
use crate::markup::Markup;
use crate::notion::rich_text::Span;

/// Styles and links become Notion's own. Headings, lists, tables and code blocks stay as they were written.
pub(in crate::notion) fn comment_spans(markdown: &str) -> Vec<Span> {
    let markup = Markup::new(markdown);
    let source = markup.source();
    let mut spans = Vec::new();
    let mut copied = 0;
    // The events of the outermost style or link that is open.
    let mut styled = Vec::new();
    let mut depth = 0usize;
    for (event, range) in markup.events() {
        match event {
            Event::Start(Tag::Strong | Tag::Emphasis | Tag::Strikethrough | Tag::Link { .. } | Tag::Image { .. }) => {
                depth += 1;
            }
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image) => {
                depth = depth.saturating_sub(1);
            }
            Event::Code(_) => {}
            _ if depth == 0 => continue,
            _ => {}
        }
        styled.push((event, range.clone()));
        if depth == 0 {
            spans.push(Span::plain(source.get(copied..range.start).unwrap_or_default()));
            spans.extend(spans_of(styled.drain(..)));
            copied = copied.max(range.end);
        }
    }
    spans.push(Span::plain(source.get(copied..).unwrap_or_default()));
    spans
}
