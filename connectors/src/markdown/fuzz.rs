//! Whatever a file holds, it is read without a panic and written back as it was.

use super::{nested, parse, person};

const SAMPLES: [&str; 4] = [
    include_str!("../../../examples/demo/kanban.md"),
    include_str!("../../../examples/blog-zh/kanban.md"),
    "---\nkanban-plugin: board\n---\n\n## Draft (Writer) (3)\n\n- [ ] Tides @Editor #high ^a1 <!-- id:k3x9ab -->\n\t\
     after: one, two\n\t- Writer: [output](kanban.out/k3x9ab/01-Writer.md)\n\t- kanbridge: a note <!-- kb0123456789abcdef -->\n\n\
     ## Done\n\n**Complete**\n1. [x] Knots\n\n***\n\n## Archive\n- [x] Old\n\n%% kanban:settings\n```\n{}\n```\n%%",
    "# Board\r\n\r\n## To do\r\n\r\n### Tides <!-- id:one -->\r\nText.\r\n\r\nScore: 4\r\n\r\n## Done ✓\r\n\r\n### Knots\r\n",
];

#[test]
fn a_mutant_board_keeps_its_bytes_and_its_columns() {
    kanbridge_fakes::fuzz::run(&SAMPLES, |text| {
        let Ok(mut document) = parse::parse(text) else { return };
        assert_eq!(document.render(), text);
        let cards: Vec<_> = document.cards().map(|(spot, _)| nested::card(&document, spot)).collect();
        if let Some(card) = cards.iter().find(|card| !card.id.as_str().is_empty()) {
            person::comment(&mut document, &card.id, "More.").unwrap();
            assert_eq!(parse::parse(&document.render()).ok().map(|it| it.columns()), Some(document.columns()));
        }
    });
}
