//! Which card is which after a save: copies get an id of their own, and a card that lost its id gets it back.

use std::collections::{HashMap, HashSet, VecDeque};

use sha2::{Digest, Sha256};

use super::document::{Document, Spot};
use super::entry::title_key;
use crate::{CardId, ColumnId, Token};

const ID_LETTERS: &[u8] = b"abcdefghijkmnpqrstuvwxyz23456789";
const ID_LENGTH: usize = 6;

/// What the daemon remembers from before a restart.
#[derive(Default)]
pub struct Known {
    /// With their titles.
    pub cards: Vec<(CardId, String)>,
    /// The columns with a route. Among cards with the same title, one there is likelier to be ours.
    pub watched: HashSet<ColumnId>,
}

/// Mends the ids in a newly saved document, and gives those that it restored.
pub fn reconcile(document: &mut Document, before: &Document, known: &Known) -> Vec<CardId> {
    let copies = find_copies(document, before, &known.cards);
    let is_gone = |id: &CardId| document.spot(id).is_none() && !document.is_archived(id);
    let seen =
        before.cards().filter_map(|(_, entry)| Some((entry.id.as_ref().filter(|id| is_gone(id))?, entry.title())));
    let told = known.cards.iter().filter(|(id, _)| is_gone(id));
    let mut vanished: HashMap<String, VecDeque<CardId>> = HashMap::new();
    for (id, title) in seen.chain(told.map(|(id, title)| (id, title.clone()))) {
        vanished.entry(title_key(&title)).or_default().push_back(id.clone());
    }

    let mut restored = Vec::new();
    let mut newcomers = if vanished.is_empty() { Vec::new() } else { newcomers(document, before, &copies) };
    newcomers.sort_by_key(|(spot, _)| !known.watched.contains(&document.column(*spot).id));
    let mut unnamed = copies;
    for (spot, key) in newcomers {
        if let Some(id) = vanished.get_mut(&key).and_then(VecDeque::pop_front) {
            document.replace(spot, document.entry(spot).with_id(&id));
            unnamed.remove(&spot);
            restored.push(id);
        }
    }
    for spot in unnamed {
        name(document, spot);
    }
    restored
}

/// Gives a card a new id.
pub fn name(document: &mut Document, spot: Spot) -> CardId {
    let id = unused_id(document);
    document.replace(spot, document.entry(spot).with_id(&id));
    id
}

pub fn unused_id(document: &Document) -> CardId {
    let letter = || char::from(ID_LETTERS[fastrand::usize(..ID_LETTERS.len())]);
    loop {
        let id = CardId::from(std::iter::repeat_with(letter).take(ID_LENGTH).collect::<String>());
        if document.spot(&id).is_none() && !document.is_archived(&id) {
            break id;
        }
    }
}

/// The id of a card that we add. It is longer than others, since it cannot be drawn again if it is taken.
pub fn of_token(token: &Token) -> CardId {
    let letter = |byte: u8| char::from(ID_LETTERS[usize::from(byte) % ID_LETTERS.len()]);
    Sha256::digest(token.as_str()).into_iter().take(ID_LENGTH + 4).map(letter).collect::<String>().into()
}

/// Among cards that share an id, the one most like the card we knew keeps it. The others are copies.
fn find_copies(document: &mut Document, before: &Document, known: &[(CardId, String)]) -> HashSet<Spot> {
    let mut shared: HashMap<CardId, Vec<Spot>> = HashMap::new();
    for (spot, id) in document.cards().filter_map(|(spot, entry)| Some((spot, entry.id.as_ref()?))) {
        if let Some(first) = document.spot(id).filter(|first| *first != spot) {
            shared.entry(id.clone()).or_insert_with(|| vec![first]).push(spot);
        }
    }
    let titles: HashMap<_, _> = known.iter().map(|(id, title)| (id, title)).collect();
    let mut copies = HashSet::new();
    for (id, spots) in shared {
        let old = before.spot(&id);
        let title = old.map(|old| before.entry(old).title()).or_else(|| titles.get(&id).map(|t| t.to_string()));
        let unlikeness = |spot: &Spot| {
            let entry = document.entry(*spot);
            let same_column = old.is_some_and(|old| before.column(old).id == document.column(*spot).id);
            let same_text = old.is_some_and(|old| before.entry(old).text() == entry.text());
            (Some(entry.title()) != title, !same_column, !same_text)
        };
        let Some(original) = spots.iter().copied().min_by_key(unlikeness) else { continue };
        document.replace(original, document.entry(original).clone());
        copies.extend(spots.into_iter().filter(|spot| *spot != original));
    }
    copies
}

/// The cards without an id of their own, less those that had none before the save either.
fn newcomers(document: &Document, before: &Document, copies: &HashSet<Spot>) -> Vec<(Spot, String)> {
    let mut earlier: HashMap<_, usize> = HashMap::new();
    for (spot, entry) in before.cards().filter(|(_, entry)| entry.id.is_none()) {
        *earlier.entry((&before.column(spot).id, title_key(&entry.title()))).or_default() += 1;
    }
    let unnamed = document.cards().filter(|(spot, entry)| entry.id.is_none() || copies.contains(spot));
    let mut cards: Vec<_> = unnamed.map(|(spot, entry)| (spot, title_key(&entry.title()))).collect();
    cards.retain(|(spot, key)| !take_one(earlier.get_mut(&(&document.column(*spot).id, key.clone()))));
    // One that is left over was moved.
    let mut moved: HashMap<String, usize> = HashMap::new();
    earlier.into_iter().for_each(|((_, key), count)| *moved.entry(key).or_default() += count);
    cards.retain(|(_, key)| !take_one(moved.get_mut(key)));
    cards
}

fn take_one(count: Option<&mut usize>) -> bool {
    count.filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

/// The cards that differ between two versions, or are in only one.
pub fn changed(before: &Document, after: &Document) -> Vec<CardId> {
    let differing = |one: &Document, other: &Document| -> Vec<CardId> {
        let differs = |(spot, entry): (Spot, &super::entry::Entry)| {
            let id = entry.id.as_ref()?;
            let same =
                |there| other.entry(there).text() == entry.text() && other.column(there).id == one.column(spot).id;
            (!other.spot(id).is_some_and(same)).then(|| id.clone())
        };
        one.cards().filter_map(differs).collect()
    };
    [differing(before, after), differing(after, before)].concat()
}
