//! `verify` can leave caches and logs that git does not ignore. They are no part of the agent's change.

use std::collections::BTreeSet;
use std::fs;

use super::Workspace;
use crate::private::save;

/// While `verify` runs, this file lists the new files that were there before it.
const BEFORE_VERIFY: &str = "before-verify";

async fn new_files(workspace: &Workspace<'_>) -> Option<String> {
    workspace.git().run(&workspace.folder, &[&"ls-files", &"--others", &"--exclude-standard", &"-z"]).await.ok()
}

/// Call it just before `verify`.
pub async fn note_present_files(workspace: &Workspace<'_>) {
    // A restart may have cut off the last `verify`.
    remove(workspace).await;
    if let Some(files) = new_files(workspace).await
        && let Err(error) = save(&workspace.metadata_dir.join(BEFORE_VERIFY), files.as_bytes())
    {
        tracing::warn!("what `verify` leaves in {} will be published: {error}", workspace.folder.display());
    }
}

/// Removes the files that have appeared since [`note_present_files`]. Call it before any agent works again.
pub async fn remove(workspace: &Workspace<'_>) {
    let list = workspace.metadata_dir.join(BEFORE_VERIFY);
    let Ok(before) = fs::read_to_string(&list) else { return };
    let before: BTreeSet<&str> = before.split_terminator('\0').collect();
    let now = new_files(workspace).await.unwrap_or_default();
    // A file that cannot be removed shows in the pull request.
    for file in now.split_terminator('\0').filter(|file| !before.contains(file)) {
        let _ = fs::remove_file(workspace.folder.join(file));
    }
    let _ = fs::remove_file(list);
}
