//! GraphQL over the shared HTTP layer, with paging by Relay connections.
//!
//! A query that is paged gives its connection the alias `page`, takes the variable `$after`, and selects
//! `nodes` and `pageInfo { hasNextPage endCursor }`. The connection may be nested in objects that select nothing else.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use crate::http::{Answer, Method, Request, StatusCode, unreadable_answer};
use crate::{CardId, Error, Result};

/// Ends a listing that would never end by itself.
const MAX_PAGES: usize = 2000;

/// One operation. Whatever a person or an agent wrote travels in `variables`, never in `text`.
#[derive(Clone)]
pub struct Call<'a> {
    text: &'static str,
    variables: Value,
    card: Option<&'a CardId>,
    points: u32,
}

impl<'a> Call<'a> {
    pub fn new(text: &'static str, variables: Value) -> Self {
        Self { text, variables, card: None, points: 1 }
    }

    /// See [`Request::about`].
    pub fn about(self, card: &'a CardId) -> Self {
        Self { card: Some(card), ..self }
    }

    /// See [`Request::costing`]. It applies to each page.
    pub fn costing(self, points: u32) -> Self {
        Self { points, ..self }
    }

    fn request(&self, endpoint: Url) -> Request {
        let start = if self.text.starts_with("mutation") { Request::write } else { Request::read };
        let request = start(Method::POST, endpoint)
            .costing(self.points)
            .tolerate(StatusCode::BAD_REQUEST)
            .json(&json!({ "query": self.text, "variables": self.variables }));
        match self.card {
            Some(card) => request.about(card),
            None => request,
        }
    }
}

/// A connection of which only the first nodes are needed.
#[derive(Deserialize)]
pub struct Nodes<T> {
    pub nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub nodes: Vec<T>,
    pub page_info: PageInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageInfo {
    pub has_next_page: bool,
    pub end_cursor: Option<String>,
}

/// Every answer is read as a `Value` first, since a parser for each query's own type would slow the install.
#[derive(Deserialize)]
struct Data {
    data: Value,
}

/// The connection called `page`, at any depth.
fn find_page(data: &Value) -> Option<&Value> {
    data.get("page").or_else(|| data.as_object()?.values().find_map(find_page))
}

fn read<T: DeserializeOwned>(data: &Value) -> Result<T> {
    T::deserialize(data).map_err(|error| unreadable_answer(StatusCode::OK, &error))
}

/// A vendor's GraphQL API. Its [`Vendor::classify`](crate::http::Vendor::classify) must turn every entry of an
/// answer's `errors` into an error, except one that says that an entity was not found.
#[expect(async_fn_in_trait, reason = "it is only called on concrete types, whose futures are known to be Send")]
pub trait GraphQl {
    /// The vendor's name, for messages.
    const VENDOR: &'static str;

    fn endpoint(&self) -> Result<Url>;

    async fn send(&self, request: Request) -> Result<Answer>;

    /// The vendor's message, if the answer says that an entity does not exist or is not visible.
    fn not_found_message(answer: &Answer) -> Result<Option<String>>;

    /// `None` only if the vendor says that the entity was not found.
    async fn look_up<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Option<T>> {
        let answer = self.send(call.request(self.endpoint()?)).await?;
        if Self::not_found_message(&answer)?.is_some() {
            return Ok(None);
        }
        read(&answer.json::<Data>()?.data).map(Some)
    }

    /// Runs a query or a mutation, and returns its data.
    async fn query<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        read(&self.data(call).await?)
    }

    async fn data(&self, call: Call<'_>) -> Result<Value> {
        let answer = self.send(call.request(self.endpoint()?)).await?;
        if let Some(message) = Self::not_found_message(&answer)? {
            return Err(Error::permanent(format!("{} answered: {message}", Self::VENDOR)));
        }
        Ok(answer.json::<Data>()?.data)
    }

    async fn page<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Page<T>> {
        let lacks_page = || Error::passing(format!("{}'s answer lacks the list that was asked for", Self::VENDOR));
        read(find_page(&self.data(call).await?).ok_or_else(lacks_page)?)
    }

    /// The nodes of every page.
    async fn all<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Vec<T>> {
        let first = self.page(call.clone()).await?;
        self.complete(first, call).await
    }

    /// The nodes of a first page that came with another query, and of the pages that follow it.
    async fn complete<T: DeserializeOwned>(&self, first: Page<T>, call: Call<'_>) -> Result<Vec<T>> {
        self.complete_until(first, call, |_| false).await
    }

    /// Like [`GraphQl::complete`], but stops after a page for which `is_enough` is true.
    async fn complete_until<T: DeserializeOwned>(
        &self,
        mut page: Page<T>,
        mut call: Call<'_>,
        is_enough: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let vendor = Self::VENDOR;
        let mut nodes = Vec::new();
        for _ in 0..MAX_PAGES {
            let is_last = !page.page_info.has_next_page || is_enough(&page.nodes);
            nodes.append(&mut page.nodes);
            if is_last {
                return Ok(nodes);
            }
            match page.page_info.end_cursor {
                Some(after) if call.variables["after"] != after => call.variables["after"] = after.into(),
                _ => return Err(Error::passing(format!("{vendor} announced another page but gave no cursor for it"))),
            }
            page = self.page(call.clone()).await?;
        }
        Err(Error::permanent(format!("a list from {vendor} has more than {MAX_PAGES} pages")))
    }
}
