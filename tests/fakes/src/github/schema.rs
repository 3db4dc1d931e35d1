//! GitHub's official schema, and its rule for the price of a query.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::kit::graphql::{Field, Spec};

/// `None` until `.ci/peers/github.sh` has installed it into `KANBRIDGE_PEERS`.
static SPEC: LazyLock<Option<Spec>> = LazyLock::new(|| {
    let peers = std::env::var_os("KANBRIDGE_PEERS")?;
    let path = Path::new(&peers).join("github/node_modules/@octokit/graphql-schema/schema.graphql");
    let text = std::fs::read_to_string(path).ok()?;
    Some(Spec::new(text, |field| field.definition.directives.has("deprecated").then_some("deprecated")))
});

/// How an operation breaks the schema, which must be installed.
pub fn schema_violations(query: &str) -> Vec<String> {
    SPEC.as_ref().expect("GitHub's schema in KANBRIDGE_PEERS").violations(query, None)
}

/// Nothing if the schema is not installed.
pub fn request_violations(query: &str, variables: &Value) -> Vec<String> {
    SPEC.as_ref().map_or_else(Vec::new, |spec| spec.violations(query, Some(variables)))
}

/// One point for each 100 connections that would be fetched if every page were full, and at least one.
pub fn points(fields: &[Field]) -> u64 {
    ((connections(fields) + 50) / 100).max(1)
}

fn connections(fields: &[Field]) -> u64 {
    let of_field = |field: &Field| {
        let inner = connections(&field.fields);
        match field.arguments["first"].as_u64().or(field.arguments["last"].as_u64()) {
            Some(size) => 1 + size * inner,
            None => field.arguments["ids"].as_array().map_or(1, |ids| ids.len() as u64) * inner,
        }
    };
    fields.iter().map(of_field).sum()
}
