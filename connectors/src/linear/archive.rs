//! Archiving an issue.

use serde_json::json;

use super::{Linear, queries};
use crate::graphql::Call;
use crate::{CardId, Result};

impl Linear {
    pub(super) async fn archive_issue(&self, id: &CardId) -> Result<()> {
        // Linear refuses to change an issue that is archived already.
        if self.fetch_issue(id).await?.is_none() {
            return Ok(());
        }
        self.client.change(Call::new(queries::ARCHIVE, json!({ "id": id })).about(id)).await
    }
}
