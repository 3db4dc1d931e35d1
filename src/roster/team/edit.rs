//! Adds a team to TEAMAGENTS.md, or adds, changes or removes a connection, and leaves the rest of the file as it is.

use std::ops::Range;
use std::path::Path;

use kanbridge_core::model::agent::Roster;
use kanbridge_core::model::team::{Connection, Team, Transform, Trigger};

use super::keys::ConnectionKeys;
use super::read::{self, Key};
use crate::roster::edit::check_new_name;
use crate::roster::file_change::{FileChange, Replacement, fenced, indented, unsafe_edit};
use crate::roster::outline::{self, Field, Line};

/// The keys of a group are rewritten together, because one can imply another or hold its value: `on-idle (5s)`.
const GROUPS: [&[Key]; 5] = [
    &[read::TRIGGER, read::KEYWORD, read::IDLE],
    &[read::TRANSFORM, read::TEMPLATE, read::LINES, read::AGENT],
    &[read::STOP],
    &[read::MAX_ROUNDS],
    &[read::COOLDOWN],
];

pub struct Edit {
    pub team: String,
    pub from: String,
    pub to: String,
    pub action: Action,
}

pub enum Action {
    /// Refused if the connection is there already.
    Add(ConnectionKeys),
    /// Adds the connection, or changes it.
    Set(ConnectionKeys),
    Remove,
}

pub fn add_team(file: &Path, roster: &Roster, name: &str, from: &str, to: &str) -> Result<FileChange, String> {
    check_new_name(name, roster)?;
    check_agents([from, to], roster)?;
    FileChange::of(file, |text| {
        let mut expected = read::read(file, text, roster).map_err(|problem| problem.to_string())?.0;
        let connections = vec![Connection::new(from, to)];
        expected.push(Team { id: name.to_owned(), name: name.to_owned(), line: 0, connections });
        let edited = Replacement::appending(text, vec![format!("## {name}"), format!("- {from} -> {to}")]).apply(text);
        checked(file, edited, roster, &expected)
    })
}

fn check_agents(ids: [&str; 2], roster: &Roster) -> Result<(), String> {
    match ids.into_iter().find(|id| roster.agents.iter().all(|agent| agent.id != *id)) {
        Some(id) => Err(format!("the roster has no agent `{id}`")),
        None => Ok(()),
    }
}

/// The new text is read back, and refused unless it has just the teams that are expected.
fn checked(file: &Path, edited: String, roster: &Roster, expected: &[Team]) -> Result<String, String> {
    let (teams, _) = read::read(file, &edited, roster).map_err(|problem| problem.message)?;
    if without_line_numbers(&teams) == without_line_numbers(expected) { Ok(edited) } else { Err(unsafe_edit(file)) }
}

impl Edit {
    pub fn change(&self, file: &Path, roster: &Roster) -> Result<FileChange, String> {
        FileChange::of(file, |text| self.apply(file, text, roster))
    }

    fn apply(&self, file: &Path, text: &str, roster: &Roster) -> Result<String, String> {
        let mut expected = read::read(file, text, roster).map_err(|problem| problem.to_string())?.0;
        let team =
            expected.iter_mut().find(|team| team.id == self.team).ok_or(format!("there is no team `{}`", self.team))?;
        check_agents([&self.from, &self.to], roster)?;
        let sections = outline::sections(file, text).map_err(|problem| problem.to_string())?;
        let section = sections.into_iter().find(|section| section.heading.number == team.line);
        let replacement = self.change_team(team, &section.map(|section| section.lines).unwrap_or_default())?;
        checked(file, replacement.apply(text), roster, &expected)
    }

