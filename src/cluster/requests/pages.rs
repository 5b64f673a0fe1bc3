//! Paged lists whose pages are sized by bytes, so that memory stays flat whatever the objects' size.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::client::{Cluster, garbled};
use super::request::Request;
use crate::model::server::listing::PageCounts;
use crate::model::{ApiError, ErrorKind};

const FIRST_ITEMS: usize = 20;
/// The server counts the rest of the list for every page, so small pages make a long list slow.
const MOST_ITEMS: usize = 1000;
const AIM_BYTES: usize = 1 << 20;
/// A page that turns out longer is abandoned, and asked for again with fewer items.
const MOST_BYTES: usize = 12 << 20;
const MOST_EXPIRIES: u32 = 5;

/// Whether a list showed every object that the API server counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Complete,
    Filtered,
}

impl Coverage {
    pub fn require_complete(self) -> Result<(), ApiError> {
        match self {
            Self::Complete => Ok(()),
            Self::Filtered => {
                Err(ApiError::new(ErrorKind::Filtered, "a LIST shows fewer objects than the API server holds"))
            }
        }
    }
}

pub struct Page {
    pub items: Vec<Box<RawValue>>,
    /// Where the list goes on, unless this page is the last.
    pub next: Option<String>,
    pub remaining: Option<u64>,
    pub resource_version: String,
    limit: usize,
}

impl Page {
    fn counts(&self) -> PageCounts {
        let (limit, items) = (self.limit as u64, self.items.len() as u64);
        PageCounts { limit, items, is_last: self.next.is_none(), remaining: self.remaining }
    }

    pub fn parsed<'a, T>(
        &'a self,
        parse: impl Fn(&'a [u8]) -> serde_json::Result<T>,
    ) -> impl Iterator<Item = Result<T, ApiError>> {
        self.items.iter().map(move |item| parse(item.get().as_bytes()).map_err(garbled))
    }
}

/// A place in a list. It holds for every version of the resource, as a continue token names no version.
#[derive(Clone)]
pub struct Pager {
    cluster: Cluster,
    token: Option<String>,
    limit: usize,
    most_items: usize,
    is_done: bool,
    /// How many objects are left from this place on, if the page before it told.
    remaining: Option<u64>,
}

impl Pager {
    pub fn new(cluster: &Cluster, token: Option<String>) -> Self {
        let cluster = cluster.clone();
        Self { cluster, token, limit: FIRST_ITEMS, most_items: MOST_ITEMS, is_done: false, remaining: None }
    }

    pub fn with_pages_of_at_most(self, most_items: usize) -> Self {
        Self { most_items, ..self }
    }

    /// A list of one item a page.
    pub fn one_by_one(cluster: &Cluster) -> Self {
        Self { limit: 1, most_items: 1, ..Self::new(cluster, None) }
    }

    /// The first `limit` items of a list, in one request.
    pub async fn first(cluster: &Cluster, list: Request, limit: usize) -> Result<Page, ApiError> {
        Self::new(cluster, None).fetch(list, limit).await
    }

    /// A whole list, for one that is known to be small.
    pub async fn all<T: DeserializeOwned>(cluster: &Cluster, list: &Request) -> Result<Vec<T>, ApiError> {
        let (mut all, mut pager) = (Vec::new(), Self::new(cluster, None));
        while let Some(page) = pager.next(list).await? {
            all.extend(page.parsed(serde_json::from_slice).collect::<Result<Vec<T>, _>>()?);
        }
        Ok(all)
    }

    pub async fn next(&mut self, list: &Request) -> Result<Option<Page>, ApiError> {
        if self.is_done {
            return Ok(None);
        }
        let page = self.peek(list).await?;
        self.advance(&page);
        Ok(Some(page))
    }

    /// Fetches the page at this place without moving on.
    pub async fn peek(&mut self, list: &Request) -> Result<Page, ApiError> {
        let mut expiries = 0;
        loop {
            match self.fetch(list.clone(), self.limit).await {
                // The offered token goes on in a newer snapshot. Whatever that misses was written after we began.
                Err(ApiError { kind: ErrorKind::Expired(offered), .. }) if expiries < MOST_EXPIRIES => {
                    expiries += 1;
                    (self.token, self.remaining) = (offered, None);
                }
                Err(error) if error.kind == ErrorKind::Oversized && self.shrink() => {}
                other => return other,
            }
        }
    }

