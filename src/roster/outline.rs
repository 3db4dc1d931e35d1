//! Reads Markdown as headings with `Key: value` fields under them. It works on lines, to keep values as typed.

use std::ops::Range;
use std::path::Path;

use kanbridge_connectors::markdown::syntax::{self, closes_fence, fence};
use kanbridge_connectors::{fold_name, split_parenthesis};
use kanbridge_core::model::problem::{Location, Problem};

const MAX_KEY_LENGTH: usize = 60;
/// A line belongs to the one above when it is indented this much further.
const NESTED: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
    /// True inside a code fence, where nothing is a heading, an item or a field.
    pub fenced: bool,
}

/// A heading, and the lines up to the next heading of any level.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub level: usize,
    pub title: &'a str,
    pub heading: Line<'a>,
    pub lines: Vec<Line<'a>>,
}

/// `- **Key**: value` in any of its spellings, with the lines that continue it.
#[derive(Debug)]
pub struct Field<'a> {
    pub key: &'a str,
    pub line: Line<'a>,
    pub bold: bool,
    /// What follows the colon.
    pub first: &'a str,
    pub more: Vec<Line<'a>>,
}

/// Splits off front matter: its lines, and the text after it.
pub fn front_matter(text: &str) -> Option<(Vec<Line<'_>>, &str)> {
    let mut lines = numbered(text).skip_while(|line| line.is_blank());
    let is_delimiter = |line: &Line<'_>| line.text.trim_end() == "---";
    lines.next().filter(is_delimiter)?;
    let end = lines.clone().find(is_delimiter)?.number;
    let head: Vec<Line<'_>> = lines.take_while(|line| line.number < end).collect();
    // An agent between two horizontal rules is not front matter, which starts with a plain `key: value`.
    let first_line = head.iter().find(|line| !line.is_blank() && !line.text.starts_with("# "))?;
    if first_line.field()?.bold {
        return None;
    }
    Some((head, text.splitn(end + 1, '\n').nth(end).unwrap_or_default()))
}

/// The sections of `text`, the content of `file`, without front matter and HTML comments.
pub fn sections<'a>(file: &Path, text: &'a str) -> Result<Vec<Section<'a>>, Problem> {
    let mut sections: Vec<Section<'a>> = Vec::new();
    let mut lines = visible_lines(file, text)?.into_iter().peekable();
    let mut in_list = false;
    let mut after_blank = true;
    while let Some(line) = lines.next() {
        let indent_limit = if in_list { NESTED } else { 4 };
        let mut heading = if line.indent() < indent_limit { line.heading() } else { None };
        if heading.is_none()
            && after_blank
            && line.is_plain_text()
            && let Some(underline) = lines.next_if(|next| next.is_made_of('=') || next.is_made_of('-'))
        {
            let level = if underline.is_made_of('=') { 1 } else { 2 };
            heading = Some((level, line.text.trim()));
        }
        after_blank = line.is_blank() || heading.is_some();
        if !line.is_blank() && line.indent() < NESTED {
            in_list = line.item().is_some();
        }
        match (heading, sections.last_mut()) {
            (Some((level, title)), _) => sections.push(Section { level, title, heading: line, lines: Vec::new() }),
            (None, Some(section)) => section.lines.push(line),
            (None, None) => {}
        }
    }
    Ok(sections)
}

/// The fields whose key `is_key` accepts, and the lines that belong to none of them.
pub fn fields<'a>(lines: &[Line<'a>], is_key: impl Fn(&str) -> bool) -> (Vec<Field<'a>>, Vec<Line<'a>>) {
    let mut fields = Vec::new();
    let mut others = Vec::new();
    let mut open: Option<Field<'a>> = None;
    for line in lines {
        let next = line.field().filter(|field| is_key(field.key));
        match &mut open {
            Some(field) if field.is_continued_by(line, next.as_ref()) => field.more.push(*line),
            _ => {
                if next.is_none() {
                    others.push(*line);
                }
                fields.extend(open);
                open = next;
            }
        }
    }
    fields.extend(open);
    (fields, others)
}

