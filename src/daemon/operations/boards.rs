//! The boards as people see them, each card with what the engine knows of it.

use std::collections::BTreeMap;

use kanbridge_connectors::{Card, CardId, Column, ColumnId, Priority, fold_name};
use kanbridge_core::engine::status::{CardStatus, PullRequestStatus};
use kanbridge_core::model::ids::{BoardName, CardKey};
use kanbridge_core::model::problem::suggest;
use kanbridge_core::model::reasons::CardState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listings::id_or_provisional;
use super::{Error, Operations};

const DEFAULT_LIMIT: usize = 50;
const CARDS_FROM_END: usize = 10;
const LARGEST_LIMIT: usize = 1000;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// A column's name or id.
    pub column: Option<String>,
    /// A part of the title, or a key.
    pub search: Option<String>,
    /// How many cards to skip.
    pub offset: Option<usize>,
    /// 50 unless given, and at most 1,000.
    pub limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct BoardView {
    pub name: BoardName,
    pub columns: Vec<ColumnView>,
    /// Why the board cannot be listed. The columns are then the last that were seen.
    pub error: Option<String>,
    /// A newer listing is due; ask again in a moment.
    pub stale: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ColumnView {
    pub id: ColumnId,
    pub name: String,
    /// Of the routes that start here.
    pub agents: Vec<String>,
    pub limit: Option<u32>,
    pub total: usize,
    /// `offset` and `limit` hold for each column.
    pub cards: Vec<CardView>,
    /// Up to ten more from its end, where new cards arrive.
    pub last: Vec<CardView>,
}

#[derive(Serialize, JsonSchema)]
pub struct CardPage {
    pub cards: Vec<CardView>,
    pub total: usize,
    /// The `offset` of the next page, if there is one.
    pub next: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct CardView {
    pub board: BoardName,
    /// One that starts with `~` lasts only until the card's text changes.
    pub id: CardId,
    pub key: Option<String>,
    pub title: String,
    pub url: Option<String>,
    pub column: String,
    pub assignees: Vec<String>,
    pub priority: Priority,
    pub closed: bool,
    /// This and the next two are null for a card that has not been at a route.
    pub state: Option<CardState>,
    pub agent: Option<String>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequestStatus>,
}

impl CardView {
    pub(super) fn new(board: &BoardName, card: &Card, column: &str) -> Self {
        Self {
            board: board.clone(),
            id: id_or_provisional(card),
            key: card.key.clone(),
            title: card.title.clone(),
            url: card.url.clone(),
            column: column.to_owned(),
            assignees: card.place.assignees.clone(),
            priority: card.priority,
            closed: card.closed,
            state: None,
            agent: None,
            reason: None,
            pull_request: None,
        }
    }

    pub(super) fn show(&mut self, status: Option<CardStatus>) {
        if let Some(CardStatus { state, agent, reason, pull_request, .. }) = status {
            self.pull_request = pull_request;
            self.state = Some(state);
            self.agent = agent;
            self.reason = Some(reason);
        }
    }
}

pub(super) fn column_called<'a>(columns: &'a [Column], name: &str) -> Result<&'a Column, Error> {
    let found = columns.iter().find(|column| column.id.as_str() == name);
    found.or_else(|| columns.iter().find(|column| column.is_called(name))).ok_or_else(|| {
        let remedy = suggest(name, columns.iter().map(|column| column.name.as_str()));
        Error::Invalid(format!("the board has no column `{name}`; {remedy}"))
    })
}

impl Operations {
    pub async fn board_view(&self, name: BoardName, selection: Selection) -> Result<BoardView, Error> {
        let range = selection.range();
        self.view(name, selection, |_| range.clone()).await
    }

    pub async fn cards(&self, name: BoardName, selection: Selection) -> Result<CardPage, Error> {
        let range = selection.range();
        let within = |before: usize| range.start.saturating_sub(before)..range.end.saturating_sub(before);
        let view = self.view(name, selection, within).await?;
        if let Some(error) = view.error {
            return Err(Error::Board(error));
        }
        let total = view.columns.iter().map(|column| column.total).sum();
        let cards = view.columns.into_iter().flat_map(|column| column.cards).collect();
        Ok(CardPage { cards, total, next: Some(range.end).filter(|end| *end < total) })
    }

    /// `shown` chooses among a column's cards, given how many the columns before it have.
    async fn view(
        &self,
        name: BoardName,
        selection: Selection,
        shown: impl Fn(usize) -> std::ops::Range<usize>,
    ) -> Result<BoardView, Error> {
        let cached = self.listings.recent(&name, &*self.needed_board(&name)?, &self.events).await;
        let (board, since) = (name.clone(), cached.listed_at);
        let (moved, routing) = self
            .inspect(move |engine| (engine.view().places_since(&board, since), engine.view().routing(&board).cloned()))
            .await?;
        let (routing, search) = (routing.unwrap_or_default(), selection.search.as_deref().map(fold_name));
        let fits = |text: &String| search.as_ref().is_none_or(|search| fold_name(text).contains(search));
        let mut by_column: BTreeMap<&ColumnId, Vec<&Card>> = BTreeMap::new();
        for card in cached.listing.cards.iter().filter(|card| fits(&card.title) || card.key.as_ref().is_some_and(fits))
        {
            let place = moved.get(&card.id).map_or(Some(&card.place), Option::as_ref);
            if let Some(place) = place {
                by_column.entry(&place.column).or_default().push(card);
            }
        }
        let only = selection.column.map(|name| column_called(&cached.listing.columns, &name)).transpose()?;
        let (mut columns, mut before) = (Vec::new(), 0);
        for column in cached.listing.columns.iter().filter(|column| only.is_none_or(|only| only == *column)) {
            let (cards, range) = (by_column.remove(&column.id).unwrap_or_default(), shown(before));
            let routes = routing.routes.iter().filter(|route| route.key.column == column.id);
            let page = cards.iter().skip(range.start).take(range.len());
            let last = cards.iter().skip(range.end.max(cards.len().saturating_sub(CARDS_FROM_END)));
            columns.push(ColumnView {
                id: column.id.clone(),
                name: column.name.clone(),
                agents: routes.map(|route| route.agent.clone()).collect(),
                limit: routing.limits.get(&column.id).copied().or(column.limit),
                total: cards.len(),
                cards: page.map(|card| CardView::new(&name, card, &column.name)).collect(),
                last: last.map(|card| CardView::new(&name, card, &column.name)).collect(),
            });
            before += cards.len();
        }
        let mut view = BoardView { name, columns, error: cached.error.clone(), stale: cached.stale };
        self.inspect(move |engine| {
            for card in view.columns.iter_mut().flat_map(|column| column.cards.iter_mut().chain(&mut column.last)) {
                card.show(engine.view().card_status(&CardKey { board: card.board.clone(), id: card.id.clone() }));
            }
            view
        })
        .await
    }
}

impl Selection {
    fn range(&self) -> std::ops::Range<usize> {
        let start = self.offset.unwrap_or_default();
        start..start.saturating_add(self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, LARGEST_LIMIT))
    }
}
