//! The files that people drop on an issue, which become links in its texts.

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use url::Url;

use super::Project;
use crate::http::Request;
use crate::{Attachment, Error, ErrorClass, Result, Source, User};

/// How far before an address its name is looked for.
const LONGEST_TAG: usize = 1000;

impl Project {
    fn uploads_prefix(&self) -> String {
        format!("https://{}/user-attachments/", self.client.site.host)
    }

    /// An address that leads out of the uploads, as with `..`, is not one of them.
    fn upload_url(&self, text: &str) -> Option<Url> {
        Url::parse(text).ok().filter(|url| url.as_str().starts_with(&self.uploads_prefix()))
    }

    pub(super) fn uploads_in(&self, text: &str, author: Option<&User>) -> Vec<Attachment> {
        let mut uploads = Vec::new();
        let mut rest = text;
        while let Some(start) = rest.find(&self.uploads_prefix()) {
            let (before, from_address) = rest.split_at(start);
            let end = from_address.find(|c: char| c.is_whitespace() || "()<>\"'`".contains(c));
            let address;
            (address, rest) = from_address.split_at(end.unwrap_or(from_address.len()));
            let Some(url) = self.upload_url(address) else { continue };
            let file_name = url.path().rsplit('/').next().unwrap_or_default();
            let name =
                label_before(before).map_or_else(|| percent_decode_str(file_name).decode_utf8_lossy(), Into::into);
            let name = name.into_owned();
            uploads.push(Attachment { name, source: Source::Upload(url.into()), size: None, author: author.cloned() });
        }
        uploads
    }

    pub(super) async fn download_upload(&self, attachment: &Attachment, limit: u64) -> Result<Bytes> {
        let url = match &attachment.source {
            Source::Upload(url) => self.upload_url(url),
            Source::Link(_) | Source::File { .. } => None,
        };
        let url =
            url.ok_or_else(|| Error::permanent(format!("{} is not a file that GitHub holds", attachment.name)))?;
        let is_page = url.path().ends_with(".html") || url.path().ends_with(".htm");
        // Anyone can type such an address, so a 401 for one file must not stop the board.
        let answer = self.client.http.send(Request::download(url, limit)).await.map_err(|error| match error.class {
            ErrorClass::Board => Error::permanent(error.message),
            _ => error,
        })?;
        if !is_page && answer.header::<String>("content-type").is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(Error::permanent(
                "GitHub sent its sign-in page; only a classic token can fetch private uploads",
            ));
        }
        Ok(answer.body)
    }
}

/// The text of the Markdown link, or the `alt` of the `img` tag, whose address comes next.
fn label_before(text: &str) -> Option<&str> {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_TAG))..];
    let label = match text.strip_suffix("](") {
        Some(link) => link.rsplit_once('[')?.1,
        None => text.strip_suffix("src=\"")?.rsplit_once('<')?.1.split_once("alt=\"")?.1.split_once('"')?.0,
    };
    Some(label.trim()).filter(|label| !label.is_empty())
}
