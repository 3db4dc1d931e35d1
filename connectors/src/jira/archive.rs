//! Taking an issue off the board. Jira's archive is only for administrators on paid plans, so the issue is deleted.

use super::Jira;
use crate::http::{Method, StatusCode};
use crate::{CardId, Error, Result};

impl Jira {
    pub(super) async fn delete_issue(&self, id: &CardId) -> Result<()> {
        let request = self.client.change(Method::DELETE, id, &[]).await?;
        let answer = self.client.send(request.tolerate(StatusCode::NOT_FOUND).tolerate(StatusCode::FORBIDDEN)).await?;
        if answer.status == StatusCode::FORBIDDEN {
            return Err(Error::permanent("the Jira account lacks \"Delete Issues\"; delete the issue by hand"));
        }
        Ok(())
    }
}