/// Joins the lines, and removes the indentation that they share.
pub fn join(lines: &[Line<'_>]) -> String {
    let margin = |line: &Line<'_>| line.text.chars().take_while(|c| c.is_whitespace()).count();
    let shared = lines.iter().filter(|line| !line.is_blank()).map(margin).min().unwrap_or_default();
    let unindented = lines.iter().map(|line| line.text.chars().skip(shared).collect::<String>());
    unindented.collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

fn numbered(text: &str) -> impl Iterator<Item = Line<'_>> + Clone {
    text.lines().zip(1..).map(|(text, number)| Line { number, text, fenced: false })
}

fn visible_lines<'a>(file: &Path, text: &'a str) -> Result<Vec<Line<'a>>, Problem> {
    let problem =
        |line: Line<'_>, message| Location { file: file.to_owned(), line: Some(line.number) }.problem(message);
    let skipped = front_matter(text).and_then(|(head, _)| Some(head.last()?.number + 1)).unwrap_or_default();
    let mut visible = Vec::new();
    let mut lines = numbered(text).skip(skipped);
    while let Some(line) = lines.next() {
        if line.text.starts_with("<<<<<<< ") {
            return Err(problem(line, "this is a git conflict marker; finish the merge"));
        } else if line.text.trim_start().starts_with("<!--") {
            let is_closed = std::iter::once(line).chain(&mut lines).any(|line| line.text.contains("-->"));
            if !is_closed {
                return Err(problem(line, "this comment hides the rest of the file; close it with `-->`"));
            }
        } else if let Some(opening) = fence(line.field().map_or(line.text, |field| field.first)) {
            visible.push(Line { fenced: fence(line.text).is_some(), ..line });
            loop {
                let Some(inside) = lines.next() else {
                    return Err(problem(line, "this code fence hides the rest of the file; close it"));
                };
                visible.push(Line { fenced: true, ..inside });
                if closes_fence(inside.text, opening) {
                    break;
                }
            }
        } else {
            visible.push(line);
        }
    }
    Ok(visible)
}

impl<'a> Line<'a> {
    pub fn is_blank(&self) -> bool {
        syntax::is_blank(self.text)
    }

    pub fn indent(&self) -> usize {
        syntax::indent(self.text)
    }

    /// The text of a list item, without its marker.
    pub fn item(&self) -> Option<&'a str> {
        let text = self.text.trim_start();
        let rest = text.strip_prefix(['-', '*', '+', '•', '－']).or_else(|| after_number(text))?;
        let spaced = rest.starts_with(char::is_whitespace) || (rest.starts_with("**") && !text.starts_with('*'));
        if spaced && !self.fenced && !self.is_rule() { Some(rest.trim()) } else { None }
    }

    /// The line as a field, whatever its key.
    pub fn field(&self) -> Option<Field<'a>> {
        let text = self.item().unwrap_or(self.text).trim();
        let mark = ["**", "__"].into_iter().find(|mark| text.starts_with(mark));
        let (key, value) = match (text.split_once([':', '：']), mark) {
            // The colon is inside the emphasis.
            (Some((key, value)), Some(mark)) if key.matches(mark).count() == 1 => {
                (key, value.strip_prefix(mark).or_else(|| value.strip_suffix(mark))?)
            }
            (Some(parts), _) => parts,
            (None, Some(mark)) => (text.strip_suffix(mark)?, ""),
            (None, None) => return None,
        };
        let key = key.trim_matches(|c: char| c.is_whitespace() || matches!(c, '*' | '_' | '`'));
        let is_field = !self.fenced && (1..=MAX_KEY_LENGTH).contains(&key.len()) && !key.starts_with(['#', '>', '|']);
        if !is_field {
            return None;
        }
        Some(Field { key, line: *self, bold: mark.is_some(), first: value.trim(), more: Vec::new() })
    }

    pub fn is_rule(&self) -> bool {
        !self.fenced && syntax::is_rule(self.text)
    }

    fn is_plain_text(&self) -> bool {
        let is_markup = self.fenced || self.is_rule() || self.item().is_some() || self.field().is_some();
        !is_markup && !self.is_blank() && self.indent() == 0
    }

    fn is_made_of(&self, mark: char) -> bool {
        !self.fenced && self.text.matches(mark).count() >= 3 && self.text.chars().all(|c| c == mark || c == ' ')
    }

    fn heading(&self) -> Option<(usize, &'a str)> {
        if self.fenced {
            return None;
        }
        let (level, start) = syntax::heading(self.text)?;
        let title = self.text[start..].trim();
        let unclosed = title.trim_end_matches('#').strip_suffix(' ').unwrap_or(title);
        Some((level, unclosed.trim()))
    }
}

