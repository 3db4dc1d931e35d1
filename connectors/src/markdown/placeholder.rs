//! List items that are no work: those that only say that a column is empty, and those that are struck out.

use super::entry::{AT, signed_words};
use super::words;
use crate::fold_name;

/// Words that say that there is nothing.
const NOTHING: &str = "none nothing no empty nil na tbd idle placeholder nada nenhum nenhuma vazio vazia sem ninguno nobody \
    ninguna vacío vacía vacio sin aucun aucune rien vide keine nichts leer nessuno nessuna niente vuoto нет пусто ничего";
/// Words that can stand beside those without making a task of them.
const FILLERS: &str = "yet here now right currently current presently today at the this moment present time for so far \
    is are there in on to do show see progress flight column list lane section actively active open pending planned \
    queued scheduled started blocked blocking waiting awaiting review reviewed done completed finished being worked \
    working task tasks item items card cards ticket tickets issue issues blocker blockers work entries ideas known new \
    more left remaining ainda por enquanto momento tarefa tarefas em andamento aún todavía ahora tarea tareas hay \
    pour l instant le tâche noch aktuell aufgaben пока задач";
/// The same two lists for scripts without spaces. Where one word begins with another, the longer comes first.
const NOTHING_UNSPACED: &str =
    "暂无 暫無 没有 沒有 无 無 空白 为空 空 待补充 待添加 待定 なし ありません 없음 비어있음";
const FILLERS_UNSPACED: &str = "当前 當前 目前 暂时 暫時 暂 暫 尚 还 任务 任務 事项 事項 内容 內容 卡片 项目 条目 项 进行中 進行中 \
    待办 待辦 阻塞 的 特に 現在 タスク は 현재 아직";
/// Those of the fillers with which a task can begin, as in `Show empty list`.
const OPENERS: &str = "show review see do open list new work";
const ADDING: [&str; 6] = ["add", "move", "drag", "drop", "put", "place"];

const EMPHASIS: [char; 3] = ['*', '_', '`'];
const OPENING: [char; 5] = ['(', '（', '[', '【', '<'];
const CLOSING: [char; 5] = [')', '）', ']', '】', '>'];
const DASHES: [char; 4] = ['-', '–', '—', '－'];
const STRIKES: [(&str, &str); 4] = [("~~", "~~"), ("<del>", "</del>"), ("<s>", "</s>"), ("<strike>", "</strike>")];

/// `...`, a dash, a comment or nothing at all.
pub fn is_blank_title(title: &str) -> bool {
    let is_comment =
        title.strip_prefix("<!--").and_then(|rest| rest.split_once("-->")).is_some_and(|it| it.1.is_empty());
    is_comment || title.chars().all(|c| ".…。．⋯_*".contains(c) || DASHES.contains(&c) || c.is_whitespace())
}

/// Whether a line such as `*(empty)*` or `None yet` only says that there is nothing. A checkbox makes it likelier to be a
/// task, such as `No tasks: show a hint`.
pub fn says_empty(line: &str, has_checkbox: bool) -> bool {
    if line.contains("](") {
        return false;
    }
    let line = line.trim();
    let plain = line.trim_matches(|c: char| EMPHASIS.contains(&c) || ".。 ".contains(c));
    let bracketed = plain.strip_prefix(OPENING).and_then(|rest| rest.strip_suffix(CLOSING));
    // `(a) and (b)` is not in brackets as a whole.
    let bracketed = bracketed.filter(|inside| !inside.contains(CLOSING));
    let is_italic = line.starts_with(['*', '_']) && line.ends_with(['*', '_']) && !line[1..].starts_with(['*', '_']);
    let is_aside = bracketed.is_some() || is_italic;

    let text = bracketed.unwrap_or(plain).trim_start_matches(DASHES);
    let clause_end =
        text.find(['.', ',', ';', '(', '–', '—', '。', '，', '；', '（']).into_iter().chain(text.find(" - "));
    let (clause, remark) = text.split_at(clause_end.min().unwrap_or(text.len()));
    let words = folded_words(clause);
    if says_only_nothing(&words) {
        return is_aside || !has_checkbox || !remark.contains(char::is_alphanumeric);
    }
    let Some(first) = words.first() else { return false };
    let is_instruction = ADDING.contains(&first.as_str()) && words.iter().any(|word| word == "here");
    let opens_with_nothing =
        has(NOTHING, first) || ["暂无", "当前无", "目前无", "没有"].iter().any(|it| first.starts_with(it));
    is_aside && is_instruction || bracketed.is_some() && opens_with_nothing
}

fn folded_words(text: &str) -> Vec<String> {
    let text = text.replace("/A", "a").replace("/a", "a");
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(fold_name).collect()
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn says_only_nothing(words: &[String]) -> bool {
    // As in `Empty the list`, it can be a verb.
    let is_order = matches!(words, [verb, next, ..] if verb == "empty" && !has("for now at right column", next))
        || words.first().is_some_and(|first| has(OPENERS, first)) && words.last().is_none_or(|last| last != "none");
    let is_known = |word: &String| has(NOTHING, word) || has(FILLERS, word);
    let is_spaced = words.iter().all(is_known) && words.iter().any(|word| has(NOTHING, word));
    is_spaced && !is_order || says_only_nothing_unspaced(&words.concat())
}

fn says_only_nothing_unspaced(mut rest: &str) -> bool {
    let mut has_nothing = false;
    while !rest.is_empty() {
        let strip = |list: &str| list.split_whitespace().find_map(|word| rest.strip_prefix(word));
        let after_nothing = strip(NOTHING_UNSPACED);
        has_nothing |= after_nothing.is_some();
        let Some(after) = after_nothing.or_else(|| strip(FILLERS_UNSPACED)) else { return false };
        rest = after;
    }
    has_nothing
}

/// True for `~~Paint~~` and `~~Paint~~ (dropped)`, but not for `~~Paint~~ Varnish the hull`, which is a correction.
/// `below` is the rest of the card, into which a formatter may have wrapped the title.
pub fn is_struck_out(title: &str, below: &str) -> bool {
    let Some((open, close, at)) = STRIKES.iter().find_map(|(open, close)| Some((open, close, title.find(open)?)))
    else {
        let inside = title.strip_prefix('~').and_then(|rest| rest.strip_suffix('~'));
        return inside.is_some_and(|inside| !inside.is_empty() && inside.trim() == inside);
    };
    let is_label = |word: &str| {
        let is_priority = crate::Priority::called(word).is_some();
        !word.contains(char::is_alphabetic)
            || words::starts_with_ticket(word)
            || is_priority
            || word.ends_with([':', '：'])
    };
    let before = without_signed_words(&title[..at]);
    if before.contains('`') || !before.split_whitespace().all(is_label) {
        return false;
    }
    let Some((_, after)) = title[at + open.len()..].rsplit_once(close) else { return below.contains(close) };
    let after = without_signed_words(after);
    let after = after.trim_start_matches(|c: char| EMPHASIS.contains(&c) || c.is_whitespace());
    let is_correction =
        after.starts_with(char::is_alphanumeric) || ["->", "=>", "→"].iter().any(|it| after.starts_with(it));
    !is_correction || words::is_given_up_or_done(after)
}

fn without_signed_words(text: &str) -> String {
    let mut text = text.to_owned();
    for signs in [AT, ['#', '＃']] {
        let (mut kept, mut done) = (String::new(), 0);
        for (at, _) in signed_words(&text, signs) {
            kept += &text[done..at.start];
            done = at.end;
        }
        text = kept + &text[done..];
    }
    text
}
