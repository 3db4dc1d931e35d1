//! Tests the token and the rules of the repository, and changes nothing.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{GitHub, queries};
use crate::graphql::{Call, GraphQl};
use crate::http::{Method, Request, StatusCode};
use crate::{ErrorClass, Finding, Level, Result};

/// The rules of a ruleset under which our pushes fail.
const RULES_AGAINST_PUSHES: [&str; 7] = [
    "creation",
    "update",
    "pull_request",
    "required_status_checks",
    "required_deployments",
    "required_signatures",
    "merge_queue",
];

#[derive(Deserialize)]
struct Seen {
    viewer: Viewer,
    repository: Option<Access>,
}

#[derive(Deserialize)]
struct Viewer {
    login: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Access {
    pub id: String,
    is_archived: bool,
    is_private: bool,
    /// `None` for an app.
    viewer_permission: Option<String>,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
    ruleset_id: u64,
}

#[derive(Deserialize)]
struct Ruleset {
    name: String,
    current_user_can_bypass: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protection {
    pattern: String,
    is_admin_enforced: bool,
    lock_branch: bool,
    restricts_pushes: bool,
    requires_approving_reviews: bool,
    requires_status_checks: bool,
    requires_commit_signatures: bool,
}

impl Protection {
    /// `None` if it lets us push. A list of those who may push can include our account, through a team.
    fn level(&self) -> Option<Level> {
        let forbids = self.lock_branch
            || self.requires_approving_reviews
            || self.requires_status_checks
            || self.requires_commit_signatures;
        if forbids { Some(Level::Error) } else { self.restricts_pushes.then_some(Level::Warning) }
    }
}

impl GitHub {
    /// The repository as the token sees it, and the login of the token's account.
    pub(super) async fn access(&self) -> Result<(Access, String)> {
        let seen: Seen = self.client.query(Call::new(queries::REPOSITORY, self.variables(json!({})))).await?;
        Ok((seen.repository.ok_or_else(|| self.not_visible())?, seen.viewer.login))
    }

    pub(super) async fn add_findings(&self, findings: &mut Vec<Finding>, branch: &str) -> Result<()> {
        let (access, login) = self.access().await?;
        let name = self.full_name();
        findings.push(match self.obstacle(&access, &login).await? {
            Some(obstacle) => Finding::new(Level::Error, obstacle),
            None => Finding::new(Level::Ok, format!("{login} can push to {name} and open pull requests")),
        });
        if !self.can_read_checks().await? {
            let remedy = "use a classic token or an app's, since a fine-grained one cannot be given that right";
            findings.push(Finding::new(Level::Error, format!("the token cannot read the checks of {name}; {remedy}")));
        }
        let rule = match self.ruleset_against(branch).await? {
            Some(rule) => Some((Level::Error, rule)),
            None => self.protection_against(branch, &access).await?,
        };
        if let Some((level, rule)) = rule {
            let remedy = format!("exempt the cards' branches from it, or let {login} bypass it");
            findings.push(Finding::new(level, format!("{branch} is protected in {name} by {rule}; {remedy}")));
        }
        Ok(())
    }

    async fn obstacle(&self, access: &Access, login: &str) -> Result<Option<String>> {
        let name = self.full_name();
        if access.is_archived {
            return Ok(Some(format!("{name} is archived, so nothing can be pushed; unarchive it")));
        }
        if access.viewer_permission.as_deref().is_some_and(|it| !matches!(it, "ADMIN" | "MAINTAIN" | "WRITE")) {
            return Ok(Some(format!("{login} cannot push to {name}; give that account the Write role")));
        }
        // A token may have fewer rights than its account. This request lacks both branches, so it opens nothing, and
        // is found invalid only if the token may make it.
        let request = Request::read(Method::POST, self.client.repository_url(&name, ["pulls"])).json(&json!({}));
        let refusals = [StatusCode::UNPROCESSABLE_ENTITY, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];
        let answer = self.client.http.send(refusals.into_iter().fold(request, Request::tolerate)).await?;
        if answer.status == StatusCode::UNPROCESSABLE_ENTITY {
            return Ok(None);
        }
        let scope = if access.is_private { "repo" } else { "public_repo" };
        Ok(Some(format!(
            "the token cannot open pull requests in {name}; give it the scope `{scope}`, or write access to Contents \
             and Pull requests"
        )))
    }

