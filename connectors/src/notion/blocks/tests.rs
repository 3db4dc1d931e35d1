use serde_json::{Value, json};

use super::*;

/// One line a block: its kind and its text, indented by depth.
fn sketch(markdown: &str) -> String {
    fn lines(blocks: &[Block], depth: usize, out: &mut Vec<String>) {
        let text = |spans: &[Span]| spans.iter().map(|span| span.text.as_str()).collect::<String>();
        for block in blocks {
            let text = match &block.kind {
                Kind::Row(cells) => cells.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(","),
                _ => text(&block.text),
            };
            out.push(format!("{}{} {text}", " ".repeat(depth), block.kind.name()).trim_end().to_owned());
            lines(&block.children, depth + 1, out);
        }
    }
    let mut out = Vec::new();
    lines(&from_markdown(markdown), 0, &mut out);
    out.join("; ")
}

#[test]
fn markdown_becomes_the_blocks_that_look_like_it() {
    for (markdown, blocks) in [
        ("# A\n\ntext\n\n---\n###### B", "heading_1 A; paragraph text; divider; heading_4 B"),
        ("- a\n  1. b\n- [x] c", "bulleted_list_item a;  numbered_list_item b; to_do c"),
        ("- [ ] a\n\n  more\n\n- b", "to_do a;  paragraph more; bulleted_list_item b"),
        ("> a\n>\n> b", "quote a;  paragraph b"),
        ("|a|b|\n|-|-|\n|1|\n|1|2|3|", "table;  table_row a,b;  table_row 1,;  table_row 1,2 | 3"),
        ("1984. A year", "paragraph 1984. A year"),
        ("> a\n> > b\n> > > c\n> > > > d", "quote a;  quote b;   quote c;   quote d"),
        ("Vec<String> <mention url=\"user://1\" />", "paragraph Vec<String> <mention url=\"user://1\" />"),
        ("[a](../b.md) ![](https://x.example/c.png)", "paragraph a (../b.md) https://x.example/c.png"),
        ("text\n\n[1]: https://x.example", "paragraph text; paragraph [1]: https://x.example"),
        ("", ""),
    ] {
        assert_eq!(sketch(markdown), blocks, "{markdown}");
    }
}

#[test]
fn styles_links_and_languages_are_kept() {
    let blocks = json!(from_markdown("[**a**](https://x.example/)\n\n```py\nx\n```\n\n```zig\ny\n```"));
    let span = &blocks[0]["paragraph"]["rich_text"][0];
    assert_eq!(
        (&span["annotations"]["bold"], &span["text"]["link"]["url"]),
        (&json!(true), &json!("https://x.example/"))
    );
    assert_eq!(
        blocks[1],
        json!({"code": {"rich_text": [{"text": {"content": "x"}}], "language": "python", "caption": []}})
    );
    assert_eq!(blocks[2]["code"]["language"], "plain text");
    assert_eq!(blocks[2]["code"]["caption"][0]["text"]["content"], "zig");
}

/// Writes documents in which every word is numbered, so that a lost or misplaced one shows.
struct Author {
    random: fastrand::Rng,
    words: usize,
}

impl Author {
    /// Mostly a few, now and then enough to pass a limit.
    fn some(&mut self, many: usize) -> usize {
        if self.random.u8(..10) == 0 { many } else { self.random.usize(1..4) }
    }

    fn word(&mut self) -> String {
        self.words += 1;
        format!("§{}§", self.words)
    }

    fn phrase(&mut self, words: usize) -> String {
        let mut word = |_| {
            let word = self.word();
            match self.random.u8(..40) {
                0..8 => format!("**a{word}a**"),
                8..12 => format!("`{word}`"),
                12..15 => format!("[{word}](https://x.example/{})", "a".repeat(self.some(2500))),
                15..17 => format!("[a](./{word})"),
                17..19 => format!("![{word}](https://x.example/a.png)"),
                19..21 => format!("<b>{word}</b>"),
                21..24 => format!("{word}{}", "🚀字".repeat(self.some(900))),
                _ => word,
            }
        };
        (0..words).map(&mut word).collect::<Vec<_>>().join(" ")
    }

