use serde_json::{Value, json};

use super::*;

/// Markdown made of awkward pieces, in which every `%` is a word that occurs once.
fn random_markdown(seed: u64) -> (String, Vec<String>) {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "% ", "%", "%\n", "\n", "\n\n", "\r\n", "  ", "    ", "\t", "  \n", "\\\n", "**", "*", "_", "~~", "`", "`%`", "**`%`**",
        "\n- ", "\n  - ", "\n1. ", "\n7) ", "- ", "> ", "\n> ", "\n> > ", "\n# ", "## ", "\n===\n", "\n---\n", "\n- [ ] ",
        "\n- [x] %", "\n```\n", "\n```% %\n", "\n~~~\n", "\n| % | % |\n|---|:-:|\n", "| % | % | % |\n", "|  |  |\n", "|", "[",
        "]", "[%](https://example.com/%)", "[](https://example.com/% \"%\")", "[%](javascript:%)", "[%]()", "](/% '%')",
        "![%](https://example.com/%)", "[![%](https://example.com/%)](https://example.com/%)", "<https://example.com/%>",
        "<%@example.com>", "\n\n[%]: https://example.com/% '%'\n", "[%]: %\n", "[a]", "\n\n[a]: https://example.com/%\n",
        "\n> | % |\n> |---|\n> | % | % |\n", "\n- | % |\n  |---|\n  | % | % |\n", "Vec<%>", "\n<div>\n%\n</div>\n",
        "<!-- % -->", "&amp;", "\\", "😀", "漢字", "：**", " https://example.com/% ", "<br>", "@%", "[^%]", "$%$",
    ];
    let mut random = fastrand::Rng::with_seed(seed);
    let shape: String = (0..random.usize(0..40)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
    let words: Vec<String> = (0..shape.matches('%').count()).map(|index| format!("w{index}q")).collect();
    (words.iter().fold(shape, |text, word| text.replacen('%', word, 1)), words)
}

/// Gives the depth.
fn assert_valid(doc: &Value, source: &str) -> usize {
    fn depth(node: &Value) -> usize {
        1 + node["content"].as_array().into_iter().flatten().map(depth).max().unwrap_or(0)
    }
    assert!(kanbridge_fakes::jira::is_valid_adf(doc, &["mention"]), "{source:?} gives {doc}");
    depth(doc)
}

fn adf(markdown: &str) -> Value {
    serde_json::to_value(from_markdown(markdown)).unwrap()
}

#[test]
fn any_markdown_gives_valid_adf_and_loses_no_text() {
    for seed in 0..4000 {
        let (markdown, words) = random_markdown(seed);
        let json = adf(&markdown);
        assert_valid(&json, &markdown);
        let back = to_markdown(&serde_json::from_value(json).unwrap());
        for word in words {
            assert!(back.contains(&word), "seed {seed} lost {word}: {markdown:?} came back as {back:?}");
        }
    }
}

#[test]
#[ignore = "needs the specs"]
fn any_markdown_passes_the_adf_schema() {
    assert!(kanbridge_fakes::jira::adf_schema_problem(&json!({"type": "doc"})).is_some());
    let stamp = Stamp::parse("kanbridge · result 1 · Writer · kb0123456789abcdef").unwrap();
    for seed in 0..1500 {
        let (markdown, _) = random_markdown(seed);
        for doc in [from_markdown(&markdown).signed(&stamp), Node::plain(&markdown)] {
            let problem = kanbridge_fakes::jira::adf_schema_problem(&serde_json::to_value(doc).unwrap());
            assert_eq!(problem, None, "seed {seed}: {markdown:?}");
        }
    }
}

#[test]
fn an_ordinary_answer_comes_back_as_it_was() {
    let markdown = "# Tides 🌊\n\nA **bold *and* `odd`** claim\non `Vec<String>` and Vec<u8>, ~~not~~ [this](https://example.com/a).\n\n\
        - one\n  - two\n- three\n\n3. third\n4. fourth\n\n> quoted\n\n- [ ] open\n- [x] done\n\n\
        ````rust\nlet a = \"```\";\n\nfn b() {}\n````\n\n| a | b |\n| --- | --- |\n| 1 \\| 2 | **3** |\n\n---";
    // ADF cannot make code bold.
    assert_eq!(to_markdown(&from_markdown(markdown)), markdown.replace("*and* `odd`**", "*and*** `odd`"));
}

