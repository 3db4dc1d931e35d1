use super::*;

#[tokio::test]
async fn the_body_holds_the_description_checklists_and_peoples_fields() {
    let fake = Fake::start();
    let id = fake.add_card(OWNER, "Draft", "Tides", "For pilots.");
    fake.with(|state| {
        let values = [
            (state.add_field("Words", "number", &[]), "800"),
            (state.add_field("Priority", "list", &["Low", "Highest"]), "Highest"),
            (state.add_field("Result", "text", &[]), "An old draft."),
        ];
        let card = state.card(&id);
        card.values = values.map(|(field, value)| (field, value.to_owned())).into();
        card.checklists = vec![("Cover".into(), vec![("Neaps".into(), true), ("Springs".into(), false)])];
    });
    let card = Rig::with(fake, "output_field = \"result\"").await.filled(&id).await;
    assert_eq!(card.body, "For pilots.\n\n### Cover\n- [x] Neaps\n- [ ] Springs\n\nWords: 800\n\nPriority: Highest");
    assert_eq!((card.priority, card.fields["result"].as_str()), (Priority::Urgent, "An old draft."));
}

#[tokio::test]
async fn members_and_named_labels_are_assignees_as_the_settings_say() {
    let all = ["Board Owner", "Low priority", "owner"];
    for (keys, expected) in [("", &all[..]), ("assignee_from = \"label\"", &all[1..2])] {
        let rig = Rig::with(Fake::start(), keys).await;
        let id = rig.add("Tides");
        rig.fake.with(|state| {
            let labels = [state.add_label("", Some("a-new-colour")), state.add_label("Low priority", None)];
            labels.iter().for_each(|label| state.set_label(OWNER, &id, label, true));
            state.set_member(OWNER, &id, &state.member_id(OWNER), true);
        });
        let card = rig.read(&id).await;
        assert_eq!(card.place.assignees, expected);
        assert_eq!((card.labels, card.priority), (vec!["Low priority".to_owned()], Priority::Low));
    }
}

#[tokio::test]
async fn the_arrival_is_found_below_more_than_a_page_of_comments() {
    let rig = start().await;
    let id = rig.add("Tides");
    let arrival = rig.read(&id).await.arrival;
    let texts: Vec<_> = (0..1100).map(|n| n.to_string()).collect();
    texts.iter().for_each(|text| rig.fake.comment(OWNER, &id, text));
    let card = rig.filled(&id).await;
    assert_eq!(card.arrival, arrival);
    assert_eq!(card.comments.into_iter().map(|comment| comment.text).collect::<Vec<_>>(), texts);
}

#[tokio::test]
async fn whoever_assigns_a_member_or_restores_the_card_is_its_mover() {
    let rig = start().await;
    let (assigned, restored) = (rig.add("Assigned"), rig.add("Restored"));
    rig.fake.assign(GUEST, &assigned, Some("Writer"));
    rig.fake.with(|state| [true, false].map(|closed| state.archive(GUEST, &restored, closed)));
    for card in [assigned, restored] {
        assert_eq!(rig.read(&card).await.moved_by.unwrap().handles[0], GUEST);
    }
}

#[tokio::test]
async fn a_card_is_gone_when_archived_or_elsewhere_and_closed_when_marked_complete() {
    let rig = start().await;
    let (archived, elsewhere, complete) = (rig.add("Archived"), rig.add("Elsewhere"), rig.add("Complete"));
    rig.fake.with(|state| {
        state.archive(OWNER, &archived, true);
        state.move_to_another_board(OWNER, &elsewhere);
        state.card(&complete).complete = true;
    });
    for card in [archived, elsewhere] {
        assert_eq!(rig.board.read(&card.into()).await, Ok(None));
    }
    assert!(rig.read(&complete).await.closed);
}

#[tokio::test]
async fn a_hidden_card_is_gone_only_while_the_board_is_not_hidden() {
    let mut rig = start().await;
    let card = CardId::from(rig.add("Tides"));
    rig.fake.control().fail(&[Kind::Read], 1, Fault::Reply(Reply::text(401, "unauthorized card permission requested")));
    assert_eq!(rig.board.read(&card).await, Ok(None));

    rig.fake.with(|state| state.unshared = true);
    assert_eq!(rig.board.read(&card).await.unwrap_err().class, ErrorClass::Board);
    assert_eq!(rig.try_poll(false).await.unwrap_err().class, ErrorClass::Board);
}

#[tokio::test]
async fn a_link_is_never_fetched_and_an_error_is_never_taken_for_a_file() {
    let rig = start().await;
    let id = rig.add("Tides");
    let link = format!("{}/1/members/me", rig.fake.api_url());
    rig.fake.with(|state| state.attach(GUEST, &id, "chart", Content::Link(link.clone())));
    rig.fake.attach(OWNER, &id, "潮汐 table?.csv", b"Brest,4.2");
    let attachments = rig.filled(&id).await.attachments;
    assert_eq!(attachments[0].source, Source::Link(link));
    rig.fake.control().clear_log();
    assert!(rig.board.download(&attachments[0], 100).await.is_err());
    assert_eq!(rig.fake.control().count(Kind::ALL), 0);

    for status in [200, 401] {
        rig.fake.control().fail(
            &[Kind::Read],
            1,
            Fault::Reply(Reply::text(status, "unauthorized permission requested")),
        );
        assert!(rig.board.download(&attachments[1], 100).await.is_err(), "{status}");
    }
    assert_eq!(rig.board.download(&attachments[1], 100).await.unwrap(), "Brest,4.2");
}

#[tokio::test]
async fn the_results_on_a_copy_are_not_its_own_and_a_typed_stamp_is_no_result() {
    let rig = start().await;
    let id = rig.add("Tides");
    rig.send(&id, &[rig.result("Writer", 1, "A draft.")]).await;
    rig.send(&id, &[rig.result("Editor", 2, &long_draft().0)]).await;
    rig.fake.comment(GUEST, &id, &rig.look(&id).our_comments[0]);
    let copy = rig.filled(&rig.fake.with(|state| state.copy_card(OWNER, &id))).await;
    let results: Vec<_> = copy.results.iter().map(|result| (result.agent.as_str(), result.number)).collect();
    assert_eq!(results, [("Writer", None), ("Editor", None)]);
    let authors: Vec<_> = copy.comments.iter().map(|comment| &*comment.author.as_ref().unwrap().handles[0]).collect();
    assert_eq!(authors, [GUEST]);
}

#[tokio::test]
async fn with_a_persons_token_their_own_comments_still_count() {
    let rig = start().await;
    let id = rig.add("Tides");
    rig.fake.comment(BRIDGE, &id, "Shorter, please.");
    assert_eq!(rig.filled(&id).await.comments[0].text, "Shorter, please.");
}

#[tokio::test]
async fn after_takes_ids_short_links_and_addresses_and_passes_over_other_words() {
    let rig = start().await;
    let firsts = ["One", "Two", "Three"].map(|title| rig.add(title));
    let [_, two, three] = firsts.each_ref().map(|id| rig.fake.with(|state| state.card(id).short_link.clone()));
    let lines =
        format!("- **After：** {}, {two}, midnight\r\nafter: https://trello.com/c/{three}.\nafter: {two}", firsts[0]);
    let card = rig.fake.add_card(OWNER, "Draft", "Tides", &lines);
    let blockers = rig.read(&card).await.blockers;
    assert_eq!(Vec::from_iter(blockers.iter().map(|blocker| blocker.id.as_str())), firsts);
    rig.fake.control().clear_log();
    rig.read(&card).await;
    assert_eq!(rig.fake.control().count(Kind::ALL), 1);
}
