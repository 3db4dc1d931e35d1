//! Telling people that a card needs them.

use kanbridge_connectors::{Card, ColumnId, Error, ErrorClass, Hint};

use super::card::Turn;
use super::intake::BACKLOG_LIMIT;
use super::record::{Alert, CardKey, Occasion};
use super::time::{DAY, after, board_backoff};
use super::{Action, Engine};
use crate::config::{BoardName, Existing};

impl Engine {
    /// A long list of cards that were waiting before anyone asked to be told is not announced.
    pub(super) fn count_reviews(&mut self, name: &BoardName, hints: &[Hint]) {
        let Some(board) = self.boards.get_mut(name) else { return };
        let counted = std::mem::replace(&mut board.record.review_columns, board.routing.review_columns.clone());
        let is_new = |column| board.routing.review_columns.contains(column) && !counted.contains(column);
        let listed = hints.iter().filter_map(|hint| Some((&hint.card, hint.listed.as_ref()?)));
        let waiting: Vec<_> = listed.filter(|(_, listed)| is_new(&listed.place.column)).collect();
        if waiting.len() > BACKLOG_LIMIT || board.config.existing == Some(Existing::Skip) {
            for (id, listed) in waiting {
                self.touch(&CardKey { board: name.clone(), id: id.clone() }, |turn| {
                    turn.record.announced = Some(listed.place.column.clone());
                    turn.record.place.get_or_insert_with(|| listed.place.clone());
                });
            }
        }
    }
}

impl Turn<'_> {
    pub fn is_unannounced(&self, column: &ColumnId) -> bool {
        self.board.routing.review_columns.contains(column) && self.record.announced.as_ref() != Some(column)
    }

    pub fn announce_once_settled(&mut self, card: &Card) {
        if !card.closed && self.is_unannounced(&card.place.column) && self.has_settled(card, true) {
            self.announce(&card.place.column);
        }
    }

    pub fn announce(&mut self, column: &ColumnId) {
        if self.is_unannounced(column) {
            self.record.announced = Some(column.clone());
            self.alert(
                Occasion::Review,
                format!("It waits for a person in {}.", self.board.routing.column_name(column)),
            );
        }
    }

    pub fn alert(&mut self, occasion: Occasion, text: String) {
        let setup = self.shared.setup.clone();
        for (to, _) in setup.config.notifiers.iter().filter(|(_, to)| to.takes(occasion, &self.key.board)) {
            self.record.tokens_used += 1;
            let id = self.unique(&format!("alert {}", self.record.tokens_used));
            self.record.alerts.push(Alert { id, to: to.clone(), occasion, text: text.clone(), at: self.now });
        }
    }

    /// The day's limits fall on every card at once, and are told of once.
    pub fn alert_daily(&mut self, text: String) {
        if self.shared.controls.day_alerted.is_none_or(|at| after(at, DAY) <= self.now) {
            self.shared.controls.day_alerted = Some(self.now);
            self.alert(Occasion::Budget, text);
        }
    }

    pub fn send_alert(&mut self) {
        let free = !self.live.alerting && self.live.alert_at <= self.now && !self.shared.draining;
        if let Some(alert) = self.record.alerts.first().filter(|_| free).cloned() {
            self.live.alerting = true;
            self.board.asking += 1;
            let (title, url) = (self.record.title.clone(), self.record.url.clone());
            self.shared.out.act(Action::Notify { card: self.key.clone(), title, url, alert });
        }
    }

    pub fn notified(&mut self, outcome: Result<(), Error>) {
        if !std::mem::take(&mut self.live.alerting) {
            return;
        }
        self.board.asking -= 1;
        self.shared.out.durable = true;
        let alert = self.record.alerts.remove(0);
        let Err(error) = outcome else { return self.live.alert_failures = 0 };
        if error.class == ErrorClass::Permanent || after(alert.at, DAY) <= self.now {
            return self.report(true, format!("{} could not be notified: {error}", alert.to));
        }
        self.live.alert_failures += 1;
        let wait = match error.class {
            ErrorClass::Wait(wait) => wait.min(DAY),
            _ => board_backoff(self.live.alert_failures, &mut self.shared.random),
        };
        self.live.alert_at = after(self.now, wait);
        if self.live.alert_failures == 1 {
            self.report(true, format!("will try again to notify {}: {error}", alert.to));
        }
        // Last in line, so that it holds up no other notifier.
        self.record.alerts.push(alert);
    }
}