#[test]
fn a_models_markdown_becomes_what_it_meant_and_reads_back_as_it_was() {
    let markdown = "**注意：**见 **https://a.example 的说明**\n\n| a<br>b |\n| --- |";
    let json = adf(markdown);
    let texts = &json["content"][0]["content"];
    assert_eq!(texts[0], json!({"type": "text", "text": "注意：", "marks": [{"type": "strong"}]}));
    let link = json!({"type": "link", "attrs": {"href": "https://a.example"}});
    assert_eq!(texts[2]["marks"][0], link);
    assert!(json["content"][1].to_string().contains("hardBreak"));
    assert_eq!(to_markdown(&from_markdown(markdown)), markdown);
    assert_eq!(json!(Node::plain("At https://a.example."))["content"][0]["content"][1]["marks"][0], link);
}

#[test]
fn nesting_is_bounded() {
    for opener in ["- ", "> ", "> - ", "1. ", "**a *", "[", "!["] {
        let markdown = format!("{}deep", opener.repeat(5000));
        let json = adf(&markdown);
        assert!(assert_valid(&json, opener) <= 20, "{opener}");
        assert!(json.to_string().contains("deep"));
    }
}

#[test]
fn text_never_becomes_a_node_or_an_unsafe_link() {
    let json = adf("@Dana [~accountid:1] [x](javascript:alert(1))\n\n```adf\n{\"type\":\"mention\"}\n```");
    assert_valid(&json, "");
    assert_eq!(
        json["content"][0]["content"],
        json!([{"type": "text", "text": "@Dana [~accountid:1] x (javascript:alert(1))"}])
    );
}

#[test]
fn what_people_put_in_attributes_and_unknown_nodes_is_read() {
    let text = |text: &str| json!({"type": "text", "text": text, "marks": [{"type": "textColor", "attrs": {"color": "#fff"}}]});
    let doc = json!({"type": "doc", "version": 1, "content": [
        {"type": "paragraph", "content": [
            {"type": "mention", "attrs": {"id": "a-1", "text": "@Dana"}}, text(" "),
            {"type": "emoji", "attrs": {"shortName": ":tada:"}}, text(" "),
            {"type": "status", "attrs": {"text": "LATE", "color": "red"}}, text(" "),
            {"type": "date", "attrs": {"timestamp": "1798200000000"}}, text(" "),
            {"type": "inlineCard", "attrs": {"url": "https://example.com/a"}},
        ]},
        {"type": "expand", "attrs": {"title": "More"}, "content": [{"type": "paragraph", "content": [text("inside")]}]},
        {"type": "newThing", "attrs": {"text": 7}, "content": [text("future")]},
        {"type": "extension", "attrs": {"extensionKey": "drawio"}},
        {"type": "paragraph", "content": [text("a "), {"type": "text", "text": {"rich": 1}}]},
        {"type": "mediaSingle", "content": [{"type": "media", "attrs": {"id": "m", "alt": "plan.png"}}]},
    ]});
    assert_eq!(
        to_markdown(&serde_json::from_value(doc).unwrap()),
        "@Dana :tada: LATE 2026-12-25 https://example.com/a\n\nMore\n\ninside\n\nfuture\n\n\
         (drawio, which kanbridge cannot read)\n\na (an element, which kanbridge cannot read)\n\n[attachment: plan.png]"
    );
}

#[test]
fn mutants_of_markdown_give_valid_adf_and_mutants_of_adf_are_read() {
    let markdown: Vec<String> = (0..40).map(|seed| random_markdown(seed).0).collect();
    kanbridge_fakes::fuzz::run(&Vec::from_iter(markdown.iter().map(String::as_str)), |text| {
        assert_valid(&json!(from_markdown(text)), text);
    });
    let documents: Vec<String> = markdown.iter().map(|text| json!(from_markdown(text)).to_string()).collect();
    kanbridge_fakes::fuzz::run(&Vec::from_iter(documents.iter().map(String::as_str)), |json| {
        if let Ok(document) = serde_json::from_str(json) {
            let text = to_markdown(&document);
            assert_valid(&json!(from_markdown(&text)), &text);
        }
    });
}
