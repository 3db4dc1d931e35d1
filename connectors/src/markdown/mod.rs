//! A board in a Markdown file. `docs/markdown.md` describes the format and what is promised about it.
//!
//! | To | See |
//! |---|---|
//! | Read the file | `syntax` (lines), `blocks`, `layout` (which headings are columns), `parse`, `words` |
//! | Read or change a card | `document`, `entry` (its title line), `nested` (the lines below), `link`, `edit` |
//! | Share the file with people | `keeper`, `file` (the exchange), `partial`, `identity`, `watch` |

mod blocks;
mod board;
mod document;
mod edit;
mod entry;
mod file;
mod identity;
mod keeper;
mod layout;
mod link;
mod nested;
mod parse;
mod partial;
mod results;
mod syntax;
mod watch;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Board, Context, Discovery, Pasted, Result};

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "default_path")]
    pub path: PathBuf,
}

fn default_path() -> PathBuf {
    "kanban.md".into()
}

pub(crate) fn open(settings: &Settings, context: Context) -> Result<Arc<dyn Board>> {
    Ok(Arc::new(board::MarkdownBoard::new(context.config_dir.join(&settings.path))))
}

pub(crate) async fn discover(_pasted: &Pasted<'_>) -> Result<Option<Discovery>> {
    Ok(None)
}
