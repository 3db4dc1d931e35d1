//! Reviews, their threads, and the conversation.
//!
//! Gitea has no ids for threads. It shows a review's comments on one line as a thread, and its API can only reply
//! with a new review on that line.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::TEXT_UNITS;
use super::wire::{LineComment, Pull, Review, ReviewState};
use crate::cache::Cache;
use crate::forge::{Author, Remark, RemarkPlace, ReviewVerdict, Thread, ThreadId, text};
use crate::gitea::client::Client;
use crate::gitea::wire::{Comment, User};
use crate::gitea::writers::{CachedWriters, Writers};
use crate::http::{Method, Request};
use crate::{Error, Result, Token};

/// Times are in whole seconds, so a change this soon after another may leave `updated_at` as it was.
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(2);

/// Reads remarks. Resolving a thread or editing a comment leaves every `updated_at` above it alone, so what people
/// have written is read afresh each time.
#[derive(Default)]
pub(super) struct Remarks {
    writers: CachedWriters,
    /// The `updated_at` at which a pull request had no remark.
    empty_at: Cache<u64, Timestamp>,
    /// The comments of reviews that hold only replies of ours, by the review's id.
    our_replies: Cache<u64, Vec<LineComment>>,
}

impl Remarks {
    /// `now` is the server's time when it gave `pull`.
    pub async fn read(&self, client: &Client, pull: &Pull, now: Timestamp) -> Result<Vec<Remark>> {
        if pull.comments == 0 && self.empty_at.holds(&pull.number, &pull.updated_at) {
            return Ok(Vec::new());
        }
        let number = pull.number.to_string();
        let mut reviews = reviews(client, &number).await?;
        reviews.retain(|review| !matches!(review.state, ReviewState::Pending | ReviewState::Other));
        let comments: Vec<Comment> = match pull.comments {
            0 => Vec::new(),
            _ => client.json(client.get(&["issues", &number, "comments"])).await?,
        };
        if reviews.is_empty() && comments.is_empty() {
            if now.duration_since(pull.updated_at) > SAME_MOMENT {
                self.empty_at.insert(pull.number, pull.updated_at);
            }
            return Ok(Vec::new());
        }

        let writers = self.writers.get(client).await?;
        let mut remarks = Vec::new();
        let mut threads = Threads::default();
        reviews.sort_by_key(|review| review.id);
        for review in &reviews {
            if let Some(verdict) = verdict(review) {
                let sent = Sent { by: &review.user, at: review.updated_at, body: &review.body };
                remarks.push(sent.remark(format!("review-{}", review.id), RemarkPlace::Review(verdict), &writers));
            }
            for comment in self.line_comments(client, &number, review).await? {
                let place = RemarkPlace::Thread(threads.of(review.id, &comment));
                // A comment is sent with its review, however long before that it was typed.
                let sent =
                    Sent { by: &comment.user, at: comment.updated_at.max(review.updated_at), body: &comment.body };
                remarks.push(sent.remark(format!("comment-{}", comment.id), place, &writers));
            }
        }
        for comment in &comments {
            let sent = Sent { by: &comment.user, at: comment.updated_at.max(comment.created_at), body: &comment.body };
            remarks.push(sent.remark(format!("comment-{}", comment.id), RemarkPlace::Conversation, &writers));
        }
        remarks.sort_by_key(|remark| remark.at);
        Ok(remarks)
    }

    /// Oldest first.
    async fn line_comments(&self, client: &Client, number: &str, review: &Review) -> Result<Vec<LineComment>> {
        let known = self.our_replies.get(&review.id).unwrap_or_default();
        if known.len() == review.comments_count {
            return Ok(known);
        }
        let request = client.get(&["pulls", number, "reviews", &review.id.to_string(), "comments"]);
        let mut comments: Vec<LineComment> = client.json(request).await?;
        comments.sort_by_key(|comment| comment.id);
        if comments.iter().all(is_our_reply) {
            self.our_replies.insert(review.id, comments.clone());
        }
        Ok(comments)
    }
}

async fn reviews(client: &Client, number: &str) -> Result<Vec<Review>> {
    client.all(client.get(&["pulls", number, "reviews"])).await
}

