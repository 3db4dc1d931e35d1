//! Markdown as a flat outline: blocks in order, each with its depth in the Markdown.

use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};
use url::Url;

use super::{Block, Kind, REQUEST, language};
use crate::hosted::cut_utf16;
use crate::markup::Markup;
use crate::notion::rich_text::{self, MAX_ITEMS, MAX_UNITS, Span, Style, Weight};

/// The most that the text of one block, or one row of a table, may take of a request.
const MAX_BLOCK_BYTES: usize = 100_000;

pub(super) fn outline(markdown: &str) -> Vec<(usize, Block)> {
    let markup = Markup::new(markdown);
    let mut outline = Outline { source: markup.source(), ..Outline::default() };
    for (event, range) in markup.events() {
        outline.take(event, range);
    }
    // A renderer hides definitions that nothing refers to, but they are often a list of sources.
    for (target, definition) in markup.definitions() {
        if !outline.targets.contains(&target) {
            outline.spans.extend(rich_text::linked(definition));
            outline.end_text(Kind::Paragraph);
        }
    }
    outline.blocks
}

/// The text of events that hold no block.
pub(super) fn spans_of<'a>(events: impl Iterator<Item = (Event<'a>, Range<usize>)>) -> Vec<Span> {
    let mut outline = Outline::default();
    for (event, range) in events {
        outline.take(event, range);
    }
    outline.spans
}

#[derive(Default)]
struct Outline<'a> {
    source: &'a str,
    blocks: Vec<(usize, Block)>,
    /// How many list items and quotes are open.
    depth: usize,
    /// The innermost of them, until its first paragraph has become its text.
    opened: Option<Kind>,
    lists: Vec<List>,
    spans: Vec<Span>,
    bold: usize,
    italic: usize,
    struck: usize,
    links: Vec<Target>,
    targets: HashSet<String>,
    fence: String,
    rows: Vec<Vec<Vec<Span>>>,
    cells: Vec<Vec<Span>>,
    last_cell_end: usize,
}

enum List {
    Bullets,
    Numbered,
    /// Notion always counts from one, so these numbers are written out.
    From(u64),
}

enum Target {
    Link(Url),
    /// Written out after the link's text.
    Text(String),
}

