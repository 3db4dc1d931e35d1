//! Archiving a card.

use serde_json::json;

use super::Trello;
use crate::http::{Method, StatusCode};
use crate::{CardId, Result};

impl Trello {
    pub(super) async fn archive_card(&self, id: &CardId) -> Result<()> {
        let request = self.client.change(Method::PUT, ["cards", id.as_str()]).about(id);
        self.client.execute(request.json(&json!({ "closed": true })).tolerate(StatusCode::NOT_FOUND)).await
    }
}
