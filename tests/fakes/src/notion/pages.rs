//! Pages and their property values.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::database::{address, merged, show_choice};
use super::rules::*;
use super::state::{Page, Property, State, time, user};
use super::{Capability, DATA_SOURCE, DATABASE};
use crate::kit::Request;

/// A page shows no more references than this in one value.
const REFERENCES: usize = 25;

impl Page {
    pub fn ids<'a>(&'a self, property: &Property) -> impl Iterator<Item = &'a str> + use<'a> {
        self.values.get(&property.id).map(items).unwrap_or_default().iter().filter_map(Value::as_str)
    }
}

impl State {
    pub fn page(&self, id: &str) -> Outcome<&Page> {
        self.content.pages.get(id).filter(|_| self.rules.shared).ok_or_else(|| not_found(id))
    }

    pub fn editable(&self, id: &str) -> Outcome<()> {
        ensure(!self.page(id)?.in_trash, "Can't edit block that is archived.")
    }

    /// The whole value, as a reply shows it.
    pub fn value(&self, page: &Page, property: &Property) -> Value {
        let stored = page.values.get(&property.id).cloned();
        let mut choices = page.ids(property).filter_map(|id| property.choice(&json!({ "id": id }))).map(show_choice);
        match property.kind.as_str() {
            "status" | "select" => choices.next().into(),
            "multi_select" => choices.collect(),
            "people" => {
                let whole = !self.rules.denied.contains(&Capability::ReadUsers);
                page.ids(property).map(|id| self.show_user(id, whole)).collect()
            }
            "relation" => page.ids(property).map(|id| json!({ "id": id })).collect(),
            "files" => page.ids(property).map(|id| self.show_file(id)).collect(),
            "title" | "rich_text" => stored.unwrap_or(json!([])),
            "checkbox" => stored.unwrap_or(false.into()),
            _ => stored.into(),
        }
    }

    pub fn show_page(&self, page: &Page, properties: &[&Property]) -> Value {
        let cell = |property: &&Property| {
            let mut value = self.value(page, property);
            let mut cell = json!({ "id": property.id, "type": property.kind });
            if property.kind == "relation" {
                cell["has_more"] = (items(&value).len() > REFERENCES).into();
            }
            if let Some(items) = value.as_array_mut().filter(|_| !matches!(&*property.kind, "files" | "multi_select")) {
                let mut references = 0;
                items.retain(|item| {
                    references += usize::from(item["type"] != "text");
                    references <= REFERENCES
                });
            }
            cell[&property.kind] = value;
            (property.name.clone(), cell)
        };
        json!({
            "object": "page", "id": page.id, "url": address(&page.id), "public_url": null, "icon": null, "cover": null,
            "created_time": time(page.created), "created_by": user(&page.creator),
            "last_edited_time": time(page.edited), "last_edited_by": user(&page.editor),
            "in_trash": page.in_trash, "is_archived": page.archived, "is_locked": false,
            "parent": { "type": "data_source_id", "data_source_id": DATA_SOURCE, "database_id": DATABASE },
            "properties": properties.iter().map(cell).collect::<Map<_, _>>(),
        })
    }

    pub fn whole_page(&self, id: &str) -> Outcome {
        Ok(self.show_page(self.page(id)?, &Vec::from_iter(&self.content.properties)))
    }

    pub fn property_items(&self, page: &str, id: &str, request: &Request) -> Outcome {
        let property = self.content.properties.iter().find(|it| it.id == id).ok_or_else(|| not_found(id))?;
        let (value, kind) = (self.value(self.page(page)?, property), &property.kind);
        let item = |value: &Value| json!({ "object": "property_item", "id": id, "type": kind, kind: value });
        if !matches!(kind.as_str(), "title" | "rich_text" | "people" | "relation") {
            return Ok(item(&value));
        }
        let cursors: Vec<_> = (0..items(&value).len()).map(|n| n.to_string()).collect();
        let show = |cursor: &str| item(&value[cursor.parse::<usize>().expect("a number")]);
        let list = Paging::of_query(request)?.list("property_item", &cursors, show)?;
        Ok(merged(list, json!({ "property_item": { "id": id, "type": kind, kind: {}, "next_url": null } })))
    }

    pub fn create_page(&mut self, body: &Value) -> Outcome {
        only(body, &["parent", "properties", "children"])?;
        self.reach(&id_in(&body["parent"]["data_source_id"])?, DATA_SOURCE)?;
        let values = self.values(&body["properties"])?;
        let drafts = body.get("children").map(|children| self.drafts(children)).transpose()?.unwrap_or_default();
        let (me, id) = (self.me(), self.add_page(&self.me(), values));
        self.page_mut(&id).children = drafts.into_iter().map(|draft| self.add_block(&id, &id, &me, draft)).collect();
        self.whole_page(&id)
    }

    pub fn update_page(&mut self, id: &str, body: &Value) -> Outcome {
        only(body, &["properties", "in_trash"])?;
        if body["in_trash"] != false {
            self.editable(id)?;
        }
        self.page(id)?;
        let values = self.values(&body["properties"])?;
        values.values().for_each(|value| self.notify(id, value));
        self.set_values(id, &self.me(), values);
        self.page_mut(id).in_trash = body["in_trash"] == true;
        self.whole_page(id)
    }

    pub fn notify(&mut self, page: &str, rich_text: &Value) {
        let mentioned = items(rich_text).iter().filter_map(|item| item["mention"]["user"]["id"].as_str());
        self.content.mentions.extend(mentioned.map(|id| (id.to_owned(), page.to_owned())));
    }

    /// A request's `properties`, as they are stored. Each replaces the whole value.
    fn values(&mut self, properties: &Value) -> Outcome<BTreeMap<String, Value>> {
        let mut values = BTreeMap::new();
        for (key, change) in properties.as_object().into_iter().flatten() {
            let property =
                self.property(key).ok_or_else(|| invalid(format!("{key} is not a property that exists.")))?;
            let property = property.clone();
            let kind = property.kind.as_str();
            only(change, &["type", kind])?;
            let given = change.get(kind).ok_or_else(|| invalid(format!("{key} is expected to be {kind}.")))?;
            let value = match kind {
                "title" | "rich_text" => rich_text(given)?,
                "status" if given.is_null() => json!([property.options[0].id]),
                "select" | "url" | "number" if given.is_null() => Value::Null,
                "status" | "select" => json!([self.option_id(&property, given)?]),
                "multi_select" => {
                    array(given)?.iter().map(|it| self.option_id(&property, it)).collect::<Outcome<_>>()?
                }
                "people" | "relation" => array(given)?.iter().map(|it| id_in(&it["id"])).collect::<Outcome<_>>()?,
                "url" if given != "" => string(given, 2000)?.into(),
                "checkbox" if given.is_boolean() => given.clone(),
                "number" if given.is_number() => given.clone(),
                _ => return Err(invalid(format!("{key} cannot be set to {given}"))),
            };
            values.insert(property.id, value);
        }
        Ok(values)
    }

    /// An unknown name silently becomes an option of a select.
    fn option_id(&mut self, property: &Property, named: &Value) -> Outcome<String> {
        if let Some(option) = property.choice(named) {
            return Ok(option.id.clone());
        }
        ensure(property.kind != "status", format!("Invalid status option {named}."))?;
        let option = self.new_choice(named)?;
        self.property_mut(&property.id).options.push(option.clone());
        Ok(option.id)
    }
}
