//! ADF to Markdown for a prompt. Text is not escaped: a model reads `a_b` better than `a\_b`.
//!
//! The recursion is bounded by the JSON parser's own limit on nesting.

use jiff::Timestamp;

use super::{Attrs, Kind, Mark, Node, Style};

pub(in crate::jira) fn to_markdown(doc: &Node) -> String {
    blocks(&doc.content, "\n\n")
}

fn is_inline(node: &Node) -> bool {
    use Kind::*;
    matches!(node.kind, Text | HardBreak | Mention | Emoji | Status | Date | InlineCard | Media | MediaInline)
}

fn blocks(nodes: &[Node], between: &str) -> String {
    let runs = nodes.chunk_by(|a, b| is_inline(a) && is_inline(b));
    let texts = runs.map(|run| match run {
        [node] if !is_inline(node) => block(node),
        _ => inline(run),
    });
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(between)
}

fn attr<'a>(attrs: &'a Option<Box<Attrs>>, pick: impl Fn(&'a Attrs) -> &'a Option<String>) -> Option<&'a str> {
    pick(attrs.as_deref()?).as_deref().filter(|text| !text.is_empty())
}

fn block(node: &Node) -> String {
    let attrs = node.attrs.as_deref();
    match node.kind {
        Kind::Paragraph => inline(&node.content),
        Kind::Heading => {
            let level = attrs.and_then(|attrs| attrs.level).unwrap_or(1).clamp(1, 6);
            format!("{} {}", "#".repeat(level.into()), inline(&node.content))
        }
        Kind::Blockquote | Kind::Panel => indented(&blocks(&node.content, "\n\n"), "> ", "> "),
        Kind::CodeBlock => {
            let code: String = node.content.iter().map(|node| node.text.as_str()).collect();
            let fence = fence(&code, 3);
            format!("{fence}{}\n{code}\n{fence}", attr(&node.attrs, |attrs| &attrs.language).unwrap_or_default())
        }
        Kind::Rule => "---".to_owned(),
        Kind::BulletList => list(node, |_, _| "- ".to_owned()),
        Kind::OrderedList => {
            let first = attrs.and_then(|attrs| attrs.order).unwrap_or(1);
            list(node, |index, _| format!("{}. ", first.saturating_add(index)))
        }
        Kind::TaskList => list(node, |_, item| match attr(&item.attrs, |attrs| &attrs.state) {
            _ if item.kind == Kind::TaskList => "  ".to_owned(),
            Some("DONE") => "- [x] ".to_owned(),
            _ => "- [ ] ".to_owned(),
        }),
        Kind::ListItem => {
            let paragraphs = node.content.iter().filter(|node| node.kind == Kind::Paragraph).count();
            blocks(&node.content, if paragraphs > 1 { "\n\n" } else { "\n" })
        }
        Kind::Table => table(node),
        _ => {
            let parts = [label(node), blocks(&node.content, "\n\n")];
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
        }
    }
}

fn list(list: &Node, marker: impl Fn(u64, &Node) -> String) -> String {
    let items = (0..).zip(&list.content).map(|(index, item)| {
        let marker = marker(index, item);
        indented(&block(item), &marker, &" ".repeat(marker.len()))
    });
    items.collect::<Vec<_>>().join("\n")
}

fn indented(text: &str, first: &str, rest: &str) -> String {
    let lines = text.split('\n').enumerate().map(|(index, line)| {
        let prefix = if index == 0 { first } else { rest };
        format!("{}{line}", if line.is_empty() { prefix.trim_end() } else { prefix })
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn table(table: &Node) -> String {
    let mut lines = Vec::new();
    for row in &table.content {
        let cell = |cell: &Node| blocks(&cell.content, "\n").replace('|', "\\|").replace('\n', "<br>");
        lines.push(format!("| {} |", row.content.iter().map(cell).collect::<Vec<_>>().join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", " --- |".repeat(row.content.len())));
        }
    }
    lines.join("\n")
}

/// Backticks that the code cannot close.
fn fence(code: &str, least: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// The text that a node keeps in its attributes.
fn label(node: &Node) -> String {
    let date = attr(&node.attrs, |attrs| &attrs.timestamp).and_then(|millis| millis.parse().ok());
    if let Some(date) = date.and_then(|millis| Timestamp::from_millisecond(millis).ok()) {
        return date.strftime("%Y-%m-%d").to_string();
    }
    let text = attr(&node.attrs, |attrs| &attrs.text)
        .or(attr(&node.attrs, |attrs| &attrs.short_name))
        .or(attr(&node.attrs, |attrs| &attrs.alt))
        .or(attr(&node.attrs, |attrs| &attrs.url))
        .or(attr(&node.attrs, |attrs| &attrs.title));
    match node.kind {
        Kind::Media | Kind::MediaInline => format!("[attachment: {}]", text.unwrap_or("unnamed")),
        Kind::Other if text.is_none() && node.content.is_empty() => {
            let what = attr(&node.attrs, |attrs| &attrs.extension_key).unwrap_or("an element");
            format!("({what}, which kanbridge cannot read)")
        }
        Kind::Mention => text.unwrap_or("@someone").to_owned(),
        _ => text.unwrap_or_default().to_owned(),
    }
}

fn inline(nodes: &[Node]) -> String {
    styled(nodes, &[Style::Link, Style::Strong, Style::Em, Style::Strike, Style::Code])
}

/// Wraps each run of nodes that share the first style, so that `**a *b* c**` stays one span.
fn styled(nodes: &[Node], styles: &[Style]) -> String {
    let Some((&style, inner)) = styles.split_first() else { return nodes.iter().map(bare).collect() };
    fn mark(node: &Node, style: Style) -> Option<&Mark> {
        // An address that links to itself reads as the bare text that it was made from.
        let is_bare = |mark: &Mark| {
            attr(&mark.attrs, |attrs| &attrs.href) == Some(&node.text) && attr(&mark.attrs, |it| &it.title).is_none()
        };
        node.marks.iter().find(|mark| mark.style == style && !is_bare(mark))
    }
    let runs = nodes.chunk_by(|a, b| mark(a, style) == mark(b, style));
    runs.map(|run| match run.first().and_then(|node| mark(node, style)) {
        Some(mark) => wrapped(&styled(run, inner), mark),
        None => styled(run, inner),
    })
    .collect()
}

fn bare(node: &Node) -> String {
    match node.kind {
        Kind::Text => node.text.clone(),
        Kind::HardBreak => "\n".to_owned(),
        _ => label(node) + &inline(&node.content),
    }
}

fn wrapped(text: &str, mark: &Mark) -> String {
    let around = |delimiter: &str| {
        // Markdown takes no space just inside a delimiter.
        let core = text.trim();
        if core.is_empty() { text.to_owned() } else { text.replacen(core, &format!("{delimiter}{core}{delimiter}"), 1) }
    };
    match mark.style {
        Style::Link => match (attr(&mark.attrs, |attrs| &attrs.href), attr(&mark.attrs, |attrs| &attrs.title)) {
            (Some(href), Some(title)) => format!("[{text}]({href} \"{title}\")"),
            (Some(href), None) if href != text => format!("[{text}]({href})"),
            _ => text.to_owned(),
        },
        Style::Strong => around("**"),
        Style::Em => around("*"),
        Style::Strike => around("~~"),
        Style::Code => {
            let (fence, pad) = (fence(text, 1), if text.starts_with('`') || text.ends_with('`') { " " } else { "" });
            format!("{fence}{pad}{text}{pad}{fence}")
        }
        Style::Other => text.to_owned(),
    }
}
