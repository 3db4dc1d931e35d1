//! GraphQL itself: an operation as a tree of fields, and how it fits a vendor's schema.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use apollo_compiler::ast::{self, Definition, Document, Selection};
use apollo_compiler::executable::{self, SelectionSet};
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Value, json};

use super::lock;

/// With fragments and variables put in.
pub struct Field {
    pub name: String,
    pub alias: String,
    pub arguments: Value,
    pub fields: Vec<Field>,
    /// The types that the fragments around it are on.
    pub conditions: Vec<String>,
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
}

fn fields(document: &Document, selections: &[Selection], variables: &Value) -> Vec<Field> {
    let on = |condition: Option<&ast::NamedType>, selections: &[Selection]| {
        let mut fields = fields(document, selections, variables);
        for field in &mut fields {
            field.conditions.extend(condition.map(ToString::to_string));
        }
        fields
    };
    let expand = |selection: &Selection| match selection {
        Selection::Field(field) => vec![Field {
            name: field.name.to_string(),
            alias: field.alias.as_ref().unwrap_or(&field.name).to_string(),
            arguments: object(field.arguments.iter().map(|it| (it.name.as_str(), &*it.value)), variables),
            fields: fields(document, &field.selection_set, variables),
            conditions: Vec::new(),
        }],
        Selection::InlineFragment(fragment) => on(fragment.type_condition.as_ref(), &fragment.selection_set),
        Selection::FragmentSpread(spread) => {
            let mut fragments = document.definitions.iter().filter_map(Definition::as_fragment_definition);
            let fragment = fragments.find(|it| it.name == spread.fragment_name).expect("a fragment that is defined");
            on(Some(&fragment.type_condition), &fragment.selection_set)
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

type Checked = Result<Arc<Valid<ExecutableDocument>>, String>;

/// A vendor's schema.
pub struct Spec {
    pub schema: Valid<Schema>,
    /// Why a field must not be used although the schema has it.
    objection: fn(&executable::Field) -> Option<&'static str>,
    checked: Mutex<HashMap<String, Checked>>,
}

impl Spec {
    pub fn new(text: String, objection: fn(&executable::Field) -> Option<&'static str>) -> Self {
        // Validating the vendor's own schema would take seconds and show nothing about us.
        let schema = Valid::assume_valid(Schema::parse(text, "schema.graphql").expect("the vendor's schema"));
        Self { schema, objection, checked: Mutex::default() }
    }

    /// How an operation breaks the schema; its variables too, where given.
    pub fn violations(&self, query: &str, variables: Option<&Value>) -> Vec<String> {
        let check = || {
            let document = ExecutableDocument::parse_and_validate(&self.schema, query, "query");
            document.map(Arc::new).map_err(|invalid| invalid.errors.to_string())
        };
        let document = match lock(&self.checked).entry(query.to_owned()).or_insert_with(check).clone() {
            Ok(document) => document,
            Err(errors) => return vec![errors],
        };
        let operation = document.operations.get(None).expect("one operation");
        let mut faults = self.objections(&operation.selection_set);
        faults.extend(document.fragments.values().flat_map(|fragment| self.objections(&fragment.selection_set)));
        if let Some(variables) = variables {
            let variables = serde_json::from_value(variables.clone()).unwrap_or_default();
            let coerced = apollo_compiler::request::coerce_variable_values(&self.schema, operation, &variables);
            faults.extend(coerced.err().map(|error| error.message().to_string()));
        }
        faults
    }

    fn objections(&self, selections: &SelectionSet) -> Vec<String> {
        let mut faults = Vec::new();
        for selection in &selections.selections {
            if let Some(field) = selection.as_field() {
                faults.extend((self.objection)(field).map(|why| format!("{}.{} is {why}", selections.ty, field.name)));
                faults.extend(self.objections(&field.selection_set));
            } else if let Some(fragment) = selection.as_inline_fragment() {
                faults.extend(self.objections(&fragment.selection_set));
            }
        }
        faults
    }
}
