//! How a transition ends, or comes to rest, and what that puts on the card.

use kanbridge_connectors::{Card, Output};

use super::Change;
use super::arrival::target;
use super::card::{Turn, digest};
use super::prompt::is_allowed;
use super::record::{BlobId, Conversation, Hold, Part, Pending, Purpose, RunState, State, Step, Target, What};
use crate::config::ExecutorName;
use crate::executors::{Answer, RunKey};

/// In bytes. The whole of a longer question is in the run's output.
const LONGEST_QUESTION: usize = 1500;

impl Turn<'_> {
    pub fn answered(&mut self, key: &RunKey, executor: ExecutorName, answer: Answer) {
        let now = self.now;
        let Some(text) = self.blob(key, Part::Output) else { return };
        let Some(run) = self.run_mut(key) else { return };
        let attachments: Vec<String> = answer.attachments.iter().map(|file| file.name.clone()).collect();
        run.state = RunState::Answered { attachments: attachments.clone(), notices: answer.notices.clone() };
        (run.unsettled, run.handle, run.ended) = (false, None, Some(now));
        let (agent, took) = (run.agent.clone(), now.duration_since(run.started.unwrap_or(now)));
        if let Some(id) = answer.conversation {
            self.record.conversations.insert(agent.clone(), Conversation { executor, id });
        }
        let (question, fields) = (question_in(&answer.text), self.mapped_fields(&answer.text));
        let attachment = |index| BlobId { part: Part::Attachment(index), ..text };
        let files = answer.attachments.into_iter().enumerate().map(|(index, file)| (attachment(index), file.bytes));
        let blobs = files.chain([(text, answer.text.into())]);
        self.shared.out.changes.extend(blobs.map(|(id, bytes)| Change::Blob(self.key.clone(), id, bytes)));
        if let Some(question) = question {
            answer.notices.into_iter().for_each(|notice| self.queue_write(What::Note(notice), Purpose::Leftover));
            return self.hold(Hold::Question(question));
        }

        self.report(false, format!("{agent} finished in {:.1} s", took.as_secs_f64()));
        self.record.last_result_number = self.record.last_result_number.saturating_add(1);
        let number = self.record.last_result_number;
        let result = |to: &Output| What::Result { agent: agent.clone(), number, text, to: to.clone() };
        let mut writes: Vec<What> = self.board.traits.outputs.iter().map(result).collect();
        writes.extend(attachments.into_iter().enumerate().map(|(index, name)| What::Attachment {
            agent: agent.clone(),
            number,
            name,
            bytes: attachment(index),
        }));
        writes.extend(answer.notices.into_iter().map(What::Note).chain(fields));
        self.conclude(State::Done, Some(number), writes, self.next_target());
    }

    fn mapped_fields(&self, answer: &str) -> Vec<What> {
        let route = self.record.current().and_then(|transition| self.board.routing.by_key(&transition.route));
        let values = route.into_iter().flat_map(|route| crate::output::fields::values(&route.fields, answer));
        values.map(|(name, value)| What::Field { name, value }).collect()
    }

    /// Where the route leads as the config stands now, so that a mended `next` takes effect.
    pub fn next_target(&self) -> Option<Target> {
        let transition = self.record.current()?;
        Some(self.board.routing.by_key(&transition.route).map_or_else(|| transition.next.clone(), target))
    }

    pub fn fail(&mut self, key: &RunKey, reason: String) {
        let now = self.now;
        let active = self.record.active().is_some();
        let Some(run) = self.run_mut(key).filter(|_| active) else { return };
        (run.state, run.ended) = (RunState::Failed, Some(now));
        let text = format!("{} failed: {reason}", run.agent);
        self.stop_tries();
        self.report(true, text.clone());
        let failed = self.board.routing.failed_column.clone();
        let target = failed.map(|column| Target { column, unassign: None, assign: None });
        self.conclude(State::Failed(reason), None, vec![What::Note(text)], target);
    }

    /// Fields come after the rest, so that they can share the move's read and call. The move comes last.
    fn conclude(&mut self, state: State, result: Option<u32>, mut writes: Vec<What>, target: Option<Target>) {
        writes.sort_by_key(|what| what.field().is_some());
        let writes: Vec<Pending> = writes.into_iter().map(|what| self.pending(what, Purpose::Outcome)).collect();
        let now = self.now;
        let Some(transition) = self.record.current_mut() else { return };
        (transition.state, transition.ended) = (state, Some(now));
        let step = Step { transition: transition.number, route: transition.route.clone(), result, writes };
        self.record.outbox.writes.extend(step.writes.iter().cloned());
        if let Some(target) = target.filter(|target| target.column != step.route.column || target.assign.is_some()) {
            self.queue_write(What::Move(target), Purpose::Outcome);
        }
        self.remember(step);
    }

    pub fn hold(&mut self, hold: Hold) {
        self.stop_tries();
        self.report(true, format!("held: {}", hold.reason()));
        // A hold that falls on a whole board at once would flood it with notes.
        let note = match &hold {
            Hold::Question(question) => self.record.current().map(|t| format!("{} asks: {question}", t.agent)),
            Hold::Spent(limit) if !limit.contains("_per_day") => Some(format!("Held: {}", hold.reason())),
            _ => None,
        };
        note.into_iter().for_each(|note| self.queue_write(What::Note(note), Purpose::Explanation));
        self.record.current_mut().into_iter().for_each(|transition| transition.state = State::Held(hold.clone()));
    }

    /// A digest of what can count as a reply. Nothing tells who edited a body, so `allow_users` leaves it out.
    pub fn heard(&self, card: &Card) -> String {
        let allowed = &self.board.config.allow_users;
        let comments = card.comments.iter().filter(|comment| is_allowed(comment.author.as_ref(), allowed));
        let body = allowed.is_empty().then_some(card.body.as_str());
        let words =
            body.into_iter().chain(comments.map(|comment| comment.text.as_str())).flat_map(str::split_whitespace);
        digest(&words.collect::<Vec<_>>().join(" "))
    }

    pub fn resume_on_reply(&mut self, card: &Card) {
        if self.awaits_reply() && self.record.current().is_some_and(|transition| transition.heard != self.heard(card)) {
            self.resume_after_question();
        }
    }

    pub fn resume_after_question(&mut self) {
        let Some(transition) = self.record.current() else { return };
        let (State::Held(Hold::Question(question)), Some(last)) = (&transition.state, transition.runs.last()) else {
            return;
        };
        let mut run = self.new_run(transition.number, &last.agent, last.round + 1);
        run.feedback = Some(format!("You asked: {question}\nAny reply is on the card. Go on with the work."));
        if let Some(transition) = self.record.current_mut() {
            transition.runs.push(run);
            transition.state = State::Active;
        }
    }
}

/// The question in an answer that starts with `BLOCKED:`, however the model has dressed that word.
pub fn question_in(answer: &str) -> Option<String> {
    let is_dressing = |c: char| c.is_whitespace() || matches!(c, '*' | '_' | '#' | '`' | '>');
    let rest = answer.trim_start_matches(is_dressing).strip_prefix("BLOCKED")?;
    let question = rest.trim_start_matches(is_dressing).strip_prefix([':', '：'])?;
    let question = question.trim_start_matches(['*', '_']).trim();
    Some(question[..question.floor_char_boundary(LONGEST_QUESTION)].to_owned())
}
