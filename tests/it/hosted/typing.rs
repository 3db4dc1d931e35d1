//! Cards that are not work yet.

use super::*;
use crate::support::title_in;

fn route_by_column(site: &mut Site) {
    let keys = "routes = [{ column = 'Draft', agent = 'Writer', next = 'Done' }]";
    site.board.extend(keys.parse::<toml::Table>().unwrap());
}

pub async fn a_new_card_waits_for_its_text_and_a_dragged_one_does_not(mut site: Site) {
    route_by_column(&mut site);
    // A new card then waits for 20 seconds.
    site.set("settle", "2s");
    site.start().await;
    let control = site.control();
    let new = site.fake.add_card(OWNER, "Draft", "New", "For");
    let dragged = site.fake.add_card(OWNER, "Ideas", "Dragged", "");
    let polls = control.count(&[Kind::Poll]);
    eventually("a poll has shown both", || control.count(&[Kind::Poll]) > polls + 1).await;
    site.fake.move_card(OWNER, &dragged, "Draft");
    eventually("the dragged card rests in Done", || site.rests_in(&dragged, "Done")).await;
    eventually("the new card waits", || site.says(&["why", &new]).1.contains("stops changing")).await;

    site.fake.edit_body(OWNER, &new, "For pilots.");
    assert!(site.says(&["retry", &new]).0);
    eventually("the new card rests in Done", || site.rests_in(&new, "Done")).await;
    site.ends_with_runs(2);
    assert!(site.model.requests()[1].prompt.contains("For pilots."));
}

/// The text changes during each of the first looks at the card, so that the test depends on no timing.
pub async fn a_card_runs_once_its_text_has_stopped_changing(mut site: Site) {
    route_by_column(&mut site);
    site.set("settle", "10ms");
    site.start().await;
    let control = site.control();
    let mut read = control.hold(&[Kind::Read], Moment::BeforeSaving);
    let card = site.fake.add_card(OWNER, "Draft", "Tides", "For");
    for text in ["For pi", "For pilots", "For pilots and", "For pilots and divers."] {
        read.reached().await;
        site.fake.edit_body(OWNER, &card, text);
        let next = control.hold(&[Kind::Read], Moment::BeforeSaving);
        std::mem::replace(&mut read, next).release();
    }
    read.release();
    eventually("the card rests in Done", || site.rests_in(&card, "Done")).await;
    site.ends_with_runs(1);
    assert!(site.model.requests()[0].prompt.contains("For pilots and divers."));
}

pub async fn a_blank_card_waits_until_it_is_typed_and_takes_no_room(mut site: Site) {
    route_by_column(&mut site);
    site.board.extend("wip_limits = { Draft = 1 }".parse::<toml::Table>().unwrap());
    let blank = site.fake.add_card(OWNER, "Draft", "", "");
    site.start().await;
    eventually("the blank card is held", || site.says(&["why", &blank]).1.contains("the card is blank")).await;
    let other = site.fake.add_card(OWNER, "Draft", "Other", "");
    eventually("the other card rests in Done", || site.rests_in(&other, "Done")).await;
    site.ends_with_runs(1);
    assert_eq!(title_in(&site.model.requests()[0].prompt), "Other");

    site.start().await;
    site.fake.edit_body(OWNER, &blank, "Write about tides.");
    eventually("the card rests in Done", || site.rests_in(&blank, "Done")).await;
    assert!(site.model.requests()[1].prompt.contains("Write about tides."));
}
