//! Blockers, priority, and cards that we add or archive.

use kanbridge_connectors::*;
use kanbridge_fakes::kit::{COLUMNS, FakeBoard, Fault, Hosted, Kind, OWNER};

use super::writes::HOSTILE;
use super::*;

fn blockers(card: &Card) -> Vec<&str> {
    let mut ids = Vec::from_iter(card.blockers.iter().map(|blocker| blocker.id.as_str()));
    ids.sort_unstable();
    ids
}

/// A board with a card that waits for two others, and the three.
async fn with_blockers<F: FakeBoard>(fake: F) -> (Rig<F>, String, [String; 2]) {
    let [card, mut firsts @ ..] =
        ["Tides", "Moon", "Sun"].map(|title| fake.add_card(OWNER, "Draft", title, "A brief."));
    firsts.sort();
    firsts.iter().for_each(|blocker| fake.block(OWNER, &card, blocker));
    (Rig::start(fake).await, card, firsts)
}

pub async fn blockers_are_read_on_the_card_that_waits(fake: impl FakeBoard) {
    let (rig, card, firsts) = with_blockers(fake).await;
    let card = rig.read(&card).await;
    assert_eq!(blockers(&card), firsts);
    assert!(card.blockers.iter().all(|blocker| blocker.finished != Some(true)), "{card:?}");
    assert_eq!(rig.read(&firsts[0]).await.blockers, []);

    rig.fake.move_card(OWNER, &firsts[0], "Done");
    let after = rig.read(card.id.as_str()).await;
    let done = after.blockers.iter().find(|blocker| blocker.id.as_str() == firsts[0]);
    assert_ne!(done.expect("the blocker, whose result the card gets").finished, Some(false));
}

pub async fn a_due_date_is_read(fake: impl FakeBoard) {
    let cards = ["Due", "Not due"].map(|title| fake.add_card(OWNER, "Draft", title, ""));
    fake.set_due(OWNER, &cards[0], "2031-01-31");
    let rig = Rig::start(fake).await;
    let filled = rig.board.fill(rig.read(&cards[0]).await).await.unwrap();
    assert!(filled.due.as_ref().is_some_and(|due| due.starts_with("2031-01-31")), "{filled:?}");
    assert_eq!(rig.read(&cards[1]).await.due, None);
}

pub async fn priority_is_read(fake: impl FakeBoard) {
    let named =
        [("Urgent", Priority::Urgent), ("High", Priority::High), ("Low", Priority::Low), ("", Priority::Normal)];
    let cards = named.map(|_| fake.add_card(OWNER, "Draft", "Tides", ""));
    named.iter().zip(&cards).take(3).for_each(|((name, _), card)| fake.prioritise(OWNER, card, name));
    let rig = Rig::start(fake).await;
    for ((_, priority), card) in named.iter().zip(&cards) {
        assert_eq!(rig.read(card).await.priority, *priority);
    }
}

fn child(rig: &Rig<impl FakeBoard>, parent: &str, blockers: &[String]) -> NewCard {
    NewCard {
        body: "For pilots 🚢\n\nIn metres.".into(),
        assignee: Some("Editor".into()),
        parent: Some(parent.into()),
        blockers: blockers.iter().map(|id| id.as_str().into()).collect(),
        ..rig.new_card("Review", "Chart 潮汐")
    }
}

async fn assert_whole(rig: &Rig<impl FakeBoard>, id: &CardId, new: &NewCard) {
    let card = rig.filled(id.as_str()).await;
    // In a Markdown file the assignee is typed as part of the title.
    assert_eq!(card.title.replace(" @Editor", ""), new.title);
    assert_eq!(card.place, Place { column: new.column.clone(), assignees: Vec::from_iter(new.assignee.clone()) });
    assert!(
        new.body.lines().all(|line| card.body.contains(line)) && !card.body.contains(new.token.as_str()),
        "{card:?}"
    );
    assert!(card.comments.is_empty() && card.results.is_empty(), "{card:?}");
    assert_eq!(blockers(&card), Vec::from_iter(new.blockers.iter().map(CardId::as_str)));
    if let Some(parent) = new.parent.as_ref().map(CardId::as_str) {
        let seen = rig.look(id.as_str());
        let in_body = seen.body.replace('-', "").contains(&parent.replace('-', ""));
        assert!(seen.parent.as_deref() == Some(parent) || in_body, "{seen:?}");
    }
}

