//! What `status -o wide` adds about each CRD.

use std::collections::BTreeMap;

use futures::future::join_all;

use crate::cluster::{Cluster, Endpoint, Pager};
use crate::model::Crd;

pub struct Overview {
    /// `None` if they cannot be listed.
    pub objects: Option<u64>,
    pub crd: Crd,
}

/// By name.
pub async fn overview(cluster: &Cluster, crds: &[&Crd]) -> BTreeMap<String, Overview> {
    let describe =
        async |crd: &&Crd| (crd.name.clone(), Overview { objects: count(cluster, crd).await, crd: Crd::clone(crd) });
    join_all(crds.iter().map(describe)).await.into_iter().collect()
}

async fn count(cluster: &Cluster, crd: &Crd) -> Option<u64> {
    let list = Endpoint::custom(cluster, crd, &crd.served().next()?.name).metadata().list();
    let (mut pager, mut count) = (Pager::new(cluster, None), 0);
    while let Some(page) = pager.next(&list).await.ok()? {
        count += page.items.len() as u64;
        if let Some(remaining) = page.remaining {
            return Some(count + remaining);
        }
    }
    Some(count)
}
