//! What `check` says about columns on any hosted board.

use crate::{Column, Finding, Level, Needs, fold_name};

/// The columns that the config names and the board lacks, each once. These are what `--fix` adds.
pub fn missing_columns<'a>(needs: &'a Needs, columns: &[Column]) -> Vec<&'a str> {
    distinct(&needs.columns).filter(|name| !columns.iter().any(|column| column.is_called(name))).collect()
}

/// An error for each missing column, ending in `remedy`, a warning for each name that fits several, or else one line
/// that all is well. `noun` is the vendor's word for a column, such as `list`.
pub fn column_findings(needs: &Needs, columns: &[Column], noun: &str, remedy: &str) -> Vec<Finding> {
    let headings = || columns.iter().map(|column| column.heading.as_str());
    let all = headings().collect::<Vec<_>>().join(", ");
    let finding = |name: &str| match columns.iter().filter(|column| column.is_called(name)).count() {
        0 => {
            let hint = did_you_mean(name, headings());
            Some(Finding::new(Level::Error, format!("no {noun} is called \"{name}\" (found: {all}). {hint}{remedy}")))
        }
        1 => None,
        _ => Some(Finding::new(Level::Warning, format!("more than one {noun} is called \"{name}\"; rename one"))),
    };
    let findings: Vec<_> = distinct(&needs.columns).filter_map(finding).collect();
    if findings.is_empty() { vec![Finding::new(Level::Ok, format!("columns: {all}"))] } else { findings }
}

/// `Did you mean "…"? ` with the candidate that `name` is most likely a mistyping of, or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let name = fold_name(name);
    let scored =
        candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&name, &fold_name(candidate)), candidate));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, near)| format!("Did you mean \"{near}\"? ")).unwrap_or_default()
}

fn distinct(names: &[String]) -> impl Iterator<Item = &str> {
    let mut seen = std::collections::HashSet::new();
    names.iter().map(String::as_str).filter(move |name| seen.insert(fold_name(name)))
}
