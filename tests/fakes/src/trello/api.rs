//! Trello's REST API: who may call it, and its reads.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::WORKING_LABEL;
use super::state::*;
use super::views::only;
use crate::kit::{Delivery, Kind, Method, RateLimit, Refusal, Reply, Request, Service, openapi};

const LONGEST_TARGET: usize = 8192;
const DEFAULT_LIMIT: usize = 50;
const MOST: usize = 1000;
/// What the headers say until a test sets a limit.
const NO_LIMIT: RateLimit = RateLimit { requests: 100_000, window: std::time::Duration::from_secs(10) };

/// The error is a refusal.
pub(super) type Outcome<T = Value> = Result<T, Reply>;

pub(super) fn invalid(what: &str) -> Reply {
    Reply::text(400, &format!("invalid value for {what}"))
}

pub(super) fn not_found() -> Reply {
    Reply::text(404, "The requested resource was not found.")
}

fn no_permission() -> Reply {
    Reply::text(401, "unauthorized permission requested")
}

fn too_many(error: &str) -> Reply {
    Reply::json(429, &json!({ "error": error, "message": "Rate limit exceeded" }))
}

fn with_allowance(reply: Reply, request: &Request) -> Reply {
    let (limit, left) = request.allowance.unwrap_or((NO_LIMIT, NO_LIMIT.requests));
    // The key's limit is three tokens' worth.
    [("token", 0), ("key", 2 * limit.requests)].into_iter().fold(reply, |reply, (of, more)| {
        reply
            .header(&format!("x-rate-limit-api-{of}-interval-ms"), limit.window.as_millis())
            .header(&format!("x-rate-limit-api-{of}-max"), limit.requests + more)
            .header(&format!("x-rate-limit-api-{of}-remaining"), left + more)
    })
}

fn limit(given: Option<&str>, default: usize) -> Outcome<usize> {
    given.map_or(Ok(default), |it| it.parse().ok().filter(|limit| *limit <= MOST).ok_or_else(|| invalid("limit")))
}

impl Service for State {
    fn kind(&self, request: &Request) -> Kind {
        let is_mark = |id: &str| self.labels.iter().any(|label| label.id == id && label.name == WORKING_LABEL);
        let body = request.json().unwrap_or_default();
        match (request.method.as_str(), request.segments().as_slice()) {
            (_, ["storage", ..]) => Kind::Storage,
            ("GET", ["1", "boards", _, "actions" | "cards"]) => Kind::Poll,
            ("GET", ["1", "cards", ..]) => Kind::Read,
            (_, ["1", "cards", _, "idLabels"]) if body["value"].as_str().is_some_and(is_mark) => Kind::Mark,
            (_, ["1", "cards", _, "idLabels", label]) if is_mark(label) => Kind::Mark,
            (_, ["1", "cards", _] | ["1", "cards", _, "idLabels" | "idMembers", ..]) => Kind::Move,
            (_, ["1", "cards", ..]) => Kind::Write,
            _ => Kind::Setup,
        }
    }

    fn handle(&mut self, request: &Request) -> Reply {
        self.identifier = request.header("x-trello-client-identifier").map(Into::into);
        let reply = self.answer(request).unwrap_or_else(|refusal| refusal);
        self.identifier = None;
        with_allowance(reply, request)
    }

    fn refuse(&self, request: &Request, refusal: Refusal) -> Reply {
        let reply = match refusal {
            Refusal::DeadToken => Reply::text(401, "invalid token"),
            Refusal::Unavailable => Reply::bytes(503, "text/html", "<html><h1>503 Service Unavailable</h1></html>"),
            Refusal::RateLimited(_) if request.allowance.is_some() => too_many("API_TOKEN_LIMIT_EXCEEDED"),
            // Undocumented, but seen by some.
            Refusal::RateLimited(wait) => {
                too_many("API_KEY_LIMIT_EXCEEDED").header("retry-after", wait.as_secs_f64().ceil())
            }
        };
        with_allowance(reply, request)
    }

