//! A planner's answer becomes child cards.

use kanbridge_connectors::{Card, CardId, NewCard, fold_name};
use serde::Deserialize;
use serde_json::Value;

use super::card::Turn;
use super::record::{CardKey, Child, Hold, Offspring, Pending, What};
use super::routing::{Route, Routing};
use crate::output;
use crate::problem::suggest;

/// In bytes.
pub const LONGEST_TITLE: usize = 250;
pub const LONGEST_BODY: usize = 15_000;

#[derive(Deserialize)]
struct Planned {
    /// How others name it. Its title, or its place from 1, also serves.
    id: Option<Value>,
    title: String,
    #[serde(alias = "description")]
    body: Option<String>,
    column: Option<String>,
    assignee: Option<String>,
    #[serde(default, alias = "depends_on", alias = "dependencies", alias = "blocked_by")]
    after: Value,
}

/// The cards of a plan, each after those that it waits for, with their places in that order.
fn ordered(answer: &str, most: usize) -> Result<Vec<(Planned, Vec<usize>)>, String> {
    let mut json = output::json_in(answer)?;
    let list = ["cards", "children", "tasks"].into_iter().find_map(|key| json.get_mut(key).map(Value::take));
    let cards: Vec<Planned> = serde_json::from_value(list.unwrap_or(json))
        .map_err(|error| format!("the answer is not a plan with a list of `cards`: {error}"))?;
    if cards.len() > most {
        return Err(format!("the plan has {} cards, and `limits.children_per_card` allows {most}", cards.len()));
    }
    let name = |value: &Value| fold_name(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let find = |wanted: &Value| {
        let by_id = cards.iter().position(|card| card.id.as_ref().is_some_and(|id| name(id) == name(wanted)));
        let by_title = || cards.iter().position(|card| fold_name(&card.title) == name(wanted));
        let by_place = || usize::try_from(wanted.as_u64()?).ok()?.checked_sub(1).filter(|index| *index < cards.len());
        by_id
            .or_else(by_title)
            .or_else(by_place)
            .ok_or_else(|| format!("`after` names {wanted}, which is not in the plan"))
    };
    let awaited = |card: &Planned| match &card.after {
        Value::Null => Ok(Vec::new()),
        Value::Array(names) => names.iter().map(find).collect(),
        one => find(one).map(|index| vec![index]),
    };
    let awaited = cards.iter().map(awaited).collect::<Result<Vec<Vec<usize>>, String>>()?;
    let mut left: Vec<_> = cards.into_iter().zip(awaited).enumerate().collect();
    let (mut order, mut plan) = (Vec::new(), Vec::new());
    while !left.is_empty() {
        let ready = left.iter().position(|(_, (_, after))| after.iter().all(|index| order.contains(index)));
        let (index, (card, after)) = left.remove(ready.ok_or("the plan's cards wait for each other in a cycle")?);
        plan.push((card, (0..order.len()).filter(|place| after.contains(&order[*place])).collect()));
        order.push(index);
    }
    Ok(plan)
}

/// Tells a planner the form of its answer.
pub fn instruction(routing: &Routing, route: &Route, most: usize) -> Option<String> {
    const FORM: &str = r#"{"cards": [{"id": "a", "title": "…", "body": "…", "column": "…", "after": []}]}"#;
    let columns: Vec<&str> = route.children.iter().map(|column| routing.column_name(column)).collect();
    (!columns.is_empty()).then(|| {
        format!(
            "Answer with a plan of at most {most} cards, as JSON alone: {FORM}. `after` lists the ids of the cards that \
             must finish first. Whoever takes a card sees only that card and the results of those, so put all that \
             they need in its body. `column` is one of: {}.",
            columns.join(", "),
        )
    })
}

impl Turn<'_> {
    fn triage_route(&self) -> Option<&Route> {
        self.board.routing.by_key(&self.record.current()?.route).filter(|route| !route.children.is_empty())
    }

    fn depth(&self) -> u32 {
        self.board.offspring.get(&self.key.id).map_or(0, |offspring| offspring.depth)
    }

    pub fn hold_if_too_deep(&mut self) -> bool {
        let most = self.shared.setup.config.limits.child_depth;
        let released = self.record.current().is_some_and(|transition| transition.released);
        let too_deep = self.triage_route().is_some() && self.depth() >= most && !released;
        too_deep.then(|| self.hold(Hold::Spent(format!("limits.child_depth = {most}")))).is_some()
    }

    /// The cards that an answer plans, if the route is one for planning.
    pub fn children_in(&self, answer: &str) -> Result<Vec<What>, String> {
        let Some(route) = self.triage_route() else { return Ok(Vec::new()) };
        let plan = ordered(answer, self.shared.setup.config.limits.children_per_card)?;
        plan.into_iter().map(|(planned, after)| self.child(route, planned, after).map(What::Child)).collect()
    }

    /// A planner chooses only among the route's columns, and among the assignees that have a route there.
    fn child(&self, route: &Route, planned: Planned, after: Vec<usize>) -> Result<Child, String> {
        let routing = &self.board.routing;
        let (title, body) =
            (planned.title.split_whitespace().collect::<Vec<_>>().join(" "), planned.body.unwrap_or_default());
        if !(1..=LONGEST_TITLE).contains(&title.len()) || body.len() > LONGEST_BODY {
            return Err(format!("a title takes 1 to {LONGEST_TITLE} bytes, and a body up to {LONGEST_BODY}"));
        }
        let given = |name: Option<String>| name.filter(|name| !name.trim().is_empty());
        let allowed = || route.children.iter().filter_map(|id| routing.columns.iter().find(|column| column.id == *id));
        let wanted = given(planned.column);
        let column =
            allowed().find(|column| wanted.as_ref().is_none_or(|name| column.is_called(name))).ok_or_else(|| {
                let name = wanted.unwrap_or_default();
                format!("no card may go to `{name}`; {}", suggest(&name, allowed().map(|column| column.name.as_str())))
            })?;
        let routed = routing.routes.iter().filter(|route| route.key.column == column.id);
        let mut assignees = routed.filter_map(|route| route.assignee.clone());
        let assignee = given(planned.assignee).and_then(|name| assignees.find(|it| fold_name(it) == fold_name(&name)));
        Ok(Child { column: column.id.clone(), title, body, assignee, after })
    }

    pub fn new_card(&self, write: &Pending) -> Option<NewCard> {
        let What::Child(Child { column, title, body, assignee, after }) = write.what.clone() else { return None };
        let siblings = &self.record.transition.as_ref()?.children;
        let blockers = after.iter().filter_map(|place| siblings.get(*place).cloned()).collect();
        let (token, parent) = (write.token.clone(), Some(self.key.id.clone()));
        Some(NewCard { token, resend: write.resend, column, title, body, assignee, parent, blockers })
    }

    pub fn created(&mut self, id: CardId) {
        let Some(What::Child(child)) = self.record.outbox.writes.first().map(|write| write.what.clone()) else {
            return;
        };
        let offspring = Offspring { depth: self.depth() + 1, column: child.column };
        self.record.children.insert(id.clone(), offspring.clone());
        self.board.offspring.insert(id.clone(), offspring);
        self.record.transition.iter_mut().for_each(|transition| transition.children.push(id.clone()));
        self.shared.to_read.push(CardKey { board: self.key.board.clone(), id });
        self.report(false, format!("added \"{}\"", child.title));
        self.landed();
    }

    pub fn note_creation(&mut self) {
        let outbox = &self.record.outbox;
        match outbox.writes.first().filter(|write| outbox.sent.is_some() || write.resend).map(|write| &write.what) {
            Some(What::Child(child)) if outbox.hold.is_none() => {
                self.board.creating.insert(self.key.id.clone(), fold_name(&child.title))
            }
            _ => self.board.creating.remove(&self.key.id),
        };
    }

    /// A card that may be a child in the making could still lack its blockers, and has no depth yet.
    pub fn may_be_unfinished_child(&self, card: &Card) -> bool {
        let is_new = self.record.transition.is_none() && !self.board.offspring.contains_key(&card.id);
        is_new && self.board.creating.values().any(|title| fold_name(&card.title).starts_with(title))
    }

    pub fn is_where_we_created_it(&self, card: &Card) -> bool {
        let offspring = self.board.offspring.get(&card.id);
        self.record.transition.is_none() && offspring.is_some_and(|offspring| offspring.column == card.place.column)
    }
}

