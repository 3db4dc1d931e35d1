//! Reads the teams in TEAMAGENTS.md.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use kanbridge_connectors::{fold_name, split_parenthesis};
use kanbridge_core::model::agent::Roster;
use kanbridge_core::model::problem::{Location, Problem, is_near, suggest};
use kanbridge_core::model::team::{Connection, Team, Transform, Trigger};

use crate::roster::outline::{self, Field, Line, Section};

/// The accepted spellings of one key.
pub type Key = &'static [&'static str];

pub const TRIGGER: Key = &["Trigger", "触发", "触发器", "触发条件", "触发方式", "觸發", "觸發器", "觸發條件"];
pub const KEYWORD: Key = &["Keyword", "关键词", "关键字", "關鍵詞", "關鍵字"];
pub const IDLE: Key = &["Idle", "Idle time", "Idle timeout", "空闲", "空闲时间", "空閒", "空閒時間"];
pub const TRANSFORM: Key = &["Transform", "转换", "变换", "转换方式", "轉換"];
pub const TEMPLATE: Key = &["Template", "模板", "範本"];
pub const LINES: Key = &["Lines", "行数", "行數"];
pub const AGENT: Key = &["Agent", "Via", "代理", "智能体", "智能體"];
pub const MAX_ROUNDS: Key = &["Max rounds", "最大轮数", "最大轮次", "最多轮数", "最大回合数", "最大輪數", "最大輪次"];
pub const COOLDOWN: Key = &["Cooldown", "冷却", "冷却时间", "冷卻", "冷卻時間"];
pub const STOP: Key = &["Stop keyword", "停止关键词", "停止关键字", "停止词", "终止关键词", "停止關鍵詞", "停止關鍵字"];
const KEYS: &[Key] = &[TRIGGER, KEYWORD, IDLE, TRANSFORM, TEMPLATE, LINES, AGENT, MAX_ROUNDS, COOLDOWN, STOP];

const TRIGGERS: [&str; 4] = ["on-complete", "on-idle", "on-keyword", "always"];
const TRANSFORMS: [&str; 5] = ["full-output", "raw", "prompt-wrap", "summary", "ai-routing"];
const ARROWS: [&str; 8] = ["-->", "->", "=>", "－＞", "－>", "—>", "⟶", "➔"];
const MAX_CONNECTIONS: usize = 100;
const MAX_CHOICE_LENGTH: usize = 40;
pub const DEFAULT_IDLE: Duration = Duration::from_secs(8);
pub const DEFAULT_LINES: usize = 50;

/// Returns the teams in `text`, the content of `file`, and warnings about likely mistakes.
pub fn read(file: &Path, text: &str, roster: &Roster) -> Result<(Vec<Team>, Vec<Problem>), Problem> {
    let mut reader = Reader { file, roster, warnings: Vec::new() };
    let mut teams: Vec<Team> = Vec::new();
    for section in outline::sections(file, text)? {
        let Some(team) = reader.team(&section)? else { continue };
        let mut taken = teams.iter().map(|other| &other.id).chain(roster.with_prompts().map(|agent| &agent.id));
        if taken.any(|id| fold_name(id) == fold_name(&team.id)) {
            let message = format!("there is already a team or an agent `{}`; rename one", team.id);
            return Err(reader.at(section.heading).problem(message));
        }
        teams.push(team);
    }
    if teams.is_empty() && !text.trim().is_empty() {
        let at = Location { file: file.to_owned(), line: None };
        reader.warnings.push(at.problem("there is no team here; a team is a heading over lines like `- A -> B`"));
    }
    Ok((teams, reader.warnings))
}

struct Reader<'a> {
    file: &'a Path,
    roster: &'a Roster,
    warnings: Vec<Problem>,
}

/// A line such as `A -> B, C -> D`, with the lines below it.
struct Chain<'a> {
    line: Line<'a>,
    stages: Vec<Vec<String>>,
    below: Vec<Line<'a>>,
}

impl Chain<'_> {
    /// Pairs each name with each name in the next stage.
    fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        let steps = self.stages.iter().zip(&self.stages[1..]);
        steps.flat_map(|(sources, targets)| sources.iter().flat_map(|from| targets.iter().map(move |to| (from, to))))
    }
}

