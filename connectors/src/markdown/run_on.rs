//! Finds lines into which several have run together, as when a board is pasted through a form or a chat.

use super::blocks::{Block, Kind};
use super::section::Section;
use super::{syntax, words};

const CHECKBOXES: [&str; 6] = ["- [ ]", "- [x]", "- [X]", "* [ ]", "* [x]", "* [X]"];

pub struct RunOn<'a> {
    pub block: &'a Block<'a>,
    /// Otherwise it may be a title that speaks of Markdown.
    pub is_certain: bool,
}

/// `top` is what stands above the first heading.
pub fn find<'a>(top: &'a [Block<'a>], sections: &'a [Section<'a>]) -> Option<RunOn<'a>> {
    let headings = sections.iter().map(|section| section.heading);
    // Below a heading with an id stands a card's own text.
    let structural = sections.iter().filter(|section| !section.is_aside() && !section.heading.has_id());
    let below = structural.flat_map(|section| section.blocks);
    let run_ons = headings.chain(top).chain(below).filter_map(|block| {
        let starts = match block.kind {
            Kind::Heading(_) | Kind::Item { .. } => line_starts(block),
            // Among several headings, text is rather a legend.
            Kind::Prose if sections.len() < 2 && !block.text.starts_with('|') => line_starts(block).saturating_sub(1),
            _ => 0,
        };
        (starts > 0).then_some(RunOn { block, is_certain: starts > 1 })
    });
    let first = run_ons.min_by_key(|it| (!it.is_certain, it.block.at.start));
    first.or_else(|| with_plain_bullets(sections))
}

/// How many headings and tasks begin in the middle of a block's first line.
fn line_starts(block: &Block<'_>) -> usize {
    let line = block.first_line();
    let own_marker = syntax::heading(line).map(|(_, text)| text).or_else(|| Some(syntax::item(line)?.text));
    let line = &line[own_marker.unwrap_or(0)..];
    if !line.contains(['#', '[']) {
        return 0;
    }
    // Obsidian used to join a card's own lines with `<br>`.
    let line = if block.is_item() { line.split("<br").next().unwrap_or(line) } else { line };
    let outside_code: String = line.split('`').step_by(2).collect();
    let after_checkboxes = CHECKBOXES.iter().flat_map(|marker| outside_code.split(marker).skip(1));
    // `[x](…)` is a link.
    let tasks = after_checkboxes.filter(|rest| !rest.starts_with('(')).count();
    let pieces: Vec<&str> = outside_code.split("# ").collect();
    let headings = pieces.windows(2).filter(|pair| {
        let is_deep = pair[0].ends_with('#') && pair[1].contains(char::is_alphanumeric);
        // `C# review` has no heading in it.
        let is_marker = is_deep || pair[0].ends_with(char::is_whitespace) || pair[0].ends_with("\\n");
        let name = pair[1].split(['#', '*', '\\']).next().unwrap_or_default();
        is_marker && (words::stage(name).is_some() || is_deep && !block.is_item())
    });
    tasks + headings.count()
}

/// `## To do - Oars - Sail`, on a board that has no list at all.
fn with_plain_bullets<'a>(sections: &'a [Section<'a>]) -> Option<RunOn<'a>> {
    let bullets = |section: &Section<'_>| section.name.matches(" - ").count() + section.name.matches(" * ").count();
    let is_bare = |section: &Section<'_>| section.first_block().is_none();
    let is_flat = sections.iter().all(is_bare) && sections.iter().skip(1).all(|it| it.level <= sections[1].level);
    let section = sections.iter().find(|section| is_flat && bullets(section) > 1 && section.stage().is_some())?;
    Some(RunOn { block: section.heading, is_certain: false })
}
