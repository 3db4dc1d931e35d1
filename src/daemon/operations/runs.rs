//! One run in full: its prompt, its log as it grows, its output, and what changed since the agent's run before.

use std::io::SeekFrom;
use std::path::Path;
use std::time::{Duration, Instant};

use kanbridge_connectors::tasks;
use kanbridge_core::engine::{BlobId, Part};
use kanbridge_core::model::attempt::Job;
use kanbridge_core::model::ids::CardKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::{Algorithm, ChangeTag};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::markup::{self, Piece};
use super::{Error, Operations};
use crate::daemon::run_log::RunLogs;

/// In bytes. A page gets only this much of an output rendered and compared.
const LONGEST_SHOWN: usize = 512 << 10;
const LOG_PIECE: u64 = 256 << 10;
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Serialize, JsonSchema)]
pub struct RunDetail {
    pub system_prompt: Option<String>,
    pub prompt: Option<String>,
    pub output: Option<String>,
    /// The output's Markdown as elements that are safe to show.
    pub rendered: Vec<Piece>,
    /// Against the same agent's answer before this one. Empty if there was none.
    pub changes: Vec<DiffLine>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "change", content = "text", rename_all = "snake_case")]
pub enum DiffLine {
    Same(String),
    Removed(String),
    Added(String),
}

#[derive(Deserialize, JsonSchema)]
pub struct LogPosition {
    /// The `next` of the piece before. Without it, the log's end is given.
    from: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct LogPiece {
    pub text: String,
    pub next: u64,
}

impl Operations {
    /// A run's output, and that of the same agent's answer before it.
    async fn run(&self, card: String, key: &str) -> Result<(CardKey, BlobId, Option<BlobId>), Error> {
        let (card, _, past, present) = self.card(card).await?;
        let runs = past.iter().chain([&present]).flat_map(|transition| {
            transition.runs().iter().enumerate().map(|(index, run)| (transition.blob(index, Part::Output), run))
        });
        let mut runs = runs.collect::<Vec<_>>().into_iter().rev();
        let found = runs.find(|(_, run)| run.key().as_str() == key);
        let (id, run) = found.ok_or_else(|| Error::NotFound(format!("the card has no run `{key}`")))?;
        let before = runs.find(|(_, earlier)| earlier.agent() == run.agent() && earlier.has_answered());
        Ok((card, id, before.map(|(id, _)| id)))
    }

    pub async fn run_detail(&self, card: String, key: String) -> Result<RunDetail, Error> {
        let (card, id, before) = self.run(card, &key).await?;
        let request = self.store.blob(&card, BlobId { part: Part::Request, ..id }).await?;
        let job = request.and_then(|bytes| serde_json::from_slice::<Job>(&bytes).ok());
        let (output, before) = (self.text(&card, Some(id)).await?, self.text(&card, before).await?);
        let (system_prompt, prompt) = job.map(|job| (job.system_prompt, job.prompt)).unzip();
        let shown =
            |text: &Option<String>| text.as_ref().map(|it| it[..it.floor_char_boundary(LONGEST_SHOWN)].to_owned());
        let (new, old) = (shown(&output), shown(&before));
        let work = move || {
            let changes = old.zip(new.as_ref()).map(|(old, new)| changes(&old, new));
            (markup::pieces(&new.unwrap_or_default()), changes.unwrap_or_default())
        };
        let (rendered, changes) = tasks::spawn_blocking(work).await.unwrap_or_default();
        Ok(RunDetail { system_prompt, prompt, output, rendered, changes })
    }

    pub(super) async fn text(&self, card: &CardKey, id: Option<BlobId>) -> Result<Option<String>, Error> {
        let Some(id) = id else { return Ok(None) };
        Ok(self.store.blob(card, id).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub async fn run_log(
        &self,
        card: String,
        key: String,
        LogPosition { from }: LogPosition,
    ) -> Result<LogPiece, Error> {
        let (card, id, _) = self.run(card, &key).await?;
        let file = RunLogs::new(&self.state_dir).path(&card, id.transition, id.run);
        Ok(read_piece(&file, from).await.unwrap_or(LogPiece { text: String::new(), next: from.unwrap_or_default() }))
    }
}

/// Without `from`, it is the log's last piece.
pub(super) async fn read_piece(log: &Path, from: Option<u64>) -> std::io::Result<LogPiece> {
    let mut file = tokio::fs::File::open(log).await?;
    let from = from.unwrap_or(file.metadata().await?.len().saturating_sub(LOG_PIECE));
    file.seek(SeekFrom::Start(from)).await?;
    let mut bytes = Vec::with_capacity(LOG_PIECE as usize);
    file.take(LOG_PIECE).read_to_end(&mut bytes).await?;
    // A character that is cut in two waits for the next piece.
    let whole = bytes.len() - bytes.utf8_chunks().last().map_or(0, |last| last.invalid().len());
    Ok(LogPiece { text: String::from_utf8_lossy(&bytes[..whole]).into(), next: from + whole as u64 })
}

fn changes(old: &str, new: &str) -> Vec<DiffLine> {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let steps =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + DIFF_TIMEOUT));
    let lines = steps.iter().flat_map(|step| step.iter_changes(&old, &new)).map(|line| match line.tag() {
        ChangeTag::Equal => DiffLine::Same(line.value().to_owned()),
        ChangeTag::Delete => DiffLine::Removed(line.value().to_owned()),
        ChangeTag::Insert => DiffLine::Added(line.value().to_owned()),
    });
    lines.collect()
}