    /// Makes the edit in `team`, and returns the matching change to the text of its section.
    fn change_team(&self, team: &mut Team, section: &[Line<'_>]) -> Result<Replacement, String> {
        let found = team.connections.iter().position(|other| other.from == self.from && other.to == self.to);
        let Some(index) = found else { return self.add(team, section) };
        let before = team.connections.clone();
        let edited = &before[index];
        let block = Block::of(edited, section, &before)?;
        let changed = match &self.action {
            Action::Add(_) => return Err(format!("there is already a connection `{} -> {}`", self.from, self.to)),
            Action::Set(keys) => Some(keys.applied_to(edited)?),
            Action::Remove => None,
        };
        match &changed {
            Some(changed) if changed == edited => return Ok(Replacement::default()),
            Some(changed) => team.connections[index] = changed.clone(),
            None if index == 0 && before.get(1).is_none_or(|next| next.from != self.from) => {
                return Err(format!(
                    "without this connection {} would no longer start the team; edit the file for that",
                    self.from
                ));
            }
            None => {
                team.connections.remove(index);
            }
        }

        // A line with several connections becomes one line for each, because keys apply to the whole line.
        let on_line: Vec<_> = before.iter().filter(|other| other.line == edited.line).collect();
        let mut lines = Vec::new();
        for &connection in &on_line {
            let head = if on_line.len() == 1 { block.head.text.to_owned() } else { block.line_for(connection) };
            if connection != edited {
                lines.push(head);
                lines.extend(block.below.iter().map(|line| line.text.to_owned()));
            } else if let Some(changed) = &changed {
                lines.push(head);
                lines.extend(block.key_lines(&block.below, edited, changed));
            }
        }
        Ok(Replacement { range: block.range(), lines })
    }

    /// Adds the connection after the team's last one, in the same style.
    fn add(&self, team: &mut Team, section: &[Line<'_>]) -> Result<Replacement, String> {
        let (Action::Add(keys) | Action::Set(keys)) = &self.action else {
            return Err(format!("there is no connection `{} -> {}`", self.from, self.to));
        };
        let last = team.connections.last().ok_or("the team is empty")?;
        let block = Block::of(last, section, &team.connections)?;
        let plain = Connection::new(&self.from, &self.to);
        let connection = keys.applied_to(&plain)?;
        let mut lines = vec![block.line_for(&connection)];
        lines.extend(block.key_lines(&[], &plain, &connection));
        team.connections.push(connection);
        let end = block.range().end;
        Ok(Replacement { range: end..end, lines })
    }
}

/// The keys of `group` that the connection needs in the file, with their values. A default needs none.
fn values(connection: &Connection, group: &[Key]) -> Vec<(Key, String)> {
    let plain = Connection::new("", "");
    let keys = ConnectionKeys::from(connection);
    let seconds = |seconds: f64| format!("{seconds}s");
    let all = [
        (read::TRIGGER, keys.trigger.filter(|_| connection.trigger != Trigger::OnComplete)),
        (read::KEYWORD, keys.keyword),
        (read::IDLE, keys.idle_seconds.map(seconds)),
        (read::TRANSFORM, keys.transform.filter(|_| connection.transform != Transform::FullOutput)),
        (read::TEMPLATE, keys.template),
        (read::LINES, keys.lines.map(|lines| lines.to_string())),
        (read::AGENT, keys.agent),
        (read::STOP, keys.stop_keyword),
        (read::MAX_ROUNDS, keys.max_rounds.filter(|rounds| *rounds != plain.max_rounds).map(|it| it.to_string())),
        (read::COOLDOWN, keys.cooldown_seconds.filter(|_| connection.cooldown != plain.cooldown).map(seconds)),
    ];
    all.into_iter().filter(|(key, _)| group.contains(key)).filter_map(|(key, value)| Some((key, value?))).collect()
}

/// A connection's line, and the lines below it that belong to it.
struct Block<'a> {
    head: Line<'a>,
    below: Vec<Line<'a>>,
}

impl<'a> Block<'a> {
    fn of(connection: &Connection, section: &[Line<'a>], all: &[Connection]) -> Result<Self, String> {
        let mut lines = section.iter().copied().skip_while(|line| line.number != connection.line);
        let head = lines.next().ok_or("the connection's line cannot be found")?;
        let mut below = Vec::new();
        for line in lines {
            // HTML comments are not among the lines. The block ends at one, so that replacing it keeps the comment.
            let follows_comment = line.number != head.number + below.len() + 1;
            let is_connection = all.iter().any(|other| other.line == line.number);
            let could_belong = line.is_blank() || line.indent() > head.indent() || line.field().is_some();
            if follows_comment || is_connection || !could_belong {
                break;
            }
            below.push(line);
        }
        while below.last().is_some_and(Line::is_blank) {
            below.pop();
        }
        Ok(Self { head, below })
    }

    /// Its lines, counted from 0.
    fn range(&self) -> Range<usize> {
        self.head.number - 1..self.head.number + self.below.len()
    }

    fn bullet(&self) -> &'a str {
        bullet_of(&self.head).unwrap_or("- ")
    }

