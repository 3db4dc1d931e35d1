use std::sync::Arc;

use crate::{Board, Context, Discovery, Error, Pasted, Result};

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {}

pub(crate) fn open(_settings: &Settings, _context: Context) -> Result<Arc<dyn Board>> {
    Err(Error::board("jira boards are not built yet"))
}

pub(crate) async fn discover(_pasted: &Pasted<'_>) -> Result<Option<Discovery>> {
    Ok(None)
}
