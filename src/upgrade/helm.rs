//! The releases that Helm keeps in Secrets. Their values are never looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::api::Reason;
use crate::cluster::{Cluster, Pager, Request};
use crate::manifest::yaml;
use crate::model::remedy::Blocker;

const MOST_BYTES: u64 = 64 << 20;

/// By namespace and name, the revision that an upgrade would start from.
pub type Releases = BTreeMap<(String, String), Result<StoredRelease, Blocker>>;

pub struct StoredRelease {
    pub applies_server_side: bool,
    /// The apiVersion and kind of everything in its manifest.
    pub kinds: BTreeSet<(String, String)>,
    /// Its CRDs as JSON, by name.
    pub crds: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Secret {
    metadata: Metadata,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
    labels: BTreeMap<String, String>,
}

pub async fn releases(cluster: &Cluster) -> Result<Releases, Blocker> {
    let list = Request::get(["api", "v1", "secrets"])
        .query("labelSelector", "owner=helm,status notin (superseded,uninstalled)");
    let mut latest = BTreeMap::new();
    let mut releases = Releases::new();
    let mut pager = Pager::new(cluster, None);
    while let Some(page) = pager.next(&list).await? {
        for secret in page.parsed(serde_json::from_slice::<Secret>) {
            let Secret { metadata, data } = secret?;
            let label = |key: &str| metadata.labels.get(key).cloned().unwrap_or_default();
            let (key, rank) = (
                (metadata.namespace.clone(), label("name")),
                (label("status") == "deployed", label("version").parse::<u64>().ok()),
            );
            if let Some(payload) = data.get("release").filter(|_| latest.get(&key).is_none_or(|best| rank > *best)) {
                let unreadable = || {
                    Blocker::new(
                        Reason::RequestFailed,
                        format!("the stored Helm release {}/{} cannot be decoded", key.0, key.1),
                    )
                };
                releases.insert(key.clone(), decode(payload).ok_or_else(unreadable));
                latest.insert(key, rank);
            }
        }
    }
    Ok(releases)
}

fn decode(payload: &str) -> Option<StoredRelease> {
    #[derive(Deserialize)]
    struct Record {
        #[serde(default)]
        manifest: String,
        #[serde(default)]
        apply_method: String,
    }
    // Encoded once by Helm, and once more as any Secret's data is.
    let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(payload).ok()?).ok()?;
    let record: Record =
        serde_json::from_reader(BufReader::new(GzDecoder::new(packed.as_slice()).take(MOST_BYTES))).ok()?;
    let manifests = yaml::manifests(record.manifest.as_bytes()).ok()?;
    Some(StoredRelease {
        applies_server_side: record.apply_method == "ssa",
        kinds: manifests.iter().map(|manifest| (manifest.api_version.clone(), manifest.kind.clone())).collect(),
        crds: manifests.into_iter().filter_map(|manifest| Some((manifest.name, manifest.crd?))).collect(),
    })
}
