//! An answer that is bare JSON is not Markdown, so it goes on a card as a code block.

use std::borrow::Cow;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde::de::IgnoredAny;

/// True for an answer that is nothing but a JSON object or array.
pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// An answer as Markdown. No line of JSON starts with a backtick, so three of them are always enough.
pub fn as_markdown(answer: &str) -> Cow<'_, str> {
    if is_json(answer) { format!("```json\n{}\n```", answer.trim()).into() } else { answer.into() }
}

/// The code of Markdown that holds nothing but JSON code blocks. Notion cuts a long block into several.
pub fn unfenced_json(markdown: &str) -> Option<String> {
    let mut code = String::new();
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) if &*language == "json" => {}
            Event::Text(text) => code.push_str(&text),
            // The line break before the closing fence is no part of the code.
            Event::End(TagEnd::CodeBlock) if code.ends_with('\n') => code.truncate(code.len() - 1),
            _ => return None,
        }
    }
    (!code.is_empty()).then_some(code)
}
