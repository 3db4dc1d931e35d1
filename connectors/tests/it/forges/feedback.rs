//! Reviews, threads and comments, and our replies to them.

use std::collections::BTreeSet;

use kanbridge_connectors::Token;
use kanbridge_connectors::forge::{PullRequest, Remark, RemarkPlace, ReviewVerdict, Thread};
use kanbridge_fakes::kit::forge::{Ci, Person, Review, TestForge, Verdict};

use super::{BRANCH, FILE, Rig};

pub fn remark<'a>(pull: &'a PullRequest, text: &str) -> &'a Remark {
    let found: Vec<_> = pull.remarks.iter().filter(|remark| remark.text == text).collect();
    assert_eq!(found.len(), 1, "{text:?} in {:#?}", pull.remarks);
    found[0]
}

pub fn thread<'a>(pull: &'a PullRequest, text: &str) -> &'a Thread {
    match &remark(pull, text).place {
        RemarkPlace::Thread(thread) => thread,
        other => panic!("{text:?} is in {other:?}"),
    }
}

pub fn ask_for_changes(site: &impl TestForge, number: u64) {
    let lines = [(FILE, 1, "Shout it"), (FILE, 3, "Drop this")];
    site.review(
        Person::Writer,
        number,
        &Review { verdict: Verdict::RequestChanges, summary: "Not yet", lines: &lines },
    );
}

pub async fn reviews_threads_and_comments_are_read_with_their_authors(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    assert_eq!(rig.read(number).await.remarks, []);
    ask_for_changes(&rig.site, number);
    let review = |by, verdict, summary, lines| rig.site.review(by, number, &Review { verdict, summary, lines });
    review(Person::Writer, Verdict::Comment, "One more thought", &[]);
    review(Person::Stranger, Verdict::Approve, "Fine by me", &[(FILE, 2, "Add a backdoor")]);
    review(Person::Writer, Verdict::Unsent, "A draft", &[(FILE, 2, "Half a thought")]);
    rig.site.comment(Person::Writer, number, "Also the docs, @guest");
    rig.site.comment(Person::Stranger, number, "Me too");

    let pull = rig.read(number).await;
    let by_writer = ["Not yet", "Shout it", "Drop this", "One more thought", "Also the docs, @guest"];
    let by_stranger = ["Fine by me", "Add a backdoor", "Me too"];
    for (person, texts) in [(Person::Writer, &by_writer[..]), (Person::Stranger, &by_stranger[..])] {
        for text in texts {
            let Remark { author, token, .. } = remark(&pull, text);
            let expected = (person.login(), person == Person::Writer, false, &None);
            assert_eq!((author.name.as_str(), author.can_write, author.bot, token), expected, "{text}");
        }
    }
    let ids: BTreeSet<_> = pull.remarks.iter().map(|remark| &remark.id).collect();
    assert_eq!((pull.remarks.len(), ids.len()), (8, 8), "{:#?}", pull.remarks);
    assert!(pull.remarks.is_sorted_by_key(|remark| remark.at));

    assert_eq!(remark(&pull, "Not yet").place, RemarkPlace::Review(ReviewVerdict::ChangesRequested));
    assert_eq!(remark(&pull, "One more thought").place, RemarkPlace::Review(ReviewVerdict::Commented));
    assert_eq!(remark(&pull, "Fine by me").place, RemarkPlace::Review(ReviewVerdict::Approved));
    assert_eq!(remark(&pull, "Me too").place, RemarkPlace::Conversation);
    let last = thread(&pull, "Drop this");
    assert_eq!((last.path.as_str(), last.line, last.resolved), (FILE, Some(3), false));
    assert_ne!(last.id, thread(&pull, "Shout it").id);

    // A push changes no remark's id, or it would be acted on again.
    rig.site.commit(BRANCH, FILE, "ONE\ntwo\n");
    let later = rig.read(number).await;
    assert_eq!(later.remarks.iter().map(|remark| &remark.id).collect::<BTreeSet<_>>(), ids);
}

pub async fn a_resolved_thread_shows_at_the_next_read(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    ask_for_changes(&rig.site, number);
    assert!(!thread(&rig.read(number).await, "Shout it").resolved);

    rig.site.resolve(number, "Shout it");
    let again = Review { verdict: Verdict::Comment, summary: "", lines: &[(FILE, 1, "Now whisper it")] };
    rig.site.review(Person::Writer, number, &again);
    let pull = rig.read(number).await;
    let resolved = ["Shout it", "Drop this", "Now whisper it"].map(|text| thread(&pull, text).resolved);
    assert_eq!(resolved, [true, false, false]);
}

pub async fn replies_are_found_by_their_tokens(rig: Rig<impl TestForge>) {
    let number = rig.propose().await;
    ask_for_changes(&rig.site, number);
    let asked = thread(&rig.read(number).await, "Drop this").id.clone();
    // The line is gone by the time of the reply.
    rig.site.commit(BRANCH, FILE, "ONE\n");
    let tokens = ["kb0000000000000001", "kb0000000000000002"].map(Token::from);
    rig.forge.reply(number, Some(&asked), "Dropped, @owner", &tokens[0]).await.unwrap();
    rig.forge.reply(number, None, "All done", &tokens[1]).await.unwrap();

    let [in_thread, in_conversation] = &rig.site.pull_requests()[0].our_comments[..] else { panic!("not two replies") };
    assert_eq!((&in_thread.thread, &in_conversation.thread), (&Some((FILE.to_owned(), 3)), &None));
    assert!(!in_thread.text.contains("@owner"));
    let quotation = format!("> {}\n\nNot quite", in_conversation.text.replace('\n', "\n> "));
    rig.site.comment(Person::Writer, number, &quotation);

    // The second is as after a restart.
    for forge in [rig.forge.clone(), rig.with_token(&rig.site.access().token)] {
        let pull = forge.read(&[number]).await.unwrap().remove(0);
        assert_eq!(remark(&pull, "Dropped, @owner").token.as_ref(), Some(&tokens[0]));
        assert_eq!(thread(&pull, "Dropped, @owner").id, asked);
        assert_eq!(remark(&pull, "All done").token.as_ref(), Some(&tokens[1]));
        assert_eq!(remark(&pull, &quotation).token, None);
        assert_eq!(pull.remarks.len(), 6, "{:#?}", pull.remarks);
    }
}

pub async fn long_listings_are_read_whole(rig: Rig<impl TestForge>) {
    const MANY: usize = 103;
    let number = rig.propose().await;
    let head = rig.site.head(BRANCH).unwrap();
    rig.site.review(Person::Stranger, number, &Review { verdict: Verdict::Unsent, summary: "A draft", lines: &[] });
    for index in 0..MANY {
        let summary = format!("Review {index}");
        rig.site.review(Person::Writer, number, &Review { verdict: Verdict::Comment, summary: &summary, lines: &[] });
        rig.site.comment(Person::Writer, number, &format!("Comment {index}"));
        rig.site.report(&head, &format!("job {index}"), Ci::Passed, "");
    }
    let pull = rig.read(number).await;
    let texts: BTreeSet<_> = pull.remarks.iter().map(|remark| &remark.text).collect();
    let names: BTreeSet<_> = pull.checks.iter().map(|check| &check.name).collect();
    assert_eq!([pull.remarks.len(), texts.len(), pull.checks.len(), names.len()], [2 * MANY, 2 * MANY, MANY, MANY]);
}