    fn part(&mut self, depth: usize) -> String {
        let lines = |count: usize, line: &mut dyn FnMut(usize) -> String| (0..count).map(line).collect::<String>();
        match self.random.u8(..if depth < 5 { 8 } else { 4 }) {
            0 => format!("## {}\n", self.phrase(2)),
            1 => {
                let words = self.some(400);
                format!("a {}\n", self.phrase(words))
            }
            2 => format!("```rust\n{}{}\n```\n", self.word(), "\"字\\".repeat(self.some(70_000))),
            3 => {
                let (width, rows) = if self.random.bool() { (self.some(101), 2) } else { (2, self.some(230)) };
                let head = format!("{}|\n{}|\n", "|h".repeat(width), "|-".repeat(width));
                let mut row =
                    |_| lines(width + self.random.usize(..2), &mut |_| format!("| {} ", self.phrase(1))) + "|\n";
                head + &lines(rows, &mut row)
            }
            4 => lines(self.some(1100), &mut |n| {
                format!("{}- a {}\n", if n % 150 == 0 { "" } else { "  " }, self.word())
            }),
            5 => self.parts(depth + 1).lines().map(|line| format!("> {line}\n")).collect(),
            _ => {
                let head = format!("{} a {}\n\n", ["1.", "7.", "- "][self.random.usize(..3)], self.word());
                self.parts(depth + 1).lines().fold(head, |item, line| item + "   " + line + "\n")
            }
        }
    }

    fn parts(&mut self, depth: usize) -> String {
        (0..self.random.usize(1..4)).map(|_| self.part(depth) + "\n").collect()
    }
}

/// Checks the limits on blocks as they are sent, gathers their text, and counts them.
fn inspect(blocks: &Value, level: usize, text: &mut String) -> usize {
    let items = |value: &Value| {
        let items = value.as_array().cloned().unwrap_or_default();
        assert!(items.len() <= 100, "{} items", items.len());
        items
    };
    let mut count = 0;
    for block in items(blocks) {
        assert!(level <= 3, "nested too deeply");
        let content = block.as_object().unwrap().values().next().unwrap();
        for span in items(&content["cells"]).iter().chain([&content["rich_text"]]).flat_map(items) {
            let content = span["text"]["content"].as_str().unwrap();
            assert!((1..=2000).contains(&content.encode_utf16().count()));
            assert!(
                span["text"]["link"]["url"].as_str().is_none_or(|url| url.starts_with("https://") && url.len() <= 2000)
            );
            text.push_str(content);
        }
        if let Some(width) = content["table_width"].as_u64() {
            assert!(
                items(&content["children"]).iter().all(|row| items(&row["table_row"]["cells"]).len() as u64 == width)
            );
        }
        count += 1 + inspect(&content["children"], level + 1, text);
    }
    count
}

#[test]
fn no_text_is_lost_and_no_limit_is_passed() {
    for seed in 0..60 {
        let mut author = Author { random: fastrand::Rng::with_seed(seed), words: 0 };
        let markdown = author.parts(0);
        let mut text = String::new();
        for request in requests(from_markdown(&markdown)) {
            let request = json!(request);
            assert!(inspect(&request, 1, &mut text) <= 1000, "seed {seed}");
            assert!(request.to_string().len() < 480_000, "seed {seed}");
        }
        let words: Vec<usize> = text.split('§').skip(1).step_by(2).map(|number| number.parse().unwrap()).collect();
        assert!(words.iter().copied().eq(1..=author.words), "seed {seed}");
        for filler in ['🚀', '字'] {
            assert_eq!(text.matches(filler).count(), markdown.matches(filler).count(), "seed {seed}");
        }
    }
}

#[test]
fn nesting_of_any_depth_is_flattened() {
    let blocks = from_markdown(&format!("{} deep", ">".repeat(20_000)));
    assert!(blocks.iter().all(|block| block.levels() <= MAX_LEVELS));
    assert!(json!(blocks.last()).to_string().contains("deep"));
}
