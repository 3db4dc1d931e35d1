use super::*;

#[tokio::test]
async fn every_dialect_gives_the_same_board() {
    for text in [
        "## Plan\n- [ ] Oars\n- [ ] Sail\n\n## Draft (Writer)\n- [ ] ...\n",
        "\u{feff}# Boat\r\n\r\n## Plan\r\n\r\n* Oars\r\n\r\n* Sail ^a1\r\n## Draft（Writer）",
        "# Plan\n1. Oars\n   1. ash\n2) Sail\n# Draft\n- …\n",
        "# Boat\nAbout it.\n- an aside\n### Plan\n- [ ] Oars  \n  - [ ] ash  \n- [ ] Sail  \n### Draft\n",
        "# Boat\n## Plan\n### Oars\n- ash\n#### Sizes\n### Sail\n\n  - due: May\n## Draft\n",
        "## Plan\n### Wood\n- [ ] Oars\n### Cloth\n- [ ] Sail\n## Draft\n",
        "---\ntitle: x\n# no\n---\n## **Plan** (2)\n- Oars\n```\n## No\n- no\n```\n<!--\n- no\n-->\n- Sail\n\n---\n## Draft ##\n",
        "---\n## Plan\n- Oars\n  ```\n  ## no\n- Sail\n---\n## Draft\n",
        "Plan\n----\n- Oars\n- Sail\n\nDraft\n-----\n",
        "##Plan\n-[ ] Oars\n－ ［ ］ Sail\n\u{3000}- cloth\n＃＃\u{3000}Draft\n",
        "# Boat\n## Plan\n- Oars\n- Sail\n## Draft (Writer)\n# Appendix\n- no card\n",
        "---\n\nkanban-plugin: board\n\n---\n\n# Plan\n\n- [ ] Oars\n\tash\n- [/] Sail\n\n## Draft (Writer) (3)\n\n\
         **Complete**\n\n***\n\n## Archiv\n\n- [x] Old\n\n%% kanban:settings\n```\n{}\n```\n%%",
    ] {
        assert_eq!(outline(text).await, "Plan: Oars, Sail | Draft:", "{text:?}");
    }
    assert_eq!(outline("# Boat\n## May\n### To do\n- Oars\n### Done\n").await, "To do: Oars | Done:");
}

#[tokio::test]
async fn what_is_no_board_is_named_and_left_alone() {
    for (text, cause) in [
        ("", "no columns"),
        ("Just a note.\n- with a list\n", "no columns"),
        ("# Essay\n\n## Origins\nText.\n\n## Outlook\nMore text.\n", "no columns"),
        ("# Board\n\n| Task | Status |\n|---|---|\n| Oars | Done |\n\n## Legend\n- x\n", "a table"),
        ("## To do\n| Task |\n|:--|\n| Oars |\n## Done\n", "a table"),
        ("# Board\n```mermaid\nkanban\n  Todo\n    [Oars]\n```\n", "Mermaid"),
        ("## Draft\n<<<<<<< HEAD\n- A\n=======\n- B\n>>>>>>> other\n", "kanban.md:2: there are git conflict markers"),
        ("## Draft\n- A\n```\n## Done\n", "kanban.md:3: this code fence is never closed"),
        ("## Draft\r- A\r", "bare carriage return"),
        ("#\0#\0 \0D\0", "UTF-8"),
        (&"## Draft\n- A\n".repeat(3 << 20), "up to 32 MiB"),
    ] {
        let mut rig = open(text);
        let error = rig.try_poll(true).await.unwrap_err();
        assert!(error.class == ErrorClass::Board && error.message.contains(cause), "{error} lacks {cause}");
        assert!(rig.fake.text() == text);
    }
}

