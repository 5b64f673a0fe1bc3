//! What the first few objects of a CRD tell: how many there are, and whether its conversion webhook answers.

use std::future::pending;
use std::time::Duration;

use futures::StreamExt;
use futures::future::select_ok;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use crate::check::Objects;
use crate::cluster::{Cluster, Endpoint, Page, Pager, crds};
use crate::model::{ApiError, Crd, ErrorKind, Object, Obstacle, remedy};

const NAMED: usize = 5;
const FIRST_PROBE: Duration = Duration::from_secs(1);
const BETWEEN_PROBES: Duration = Duration::from_secs(5);
/// How much longer than a read with no conversion a read of one converted object may take.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(2);

/// The count of all objects, and the names of the first. That is one request, unless a webhook may have to convert them.
pub async fn first_objects(cluster: &Cluster, crd: &Crd) -> Result<Objects, Obstacle> {
    let first = crd.served().next().ok_or_else(remedy::no_served_version)?;
    // Any one object can be read with no webhook, through the version that it is stored at.
    let (versions, limit) = if may_convert(crd, &first.name) { (crd.versions.len(), 1) } else { (1, NAMED) };
    let reads = crd.served().take(versions).map(|version| Box::pin(first_page(cluster, crd, &version.name, limit)));
    let page = tokio::select! {
        read = select_ok(reads) => read.map(|(page, _)| page),
        error = webhook_hangs(cluster, crd, &first.name), if stores_unserved(crd) => Err(error),
    };
    let page = page.map_err(|error| remedy::for_resource(error, Some(crd)))?;
    let mut objects = Objects::default();
    for object in page.parsed(Object::parse) {
        objects.add(&object?.id);
    }
    objects.count += page.remaining.unwrap_or(page.next.is_some().into());
    Ok(objects)
}

/// Returns only if a list through `version` may need the conversion webhook, and that webhook does not answer. The API
/// server itself would wait half a minute for it.
pub async fn webhook_hangs(cluster: &Cluster, crd: &Crd, version: &str) -> ApiError {
    if !may_convert(crd, version) {
        return pending().await;
    }
    sleep(FIRST_PROBE).await;
    loop {
        let started = Instant::now();
        let mut reads: FuturesUnordered<_> = crd.served().map(|it| first_page(cluster, crd, &it.name, 1)).collect();
        // A read that takes no webhook shows how slow the API server is by itself.
        if stores_unserved(crd) {
            let _ = cluster.send(&crds::one(&crd.name)).await;
        } else {
            reads.next().await;
        }
        if timeout(WEBHOOK_PATIENCE + 2 * started.elapsed(), reads.count()).await.is_err() {
            return ApiError::new(ErrorKind::ConversionUnreachable, "it does not answer");
        }
        sleep(BETWEEN_PROBES).await;
    }
}

async fn first_page(cluster: &Cluster, crd: &Crd, version: &str, limit: usize) -> Result<Page, ApiError> {
    Pager::first(cluster, Endpoint::custom(cluster, crd, version).metadata().list(), limit).await
}

pub fn may_convert(crd: &Crd, version: &str) -> bool {
    crd.webhook.is_some() && (version != crd.storage_version || crd.needs_migration())
}

fn stores_unserved(crd: &Crd) -> bool {
    crd.versions.iter().any(|version| !version.served && crd.may_store(&version.name))
}
