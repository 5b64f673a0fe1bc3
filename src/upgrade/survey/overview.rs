//! What `status -o wide` adds about each CRD.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Endpoint, Pager, crds};
use crate::model::crd::Crd;
use crate::model::reply::ApiError;
use crate::upgrade::installer::Provenance;

pub struct Overview {
    /// `None` if they cannot be listed.
    pub objects: Option<u64>,
    pub has_webhook: bool,
    /// The field manager that last wrote `spec.versions`.
    pub installer: Option<String>,
    pub deprecated: Vec<String>,
}

/// By name.
pub async fn overview(cluster: &Cluster, wanted: &[&Crd]) -> Result<BTreeMap<String, Overview>, ApiError> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Value,
    }
    let (mut installers, mut pager) = (BTreeMap::new(), Pager::new(cluster, None));
    while let Some(page) = pager.next(&crds::all()).await? {
        for head in page.parsed(serde_json::from_slice::<Head>) {
            let metadata = head?.metadata;
            let name = metadata["name"].as_str().unwrap_or_default().to_owned();
            installers.insert(name, Provenance::of(&json!({"metadata": metadata})).last_installer());
        }
    }
    let counts = join_all(wanted.iter().map(|crd| count(cluster, crd))).await;
    let describe = |(crd, objects): (&&Crd, _)| {
        let installer = installers.remove(&crd.name).flatten().map(|installer| installer.manager);
        (
            crd.name.clone(),
            Overview { objects, has_webhook: crd.webhook.is_some(), installer, deprecated: crd.deprecated_versions() },
        )
    };
    Ok(wanted.iter().zip(counts).map(describe).collect())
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
