//! One Trello board, and the changes that people and the API make to it alike.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::kit::{AGENTS, COLUMNS, Delivery, GUEST, OWNER};

pub const KEY: &str = "0123456789abcdef0123456789abcdef";
pub const TOKEN: &str = "ATTAfaketokenfortheloopbacktrello0123456789";
pub const APP_SECRET: &str = "trello-app-secret-0123456789";
pub const BOARD: &str = "6a00000000000000000000a1";
pub const SHORT_LINK: &str = "Zy9xWv8u";
/// The user name of the member behind [`TOKEN`].
pub const BRIDGE: &str = "bridge";

/// These reach webhooks and never the log.
const UNLOGGED: [&str; 2] = ["addLabelToCard", "removeLabelFromCard"];
const STEP: f64 = 65_536.0;

#[derive(Clone, Debug, Default)]
pub struct State {
    /// The only one that it takes.
    pub token: String,
    pub closed: bool,
    /// Our member has been taken off the board.
    pub unshared: bool,
    pub read_only_token: bool,
    pub custom_fields_off: bool,
    /// Answers 202 where it means 200, as Trello once did for days.
    pub answers_202: bool,
    /// More cards than this in one answer are refused.
    pub most_cards: Option<usize>,
    pub lists: Vec<List>,
    pub members: Vec<Member>,
    pub labels: Vec<Label>,
    pub fields: Vec<Field>,
    pub cards: Vec<Card>,
    pub webhooks: Vec<Webhook>,
    /// Oldest first.
    pub(super) actions: Vec<Action>,
    /// What the request in hand sent as `X-Trello-Client-Identifier`.
    pub(super) identifier: Option<String>,
    pub(super) outbox: Vec<Delivery>,
    ids: u64,
    clock: Timestamp,
}

#[derive(Clone, Debug)]
pub struct List {
    pub id: String,
    pub name: String,
    pub closed: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub username: String,
    pub full_name: String,
}

#[derive(Clone, Debug)]
pub struct Label {
    pub id: String,
    pub name: String,
    pub color: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub id: String,
    pub name: String,
    pub kind: String,
    /// The texts of a dropdown. An option's id is made from its index.
    pub options: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub id: String,
    pub short_link: String,
    pub board: String,
    pub list: String,
    pub name: String,
    pub desc: String,
    pub pos: f64,
    pub closed: bool,
    pub complete: bool,
    /// `separator`, `mirror`, `link` or `board`.
    pub role: Option<&'static str>,
    pub due: Option<String>,
    pub members: Vec<String>,
    pub labels: Vec<String>,
    /// Each with its name, and its items with their ticks.
    pub checklists: Vec<(String, Vec<(String, bool)>)>,
    /// By the field's id.
    pub values: std::collections::BTreeMap<String, String>,
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug)]
pub struct Attachment {
    pub id: String,
    pub name: String,
    pub member: String,
    pub date: Timestamp,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Upload(bytes::Bytes),
    Link(String),
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub id: String,
    pub url: String,
    pub active: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Action {
    /// It came through the API.
    pub by_app: bool,
    pub id: String,
    pub kind: &'static str,
    pub date: Timestamp,
    pub member: String,
    pub data: Value,
}

impl State {
    pub(super) fn new(agents_are_labels: bool) -> Self {
        let mut state = Self::default();
        for name in COLUMNS {
            let id = state.id();
            state.lists.push(List { id, name: name.into(), closed: false });
        }
        // The guest has taken the owner's user name for a full name, as anyone may.
        for (username, full_name) in [(BRIDGE, "Bridge"), (OWNER, "Board Owner"), (GUEST, OWNER)] {
            state.add_member(username, full_name);
        }
        // A board comes with labels that are only a colour.
        state.add_label("", Some("green_dark"));
        for name in AGENTS {
            match agents_are_labels {
                true => state.add_label(name, Some("sky_light")),
                false => state.add_member(&name.to_lowercase(), name),
            };
        }
        state
    }

    pub(super) fn id(&mut self) -> String {
        self.ids += 1;
        format!("{:08x}{:016x}", Timestamp::now().as_second(), self.ids)
    }

    /// In whole milliseconds, and never the same twice.
    pub(super) fn now(&mut self) -> Timestamp {
        let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap();
        self.clock = now.max(self.clock + SignedDuration::from_millis(1));
        self.clock
    }

