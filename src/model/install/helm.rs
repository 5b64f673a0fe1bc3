//! A Helm release, as its stored records describe it.

use std::collections::{BTreeMap, BTreeSet};

use super::marks::ReleaseOwner;

/// The kind of object in which Helm keeps a release's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    Secret,
    ConfigMap,
}

impl Driver {
    pub const ALL: [Self; 2] = [Self::Secret, Self::ConfigMap];
}

/// Where a release's records are. Flux may keep them in another namespace than the release's own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HelmReleaseId {
    pub namespace: String,
    /// Of the release.
    pub name: String,
    pub driver: Driver,
}

/// The revision that an upgrade would start from.
pub struct StoredRelease {
    pub location: HelmReleaseId,
    /// The one that it is installed in.
    pub namespace: String,
    pub chart: String,
    pub is_pending: bool,
    pub applies_server_side: bool,
    /// The apiVersion and kind of everything that an upgrade or an uninstall would look up.
    pub kinds: BTreeSet<(String, String)>,
    /// Its CRDs as JSON, by name.
    pub crds: BTreeMap<String, Box<str>>,
}

impl StoredRelease {
    pub fn is_named(&self, (namespace, name): &(String, String)) -> bool {
        self.location.name == *name && (self.namespace == *namespace || self.location.namespace == *namespace)
    }

    pub fn owner(&self) -> ReleaseOwner {
        ReleaseOwner::Helm { namespace: self.namespace.clone(), name: self.location.name.clone() }
    }
}
