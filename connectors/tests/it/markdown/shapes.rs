//! Boards in the shapes that people give them. Each is read rightly, or refused with its line and cause.

use super::*;

async fn assert_refused(text: &str, line: usize, cause: &str) {
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let mut rig = open(&text);
        let error = rig.try_poll(true).await.err().unwrap_or_else(|| panic!("{text:?} was read"));
        let (_, said) = error.message.split_once(&format!("kanban.md:{line}: ")).unwrap_or_default();
        assert!(said.contains(cause) && said.contains("; "), "{error} for {text:?}");
        assert_eq!(rig.fake.text(), text);
    }
}

async fn warning(text: &str) -> String {
    let rig = open(text);
    rig.board.list().await.unwrap_or_else(|error| panic!("{error} in {text:?}"));
    rig.board.warning().unwrap_or_default()
}

async fn assert_reads(text: &str, expected: &str) {
    assert_eq!(outline(text).await, expected, "{text:?}");
    assert_eq!(warning(text).await, "", "{text:?}");
    properties::every_card_can_go_everywhere(text).await;
}

#[tokio::test]
async fn phases_are_not_taken_for_the_columns_that_they_hold() {
    for (text, expected) in [
        (
            "# Allotment plan\n\n## Key\nOne phase at a time.\n\n# Spring\n\n### To do\n- [ ] Sow\n\n### Done\n- [x] Dig\n\n\
             # Summer\n\n### To do\n- [ ] Net\n\n### Done\n",
            "To do: Sow | Done: Dig | To do: Net | Done:",
        ),
        (
            "# Plan\n## Backlog\n- Net\n## Sprint 1 (current)\n### To do\n- Sow\n### Done\n## Sprint 2\n### To do\n- Pick\n",
            "Backlog: Net | To do: Sow | Done: | To do: Pick",
        ),
        (
            "## Fase 1\n- [ ] Cavar <!-- id:a -->\n### 1. A fazer\n- [ ] Semear\n### 2. Concluído\n",
            "Fase 1: Cavar | 1. A fazer: Semear | 2. Concluído:",
        ),
        ("# Plan\nText.\n# Farm\n- A remark.\n## May\n### Doing\n#### Sow\nIn rows.\n### Done\n", "Doing: Sow | Done:"),
        ("# Board\n## To do\n- Sow\n## Doing\n# Done\n- Dig\n", "To do: Sow | Doing: | Done: Dig"),
        ("## Icebox\n- Net\n## May\n### To do\n- Sow\n### Done\n", "Icebox: Net | To do: Sow | Done:"),
        // These only group cards.
        ("## Write (Ann)\n### To do\n- [ ] Sow\n### Blocked\n- [ ] Net\n## Done\n", "Write: Sow, Net | Done:"),
        ("## Garden\n### Now\n- [ ] Sow\n### Later\n- [ ] Net\n## Done\n", "Garden: Sow, Net | Done:"),
        ("## Garden\n### Sow\n#### To do\nRows.\n#### Done\nBeds.\n## Done\n", "Garden: Sow | Done:"),
    ] {
        if text.contains("id:a") {
            assert_eq!(outline(text).await, expected);
        } else {
            assert_reads(text, expected).await;
        }
    }
}

#[tokio::test]
async fn a_board_in_tables_is_refused_whatever_else_it_holds() {
    let table = "| ID | Job |\n|---|---|\n| 1 | Mend the hoist |\n";
    for (text, line) in [
        (format!("# Depot\n## To do\n### Repairs\n\n{table}## Done\n### Deliveries\n{table}"), 5),
        (format!("## To do\n### Repairs\nBy Friday.\n\n{table}## Done\n## Definition of done\n- [ ] Tested\n"), 5),
        (format!("## To do\n### Depot\n#### Repairs\n{table}## Done\n"), 4),
        (format!("## To do\n{table}## Done\n- [x] Paint\n- [x] Sweep\n"), 2),
        (format!("## 📋 Backlog — May\n- *(none)*\n\n{table}"), 4),
        (
            "## To do\n### A\n| Nr | Werk |\n|-|-|\n| 1 | a |\n## Done\n### B\n| Nr | Werk |\n|-|-|\n| 2 | b |\n"
                .into(),
            3,
        ),
        ("# Depot\n## Board\nTo do | Done\n--- | ---\na | b\n## Checklist\n- [ ] Tested\n".into(), 3),
        ("# Depot\n## Work\n### Repairs\n| Job | Status |\n|---|---|\n| a | Open |\n".into(), 4),
        ("## To do\n<table>\n<tr><td>Mend</td></tr>\n</table>\n\n## Done\n".into(), 2),
    ] {
        assert_refused(&text, line, "table").await;
    }
}

