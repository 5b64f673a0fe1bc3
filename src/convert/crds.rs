//! The CRDs that manifests are converted by, and which version each kind moves to.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::webhook::Webhook;
use crate::cluster::{Cluster, crds};
use crate::model::{ApiError, CRD_API_VERSION, Crd, Definition};
use crate::release::{Document, InputError, PackedJson};

pub struct KnownCrd {
    pub definition: Definition,
    pub webhook: Option<Webhook>,
    /// The CRD as it was read. Most of a cluster's are never needed again.
    json: PackedJson,
}

impl KnownCrd {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct WithSpec {
            spec: WithConversion,
        }
        #[derive(Deserialize)]
        struct WithConversion {
            #[serde(default)]
            conversion: Value,
        }
        let conversion = serde_json::from_slice::<WithSpec>(json)?.spec.conversion;
        // A release may leave the address to its installer. That must not pass for conversion `None`.
        let webhook = Option::deserialize(&conversion["webhook"])?.unwrap_or_default();
        let webhook = (conversion["strategy"] == "Webhook").then_some(webhook);
        Ok(Self {
            definition: Definition::parse(json)?,
            webhook,
            json: PackedJson::new(&String::from_utf8_lossy(json)),
        })
    }

    pub fn open_api_schema(&self, version: &str) -> Option<Value> {
        let crd = self.json.value();
        let entry = crd["spec"]["versions"].as_array()?.iter().find(|entry| entry["name"] == version)?;
        entry.pointer("/schema/openAPIV3Schema").cloned()
    }

    pub fn crd(&self) -> &Crd {
        &self.definition.crd
    }
}

/// By API group and kind.
#[derive(Default)]
pub struct KnownCrds(BTreeMap<(String, String), KnownCrd>);

impl KnownCrds {
    pub async fn of_cluster(cluster: &Cluster) -> Result<Self, ApiError> {
        let mut found = Self::default();
        crds::list(cluster, None, |json| KnownCrd::parse(json.as_bytes()).map(|known| _ = found.insert(known))).await?;
        Ok(found)
    }

    pub fn of_release(documents: &[Document]) -> Result<Self, InputError> {
        let mut found = Self::default();
        for document in documents.iter().filter(|document| document.is_crd()) {
            let fault = |cause| InputError::At(document.place.clone(), format!("the CRD {:?} {cause}", document.name));
            // In v1beta1, the schema and the webhook stand elsewhere, and would be overlooked.
            if document.api_version != CRD_API_VERSION {
                return Err(fault("needs the apiVersion apiextensions.k8s.io/v1"));
            }
            let known = KnownCrd::parse(document.text().as_bytes());
            let known = known.ok().filter(|known| !known.crd().storage_version.is_empty());
            let known = known.ok_or_else(|| fault("is malformed, or only a patch. Give the rendered release"))?;
            let encoding = known.crd().encoding;
            if found.insert(known).is_some_and(|earlier| earlier.crd().encoding != encoding) {
                return Err(fault("is defined twice, and differently. Give only one release"));
            }
        }
        Ok(found)
    }

    fn insert(&mut self, known: KnownCrd) -> Option<KnownCrd> {
        self.0.insert((known.crd().group.clone(), known.crd().names.kind.clone()), known)
    }

    pub fn get(&self, group: &str, kind: &str) -> Option<&KnownCrd> {
        self.0.get(&(group.to_owned(), kind.to_owned()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Crd> {
        self.0.values().map(KnownCrd::crd)
    }
}

/// Which kinds move, and where to.
#[derive(Default)]
pub struct Selection {
    /// None means each CRD's storage version.
    pub to: Option<String>,
    /// Kinds or CRD names. Empty means all.
    pub kinds: Vec<String>,
}

impl Selection {
    pub fn covers(&self, crd: &Crd) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|word| Self::names(word, crd))
    }

    pub fn names(word: &str, crd: &Crd) -> bool {
        word.eq_ignore_ascii_case(&crd.names.kind) || word == crd.name
    }

    pub fn version<'a>(&'a self, crd: &'a Crd) -> &'a str {
        self.to.as_deref().unwrap_or(&crd.storage_version)
    }

    /// The version that this CRD's objects move to, if they move at all.
    pub fn target<'a>(&'a self, crd: &'a Crd) -> Option<&'a str> {
        let version = self.version(crd);
        (self.covers(crd) && crd.serves(version)).then_some(version)
    }
}

/// Kubernetes' own groups, and kustomize's. Other groups under `k8s.io`, such as the Gateway API's, have CRDs.
pub fn is_built_in(group: &str) -> bool {
    const UNDER_K8S_IO: [&str; 14] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "kustomize.config",
        "networking",
        "node",
        "rbac.authorization",
        "scheduling",
        "storage",
    ];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| UNDER_K8S_IO.contains(&name))
}
