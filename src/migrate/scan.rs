//! Reads a resource page by page, and gets past objects that cannot be converted.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::compare::Compared;
use super::webhook_probe;
use crate::cluster::{Coverage, Endpoint, Page, Pager};
use crate::model::{ApiError, ErrorKind, Identity};

/// An object as a page showed it.
pub struct Listed {
    pub json: Box<RawValue>,
    /// Whether `json` is at the version that was asked for, rather than at whichever could be read.
    pub is_as_asked: bool,
    /// The same revision at other versions, where their pages had it.
    pub views: HashMap<String, Box<RawValue>>,
    /// Set once this revision is compared, and its values are saved.
    pub compared: Option<Compared>,
}

pub struct Batch {
    pub objects: Vec<Listed>,
    pub next: Option<String>,
    pub remaining: Option<u64>,
    pub coverage: Coverage,
}

pub struct ReadablePage {
    pub page: Page,
    pub coverage: Coverage,
    /// Whether it came through the first of the endpoints.
    pub is_as_asked: bool,
}

/// The next page through the first of `endpoints` that can show it. One object that cannot be converted
/// fails its whole page, but each can be read at the version that it is stored at, if need be on a page of its own.
pub async fn readable_page(pager: &mut Pager, endpoints: &[Endpoint]) -> Result<ReadablePage, ApiError> {
    let mut is_webhook_up = false;
    loop {
        let mut first_error = None;
        for (index, endpoint) in endpoints.iter().enumerate() {
            match pager.peek_counted(&endpoint.list()).await {
                Ok((page, coverage)) => return Ok(ReadablePage { page, coverage, is_as_asked: index == 0 }),
                Err(error) if error.may_be_one_objects_conversion() && !is_webhook_up => {
                    is_webhook_up = webhook_probe::converts_some_object(endpoints).await;
                    if !is_webhook_up {
                        return Err(error);
                    }
                    first_error.get_or_insert(error);
                }
                Err(error) if error.is_conversion() || error.is_timeout => drop(first_error.get_or_insert(error)),
                Err(error) => return Err(error),
            }
        }
        if !pager.shrink() {
            return Err(first_error.unwrap_or_else(|| ApiError::new(ErrorKind::NotServed, "no version is served")));
        }
    }
}

/// The next page through `endpoints[0]` if possible, with the same objects through each of `views`.
pub async fn batch(pager: &mut Pager, endpoints: &[Endpoint], views: &[Endpoint]) -> Result<Batch, ApiError> {
    let ReadablePage { page, coverage, is_as_asked } = readable_page(pager, endpoints).await?;
    let mut others = Vec::new();
    let views = if page.items.is_empty() { &[] } else { views };
    for view in views {
        match pager.peek_beside(&page, &view.list()).await {
            Ok(page) => others.push((view.version(), by_revision(page))),
            // The object's view is then fetched with a GET of its own.
            Err(error) if error.is_conversion() => {}
            Err(error) if error.is_timeout && webhook_probe::converts_some_object(endpoints).await => {}
            Err(error) => return Err(error),
        }
    }
    pager.advance(&page);

    let listed = |json: Box<RawValue>| {
        let revision = if others.is_empty() { None } else { revision(&json) };
        let views = others
            .iter_mut()
            .filter_map(|(version, page)| Some(((*version).to_owned(), page.remove(revision.as_ref()?)?)));
        Listed { views: views.collect(), json, is_as_asked, compared: None }
    };
    let objects = page.items.into_iter().map(listed).collect();
    Ok(Batch { objects, next: page.next, remaining: page.remaining, coverage })
}

fn by_revision(page: Page) -> HashMap<(String, String), Box<RawValue>> {
    page.items.into_iter().filter_map(|json| Some((revision(&json)?, json))).collect()
}

fn revision(json: &RawValue) -> Option<(String, String)> {
    Identity::of(json.get()).ok().map(|id| (id.uid, id.resource_version))
}