#[tokio::test]
async fn other_tables_are_only_text() {
    for text in [
        "## To do\n- [ ] Oars\n  | Task | Status |\n  |---|---|\n  | a | b |\n## Done\n",
        "## To do\n| Wood | Price |\n|---|---|\n| Ash | 4 |\n\n- [ ] Oars\n## Done\n",
        "# Boat\n| Task | Status |\n|---|---|\n| Oars | Open |\n## To do\n- [ ] Oars\n## Done\n",
        "## To do\n### Oars\n| Field | Value |\n|---|---|\n| Status | Open |\n## Done\n",
        "## To do\n### Oars\nCompare these.\n\n| Wood | Price |\n|---|---|\n| Ash | 4 |\n## Done\n",
    ] {
        assert_reads(text, "To do: Oars | Done:").await;
    }
    assert_reads("# Boat\n| Status | Description |\n|---|---|\n## Plan\n- Oars\n## Build\n", "Plan: Oars | Build:")
        .await;
    assert_reads("## To do\n## Legend\n| Status | Task |\n|---|---|\n", "To do: | Legend:").await;
}

#[tokio::test]
async fn a_board_that_lost_its_line_breaks_is_refused() {
    for (text, line) in [
        ("# Tide board ## To do - [ ] Compare three apps ## Draft (Writer) - [ ] ... ## Done\n", 1),
        ("# Tide board## To do- [ ] Compare <!-- id:a -->## Done", 1),
        ("# Tides\\n\\n## Plan\\n- Compare\\n\\n## Write\\n", 1),
        ("# To do - Compare # Done - Order", 1),
        ("--- kanban-plugin: board --- ## To do - [ ] Compare ## Done", 1),
        ("---\nkanban-plugin: board\n---\n## To do - [ ] Compare\n## Done\n", 4),
        ("# Tides\n## To do\n- [ ] Compare - [ ] Order\n## Done\n", 3),
        ("## To do\n- Compare ## Done\n", 2),
        ("## To do - Compare - Order\n## Done\n", 1),
    ] {
        assert_refused(text, line, "line breaks").await;
    }
    for title in [
        "Render `- [ ]` and `## Done`",
        "C# review",
        "Explain ## headings",
        "Fix # 12",
        "Oars<br>- [ ] ash",
        "Read *this* [x](y)",
    ] {
        let text = format!("Write - [ ] or - [x].\n## To do ##\n- [ ] {title}\n## Done - May - June\n");
        assert_reads(&text, &format!("To do: {title} | Done - May - June:")).await;
    }
}

#[tokio::test]
async fn cards_that_are_headings_are_told_from_their_fields() {
    let card = "### Oars\n- **Priority**: high\n- **Owner**: Dana\n";
    for (text, expected) in [
        (format!("## To do\n{card}## Doing\n- (none)\n"), "To do: Oars | Doing:"),
        (format!("## To do\n{card}## Done\n- [x] Sail\n"), "To do: Oars | Done: Sail"),
        ("## To do\n### Oars\n**Steps**\n- [ ] Saw\n## Done\n".into(), "To do: Oars | Done:"),
        (
            "## To do\n### Gear\n**Deck**\n- [ ] Oars\n## Metrics\n### Cost\n4\n### Time\n2\n".into(),
            "To do: Oars | Metrics:",
        ),
        ("## To do\n#### Oars\nOf ash.\n## Done\n".into(), "To do: Oars | Done:"),
    ] {
        assert_reads(&text, expected).await;
    }
    let with_asides =
        format!("## To do\n{card}## Flow (as on GitHub)\n1. Branch\n## Definition of done\n- [ ] Tested\n");
    assert_eq!(outline(&with_asides).await, "To do: Oars | Flow: Branch | Definition of done: Tested");
}

#[tokio::test]
async fn other_forms_of_cards_and_columns_are_refused() {
    for (text, line, cause) in [
        ("## To do\n- [ ] Sail\n### Oars\n- Priority: high\n- Owner: Dana\n", 3, "looks like a card"),
        ("## To do\n### Urgent\n#### BUG-1 Oars\nText.\n## Done\n", 3, "under another heading"),
        ("## Backlog\n### Oars\nAsh.\n## May\n### To do\n### Done\n", 5, "as deep as the cards"),
        ("## To do\n### Oars\nAsh.\n## Done\n#### Sail\nCanvas.\n", 5, "the others begin with ###"),
        ("## To do\n• Oars\n## Done\n", 2, "no list item"),
        ("## To do\n**BUG-1: Oars**\n- Of ash\n## Done\n", 2, "no list item"),
        ("# Boat\n**To do**\n- [ ] Oars\n\n**Done**\n- [x] Sail\n", 2, "no heading"),
        ("# Boat\n- To do\n  - Oars\n- Done\n  - Sail\n", 2, "no heading"),
        ("# Boat\n```mermaid\nkanban\n  Todo\n```\n## Checklist\n- [ ] Tested\n", 2, "Mermaid"),
    ] {
        assert_refused(text, line, cause).await;
    }
}