impl Reader<'_> {
    fn at(&self, line: Line<'_>) -> Location {
        Location { file: self.file.to_owned(), line: Some(line.number) }
    }

    fn team(&mut self, section: &Section<'_>) -> Result<Option<Team>, Problem> {
        let (id, name) = section.id_and_name();
        let chains = self.chains(&section.lines);
        let mut names = chains.iter().flat_map(|chain| chain.stages.iter().flatten());
        // A section of notes may have arrows too, so a team must have an explicit id or name an agent.
        if chains.is_empty() || (id == name && !names.any(|name| self.agent_id(name).is_some())) {
            return Ok(None);
        }
        let mut above = section.lines.iter().take_while(|line| line.number < chains[0].line.number);
        if let Some(field) = above.find_map(|line| line.field().filter(|field| is_key(field.key))) {
            return Err(self
                .at(field.line)
                .problem(format!("`{}` belongs to a connection; put it below one", field.key)));
        }
        let mut connections: Vec<Connection> = Vec::new();
        for chain in &chains {
            let at = self.at(chain.line);
            let settings = self.settings(chain)?;
            for (from, to) in chain.pairs() {
                let from = self.agent(from, &at)?;
                let to = self.agent(to, &at)?;
                if let Some(first) = connections.iter().find(|other| other.from == from && other.to == to) {
                    return Err(at.problem(format!("`{from} -> {to}` is already at line {}; remove one", first.line)));
                }
                if connections.len() == MAX_CONNECTIONS {
                    return Err(at.problem(format!("a team has at most {MAX_CONNECTIONS} connections; split it")));
                }
                connections.push(Connection { from, to, ..settings.clone() });
            }
        }
        Ok(Some(Team { id: id.to_owned(), name: name.to_owned(), line: section.heading.number, connections }))
    }

    fn chains<'a>(&self, lines: &[Line<'a>]) -> Vec<Chain<'a>> {
        let mut chains: Vec<Chain<'a>> = Vec::new();
        for line in lines {
            let stages = stages(line.item().unwrap_or(line.text));
            let all_known = stages.iter().flatten().all(|name| self.agent_id(name).is_some());
            let nested = chains.last().is_some_and(|chain| line.indent() >= chain.line.indent() + 2);
            let has_arrow = !line.fenced && stages.len() > 1 && line.field().is_none();
            let is_outer_item = line.item().is_some() && !nested;
            if has_arrow && (all_known || is_outer_item) {
                chains.push(Chain { line: *line, stages, below: Vec::new() });
            } else if let Some(chain) = chains.last_mut() {
                chain.below.push(*line);
            }
        }
        chains
    }

    /// A note in parentheses may follow the name.
    fn agent_id(&self, name: &str) -> Option<String> {
        let agent = self.roster.get(name).or_else(|| self.roster.get(split_parenthesis(name)?.0));
        agent.map(|agent| agent.id.clone())
    }

    fn agent(&self, name: &str, at: &Location) -> Result<String, Problem> {
        if let Some(id) = self.agent_id(name) {
            return Ok(id);
        }
        if name.is_empty() {
            return Err(at.problem("an arrow needs an agent on each side"));
        }
        let remedy = suggest(name, self.roster.agents.iter().map(|agent| agent.id.as_str()));
        Err(at.problem(format!("the roster has no agent `{name}`; {remedy}")))
    }

    /// Reads the settings below a chain into a connection whose `from` and `to` are still empty.
    fn settings(&mut self, chain: &Chain<'_>) -> Result<Connection, Problem> {
        let (fields, others) = outline::fields(&chain.below, is_key);
        for (line, typed) in others.iter().filter_map(|line| Some((*line, line.field()?.key))) {
            // A typo is an error here, because an ignored limit would cost money.
            if let Some(meant) = KEYS.iter().flat_map(|key| key.iter()).find(|name| is_near(typed, name)) {
                return Err(self.at(line).problem(format!("there is no key `{typed}`; did you mean `{meant}`?")));
            }
            if line.indent() > chain.line.indent() {
                self.warnings.push(self.at(line).problem(format!("`{typed}` is not a key, so it is ignored")));
            }
        }
        let mut values = Values { reader: self, fields, line: chain.line };
        let default = Connection::new("", "");
        let connection = Connection {
            trigger: values.trigger()?,
            transform: values.transform()?,
            max_rounds: values.count(MAX_ROUNDS, None, 1..=20)?.map_or(default.max_rounds, |rounds| rounds as u32),
            cooldown: values.time(COOLDOWN, None, 0.0..=30.0)?.unwrap_or(default.cooldown),
            stop_keyword: values.word(STOP, None)?,
            line: chain.line.number,
            ..default
        };
        match values.fields.first() {
            Some(unused) => Err(self.at(unused.line).problem(format!(
                "`{}` is given twice, or does nothing with this trigger and transform; remove it",
                unused.key
            ))),
            None => Ok(connection),
        }
    }
}

