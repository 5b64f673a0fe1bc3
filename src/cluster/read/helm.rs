//! The records of releases that Helm keeps, one for each revision, in Secrets or ConfigMaps.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::api::PRODUCT;
use crate::cluster::{Cluster, Pager, PatchKind, Request};
use crate::model::install::helm::Driver;
use crate::model::{ApiError, ErrorKind, HelmReleaseId};

const MOST_BYTES: u64 = 64 << 20;

/// The path of the Secrets or ConfigMaps of one namespace, or of all.
fn collection(driver: Driver, namespace: Option<&str>) -> Vec<&str> {
    let plural = match driver {
        Driver::Secret => "secrets",
        Driver::ConfigMap => "configmaps",
    };
    let scope = namespace.into_iter().flat_map(|name| ["namespaces", name]);
    ["api", "v1"].into_iter().chain(scope).chain([plural]).collect()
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
pub struct HelmRecord {
    pub namespace: String,
    pub manifest: String,
    pub apply_method: String,
    pub chart: Option<RecordChart>,
    /// The values that the user gave.
    pub config: Value,
    hooks: Option<Vec<Value>>,
}

impl HelmRecord {
    /// The manifests of the hooks that an uninstall takes from this record. An upgrade takes the new chart's.
    pub fn uninstall_hooks(&mut self) -> impl Iterator<Item = &mut String> {
        uninstall_hooks(&mut self.hooks)
    }

    /// The release's manifest, and those of its uninstall hooks.
    pub fn manifests(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(&mut self.manifest).chain(uninstall_hooks(&mut self.hooks))
    }
}

fn uninstall_hooks(hooks: &mut Option<Vec<Value>>) -> impl Iterator<Item = &mut String> {
    let is_for_uninstall = |hook: &&mut Value| {
        hook["events"].as_array().into_iter().flatten().any(|event| event == "pre-delete" || event == "post-delete")
    };
    hooks.iter_mut().flatten().filter(is_for_uninstall).filter_map(|hook| match hook.get_mut("manifest") {
        Some(Value::String(manifest)) => Some(manifest),
        _ => None,
    })
}

#[derive(Deserialize)]
pub struct RecordChart {
    pub metadata: Value,
    #[serde(default)]
    pub values: Value,
}

/// What was read of the revision that an upgrade would start from.
pub struct CurrentRevision<T> {
    pub read: T,
    /// What was read of the last revision, if that is a later one which failed. `helm uninstall` uses that one.
    pub newer: Option<T>,
    /// Whether Helm is in the middle of an operation on the release, or was killed in one.
    pub is_pending: bool,
}

/// Every release of one driver, in one namespace or in all. Only what `read` returns of a revision is kept.
pub async fn releases<T>(
    cluster: &Cluster,
    driver: Driver,
    namespace: Option<&str>,
    read: impl Fn(Revision) -> T,
) -> Result<BTreeMap<HelmReleaseId, CurrentRevision<T>>, ApiError> {
    revisions(cluster, driver, namespace, None, read).await
}

/// The same, or with a `number`, that revision of each release.
pub async fn revisions<T>(
    cluster: &Cluster,
    driver: Driver,
    namespace: Option<&str>,
    number: Option<u32>,
    read: impl Fn(Revision) -> T,
) -> Result<BTreeMap<HelmReleaseId, CurrentRevision<T>>, ApiError> {
    let which = number.map_or("status notin (superseded,uninstalled)".to_owned(), |number| format!("version={number}"));
    let list = Request::get(collection(driver, namespace)).query("labelSelector", format!("owner=helm,{which}"));
    // By release, the last revision that is deployed, and the last that is not.
    let mut last: BTreeMap<HelmReleaseId, [Option<Numbered<T>>; 2]> = BTreeMap::new();
    let mut pager = Pager::new(cluster, None);
    while let Some(page) = pager.next(&list).await? {
        for object in page.parsed(serde_json::from_slice::<Value>) {
            let revision = Revision { driver, object: object? };
            if !revision.object["data"]["release"].is_string() {
                continue;
            }
            let (number, status) = (revision.label("version").parse().unwrap_or(0), revision.label("status"));
            let [deployed, other] = last.entry(revision.location()).or_default();
            let slot = if status == "deployed" { deployed } else { other };
            if slot.as_ref().is_none_or(|kept| number > kept.number) {
                *slot = Some(Numbered { number, is_pending: status.starts_with("pending"), read: read(revision) });
            }
        }
    }
    let current = |[deployed, other]: [Option<Numbered<T>>; 2]| {
        let other = other.filter(|other| deployed.as_ref().is_none_or(|deployed| other.number > deployed.number));
        let is_pending = other.as_ref().is_some_and(|other| other.is_pending);
        let mut reads = deployed.into_iter().chain(other).map(|revision| revision.read);
        Some(CurrentRevision { read: reads.next()?, newer: reads.next(), is_pending })
    };
    Ok(last.into_iter().filter_map(|(location, revisions)| Some((location, current(revisions)?))).collect())
}

struct Numbered<T> {
    number: u64,
    is_pending: bool,
    read: T,
}

impl Revision {
    fn label(&self, key: &str) -> &str {
        self.object["metadata"]["labels"][key].as_str().unwrap_or_default()
    }

    fn metadata(&self, key: &str) -> &str {
        self.object["metadata"][key].as_str().unwrap_or_default()
    }

    pub fn location(&self) -> HelmReleaseId {
        HelmReleaseId {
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

    pub fn record(&self) -> Result<HelmRecord, ApiError> {
        self.decode().ok_or_else(|| self.garbled())
    }

    fn garbled(&self) -> ApiError {
        let HelmReleaseId { namespace, name, .. } = self.location();
        ApiError::new(ErrorKind::Garbled, format!("the stored Helm release {namespace}/{name} cannot be decoded"))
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

    fn encode_with(&self, edited: &HelmRecord) -> Option<String> {
        // Raw, so that no number among the user's values is respelled.
        let mut record: BTreeMap<String, Box<RawValue>> = self.decode()?;
        record.insert("manifest".to_owned(), to_raw_value(&edited.manifest).ok()?);
        if let Some(hooks) = &edited.hooks {
            record.insert("hooks".to_owned(), to_raw_value(hooks).ok()?);
        }
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(&serde_json::to_vec(&record).ok()?).ok()?;
        let once = BASE64_STANDARD.encode(packer.finish().ok()?);
        Some((1..self.encodings()).fold(once, |payload, _| BASE64_STANDARD.encode(payload)))
    }

    /// Replaces the record's manifest and hooks, on the condition that the revision is still as it was read. Returns the
    /// revision as it is then.
    pub async fn set_manifests(&self, cluster: &Cluster, edited: &HelmRecord, dry_run: bool) -> Result<Self, ApiError> {
        let payload = self.encode_with(edited).ok_or_else(|| self.garbled())?;
        self.set_payload(cluster, &payload.into(), dry_run).await
    }

    /// Puts back the record of an `earlier` read, on the same condition.
    pub async fn revert(&self, cluster: &Cluster, earlier: &Self) -> Result<(), ApiError> {
        self.set_payload(cluster, &earlier.object["data"]["release"], false).await.map(drop)
    }

    async fn set_payload(&self, cluster: &Cluster, payload: &Value, dry_run: bool) -> Result<Self, ApiError> {
        let patch =
            json!({"metadata": {"resourceVersion": self.metadata("resourceVersion")}, "data": {"release": payload}});
        let path = collection(self.driver, Some(self.metadata("namespace"))).into_iter().chain([self.metadata("name")]);
        let request =
            Request::get(path).query("fieldManager", PRODUCT).dry_run(dry_run).patch(PatchKind::Merge, &patch);
        Ok(Self { driver: self.driver, object: cluster.send(&request).await?.json()? })
    }
}