    async fn can_read_checks(&self) -> Result<bool> {
        match self.client.query::<IgnoredAny>(Call::new(queries::ANY_CHECK, self.variables(json!({})))).await {
            Err(error) if error.class == ErrorClass::Permanent => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// A repository may have no rulesets in its plan, which shows as a refusal.
    async fn ruleset_against(&self, branch: &str) -> Result<Option<String>> {
        let name = self.full_name();
        let request = Request::get(self.client.repository_url(&name, ["rules", "branches", branch]));
        let request = request.query("per_page", 100).tolerate(StatusCode::FORBIDDEN).tolerate(StatusCode::NOT_FOUND);
        let answer = self.client.http.send(request).await?;
        let rules: Vec<Rule> = if answer.status.is_success() { answer.json()? } else { Vec::new() };
        for rule in rules.iter().filter(|rule| RULES_AGAINST_PUSHES.contains(&rule.kind.as_str())) {
            let url = self.client.repository_url(&name, ["rulesets", &rule.ruleset_id.to_string()]);
            let ruleset: Ruleset = self.client.http.send(Request::get(url)).await?.json()?;
            if !matches!(ruleset.current_user_can_bypass.as_deref(), Some("always" | "exempt")) {
                return Ok(Some(format!("the rule `{}` of the ruleset \"{}\"", rule.kind, ruleset.name)));
            }
        }
        Ok(None)
    }

    /// The older kind of rule, which GitHub may show only to admins.
    async fn protection_against(&self, branch: &str, access: &Access) -> Result<Option<(Level, String)>> {
        let call = Call::new(queries::PROTECTIONS, self.variables(json!({})));
        let protections: Vec<Protection> = match self.client.all(call).await {
            Err(error) if error.class == ErrorClass::Permanent => Vec::new(),
            outcome => outcome?,
        };
        let is_admin = access.viewer_permission.as_deref() == Some("ADMIN");
        let mut binding =
            protections.iter().filter(|it| fits(&it.pattern, branch) && (it.is_admin_enforced || !is_admin));
        Ok(binding.find_map(|rule| Some((rule.level()?, format!("the rule for `{}`", rule.pattern)))))
    }
}

/// Whether a branch fits a rule's pattern, in which `*` and `?` stop at a slash and `**/` stands for any folders.
fn fits(pattern: &str, branch: &str) -> bool {
    // Where in the branch the pattern so far can have ended.
    let branch: Vec<char> = branch.chars().collect();
    let mut ends = vec![0];
    let mut rest = pattern;
    while let (Some(next), Some(&first)) = (rest.chars().next(), ends.first()) {
        let is_folders = rest.starts_with("**/");
        let follows = |end: usize| match next {
            '*' if is_folders => ends.contains(&end) || branch[end - 1] == '/',
            '*' => ends.iter().rev().find(|start| **start <= end).is_some_and(|at| !branch[*at..end].contains(&'/')),
            _ if end == 0 || !ends.contains(&(end - 1)) => false,
            '?' => branch[end - 1] != '/',
            _ => branch[end - 1] == next,
        };
        ends = (first..=branch.len()).filter(|end| follows(*end)).collect();
        rest = &rest[if is_folders { 3 } else { next.len_utf8() }..];
    }
    ends.contains(&branch.len())
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_stops_at_a_slash() {
        for pattern in ["kanbridge/*", "*/*", "**/*", "kanbridge/**/*", "kan?ridge/a*", "kanbridge/abc"] {
            assert!(fits(pattern, "kanbridge/abc"), "{pattern}");
        }
        for pattern in ["*", "main", "kanbridge", "kanbridge?abc", "kanbridge/*/*", "release/**/*", ""] {
            assert!(!fits(pattern, "kanbridge/abc"), "{pattern}");
        }
    }
}