pub fn is_key(typed: &str) -> bool {
    KEYS.iter().any(|key| Field::is_called(typed, key))
}

/// The names between the arrows of a line.
fn stages(text: &str) -> Vec<Vec<String>> {
    let text = text.split("<!--").next().unwrap_or_default();
    let text = ARROWS.iter().fold(text.to_owned(), |text, arrow| text.replace(arrow, "→"));
    let name = |name: &str| name.trim_matches(|c: char| c.is_whitespace() || matches!(c, '*' | '`')).to_owned();
    text.split('→').map(|stage| stage.split([',', '，', '、']).map(name).collect()).collect()
}

/// The fields of one chain. Each is taken out as it is used.
struct Values<'r, 'a> {
    reader: &'r Reader<'r>,
    fields: Vec<Field<'a>>,
    /// The line of the field that was taken last, for errors.
    line: Line<'a>,
}

impl Values<'_, '_> {
    fn problem(&self, message: String) -> Problem {
        self.reader.at(self.line).problem(message)
    }

    fn has(&self, key: Key) -> bool {
        self.fields.iter().any(|field| Field::is_called(field.key, key))
    }

    fn take(&mut self, key: Key) -> Option<String> {
        let index = self.fields.iter().position(|field| Field::is_called(field.key, key))?;
        let field = self.fields.remove(index);
        self.line = field.line;
        Some(field.text())
    }

    /// Reads a one-line value without its quotes: `inline`, which followed the trigger or transform, or else `key`.
    fn word(&mut self, key: Key, inline: Option<String>) -> Result<Option<String>, Problem> {
        let Some(text) = inline.or_else(|| self.take(key)) else { return Ok(None) };
        let text = text.lines().next().unwrap_or_default();
        match unquoted(text.split("<!--").next().unwrap_or_default()) {
            "" => Err(self.problem(format!("`{}` is empty; give it a value, or remove the line", key[0]))),
            word => Ok(Some(word.to_owned())),
        }
    }

    fn required(&mut self, key: Key, inline: Option<String>, needed_by: &str) -> Result<String, Problem> {
        self.word(key, inline)?.ok_or_else(|| self.missing(key, needed_by))
    }

    fn missing(&self, key: Key, needed_by: &str) -> Problem {
        self.problem(format!("`{needed_by}` needs a line `- **{}**: …` below the connection", key[0]))
    }

