//! An editor can save an old copy of the board over our writes. They are then written again, and nothing is run.

use kanbridge_connectors::Card;

use super::card::Turn;
use super::record::{Hold, Pending, Purpose, Step, Target, What};
use super::routing::matching_assignee;

/// After putting its writes back this often, we hold the card rather than fight.
const MOST_RESTORATIONS: u32 = 3;
const LONGEST_TRAIL: usize = 16;

impl Turn<'_> {
    pub fn remember(&mut self, step: Step) {
        if self.board.traits.stale_saves {
            let trail = &mut self.record.trail;
            trail.push(step);
            trail.drain(..trail.len().saturating_sub(LONGEST_TRAIL));
        }
    }

    /// Queues what a stale save undid. True if the card's place is part of that, and so no person's choice.
    pub fn undo_stale_save(&mut self, card: &Card) -> bool {
        // Each read decides anew what is missing.
        self.record.outbox.writes.retain(|write| write.purpose != Purpose::Restoration);
        self.live.restored |= card.restored;
        let restored = self.live.restored;
        let route = self.board.routing.route(&card.place).map(|route| route.key.clone());
        let current = self.record.current().map(|transition| transition.number);
        let in_place = current.is_some_and(|_| self.record.current().map(|t| &t.route) == route.as_ref())
            || self.record.place.as_ref() == Some(&card.place);

        let outbox = &self.record.outbox.writes;
        let is_missing = |step: &Step| {
            let written = !step.writes.iter().any(|write| outbox.iter().any(|queued| queued.token == write.token));
            // A failure's note does not tell a stale save from a card dragged back. Only a lost id does.
            let absent = |number| !card.results.iter().any(|result| result.number == Some(number));
            written && step.result.map_or(restored, absent)
        };
        if in_place && !restored {
            // The card is where we left it, so a person took these lines off on purpose.
            self.record.trail.retain(|step| !is_missing(step) || Some(step.transition) == current);
        }
        let missing: Vec<&Step> = self.record.trail.iter().filter(|step| is_missing(step)).collect();
        let put_back = !card.closed && missing.iter().any(|step| Some(&step.route) == route.as_ref());
        if !put_back && (!restored || missing.is_empty()) {
            self.live.restored = false;
            self.record.outbox.hold.take_if(|hold| *hold == Hold::KeepsBeingUndone);
            return false;
        }
        if self.record.undone >= MOST_RESTORATIONS {
            if self.record.outbox.hold.is_none() {
                self.hold_writes(Hold::KeepsBeingUndone);
            }
            return put_back;
        }
        let again = |write: &Pending| Pending { purpose: Purpose::Restoration, resend: true, ..write.clone() };
        let mut writes: Vec<Pending> = missing.iter().flat_map(|step| &step.writes).map(again).collect();
        if let Some(target) = self.way_back(card).filter(|_| put_back && !in_place) {
            writes.push(self.pending(What::Move(target), Purpose::Restoration));
        }
        self.record.outbox.writes.splice(..0, writes);
        put_back
    }

    /// The move to where we had the card. It touches only assignees that routes hand a card between.
    fn way_back(&self, card: &Card) -> Option<Target> {
        let place = self.record.place.as_ref()?;
        let routes = &self.board.routing.routes;
        let only_in = |name: &&String, has: &[String], lacks: &[String]| {
            matching_assignee(name, has).is_some() && matching_assignee(name, lacks).is_none()
        };
        let mut handed_to = routes.iter().filter_map(|route| route.next_assignee.as_ref());
        let mut handed_from = routes.iter().filter_map(|route| route.assignee.as_ref());
        Some(Target {
            column: place.column.clone(),
            unassign: handed_from.find(|name| only_in(name, &card.place.assignees, &place.assignees)).cloned(),
            assign: handed_to.find(|name| only_in(name, &place.assignees, &card.place.assignees)).cloned(),
        })
    }
}
