//! A card in a poll's answer. A listing decides nothing, but it can show that a read would change nothing.

use jiff::Timestamp;

use super::{Context, alerts, arrival, hint_durably, typing};
use crate::engine::card::{TrackedCard, TransitionState};
use crate::engine::timers::CardTimer;
use crate::model::board::{Hint, Listed};
use crate::model::card::Place;
use crate::model::ids::ColumnId;
use crate::model::time::after;

pub fn handle(card: &mut TrackedCard, cx: &mut Context<'_>, hint: Hint, store_hint: bool) {
    let mut only_cause = None;
    if let Some(listed) = &hint.listed {
        typing::note_listing(card, cx, listed);
        let matters_off_route = matters_off_route(card, cx, &listed.place, hint.changed);
        if !matters_to_route(card, cx, &listed.place, &hint) && !matters_off_route {
            return;
        }
        let may_repeat_a_read = card.calls.is_in_flight() && !hint.changed && !matters_off_route;
        only_cause = Some(&listed.place).filter(|place| may_repeat_a_read && card.reads.has_no_cause_but(place));
    } else if let Some(since) = hint.in_column_since {
        let_settle(card, cx, since.min(cx.now));
    }
    if store_hint {
        hint_durably(card, cx);
    } else {
        card.reads.hint();
    }
    if let Some(place) = only_cause {
        card.reads.note_only_cause(place);
    }
}

/// A listing that came just before this read's answer needs no read of its own, if the two agree.
pub fn compare_with_read(card: &mut TrackedCard, cx: &Context<'_>) {
    if card.reads.take_only_cause().is_some_and(|place| is_as_known(card, cx, &place)) {
        card.reads.withdraw_hint();
    }
}

fn is_as_known(card: &TrackedCard, cx: &Context<'_>, place: &Place) -> bool {
    let record = &card.record;
    let route = cx.board.routing.route(place).map(|route| &route.key);
    !record.location.is_gone()
        && record.location.place() == Some(place)
        && record.current().map(|transition| transition.route_key()) == route
}

/// Whether a read could start or end a transition.
fn matters_to_route(card: &mut TrackedCard, cx: &mut Context<'_>, place: &Place, hint: &Hint) -> bool {
    let changed = hint.changed;
    let record = &card.record;
    let route = cx.board.routing.route(place).map(|route| &route.key);
    match (route, is_as_known(card, cx, place)) {
        (Some(_), true) => changed,
        (None, true) => changed && !record.trail.is_empty(),
        (None, false) => record.transition.is_some() || record.added.is_some(),
        (Some(route), false) => {
            // A board's history dates the column, but not a later change of assignee.
            let dated = hint.in_column_since.filter(|_| route.assignee.is_none());
            let seen_since = card.reads.seen_at(place, cx.now);
            let_settle(card, cx, seen_since.min(dated.unwrap_or(seen_since)));
            true
        }
    }
}

/// Waiting out `settle` first saves a second read.
fn let_settle(card: &TrackedCard, cx: &mut Context<'_>, since: Timestamp) {
    let record = &card.record;
    let is_urgent = record.active().is_some() || record.location.was_moved_by_us() || card.reads.is_hinted();
    if !is_urgent {
        cx.set_timer(CardTimer::ReadDelay, after(since, cx.board.settings.settle()));
    }
}

/// Whether a read could change who is notified, what a limit counts, or what other cards wait for.
fn matters_off_route(card: &TrackedCard, cx: &mut Context<'_>, place: &Place, changed: bool) -> bool {
    let id = &card.key.id;
    let may_have_left = |known: Option<&ColumnId>| known.is_some_and(|column| changed || *column != place.column);
    let counted_in = cx.board.wip_limits.column_of(id).cloned();
    if counted_in.is_none() {
        cx.board.count_card_in(id, Some(&place.column));
    }
    let others_depend_on_it = cx.board.blockers.is_watched(id) || cx.board.wip_limits.column_of(id).is_some();
    may_have_left(counted_in.as_ref())
        || may_have_left(card.record.alerts.announced_in())
        || alerts::is_unannounced(card, cx, &place.column)
        || (changed && others_depend_on_it)
}

/// Begins a transition that is held or skipped, on a listing's word. If the card was not there, a read will show it.
pub fn begin_unread(card: &mut TrackedCard, cx: &mut Context<'_>, listed: &Listed, state: TransitionState) {
    let Some(route) = cx.board.routing.route(&listed.place).cloned() else { return };
    if card.record.outbox.is_empty() && !card.record.location.was_moved_by_us() {
        card.record.summary.title = listed.title.clone();
        card.record.location.set_listed(&listed.place, cx.now);
        arrival::begin(card, cx, &route, state);
    }
}
