//! An agent that may commit writes its own messages, which a forge would act on.

use std::collections::BTreeMap;

use kanbridge_connectors::forge::text;
use kanbridge_connectors::git::Outcome;

use super::git::Arguments;
use super::worktree::Worktree;

/// Rewrites the agent's own unpushed commits whose messages would mention someone or close an issue.
pub async fn defuse(worktree: &Worktree<'_>, base: &str) -> Outcome<()> {
    let pushed = worktree.last_pushed().unwrap_or(base.to_owned());
    let arguments: Arguments<'_> = &[
        &"log",
        &"-z",
        &"--no-show-signature",
        &"--reverse",
        &"--topo-order",
        &"--format=%H %T %P%n%B",
        &"HEAD",
        &"--not",
        &"--remotes",
        &base,
        &pushed,
        &"--",
    ];
    let mut rewritten: BTreeMap<String, String> = BTreeMap::new();
    for entry in worktree.run(arguments).await?.split_terminator('\0') {
        let (ids, message) = entry.split_once('\n').unwrap_or((entry, ""));
        let [commit, tree, parents @ ..] = &ids.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let safe = text::plain(message);
        if safe == message && !parents.iter().any(|parent| rewritten.contains_key(*parent)) {
            continue;
        }
        let parents: Vec<String> =
            parents.iter().map(|id| format!("-p{}", rewritten.get(*id).map_or(*id, String::as_str))).collect();
        let mut arguments: Vec<&(dyn AsRef<std::ffi::OsStr> + Sync)> = vec![&"commit-tree", tree, &"-m", &safe];
        for parent in &parents {
            arguments.push(parent);
        }
        let new = worktree.run(&arguments).await?;
        rewritten.insert((*commit).to_owned(), new);
    }
    match rewritten.get(&worktree.head().await?) {
        Some(head) => worktree.run(&[&"update-ref", &"HEAD", head]).await.map(drop),
        None => Ok(()),
    }
}
