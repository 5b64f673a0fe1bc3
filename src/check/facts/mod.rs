//! All that a survey learns, and that the judges go by.

mod apply;
mod crd;
mod dependents;
mod gap;
mod manifest;
mod names;
mod objects;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use self::apply::{ApplyFacts, Refusal};
pub use self::crd::{Collision, CrdFacts, ServingFault, StorageFix, UnknownFields};
pub use self::dependents::{AdmissionHook, Children, Dependents, HelmUse, Watchers};
pub use self::gap::{Fact, Gap, Partial};
pub use self::manifest::{ConvertBy, Manifest, ManifestFault};
pub use self::names::{ObjectName, Objects};
pub use self::objects::{
    Consequence, InvalidObjects, Loss, Losses, MetadataFacts, ObjectFacts, Observation, PruneTime, Pruning, RuleFacts,
    RuleViolations, StaleManagers,
};
use super::options::CheckOptions;
use crate::model::{Crd, InstallerMarks, ReleaseOwner};
use crate::release::{Origin, Oversized, Place, Unrendered};

pub struct Facts {
    pub options: CheckOptions,
    /// `None` without a cluster.
    pub server_time: Option<Timestamp>,
    /// The release's CRDs that the cluster has.
    pub crds: Vec<CrdFacts>,
    pub new_crds: Vec<NewCrd>,
    /// Whose objects the input replaces, if it is a whole release.
    pub owners: BTreeSet<ReleaseOwner>,
    pub removed_crds: Partial<RemovedCrd>,
    /// The release's other objects, where something is amiss.
    pub manifests: Fact<Vec<Manifest>>,
    pub dependents: Dependents,
    /// The conversion webhooks' Services that the release lacks, and that the cluster may lack too.
    pub missing_services: Vec<MissingService>,
    pub unrendered: Vec<Unrendered>,
    pub oversized: Vec<Oversized>,
}

impl Facts {
    /// With nothing but these CRDs looked at.
    pub fn of_crds(crds: Vec<CrdFacts>, options: &CheckOptions, server_time: Option<Timestamp>) -> Self {
        Self {
            options: options.clone(),
            server_time,
            crds,
            new_crds: Vec::new(),
            owners: BTreeSet::new(),
            removed_crds: Partial::unknown(Gap::NotAsked),
            missing_services: Vec::new(),
            unrendered: Vec::new(),
            oversized: Vec::new(),
            manifests: Err(Gap::NotAsked),
            dependents: Dependents::unknown(&Gap::NotAsked),
        }
    }

    pub fn has_cluster(&self) -> bool {
        self.server_time.is_some()
    }

    /// The manifests for which `key` has an answer, grouped by it.
    pub fn manifests_by<K: Ord>(&self, key: impl Fn(&Manifest) -> Option<K>) -> BTreeMap<K, Vec<&Manifest>> {
        let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
        for manifest in self.manifests.iter().flatten() {
            if let Some(key) = key(manifest) {
                groups.entry(key).or_default().push(manifest);
            }
        }
        groups
    }
}

/// A CRD that the cluster lacks.
pub struct NewCrd {
    pub next: Crd,
    pub origin: Origin,
    pub collision: Option<Collision>,
    pub creation: Partial<Refusal>,
}

pub struct MissingService {
    pub crd: String,
    /// With its namespace.
    pub service: String,
    /// Why the cluster could not be asked, if it could not.
    pub gap: Option<Gap>,
}

/// A CRD that its installer will delete.
pub struct RemovedCrd {
    pub name: String,
    /// `None` where only the former release tells that it was a member.
    pub owner: Option<ReleaseOwner>,
    pub marks: InstallerMarks,
    pub is_in_crds_folder: bool,
    pub objects: Fact<Objects>,
    /// Whether a HelmRelease or the like deletes it, with nobody watching.
    pub is_by_deployer: bool,
    /// The line that makes it go.
    pub place: Option<Place>,
}
