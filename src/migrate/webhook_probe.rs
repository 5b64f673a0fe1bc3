//! Tells a conversion webhook that fails for one object from one that is out of order.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use crate::cluster::{Endpoint, Pager};

const OBJECTS_TRIED: usize = 4;
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether one of the first objects can be read through two versions, of which one must have taken the webhook.
pub async fn converts_some_object(endpoints: &[Endpoint]) -> bool {
    let Some(first) = endpoints.first().filter(|first| first.has_webhook && endpoints.len() > 1) else { return false };
    let mut pager = Pager::one_by_one(&first.cluster.unpaced());
    for _ in 0..OBJECTS_TRIED {
        let read = async |endpoint: &Endpoint| {
            timeout(PATIENCE, pager.clone().peek(&endpoint.metadata().list())).await.ok()?.ok()
        };
        let pages: Vec<_> = join_all(endpoints.iter().map(read)).await.into_iter().flatten().collect();
        match &pages[..] {
            [page, _, ..] => return !page.items.is_empty(),
            [page] if page.next.is_some() => pager.advance(page),
            _ => break,
        }
    }
    false
}
