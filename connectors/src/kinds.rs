//! The list of board kinds. Each is a module with `Settings`, `open` and `discover`.

use std::sync::Arc;

use serde::Deserialize;

use crate::{Board, Context, Discovery, Error, Pasted, Result};

macro_rules! kinds {
    ($($variant:ident: $module:ident,)*) => {
        /// The keys of a `[boards.NAME]` table that belong to its kind.
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(tag = "kind", rename_all = "lowercase")]
        pub enum Settings {
            $($variant(crate::$module::Settings),)*
        }

        impl Settings {
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => stringify!($module),)*
                }
            }

            /// Fails only on settings that make no sense. A missing secret shows at the first poll.
            pub fn open(&self, context: Context) -> Result<Arc<dyn Board>> {
                match self {
                    $(Self::$variant(settings) => crate::$module::open(settings, context),)*
                }
            }
        }

        /// Reads the board behind a pasted URL, with whichever kind recognises it.
        pub async fn discover(pasted: &Pasted<'_>) -> Result<Discovery> {
            $(if let Some(found) = crate::$module::discover(pasted).await? {
                return Ok(found);
            })*
            Err(Error::permanent("that is not the address of a Notion, Trello, Jira or Linear board"))
        }
    };
}

kinds! {
    Markdown: markdown,
    Notion: notion,
    Trello: trello,
    Linear: linear,
    Jira: jira,
}