    fn violations(request: &Request) -> Vec<String> {
        openapi::violations("trello", request)
    }

    fn deliveries(&mut self) -> Vec<Delivery> {
        std::mem::take(&mut self.outbox)
    }

    fn probe(&self, request: &Request) -> Option<String> {
        let body = request.json().filter(|_| request.method == Method::POST && request.path == "/1/webhooks")?;
        body["callbackURL"].as_str().map(Into::into)
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Outcome<Reply> {
        let segments = request.segments();
        if let ["storage", id] = segments.as_slice() {
            assert!(request.header("authorization").is_none(), "the token was sent to file storage");
            let files = self.cards.iter().flat_map(|card| &card.attachments);
            return match files.into_iter().find(|file| file.id == *id).map(|file| &file.content) {
                Some(Content::Upload(bytes)) => Ok(Reply::bytes(200, "application/octet-stream", bytes.clone())),
                _ => Err(not_found()),
            };
        }
        if request.target_len > LONGEST_TARGET {
            return Err(Reply::bytes(414, "text/html", "<html>414 Request-URI Too Large</html>"));
        }
        if request.method == Method::GET && !request.body.is_empty() {
            return Err(Reply::bytes(403, "text/html", "<html>The request could not be satisfied.</html>"));
        }
        assert!(request.param("token").is_none(), "a token in the query ends up in logs");
        let authorization =
            request.header("authorization").and_then(|it| it.strip_prefix("OAuth ")).unwrap_or_default();
        for (name, value, refusal) in
            [("oauth_consumer_key", KEY, "invalid key"), ("oauth_token", self.token.as_str(), "invalid token")]
        {
            if !authorization.split(", ").any(|pair| pair == format!("{name}=\"{value}\"")) {
                return Err(Reply::text(401, refusal));
            }
        }
        let ["1", path @ ..] = segments.as_slice() else { return Err(not_found()) };
        let of_the_board = !matches!(path, ["members" | "tokens", ..]);
        if (self.unshared && of_the_board) || (self.read_only_token && request.method != Method::GET) {
            return Err(no_permission());
        }
        if let ["cards", card, "attachments", id, "download", name] = path {
            let files = &self.find_card(card)?.attachments;
            files.iter().find(|file| file.id == *id && file.file_name() == *name).ok_or_else(not_found)?;
            return Ok(Reply::empty(302).header("location", format!("https://files.invalid/storage/{id}?signature=1")));
        }
        let body = if request.method == Method::GET { self.read(request, path) } else { self.write(request, path) };
        Ok(Reply::json(if self.answers_202 { 202 } else { 200 }, &body?))
    }

    pub(super) fn find_card(&self, id: &str) -> Outcome<&Card> {
        if id.len() != 8 && (id.len() != 24 || hex::decode(id).is_err()) {
            return Err(Reply::text(400, "invalid id"));
        }
        self.cards.iter().find(|card| card.id == id || card.short_link == id).ok_or_else(not_found)
    }

    fn read(&self, request: &Request, path: &[&str]) -> Outcome {
        let fields = request.param("fields");
        match path {
            ["members", "me"] => Ok(only(self.members[0].json(), fields)),
            ["tokens", token] if *token == self.token => {
                let permission =
                    json!({ "idModel": "*", "modelType": "Board", "read": true, "write": !self.read_only_token });
                Ok(json!({ "idMember": self.members[0].id, "dateExpires": null, "permissions": [permission] }))
            }
            ["tokens", token, "webhooks"] if *token == self.token => {
                Ok(self.webhooks.iter().map(Webhook::json).collect())
            }
            ["boards", BOARD | SHORT_LINK] => Ok(only(
                json!({ "id": BOARD, "name": "Content", "closed": self.closed, "shortLink": SHORT_LINK }),
                fields,
            )),
            ["boards", BOARD, part] => self.read_part(request, part),
            ["cards", id] => self.read_card(request, self.find_card(id)?),
            ["cards", id, "actions"] => {
                let filter = request.param("filter").unwrap_or("commentCard,updateCard:idList");
                self.log(request, Some(&self.find_card(id)?.id), filter, request.param("limit"))
            }
            _ => Err(not_found()),
        }
    }

    fn read_part(&self, request: &Request, part: &str) -> Outcome {
        Ok(match part {
            "lists" => {
                let wanted = |list: &List| !list.closed || request.param("filter") == Some("all");
                let lists = self.lists.iter().enumerate().filter(|(_, list)| wanted(list));
                lists
                    .map(|(pos, it)| json!({ "id": it.id, "name": it.name, "closed": it.closed, "pos": pos }))
                    .collect()
            }
            "members" => self.members.iter().map(Member::json).collect(),
            "labels" => {
                self.labels.iter().take(limit(request.param("limit"), DEFAULT_LIMIT)?).map(Label::json).collect()
            }
            "customFields" => self.fields.iter().filter(|_| !self.custom_fields_off).map(Field::json).collect(),
            "actions" => self.log(request, None, request.param("filter").unwrap_or("all"), request.param("limit"))?,
            "cards" => {
                let is_before = |card: &Card| request.param("before").is_none_or(|before| card.id.as_str() < before);
                let mut cards =
                    Vec::from_iter(self.cards.iter().filter(|it| !it.closed && it.board == BOARD && is_before(it)));
                if request.param("sort") == Some("-id") {
                    cards.reverse();
                }
                cards.truncate(limit(request.param("limit"), usize::MAX)?);
                if self.most_cards.is_some_and(|most| cards.len() > most) {
                    return Err(too_many("API_TOO_MANY_CARDS_REQUESTED"));
                }
                cards.into_iter().map(|card| only(self.card_json(card), request.param("fields"))).collect()
            }
            _ => return Err(not_found()),
        })
    }

    fn read_card(&self, request: &Request, card: &Card) -> Outcome {
        let mut json = only(self.card_json(card), request.param("fields"));
        let asks = |name: &str, value: &str| request.param(name) == Some(value);
        if asks("members", "true") {
            let members = self.members.iter().filter(|member| card.members.contains(&member.id));
            json["members"] = members.map(|member| only(member.json(), request.param("member_fields"))).collect();
        }
        if asks("checklists", "all") {
            json["checklists"] = Self::checklists_json(card);
        }
        if asks("customFieldItems", "true") {
            json["customFieldItems"] = self.items_json(card);
        }
        if asks("attachments", "true") {
            json["attachments"] = card.attachments.iter().map(|file| file.json(&card.id)).collect();
        }
        if let Some(filter) = request.param("actions") {
            json["actions"] = self.log(request, Some(&card.id), filter, request.param("actions_limit"))?;
        }
        Ok(json)
    }

    /// The newest matches, newest first, with no word of whether there are more.
    fn log(&self, request: &Request, card: Option<&str>, filter: &str, most: Option<&str>) -> Outcome {
        let bound = |name: &str| -> Outcome<Option<Timestamp>> {
            let Some(text) = request.param(name) else { return Ok(None) };
            let by_id = self.actions.iter().find(|action| action.id == text).map(|action| action.date);
            by_id.or(text.parse().ok()).map(Some).ok_or_else(|| invalid(name))
        };
        let (since, before) = (bound("since")?, bound("before")?);
        let fits = |action: &Action, word: &str| match word.split_once(':') {
            Some((kind, changed)) => action.kind == kind && action.data["old"].get(changed).is_some(),
            None => word == "all" || action.kind == word,
        };
        let matches = self.actions.iter().rev().filter(|action| {
            card.is_none_or(|card| action.data["card"]["id"] == card)
                && since.is_none_or(|since| action.date > since)
                && before.is_none_or(|before| action.date < before)
                && filter.split(',').any(|word| fits(action, word))
        });
        let json = |action| {
            let mut json = self.action_json(action);
            if request.param("memberCreator") == Some("false") {
                json.as_object_mut().unwrap().remove("memberCreator");
            }
            json
        };
        Ok(matches.take(limit(most, DEFAULT_LIMIT)?).map(json).collect())
    }
}
