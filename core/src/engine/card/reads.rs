//! Whether a card is due for a read, and what the last one showed.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::card::{Card, Place};
use crate::model::time::after;

/// How old a read may be for a run to start on it.
const OLDEST_USABLE_READ: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Reads {
    hinted: bool,
    /// The hint's only cause is that a listing showed the card there while a call was under way.
    listed_at: Option<Box<Place>>,
    /// The store has the hint. It is removed only after a read that began later than every hint.
    hint_is_stored: bool,
    /// Since when the card has been seen at a place.
    sighting: Option<(Place, Timestamp)>,
    /// The last read and its time, as long as nothing has been written since.
    last: Option<(Box<Card>, Timestamp)>,
    /// The last read came in with the events that are now being decided on.
    is_last_new: bool,
    /// It is no read, but what our move should have made of the one before it.
    is_last_assumed: bool,
    /// The last read did not find the card, and other cards have had time to show that an old copy was saved.
    awaited_witness: bool,
    /// The board could not take off the working mark, or the card is gone. The next read that finds it tries again.
    is_mark_stuck: bool,
}

impl Reads {
    pub fn is_hinted(&self) -> bool {
        self.hinted
    }

    pub fn hint(&mut self) {
        self.hinted = true;
        self.listed_at = None;
    }

    /// True unless the card is hinted for another cause than being listed at this place.
    pub fn has_no_cause_but(&self, place: &Place) -> bool {
        !self.hinted || self.listed_at.as_deref() == Some(place)
    }

    pub fn note_only_cause(&mut self, listed_at: &Place) {
        self.listed_at = Some(Box::new(listed_at.clone()));
    }

    pub fn take_only_cause(&mut self) -> Option<Box<Place>> {
        self.listed_at.take()
    }

    pub fn withdraw_hint(&mut self) {
        self.hinted = false;
    }

    /// Returns true if the hint has yet to be stored.
    pub fn hint_durably(&mut self) -> bool {
        self.hint();
        !std::mem::replace(&mut self.hint_is_stored, true)
    }

    pub fn begin(&mut self) {
        self.hinted = false;
        self.listed_at = None;
    }

    /// After a read has been judged. Returns true if the stored hint is now to be removed.
    pub fn take_stored_hint(&mut self) -> bool {
        !self.hinted && std::mem::take(&mut self.hint_is_stored)
    }

    pub fn keep_card(&mut self, card: Card, now: Timestamp) {
        self.last = Some((Box::new(card), now));
        self.is_last_new = true;
        self.is_last_assumed = false;
        self.awaited_witness = false;
        self.is_mark_stuck = false;
    }

    pub fn forget_card(&mut self) {
        self.last = None;
    }

    /// The card that was just kept is good for a run that starts at once, and for nothing else.
    pub fn mark_assumed(&mut self) {
        self.is_last_new = false;
        self.is_last_assumed = true;
    }

    /// From now on the last read is too old for a move to rely on.
    pub fn age(&mut self) {
        self.is_last_new = false;
        if std::mem::take(&mut self.is_last_assumed) {
            self.last = None;
        }
    }

    /// The card, if it was read a moment ago. Only such a read may precede a write that could undo a person's change.
    pub fn just_read(&self) -> Option<&Card> {
        let (card, _) = self.last.as_ref()?;
        if self.is_last_new { Some(card) } else { None }
    }

    /// The card, if it was read recently enough for a run to start on it.
    pub fn recent(&self, now: Timestamp) -> Option<&Card> {
        let (card, at) = self.last.as_ref()?;
        if (*at..after(*at, OLDEST_USABLE_READ)).contains(&now) { Some(card) } else { None }
    }

    /// Notes that the card is at this place, and returns when it was first seen there.
    pub fn seen_at(&mut self, place: &Place, now: Timestamp) -> Timestamp {
        let since = match &self.sighting {
            // The clock may have been set back.
            Some((seen, since)) if seen == place => now.min(*since),
            _ => now,
        };
        self.sighting = Some((place.clone(), since));
        since
    }

    pub fn forget_sighting(&mut self) {
        self.sighting = None;
    }

    pub fn is_mark_stuck(&self) -> bool {
        self.is_mark_stuck
    }

    pub fn note_mark_stuck(&mut self) {
        self.is_mark_stuck = true;
    }

    pub fn has_awaited_witness(&self) -> bool {
        self.awaited_witness
    }

    /// The card is to be read once more before it counts as deleted.
    pub fn await_witness(&mut self) {
        self.awaited_witness = true;
        self.last = None;
        self.hint();
    }
}
