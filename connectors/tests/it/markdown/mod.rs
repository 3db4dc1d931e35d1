//! A real file as the board: how it is read, how it is edited, and how it is shared with people who save it.

mod editing;
mod properties;
mod reading;
mod saves;

use kanbridge_connectors::*;
use kanbridge_fakes::markdown::Fake;

use crate::conformance::Rig;

board_conformance!(Fake::start());

/// A board with this text that has not been polled.
fn open(text: &str) -> Rig<Fake> {
    let fake = Fake::start();
    fake.save(text);
    Rig::open(fake, "")
}

async fn start(text: &str) -> Rig<Fake> {
    let mut rig = open(text);
    rig.sweep().await;
    rig
}

async fn cards(rig: &Rig<Fake>) -> Vec<Card> {
    rig.board.list().await.unwrap().cards
}

/// Writes Writer's next result and moves the card, in one step.
async fn advance(rig: &Rig<Fake>, card: &str, column: &str) -> Vec<Write> {
    let writes = rig.stage(&rig.read(card).await, "A draft.", column).concat();
    rig.send(card, &writes).await;
    writes
}
