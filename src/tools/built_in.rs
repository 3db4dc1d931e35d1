//! The tools that need no table.

use std::sync::Arc;

use kanbridge_connectors::tasks;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::files::{Files, SavedFile};
use super::{Arguments, Description, Output, names, web};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltIn {
    WebFetch,
    ReadFile,
    SaveToFile,
}

/// Whether an agent that lists these tools works on files.
pub fn needs_workspace(listed: &[String]) -> bool {
    listed.iter().any(|name| matches!(BuiltIn::called(name), Some(BuiltIn::ReadFile | BuiltIn::SaveToFile)))
}

pub fn reads_files(listed: &[String]) -> bool {
    listed.iter().any(|name| matches!(BuiltIn::called(name), Some(BuiltIn::ReadFile)))
}

impl BuiltIn {
    pub fn called(name: &str) -> Option<Self> {
        [Self::WebFetch, Self::ReadFile, Self::SaveToFile].into_iter().find(|tool| names::same(tool.name(), name))
    }

    fn name(self) -> &'static str {
        match self {
            Self::WebFetch => "web_fetch",
            Self::ReadFile => "read_file",
            Self::SaveToFile => "save_to_file",
        }
    }

    pub fn describe(self) -> Description {
        let text = |description: &str| json!({"type": "string", "description": description});
        let offset = json!({"type": "integer", "description": "The byte to go on from, if a result was cut off"});
        let path = text("A path relative to the workspace");
        let (description, properties, required) = match self {
            Self::WebFetch => (
                "Fetches a public web page, or an RSS, Atom or JSON feed, and returns it as readable text",
                json!({"url": text("An http or https address"), "offset": offset}),
                json!(["url"]),
            ),
            Self::ReadFile => (
                "Reads a text file in the card's workspace, or lists a folder there. The workspace itself is `.`",
                json!({"path": path, "offset": offset}),
                json!(["path"]),
            ),
            Self::SaveToFile => (
                "Writes a text file in the card's workspace, replacing any of that name, and attaches it to the card",
                json!({"path": path, "content": text("The whole text of the file")}),
                json!(["path", "content"]),
            ),
        };
        let keys = [("type", json!("object")), ("properties", properties), ("required", required)];
        let parameters = keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Description { name: self.name().to_owned(), description: description.to_owned(), parameters }
    }

    /// Where the result is to start, for the tools whose results can be read in parts.
    pub fn offset(self, arguments: &Arguments) -> Option<usize> {
        if self == Self::SaveToFile {
            return None;
        }
        // Some models put numbers in quotes.
        let offset = match arguments.get("offset") {
            Some(Value::String(digits)) => digits.parse().ok(),
            Some(number) => number.as_u64().and_then(|offset| usize::try_from(offset).ok()),
            None => None,
        };
        Some(offset.unwrap_or(0))
    }

    pub async fn call(self, arguments: Arguments, files: Arc<Files>) -> Result<Output, String> {
        #[derive(Deserialize)]
        struct Page {
            url: String,
        }
        #[derive(Deserialize)]
        struct File {
            path: String,
        }
        let text = match self {
            Self::WebFetch => web::fetch(&read::<Page>(arguments)?.url).await?,
            Self::ReadFile => {
                let File { path } = read(arguments)?;
                blocking(move || files.read(&path)).await?
            }
            Self::SaveToFile => {
                let file: SavedFile = read(arguments)?;
                let saved = blocking(move || files.save(file)).await?;
                let text = format!("Saved {}. It will be attached to the card.", saved.path);
                return Ok(Output { text, is_error: false, saved: Some(saved) });
            }
        };
        Ok(Output { text, ..Output::default() })
    }
}

fn read<T: DeserializeOwned>(arguments: Arguments) -> Result<T, String> {
    serde_json::from_value(arguments.into()).map_err(|error| format!("the arguments are not valid: {error}"))
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tasks::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
