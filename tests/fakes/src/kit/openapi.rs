//! Checks requests against the vendors' OpenAPI documents, 3.0 or 3.1, in the folder that `KANBRIDGE_SPECS` names.
//! Where a document is wrong, `spec-gaps.txt` says so.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

use super::{Request, lock};

const GAPS: &str = include_str!("../../spec-gaps.txt");

/// The text of a file among the specs, or `None` when `KANBRIDGE_SPECS` is not set. A missing file fails the test.
pub fn spec_file(name: &str) -> Option<String> {
    let folder = PathBuf::from(std::env::var_os("KANBRIDGE_SPECS").filter(|folder| !folder.is_empty())?);
    // Each package's tests run in its own folder, so a relative path starts at the workspace.
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder).join(name);
    Some(std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
}

/// How a request breaks `<vendor>.openapi.json`. Nothing when `KANBRIDGE_SPECS` is not set.
pub fn violations(vendor: &'static str, request: &Request) -> Vec<String> {
    spec(vendor).map_or_else(Vec::new, |spec| spec.check(request, &gaps(vendor, request)))
}

/// Whether a value fits the schema of this name in the vendor's document. True when `KANBRIDGE_SPECS` is not set.
pub fn fits(vendor: &'static str, schema: &str, value: &Value) -> bool {
    let schema = json!({ "$ref": format!("#/components/schemas/{schema}") });
    spec(vendor).is_none_or(|spec| *spec.resolve(&schema) != schema && spec.validator(&schema).is_valid(value))
}

fn spec(vendor: &'static str) -> Option<Arc<Spec>> {
    type ByVendor = HashMap<&'static str, Option<Arc<Spec>>>;
    static SPECS: LazyLock<Mutex<ByVendor>> = LazyLock::new(Mutex::default);
    let load = || {
        let document = serde_json::from_str(&spec_file(&format!("{vendor}.openapi.json"))?).expect("a JSON spec");
        Some(Arc::new(Spec { document, validators: Mutex::default() }))
    };
    lock(&SPECS).entry(vendor).or_insert_with(load).clone()
}

/// The entries of `spec-gaps.txt` that apply to this request.
fn gaps(vendor: &str, request: &Request) -> Vec<&'static str> {
    let mut gaps = Vec::new();
    for line in GAPS.lines() {
        let words: Vec<_> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        if let [of, method, path, entries @ ..] = words.as_slice()
            && *of == vendor
            && (*method == "*" || *method == request.method.as_str())
            && (*path == "*" || captures(path, &request.path).is_some())
        {
            gaps.extend(entries);
        }
    }
    gaps
}

/// The value of each `{name}` in a path template, if the path fits it.
fn captures<'a>(template: &'a str, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let mut segments = path.split('/');
    let mut found = Vec::new();
    for expected in template.split('/') {
        let segment = segments.next()?;
        match expected.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) if !segment.is_empty() => found.push((name, segment)),
            _ if expected == segment => {}
            _ => return None,
        }
    }
    segments.next().is_none().then_some(found)
}

struct Spec {
    document: Value,
    /// By the text of the schema, compiled at first use.
    validators: Mutex<HashMap<String, Arc<Validator>>>,
}

impl Spec {
    fn check(&self, request: &Request, gaps: &[&str]) -> Vec<String> {
        if gaps.contains(&"route") {
            return Vec::new();
        }
        let method = request.method.as_str().to_lowercase();
        let server = self.document["servers"][0]["url"].as_str().and_then(|url| url::Url::parse(url).ok());
        let path = request.path.strip_prefix(server.as_ref().map_or("", |url| url.path().trim_end_matches('/')));
        let routes = self.document["paths"].as_object().into_iter().flatten();
        let fitting = routes
            .filter(|(_, item)| item.get(&method).is_some())
            .filter_map(|(template, item)| Some((captures(template.trim_end_matches('/'), path?)?, item)));
        // `/cards/{id}/actions` wins over `/cards/{id}/{field}`.
        let Some((in_path, item)) = fitting.min_by_key(|(captured, _)| captured.len()) else {
            return vec!["the spec has no such route".to_owned()];
        };
        let operation = &item[&method];

        let mut given: Vec<(&str, String, Value)> = Vec::new();
        given.extend(in_path.iter().map(|(name, value)| ("path", (*name).to_owned(), json!(value))));
        given.extend(request.query.iter().map(|(name, value)| ("query", name.clone(), json!(value))));
        let mut faults = Vec::new();
        if gaps.contains(&"body-as-query") && operation.get("requestBody").is_none() {
            let members = request.json().and_then(|body| body.as_object().cloned()).unwrap_or_default();
            given.extend(members.into_iter().map(|(name, value)| ("query", name, value)));
            let parts = request.parts.iter();
            given.extend(parts.map(|part| ("query", part.name.clone(), json!(String::from_utf8_lossy(&part.bytes)))));
        } else if !gaps.contains(&"body") {
            faults = self.check_body(self.resolve(&operation["requestBody"]), request, gaps);
        }

        let declared = [operation, item].into_iter().filter_map(|owner| owner["parameters"].as_array()).flatten();
        let declared: Vec<_> = declared.map(|parameter| self.resolve(parameter)).collect();
        let excused = |place: &str, name: &str| gaps.contains(&format!("{place}:{name}").as_str());
        for (place, name, value) in given.iter().filter(|(place, name, _)| !excused(place, name)) {
            match declared.iter().find(|parameter| parameter["in"] == *place && parameter["name"] == *name) {
                Some(parameter) if self.accepts(&parameter["schema"], value) => {}
                Some(_) => faults.push(format!("{place}:{name} may not be {}", shorten(&value.to_string()))),
                None => faults.push(format!("{place}:{name} is not in the spec")),
            }
        }
        for parameter in declared.iter().filter(|parameter| parameter["required"] == true) {
            let (Some(place), Some(name)) = (parameter["in"].as_str(), parameter["name"].as_str()) else { continue };
            let present = match place {
                "header" => request.header(name).is_some_and(|value| self.accepts(&parameter["schema"], &json!(value))),
                _ => place == "path" || given.iter().any(|given| given.0 == place && given.1 == name),
            };
            if !present && !excused(place, name) {
                faults.push(format!("{place}:{name} is missing or wrong"));
            }
        }
        faults
    }