    /// A line for `connection` with this block's bullet and arrow.
    fn line_for(&self, connection: &Connection) -> String {
        let arrow = if self.head.text.contains('→') { "→" } else { "->" };
        format!("{}{} {arrow} {}", self.bullet(), connection.from, connection.to)
    }

    /// The lines `below`, which make `old`, changed to make `new`. A key keeps its place and its spelling.
    fn key_lines(&self, below: &[Line<'_>], old: &Connection, new: &Connection) -> Vec<String> {
        let bullet = match self.below.iter().find_map(bullet_of) {
            Some(bullet) => bullet.to_owned(),
            None => format!("{}- ", " ".repeat(self.bullet().chars().count())),
        };
        let (fields, _) = outline::fields(below, read::is_key);
        // What each line becomes, by its index in the file.
        let mut lines: Vec<_> = below.iter().map(|line| (line.number - 1, vec![line.text.to_owned()])).collect();
        let mut added = Vec::new();
        for group in GROUPS.into_iter().filter(|group| values(old, group) != values(new, group)) {
            let mut written = Vec::new();
            for (key, value) in values(new, group) {
                let typed = fields.iter().find(|field| Field::is_called(field.key, key));
                let label = typed.map_or(format!("{bullet}**{}**:", key[0]), |field| field.label().to_owned());
                if value.contains('\n') {
                    written.push(label);
                    written.extend(indented(&fenced(&value), bullet.chars().count()));
                } else {
                    written.push(format!("{label} {value}"));
                }
            }
            for field in fields.iter().filter(|field| group.iter().any(|key| Field::is_called(field.key, key))) {
                let range = field.range();
                for (_, line) in lines.iter_mut().filter(|(index, _)| range.contains(index)) {
                    *line = std::mem::take(&mut written);
                }
            }
            added.extend(written);
        }
        added.into_iter().chain(lines.into_iter().flat_map(|(_, lines)| lines)).collect()
    }
}

/// The indentation and marker of a list item.
fn bullet_of<'a>(line: &Line<'a>) -> Option<&'a str> {
    let (bullet, _) = line.text.split_once(line.item()?)?;
    Some(bullet)
}

fn without_line_numbers(teams: &[Team]) -> Vec<(&str, Vec<Connection>)> {
    let without_line = |connection: &Connection| Connection { line: 0, ..connection.clone() };
    teams.iter().map(|team| (team.id.as_str(), team.connections.iter().map(without_line).collect())).collect()
}

#[cfg(test)]
mod tests {
    use kanbridge_core::model::agent::Agent;
    use serde_json::{Value, json};

    use super::*;

    fn roster() -> Roster {
        let agent = |id: &str| Agent { id: id.into(), prompt: id.into(), ..Agent::default() };
        Roster { agents: ["A", "B", "C"].map(agent).into(), ..Roster::default() }
    }

    /// Null removes the connection.
    fn edited(text: &str, from: &str, to: &str, keys: Value) -> Result<String, String> {
        let action = if keys.is_null() { Action::Remove } else { Action::Set(serde_json::from_value(keys).unwrap()) };
        Edit { team: "T".into(), from: from.into(), to: to.into(), action }.apply(Path::new("t"), text, &roster())
    }