#[tokio::test]
async fn a_board_in_use_goes_on_and_warns_with_the_line() {
    let in_use = "## Draft\n- [ ] Oars <!-- id:one -->\n## Done\n";
    for (rest, said) in [
        ("\n| Task |\n|---|\n| Sail |\n", "kanban.md:6: these cards are in a table"),
        ("- [ ] Sail - [ ] Mast\n", "kanban.md:5: several lines"),
        ("### Sail\nOf canvas.\n", "kanban.md:5: this heading looks like a card"),
        ("# Later on\n- [ ] Sail\n", "kanban.md:6: this task is in no column"),
    ] {
        let rig = start(&format!("# Boat\n{in_use}{rest}")).await;
        assert!(rig.board.warning().is_some_and(|it| it.contains(said)), "{:?}", rig.board.warning());
        advance(&rig, "one", "Done").await;
        assert_eq!(rig.read("one").await.place.column, rig.column("Done"));
    }
}

#[tokio::test]
async fn notes_hold_no_cards_and_take_none() {
    for notes in ["### Notes\n- Mind the tide.\n", "### Meeting log\n- Monday.\n", "\n**Notes:**\n- Mind the tide.\n"] {
        let text = format!("## Draft\n- [ ] Oars <!-- id:one -->\n## Done\n{notes}");
        assert_eq!(outline(&text).await, "Draft: Oars | Done:");
        let rig = start(&text).await;
        advance(&rig, "one", "Done").await;
        assert!(rig.fake.text().ends_with(notes), "{}", rig.fake.text());
    }
    assert_reads("## Draft\n- Oars\n## Done\nNotes:\n- Mind the tide.\n", "Draft: Oars | Done:").await;
    assert_reads("# Boat\n## Draft (Writer)\n- Oars\n# Work log\n## Monday\n- Sanded.\n", "Draft: Oars").await;
    assert_eq!(outline("## Draft\n### Notes\n- Oars <!-- id:one -->\n- [ ] Sail\n").await, "Draft: Oars, Sail");
}

#[tokio::test]
async fn a_columns_criteria_are_no_cards() {
    for criteria in [
        "### Definition of done\n- Tests pass\n",
        "### ✅ Definition of Done\n\n- [ ] Tests pass\n- [ ] Reviewed\n",
        "\n**Acceptance criteria:**\n- [ ] Tests pass\n",
        "### Links\n- The style guide\n",
    ] {
        let text = format!("## Draft\n- [ ] Oars <!-- id:one -->\n## Done\n{criteria}");
        assert_reads(&text.replace(" <!-- id:one -->", ""), "Draft: Oars | Done:").await;
        let rig = start(&text).await;
        advance(&rig, "one", "Done").await;
        assert!(rig.fake.text().ends_with(criteria), "{}", rig.fake.text());
    }
    assert_reads("## Draft\n### Definition of done\n- Tests pass\n## Done\n", "Draft: | Done:").await;
    assert_reads("## Draft\n### Oars\nOf ash.\n## Done\n### DoD\n- Tests pass\n", "Draft: Oars | Done:").await;
    assert_reads("## Draft\n**DoD**\n- [ ] Tests pass\n\n- [ ] Oars\n## Done\n", "Draft: Oars | Done:").await;
    for above in [
        "**Definition of done**\nTwo people have read it.\n\n",
        "**DoD**\n- Spell-checked\n",
        "### Policies\n- Two at a time\n",
        "- **Definition of done**\n  - Spell-checked\n",
    ] {
        assert_reads(&format!("## Draft\n{above}- [ ] Oars\n## Done\n"), "Draft: Oars | Done:").await;
    }
    assert_reads("## Draft\n**DoD**\n- Tests pass\n\n- Oars\n## Done\n", "Draft: Oars | Done:").await;
    assert_reads("## Draft\n### Oars\nOf ash.\n### Policy\nWrite it.\n## Done\n", "Draft: Oars, Policy | Done:").await;
    let apart = "## Draft\n- [ ] Oars\n### Definition of Done for drafts\n- [ ] Checked\n\n- [ ] Linked\n## Done\n";
    assert_eq!(outline(apart).await, "Draft: Oars | Done:");
    assert!(warning(apart).await.contains("kanban.md:6: this item is read as one of the criteria"));
}
