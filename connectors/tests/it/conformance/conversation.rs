//! Who wrote a comment, where it stands among the results, and the read before a move.

use kanbridge_connectors::*;
use kanbridge_fakes::kit::{FakeBoard, GUEST, Hosted, Kind, OWNER};

use super::*;

/// All that the engine compares to tell whether a person has written something.
fn words(mut text: CardText) -> CardText {
    for comment in &mut text.comments {
        comment.precedes_result = None;
    }
    text
}

async fn text_before_move(rig: &Rig<impl FakeBoard>, id: &str) -> CardText {
    rig.board.read_with_text(&id.into()).await.expect("a read").expect("a card that exists").1
}

fn places(card: Card) -> Vec<(String, Option<u32>)> {
    card.comments.into_iter().map(|comment| (comment.text.trim().to_owned(), comment.precedes_result)).collect()
}

pub async fn the_read_before_a_move_agrees_with_a_fill_whatever_we_have_written(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    rig.fake.assign(OWNER, &id, Some("Writer"));
    rig.fake.comment(GUEST, &id, "Shorter, **please**.");
    rig.send(&id, &[comment("Use metres.\nAnd a chart.")]).await;
    rig.send(&id, &[comment(&long_draft().0.repeat(2))]).await;
    if rig.fake.features().uploads {
        rig.fake.attach(OWNER, &id, "depths.csv", b"4.2");
    }
    let given = words(rig.filled(&id).await.into());
    rig.board.mark(&id.as_str().into(), true).await.unwrap();
    let long = rig.result("Writer", 2, &long_draft().0);
    for write in [note("It lacks a tool."), rig.result("Writer", 1, "A draft."), file("chart.csv", b"1,2"), long] {
        rig.send(&id, std::slice::from_ref(&write)).await;
        assert!(words(text_before_move(&rig, &id).await) == given, "after {:.80}", format!("{:?}", write.change));
    }

    // More than come along with a card on any board.
    for number in 0..120 {
        rig.fake.comment(OWNER, &id, &format!("Remark {number}"));
    }
    rig.fake.edit_body(OWNER, &id, "For pilots.");
    rig.fake.move_card(OWNER, &id, "Review");
    let (card, text) = rig.board.read_with_text(&id.as_str().into()).await.unwrap().unwrap();
    let filled = rig.filled(&id).await;
    assert_eq!((&card.place, &card.arrival), (&filled.place, &filled.arrival));
    assert!(text.body.contains("For pilots."), "{}", text.body);
    assert!(words(text) == words(filled.into()));

    rig.fake.delete_card(OWNER, &id);
    assert_eq!(rig.board.read_with_text(&id.into()).await.unwrap(), None);
}

pub async fn a_comment_names_the_first_result_after_it(fake: impl FakeBoard) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    // In a file, what stands above our first line is the body.
    rig.send(&id, &[note("It waits.")]).await;
    let is_file = !rig.fake.features().users;
    for (number, text) in [(1, "First."), (2, "Second.")] {
        if is_file {
            rig.send(&id, &[comment(text)]).await;
        } else {
            rig.fake.comment(OWNER, &id, text);
        }
        let to = if is_file { Output::File } else { Output::Comment };
        rig.send(&id, &[write(Change::Result { agent: "Writer".into(), number, text: "A draft.".into(), to })]).await;
    }
    rig.send(&id, &[comment("Third.")]).await;
    let expected = [("First.".into(), Some(1)), ("Second.".into(), Some(2)), ("Third.".into(), None)];
    assert_eq!(places(rig.filled(&id).await), expected);
}

pub async fn times_place_a_comment_among_results_that_are_no_comments(fake: impl Hosted) {
    let rig = Rig::start(fake).await;
    for to in [rig.board.capabilities().outputs[0].clone(), Output::File] {
        let id = rig.add("Tides");
        for (number, text) in [(1, "First."), (2, "Second.")] {
            rig.fake.comment(OWNER, &id, text);
            rig.fake.let_time_pass();
            let result = Change::Result { agent: "Writer".into(), number, text: "A draft.".into(), to: to.clone() };
            rig.send(&id, &[write(result)]).await;
            rig.fake.let_time_pass();
        }
        rig.fake.comment(OWNER, &id, "Third.");
        let expected = [("First.".into(), Some(1)), ("Second.".into(), Some(2)), ("Third.".into(), None)];
        assert_eq!(places(rig.filled(&id).await), expected, "{to:?}");
    }
}

pub async fn only_another_programs_comment_is_a_bots(fake: impl Hosted) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    rig.fake.comment(OWNER, &id, "Typed.");
    rig.fake.comment_as_bot(&id, "The build passed.");
    rig.send(&id, &[comment("Typed on our page.")]).await;
    for comments in [rig.filled(&id).await.comments, text_before_move(&rig, &id).await.comments] {
        let found: Vec<_> = comments.iter().map(|comment| (comment.text.trim(), comment.is_from_bot)).collect();
        assert_eq!(found, [("Typed.", false), ("The build passed.", true), ("Typed on our page.", false)]);
    }
}

pub async fn the_read_before_a_move_fetches_no_result(fake: impl Hosted) {
    let rig = Rig::start(fake).await;
    let id = rig.add("Tides");
    rig.fake.comment(OWNER, &id, "Shorter, please.");
    let (long, control) = (long_draft().0, rig.fake.control());
    rig.send(&id, &[rig.result("Writer", 1, "| Port | Height |\n|---|---|\n| Brest | 4.2 m |")]).await;
    rig.send(&id, &[write(Change::Result { agent: "Writer".into(), number: 2, text: long, to: Output::File })]).await;
    rig.filled(&id).await;
    control.clear_log();
    text_before_move(&rig, &id).await;
    let paths: Vec<_> = control.log().iter().map(|entry| entry.request.path.clone()).collect();
    assert_eq!(control.count(Kind::ALL), rig.fake.requests_before_move(), "{paths:#?}");
    assert!(
        paths.len() == 1 || paths[paths.len() - 1].ends_with(&format!("/{id}")),
        "the place is not read last: {paths:#?}"
    );
}