/// `None` for a review that only carries line comments.
fn verdict(review: &Review) -> Option<ReviewVerdict> {
    match review.state {
        ReviewState::Approved | ReviewState::RequestChanges if review.dismissed => Some(ReviewVerdict::Dismissed),
        ReviewState::Approved => Some(ReviewVerdict::Approved),
        ReviewState::RequestChanges => Some(ReviewVerdict::ChangesRequested),
        _ if review.body.trim().is_empty() => None,
        _ => Some(ReviewVerdict::Commented),
    }
}

fn is_our_reply(comment: &LineComment) -> bool {
    text::split_token(&comment.body).0.is_some()
}

struct Sent<'a> {
    by: &'a User,
    at: Timestamp,
    body: &'a str,
}

impl Sent<'_> {
    fn remark(&self, id: String, place: RemarkPlace, writers: &Writers) -> Remark {
        let (token, text) = text::split_token(self.body);
        let author =
            Author { name: self.by.login.clone(), can_write: writers.include(self.by), bot: self.by.is_actions() };
        Remark { id: id.into(), author, at: self.at, text, place, token }
    }
}

/// A line of the change. One of the two numbers is 0.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    path: String,
    new: u32,
    old: u32,
}

impl Line {
    fn thread_id(&self, review: u64) -> ThreadId {
        format!("{review}:{}:{}:{}", self.new, self.old, self.path).into()
    }

    fn of_thread(id: &ThreadId) -> Option<Self> {
        let mut parts = id.as_str().splitn(4, ':').skip(1);
        Some(Self {
            new: parts.next()?.parse().ok()?,
            old: parts.next()?.parse().ok()?,
            path: parts.next()?.to_owned(),
        })
    }

    fn number(&self) -> u32 {
        self.new.max(self.old)
    }
}

/// Sorts line comments into threads. They must be given review by review, oldest first.
#[derive(Default)]
struct Threads {
    /// The latest thread on each line, with the last review that has a comment in it.
    latest: HashMap<Line, (u64, Thread)>,
}

impl Threads {
    fn of(&mut self, review: u64, comment: &LineComment) -> Thread {
        let line = Line { path: comment.path.clone(), new: comment.position, old: comment.original_position };
        if let Some((last_review, thread)) = self.latest.get_mut(&line)
            && (*last_review == review || is_our_reply(comment))
        {
            // Our reply has a box of its own on the page, which stays open when the first one is resolved. What a
            // person writes there is new.
            if *last_review != review {
                let replied_to = thread.clone();
                *last_review = review;
                thread.resolved = comment.resolver.is_some();
                return replied_to;
            }
            return thread.clone();
        }
        let thread = Thread {
            id: line.thread_id(review),
            path: line.path.clone(),
            line: Some(line.number()).filter(|number| *number > 0),
            resolved: comment.resolver.is_some(),
        };
        self.latest.insert(line, (review, thread.clone()));
        thread
    }
}

pub(super) async fn reply(
    client: &Client,
    number: u64,
    thread: Option<&ThreadId>,
    text: &str,
    token: &Token,
) -> Result<()> {
    let number = number.to_string();
    let Some(thread) = thread else { return comment(client, &number, text, token).await };
    let line = Line::of_thread(thread).ok_or_else(|| Error::permanent(format!("{thread} is no thread on Gitea")))?;
    // A new review would send the draft that a person has begun with our account.
    if reviews(client, &number).await?.iter().any(|review| review.state == ReviewState::Pending) {
        let text = format!("On `{}`, line {}:\n\n{text}", line.path.replace('`', "'"), line.number());
        return comment(client, &number, &text, token).await;
    }
    let body = text::with_token(text, token, TEXT_UNITS);
    let comment = json!({ "path": line.path, "new_position": line.new, "old_position": line.old, "body": body });
    let request = Request::write(Method::POST, client.url(&["pulls", &number, "reviews"]));
    client.http.send(request.json(&json!({ "event": "COMMENT", "comments": [comment] }))).await.map(drop)
}

async fn comment(client: &Client, number: &str, text: &str, token: &Token) -> Result<()> {
    let request = Request::write(Method::POST, client.url(&["issues", number, "comments"]));
    client.http.send(request.json(&json!({ "body": text::with_token(text, token, TEXT_UNITS) }))).await.map(drop)
}
