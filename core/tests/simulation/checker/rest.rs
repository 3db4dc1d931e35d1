//! Judges the cards long after the last fault: each is at rest, for a reason that is true, and nothing is owed.

use kanbridge_core::engine::RequestState;
use kanbridge_core::engine::status::CardStatus;
use kanbridge_core::model::ids::{CardId, CardKey};
use kanbridge_core::model::reasons::{AlertKind, CardState, Hold, LimitKind, RequestFailure};

use super::Promise::*;
use super::feedback::{NEVER_PASSED_OVER, is_person};
use super::{Breach, CardLog, Verdict};
use crate::setup::{LIMITED, Route, Stage};
use crate::world::{FakeBoard, FakeCard, QUESTION, World};

/// One card at the end.
struct Rest<'a> {
    world: &'a World,
    key: CardKey,
    board: &'a FakeBoard,
    card: &'a FakeCard,
    log: &'a CardLog,
    route: Option<&'static Route>,
    status: Option<CardStatus>,
    hold: Option<&'a Hold>,
}

/// All that the daemons have decided must have been stored.
pub fn judge_rest(world: &World, has_gone_quiet: bool) -> Vec<Breach> {
    let mut verdict = Verdict::default();
    for (key, log) in &world.checker.cards {
        verdict.require(log.unread_hint.is_none(), NothingAcknowledgedIsLost, key, "a webhook leads to a read");
        verdict.require(has_gone_quiet, NothingWaitsInSilence, key, "the work ends once the faults have");
        judge_requests(&mut verdict, world, key, log);
        let board = &world.boards[&key.board];
        let Some(card) = board.card(&key.id) else { continue };
        let rest = Rest {
            world,
            key: key.clone(),
            board,
            card,
            log,
            route: if card.closed { None } else { world.setup.config.routes.at(card.stage, &card.assignees) },
            status: world.status(key),
            hold: world.disk.records.cards.get(key).and_then(|record| record.hold()),
        };
        if world.is_traced {
            let status = rest.status.as_ref().map(|status| (status.state, &status.reason));
            println!("{}/{} ends in {:?} {:?}: {status:?}", key.board, key.id, card.stage, card.assignees);
        }
        if rest.route.is_some() || !log.causes.came_back_unseen {
            rest.judge_reason(&mut verdict);
            rest.judge_results(&mut verdict);
            rest.judge_feedback(&mut verdict);
            rest.judge_notices(&mut verdict);
        }
    }
    // An alert is given up after a day.
    if !world.checker.has_jumped_forward {
        for card in world.checker.open_alerts.values() {
            verdict.require(false, NothingWaitsInSilence, card, "an alert is sent until it arrives");
        }
    }
    verdict.breaches
}

fn judge_requests(verdict: &mut Verdict, world: &World, key: &CardKey, log: &CardLog) {
    for (token, has_landed) in &log.requests {
        let is_true = match world.engine(&key.board).view().request_state(key, token) {
            // A move to where the card is needs no write.
            Some(RequestState::Landed) => *has_landed || token.as_str().starts_with("move"),
            Some(RequestState::Failed(RequestFailure::ColumnGone)) => world.boards[&key.board].has_changed_columns,
            Some(RequestState::Failed(_)) => {
                log.causes.was_deleted || log.causes.was_refused || log.causes.move_was_in_doubt
            }
            Some(RequestState::Pending) | None => false,
        };
        verdict.require(is_true, NothingAcknowledgedIsLost, key, "a requested write lands, or fails for a true reason");
    }
}