    fn count(
        &mut self,
        key: Key,
        inline: Option<String>,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, Problem> {
        let Some(text) = self.word(key, inline)? else { return Ok(None) };
        let count = number_and_unit(&text).map(|(number, _)| number).filter(|number| number.fract() == 0.0);
        let count = count.map(|number| number as usize).filter(|count| range.contains(count));
        let (least, most) = range.into_inner();
        count.map(Some).ok_or_else(|| self.problem(format!("`{}` takes a number from {least} to {most}", key[0])))
    }

    fn time(
        &mut self,
        key: Key,
        inline: Option<String>,
        seconds: RangeInclusive<f64>,
    ) -> Result<Option<Duration>, Problem> {
        let Some(text) = self.word(key, inline)? else { return Ok(None) };
        let time = number_and_unit(&text).and_then(|(number, unit)| match unit.as_str() {
            "ms" | "milliseconds" | "毫秒" => Some(number / 1000.0),
            "" | "s" | "sec" | "secs" | "second" | "seconds" | "秒" => Some(number),
            "m" | "min" | "minute" | "minutes" | "分" | "分钟" | "分鐘" => Some(number * 60.0),
            _ => None,
        });
        let time = time.filter(|time| seconds.contains(time)).map(Duration::from_secs_f64);
        let (least, most) = seconds.into_inner();
        time.map(Some).ok_or_else(|| self.problem(format!("`{}` takes a time from {least}s to {most}s", key[0])))
    }

    /// One of `choices`, and what follows it, as in `on-idle (5s)`.
    fn choice(&mut self, key: Key, choices: &[&'static str]) -> Result<Option<Chosen>, Problem> {
        let Some(text) = self.word(key, None)? else { return Ok(None) };
        let Some((choice, rest)) = strip_choice(&text, choices) else {
            let remedy = suggest(&text, choices.iter().copied());
            return Err(self.problem(format!("there is no {} `{text}`; {remedy}", key[0].to_lowercase())));
        };
        let rest = rest.trim_matches(|c: char| c.is_whitespace() || "`():,（）：，".contains(c));
        let inline = if rest.is_empty() { None } else { Some(rest.to_owned()) };
        Ok(Some((choice, inline)))
    }

    fn trigger(&mut self) -> Result<Trigger, Problem> {
        let implied = [(KEYWORD, "on-keyword"), (IDLE, "on-idle")].into_iter().find(|(key, _)| self.has(key));
        Ok(match self.choice(TRIGGER, &TRIGGERS)?.or(implied.map(|(_, name)| (name, None))) {
            Some((name @ "on-keyword", inline)) => Trigger::OnKeyword(self.required(KEYWORD, inline, name)?),
            Some(("on-idle", inline)) => {
                Trigger::OnIdle(self.time(IDLE, inline, 0.01..=3600.0)?.unwrap_or(DEFAULT_IDLE))
            }
            Some(("always", _)) => Trigger::Always,
            _ => Trigger::OnComplete,
        })
    }

    fn transform(&mut self) -> Result<Transform, Problem> {
        let implied = [(TEMPLATE, "prompt-wrap"), (LINES, "raw")].into_iter().find(|(key, _)| self.has(key));
        Ok(match self.choice(TRANSFORM, &TRANSFORMS)?.or(implied.map(|(_, name)| (name, None))) {
            Some(("raw", inline)) => Transform::Raw(self.count(LINES, inline, 1..=10_000)?.unwrap_or(DEFAULT_LINES)),
            Some((name @ "prompt-wrap", _)) => {
                let template = self.take(TEMPLATE).ok_or_else(|| self.missing(TEMPLATE, name))?;
                Transform::PromptWrap(unquoted(&template).replace('｛', "{").replace('｝', "}"))
            }
            Some((name @ ("summary" | "ai-routing"), inline)) => {
                let agent = self.required(AGENT, inline, name)?;
                let agent = self.reader.agent(&agent, &self.reader.at(self.line))?;
                if name == "summary" { Transform::Summary(agent) } else { Transform::AiRouting(agent) }
            }
            _ => Transform::FullOutput,
        })
    }
}

/// A trigger's or transform's name, and the value that follows it on the same line.
type Chosen = (&'static str, Option<String>);

/// Returns the choice that `text` starts with, in any spelling, and the rest of `text`.
fn strip_choice<'a>(text: &'a str, choices: &[&'static str]) -> Option<(&'static str, &'a str)> {
    for (index, c) in text.char_indices().take(MAX_CHOICE_LENGTH) {
        let (start, rest) = text.split_at(index + c.len_utf8());
        let is_inside_word = rest.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !is_inside_word && let Some(choice) = choices.iter().find(|choice| fold_name(choice) == fold_name(start)) {
            return Some((*choice, rest));
        }
    }
    None
}

fn unquoted(text: &str) -> &str {
    let marks = [("`", "`"), ("\"", "\""), ("'", "'"), ("“", "”"), ("「", "」"), ("**", "**")];
    let inside = |(open, close): (&str, &str)| {
        text.trim().strip_prefix(open)?.strip_suffix(close).filter(|inside| !inside.contains(close))
    };
    marks.into_iter().find_map(inside).unwrap_or(text).trim()
}

/// The number that starts a value such as `1.5 s`, and its unit.
fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = split_parenthesis(text).map_or(text, |(text, _)| text);
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let mut parts = Vec::new();
    for part in number.trim().split(['.', '．']) {
        if !part.chars().all(char::is_numeric) {
            return None;
        }
        // Folding turns full-width digits into ASCII ones.
        parts.push(fold_name(part));
    }
    let unit = if unit.is_empty() { String::new() } else { fold_name(unit) };
    Some((parts.join(".").parse().ok()?, unit))
}
