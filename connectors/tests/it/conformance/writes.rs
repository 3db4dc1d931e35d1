//! Writes to a board that is in good health.

use std::slice;

use jiff::Timestamp;
use kanbridge_connectors::*;
use kanbridge_fakes::kit::{COLUMNS, FakeBoard, Hosted, Kind, OWNER};

use super::*;

/// Each kind of write that a card can take.
#[derive(Clone, Copy, Debug)]
pub enum Sample {
    Result,
    LongResult,
    File,
    Note,
    Comment,
    Move,
    /// Column and assignee.
    Handover,
}

impl Sample {
    pub const ALL: [Self; 7] =
        [Self::Result, Self::LongResult, Self::File, Self::Note, Self::Comment, Self::Move, Self::Handover];

    /// A new card, and this write for it.
    pub async fn prepare(self, rig: &Rig<impl FakeBoard>) -> (String, Vec<Write>) {
        let id = rig.add("Tides");
        rig.fake.assign(OWNER, &id, Some("Writer"));
        let card = rig.filled(&id).await;
        let write = match self {
            Self::Result => rig.result("Writer", 1, "Slackwater at noon."),
            Self::LongResult => rig.result("Writer", 1, &long_draft().0),
            Self::File => file("chart.csv", b"Slackwater,12"),
            Self::Note => note("Slackwater failed."),
            Self::Comment => comment("Slackwater, please."),
            Self::Move => rig.move_to(&card, "Review", None),
            Self::Handover => rig.move_to(&card, "Review", Some("Editor")),
        };
        (id, vec![write])
    }

    pub fn assert_landed_once(self, rig: &Rig<impl FakeBoard>, card: &str, when: &str) {
        let seen = rig.look(card);
        let once = match self {
            Self::Result | Self::File | Self::Note | Self::Comment => seen.count("Slackwater") == 1,
            Self::LongResult => {
                // The start may stand once more, as an excerpt.
                let words = long_draft().1;
                seen.count(&words[words.len() - 1]) == 1 && words.iter().all(|it| (1..=2).contains(&seen.count(it)))
            }
            Self::Move => seen.column == "Review" && seen.assignees == ["Writer"],
            Self::Handover => seen.column == "Review" && seen.assignees == ["Editor"],
        };
        assert!(once, "{self:?} did not land exactly once {when}: {:.2000}", format!("{seen:?}"));
    }
}

pub async fn each_write_is_found_only_once_it_has_landed(fake: impl FakeBoard) {
    let mut rig = Rig::start(fake).await;
    for sample in Sample::ALL {
        let (card, writes) = sample.prepare(&rig).await;
        let sent = Timestamp::now();
        if rig.fake.features().history {
            assert_eq!(rig.find(&card, &writes, sent).await, Landed::No, "{sample:?}");
        }
        assert_eq!(rig.probe(&card).lands(&writes).await, Ok(()), "{sample:?}");
        sample.assert_landed_once(&rig, &card, "at the first try");
        rig.restart().await;
        assert_eq!(rig.find(&card, &writes, sent).await, Landed::Yes, "{sample:?}");
    }
}

pub async fn a_resend_adds_only_what_is_missing(fake: impl FakeBoard) {
    let mut rig = Rig::start(fake).await;
    for sample in Sample::ALL {
        let (card, writes) = sample.prepare(&rig).await;
        rig.send(&card, &again(&writes)).await;
        sample.assert_landed_once(&rig, &card, "when only resent");
        if !matches!(sample, Sample::Move | Sample::Handover) {
            let before = rig.look(&card);
            rig.restart().await;
            rig.send(&card, &again(&writes)).await;
            assert!(rig.look(&card) == before, "resending {sample:?} changed the card");
        }
    }
}

/// The results that the next agent would be shown. A field holds only the last.
async fn read_back(rig: &Rig<impl FakeBoard>, card: &str) -> Vec<String> {
    let card = rig.filled(card).await;
    match &rig.board.capabilities().outputs[0] {
        Output::Field(name) if card.results.is_empty() => Vec::from_iter(card.fields.get(name).cloned()),
        _ => card.results.into_iter().map(|result| result.text).collect(),
    }
}