    #[test]
    fn only_the_lines_concerned_change() {
        let (always, plain) = (|| json!({ "trigger": "always" }), || json!({ "trigger": "on-complete" }));
        for (before, (from, to, keys), after) in [
            ("## T\n- A -> B", ("B", "C", plain()), "## T\n- A -> B\n- B -> C\n"),
            (
                "## T\r\n* A → B\r\n    * 冷却：1秒\r\n\r\nNotes.\r\n",
                ("B", "A", always()),
                "## T\r\n* A → B\r\n    * 冷却：1秒\r\n* B → A\r\n    * **Trigger**: always\r\n\r\nNotes.\r\n",
            ),
            (
                "## T\n- A->B <!-- why -->\n  - Keyword: x\n  - Max rounds: 2\n",
                ("A", "B", plain()),
                "## T\n- A->B <!-- why -->\n  - Max rounds: 2\n",
            ),
            (
                "## T\n- A -> B, C\n  - Cooldown: 0s\n",
                ("A", "C", always()),
                "## T\n- A -> B\n  - Cooldown: 0s\n- A -> C\n  - **Trigger**: always\n  - Cooldown: 0s\n",
            ),
            (
                "## T\n- A -> B\n- B -> C\n  - Idle: 2s\n\n## U\n- B -> C\n",
                ("B", "C", Value::Null),
                "## T\n- A -> B\n\n## U\n- B -> C\n",
            ),
            (
                "## T\n- A -> B\n  - Idle: 2s\n  - 停止词: OK\n  - Max rounds: 2\n",
                ("A", "B", json!({ "stop_keyword": "LGTM", "max_rounds": 5 })),
                "## T\n- A -> B\n  - Idle: 2s\n  - 停止词: LGTM\n",
            ),
        ] {
            assert_eq!(edited(before, from, to, keys).unwrap(), after);
        }
    }

    #[test]
    fn every_key_can_be_set_and_taken_back() {
        let mut text = "## T\n- A -> B\n".to_owned();
        for keys in [
            json!({ "trigger": "on-idle", "idle_seconds": 0.3, "transform": "raw", "lines": 7 }),
            json!({ "transform": "prompt-wrap", "template": "Check:\n\n- B -> C\n- Lines: 2\n{output}" }),
            json!({ "trigger": "on-keyword", "keyword": "GO", "max_rounds": 20, "cooldown_seconds": 0.0 }),
            json!({ "transform": "summary", "agent": "C", "stop_keyword": "LGTM" }),
        ] {
            text = edited(&text, "A", "B", keys.clone()).unwrap();
            let teams = read::read(Path::new("t"), &text, &roster()).unwrap().0;
            let shown = json!(ConnectionKeys::from(&teams[0].connections[0]));
            assert!(keys.as_object().unwrap().iter().all(|(key, value)| shown[key] == *value), "{text}");
        }
        let mut plain = json!(ConnectionKeys::from(&Connection::new("A", "B")));
        plain["stop_keyword"] = json!("");
        assert_eq!(edited(&text, "A", "B", plain).unwrap(), "## T\n- A -> B\n");
    }

    #[test]
    fn a_name_or_a_keyword_cannot_add_anything_else() {
        let keyword = json!({ "trigger": "on-keyword", "keyword": "x\n- B -> C" });
        assert!(edited("## T\n- A -> B\n", "A", "B", keyword).unwrap_err().contains("cannot be made safely"));
        assert!(edited("## T\n- A -> B\n", "A", "C -> B", json!({})).unwrap_err().contains("no agent"));
        assert!(edited("## T\n- A -> B\n", "A", "B", json!({ "max_rounds": 21 })).unwrap_err().contains("1 to 20"));
        assert!(edited("## T\n- A -> B -> A\n", "A", "B", Value::Null).unwrap_err().contains("would no longer start"));
    }

    #[test]
    fn the_result_comes_from_the_ends_or_from_the_loop() {
        for (lines, expected) in [
            ("- A -> B, C", &["B", "C"][..]),
            ("- A -> B\n- B -> A\n  - Stop keyword: OK", &["A", "B"]),
            ("- A -> B -> C\n- B -> A\n  - Stop keyword: OK", &["C"]),
            ("- A -> B -> A", &["A"]),
        ] {
            let teams = read::read(Path::new("t"), &format!("## T\n{lines}"), &roster()).unwrap().0;
            assert_eq!(Vec::from_iter(teams[0].result_agents()), expected, "{lines}");
        }
    }
}