impl Rest<'_> {
    fn judge_reason(&self, verdict: &mut Verdict) {
        let mut require = |holds, rule| verdict.require(holds, NothingWaitsInSilence, &self.key, rule);
        let is_in_team = self.route.is_some() && self.log.works.last().is_some_and(|work| work.is_teamwork());
        let waits = self.status.as_ref().is_some_and(|status| status.state == CardState::Queued);
        require(
            !self.card.marked || self.log.causes.was_refused || (is_in_team && waits),
            "a card at rest has no mark",
        );
        let Some(status) = &self.status else { return require(self.route.is_none(), "a card at a route has a status") };
        match (status.state, self.hold) {
            (CardState::Running | CardState::Writing, _) => require(false, "no card stays at work"),
            (CardState::Held, Some(hold)) => {
                let (is_true, rule) = self.cause_of(hold);
                require(is_true, rule);
            }
            (CardState::Held | CardState::Waiting | CardState::Queued, _) => {
                require(
                    self.waits_for_what_it_says(&status.reason),
                    "a wait names a card or a column that is in the way",
                );
            }
            (CardState::Done | CardState::Failed | CardState::Cancelled | CardState::Skipped, _) => {
                let stays = |route: &Route| route.keeps_card() && status.state == CardState::Done;
                let began_as_staying = self.log.works.last().is_some_and(|work| stays(work.route));
                let is_over = self.route.is_none_or(stays) || began_as_staying || self.log.is_cancelled;
                require(is_over, "a card at a route gets its work done, and moves on");
            }
        }
    }

    /// Whether the hold's cause has come about, and the rule that says what that is.
    fn cause_of(&self, hold: &Hold) -> (bool, &'static str) {
        let World { setup, checker, .. } = self.world;
        let causes = &self.log.causes;
        match hold {
            Hold::Question(question) => (
                causes.was_asked_about && question.starts_with(QUESTION),
                "a card is held only for a question that was asked",
            ),
            Hold::LimitReached(limit) if limit.kind == LimitKind::ChildDepth => {
                (self.card.created_by.is_some(), "only a child is held for `child_depth`")
            }
            Hold::LimitReached(limit) => (
                checker.spending.could_reach(setup, &self.key, limit.kind),
                "a limit holds a card only once it is reached",
            ),
            Hold::NotAllowed(_) => (
                setup.restricts_users(self.board.kind) && (causes.was_moved_by_outsider || self.is_unconfirmed_child()),
                "only an outsider's move is held",
            ),
            Hold::Unconfigured(_) => (setup.config.executor("Editor").is_none(), "a fixed set-up holds no card"),
            Hold::Refused(_) => (causes.was_refused, "a card is held as refused only if it was"),
            Hold::UnsureMove => (causes.move_was_in_doubt, "a move is held as unsure only if it is"),
            Hold::NotPublished(_) | Hold::OutOfRounds(_) | Hold::NoRepository(_) | Hold::SeveralRepositories(_) => {
                (false, "a board without repositories holds no card for one")
            }
            Hold::TargetGone => (self.board.has_lost_a_column, "a column is taken for gone only if it was removed"),
            Hold::KeepsBeingUndone | Hold::MaybeOldCopy(_) => {
                (causes.had_old_copy, "an old copy is blamed only if one was saved")
            }
            Hold::MovedByOutsider(_) | Hold::OutsidersBriefChanged(_) => {
                (false, "no card is held for an outsider on a board that is not public")
            }
            Hold::Risk(_) => (false, "no card is held for a risk that no executor reported"),
            Hold::Backlog(_) | Hold::AlreadyHasResult | Hold::MissingResult(_) => {
                (false, "no card is held as if state were lost")
            }
        }
    }

    /// Its parent left before the engine learnt that the card had been added, so nothing shows that it is ours.
    fn is_unconfirmed_child(&self) -> bool {
        let mut records = self.world.disk.records.cards.iter().filter(|(key, _)| key.board == self.key.board);
        self.card.created_by.is_some() && records.all(|(_, record)| !record.children.contains_key(&self.key.id))
    }

    fn waits_for_what_it_says(&self, reason: &str) -> bool {
        let children = self.log.works.last().map_or(&[][..], |work| &work.children);
        let is_named_and_open = |id: &CardId| match self.board.card(id) {
            Some(other) => !other.is_finished() && reason.contains(&other.title),
            None => reason.contains(id.as_str()),
        };
        // A card that blocks itself has no other card to name.
        let blocks_itself = self.card.blockers.contains(&self.key.id) && reason.contains("this card");
        let is_blocked = blocks_itself || self.card.blockers.iter().chain(children).any(is_named_and_open);
        let is_there = |(id, other): &(&CardId, &FakeCard)| {
            **id != self.key.id && other.stage == LIMITED && !other.deleted && !other.closed
        };
        let others = self.board.cards.iter().filter(is_there).count();
        let is_full = self.world.setup.wip_limit.is_some_and(|limit| others >= limit as usize);
        let is_at_route =
            self.route.is_some() || self.log.works.last().is_some_and(|work| work.visit.stage == self.card.stage);
        is_at_route && (is_blocked || (is_full && reason.contains(&self.board.column_name(LIMITED))))
    }

    fn judge_results(&self, verdict: &mut Verdict) {
        if self.hold.is_some() || self.log.causes.was_refused {
            return;
        }
        let is_written = |work: &super::Work| {
            work.result_has_landed || work.said.is_none() || work.is_teamwork() || work.is_for_earlier_card
        };
        let rule = "an answer that was wanted lands on its card";
        verdict.require(self.log.works.iter().all(is_written), NothingAcknowledgedIsLost, &self.key, rule);
        // After a jump, the copy may look too old to be taken for one.
        if !self.world.checker.has_jumped_forward && !self.log.causes.had_disguised_copy {
            let is_back = self.card.undone.iter().all(|number| self.card.results().any(|borne| borne == *number));
            verdict.require(is_back, NothingAcknowledgedIsLost, &self.key, "what an old copy undid is written again");
        }
    }

    /// For a card that stays where its work was done. Any other is judged as it is moved.
    fn judge_feedback(&self, verdict: &mut Verdict) {
        let Some(work) = self.log.works.last().filter(|work| work.route.keeps_card()) else { return };
        let is_done = self.status.as_ref().is_some_and(|status| status.state == CardState::Done);
        let has_stayed = self.route == Some(work.route) && self.card.arrival == work.arrival;
        if is_done && has_stayed && !self.log.is_cancelled && !self.log.causes.was_refused {
            let notes = work.notes.iter().map(String::as_str);
            let is_accounted_for = work.feedback.is_accounted_for(&self.card.words, notes);
            verdict.require(is_accounted_for, ThePersonWins, &self.key, NEVER_PASSED_OVER);
        }
    }

    fn judge_notices(&self, verdict: &mut Verdict) {
        let setup = &self.world.setup;
        let was_told = |kind| !setup.notifies || self.log.alerts.contains(&kind);
        if self.card.stage == Stage::SignOff && !self.card.closed && !self.log.causes.had_old_copy {
            verdict.require(was_told(AlertKind::Review), NothingWaitsInSilence, &self.key, "a review is announced");
        }
        let Some(Hold::Question(_)) = self.hold else { return };
        let may_lack_note = self.log.causes.was_refused || self.log.causes.had_old_copy;
        let has_note = may_lack_note || self.card.notes().any(|note| note.contains(QUESTION));
        let rule = "a question is on the card, and people are told";
        verdict.require(has_note && was_told(AlertKind::Question), NothingWaitsInSilence, &self.key, rule);
        let counts = |who| is_person(who, setup.restricts_users(self.board.kind));
        let mut comments = self.card.words.comments.iter();
        let has_reply = comments.any(|comment| counts(comment.0) && !self.log.words.comments.contains(comment));
        verdict.require(!has_reply, ThePersonWins, &self.key, "a reply to a question is not passed over");
    }
}
