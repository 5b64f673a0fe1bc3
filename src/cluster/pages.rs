//! Paged lists whose pages are sized by bytes, so that memory stays flat whatever the objects' size.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::garbled;
use super::{Cluster, Request};
use crate::model::reply::{ApiError, Kind};

const FIRST_ITEMS: usize = 20;
/// Also the most that a restarted controller does twice, as a checkpoint moves by whole pages.
const MOST_ITEMS: usize = 200;
const AIM_BYTES: usize = 1 << 20;
/// A page that turns out longer is abandoned, and asked for again with fewer items.
const MOST_BYTES: usize = 12 << 20;

pub struct Page {
    pub items: Vec<Box<RawValue>>,
    /// Where the list goes on, unless this page is the last.
    pub next: Option<String>,
    pub remaining: Option<u64>,
    pub resource_version: String,
}

impl Page {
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
    is_done: bool,
}

impl Pager {
    pub fn new(cluster: &Cluster, token: Option<String>) -> Self {
        Self { cluster: cluster.clone(), token, limit: FIRST_ITEMS, is_done: false }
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
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            items: Option<Vec<Box<RawValue>>>,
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
        let mut expiries = 0;
        loop {
            let mut request = list.clone().query("limit", self.limit.to_string());
            if let Some(token) = &self.token {
                request = request.query("continue", token);
            }
            if self.limit > 1 {
                request.most_bytes = MOST_BYTES;
            }
            match self.cluster.send(&request).await {
                Ok(response) => {
                    let List { metadata, items } = response.json()?;
                    let next = metadata.next.filter(|token| !token.is_empty());
                    let (remaining, resource_version) = (metadata.remaining_item_count, metadata.resource_version);
                    return Ok(Page { items: items.unwrap_or_default(), next, remaining, resource_version });
                }
                // The offered token goes on in a newer snapshot. Whatever that misses was written after we began.
                Err(ApiError { kind: Kind::Expired(offered), .. }) if expiries < 5 => {
                    expiries += 1;
                    self.token = offered;
                }
                Err(error) if error.kind == Kind::Oversized && self.shrink() => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn advance(&mut self, page: &Page) {
        let bytes: usize = page.items.iter().map(|item| item.get().len()).sum();
        if let Some(limit) = (AIM_BYTES * page.items.len()).checked_div(bytes) {
            self.limit = limit.clamp(2, MOST_ITEMS);
        }
        self.is_done = page.next.is_none();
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
