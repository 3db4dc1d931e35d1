//! Reads a pull request's comments, reviews and threads into one list.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::read::Discussion;
use super::{GitHub, queries};
use crate::Result;
use crate::forge::{Author, Remark, RemarkPlace, ReviewVerdict, Thread, text};
use crate::github::account::Actor;
use crate::graphql::{Call, GraphQl, Page};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Words {
    id: String,
    body: String,
    created_at: Timestamp,
    published_at: Option<Timestamp>,
    last_edited_at: Option<Timestamp>,
    viewer_did_author: bool,
    author: Option<Actor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    #[serde(flatten)]
    words: Words,
    state: String,
    submitted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    id: String,
    path: String,
    /// `None` once a push has changed the line.
    line: Option<u32>,
    original_line: Option<u32>,
    subject_type: String,
    is_resolved: bool,
    comments: Page<ThreadComment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadComment {
    #[serde(flatten)]
    words: Words,
    state: String,
    pull_request_review: Option<Id>,
}

#[derive(Deserialize)]
struct Id {
    id: String,
}

struct Sent {
    at: Timestamp,
    words: Words,
    place: RemarkPlace,
}

impl Sent {
    /// What is part of a review is written earlier than it is sent.
    fn new(words: Words, place: RemarkPlace, review_sent: Option<Timestamp>) -> Self {
        let at = words.published_at.max(review_sent).unwrap_or(words.created_at);
        Self { at, words, place }
    }

    fn last_changed(&self) -> Timestamp {
        self.words.last_edited_at.map_or(self.at, |edited| edited.max(self.at))
    }

    fn into_remark(self, can_write: bool) -> Remark {
        let at = self.last_changed();
        let Words { id, body, author, viewer_did_author, .. } = self.words;
        let (token, text) = if viewer_did_author { text::split_token(&body) } else { (None, body) };
        let name = author.as_ref().map_or_else(|| "ghost".to_owned(), Actor::name);
        let author = Author { name, can_write, bot: author.is_some_and(|actor| actor.is_bot()) };
        Remark { id: id.into(), author, at, text, place: self.place, token }
    }
}

impl Review {
    /// `None` for a draft.
    fn verdict(&self) -> Option<ReviewVerdict> {
        match self.state.as_str() {
            "PENDING" => None,
            "APPROVED" => Some(ReviewVerdict::Approved),
            "CHANGES_REQUESTED" => Some(ReviewVerdict::ChangesRequested),
            "DISMISSED" => Some(ReviewVerdict::Dismissed),
            _ => Some(ReviewVerdict::Commented),
        }
    }
}

impl ReviewThread {
    fn place(&self) -> RemarkPlace {
        let line = if self.subject_type == "FILE" { None } else { self.line.or(self.original_line) };
        let id = self.id.as_str().into();
        RemarkPlace::Thread(Thread { id, path: self.path.clone(), line, resolved: self.is_resolved })
    }
}

impl GitHub {
    pub(super) async fn fetch_remarks(&self, id: &str, has: &Discussion, before: &[Remark]) -> Result<Vec<Remark>> {
        // Reviews come first, so that none is seen without its threads. A later summary shows one that was missed.
        let reviews: Vec<Review> = self.list(queries::REVIEWS, id, has.reviews.total_count).await?;
        let threads: Vec<ReviewThread> =
            self.list(queries::THREADS, id, has.reviews.total_count + has.review_threads.total_count).await?;
        let comments: Vec<Words> = self.list(queries::COMMENTS, id, has.comments.total_count).await?;

        let submitted: HashMap<_, _> = reviews.iter().map(|it| (it.words.id.clone(), it.submitted_at)).collect();
        let mut in_threads = Vec::new();
        // GitHub wraps each reply in a review of its own, which says nothing.
        let mut wrappers = HashSet::new();
        for thread in threads {
            let place = thread.place();
            let call = Call::new(queries::THREAD, json!({ "id": thread.id }));
            for (position, comment) in self.client.complete(thread.comments, call).await?.into_iter().enumerate() {
                let review = comment.pull_request_review.map(|review| review.id);
                let review_sent = review.as_ref().and_then(|review| *submitted.get(review)?);
                if position > 0 {
                    wrappers.extend(review);
                }
                if comment.state != "PENDING" {
                    in_threads.push(Sent::new(comment.words, place.clone(), review_sent));
                }
            }
        }

        let mut sent = Vec::new();
        for review in reviews {
            let Some(verdict) = review.verdict() else { continue };
            let is_empty = verdict == ReviewVerdict::Commented && review.words.body.is_empty();
            if !(is_empty && wrappers.contains(&review.words.id)) {
                sent.push(Sent::new(review.words, RemarkPlace::Review(verdict), review.submitted_at));
            }
        }
        sent.append(&mut in_threads);
        sent.extend(comments.into_iter().map(|words| Sent::new(words, RemarkPlace::Conversation, None)));
        sent.sort_by_key(|remark| remark.at);
        self.with_permissions(sent, before).await
    }

    async fn list<T: DeserializeOwned>(&self, query: &'static str, id: &str, expected: usize) -> Result<Vec<T>> {
        if expected == 0 { Ok(Vec::new()) } else { self.client.all(Call::new(query, json!({ "id": id }))).await }
    }

    /// An author's permission is asked for anew whenever they have written or edited something.
    async fn with_permissions(&self, sent: Vec<Sent>, before: &[Remark]) -> Result<Vec<Remark>> {
        let before: HashMap<_, _> = before.iter().map(|remark| (remark.id.as_str(), remark)).collect();
        let unchanged =
            |remark: &Sent| before.get(remark.words.id.as_str()).filter(|it| it.at == remark.last_changed());
        let mut asked = HashMap::new();
        for remark in sent.iter().filter(|remark| unchanged(remark).is_none()) {
            if let Some(author) = &remark.words.author
                && !asked.contains_key(author)
            {
                asked.insert(author.clone(), self.client.can_write(&self.full_name(), author).await?);
            }
        }
        let with_permission = |remark: Sent| {
            let now = remark.words.author.as_ref().and_then(|author| asked.get(author)).copied();
            let can_write = now.unwrap_or_else(|| unchanged(&remark).is_some_and(|it| it.author.can_write));
            remark.into_remark(can_write)
        };
        Ok(sent.into_iter().map(with_permission).collect())
    }
}
