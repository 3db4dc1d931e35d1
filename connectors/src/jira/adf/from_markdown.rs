//! Markdown to ADF. What ADF cannot nest is flattened, never dropped.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};

use super::{Attrs, Kind, Mark, Node, Style};
use crate::markup::Markup;

/// Eight levels of list. Deeper blocks join the one around them.
const MAX_DEPTH: usize = 17;

pub(in crate::jira) fn from_markdown(markdown: &str) -> Node {
    let markup = Markup::new(markdown);
    let mut builder = Builder { source: markup.source(), ..Builder::default() };
    for (event, range) in markup.events() {
        builder.keep_definitions(&event, &range);
        builder.event(event, range);
    }
    builder.skip_to(markup.source().len());
    builder.end_paragraph();
    let definitions = std::mem::take(&mut builder.definitions);
    builder.blocks.extend(definitions);
    Node::doc(builder.blocks)
}

#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    /// The finished blocks of the document.
    blocks: Vec<Node>,
    /// The blocks being filled, outermost first.
    open: Vec<Node>,
    /// For each unfinished Markdown block, whether it has a node in `open`.
    opened: Vec<bool>,
    /// The text of the paragraph or heading being filled.
    inline: Vec<Node>,
    /// How many spans of each style are open.
    strong: usize,
    em: usize,
    strike: usize,
    links: Vec<Link>,
    texts: usize,
    tasks: usize,
    cell_end: usize,
    /// How much of the source the events have accounted for.
    seen: usize,
    definitions: Vec<Node>,
}

struct Link {
    href: String,
    title: String,
    /// Only the outermost link is kept, and only if its address is safe to click.
    live: bool,
    texts_before: usize,
}

