//! What a pasted Jira address points at.

use std::collections::BTreeMap;

use url::Url;

use super::jql::Jql;
use crate::Result;
use crate::hosted::unusable_filter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Board(u64),
    Project(String),
    Filter(u64),
    Jql(String),
}

/// `None` when the address names no board, project or filter. A Data Center site may put a path before any of them.
pub(super) fn target(url: &Url) -> Option<Target> {
    let query = |key: &str| url.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value.into_owned());
    let segments: Vec<&str> = url.path_segments()?.filter(|segment| !segment.is_empty()).collect();
    let after = |name: &str| segments.iter().skip_while(|segment| **segment != name).nth(1).copied();
    let navigator = segments.iter().any(|segment| matches!(*segment, "issues" | "IssueNavigator.jspa"));

    let board_in_path = if segments.contains(&"jira") { after("boards") } else { None };
    let board = board_in_path.map(str::to_owned).or(query("rapidView"));
    if let Some(id) = board.and_then(|id| id.parse().ok()) {
        return Some(Target::Board(id));
    }
    let in_project = after("projects").is_some_and(is_project_key);
    // An edited saved filter keeps its id in the address, and the JQL is what the person sees.
    let jql = query("jql").filter(|jql| !jql.trim().is_empty());
    if navigator && !in_project && jql.is_some() {
        return jql.map(Target::Jql);
    }
    if navigator
        && jql.is_none()
        && let Some(id) = query("filter").and_then(|id| id.parse().ok())
    {
        return Some(Target::Filter(id));
    }
    let key = after("projects").or(after("browse").and_then(|issue| issue.split('-').next()))?;
    is_project_key(key).then(|| Target::Project(key.to_ascii_uppercase()))
}

/// The filters that a person has set on a board or on a project's list.
#[derive(Debug, Default)]
pub(super) struct Narrowing {
    pub conditions: Vec<Jql>,
    /// The ids of a board's quick filters.
    pub quick_filters: Vec<u64>,
}

pub(super) fn narrowing(url: &Url) -> Result<Narrowing> {
    let mut narrowing = Narrowing::default();
    if !matches!(target(url), Some(Target::Board(_) | Target::Project(_))) {
        return Ok(narrowing);
    }
    let unusable = |key: &str| unusable_filter(&format!("Use the address without `{key}=`, and set `jql`"));
    let mut chosen: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (key, value) in url.query_pairs().filter(|(_, value)| !value.trim().is_empty()) {
        let field = match &*key {
            "assignee" => "assignee",
            "label" => "labels",
            "issueType" => "issuetype",
            "issueParent" => "parent",
            "filter" if value == "allissues" => continue,
            // A list's `filter` is JQL, but one word is the name of a built-in filter.
            "jql" | "filter" if value.contains([' ', '=', '~']) => {
                narrowing.conditions.extend(Jql::written(&value)?);
                continue;
            }
            "quickFilter" => {
                for id in value.split(',') {
                    narrowing.quick_filters.push(id.parse().map_err(|_| unusable(&key))?);
                }
                continue;
            }
            "jql" | "filter" | "customFilter" | "text" | "search" | "statuses" | "sprints" => {
                return Err(unusable(&key));
            }
            _ => continue,
        };
        chosen.entry(field).or_default().extend(value.split(',').map(str::to_owned));
    }
    narrowing.conditions.extend(chosen.iter().map(|(field, values)| Jql::one_of(field, values)));
    Ok(narrowing)
}

pub(super) fn is_project_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// True if the address may be a Jira site. Only the site itself can say whether it is Jira Cloud.
pub(super) fn looks_like_jira(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let marked = url.path_segments().into_iter().flatten().any(|part| matches!(part, "jira" | "browse" | "secure"));
    let named = is_atlassian(host) || host.split('.').any(|part| part == "jira");
    matches!(url.scheme(), "http" | "https")
        && (named || matches!(target(url), Some(Target::Jql(_) | Target::Filter(_))) || marked && target(url).is_some())
}

/// Whether Atlassian runs this host, and so may be sent the token.
pub(super) fn is_atlassian(host: &str) -> bool {
    host == "api.atlassian.com" || host.ends_with(".atlassian.net") || host.ends_with(".jira.com")
}

/// The site's root. Cloud has no context path.
pub(super) fn site(url: &Url) -> Url {
    let mut site = url.clone();
    site.set_path("/");
    // These fail only on an address without a host, which has neither.
    let _ = site.set_username("");
    let _ = site.set_password(None);
    site.set_query(None);
    site.set_fragment(None);
    site
}

/// What comes before Jira's own paths, as on a Data Center site at `/jira`.
pub(super) fn context_path(url: &Url) -> Vec<&str> {
    let own = |part: &&str| matches!(*part, "secure" | "browse" | "projects" | "issues" | "");
    url.path_segments().into_iter().flatten().take_while(|part| !own(part)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_address_is_understood() {
        let project = || Some(Target::Project("OPS".into()));
        for (path, expected) in [
            ("/jira/software/projects/OPS/boards/12", Some(Target::Board(12))),
            ("/jira/software/c/projects/OPS/boards/12/backlog?selectedIssue=OPS-7", Some(Target::Board(12))),
            ("/jira/people/abc/boards/12/", Some(Target::Board(12))),
            ("/jira/secure/RapidBoard.jspa?rapidView=12&projectKey=OPS", Some(Target::Board(12))),
            ("/jira/core/projects/OPS/board", project()),
            ("/jira/servicedesk/projects/OPS/queues/custom/3", project()),
            ("/jira/software/c/projects/OPS/issues?filter=allissues", project()),
            ("/browse/ops-7", project()),
            ("/browse/OPS", project()),
            ("/issues/?filter=10020", Some(Target::Filter(10020))),
            ("/issues/?filter=10020&jql=labels%20%3D%20ai", Some(Target::Jql("labels = ai".into()))),
            ("/issues/?filter=-4", None),
            ("/browse/OPS%22%20OR", None),
            ("/", None),
        ] {
            let url = format!("https://acme.atlassian.net{path}").parse().unwrap();
            assert_eq!(target(&url), expected, "{path}");
            assert!(looks_like_jira(&url));
        }
    }

    #[test]
    fn a_boards_filters_become_conditions_or_are_refused() {
        let of = |query: &str| narrowing(&format!("https://a.atlassian.net/jira/boards/1?{query}").parse().unwrap());
        let found =
            of("label=a,b%22)&assignee=unassigned&assignee=5b1&selectedIssue=OPS-1&quickFilter=3&jql=").unwrap();
        let conditions: Vec<&str> = found.conditions.iter().map(Jql::as_str).collect();
        assert_eq!(conditions, [r#"assignee in (EMPTY, "5b1")"#, r#"labels in ("a", "b\")")"#]);
        assert_eq!(found.quick_filters, [3]);
        assert!(of("customFilter=7").unwrap_err().message.contains("customFilter"));
    }

    #[test]
    fn other_sites_are_left_alone() {
        for url in ["https://github.com/orgs/acme/projects/3", "https://example.com/boards/12", "https://example.com/"]
        {
            assert!(!looks_like_jira(&url.parse().unwrap()), "{url}");
        }
        assert!(looks_like_jira(&"https://work.example.com/secure/RapidBoard.jspa?rapidView=1".parse().unwrap()));
    }
}