/// What follows `1.`, `2)` or `3、`.
fn after_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    if rest.len() == text.len() {
        return None;
    }
    rest.strip_prefix(['.', ')', '、', '．', '）'])
}

impl<'a> Section<'a> {
    /// The id and the display name in a heading such as `2. Draft writer (Writer)`.
    pub fn id_and_name(&self) -> (&'a str, &'a str) {
        let plain =
            |text: &'a str| text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '*' | '`' | ':' | '：'));
        let title = plain(self.title);
        let is_number = |word: &str| word.contains('.') && word.chars().all(|c| c.is_ascii_digit() || c == '.');
        let unnumbered = title.split_once(' ').filter(|(word, _)| is_number(word)).map(|(_, rest)| rest);
        let unnumbered = unnumbered.or_else(|| after_number(title).filter(|rest| !rest.starts_with(char::is_numeric)));
        let title = plain(unnumbered.unwrap_or(title));
        match split_parenthesis(title).filter(|(_, id)| !id.is_empty()) {
            Some((name, id)) => (plain(id), plain(name)),
            None => {
                // An emoji before the name is decoration.
                let id = plain(title.trim_start_matches(|c: char| !c.is_alphanumeric()));
                (if id.is_empty() { title } else { id }, title)
            }
        }
    }

    /// The section as a field of the one above it, as in `### System prompt`.
    pub fn into_field(self) -> Field<'a> {
        Field { key: self.id_and_name().1, line: self.heading, bold: true, first: "", more: self.lines }
    }
}