impl Builder<'_> {
    fn event(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Code(text) => self.write(&text, true),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, false),
            // A line break in an answer is shown as a line break, as in any comment box.
            Event::SoftBreak | Event::HardBreak => self.write("\n", false),
            Event::Rule => {
                self.end_paragraph();
                self.add(if self.open.is_empty() { Node::new(Kind::Rule, Vec::new()) } else { Node::lines("---") });
            }
            Event::TaskListMarker(done) => self.write(if done { "[x] " } else { "[ ] " }, false),
            // These need options that are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let top = self.open.is_empty();
        let parent = self.open.last().map(|node| node.kind);
        let node = |kind| Node::new(kind, Vec::new());
        match tag {
            Tag::Strong => self.strong += 1,
            Tag::Emphasis => self.em += 1,
            Tag::Strikethrough => self.strike += 1,
            Tag::Link { link_type, dest_url, title, .. } | Tag::Image { link_type, dest_url, title, .. } => {
                let href =
                    if link_type == LinkType::Email { format!("mailto:{dest_url}") } else { dest_url.to_string() };
                let safe = url::Url::parse(&href).is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
                let live = safe && self.links.is_empty();
                self.links.push(Link { href, title: title.to_string(), live, texts_before: self.texts });
            }
            Tag::Heading { level, .. } => {
                self.enter(
                    top.then(|| node(Kind::Heading).with(Attrs { level: Some(level as u8), ..Attrs::default() })),
                );
                self.strong += usize::from(!top);
            }
            Tag::BlockQuote(_) => self.enter(top.then(|| node(Kind::Blockquote))),
            Tag::CodeBlock(kind) => self.start_code(kind),
            Tag::List(first) => {
                let list = match first {
                    Some(_) => node(Kind::OrderedList).with(Attrs { order: first, ..Attrs::default() }),
                    None => node(Kind::BulletList),
                };
                self.enter((self.open.len() + 2 <= MAX_DEPTH).then_some(list));
            }
            Tag::Item => {
                let in_list = matches!(parent, Some(Kind::BulletList | Kind::OrderedList));
                self.enter(in_list.then(|| node(Kind::ListItem)));
            }
            Tag::Table(_) => self.enter(top.then(|| node(Kind::Table))),
            Tag::TableHead | Tag::TableRow => {
                self.cell_end = range.start;
                self.enter((parent == Some(Kind::Table)).then(|| node(Kind::TableRow)));
            }
            Tag::TableCell if parent == Some(Kind::TableRow) => {
                let first_row = self.open.first().is_some_and(|table| table.content.is_empty());
                self.enter(Some(node(if first_row { Kind::TableHeader } else { Kind::TableCell })));
            }
            Tag::TableCell => self.write(if self.inline.is_empty() { "| " } else { " " }, false),
            _ => self.enter(None),
        }
    }

    fn start_code(&mut self, kind: CodeBlockKind<'_>) {
        let mut block = Node::new(Kind::CodeBlock, Vec::new());
        if let CodeBlockKind::Fenced(info) = kind {
            let (language, rest) = info.split_once(char::is_whitespace).unwrap_or((&info, ""));
            self.end_paragraph();
            self.write(rest.trim(), false);
            if !language.is_empty() {
                block = block.with(Attrs { language: Some(language.to_owned()), ..Attrs::default() });
            }
        }
        self.enter(Some(block));
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        let parent = self.open.last().map(|node| node.kind);
        match tag {
            TagEnd::Strong => self.strong -= 1,
            TagEnd::Emphasis => self.em -= 1,
            TagEnd::Strikethrough => self.strike -= 1,
            TagEnd::Link | TagEnd::Image => self.end_link(),
            TagEnd::Heading(_) => {
                self.strong -= usize::from(parent != Some(Kind::Heading));
                self.leave();
            }
            TagEnd::TableCell => {
                self.cell_end = self.cell_end.max(range.end);
                match parent {
                    Some(Kind::TableHeader | Kind::TableCell) => self.leave(),
                    _ => self.write(" |", false),
                }
            }
            TagEnd::TableRow => {
                self.keep_extra_cells(range.end);
                self.leave();
            }
            _ => self.leave(),
        }
    }

    fn end_link(&mut self) {
        if let Some(link) = self.links.last().filter(|link| link.live && link.texts_before == self.texts) {
            self.write(&link.href.clone(), false);
        }
        if let Some(link) = self.links.pop().filter(|link| !link.live) {
            let target = format!("{} {}", link.href, link.title);
            if !target.trim().is_empty() {
                self.write(&format!(" ({})", target.trim()), false);
            }
        }
    }

    /// The parser drops the cells of a row that is wider than the table's head.
    fn keep_extra_cells(&mut self, row_end: usize) {
        let extra = self.source.get(self.cell_end..row_end).unwrap_or_default();
        let extra = extra.trim_matches(|c: char| c == '|' || c.is_whitespace());
        if extra.is_empty() {
            return;
        }
        match self.open.last_mut().filter(|row| row.kind == Kind::TableRow).and_then(|row| row.content.last_mut()) {
            Some(cell) => cell.content.push(Node::lines(extra)),
            None => self.write(&format!(" {extra}"), false),
        }
    }

    /// The parser gives no event for `[1]: https://…`, which is how answers often list their sources.
    fn keep_definitions(&mut self, event: &Event<'_>, range: &Range<usize>) {
        match event {
            Event::Start(Tag::List(_) | Tag::Item | Tag::BlockQuote(_)) => self.skip_to(range.start),
            Event::End(TagEnd::List(_) | TagEnd::Item | TagEnd::BlockQuote(_)) => {}
            _ => {
                self.skip_to(range.start);
                self.seen = self.seen.max(range.end);
            }
        }
    }

    fn skip_to(&mut self, offset: usize) {
        let skipped = self.source.get(self.seen..offset).unwrap_or_default();
        if let Some(definitions) = skipped.find('[').and_then(|start| skipped.get(start..)) {
            self.definitions.push(Node::lines(definitions.trim_end()));
        }
        self.seen = self.seen.max(offset);
    }

    fn write(&mut self, text: &str, code: bool) {
        if let Some(block) = self.open.last_mut().filter(|node| node.kind == Kind::CodeBlock) {
            return append(&mut block.content, text, Vec::new());
        }
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.inline.push(Node::new(Kind::HardBreak, Vec::new()));
            }
            self.texts += usize::from(!line.is_empty());
            let marks = self.marks(code);
            append(&mut self.inline, line, marks);
        }
    }

    fn marks(&self, code: bool) -> Vec<Mark> {
        let link = self.links.first().filter(|link| link.live).map(|link| {
            let title = Some(link.title.clone()).filter(|title| !title.is_empty());
            let attrs = Attrs { href: Some(link.href.clone()), title, ..Attrs::default() };
            Mark { style: Style::Link, attrs: Some(Box::new(attrs)) }
        });
        // ADF allows no mark on code except a link.
        let styles = [(Style::Strong, self.strong), (Style::Em, self.em), (Style::Strike, self.strike)];
        let styles = styles.into_iter().filter(|&(_, open)| open > 0 && !code).map(|(style, _)| style);
        let styles = styles.chain(code.then_some(Style::Code));
        link.into_iter().chain(styles.map(|style| Mark { style, attrs: None })).collect()
    }

    fn enter(&mut self, node: Option<Node>) {
        self.end_paragraph();
        self.opened.push(node.is_some());
        self.open.extend(node);
    }

    fn leave(&mut self) {
        self.end_paragraph();
        if self.opened.pop() != Some(true) {
            return;
        }
        let Some(mut node) = self.open.pop() else { return };
        match node.kind {
            Kind::CodeBlock => {
                node.content.retain_mut(|code| {
                    code.text.truncate(code.text.strip_suffix('\n').unwrap_or(&code.text).len());
                    !code.text.is_empty()
                });
            }
            Kind::BulletList if self.open.is_empty() => node = self.tasks_of(&node).unwrap_or(node),
            Kind::ListItem | Kind::Blockquote | Kind::TableHeader | Kind::TableCell if node.content.is_empty() => {
                node.content.push(Node::lines(""));
            }
            _ => {}
        }
        self.add(node);
    }

    fn end_paragraph(&mut self) {
        while self.inline.pop_if(|node| node.kind == Kind::HardBreak).is_some() {}
        let inline = std::mem::take(&mut self.inline);
        match self.open.last_mut() {
            Some(heading) if heading.kind == Kind::Heading => heading.content.extend(inline),
            _ if inline.is_empty() => {}
            _ => self.add(Node::new(Kind::Paragraph, inline)),
        }
    }

    fn add(&mut self, block: Node) {
        self.open.last_mut().map_or(&mut self.blocks, |parent| &mut parent.content).push(block);
    }

    /// The list as a task list, if each item is one paragraph behind a check box.
    fn tasks_of(&mut self, list: &Node) -> Option<Node> {
        let mut identified = |node: Node, state: Option<&str>| {
            self.tasks += 1;
            let local_id = Some(format!("task-{}", self.tasks));
            node.with(Attrs { local_id, state: state.map(str::to_owned), ..Attrs::default() })
        };
        let mut tasks = Vec::new();
        for item in &list.content {
            let [paragraph @ Node { kind: Kind::Paragraph, .. }] = &item.content[..] else { return None };
            let (first, rest) = paragraph.content.split_first().filter(|(first, _)| first.marks.is_empty())?;
            let boxes = [("[ ] ", "TODO"), ("[x] ", "DONE")];
            let (text, state) = boxes.iter().find_map(|(tick, state)| Some((first.text.strip_prefix(tick)?, state)))?;
            let mut content = Vec::new();
            append(&mut content, text, Vec::new());
            content.extend_from_slice(rest);
            tasks.push(identified(Node::new(Kind::TaskItem, content), Some(state)));
        }
        Some(identified(Node::new(Kind::TaskList, tasks), None))
    }
}

fn append(content: &mut Vec<Node>, text: &str, marks: Vec<Mark>) {
    match content.last_mut() {
        _ if text.is_empty() => {}
        Some(last) if last.kind == Kind::Text && last.marks == marks => last.text.push_str(text),
        _ => content.push(Node::text(text, marks)),
    }
}