impl Outline<'_> {
    fn take(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag, range),
            Event::Code(text) | Event::InlineMath(text) | Event::DisplayMath(text) => self.push(&text, true),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) | Event::FootnoteReference(text) => {
                self.push(&text, false);
            }
            Event::SoftBreak | Event::HardBreak => self.push("\n", false),
            Event::TaskListMarker(checked) => self.opened = Some(Kind::ToDo { checked }),
            Event::Rule => {
                self.end_paragraph();
                self.blocks.push((self.depth, Block::new(Kind::Divider, Vec::new())));
            }
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Strong => self.bold += 1,
            Tag::Emphasis => self.italic += 1,
            Tag::Strikethrough => self.struck += 1,
            // An image becomes a link, so that opening the card fetches nothing that an agent chose.
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                let shows_target = matches!(link_type, LinkType::Autolink | LinkType::Email);
                let text = || Target::Text(if shows_target { String::new() } else { dest_url.to_string() });
                self.links.push(rich_text::link(&dest_url).map_or_else(text, Target::Link));
                self.targets.insert(dest_url.into_string());
            }
            Tag::Paragraph => {}
            Tag::CodeBlock(CodeBlockKind::Fenced(fence)) => {
                self.end_paragraph();
                self.fence = fence.into_string();
            }
            Tag::List(first) => {
                self.end_paragraph();
                self.lists.push(first.map_or(List::Bullets, |n| if n == 1 { List::Numbered } else { List::From(n) }));
            }
            Tag::Item => match self.lists.last_mut() {
                Some(List::From(next)) => {
                    let number = format!("{next}. ");
                    *next += 1;
                    self.open(Kind::Paragraph);
                    self.push(&number, false);
                }
                Some(List::Numbered) => self.open(Kind::Numbered),
                _ => self.open(Kind::Bullet),
            },
            Tag::BlockQuote(_) => self.open(Kind::Quote),
            _ => self.end_paragraph(),
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::Strong => self.bold = self.bold.saturating_sub(1),
            TagEnd::Emphasis => self.italic = self.italic.saturating_sub(1),
            TagEnd::Strikethrough => self.struck = self.struck.saturating_sub(1),
            TagEnd::Link | TagEnd::Image => self.end_link(),
            TagEnd::Heading(level) => self.end_text(Kind::Heading(level as u8)),
            TagEnd::CodeBlock => self.end_code(),
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_paragraph();
                self.depth = self.depth.saturating_sub(1);
            }
            TagEnd::TableCell => {
                self.last_cell_end = range.end;
                self.cells.push(std::mem::take(&mut self.spans));
            }
            TagEnd::TableHead | TagEnd::TableRow => self.end_row(range.end),
            TagEnd::Table => self.end_table(range),
            _ => self.end_paragraph(),
        }
    }

    fn push(&mut self, text: &str, code: bool) {
        let style = Style { bold: self.bold > 0, italic: self.italic > 0, strikethrough: self.struck > 0, code };
        let link = match self.links.last() {
            Some(Target::Link(url)) => Some(url),
            _ => None,
        };
        match self.spans.last_mut() {
            Some(last) if last.style == style && last.link.as_ref() == link => last.text.push_str(text),
            _ => self.spans.push(Span { text: text.to_owned(), style, link: link.cloned() }),
        }
    }

    fn open(&mut self, kind: Kind) {
        self.end_paragraph();
        self.depth += 1;
        self.opened = Some(kind);
    }

    fn end_link(&mut self) {
        match self.links.pop() {
            Some(Target::Text(target)) if !target.is_empty() => self.push(&format!(" ({target})"), false),
            // It had no text of its own to carry it.
            Some(Target::Link(url)) if self.spans.last().is_none_or(|last| last.link.as_ref() != Some(&url)) => {
                self.spans.push(Span { text: url.to_string(), style: Style::default(), link: Some(url) });
            }
            _ => {}
        }
    }

    fn end_paragraph(&mut self) {
        match self.opened.take() {
            Some(kind) => self.emit(self.depth.saturating_sub(1), kind),
            None if self.spans.is_empty() => {}
            None => self.end_text(Kind::Paragraph),
        }
    }

    fn end_text(&mut self, kind: Kind) {
        self.emit(self.depth, kind);
    }

    /// Text that is too much for one block continues in another.
    fn emit(&mut self, depth: usize, kind: Kind) {
        if let Some(last) = self.spans.last_mut()
            && last.text.ends_with('\n')
        {
            last.text.pop();
        }
        let texts = rich_text::arrays(std::mem::take(&mut self.spans), MAX_ITEMS, MAX_BLOCK_BYTES);
        self.blocks.extend(texts.into_iter().map(|text| (depth, Block::new(kind.clone(), text))));
    }

    fn end_code(&mut self) {
        let fence = std::mem::take(&mut self.fence);
        let first_word = fence.split([' ', ',']).next().unwrap_or_default();
        let language = language::named(first_word);
        let said = language.is_some() && first_word == fence;
        let caption = rich_text::plain(if said { "" } else { cut_utf16(&fence, MAX_UNITS) });
        self.end_text(Kind::Code { language: language.unwrap_or(language::PLAIN), caption });
    }

    /// A renderer drops cells beyond the header's width. They go into the last cell.
    fn end_row(&mut self, end: usize) {
        let beyond = self.source.get(self.last_cell_end..end).unwrap_or_default();
        let beyond = beyond.trim_matches(|c: char| c == '|' || c.is_whitespace());
        if !beyond.is_empty()
            && let Some(last) = self.cells.last_mut()
        {
            last.push(Span::plain(format!(" | {beyond}")));
        }
        self.rows.push(self.cells.drain(..).map(rich_text::cut).collect());
    }

    /// A long table becomes several, each with the header. One whose rows Notion cannot hold stays Markdown.
    fn end_table(&mut self, range: Range<usize>) {
        let rows = std::mem::take(&mut self.rows);
        let width = rows.first().map_or(0, Vec::len);
        let fits = |row: &Vec<Vec<Span>>| {
            row.len() == width
                && row.iter().all(|cell| cell.len() <= MAX_ITEMS)
                && rich_text::size(row) <= MAX_BLOCK_BYTES
        };
        if width > MAX_ITEMS || !rows.iter().all(fits) {
            self.push(self.source.get(range).unwrap_or_default(), false);
            return self.end_text(Kind::Code { language: "markdown", caption: Vec::new() });
        }
        let mut rows = rows.into_iter().map(|cells| Block::new(Kind::Row(cells), Vec::new()));
        let header = rows.next();
        let limit = Weight { items: MAX_ITEMS - 1, bytes: REQUEST.bytes - 2 * MAX_BLOCK_BYTES, ..REQUEST };
        for rows in rich_text::group(rows.collect(), limit, Block::weight) {
            let children = header.iter().cloned().chain(rows).collect();
            self.blocks.push((self.depth, Block { kind: Kind::Table { width }, text: Vec::new(), children }));
        }
    }
}
