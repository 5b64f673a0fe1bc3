//! The records of releases that Helm keeps, one for each revision, in Secrets or ConfigMaps.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Cluster, Pager, PatchKind, Request};
use crate::api::PRODUCT;
use crate::model::reply::{ApiError, Kind};

const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    Secret,
    ConfigMap,
}

impl Driver {
    pub const ALL: [Self; 2] = [Self::Secret, Self::ConfigMap];

    fn collection(self, namespace: Option<&str>) -> Vec<&str> {
        let plural = match self {
            Self::Secret => "secrets",
            Self::ConfigMap => "configmaps",
        };
        ["api", "v1"]
            .into_iter()
            .chain(namespace.into_iter().flat_map(|name| ["namespaces", name]))
            .chain([plural])
            .collect()
    }
}

/// Where a release's records are. Flux may keep them in another namespace than the release's own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub namespace: String,
    /// Of the release.
    pub name: String,
    pub driver: Driver,
}

/// The Secret or ConfigMap of one revision.
#[derive(Clone)]
pub struct Revision {
    driver: Driver,
    object: Value,
}

/// What we read of a record.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub namespace: String,
    pub manifest: String,
    pub apply_method: String,
    pub chart: Option<RecordChart>,
    /// The values that the user gave.
    pub config: Value,
}

#[derive(Deserialize)]
pub struct RecordChart {
    pub metadata: Value,
}

/// What was read of the revision that an upgrade would start from.
pub struct Current<T> {
    pub read: T,
    /// Whether Helm is in the middle of an operation on the release, or was killed in one.
    pub is_pending: bool,
    rank: (bool, u64),
}

/// Every release of one driver, in one namespace or in all. Only what `read` returns of a revision is kept.
pub async fn releases<T>(
    cluster: &Cluster,
    driver: Driver,
    namespace: Option<&str>,
    read: impl Fn(Revision) -> T,
) -> Result<BTreeMap<Location, Current<T>>, ApiError> {
    let list = Request::get(driver.collection(namespace))
        .query("labelSelector", "owner=helm,status notin (superseded,uninstalled)");
    let mut found: BTreeMap<Location, Current<T>> = BTreeMap::new();
    let mut latest: BTreeMap<Location, (u64, bool)> = BTreeMap::new();
    let mut pager = Pager::new(cluster, None);
    while let Some(page) = pager.next(&list).await? {
        for object in page.parsed(serde_json::from_slice::<Value>) {
            let revision = Revision { driver, object: object? };
            if !revision.object["data"]["release"].is_string() {
                continue;
            }
            let (location, number) = (revision.location(), revision.label("version").parse().unwrap_or(0));
            let last = latest.entry(location.clone()).or_default();
            *last = (*last).max((number, revision.label("status").starts_with("pending")));
            let rank = (revision.label("status") == "deployed", number);
            if found.get(&location).is_none_or(|best| rank > best.rank) {
                found.insert(location, Current { read: read(revision), is_pending: false, rank });
            }
        }
    }
    for (location, current) in &mut found {
        current.is_pending = latest.get(location).is_some_and(|(_, is_pending)| *is_pending);
    }
    Ok(found)
}

impl Revision {
    fn label(&self, key: &str) -> &str {
        self.object["metadata"]["labels"][key].as_str().unwrap_or_default()
    }

    fn metadata(&self, key: &str) -> &str {
        self.object["metadata"][key].as_str().unwrap_or_default()
    }

    pub fn location(&self) -> Location {
        Location {
            namespace: self.metadata("namespace").to_owned(),
            name: self.label("name").to_owned(),
            driver: self.driver,
        }
    }

    /// As a document of its own. An item of a list has no kind.
    pub fn document(&self) -> Value {
        let mut document = self.object.clone();
        (document["apiVersion"], document["kind"]) = ("v1".into(), format!("{:?}", self.driver).into());
        document
    }

    pub fn record(&self) -> Result<Record, ApiError> {
        self.decode().ok_or_else(|| self.garbled())
    }

    fn garbled(&self) -> ApiError {
        let Location { namespace, name, .. } = self.location();
        ApiError::new(Kind::Garbled, format!("the stored Helm release {namespace}/{name} cannot be decoded"))
    }

    fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        let mut payload = self.object["data"]["release"].as_str()?.as_bytes().to_vec();
        for _ in 0..self.encodings() {
            payload = BASE64_STANDARD.decode(payload).ok()?;
        }
        serde_json::from_reader(BufReader::new(GzDecoder::new(payload.as_slice()).take(MOST_BYTES))).ok()
    }

    /// Helm encodes a record in base64, and a Secret's data is encoded once more.
    fn encodings(&self) -> usize {
        if self.driver == Driver::Secret { 2 } else { 1 }
    }

    fn encode_with(&self, manifest: &str) -> Option<String> {
        // Raw, so that no number among the user's values is respelled.
        let mut record: BTreeMap<String, Box<RawValue>> = self.decode()?;
        record.insert("manifest".to_owned(), serde_json::value::to_raw_value(manifest).ok()?);
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(&serde_json::to_vec(&record).ok()?).ok()?;
        let once = BASE64_STANDARD.encode(packer.finish().ok()?);
        Some((1..self.encodings()).fold(once, |payload, _| BASE64_STANDARD.encode(payload)))
    }

    /// Replaces the record's manifest, on the condition that the revision is still as it was read.
    pub async fn set_manifest(&self, cluster: &Cluster, manifest: &str, dry_run: bool) -> Result<(), ApiError> {
        let payload = self.encode_with(manifest).ok_or_else(|| self.garbled())?;
        let patch =
            json!({"metadata": {"resourceVersion": self.metadata("resourceVersion")}, "data": {"release": payload}});
        let path = self.driver.collection(Some(self.metadata("namespace"))).into_iter().chain([self.metadata("name")]);
        let request =
            Request::get(path).query("fieldManager", PRODUCT).dry_run(dry_run).patch(PatchKind::Merge, &patch);
        cluster.send(&request).await.map(drop)
    }
}