    fn check_body(&self, declared: &Value, request: &Request, gaps: &[&str]) -> Vec<String> {
        if request.body.is_empty() {
            return Vec::from_iter((declared["required"] == true).then(|| "the body is missing".to_owned()));
        }
        let kind = request.header("content-type").and_then(|kind| kind.split(';').next()).unwrap_or_default();
        let Some(content) = declared["content"].get(kind).or(declared["content"].get("*/*")) else {
            return vec![format!("the spec has no body of type {kind:?}")];
        };
        if kind != "application/json" {
            return Vec::new();
        }
        let Some(mut body) = request.json() else { return vec!["the body is not JSON".to_owned()] };
        for pointer in gaps.iter().filter_map(|gap| gap.strip_prefix("body:/")) {
            remove(&mut body, &pointer.split('/').collect::<Vec<_>>());
        }
        let validator = self.validator(&content["schema"]);
        if validator.is_valid(&body) {
            return Vec::new();
        }
        let errors = validator.iter_errors(&body);
        errors.map(|error| format!("body:{} {}", error.instance_path(), shorten(&error.to_string()))).collect()
    }

    /// A parameter travels as text, which may stand for a number, a boolean or a list.
    fn accepts(&self, schema: &Value, value: &Value) -> bool {
        let validator = self.validator(schema);
        let Some(text) = value.as_str() else { return validator.is_valid(value) };
        let typed = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
        let readings = [json!(text), typed(text), text.split(',').collect(), text.split(',').map(typed).collect()];
        readings.iter().any(|reading| validator.is_valid(reading))
    }

    fn resolve<'a>(&'a self, value: &'a Value) -> &'a Value {
        let target = value["$ref"].as_str().and_then(|target| self.document.pointer(target.strip_prefix('#')?));
        target.map_or(value, |target| self.resolve(target))
    }

    fn validator(&self, schema: &Value) -> Arc<Validator> {
        let compile = || {
            // Only what the schema refers to comes along: compiling walks the whole of what it is given.
            let mut definitions = Map::new();
            let schema = if schema.is_null() { json!({}) } else { self.adapt(schema, &mut definitions) };
            let old = self.document["openapi"].as_str().is_some_and(|version| version.starts_with("3.0"));
            let options = jsonschema::options().with_draft(if old { Draft::Draft7 } else { Draft::Draft202012 });
            let root = json!({ "allOf": [schema], "definitions": definitions });
            Arc::new(options.should_validate_formats(false).build(&root).expect("a schema that compiles"))
        };
        lock(&self.validators).entry(schema.to_string()).or_insert_with(compile).clone()
    }

    /// Turns an OpenAPI schema into JSON Schema, and gathers the schemas that it refers to.
    fn adapt(&self, schema: &Value, definitions: &mut Map<String, Value>) -> Value {
        let members = match schema {
            Value::Array(items) => return items.iter().map(|item| self.adapt(item, definitions)).collect(),
            Value::Object(members) => members,
            other => return other.clone(),
        };
        let mut adapted = Map::new();
        for (key, value) in members {
            let value = match (key.as_str(), value) {
                ("$ref", Value::String(target)) => {
                    let name = target.rsplit('/').next().unwrap_or_default();
                    if !definitions.contains_key(name) {
                        definitions.insert(name.to_owned(), Value::Null);
                        let mut definition = self.adapt(self.resolve(schema), definitions);
                        // Notion forbids further members in these and then adds some, so that nothing could fit.
                        if name.ends_with("ResponseCommon") || name.ends_with("PropertyValueResponse") {
                            remove(&mut definition, &["additionalProperties"]);
                        }
                        definitions.insert(name.to_owned(), definition);
                    }
                    json!(format!("#/definitions/{name}"))
                }
                ("properties", Value::Object(properties)) => {
                    properties.iter().map(|(name, schema)| (name.clone(), self.adapt(schema, definitions))).collect()
                }
                ("enum" | "const", _) => value.clone(),
                ("example" | "examples" | "default" | "discriminator" | "description" | "xml", _) => continue,
                _ => self.adapt(value, definitions),
            };
            adapted.insert(key.clone(), value);
        }
        if schema["nullable"] == true { json!({ "anyOf": [{ "type": "null" }, adapted] }) } else { adapted.into() }
    }
}

/// Removes what a JSON pointer names; `*` stands for every member or item.
fn remove(value: &mut Value, pointer: &[&str]) {
    match (value, pointer) {
        (Value::Object(members), [last]) => members.retain(|key, _| key != last && *last != "*"),
        (Value::Object(members), [first, rest @ ..]) => {
            let named = members.iter_mut().filter(|(key, _)| key == first || *first == "*");
            named.for_each(|(_, member)| remove(member, rest));
        }
        (Value::Array(items), ["*", rest @ ..]) => items.iter_mut().for_each(|item| remove(item, rest)),
        _ => {}
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(400).collect()
}