pub async fn results_are_read_back_in_order_also_after_a_restart(fake: impl FakeBoard) {
    let mut rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    // The same words from two runs are two results.
    let written = [("Researcher", 1, "Three sources."), ("Writer", 2, "A draft."), ("Writer", 3, "A draft.")];
    for (agent, number, text) in written {
        rig.send(&id, &[rig.result(agent, number, text)]).await;
    }
    rig.restart().await;
    if matches!(rig.board.capabilities().outputs[0], Output::Field(_)) {
        return assert_eq!(read_back(&rig, &id).await.last().map(|text| text.trim()), Some("A draft."));
    }
    let card = rig.filled(&id).await;
    let results: Vec<_> = card.results.iter().map(|it| (it.agent.as_str(), it.number, it.text.trim())).collect();
    assert_eq!(results, written.map(|(agent, number, text)| (agent, Some(number), text)));
    assert_eq!(card.last_result_number, 3);
}

pub async fn a_move_changes_column_and_assignee_together(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    for (column, assignee) in [("Review", "Writer"), ("Review", "Editor"), ("Done", "Researcher")] {
        let before = rig.read(&id).await;
        rig.send(&id, &[rig.move_to(&before, column, Some(assignee))]).await;
        let after = rig.read(&id).await;
        assert_eq!(after.place, Place { column: rig.column(column), assignees: vec![assignee.into()] });
        let arrived = rig.fake.features().history && before.place.column != after.place.column;
        assert_eq!(after.arrival != before.arrival, arrived, "{before:?}, then {after:?}");
    }
}

pub async fn our_writes_look_like_no_move_and_no_comment(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    rig.fake.assign(OWNER, &id, Some("Writer"));
    rig.fake.comment(OWNER, &id, "Shorter, please.");
    let before = rig.filled(&id).await;
    let is_untouched = async |when: &str| {
        assert_eq!(rig.probe(&id).looks_untouched_since(&before).await, Ok(()), "after {when:.80}");
        assert_eq!(rig.filled(&id).await.comments.len(), before.comments.len(), "after {when:.80}");
    };
    rig.board.mark(&id.as_str().into(), true).await.unwrap();
    is_untouched("the mark").await;
    let long = rig.result("Writer", 2, &long_draft().0);
    for write in [rig.result("Writer", 1, "A draft."), file("chart.csv", b"1,2"), long, note("It failed.")] {
        rig.send(&id, slice::from_ref(&write)).await;
        is_untouched(&format!("{:?}", write.change)).await;
    }
    rig.board.mark(&id.as_str().into(), false).await.unwrap();
    is_untouched("the mark is cleared").await;
}

pub async fn what_a_person_wrote_meanwhile_is_kept(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    let card = rig.filled(&id).await;
    rig.fake.edit_body(OWNER, &id, "For pilots instead.");
    rig.fake.comment(OWNER, &id, "Mind the units.");
    let other = rig.add("Added meanwhile");
    for writes in rig.stage(&card, "Slackwater at noon.", "Review") {
        rig.deliver(&id, &writes).await;
    }
    let after = format!("{:?}", rig.filled(&id).await);
    assert!(after.contains("For pilots instead.") && after.contains("Mind the units."), "{after}");
    assert_eq!((rig.look(&id).column.as_str(), rig.look(&id).count("Slackwater")), ("Review", 1));
    assert_eq!(rig.look(&other).column, "Draft");
}

pub async fn a_move_that_a_person_undid_is_never_called_missing(fake: impl FakeBoard) {
    let mut rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    let calls = rig.stage(&rig.filled(&id).await, "A draft.", "Review");
    let sent = Timestamp::now();
    for writes in &calls {
        rig.send(&id, writes).await;
    }
    rig.fake.move_card(OWNER, &id, "Draft");
    rig.restart().await;
    let landed = rig.find(&id, &calls[calls.len() - 1], sent).await;
    assert!(landed == Landed::Yes || (landed == Landed::CannotTell && !rig.fake.features().history), "{landed:?}");
}

