//! The list of board kinds. To add one, write a module with `KIND`, `Settings`, `open` and `discover`, and name it in
//! the list at the end of this file.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;

use crate::{Board, Context, Discovery, Error, Pasted, Result};

/// What the rest of the program needs to know about a kind of board without opening one.
pub(crate) struct Kind {
    /// The vendor's name, if `init --url` recognises its addresses.
    pub vendor: Option<&'static str>,
    /// The environment variables in which people usually keep its secrets.
    pub secret_variables: &'static [&'static str],
}

/// The usual secret variables of every kind of board. No agent gets them, whether or not the config names them.
pub fn usual_secret_variables() -> impl Iterator<Item = &'static str> {
    KINDS.iter().flat_map(|kind| kind.secret_variables).copied()
}

/// The vendors whose addresses [`discover`] recognises, as in "Notion, Trello or Jira".
pub fn vendor_names() -> String {
    let names: Vec<&str> = KINDS.iter().filter_map(|kind| kind.vendor).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}

macro_rules! kinds {
    ($($variant:ident: $module:ident,)*) => {
        const KINDS: &[Kind] = &[$(crate::$module::KIND,)*];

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

            /// Fails only on invalid settings. A missing secret is reported by the first poll.
            pub fn open(&self, context: Context) -> Result<Arc<dyn Board>> {
                match self {
                    $(Self::$variant(settings) => crate::$module::open(settings, context),)*
                }
            }
        }

        /// Reads the board behind a pasted URL, with whichever kind recognises it.
        /// An `async fn` would be compiled again in its caller's crate, with all that it calls.
        pub fn discover<'a>(pasted: &'a Pasted<'_>) -> LocalBoxFuture<'a, Result<Discovery>> {
            Box::pin(async {
                $(if let Some(found) = crate::$module::discover(pasted).await? {
                    return Ok(found);
                })*
                Err(Error::permanent(format!("that is not the address of a {} board", vendor_names())))
            })
        }
    };
}

kinds! {
    Markdown: markdown,
    Notion: notion,
    Trello: trello,
    Jira: jira,
    Linear: linear,
    GitHub: github,
    // It comes last, since any address may be one of its own.
    Gitea: gitea,
}
