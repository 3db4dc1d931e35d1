//! Refusals, and the limits that hold for every request.

use serde_json::{Value, json};

use crate::kit::{Reply, Request, utf16_len};

pub type Outcome<T = Value> = Result<T, Reply>;

pub fn refusal(status: u16, code: &str, message: &str) -> Reply {
    refusal_with(status, code, message, None)
}

pub fn refusal_with(status: u16, code: &str, message: &str, data: Option<Value>) -> Reply {
    let mut body = json!({ "object": "error", "status": status, "code": code, "message": message });
    if let Some(data) = data {
        body["additional_data"] = data;
    }
    Reply::json(status, &body)
}

pub fn invalid(message: impl AsRef<str>) -> Reply {
    refusal(400, "validation_error", message.as_ref())
}

pub fn not_found(id: &str) -> Reply {
    refusal(404, "object_not_found", &format!("Could not find {id}. Make sure that it is shared with your connection."))
}

pub fn ensure(holds: bool, message: impl AsRef<str>) -> Outcome<()> {
    if holds { Ok(()) } else { Err(invalid(message)) }
}

/// An object with no member but these.
pub fn only(value: &Value, members: &[&str]) -> Outcome<()> {
    let object = value.as_object().ok_or_else(|| invalid(format!("{value} should be an object")))?;
    object.keys().try_for_each(|key| ensure(members.contains(&key.as_str()), format!("{key} should not be present")))
}

pub fn array(value: &Value) -> Outcome<&[Value]> {
    let items = value.as_array().ok_or_else(|| invalid(format!("{value} should be an array")))?;
    ensure(items.len() <= 100, format!("an array's length should be ≤ 100, instead was {}", items.len()))?;
    Ok(items)
}

pub fn string(value: &Value, units: usize) -> Outcome<&str> {
    let text = value.as_str().ok_or_else(|| invalid(format!("{value} should be a string")))?;
    ensure(utf16_len(text) <= units, format!("a length should be ≤ {units}, instead was {}", utf16_len(text)))?;
    Ok(text)
}

/// With dashes, however it was sent.
pub fn uuid(text: &str) -> Outcome<String> {
    let bare = text.replace('-', "").to_lowercase();
    ensure(
        bare.len() == 32 && bare.bytes().all(|it| it.is_ascii_hexdigit()),
        format!("{text} should be a valid uuid"),
    )?;
    Ok([&bare[..8], &bare[8..12], &bare[12..16], &bare[16..20], &bare[20..]].join("-"))
}

pub fn id_in(value: &Value) -> Outcome<String> {
    uuid(string(value, 36)?)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Rich text from a request, as a reply shows it.
pub fn rich_text(value: &Value) -> Outcome {
    let item = |item: &Value| {
        only(item, &["type", "text", "mention", "annotations"])?;
        let mut shown = text_item("");
        for (style, value) in item["annotations"].as_object().into_iter().flatten() {
            *shown["annotations"].get_mut(style).ok_or_else(|| invalid(format!("{style} is no annotation")))? =
                value.clone();
        }
        if let Some(mention) = item.get("mention") {
            let mentioned = super::state::user(&id_in(&mention["user"]["id"])?);
            return Ok(json!({
                "type": "mention", "mention": { "type": "user", "user": mentioned },
                "annotations": shown["annotations"], "plain_text": "@Anonymous", "href": null,
            }));
        }
        only(&item["text"], &["content", "link"])?;
        let content = string(&item["text"]["content"], 2000)?;
        (shown["text"]["content"], shown["plain_text"]) = (content.into(), content.into());
        if !item["text"]["link"].is_null() {
            let link = string(&item["text"]["link"]["url"], 2000)?;
            ensure(url::Url::parse(link).is_ok(), "Invalid URL for link")?;
            (shown["text"]["link"], shown["href"]) = (json!({ "url": link }), link.into());
        }
        Ok(shown)
    };
    array(value)?.iter().map(item).collect()
}

fn text_item(text: &str) -> Value {
    json!({
        "type": "text", "text": { "content": text, "link": null }, "plain_text": text, "href": null,
        "annotations": {
            "bold": false, "italic": false, "strikethrough": false, "underline": false, "code": false, "color": "default",
        },
    })
}

/// What a person typed.
pub fn typed(text: &str) -> Value {
    Some(text).filter(|text| !text.is_empty()).into_iter().map(text_item).collect()
}

pub fn plain(rich_text: &Value) -> String {
    items(rich_text).iter().filter_map(|item| item["plain_text"].as_str()).collect()
}

/// One page of a listing whose items are named by their cursors.
pub struct Paging {
    start: Option<String>,
    size: usize,
}

impl Paging {
    pub fn of_query(request: &Request) -> Outcome<Self> {
        let size = request.param("page_size").map(|size| size.parse().unwrap_or(0));
        Self::new(request.param("start_cursor"), size)
    }

    pub fn new(start: Option<&str>, size: Option<u64>) -> Outcome<Self> {
        let size = size.unwrap_or(100) as usize;
        ensure((1..=100).contains(&size), "page_size should be between 1 and 100")?;
        Ok(Self { start: start.map(str::to_owned), size })
    }

    pub fn list(&self, kind: &str, cursors: &[impl AsRef<str>], show: impl Fn(&str) -> Value) -> Outcome {
        let cursors: Vec<&str> = cursors.iter().map(AsRef::as_ref).collect();
        let start = self.start.as_ref().map_or(Some(0), |start| cursors.iter().position(|cursor| cursor == start));
        let rest = &cursors[start.ok_or_else(|| invalid("The start_cursor provided is invalid"))?..];
        let (results, next): (Vec<_>, _) =
            (rest.iter().take(self.size).map(|it| show(it)).collect(), rest.get(self.size));
        Ok(json!({
            "object": "list", "results": results, "next_cursor": next, "has_more": next.is_some(), "type": kind, kind: {},
        }))
    }
}