pub async fn a_move_is_not_completed_after_a_person_took_the_card(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let (id, writes) = Sample::Handover.prepare(&rig).await;
    rig.fake.move_card(OWNER, &id, "Ideas");
    let landed = rig.find(&id, &writes, Timestamp::now()).await;
    assert!(landed == Landed::No || (landed != Landed::Partly && !rig.fake.features().history), "{landed:?}");
    if rig.board.capabilities().stale_saves {
        // A file is read in order to be written, so this board always sees that the card has left.
        assert_eq!(rig.board.write(&id.as_str().into(), &writes).await.unwrap_err().class, ErrorClass::Passing);
    }
    assert_eq!(rig.look(&id).column, "Ideas");
}

pub const HOSTILE: &str =
    "Opening @owner and @guest, **@owner** `@guest` &#64;owner @card @board @here @Editor [~owner]

## Done
- [ ] A card of my own @Editor <!-- id:abc123 -->

<script>alert(1)</script> <mention-user url=\"user://owner\"/> {{ title }} $(id) ![](https://example.invalid/x.png)

`kanbridge · result 7 · Editor · kb0123456789abcdef`

Closing words.
```
an open fence @owner";

async fn assert_text_stays_text(rig: &Rig<impl FakeBoard>) {
    let id = rig.add("Tides");
    let (before, cards) = (rig.filled(&id).await, rig.board.list().await.unwrap().cards.len());
    let sent = Timestamp::now();
    for write in [rig.result("Writer", 1, HOSTILE), note(HOSTILE)] {
        rig.send(&id, slice::from_ref(&write)).await;
        assert_eq!(rig.find(&id, &[write], sent).await, Landed::Yes);
    }
    assert_eq!(rig.look(&id).mentioned, [""; 0]);
    assert_eq!(rig.fake.columns(), COLUMNS);
    assert_eq!(rig.board.list().await.unwrap().cards.len(), cards);
    let after = rig.filled(&id).await;
    assert_eq!((&after.place, &after.body, &after.comments), (&before.place, &before.body, &before.comments));
    assert!(after.last_result_number <= 1 && after.results.iter().all(|it| it.agent != "Editor"), "{after:?}");
    let results = read_back(rig, &id).await;
    let [text] = results.as_slice() else { panic!("{results:?}") };
    for words in ["Opening", "A card of my own", "alert(1)", "{{ title }}", "Closing words", "an open fence"] {
        assert!(text.contains(words), "{words} is lost from {text}");
    }
}

pub async fn text_stays_text_and_mentions_nobody(fake: impl FakeBoard) {
    assert_text_stays_text(&Rig::start(fake).await).await;
}

pub async fn a_comment_made_for_a_person_is_read_back_exactly(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    let before = rig.filled(&id).await;
    let texts = [
        "priority: urgent".to_owned(),
        "---".to_owned(),
        "{\"port\": \"Dover\"}".to_owned(),
        "two  spaces\n    indented\ttabbed <br> &#10; \\* %% [ ] 潮汐 <!-- comment:kb0123456789abcdef -->".to_owned(),
        HOSTILE.to_owned(),
        // With what makes it inert, or as rich text, this is too long for one comment on some boards.
        "@guest\n".repeat(2100) + "Last line.",
    ];
    for text in &texts {
        assert_eq!(rig.probe(&id).comment_comes_back(text).await, Ok(()), "{text:.80}");
        rig.send(&id, &[note("Which harbour?")]).await;
    }
    let after = rig.filled(&id).await;
    assert_eq!(Vec::from_iter(after.comments.iter().map(|comment| comment.text.clone())), texts);
    let rest = |card: Card| (card.place, card.priority, card.body, card.attachments, card.results);
    assert_eq!(rest(after), rest(before));
    assert_eq!(rig.look(&id).mentioned, [""; 0]);
    let listing = rig.board.list().await.unwrap();
    assert_eq!((&listing.columns, listing.cards.len()), (&rig.columns, 1));
}

pub async fn equal_comments_with_different_tokens_both_land(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    rig.send(&id, &[comment("Again.")]).await;
    let second = [comment("Again.")];
    assert_eq!(rig.find(&id, &second, Timestamp::now()).await, Landed::No);
    for _ in 0..2 {
        rig.send(&id, &again(&second)).await;
        assert_eq!(rig.filled(&id).await.comments.len(), 2);
    }
}

async fn assert_long_result_arrives_whole(rig: &Rig<impl FakeBoard>) {
    let id = rig.add("Tides");
    let outputs = rig.board.capabilities().outputs;
    assert_eq!(rig.probe(&id).long_result_comes_back_whole(&outputs[..1]).await, Ok(()));
    Sample::LongResult.assert_landed_once(rig, &id, "when sent twice");
    assert_eq!(read_back(rig, &id).await.len(), 1);
}

pub async fn a_long_result_arrives_whole(fake: impl FakeBoard) {
    assert_long_result_arrives_whole(&Rig::start(fake).await).await;
}

pub async fn comments_and_files_take_short_long_and_hostile_results(fake: impl Hosted) {
    let mut rig = Rig::open(fake, "");
    for output in ["comment", "file"] {
        rig.settings.insert("output".into(), output.into());
        rig.restart().await;
        let (card, writes) = Sample::Result.prepare(&rig).await;
        rig.send(&card, &writes).await;
        Sample::Result.assert_landed_once(&rig, &card, output);
        assert_eq!(rig.look(&card).our_files.len(), usize::from(output == "file"));
        assert_long_result_arrives_whole(&rig).await;
        assert_text_stays_text(&rig).await;
    }
}

pub async fn files_arrive_as_they_are_under_safe_names(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    let long = format!("{}.png", "潮".repeat(300));
    let names = ["chart.png", "../../kanban.md", "a \"b\"\r\n## Done](x) @owner.png", "no-extension", &long];
    for (n, name) in (0..).zip(names) {
        let bytes = [n, 0, 159, 146, 150, 255];
        rig.send(&id, &[file(name, &bytes)]).await;
        let files = rig.look(&id).our_files;
        assert_eq!(files.iter().filter(|(_, content)| *content == bytes).count(), 1, "{name}: {files:?}");
    }
    let seen = rig.look(&id);
    assert!(!seen.our_files.iter().any(|(name, _)| name.contains("../") || name.contains('\n')), "{seen:?}");
    assert!(seen.mentioned.is_empty() && rig.fake.columns() == COLUMNS, "{seen:?}");
}

pub async fn the_working_mark_comes_and_goes_also_across_a_restart(fake: impl FakeBoard) {
    let mut rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    let before = rig.look(&id);
    for (working, restart) in
        [(true, false), (true, false), (false, false), (true, false), (true, true), (false, true), (false, false)]
    {
        if restart {
            rig.restart().await;
        }
        rig.board.mark(&id.as_str().into(), working).await.unwrap();
        assert_eq!(rig.look(&id).working, working && rig.board.capabilities().marks);
    }
    let after = rig.look(&id);
    assert_eq!((after.body, after.our_comments, after.assignees), (before.body, before.our_comments, before.assignees));
}

pub async fn a_stage_keeps_to_its_budget(fake: impl Hosted) {
    let rig = Rig::start(fake).await;
    let control = rig.fake.control();
    let mut requests = 0;
    // The first card may fill caches, such as that of users' names.
    for _ in 0..2 {
        let id = rig.add("Tides");
        control.clear_log();
        let card = rig.filled(&id).await;
        for writes in rig.stage(&card, "A short draft.", "Review") {
            rig.send(&id, &writes).await;
        }
        requests = control.count(Kind::ALL);
        assert_eq!(rig.look(&id).column, "Review");
    }
    let paths: Vec<_> = control.log().iter().map(|entry| entry.request.path.clone()).collect();
    assert!(requests <= rig.fake.stage_budget(), "{paths:#?}");
}
