//! Putting a page in the trash.

use serde_json::json;

use super::Notion;
use super::client::{Capability, change};
use super::url::Id;
use crate::Result;
use crate::http::Method;

impl Notion {
    pub(super) async fn trash_page(&self, id: &Id) -> Result<()> {
        // Notion refuses to change a page that is in the trash already.
        if self.page(id).await?.is_none() {
            return Ok(());
        }
        let request = change(Method::PATCH, &format!("pages/{id}")).about(&id.into());
        self.client.send(Capability::UpdateContent, request.json(&json!({ "in_trash": true }))).await?;
        Ok(())
    }
}
