//! The pieces of JQL that we build. Only numbers, quoted text and whole, balanced conditions are ever joined.

use jiff::Timestamp;

use super::wire::Id;
use crate::{Error, Result};

/// A condition that can be joined to another without changing the meaning of either.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Jql(String);

impl Jql {
    /// A query as a person wrote it, without its `ORDER BY`. `None` if that leaves nothing.
    pub fn written(query: &str) -> Result<Option<Self>> {
        let unbalanced =
            || Error::board(format!("the JQL `{query}` has an unclosed quote or an unmatched parenthesis"));
        let (mut quote, mut depth, mut end, mut in_word) = (None, 0usize, query.len(), false);
        let mut chars = query.char_indices();
        while let Some((at, c)) = chars.next() {
            match (quote, c) {
                (_, '\\') => drop(chars.next().ok_or_else(unbalanced)?),
                (Some(open), _) => quote = (c != open).then_some(open),
                (None, '"' | '\'') => quote = Some(c),
                (None, '(') => depth += 1,
                (None, ')') => depth = depth.checked_sub(1).ok_or_else(unbalanced)?,
                (None, 'o' | 'O') if !in_word && query.get(at..).is_some_and(starts_with_order_by) => {
                    end = at;
                    break;
                }
                _ => {}
            }
            in_word = c.is_alphanumeric() || c == '_';
        }
        if quote.is_some() || depth > 0 {
            return Err(unbalanced());
        }
        let condition = query.get(..end).unwrap_or_default().trim();
        Ok((!condition.is_empty()).then(|| Self(format!("({condition})"))))
    }

    pub fn project(id: Id) -> Self {
        Self(format!("project = {id}"))
    }

    pub fn issue(id: Id) -> Self {
        Self(format!("id = {id}"))
    }

    pub fn statuses(ids: impl IntoIterator<Item = Id>) -> Option<Self> {
        let ids: Vec<String> = ids.into_iter().map(|id| id.to_string()).collect();
        (!ids.is_empty()).then(|| Self(format!("status in ({})", ids.join(", "))))
    }

    /// The values are as a board's filter menus put them in the address.
    pub fn one_of(field: &str, values: &[String]) -> Self {
        let quoted = |value: &String| match value.as_str() {
            "unassigned" if field == "assignee" => "EMPTY".to_owned(),
            _ => format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"")),
        };
        Self(format!("{field} in ({})", values.iter().map(quoted).collect::<Vec<_>>().join(", ")))
    }

    /// A bare number is the only form of time that is not read in the account's zone.
    pub fn updated_since(time: Timestamp) -> Self {
        Self(format!("updated >= {}", time.as_millisecond()))
    }

    pub fn created_by_us_since(time: Timestamp) -> Self {
        Self(format!("creator = currentUser() AND created >= {}", time.as_millisecond()))
    }

    pub fn in_open_sprint() -> Self {
        Self("sprint in openSprints()".to_owned())
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(format!("{} AND {}", self.0, other.0))
    }

    pub fn or(&self, other: &Self) -> Self {
        Self(format!("({} OR {})", self.0, other.0))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key, name or id in a written condition that is `project = …` and nothing else.
    pub fn only_project(&self) -> Option<&str> {
        let (field, value) = self.0.strip_prefix('(')?.strip_suffix(')')?.split_once('=')?;
        let value = value.trim();
        let value = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        (field.trim().eq_ignore_ascii_case("project") && super::url::is_project_key(value)).then_some(value)
    }
}

fn starts_with_order_by(text: &str) -> bool {
    let mut words = text.split_whitespace();
    ["order", "by"].iter().all(|expected| words.next().is_some_and(|word| word.eq_ignore_ascii_case(expected)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(query: &str) -> Option<String> {
        Jql::written(query).unwrap().map(|jql| jql.0)
    }

    #[test]
    fn the_order_goes_and_the_rest_is_bracketed() {
        assert_eq!(written("a = 1 OR b = 2 order\n BY Rank ASC").unwrap(), "(a = 1 OR b = 2)");
        assert_eq!(written("(a = 1)ORDER BY b").unwrap(), "((a = 1))");
        assert_eq!(written(r#"summary ~ "\" order by (" "#).unwrap(), r#"(summary ~ "\" order by (")"#);
        assert_eq!(written("labels = reorder by").unwrap(), "(labels = reorder by)");
        assert_eq!(written(" ORDER BY created"), None);
    }

    #[test]
    fn a_condition_cannot_reach_outside_its_brackets() {
        for query in ["a = 1) OR (b = 2", "a = \"x", "(a = 1", "a = x\\", "(a = 1 ORDER BY b)"] {
            assert!(Jql::written(query).is_err(), "{query}");
        }
    }

    #[test]
    fn a_filter_that_is_one_project_is_recognised() {
        let only = |query| Jql::written(query).unwrap().unwrap().only_project().map(str::to_owned);
        assert_eq!(only("project = \"OPS\" ORDER BY Rank").unwrap(), "OPS");
        for query in ["project = OPS AND labels = ai", "project != OPS", "project = \"A\" OR x = \"B\""] {
            assert_eq!(only(query), None);
        }
    }
}
