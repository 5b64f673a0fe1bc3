//! The objects of Flux and Argo CD on one side of a change, and the ConfigMaps and Secrets that they name.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::release::document::Document;

/// How SOPS starts each value.
const ENCRYPTED: &str = "ENC[AES256_GCM,";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    HelmRelease,
    Kustomization,
    Application,
    ApplicationSet,
    HelmRepository,
    OCIRepository,
    GitRepository,
    Bucket,
    HelmChart,
    ConfigMap,
    Secret,
    SealedSecret,
}

impl Kind {
    pub const ALL: [Self; 12] = [
        Self::HelmRelease,
        Self::Kustomization,
        Self::Application,
        Self::ApplicationSet,
        Self::HelmRepository,
        Self::OCIRepository,
        Self::GitRepository,
        Self::Bucket,
        Self::HelmChart,
        Self::ConfigMap,
        Self::Secret,
        Self::SealedSecret,
    ];

    /// Its kind, its API group and its plural.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        const SOURCES: &str = "source.toolkit.fluxcd.io";
        match self {
            Self::HelmRelease => ("HelmRelease", "helm.toolkit.fluxcd.io", "helmreleases"),
            Self::Kustomization => ("Kustomization", "kustomize.toolkit.fluxcd.io", "kustomizations"),
            Self::Application => ("Application", "argoproj.io", "applications"),
            Self::ApplicationSet => ("ApplicationSet", "argoproj.io", "applicationsets"),
            Self::HelmRepository => ("HelmRepository", SOURCES, "helmrepositories"),
            Self::OCIRepository => ("OCIRepository", SOURCES, "ocirepositories"),
            Self::GitRepository => ("GitRepository", SOURCES, "gitrepositories"),
            Self::Bucket => ("Bucket", SOURCES, "buckets"),
            Self::HelmChart => ("HelmChart", SOURCES, "helmcharts"),
            Self::ConfigMap => ("ConfigMap", "", "configmaps"),
            Self::Secret => ("Secret", "", "secrets"),
            Self::SealedSecret => ("SealedSecret", "bitnami.com", "sealedsecrets"),
        }
    }

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.names().0 == kind)
    }

    pub fn of(document: &Document) -> Option<Self> {
        Self::named(&document.kind).filter(|kind| kind.names().1 == document.group_version().0)
    }

    /// Whether its objects install others.
    pub fn deploys(self) -> bool {
        matches!(self, Self::HelmRelease | Self::Kustomization | Self::Application | Self::ApplicationSet)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: Kind,
    pub name: String,
    /// Empty if the manifest leaves it to whatever applies it.
    pub namespace: String,
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, name: name.to_owned(), namespace: namespace.to_owned() }
    }

    pub fn of(document: &Document) -> Option<Self> {
        Some(Self::new(Kind::of(document)?, document.namespace.as_deref().unwrap_or_default(), &document.name))
    }

    pub fn may_be(&self, other: &Self) -> bool {
        (self.kind, &self.name) == (other.kind, &other.name)
            && (self.namespace == other.namespace || self.namespace.is_empty() || other.namespace.is_empty())
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}/{}{slash}{}", self.kind.names().0, self.namespace, self.name)
    }
}

#[derive(Default)]
pub struct Objects(BTreeMap<ObjectId, Vec<Document>>);

impl Objects {
    /// Passes over any other kind.
    pub fn add(&mut self, document: &Document) {
        let Some(id) = ObjectId::of(document) else { return };
        if document.deployer.is_some() {
            // What a deployer builds takes the place of the files that it is built from.
            for same in self.ids_like(&id) {
                let documents = self.0.entry(same.clone()).or_default();
                documents.retain(|other| other.deployer.is_some());
                if documents.is_empty() {
                    self.0.remove(&same);
                }
            }
        }
        let same = self.0.entry(id).or_default();
        if same.iter().all(|other| other.json != document.json) {
            same.push(document.clone());
        }
    }

    /// Every definition of it. There is more than one if the input holds several clusters, or a patch.
    pub fn get(&self, id: &ObjectId) -> Vec<&Document> {
        let ids = if self.0.contains_key(id) { vec![id.clone()] } else { self.ids_like(id) };
        ids.iter().filter_map(|id| self.0.get(id)).flatten().collect()
    }

    fn ids_like(&self, id: &ObjectId) -> Vec<ObjectId> {
        let namesakes = self.0.range(ObjectId::new(id.kind, "", &id.name)..).map(|(other, _)| other);
        namesakes.take_while(|other| other.name == id.name).filter(|other| other.may_be(id)).cloned().collect()
    }

    pub fn deployers(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.keys().filter(|id| id.kind.deploys())
    }
}

/// What a ConfigMap or a Secret holds.
pub fn entries(document: &Document) -> BTreeMap<String, String> {
    let (object, mut entries) = (document.value(), BTreeMap::new());
    let encoded = if document.kind == "Secret" { "data" } else { "binaryData" };
    for field in ["binaryData", "data", "stringData"] {
        for (key, text) in object[field].as_object().into_iter().flatten() {
            let text = text.as_str().unwrap_or_default();
            let decode = || BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
            let decoded = if field == encoded { decode() } else { None };
            entries
                .insert(key.clone(), decoded.map_or(text.to_owned(), |it| String::from_utf8_lossy(&it).into_owned()));
        }
    }
    entries
}

pub fn is_encrypted(text: &str) -> bool {
    text.contains(ENCRYPTED)
}

/// Whether the controller of an installed deployer has done what its spec says. A failed or suspended upgrade has not.
pub fn is_applied(deployer: &Document) -> bool {
    let object = deployer.value();
    let (status, generation) = (&object["status"], &object["metadata"]["generation"]);
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    match Kind::of(deployer) {
        Some(Kind::Application) => status["sync"]["status"] == "Synced",
        Some(Kind::ApplicationSet) => true,
        _ => {
            status["observedGeneration"] == *generation
                && status["conditions"].as_array().is_some_and(|all| all.iter().any(is_ready))
        }
    }
}
