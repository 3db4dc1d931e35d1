//! Reads the agents in one roster file.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use kanbridge_connectors::fold_name;
use kanbridge_core::model::agent::{Agent, Roster};
use kanbridge_core::model::problem::{Located, Location, Problem, is_near};

use super::outline::{self, Field, Line, Section};
use super::tools::{DISALLOWED, TOOLS, Tools};

/// The accepted spellings of one key.
pub(super) type Key = &'static [&'static str];

const DESCRIPTION: Key = &["Description", "Role", "描述", "角色", "职责", "職責"];
pub(super) const PROMPT: Key = &["System prompt", "Prompt", "系统提示词", "系统提示", "提示词", "系統提示詞", "提示詞"];
pub(super) const MODEL: Key = &["Model", "模型"];
const EXECUTOR: Key = &["Executor", "执行器", "執行器"];
const OUTPUT: Key = &["Output", "输出", "輸出"];
const KEYS: &[Key] = &[DESCRIPTION, PROMPT, TOOLS, DISALLOWED, MODEL, EXECUTOR, OUTPUT];
/// This key is read only in front matter.
const NAME: Key = &["Name", "名称"];

/// Copilot's names for a file that is one agent.
const AGENT_FILE_ENDINGS: &[&str] = &[".agent.md", ".chatmode.md"];

/// Values that mean the same as omitting the field.
const UNSET_VALUES: &[&str] = &["none", "null", "n/a", "inherit", "-", "—", "无", "無"];

/// A heading with the fields under it.
pub(super) struct Entry<'a> {
    pub section: Section<'a>,
    pub fields: Vec<Field<'a>>,
    prose: Vec<Line<'a>>,
}

/// Reads a file that has a heading for each agent.
pub fn from_headings(file: &Path, text: &str) -> Result<Roster, Problem> {
    let mut roster = Roster::default();
    let sections = outline::sections(file, text)?;
    let entries = entries(sections.clone());
    let with_prompts = entries.iter().filter(|entry| find(&entry.fields, PROMPT).is_some());
    let with_prompts: HashSet<usize> = with_prompts.map(|entry| entry.section.heading.number).collect();
    let mut without_prompts: HashMap<String, usize> = HashMap::new();
    for Entry { section, fields, prose } in entries {
        let (id, name) = section.id_and_name();
        let mut agent = Agent { id: id.to_owned(), name: name.to_owned(), ..agent(file, section.heading, &fields) };
        if let Some(field) = find(&fields, PROMPT) {
            check_no_repeated_key(file, &fields)?;
            if agent.prompt.is_empty() {
                return Err(at(file, field.line).problem("this prompt is empty; write it after the colon"));
            }
        } else {
            agent.text = text_of(lines_under(&section, &sections, &with_prompts), &fields);
        }
        roster.warnings.extend(mistyped_keys(file, &prose, &fields));
        let prose: Vec<Line<'_>> = prose.into_iter().filter(|line| !line.is_rule()).collect();
        if agent.description.is_none() {
            agent.description = non_empty(outline::join(&prose).trim().to_owned());
        }
        if agent.id.is_empty() || agent.system_prompt().is_empty() {
            continue;
        }
        if agent.prompt.is_empty() {
            // A file may give each agent's role in one part, and its rules in another. Routes find only the first.
            let first = *without_prompts.entry(fold_name(&agent.id)).or_insert(roster.agents.len());
            if let Some(first) = roster.agents.get_mut(first) {
                first.text += &format!("\n\n{}", agent.text);
            }
        }
        roster.agents.push(agent);
    }
    Ok(roster)
}