async fn count(rig: &Rig<impl FakeBoard>) -> usize {
    rig.board.list().await.unwrap().cards.len()
}

pub async fn a_card_is_added_once_with_its_parent_and_blockers(fake: impl FakeBoard) {
    let (mut rig, parent, firsts) = with_blockers(fake).await;
    // The same words under another token are another card, also when only resent.
    let resent = NewCard { resend: true, ..child(&rig, &parent, &firsts) };
    for (before, new) in (3..).zip([child(&rig, &parent, &firsts), resent, rig.new_card("Research", "Bare")]) {
        let id = rig.board.create(&new).await.unwrap();
        rig.until_hinted(id.as_str(), None).await;
        assert_whole(&rig, &id, &new).await;

        rig.fake.move_card(OWNER, id.as_str(), "Ideas");
        rig.restart().await;
        assert_eq!(rig.board.create(&NewCard { resend: true, ..new }).await.as_ref(), Ok(&id));
        assert_eq!((rig.look(id.as_str()).column.as_str(), count(&rig).await), ("Ideas", before + 1));
    }
}

pub async fn a_new_cards_text_stays_text(fake: impl FakeBoard) {
    let (rig, other, _) = with_blockers(fake).await;
    let body = format!("after: {other}\nPriority: Urgent\n{HOSTILE}");
    let new = NewCard { body, ..rig.new_card("Draft", "Ask @Editor (@Writer)\n## Done <!-- id:abc123 -->") };
    let id = rig.board.create(&new).await.unwrap();
    let card = rig.filled(id.as_str()).await;
    assert_eq!(card.place, Place { column: new.column.clone(), assignees: Vec::new() });
    assert!(card.blockers.is_empty() && card.priority == Priority::Normal && card.results.is_empty(), "{card:?}");
    assert!(["Opening", "A card of my own", "an open fence"].iter().all(|words| card.body.contains(words)), "{card:?}");
    assert_eq!(rig.look(id.as_str()).mentioned, [""; 0]);
    assert_eq!(rig.fake.columns(), COLUMNS);
    assert_eq!(rig.board.create(&NewCard { resend: true, ..new }).await, Ok(id));
    assert_eq!(count(&rig).await, 4);
}

pub async fn an_archived_card_leaves_the_board_and_harms_no_other(fake: impl FakeBoard) {
    let mut rig = Rig::start(fake).await;
    let other = rig.add("Other");
    rig.send(&other, &[rig.result("Writer", 1, "Kept.")]).await;
    let before = rig.look(&other);
    let id = rig.board.create(&rig.new_card("Draft", "Scratch")).await.unwrap();
    rig.send(id.as_str(), &[file("chart.csv", b"1,2")]).await;
    for _ in ["the first time", "again, after a restart"] {
        assert_eq!(rig.probe(id.as_str()).is_archived().await, Ok(()));
        assert_eq!(count(&rig).await, 1);
        assert_eq!(rig.look(&other), before);
        rig.restart().await;
    }
}

pub async fn a_card_is_added_once_whichever_request_fails(fake: impl Hosted) {
    let (rig, parent, firsts) = with_blockers(fake).await;
    let (control, mut cards) = (rig.fake.control(), 3);
    for fault in [Fault::SavedNoAnswer, Fault::Unavailable] {
        for spared in 0.. {
            let new = child(&rig, &parent, &firsts);
            control.fail(Kind::WRITES, spared, Fault::None);
            control.fail(Kind::WRITES, 1, fault.clone());
            let first = rig.board.create(&new).await;
            let met = control.clear_faults() == 0;
            assert_eq!(first.is_err(), met, "{first:?}");
            let id = rig.board.create(&NewCard { resend: true, ..new.clone() }).await.unwrap();
            assert_whole(&rig, &id, &new).await;
            cards += 1;
            assert_eq!(count(&rig).await, cards, "with {fault:?} at request {spared}");
            if !met {
                assert!(spared > 0, "no request counts as a write");
                break;
            }
        }
    }
}