    /// Dates the whole log back, as if that much time had passed.
    pub fn age_log(&mut self, time: SignedDuration) {
        self.actions.iter_mut().for_each(|action| action.date -= time);
    }

    pub fn add_member(&mut self, username: &str, full_name: &str) -> String {
        let id = self.id();
        self.members.push(Member { id: id.clone(), username: username.into(), full_name: full_name.into() });
        id
    }

    pub fn add_label(&mut self, name: &str, color: Option<&str>) -> String {
        let id = self.id();
        self.labels.push(Label { id: id.clone(), name: name.into(), color: color.map(Into::into) });
        id
    }

    pub fn add_field(&mut self, name: &str, kind: &str, options: &[&str]) -> String {
        let (id, options) = (self.id(), options.iter().map(|text| (*text).into()).collect());
        self.fields.push(Field { id: id.clone(), name: name.into(), kind: kind.into(), options });
        id
    }

    pub fn add_list(&mut self, user: &str, name: &str) -> String {
        let id = self.id();
        self.lists.push(List { id: id.clone(), name: name.into(), closed: false });
        self.record(user, "createList", json!({ "list": { "id": id, "name": name } }));
        id
    }

    pub fn archive_list(&mut self, user: &str, name: &str, closed: bool) {
        let id = self.list_id(name);
        self.lists.iter_mut().filter(|list| list.id == id).for_each(|list| list.closed = closed);
        self.record(user, "updateList", json!({ "list": self.list_ref(&id), "old": { "closed": !closed } }));
    }

    pub fn list_id(&self, name: &str) -> String {
        self.lists.iter().find(|list| list.name == name).expect("a list of that name").id.clone()
    }

    pub fn member_id(&self, username: &str) -> String {
        self.members.iter().find(|member| member.username == username).expect("a member of that name").id.clone()
    }

    pub fn card(&mut self, id: &str) -> &mut Card {
        self.cards.iter_mut().find(|card| card.id == id).expect("a card that exists")
    }

    fn list_ref(&self, id: &str) -> Value {
        json!({ "id": id, "name": self.lists.iter().find(|list| list.id == id).map(|list| &list.name) })
    }

    pub(super) fn bottom_of(&self, list: &str) -> f64 {
        self.cards.iter().filter(|card| card.list == list).map(|card| card.pos).fold(0.0, f64::max) + STEP
    }

    fn insert(&mut self, card: Card) -> String {
        let id = self.id();
        let (short_link, pos) = (format!("Ab{:06}", self.ids), self.bottom_of(&card.list));
        self.cards.push(Card { id: id.clone(), short_link, pos, board: BOARD.into(), ..card });
        id
    }

    pub fn add_card(&mut self, user: &str, list: &str, name: &str, desc: &str) -> String {
        let list = self.list_id(list);
        let id = self.insert(Card { list: list.clone(), name: name.into(), desc: desc.into(), ..Card::default() });
        self.record_on(user, "createCard", &id, json!({ "list": self.list_ref(&list) }));
        id
    }

    /// `kind` is `moveInboxCardToBoard` or `copyInboxCard`.
    pub fn add_from_inbox(&mut self, user: &str, kind: &'static str, list: &str, name: &str) -> String {
        let list = self.list_id(list);
        let id = self.insert(Card { list: list.clone(), name: name.into(), ..Card::default() });
        self.record_on(user, kind, &id, json!({ "list": self.list_ref(&list) }));
        id
    }

    pub fn tick(&mut self, user: &str, id: &str, complete: bool) {
        self.card(id).complete = complete;
        self.record_update(user, id, json!({ "dueComplete": !complete }));
    }

    /// With its attachments and comments.
    pub fn copy_card(&mut self, user: &str, source: &str) -> String {
        let card = self.card(source).clone();
        let list = self.list_ref(&card.list);
        let id = self.insert(card);
        self.record_on(user, "copyCard", &id, json!({ "list": list, "cardSource": { "id": source } }));
        for comment in self.comments(source).cloned().collect::<Vec<_>>() {
            let data = json!({ "text": comment.data["text"], "idOriginalCommenter": self.member_id(&comment.member) });
            self.record_on(user, "copyCommentCard", &id, data);
        }
        id
    }