/// The lines under a heading with its subheadings, except those of the agents whose headings are at the lines `agents`.
fn lines_under<'a>(section: &Section<'a>, all: &[Section<'a>], agents: &HashSet<usize>) -> Vec<Line<'a>> {
    let next = all.partition_point(|other| other.heading.number <= section.heading.number);
    let mut inner = all[next..].iter().take_while(|other| other.level > section.level).peekable();
    let mut lines = section.lines.clone();
    while let Some(part) = inner.next() {
        if agents.contains(&part.heading.number) {
            while inner.next_if(|deeper| deeper.level > part.level).is_some() {}
        } else {
            lines.push(part.heading);
            lines.extend(&part.lines);
        }
    }
    lines
}

/// The prompt of a heading without a prompt key: its lines as typed, except for plain settings.
fn text_of(mut lines: Vec<Line<'_>>, fields: &[Field<'_>]) -> String {
    let settings: HashSet<usize> = fields.iter().filter(|it| is_plain_setting(it)).map(|it| it.line.number).collect();
    lines.retain(|line| !settings.contains(&line.number));
    let has_words = |line: &Line<'_>| !line.is_blank() && !line.is_rule();
    // A description that stands alone needs no label.
    if let Some(field) = find(fields, DESCRIPTION) {
        let own = field.line.number..=field.more.last().unwrap_or(&field.line).number;
        let has_other_label = field.more.iter().any(|line| line.field().is_some_and(|other| other.bold));
        if !has_other_label && lines.iter().filter(|line| has_words(line)).all(|line| own.contains(&line.number)) {
            return field.text();
        }
    }
    match (lines.iter().position(has_words), lines.iter().rposition(has_words)) {
        (Some(first), Some(last)) => outline::join(&lines[first..=last]),
        _ => String::new(),
    }
}

/// True for a field that is only for kanbridge. Further lines, or an `Output` in words, may be rules.
fn is_plain_setting(field: &Field<'_>) -> bool {
    let output = field.first.trim_matches('`').to_lowercase();
    let is_contract = Field::is_called(field.key, OUTPUT) && (output == "json" || output.ends_with(".json"));
    let is_setting = [MODEL, EXECUTOR, TOOLS, DISALLOWED].iter().any(|key| Field::is_called(field.key, key));
    (is_setting || is_contract) && field.more.iter().all(Line::is_blank)
}

/// `NAME` for a file called `NAME.agent.md`.
fn name_of_agent_file(file: &Path) -> Option<&str> {
    let name = file.file_name()?.to_str()?;
    let ending = AGENT_FILE_ENDINGS.iter().find(|ending| name.to_ascii_lowercase().ends_with(**ending))?;
    Some(&name[..name.len() - ending.len()]).filter(|name| !name.is_empty())
}

/// Reads a file that describes one agent, with its fields in front matter and its prompt below.
pub fn from_front_matter(file: &Path, text: &str) -> Result<Option<Agent>, Problem> {
    let own_name = name_of_agent_file(file);
    let (head, body) = outline::front_matter(text).unwrap_or((Vec::new(), text));
    let head: Vec<Line<'_>> = head.into_iter().filter(|line| !line.text.starts_with('#')).collect();
    let (fields, _) = outline::fields(&head, |_| true);
    let first = match find(&fields, NAME).or_else(|| find(&fields, DESCRIPTION)) {
        Some(field) => field.line,
        None if own_name.is_some() && !body.trim().is_empty() => Line { number: 1, text: "", fenced: false },
        None => return Ok(None),
    };
    check_no_repeated_key(file, &fields)?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let id = find(&fields, NAME).map(yaml_text).and_then(non_empty);
    let id = id.unwrap_or_else(|| own_name.unwrap_or(&stem).to_owned());
    Ok(Some(Agent {
        // Routes can use the file's name too.
        name: own_name.unwrap_or(&id).to_owned(),
        id,
        description: find(&fields, DESCRIPTION).map(yaml_text).and_then(non_empty),
        prompt: non_empty(body.trim().to_owned()).or_else(|| find(&fields, PROMPT).map(yaml_text)).unwrap_or_default(),
        ..agent(file, first, &fields)
    }))
}

