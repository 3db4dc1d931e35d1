//! The few REST routes that GraphQL has no match for, and the storage that they redirect to.

use serde_json::{Value, json};

use super::api::message;
use super::state::{BRIDGE, ORGANISATION, State};
use crate::kit::{Reply, Request};

impl State {
    pub(super) fn rest(&self, method: &str, route: &[&str], request: &Request) -> Reply {
        let ["repos", ORGANISATION, name, route @ ..] = route else { return message(404, "Not Found") };
        if self.shut_out || self.find("Repository", "name", *name).is_none() {
            return message(404, "Not Found");
        }
        match (method, route) {
            ("GET", ["collaborators", login, "permission"]) => self.permission(login),
            ("GET", ["actions", "jobs", job, "logs"]) => match job.parse().ok().and_then(|job| self.logs.get(&job)) {
                Some(Some(_)) => Reply::empty(302).header("location", format!("{}/storage/{job}?sig=x", self.url)),
                Some(None) => message(410, "Gone"),
                None => message(404, "Not Found"),
            },
            ("GET", ["rules", "branches", branch]) => {
                let branch = branch.replace("%2F", "/");
                let applies =
                    |pattern: &str| pattern.ends_with('*') && branch.starts_with(pattern.trim_end_matches('*'));
                let rules = self.rules.iter().filter(|(pattern, _)| *pattern == branch || applies(pattern));
                Reply::json(200, &rules.map(|(_, kind)| json!({ "type": kind, "ruleset_id": 1 })).collect::<Value>())
            }
            ("GET", ["rulesets", "1"]) => {
                let bypass = if self.role(BRIDGE) == "admin" { "always" } else { "never" };
                Reply::json(200, &json!({ "id": 1, "name": "Branches", "current_user_can_bypass": bypass }))
            }
            ("POST", ["pulls"]) if self.narrow_token => {
                message(403, "Resource not accessible by personal access token")
            }
            ("POST", ["pulls"]) => {
                assert_eq!(request.json(), Some(json!({})), "opening a pull request by REST is not modelled");
                message(422, "Invalid request.\n\n\"base\", \"head\" weren't supplied.")
            }
            _ => panic!("this route is not modelled"),
        }
    }

    fn permission(&self, login: &str) -> Reply {
        if matches!(self.role(BRIDGE), "read" | "triage") {
            return message(403, "Must have push access to view collaborator permission.");
        }
        if self.find("User", "login", login).is_none() {
            return message(404, &format!("{login} is not a user"));
        }
        let role = self.role(login);
        let permission = match role {
            "maintain" => "write",
            "triage" => "read",
            other => other,
        };
        Reply::json(200, &json!({ "permission": permission, "role_name": role, "user": { "login": login } }))
    }

    pub(super) fn redirect_to_upload(&self, request: &Request) -> Reply {
        match self.uploads.keys().position(|path| *path == request.path) {
            Some(number) => Reply::empty(302).header("location", format!("{}/storage/upload-{number}?sig=x", self.url)),
            None => Reply::text(404, "Not Found"),
        }
    }

    /// Like Azure's, it ignores a range that counts from the end.
    pub(super) fn storage(&self, request: &Request, name: &str) -> Reply {
        assert!(request.header("authorization").is_none(), "the token was sent to file storage");
        if let Some(number) = name.strip_prefix("upload-") {
            let upload = self.uploads.values().nth(number.parse().expect("a number")).expect("an upload");
            return Reply::bytes(200, "application/octet-stream", upload.clone());
        }
        let log = name.parse().ok().and_then(|job| self.logs.get(&job)?.as_ref());
        let Some(log) = log.filter(|_| request.param("sig").is_some()) else { return Reply::text(404, "BlobNotFound") };
        let range = request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let Some((Ok(start), end)) = range.map(|(start, end)| (start.parse::<usize>(), end)) else {
            return Reply::text(200, log);
        };
        if start >= log.len() {
            return Reply::text(416, "InvalidRange");
        }
        let end = end.parse().unwrap_or(usize::MAX).min(log.len() - 1);
        let reply = Reply::bytes(206, "text/plain", log.as_bytes()[start..=end].to_vec());
        reply.header("content-range", format!("bytes {start}-{end}/{}", log.len()))
    }
}