#[cfg(test)]
mod tests {
    use super::ordered;

    #[test]
    fn a_plan_is_put_in_order_whatever_names_its_cards_go_by() {
        let answer = r#"Here: ```json
            {"cards": [{"title": "C", "after": ["b", 3]}, {"id": "b", "title": "Second", "depends_on": "A"}, {"title": "A"}]}
            ```"#;
        let plan: Vec<_> = ordered(answer, 3).unwrap().into_iter().map(|(card, after)| (card.title, after)).collect();
        assert_eq!(plan, [("A".into(), vec![]), ("Second".into(), vec![0]), ("C".to_owned(), vec![0, 1])]);
    }

    #[test]
    fn a_bad_plan_says_what_is_wrong() {
        for (answer, fault) in [
            ("I cannot", "no JSON"),
            (r#"[{"name": "A"}]"#, "missing field `title`"),
            (r#"[{"title": "A"}, {"title": "B"}, {"title": "C"}]"#, "allows 2"),
            (r#"[{"title": "A", "after": ["Z"]}]"#, "not in the plan"),
            (r#"[{"title": "A", "after": ["B"]}, {"title": "B", "after": ["A"]}]"#, "cycle"),
        ] {
            assert!(ordered(answer, 2).err().unwrap().contains(fault), "{answer}");
        }
    }
}
