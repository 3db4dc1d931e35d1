//! What a person sees on opening a card.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::Value;

use super::issues::MARK;
use super::project::STATUS;
use super::state::{BRIDGE, State, text};
use crate::kit::Seen;

/// True for a comment that holds a file, or a part of one.
pub fn is_file(comment: &Value) -> bool {
    text(&comment["body"]).starts_with("<!-- kanbridge file ")
}

impl State {
    pub(super) fn look(&self, card: &str) -> Option<Seen> {
        let item = self.get(card).filter(|item| item["isArchived"] == false)?;
        let issue = self.linked(item, "content");
        let names = |field, key| self.listed(issue, field).into_iter().map(move |node| text(&node[key]).to_owned());
        let (marks, assignees): (Vec<_>, _) =
            names("assignees", "login").chain(names("labels", "name")).partition(|it| it == MARK);

        let is_ours = |node: &&Value| self.linked(node, "author")["login"] == BRIDGE;
        let ours: Vec<_> = self.listed(issue, "comments").into_iter().filter(is_ours).collect();
        let mut prose: String = ours
            .iter()
            .copied()
            .chain([issue].into_iter().filter(is_ours))
            .map(|it| prose(text(&it["body"])))
            .collect();
        prose.extend(is_ours(&issue).then(|| text(&issue["title"])));
        let logins = self.all("User").map(|user| text(&user["login"]).to_owned());

        let shown = |value: &Value| {
            let written = ["text", "date", "number"].iter().find_map(|key| value.get(key)).cloned();
            let written = written.unwrap_or_else(|| self.option_name(value));
            (
                text(&self.linked(value, "field")["name"]).to_owned(),
                written.as_str().map_or(written.to_string(), Into::into),
            )
        };
        let mut fields: BTreeMap<_, _> = self.listed(item, "fieldValues").into_iter().map(shown).collect();
        Some(Seen {
            title: text(&issue["title"]).into(),
            column: fields.remove(STATUS).unwrap_or_default(),
            assignees,
            body: text(&issue["body"]).into(),
            our_comments: ours.iter().filter(|it| !is_file(it)).map(|comment| text(&comment["body"]).into()).collect(),
            our_files: files(ours.iter().filter(|it| is_file(it)).map(|comment| text(&comment["body"]))),
            fields,
            working: !marks.is_empty(),
            mentioned: logins.filter(|login| prose.contains(&format!("@{login}"))).collect(),
            parent: self
                .listed(self.linked(issue, "parent"), "projectItems")
                .first()
                .map(|item| text(&item["id"]).into()),
        })
    }
}

/// What a person gets by copying the code blocks of each file's comments, one after the other.
fn files<'a>(comments: impl Iterator<Item = &'a str>) -> Vec<(String, Vec<u8>)> {
    let mut files: Vec<(String, bool, String)> = Vec::new();
    for comment in comments {
        let Some((name, remark)) = comment.split_once("<code>").and_then(|(_, rest)| rest.split_once("</code>")) else {
            continue;
        };
        let remark = remark.split('<').next().unwrap_or_default();
        let code = split_code(comment).1;
        let code = code.strip_suffix('\n').unwrap_or(&code);
        match files.iter_mut().rfind(|file| file.0 == name && remark.contains("part") && !remark.contains("part 1 ")) {
            Some(file) => file.2 += code,
            None => files.push((name.to_owned(), remark.contains("base64"), code.to_owned())),
        }
    }
    let decoded = |(name, is_base64, code): (String, bool, String)| {
        (name, if is_base64 { STANDARD.decode(code).expect("base64") } else { code.into_bytes() })
    };
    files.into_iter().map(decoded).collect()
}

/// What is searched for mentions.
fn prose(markdown: &str) -> String {
    split_code(markdown).0
}

/// The text outside code, and the text in code blocks.
fn split_code(markdown: &str) -> (String, String) {
    let (mut prose, mut code, mut in_code) = (String::new(), String::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if in_code => code += &text,
            Event::Text(text) | Event::Html(text) => prose += &text,
            _ => prose.push(' '),
        }
    }
    (prose, code)
}
