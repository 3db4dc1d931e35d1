//! Finds tables whose rows or cells are meant as cards.

use super::blocks::{Block, Kind};
use super::cards::{CardForm, has_fields};
use super::layout::ColumnTree;
use super::section::{Section, Tree, blocks_of, children};
use super::words;

/// The header of the first such table. `sections` is the whole file, and `top` is what stands above its first heading.
pub fn of_cards<'a>(
    top: &'a [Block<'a>],
    sections: &'a [Section<'a>],
    columns: &[ColumnTree<'a>],
    form: CardForm,
) -> Option<&'a Block<'a>> {
    let evident: Vec<Tree<'a>> = columns.iter().map(|it| it.tree).filter(|it| it[0].is_evident_column()).collect();
    let below: Vec<Tree<'a>> = evident.iter().copied().flat_map(children).filter(|it| !it[0].is_aside()).collect();
    let has_table = |tree: &Tree<'a>| tree.iter().any(|section| headers(section.blocks).next().is_some());
    let has_heading_cards = matches!(form, CardForm::Headings(_)) && !below.iter().all(has_table);
    let has_list_cards = evident.iter().copied().flat_map(blocks_of).any(Block::is_card);
    let has_cards = has_heading_cards || has_list_cards;

    // Where a column has nothing else to show, any table in it must be the cards.
    let mut in_columns = evident.iter().flat_map(|column| headers(column[0].blocks));
    let in_column = in_columns.find(|header| lists_tasks(header) || !has_cards && below.is_empty());

    let opens_with_table = |tree: &Tree<'a>| {
        tree[0].first_block().zip(headers(tree[0].blocks).next()).is_some_and(|(first, header)| first.at == header.at)
    };
    let are_all_tables = below.len() > 1 && !has_list_cards && below.iter().all(opens_with_table);
    // A card that is a heading may have a table of its own steps.
    let is_card = |tree: &Tree<'a>| {
        tree[0].heading.has_id()
            || has_fields(tree)
            || words::starts_with_ticket(&tree[0].name)
            || has_heading_cards && !opens_with_table(tree)
    };
    let groups = below.iter().copied().filter(|tree| !is_card(tree));
    let mut in_groups = groups.flatten().flat_map(|section| headers(section.blocks));
    let in_group = in_groups.find(|header| lists_tasks(header) || are_all_tables && !lists_fields(header));

    let elsewhere = || {
        let blocks = sections.iter().filter(|section| !section.is_aside()).map(|section| section.blocks);
        let is_bare = !has_cards && below.is_empty();
        // On a board with columns, `| Status | Description |` is rather a legend.
        let has_nothing =
            evident.is_empty() && !sections.iter().any(|it| !it.is_aside() && it.has(|block| block.is_card()));
        let is_board = |header: &&Block<'_>| is_whole_board(header) || has_nothing && has_status(header);
        std::iter::once(top).chain(blocks).flat_map(headers).find(|header| is_bare && is_board(header))
    };
    in_column.or(in_group).or_else(elsewhere)
}

fn headers<'a>(blocks: &'a [Block<'a>]) -> impl Iterator<Item = &'a Block<'a>> {
    let is_divider = |line: &str| {
        line.contains('|') && line.contains('-') && line.chars().all(|c| "|-:".contains(c) || c.is_whitespace())
    };
    let is_header = move |index: &usize| {
        let block = &blocks[*index];
        let is_html = block.text.trim_start().starts_with("<table");
        block.kind == Kind::Prose && (is_html || blocks.get(index + 1).is_some_and(|next| is_divider(next.text)))
    };
    (0..blocks.len()).filter(is_header).map(|index| &blocks[index])
}

fn cells<'a>(header: &Block<'a>) -> impl Iterator<Item = &'a str> {
    header.text.split('|')
}

/// Such as `| Field | Value |`.
fn lists_fields(header: &Block<'_>) -> bool {
    cells(header).any(words::is_value_header) || !header.text.contains(char::is_alphanumeric)
}

/// Such as `| ID | Task | Owner |`.
fn lists_tasks(header: &Block<'_>) -> bool {
    !lists_fields(header) && cells(header).any(|cell| words::is_task_header(cell) || words::is_status(cell))
}

/// Such as `| Task | Status |` or `| To do | Done |`.
fn is_whole_board(header: &Block<'_>) -> bool {
    let stages = cells(header).filter(|cell| words::stage(cell).is_some()).count();
    stages > 1 || has_status(header) && cells(header).any(words::is_task_header)
}

fn has_status(header: &Block<'_>) -> bool {
    cells(header).any(words::is_status) && !lists_fields(header)
}