    /// A drag logs the change of list, then that of position.
    pub fn move_card(&mut self, user: &str, id: &str, list: &str, pos: f64) {
        let card = self.card(id);
        let (before, old_pos) = (std::mem::replace(&mut card.list, list.into()), std::mem::replace(&mut card.pos, pos));
        let (list_before, list_after) = (self.list_ref(&before), self.list_ref(list));
        if before != list {
            let data = json!({ "old": { "idList": before }, "listBefore": list_before, "listAfter": list_after });
            self.record_on(user, "updateCard", id, data);
        }
        self.record_on(user, "updateCard", id, json!({ "old": { "pos": old_pos }, "list": list_after }));
    }

    pub fn describe(&mut self, user: &str, id: &str, desc: &str) {
        let old = std::mem::replace(&mut self.card(id).desc, desc.into());
        self.record_update(user, id, json!({ "desc": old }));
    }

    pub fn archive(&mut self, user: &str, id: &str, closed: bool) {
        self.card(id).closed = closed;
        self.record_update(user, id, json!({ "closed": !closed }));
    }

    pub fn move_to_another_board(&mut self, user: &str, id: &str) {
        let (board, list) = (self.id(), self.id());
        let card = self.card(id);
        card.board = board.clone();
        let before = std::mem::replace(&mut card.list, list);
        let data = json!({ "list": self.list_ref(&before), "boardTarget": { "id": board } });
        self.record_on(user, "moveCardFromBoard", id, data);
    }

    /// Its other actions go with it.
    pub fn delete_card(&mut self, user: &str, id: &str) {
        self.cards.retain(|card| card.id != id);
        self.actions.retain(|action| action.data["card"]["id"] != id);
        self.record(user, "deleteCard", json!({ "card": { "id": id, "idShort": 7 } }));
    }

    pub fn set_member(&mut self, user: &str, id: &str, member: &str, on: bool) {
        set(&mut self.card(id).members, member, on);
        let kind = if on { "addMemberToCard" } else { "removeMemberFromCard" };
        self.record_on(user, kind, id, json!({ "idMember": member }));
    }

    pub fn set_label(&mut self, user: &str, id: &str, label: &str, on: bool) {
        set(&mut self.card(id).labels, label, on);
        self.record_on(user, UNLOGGED[usize::from(!on)], id, json!({ "label": { "id": label } }));
    }

    pub fn comment(&mut self, user: &str, id: &str, text: &str) {
        self.record_on(user, "commentCard", id, json!({ "text": text }));
    }

    pub(super) fn comments(&self, card: &str) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(move |action| action.kind == "commentCard" && action.data["card"]["id"] == card)
    }

    pub fn attach(&mut self, user: &str, id: &str, name: &str, content: Content) {
        let file =
            Attachment { id: self.id(), name: name.into(), member: self.member_id(user), date: self.now(), content };
        let data = json!({ "attachment": { "id": file.id, "name": name } });
        self.card(id).attachments.push(file);
        self.record_on(user, "addAttachmentToCard", id, data);
    }

    fn record_update(&mut self, user: &str, id: &str, old: Value) {
        let list = self.card(id).list.clone();
        self.record_on(user, "updateCard", id, json!({ "old": old, "list": self.list_ref(&list) }));
    }

    fn record_on(&mut self, user: &str, kind: &'static str, id: &str, mut data: Value) {
        let card = self.card(id);
        data["card"] = json!({ "id": id, "name": card.name, "shortLink": card.short_link });
        self.record(user, kind, data);
    }

    fn record(&mut self, user: &str, kind: &'static str, mut data: Value) {
        data["board"] = json!({ "id": BOARD, "name": "Content", "shortLink": SHORT_LINK });
        let action =
            Action { id: self.id(), kind, date: self.now(), member: user.into(), by_app: user == BRIDGE, data };
        for hook in self.webhooks.iter().filter(|hook| hook.active) {
            let event =
                json!({ "action": self.action_json(&action), "model": { "id": BOARD }, "webhook": hook.json() });
            let body = event.to_string();
            let signature = crate::kit::sign_with_address(APP_SECRET, &body, &hook.url);
            let mut headers = vec![("x-trello-webhook", signature.as_str())];
            headers.extend(self.identifier.as_deref().map(|value| ("x-trello-client-identifier", value)));
            self.outbox.push(Delivery::new(&hook.url, &headers, body));
        }
        if !UNLOGGED.contains(&kind) {
            self.actions.push(action);
        }
    }
}

fn set(ids: &mut Vec<String>, id: &str, on: bool) {
    ids.retain(|other| other != id);
    ids.extend(on.then(|| id.to_owned()));
}