    /// The same, for a list with no selector. Also tells whether something on the way has hidden objects from the page.
    pub async fn peek_counted(&mut self, list: &Request) -> Result<(Page, Coverage), ApiError> {
        let mut expiries = 0;
        loop {
            let page = self.peek(list).await?;
            match self.hides_objects(list, &page).await {
                Ok(true) => return Ok((page, Coverage::Filtered)),
                Ok(false) => return Ok((page, Coverage::Complete)),
                Err(ApiError { kind: ErrorKind::Expired(_), .. }) if expiries < MOST_EXPIRIES => expiries += 1,
                Err(error) => return Err(error),
            }
        }
    }

    /// The page at this place through another version, in the same snapshot as `page` if the server still has that.
    pub async fn peek_beside(&self, page: &Page, list: &Request) -> Result<Page, ApiError> {
        match self.fetch(self.in_snapshot_of(page, list), self.limit).await {
            Err(ApiError { kind: ErrorKind::Expired(_) | ErrorKind::Oversized, .. }) => self.clone().peek(list).await,
            other => other,
        }
    }

    /// A continue token names its snapshot by itself.
    fn in_snapshot_of(&self, page: &Page, list: &Request) -> Request {
        match self.token {
            Some(_) => list.clone(),
            None => {
                list.clone().query("resourceVersion", &page.resource_version).query("resourceVersionMatch", "Exact")
            }
        }
    }

    async fn hides_objects(&self, list: &Request, page: &Page) -> Result<bool, ApiError> {
        if page.next.is_some() || self.remaining.is_some() {
            return Ok(page.counts().hides_objects(self.remaining));
        }
        // A last page carries no count, so a page of one item is asked for. It is of the same snapshot, or a create in
        // between would look like a hidden object.
        let total = self.fetch(self.in_snapshot_of(page, list), 1).await?.counts().total();
        Ok(total.is_none() || page.counts().hides_objects(total))
    }

    async fn fetch(&self, list: Request, limit: usize) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct ListReply {
            #[serde(default, rename = "apiVersion")]
            api_version: String,
            metadata: ListMeta,
            /// `None` if the key is missing. Null is an empty list.
            #[serde(default, deserialize_with = "present")]
            items: Option<Vec<Box<RawValue>>>,
        }
        fn present<'de, D: Deserializer<'de>>(items: D) -> Result<Option<Vec<Box<RawValue>>>, D::Error> {
            Ok(Some(Option::deserialize(items)?.unwrap_or_default()))
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ListMeta {
            #[serde(rename = "continue")]
            next: Option<String>,
            remaining_item_count: Option<u64>,
            #[serde(default)]
            resource_version: String,
        }
        let mut request = list.query("limit", limit.to_string());
        if let Some(token) = &self.token {
            request = request.query("continue", token);
        }
        if limit > 1 {
            request.most_bytes = MOST_BYTES;
        }
        let ListReply { api_version, metadata, items } = self.cluster.send(&request).await?.json()?;
        // Kubernetes 1.30 leaves the key out of an empty list of admission policies. Any other such reply is no list.
        if items.is_none() && !api_version.starts_with("admissionregistration.k8s.io/") {
            return Err(ApiError::new(
                ErrorKind::Garbled,
                "the reply is not the JSON that was expected: a list lacks its items",
            ));
        }
        Ok(Page {
            items: items.unwrap_or_default(),
            next: metadata.next.filter(|token| !token.is_empty()),
            remaining: metadata.remaining_item_count,
            resource_version: metadata.resource_version,
            limit,
        })
    }

    pub fn advance(&mut self, page: &Page) {
        let bytes: usize = page.items.iter().map(|item| item.get().len()).sum();
        if let Some(limit) = (AIM_BYTES * page.items.len()).checked_div(bytes) {
            self.limit = limit.max(2).min(self.most_items);
        }
        (self.is_done, self.remaining) = (page.next.is_none(), page.remaining);
        self.token.clone_from(&page.next);
    }

    /// Asks for fewer items next time, unless it is down to one.
    pub fn shrink(&mut self) -> bool {
        let was = self.limit;
        self.limit = (was / 4).max(1);
        was > 1
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }
}
