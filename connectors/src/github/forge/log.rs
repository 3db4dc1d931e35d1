//! The end of the log of a job in GitHub Actions.

use jiff::Timestamp;
use url::Url;

use super::GitHub;
use crate::http::{Answer, Request, StatusCode};
use crate::{Error, Result};

/// The most that is taken from a storage that cannot send a part of a file.
const WHOLE_LOG_LIMIT: u64 = 64 << 20;
/// Fetched beyond what was asked for, to make up for what [`tidy`] takes out.
const MARGIN: u64 = 256 << 10;
/// What follows this line is the runner's own work, which would hide the failure.
const CLEANUP: &str = "Post job cleanup.";

impl GitHub {
    pub(super) async fn end_of_log(&self, job: u64, limit: usize) -> Result<Option<String>> {
        let url = self.client.repository_url(&self.full_name(), ["actions", "jobs", &job.to_string(), "logs"]);
        let answer = self.client.http.send(may_be_gone(Request::get(url)).tolerate(StatusCode::FOUND)).await?;
        if is_gone(&answer) {
            return Ok(None);
        }
        let link = answer.header::<Url>("location").ok_or_else(|| Error::passing("GitHub gave no link to the log"))?;

        // The storage takes no range that counts from the end, so a first request asks for the size.
        let mut part = self.fetch_range(&link, "0-0").await?;
        if part.status == StatusCode::PARTIAL_CONTENT {
            let range = part.header::<String>("content-range").unwrap_or_default();
            let size: u64 = range.rsplit('/').next().and_then(|size| size.parse().ok()).unwrap_or_default();
            let start = size.saturating_sub((limit as u64).saturating_mul(2).saturating_add(MARGIN));
            part = self.fetch_range(&link, &format!("{start}-")).await?;
        }
        if is_gone(&part) {
            return Ok(None);
        }
        let is_empty = part.status == StatusCode::RANGE_NOT_SATISFIABLE;
        let log = if is_empty { String::new() } else { tidy(&String::from_utf8_lossy(&part.body)) };
        Ok(Some(log[log.ceil_char_boundary(log.len().saturating_sub(limit))..].to_owned()))
    }

    async fn fetch_range(&self, link: &Url, range: &str) -> Result<Answer> {
        let request = Request::download(link.clone(), WHOLE_LOG_LIMIT).anonymous();
        let request = request.header("range", format!("bytes={range}")).tolerate(StatusCode::RANGE_NOT_SATISFIABLE);
        self.client.http.send(may_be_gone(request)).await
    }
}

fn may_be_gone(request: Request) -> Request {
    request.tolerate(StatusCode::NOT_FOUND).tolerate(StatusCode::GONE)
}

fn is_gone(answer: &Answer) -> bool {
    matches!(answer.status, StatusCode::NOT_FOUND | StatusCode::GONE)
}

/// The job's own output, without the time that starts each line.
fn tidy(log: &str) -> String {
    let lines = log.trim_start_matches('\u{feff}').split_inclusive('\n').map(|line| match line.split_once(' ') {
        Some((time, text)) if time.parse::<Timestamp>().is_ok() => text,
        _ => line,
    });
    let lines: Vec<_> = lines.collect();
    // A step of the cleanup can be the one that failed.
    let last_error = lines.iter().rposition(|line| line.starts_with("##[error]")).unwrap_or_default();
    let cleanup = (last_error..lines.len()).find(|at| lines[*at].trim_end() == CLEANUP);
    lines[..cleanup.unwrap_or(lines.len())].concat()
}