impl Field<'_> {
    /// Whether the key is one of `names`, whatever its case, spacing or note in parentheses.
    pub fn is_called(key: &str, names: &[&str]) -> bool {
        let key = fold_name(split_parenthesis(key).map_or(key, |(key, _)| key));
        names.iter().any(|name| name.bytes().filter(|b| *b != b' ').map(|b| b.to_ascii_lowercase()).eq(key.bytes()))
    }

    /// Its line up to the value, such as `- **Model**:`.
    pub fn label(&self) -> &str {
        let line = self.line.text.trim_end();
        line.strip_suffix(self.first).unwrap_or(line).trim_end()
    }

    /// Its lines, counted from 0, without the blank ones and rules that follow it.
    pub fn range(&self) -> Range<usize> {
        let last = self.more.iter().rfind(|line| !line.is_blank() && !line.is_rule()).unwrap_or(&self.line);
        self.line.number - 1..last.number
    }

    /// The whole value as typed, without a code fence or quotation marker around all of it.
    pub fn text(&self) -> String {
        let end = self.more.iter().rposition(|line| !line.is_blank() && !line.is_rule()).map_or(0, |last| last + 1);
        let whole = format!("{}\n{}", self.first, join(&self.more[..end]));
        let lines: Vec<Line<'_>> = numbered(whole.trim()).collect();
        if let [first, inside @ .., last] = &lines[..]
            && let Some(opening) = fence(first.text)
            && closes_fence(last.text, opening)
            && !inside.iter().any(|line| closes_fence(line.text, opening))
        {
            return join(inside).trim().to_owned();
        }
        let unquoted = lines.iter().map(|line| Some(Line { text: line.text.strip_prefix('>')?, ..*line }));
        join(&unquoted.collect::<Option<Vec<_>>>().unwrap_or(lines)).trim().to_owned()
    }

    /// A value that is one name, without backticks, quotes or a note after it.
    pub fn name(&self) -> String {
        let text = self.text();
        let line = numbered(&text).next().map_or("", |line| line.item().unwrap_or(line.text));
        bare(line).to_owned()
    }

    /// A value that is one name, or a list of choices of which the first counts.
    pub fn first_choice(&self) -> String {
        let text = self.text();
        let list = text.strip_prefix('[').map(str::trim_start);
        let line = numbered(list.unwrap_or(&text)).next().map_or("", |line| line.item().unwrap_or(line.text));
        let first = bare(split_list(line).first().unwrap_or(&line));
        // The list's own bracket, unlike the one in `sonnet[1m]`.
        let first = if first.contains('[') { first } else { first.trim_end_matches(']') };
        first.trim().to_owned()
    }

    /// A value that lists names, with commas or as items.
    pub fn names(&self) -> Vec<String> {
        let text = self.text();
        let text = text.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(&text);
        let mut names = Vec::new();
        let mut after_blank = false;
        for line in numbered(text) {
            after_blank |= line.is_blank();
            let list = match line.item() {
                Some(item) => item,
                // A paragraph after the list is a remark.
                None if after_blank => continue,
                None => line.text,
            };
            names.extend(split_list(list).into_iter().map(bare).filter(|name| !name.is_empty()).map(str::to_owned));
        }
        names
    }

    fn is_continued_by(&self, line: &Line<'_>, as_field: Option<&Field<'_>>) -> bool {
        let in_item = self.line.item().is_some();
        if line.is_blank() || line.indent() >= self.line.indent() + NESTED {
            return true;
        }
        if let Some(next) = as_field {
            // Among bold keys, a plain `Output: JSON only` is part of the text.
            return self.bold && !next.bold && !(in_item && line.item().is_some());
        }
        if line.is_rule() || (in_item && line.item().is_some()) {
            return false;
        }
        let after_blank = self.more.last().is_some_and(|last| last.is_blank() && !last.fenced);
        !in_item || !after_blank || self.first.is_empty()
    }
}

/// Splits at the commas that are outside backticks and parentheses, and stops where an explanation begins.
fn split_list(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0_usize;
    let mut in_code = false;
    for (index, c) in text.char_indices() {
        match c {
            '`' => {
                in_code = !in_code;
                if in_code && depth == 0 {
                    let before = &text[start..index];
                    if before.contains('`') {
                        parts.push(before);
                    }
                    start = index;
                }
            }
            _ if in_code => {}
            '(' | '（' => depth += 1,
            ')' | '）' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            ',' | '，' | '、' | ';' | '；' => {
                parts.push(&text[start..index]);
                start = index + c.len_utf8();
            }
            _ if [": ", "：", " - ", " – ", " — ", "<!--"].iter().any(|mark| text[index..].starts_with(mark)) => {
                parts.push(&text[start..index]);
                return parts;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// Removes the quotes and the note around a name. `Bash(git diff)` is a name, while `search (for facts)` has a note.
fn bare(text: &str) -> &str {
    let text = text.trim();
    let marks = [("`", "`"), ("\"", "\""), ("'", "'"), ("“", "”"), ("**", "**")];
    let enclosed = marks.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close));
    if let Some((name, _)) = enclosed {
        return name.trim();
    }
    let note_start = [" (", "（", "<!--", " #"].into_iter().filter_map(|mark| text.find(mark)).min();
    text[..note_start.unwrap_or(text.len())].trim().trim_end_matches('。')
}
