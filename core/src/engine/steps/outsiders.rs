//! Cards that an outsider wrote. Whoever moves such a card to an agent accepts its title and body as they are then.
//! Its author can still edit them, and no board is sure to tell who did, so any later change needs accepting too.

use super::Context;
use crate::engine::card::TrackedCard;
use crate::model::card::Card;
use crate::model::ids::digest;
use crate::model::settings::is_allowed;

/// True if the card's author can edit it, but may not instruct agents.
pub fn wrote(cx: &Context<'_>, read: &Card) -> bool {
    read.author.as_ref().is_some_and(|author| author.is_outsider && !is_allowed(Some(author), allow_users(cx)))
}

/// Takes note of a read. `was_moved` says that a person has moved the card since the last one.
pub fn follow(card: &mut TrackedCard, cx: &Context<'_>, read: &Card, was_moved: bool) {
    let accepted = &mut card.record.accepted_brief;
    if !wrote(cx, read) {
        *accepted = None;
    } else if read.closed || (was_moved && read.edited_since_move) {
        // Nobody has accepted this text, nor the reopening that its author can follow with.
        *accepted = Some(String::new());
    } else if accepted.is_none() || (was_moved && is_allowed(read.moved_by.as_ref(), allow_users(cx))) {
        *accepted = Some(brief_digest(read));
    }
}

/// Whether an agent may be given the card as it is now.
pub fn is_accepted(card: &mut TrackedCard, cx: &Context<'_>, filled: &Card) -> bool {
    follow(card, cx, filled, false);
    card.record.accepted_brief.as_ref().is_none_or(|accepted| *accepted == brief_digest(filled))
}

/// For a command, which accepts whatever the next read finds.
pub fn accept(card: &mut TrackedCard) {
    card.record.accepted_brief = None;
}

fn allow_users<'a>(cx: &'a Context<'_>) -> &'a [String] {
    &cx.board.settings.rules.allow_users
}

fn brief_digest(card: &Card) -> String {
    digest(&format!("{}\n{}", card.title, card.body))
}
