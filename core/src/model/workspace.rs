//! Which folder a card's agents work in.

use serde::{Deserialize, Serialize};

use super::card::fold_name;
use super::reasons::Hold;

/// Names one of a card's workspaces. It is part of the state format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceId {
    /// Sets the folder and the branch apart from earlier ones: those of another card that had the same id, those that
    /// have been merged, and those that `retry --fresh` has left behind.
    #[serde(rename = "workspace_suffix", skip_serializing_if = "Option::is_none")]
    pub suffix: Option<String>,
    /// The label of one of the board's `repositories`. Without one, it is the board's own workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
}

/// The repositories among which a card's labels choose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RepositoryLabels {
    /// As spelled in the config.
    pub labels: Vec<String>,
    /// Whether the board has a repository for the cards with none of them.
    pub has_default: bool,
}

impl RepositoryLabels {
    pub fn choose(&self, card_labels: &[String]) -> Result<Option<String>, Hold> {
        let is_on_card = |label: &&String| card_labels.iter().any(|own| fold_name(own) == fold_name(label));
        let mut found: Vec<String> = self.labels.iter().filter(is_on_card).cloned().collect();
        match found.len() {
            0 if self.labels.is_empty() || self.has_default => Ok(None),
            0 => Err(Hold::NoRepository(self.labels.clone())),
            1 => Ok(found.pop()),
            _ => Err(Hold::SeveralRepositories(found)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_one_label_chooses_in_any_spelling() {
        let names = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_string()));
        let mut board = RepositoryLabels { labels: names(&["api", "Web App"]), has_default: false };
        assert_eq!(board.choose(&names(&["bug", "web-app"])), Ok(Some("Web App".into())));
        assert_eq!(board.choose(&names(&["API", "webapp"])), Err(Hold::SeveralRepositories(board.labels.clone())));
        assert_eq!(board.choose(&names(&["bug"])), Err(Hold::NoRepository(board.labels.clone())));
        board.has_default = true;
        assert_eq!(board.choose(&names(&["bug"])), Ok(None));
    }
}
