//! Uploads, and the storage that serves them under signed links.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::rules::*;
use super::state::{BOT, State, Upload, time};
use crate::kit::{Reply, Request};

const STORAGE: &str = "https://prod-files-secure.s3.us-west-2.amazonaws.com/storage";
/// How long an upload may stay unattached, and how long a link works.
const LIFE: SignedDuration = SignedDuration::from_hours(1);
const MAX_PART: usize = 20_000_000;
const MIN_PART: usize = 5 << 20;

/// Markdown is left out, as it is not known to be on Notion's list.
const TYPES: &[(&str, &str)] = &[
    ("txt", "text/plain"),
    ("csv", "text/csv"),
    ("html", "text/html"),
    ("json", "application/json"),
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("svg", "image/svg+xml"),
];

impl State {
    pub fn add_upload(&mut self, name: &str, content_type: &str, part_count: Option<usize>) -> String {
        let (id, name, content_type, created) = (self.id(), name.into(), content_type.into(), self.now());
        let parts = Default::default();
        let upload = Upload { name, content_type, created, part_count, parts, complete: false, attached: false };
        self.content.uploads.insert(id.clone(), upload);
        id
    }

    pub fn create_upload(&mut self, body: &Value) -> Outcome {
        only(body, &["filename", "content_type", "mode", "number_of_parts"])?;
        let name = string(&body["filename"], 900)?;
        let listed = TYPES.iter().find(|(extension, _)| name.to_lowercase().ends_with(&format!(".{extension}")));
        let (_, kind) = listed.ok_or_else(|| invalid("Provided `filename` has an extension that is not supported."))?;
        ensure(body.get("content_type").is_none_or(|given| given == kind), "content_type does not match filename")?;
        let part_count = body["number_of_parts"].as_u64().map(|count| count as usize);
        ensure(part_count.is_some() == (body["mode"] == "multi_part"), "number_of_parts goes with multi_part")?;
        let id = self.add_upload(name, kind, part_count);
        self.show_upload(&id)
    }

    fn status(&self, id: &str) -> Outcome<&'static str> {
        Ok(match self.content.uploads.get(id).ok_or_else(|| not_found(id))? {
            upload if !upload.attached && self.now() > upload.created + LIFE => "expired",
            upload if upload.complete => "uploaded",
            _ => "pending",
        })
    }

    pub fn show_upload(&self, id: &str) -> Outcome {
        let (status, upload) = (self.status(id)?, &self.content.uploads[id]);
        Ok(json!({
            "object": "file_upload", "id": id, "status": status, "filename": upload.name, "in_trash": false,
            "content_type": upload.content_type, "created_by": { "id": BOT, "type": "bot" },
            "content_length": upload.complete.then(|| upload.parts.values().map(|part| part.len()).sum::<usize>()),
            "created_time": time(upload.created), "last_edited_time": time(upload.created),
            "expiry_time": (!upload.attached).then(|| time(upload.created + LIFE)),
        }))
    }

    fn pending(&mut self, id: &str) -> Outcome<&mut Upload> {
        ensure(self.status(id)? == "pending", "File upload is not in a `pending` status.")?;
        Ok(self.content.uploads.get_mut(id).expect("an upload"))
    }

    pub fn send_upload(&mut self, id: &str, request: &Request) -> Outcome {
        let limit = self.rules.upload_limit;
        let upload = self.pending(id)?;
        let file = request.part("file").ok_or_else(|| invalid("the form should have a field `file`"))?;
        ensure(file.content_type.as_ref() == Some(&upload.content_type), "the content type is not the upload's")?;
        let size = file.bytes.len();
        let total = size + upload.parts.values().map(|part| part.len()).sum::<usize>();
        ensure(size <= MAX_PART && total <= limit, "File too large.")?;
        let number = request.part("part_number").and_then(|part| String::from_utf8_lossy(&part.bytes).parse().ok());
        let fits = match (number, upload.part_count) {
            (Some(number), Some(count)) => number == count || ((1..count).contains(&number) && size >= MIN_PART),
            (number, count) => number == count,
        };
        ensure(fits, "the part's number or size is wrong")?;
        upload.parts.insert(number.unwrap_or(1), file.bytes.clone());
        upload.complete = number.is_none();
        self.show_upload(id)
    }

    pub fn complete_upload(&mut self, id: &str) -> Outcome {
        let upload = self.pending(id)?;
        ensure(upload.part_count == Some(upload.parts.len()), "not every part has been sent")?;
        upload.complete = true;
        self.show_upload(id)
    }

    pub fn attachable(&self, id: &Value) -> Outcome<String> {
        let id = id_in(id)?;
        ensure(self.status(&id)? == "uploaded", "File upload should have the status `uploaded`.")?;
        Ok(id)
    }

    pub fn mark_attached(&mut self, id: &str) {
        self.content.uploads.get_mut(id).expect("an upload").attached = true;
    }

    /// With a fresh link on every read, and without the upload's id.
    pub fn show_file(&self, id: &str) -> Value {
        let (name, expiry) = (&self.content.uploads[id].name, self.now() + LIFE);
        let mut url = url::Url::parse(STORAGE).expect("an address");
        url.path_segments_mut().expect("a path").extend([id, name]);
        url.query_pairs_mut().append_pair("X-Amz-Expires", &expiry.as_millisecond().to_string());
        json!({ "type": "file", "name": name, "file": { "url": url, "expiry_time": time(expiry) } })
    }

    pub fn serve_file(&self, id: &str, request: &Request) -> Reply {
        assert!(request.header("authorization").is_none(), "the token was sent to file storage");
        let expiry = request.param("X-Amz-Expires").and_then(|expiry| expiry.parse::<i64>().ok());
        match self.content.uploads.get(id).filter(|_| expiry > Some(self.now().as_millisecond())) {
            Some(upload) => Reply::bytes(200, &upload.content_type, upload.bytes()),
            None => Reply::bytes(403, "application/xml", "<Error><Code>AccessDenied</Code></Error>"),
        }
    }
}