/// Groups each heading with its fields, including those that are written as subheadings.
pub(super) fn entries(sections: Vec<Section<'_>>) -> Vec<Entry<'_>> {
    let is_key = |typed: &str| KEYS.iter().any(|key| Field::is_called(typed, key));
    let mut entries: Vec<Entry<'_>> = Vec::new();
    let mut sections = sections.into_iter().peekable();
    while let Some(mut section) = sections.next() {
        let (fields, prose) = outline::fields(&section.lines, is_key);
        let (id, name) = section.id_and_name();
        let parent = entries.last_mut().filter(|parent| parent.section.level < section.level && id == name);
        match parent {
            Some(parent) if Field::is_called(name, PROMPT) => {
                while let Some(inner) = sections.next_if(|next| next.level > section.level) {
                    section.lines.push(inner.heading);
                    section.lines.extend(inner.lines);
                }
                parent.fields.push(section.into_field());
            }
            // A subheading with fields of its own is an agent, even if it is called Executor.
            Some(parent) if is_key(name) && fields.is_empty() => parent.fields.push(section.into_field()),
            _ => entries.push(Entry { section, fields, prose }),
        }
    }
    entries
}

fn agent(file: &Path, line: Line<'_>, fields: &[Field<'_>]) -> Agent {
    let is_set = |name: &String| !name.is_empty() && !UNSET_VALUES.contains(&name.to_lowercase().as_str());
    let located = |field: &Field<'_>, value| Located { value, at: at(file, field.line) };
    let tools = Tools::read(fields);
    Agent {
        description: find(fields, DESCRIPTION).map(Field::text).and_then(non_empty),
        prompt: find(fields, PROMPT).map(Field::text).unwrap_or_default(),
        model: find(fields, MODEL).map(Field::first_choice).filter(is_set),
        tools: tools.listed,
        denied_tools: tools.denied,
        executor: find(fields, EXECUTOR).map(|field| located(field, field.name())).filter(|name| is_set(&name.value)),
        output: find(fields, OUTPUT).map(|field| located(field, field.text())).filter(|text| !text.value.is_empty()),
        at: at(file, line),
        ..Agent::default()
    }
}

fn check_no_repeated_key(file: &Path, fields: &[Field<'_>]) -> Result<(), Problem> {
    // Many agents have both a `Role` and a `Description`.
    for key in KEYS.iter().filter(|key| **key != DESCRIPTION) {
        let mut given = fields.iter().filter(|field| Field::is_called(field.key, key));
        if let (Some(first), Some(second)) = (given.next(), given.next()) {
            return Err(at(file, second.line).problem(format!(
                "this agent already has `{}` at line {}; remove one, or give the next agent a heading of its own",
                first.key, first.line.number,
            )));
        }
    }
    Ok(())
}

/// These are only warnings, because a roster may be part of a longer document that has keys of its own.
fn mistyped_keys(file: &Path, prose: &[Line<'_>], fields: &[Field<'_>]) -> Vec<Problem> {
    // A section without any field is probably not an agent, so only a mistyped prompt is reported there.
    let expected = if fields.is_empty() { &[PROMPT] } else { KEYS };
    let missing = expected.iter().filter(|key| find(fields, key).is_none());
    let missing: Vec<&str> = missing.flat_map(|key| key.iter().copied()).collect();
    let mut warnings = Vec::new();
    for line in prose {
        if let Some(Field { key: typed, .. }) = line.field()
            && let Some(meant) = missing.iter().find(|name| is_near(typed, name))
        {
            let message = format!("`{typed}` is not a key, so it is ignored; did you mean `{meant}`?");
            warnings.push(at(file, *line).problem(message));
        }
    }
    warnings
}

/// Accepts any text, because front matter is seldom strict YAML: descriptions often have unquoted colons.
fn yaml_text(field: &Field<'_>) -> String {
    let text = field.text();
    let folded = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    match field.first {
        "|" | "|-" | "|+" => outline::join(&field.more),
        ">" | ">-" | ">+" => folded(&outline::join(&field.more)),
        _ => match text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')) {
            Some(quoted) => folded(quoted).replace("''", "'"),
            None => serde_json::from_str(&folded(&text)).unwrap_or_else(|_| folded(&text)),
        },
    }
}

pub(super) fn find<'f, 'a>(fields: &'f [Field<'a>], key: Key) -> Option<&'f Field<'a>> {
    fields.iter().find(|field| Field::is_called(field.key, key))
}

fn non_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

fn at(file: &Path, line: Line<'_>) -> Location {
    Location { file: file.to_owned(), line: Some(line.number) }
}
