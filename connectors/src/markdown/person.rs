//! Edits made for a person, as they would have typed them. Each gives its line for a commit message.

use super::document::Document;
use super::edit::quoted_title;
use super::syntax::escape;
use crate::{Card, CardId, Error, Result};

/// Among cards with the same title, the one nearest to where the listing had it.
pub fn identify(document: &mut Document, listed: &Card, id: &CardId) -> Result<String> {
    let unnamed = document.cards().filter(|(_, entry)| entry.id.is_none());
    let alike = unnamed.filter(|(spot, entry)| document.place(*spot) == listed.place && entry.title() == listed.title);
    let spot = alike.map(|(spot, _)| spot).min_by_key(|spot| listed.position.abs_diff(spot.slot as i64));
    let spot = spot.ok_or_else(|| Error::permanent("someone has just moved or renamed the card"))?;
    document.replace(spot, document.entry(spot).with_id(id));
    Ok(format!("Take up {}", quoted_title(document, spot)))
}

/// Each line of the text becomes a nested line of the card.
pub fn comment(document: &mut Document, id: &CardId, text: &str) -> Result<String> {
    let spot = document.spot(id).ok_or_else(|| Error::permanent("the card is no longer on the board"))?;
    let mut entry = document.entry(spot).clone();
    for line in text.lines().map(escape).filter(|line| !line.is_empty()) {
        // After a bullet, dashes alone would be a rule, which ends the list.
        let guard = if line.chars().all(|c| "-*_ ".contains(c)) { "\\" } else { "" };
        entry = entry.with_line(&format!("{guard}{line}"), document.obsidian);
    }
    document.replace(spot, entry);
    Ok(format!("Comment on {}", quoted_title(document, spot)))
}
