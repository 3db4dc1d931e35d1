//! Works out which headings are columns.

use std::collections::HashSet;

use super::section::{Section, Tree, blocks_of, children, trees};
use super::words::{self, Stage};
use crate::{Column, bare_name, fold_name, split_parenthesis};

/// A column's heading and all that is nested in it.
pub struct ColumnTree<'a> {
    pub tree: Tree<'a>,
    pub phase: Phase<'a>,
}

/// The outer heading that a column stands under.
#[derive(Clone, Copy, Default)]
pub struct Phase<'a> {
    pub number: usize,
    /// `None` for the board's title, which people change freely.
    heading: Option<&'a str>,
}

/// In board order.
pub fn columns<'a>(sections: &'a [Section<'a>]) -> Vec<ColumnTree<'a>> {
    let mut finder = Finder { level: column_level(sections), found: Vec::new(), last_phase: 0 };
    finder.descend(&trees(sections), Phase::default());
    finder.found
}

/// In Obsidian, every heading is a column.
pub fn every_heading<'a>(sections: &'a [Section<'a>]) -> Vec<ColumnTree<'a>> {
    sections.chunks(1).map(|tree| ColumnTree { tree, phase: Phase::default() }).collect()
}

struct Finder<'a> {
    level: usize,
    found: Vec<ColumnTree<'a>>,
    last_phase: usize,
}

impl<'a> Finder<'a> {
    /// Goes down through titles to the level of the columns.
    fn descend(&mut self, siblings: &[Tree<'a>], phase: Phase<'a>) {
        let mut neighbours = None;
        for tree in siblings {
            let root = &tree[0];
            if root.level == self.level {
                let neighbours = *neighbours.get_or_insert_with(|| Neighbours::of(siblings));
                self.take(tree, phase, neighbours);
            } else if root.level < self.level && tree.len() == 1 && is_stage(root) && !self.is_title(root) {
                self.found.push(ColumnTree { tree, phase });
            } else if root.level < self.level && (self.found.is_empty() || !is_appendix(tree)) {
                let is_title = root.level == 1 && !words::has_phase_word(&root.name);
                let phase = self.new_phase((!is_title).then_some(&root.name));
                self.descend(&children(tree), phase);
            }
        }
    }

    /// Takes a heading at the level of the columns, or the columns that it holds if it is a phase.
    fn take(&mut self, tree: Tree<'a>, phase: Phase<'a>, neighbours: Neighbours) {
        if !neighbours.is_phase(tree) {
            let is_title = neighbours.has_phase
                && self.is_title(&tree[0])
                && !tree[0].is_evident_column()
                && !blocks_of(tree).any(|block| block.has_id() || block.is_open_task());
            if !is_title {
                self.found.push(ColumnTree { tree, phase });
            }
            return;
        }
        let phase = self.new_phase(Some(&tree[0].name));
        // A card with an id stays a card, wherever it is put.
        if tree[0].has(|block| block.has_id()) {
            self.found.push(ColumnTree { tree: &tree[..1], phase });
        }
        let children = children(tree);
        let neighbours = Neighbours::of(&children);
        for child in children {
            self.take(child, phase, neighbours);
        }
    }

    fn is_title(&self, section: &Section<'_>) -> bool {
        section.level == 1 && self.found.is_empty()
    }

    fn new_phase(&mut self, heading: Option<&'a str>) -> Phase<'a> {
        self.last_phase += 1;
        Phase { number: self.last_phase, heading }
    }
}

/// What the headings beside one tell about it.
#[derive(Clone, Copy)]
struct Neighbours {
    has_column: bool,
    has_phase: bool,
}

impl Neighbours {
    fn of(siblings: &[Tree<'_>]) -> Self {
        let has_column = siblings.iter().any(|tree| tree[0].is_evident_column());
        let alone = Self { has_column, has_phase: false };
        Self { has_column, has_phase: siblings.iter().any(|tree| alone.is_phase(tree)) }
    }

    /// Whether it is a heading such as `Sprint 3`, which holds columns instead of cards.
    fn is_phase(self, tree: Tree<'_>) -> bool {
        if tree.len() == 1 || tree[0].is_evident_column() || self.has_column && tree[0].is_aside() {
            return false;
        }
        let children = children(tree);
        if children.iter().any(|child| child[0].heading.has_id()) {
            return false;
        }
        let columns = children.iter().filter(|child| child[0].is_evident_column()).count();
        // `Now` and `Later` are as likely to group the cards of one column.
        let has_main_stage = children.iter().any(|child| child[0].stage() == Some(Stage::Main));
        let holds_columns = has_main_stage && (columns > 1 || self.has_phase);
        // Beside a column, `Done` two levels down is rather a part of a card.
        holds_columns || !self.has_column && children.iter().any(|child| self.is_phase(child))
    }
}

fn is_stage(section: &Section<'_>) -> bool {
    section.stage().is_some() && !section.is_aside()
}

/// Notes or a log below the board, whose sub-headings are no columns although they have the columns' level.
fn is_appendix(tree: Tree<'_>) -> bool {
    tree[0].is_aside() && !tree[1..].iter().any(Section::may_name_agent) && !blocks_of(tree).any(|block| block.has_id())
}

fn is_usual_column(section: &Section<'_>) -> bool {
    words::is_usual_column(bare_name(&section.name))
}

pub fn looks_like_column(section: &Section<'_>) -> bool {
    is_usual_column(section) || split_parenthesis(&section.name).is_some()
}

/// The outermost level of heading that is more than a title.
fn column_level(sections: &[Section<'_>]) -> usize {
    let at = |level: usize| sections.iter().filter(move |section| section.level == level);
    let levels: Vec<usize> = (1..=6).filter(|level| at(*level).next().is_some()).collect();
    let is_title = |level: usize, below: usize| {
        let alone = at(level).count() == 1;
        if level == 1 && alone {
            return true;
        }
        let wraps_columns = at(below).filter(|section| is_usual_column(section)).take(2).count() == 2;
        let only_wraps = at(below).count() > 1
            && !at(level).any(looks_like_column)
            && (at(below).any(looks_like_column) && level == 1 || !at(level).any(Section::has_items));
        !at(level).any(is_usual_column) && (wraps_columns || only_wraps && (alone || level == 1))
    };
    let outermost = levels.windows(2).find(|pair| !is_title(pair[0], pair[1])).map(|pair| pair[0]);
    outermost.or(levels.last().copied()).unwrap_or(2)
}

/// Makes columns of headings. An id survives a change of count, limit, agent, emoji or case.
#[derive(Default)]
pub struct ColumnNamer {
    taken: HashSet<String>,
}

impl ColumnNamer {
    pub fn column(&mut self, heading: &str, phase: Phase<'_>, obsidian: bool) -> Column {
        let count = split_parenthesis(heading).and_then(|(rest, inside)| {
            let label = inside.trim_end_matches(|c: char| c.is_ascii_digit());
            let number: u32 = inside[label.len()..].parse().ok()?;
            match fold_name(label).as_str() {
                // Outside Obsidian a bare number counts the cards.
                "" => Some((rest, obsidian.then_some(number))),
                "wip" | "wiplimit" | "limit" | "max" => Some((rest, Some(number))),
                _ => None,
            }
        });
        let (uncounted, limit) = count.unwrap_or((heading, None));
        // With its phase in its id, a column stays the same one when another phase is put above it.
        let prefix = phase.heading.map(|heading| fold_name(bare_name(heading)) + ":").unwrap_or_default();
        let name = prefix.clone() + &fold_name(bare_name(heading));
        let choices = [name.clone(), prefix + &fold_name(uncounted), format!("{name}-{}", self.taken.len() + 1)];
        let id = choices.into_iter().find(|id| self.taken.insert(id.clone())).unwrap_or(name);
        Column {
            heading: heading.to_owned(),
            phase: phase.number,
            limit: limit.filter(|limit| *limit > 0),
            ..Column::new(id, uncounted)
        }
    }
}
