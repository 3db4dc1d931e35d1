//! `check --live` on a hosted board.

use serde_json::json;

use super::*;

/// In the title of a card, in the board's name and in the vendor's errors.
const PRIVATE: &str = "Zanzibar";

/// The title of each open card.
fn titles(site: &Site) -> Vec<String> {
    let listing = site.project.json(&["cards"]);
    let columns = listing["boards"][0]["columns"].as_array().unwrap().iter();
    let cards = columns.flat_map(|column| column["cards"].as_array().unwrap());
    cards.map(|card| card["title"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_says_nothing_private(site: &Site, said: &str) {
    let secrets = site.fake.env().into_iter().map(|(_, value)| value);
    let of_the_board = [PRIVATE, OWNER, GUEST, "127.0.0.1", "http"].into_iter().chain(COLUMNS).chain(AGENTS);
    for word in secrets.chain(of_the_board.map(str::to_owned)) {
        // `Failed` is a column, and the verdict too.
        assert!(!said.replace("\nFailed. ", "").contains(&word), "{word} is in:\n{said}");
    }
}

pub async fn the_live_check_passes_beside_a_daemon_and_leaves_nothing(mut site: Site) {
    // Some boards put each new card in their first column, whichever was asked for.
    let route = "routes = [{ column = 'Ideas', agent = 'Writer', next = 'Review' }]";
    site.board.extend(route.parse::<toml::Table>().unwrap());
    let other = site.fake.add_card(OWNER, "Research", PRIVATE, "A brief.");
    let before = site.look(&other);
    site.start().await;

    let (passed, said) = site.says(&["check", "--live"]);
    assert!(passed && !said.contains("skipped") && said.contains("ok       move it"), "{said}");
    assert_says_nothing_private(&site, &said);
    assert_eq!((titles(&site), site.look(&other)), (vec![PRIVATE.to_owned()], before));
    site.ends_with_runs(0);
}

pub async fn a_failed_live_check_archives_its_card_and_quotes_nothing(site: Site) {
    site.write_board(PRIVATE, site.board.clone());
    let words = format!("{OWNER} may not write on {PRIVATE} in Ideas, see https://{PRIVATE}.example");
    let refusal = json!({ "message": words, "errorMessages": [words], "errors": [{ "message": words }] });
    // The first requests add the card.
    site.control().fail(&[Kind::Write], 3, Fault::None);
    site.control().fail(&[Kind::Write], 1, Fault::Reply(Reply::json(400, &refusal)));
    let (passed, said) = site.says(&["check", "--live"]);
    assert!(!passed && said.contains("was refused") && said.contains("ok       archive it"), "{said}");
    assert_says_nothing_private(&site, &said);
    assert!(site.project.read_state("live-check-errors.txt").contains("answered"));
    assert_eq!(titles(&site), [""; 0]);

    // The card is added, but its id never arrives.
    site.control().fail(&[Kind::Write], 1, Fault::SavedNoAnswer);
    let (passed, said) = site.says(&["check", "--live", "--json"]);
    let steps = serde_json::from_str::<serde_json::Value>(&said).unwrap()["boards"][0]["steps"].take();
    let outcomes = Vec::from_iter(steps.as_array().unwrap().iter().map(|step| step["outcome"].as_str().unwrap()));
    assert!(!passed && outcomes.ends_with(&["failed", "ok"]), "{said}");
    assert_says_nothing_private(&site, &said);
    assert_eq!(titles(&site), [""; 0]);
}

pub async fn an_interrupted_live_check_archives_its_card(site: Site) {
    site.write_board("main", site.board.clone());
    let creation = site.control().hold(&[Kind::Write], Moment::BeforeAnswering);
    let mut check = site.project.spawn(&["check", "--live"]);
    creation.reached().await;
    check.interrupt();
    eventually("the check has heard of it", || check.log().contains("Archiving")).await;
    creation.release();
    assert_eq!(check.exit().code(), Some(1));
    assert_eq!(titles(&site), [""; 0]);
    assert!(site.control().count(&[Kind::Write]) < 5, "the steps went on");
}