#[tokio::test]
async fn a_card_tells_its_assignees_labels_priority_and_blockers() {
    let rig = open(
        "## Draft\n\
         - [ ] Mail a@b.org `@code` x.org/@path @{2031-01-01} @Writer, 请＠编辑 #boat #12 <!-- id:one -->\n\
         \x20 - **Priority**: high\n\
         \x20 - after: two, gone, three\n\
         - [x] Before and after: photos ⏬ <!-- id:two -->\n\
         - Paint #urgent after:one <!-- id:three -->\n",
    );
    let [one, two, three] = <[Card; 3]>::try_from(cards(&rig).await).unwrap();
    assert_eq!(one.place.assignees, ["Writer", "编辑"]);
    assert_eq!(one.labels, ["boat"]);
    assert_eq!([one.priority, two.priority, three.priority], [Priority::High, Priority::Low, Priority::Urgent]);
    let blockers = |card: &Card| Vec::from_iter(card.blockers.iter().map(|it| format!("{} {:?}", it.id, it.finished)));
    assert_eq!(blockers(&one), ["two Some(true)", "gone None", "three None"]);
    assert_eq!((blockers(&two), blockers(&three)), (vec![], vec!["one None".to_owned()]));
    assert_eq!([one.closed, two.closed], [false, true]);
}

#[tokio::test]
async fn lines_below_a_result_are_comments_and_a_wrapped_card_reads_the_same() {
    let rig = open(
        "## Draft\n- Tides of the\n  north <!-- id:one -->\n  - Short.\n    - Very.\n  - Writer:\n    \
         [output](kanban.out/one/01-Writer.md) too long\n  - kanbridge: It\n    failed. <!-- kb01 -->\n  - Add\n    a chart.\n  \
         - Editor: [output](kanban.out/other/04-Editor.md)\n  - Spy: [output](kanban.out/../01-Spy.md)\n",
    );
    let card = rig.read("one").await;
    assert_eq!(card.body, "north\n- Short.\n  - Very.");
    let comments = Vec::from_iter(card.comments.iter().map(|comment| comment.text.as_str()));
    assert_eq!(comments, ["too long", "Add\n  a chart.", "Spy: [output](kanban.out/../01-Spy.md)"]);
    let results = Vec::from_iter(card.results.iter().map(|result| (result.agent.as_str(), result.number)));
    assert_eq!(results, [("Writer", Some(1)), ("Editor", None)]);
}

#[tokio::test]
async fn a_column_keeps_its_id_and_tells_its_limit() {
    let columns = async |text| open(text).board.list().await.unwrap().columns;
    let plain = columns("## Draft (3)\n## Review (WIP = 2)\n## Edit (Ann)\n## Edit (Bo)\n").await;
    let obsidian = columns("---\nkanban-plugin: board\n---\n## ✏️ draft (Writer) (4)\n").await;
    assert_eq!([plain[0].limit, plain[1].limit, obsidian[0].limit], [None, Some(2), Some(4)]);
    assert!(plain[0].id == obsidian[0].id && plain[2].id != plain[3].id);
}

#[tokio::test]
#[ignore = "needs the samples beside KANBRIDGE_SPECS"]
async fn the_sample_boards_read_as_expected() {
    let dir = std::path::PathBuf::from(std::env::var("KANBRIDGE_SPECS").unwrap()).join("../samples/boards");
    let files = std::fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    let boards: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect();
    assert!(!boards.is_empty());
    for path in boards {
        let text = std::fs::read_to_string(&path).unwrap();
        let Listing { columns, cards } = open(&text).board.list().await.unwrap();
        let titles =
            |id: &ColumnId| Vec::from_iter(cards.iter().filter(|it| it.place.column == *id).map(|it| &it.title));
        let read =
            Vec::from_iter(columns.iter().map(|it| serde_json::json!({"name": it.name, "cards": titles(&it.id)})));
        let expected = std::fs::read(path.with_extension("expected.json")).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
        assert_eq!(serde_json::json!({"columns": read}), expected, "{}", path.display());
        properties::every_card_can_go_everywhere(&text).await;
    }
}
