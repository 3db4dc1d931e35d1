//! GraphQL itself: an operation as a tree of fields, its price, and how it fits Linear's schema.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use apollo_compiler::ast::{self, Definition, Document, Selection, Type};
use apollo_compiler::executable::SelectionSet;
use apollo_compiler::schema::ExtendedType;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Value, json};

use crate::kit::{lock, openapi};

pub const DEFAULT_PAGE: u64 = 50;

static SCHEMA: LazyLock<Option<Valid<Schema>>> = LazyLock::new(|| {
    let text = openapi::spec_file("linear.graphql")?;
    // Validating Linear's own schema would take seconds and show nothing about us.
    Some(Valid::assume_valid(Schema::parse(text, "linear.graphql").expect("Linear's schema")))
});

/// With fragments and variables put in.
pub struct Field {
    pub name: String,
    pub alias: String,
    pub arguments: Value,
    pub fields: Vec<Field>,
}

pub struct Operation {
    pub is_mutation: bool,
    pub fields: Vec<Field>,
}

impl Operation {
    pub fn parse(query: &str, variables: &Value) -> Result<Self, String> {
        let document = Document::parse(query, "query").map_err(|invalid| invalid.errors.to_string())?;
        let operation = document.definitions.iter().find_map(Definition::as_operation_definition);
        let operation = operation.ok_or("Must provide an operation.")?;
        let fields = fields(&document, &operation.selection_set, variables);
        Ok(Self { is_mutation: operation.operation_type.is_mutation(), fields })
    }

    /// By Linear's published rule, which is dearer than what it has been seen to charge.
    pub fn complexity(&self) -> f64 {
        self.fields.iter().map(Field::complexity).sum()
    }
}

impl Field {
    fn complexity(&self) -> f64 {
        let inner: f64 = self.fields.iter().map(Self::complexity).sum();
        let rows = self.arguments["first"].as_u64().or(self.arguments["last"].as_u64()).unwrap_or(DEFAULT_PAGE);
        match self.fields.iter().any(|field| field.name == "nodes") {
            true => rows as f64 * inner,
            false if self.fields.is_empty() => 0.1,
            false => 1.0 + inner,
        }
    }
}

fn fields(document: &Document, selections: &[Selection], variables: &Value) -> Vec<Field> {
    let expand = |selection: &Selection| match selection {
        Selection::Field(field) => vec![Field {
            name: field.name.to_string(),
            alias: field.alias.as_ref().unwrap_or(&field.name).to_string(),
            arguments: object(field.arguments.iter().map(|it| (it.name.as_str(), &*it.value)), variables),
            fields: fields(document, &field.selection_set, variables),
        }],
        Selection::InlineFragment(fragment) => fields(document, &fragment.selection_set, variables),
        Selection::FragmentSpread(spread) => {
            let mut fragments = document.definitions.iter().filter_map(Definition::as_fragment_definition);
            let fragment = fragments.find(|it| it.name == spread.fragment_name).expect("a fragment that is defined");
            fields(document, &fragment.selection_set, variables)
        }
    };
    selections.iter().flat_map(expand).collect()
}

/// A member whose variable is not given is left out, which differs from null.
fn object<'a>(members: impl Iterator<Item = (&'a str, &'a ast::Value)>, variables: &Value) -> Value {
    Value::Object(members.filter_map(|(name, it)| Some((name.to_owned(), value(it, variables)?))).collect())
}

fn value(given: &ast::Value, variables: &Value) -> Option<Value> {
    match given {
        ast::Value::Variable(name) => variables.get(name.as_str()).cloned(),
        ast::Value::Enum(name) => Some(json!(name.as_str())),
        ast::Value::String(text) => Some(json!(text)),
        ast::Value::List(items) => Some(items.iter().filter_map(|item| value(item, variables)).collect()),
        ast::Value::Object(members) => Some(object(members.iter().map(|(name, it)| (name.as_str(), &**it)), variables)),
        literal => literal.to_string().parse().ok(),
    }
}

/// The emptiest value that the schema allows for a field that the fake does not model. The SDK asks for hundreds.
/// Without the schema it fails the test, so the connector cannot come to depend on one.
pub fn blank(of: &str, field: &str) -> Value {
    let schema = SCHEMA.as_ref().unwrap_or_else(|| panic!("{of}.{field} is not modelled"));
    let definition = schema.type_field(of, field).unwrap_or_else(|_| panic!("{of} has no field {field}"));
    match &definition.ty {
        Type::Named(_) | Type::List(_) => Value::Null,
        Type::NonNullList(_) => json!([]),
        Type::NonNullNamed(name) => match (name.as_str(), &schema.types[name]) {
            ("Boolean", _) => json!(false),
            ("Int" | "Float", _) => json!(0),
            ("DateTime", _) => json!("2026-01-01T00:00:00.000Z"),
            ("JSON" | "JSONObject", _) => json!({}),
            (_, ExtendedType::Enum(choices)) => json!(choices.values.keys().next().map(|it| it.as_str())),
            (_, ExtendedType::Scalar(_)) => json!(""),
            (name, _) => json!({ "__typename": name }),
        },
    }
}

/// How an operation breaks the schema; its variables too, where given. Nothing when `KANBRIDGE_SPECS` is not set.
pub fn violations(query: &str, variables: Option<&Value>) -> Vec<String> {
    type Checked = Result<Arc<Valid<ExecutableDocument>>, String>;
    static CHECKED: LazyLock<Mutex<HashMap<String, Checked>>> = LazyLock::new(Mutex::default);
    let Some(schema) = &*SCHEMA else { return Vec::new() };
    let check = || {
        let document = ExecutableDocument::parse_and_validate(schema, query, "query");
        document.map(Arc::new).map_err(|invalid| invalid.errors.to_string())
    };
    let document = match lock(&CHECKED).entry(query.to_owned()).or_insert_with(check).clone() {
        Ok(document) => document,
        Err(errors) => return vec![errors],
    };
    let operation = document.operations.get(None).expect("one operation");
    let mut faults = internal_fields(&operation.selection_set);
    if let Some(variables) = variables {
        let variables = serde_json::from_value(variables.clone()).unwrap_or_default();
        let coerced = apollo_compiler::request::coerce_variable_values(schema, operation, &variables);
        faults.extend(coerced.err().map(|error| error.message().to_string()));
    }
    faults
}

/// Linear withdraws these without notice.
fn internal_fields(selections: &SelectionSet) -> Vec<String> {
    let mut faults = Vec::new();
    for field in selections.fields() {
        if field.definition.description.as_ref().is_some_and(|text| text.to_lowercase().contains("[internal]")) {
            faults.push(format!("{}.{} is internal", selections.ty, field.name));
        }
        faults.extend(internal_fields(&field.selection_set));
    }
    faults
}
