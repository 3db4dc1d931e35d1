//! An operation's price, and how it fits Linear's schema.

use std::sync::LazyLock;

use apollo_compiler::ast::Type;
use apollo_compiler::executable;
use apollo_compiler::schema::ExtendedType;
use serde_json::{Value, json};

use crate::kit::graphql::Spec;
pub use crate::kit::graphql::{Field, Operation};
use crate::kit::openapi;

pub const DEFAULT_PAGE: u64 = 50;

static SPEC: LazyLock<Option<Spec>> =
    LazyLock::new(|| Some(Spec::new(openapi::spec_file("linear.graphql")?, internal)));

impl Operation {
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

/// The emptiest value that the schema allows for a field that the fake does not model. The SDK asks for hundreds.
/// Without the schema it fails the test, so the connector cannot come to depend on one.
pub fn blank(of: &str, field: &str) -> Value {
    let schema = &SPEC.as_ref().unwrap_or_else(|| panic!("{of}.{field} is not modelled")).schema;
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
    SPEC.as_ref().map_or_else(Vec::new, |spec| spec.violations(query, variables))
}

/// Linear withdraws these without notice.
fn internal(field: &executable::Field) -> Option<&'static str> {
    field.definition.description.as_ref()?.to_lowercase().contains("[internal]").then_some("internal")
}
