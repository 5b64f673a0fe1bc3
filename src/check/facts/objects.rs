//! What a scan of one CRD's objects has found. It holds counts, paths and names, and no value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::gap::{Fact, Gap};
use super::names::Objects;
use crate::model::validate::BrokenRule;
use crate::model::{Crd, MixedOwners, Object, Schema};

pub struct ObjectFacts {
    pub metadata: Fact<MetadataFacts>,
    /// A version at which an object is stored, and which the live CRD lacks or has only for a rescue.
    pub lost_version: Option<String>,
    pub mixed: Fact<MixedOwners>,
    pub prunings: Vec<Pruning>,
    pub validations: Vec<RuleFacts>,
}

impl ObjectFacts {
    pub fn not_read() -> Self {
        Self {
            metadata: Err(Gap::NotAsked),
            lost_version: None,
            mixed: Ok(MixedOwners::default()),
            prunings: Vec::new(),
            validations: Vec::new(),
        }
    }

    pub fn are_none(&self) -> bool {
        self.metadata.as_ref().is_ok_and(|metadata| metadata.count == 0)
    }
}

/// What the objects' metadata tells.
#[derive(Default)]
pub struct MetadataFacts {
    pub count: u64,
    /// Whether some cannot be read at the version that a migration would write.
    pub conversion_fails: bool,
    pub stale: StaleManagers,
    /// Whether some have no `managedFields`.
    pub has_untracked: bool,
    /// By version and field manager, the latest write.
    pub writes: BTreeMap<String, BTreeMap<String, Timestamp>>,
}

impl MetadataFacts {
    const MOST_MANAGERS: usize = 100;

    pub fn add(&mut self, object: &Object, next: &Crd) {
        self.count += 1;
        self.has_untracked |= object.owners.is_empty();
        let mut is_stale = false;
        for entry in &object.owners {
            let writes = self.writes.entry(entry.version().to_owned()).or_default();
            if let Some(time) = entry.time
                && (writes.len() < Self::MOST_MANAGERS || writes.contains_key(&entry.manager))
            {
                writes.entry(entry.manager.clone()).and_modify(|latest| *latest = time.max(*latest)).or_insert(time);
            }
            if next.version(entry.version()).is_none() {
                is_stale = true;
                self.stale.versions.insert(entry.version().to_owned());
                self.stale
                    .managers
                    .extend((self.stale.managers.len() < Self::MOST_MANAGERS).then(|| entry.manager.clone()));
            }
        }
        if is_stale {
            self.stale.objects.add(&object.id);
        }
    }
}

/// Entries of `managedFields` that name a version which the release lacks.
#[derive(Default)]
pub struct StaleManagers {
    pub objects: Objects,
    pub versions: BTreeSet<String>,
    pub managers: BTreeSet<String>,
}

/// The objects as one live version shows them, held against a narrower schema that they will have to fit.
pub struct Pruning {
    pub version: String,
    pub when: PruneTime,
    /// The version that kubectl will prefer, if the narrower schema is that one's and not the storage version's.
    pub preferred: Option<String>,
    /// What the narrower schema lacks, whether or not an object holds it.
    pub at_risk: BTreeSet<String>,
    /// The narrower schema, if it removes a value that an object holds, even one whose loss blocks nothing.
    pub removes_values: Option<Arc<Schema>>,
    pub seen: Observation<Losses>,
}

impl Pruning {
    pub fn may_lose(&self) -> bool {
        match &self.seen {
            Observation::Objects(losses) => losses.refused.objects.count + losses.accepted.objects.count > 0,
            Observation::Unserved | Observation::NoObjects | Observation::Unknown(_) => !self.at_risk.is_empty(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PruneTime {
    /// Once the release is installed.
    Install,
    Migration,
    /// Once the release is installed, unless a migration came first.
    Unmigrated,
    /// The release keeps the stored version, unserved, with less of a schema. A migration saves the values.
    Unserved,
}

/// The result of reading the objects through one version.
#[derive(Clone)]
pub enum Observation<T> {
    Objects(T),
    Unserved,
    /// There is no cluster, and the files hold no object of this kind.
    NoObjects,
    Unknown(Gap),
}

impl Observation<()> {
    /// The same, with what was found if the objects were read.
    pub fn with<T>(&self, found: T) -> Observation<T> {
        match self {
            Self::Objects(()) => Observation::Objects(found),
            Self::Unserved => Observation::Unserved,
            Self::NoObjects => Observation::NoObjects,
            Self::Unknown(gap) => Observation::Unknown(gap.clone()),
        }
    }
}

#[derive(Default)]
pub struct Losses {
    pub refused: Loss,
    pub accepted: Loss,
    /// Values of `status`, which block nothing. Defaults and empty values are left out.
    pub status: Loss,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loss {
    pub objects: Objects,
    pub paths: BTreeSet<String>,
    /// The outermost paths that go with them: the short way to accept the loss.
    pub roots: BTreeSet<String>,
    /// By path, the rule that a value which stays would break, so that the server wipes its object's field owners.
    pub misfits: BTreeMap<String, String>,
}

impl Loss {
    /// Adds what another version shows of the same objects.
    pub fn overlay(&mut self, other: &Self) {
        self.objects.overlay(&other.objects);
        self.paths.extend(other.paths.clone());
        self.roots.extend(other.roots.clone());
        self.misfits.extend(other.misfits.clone());
    }

    pub fn all_paths(&self) -> BTreeSet<String> {
        self.paths.iter().chain(self.misfits.keys()).cloned().collect()
    }
}

/// The objects, held against the rules of one version of the release.
pub struct RuleFacts {
    pub version: String,
    /// The rules that are new or tighter, where there are no objects to try them on.
    pub tightened: Vec<BrokenRule>,
    pub seen: Observation<RuleViolations>,
}

#[derive(Default)]
pub struct RuleViolations {
    pub by_consequence: BTreeMap<Consequence, InvalidObjects>,
    pub unevaluated: BTreeSet<BrokenRule>,
}

/// What the new schema of a version means for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consequence {
    WritesRefused,
    /// A write of `status` has to mend it.
    StatusWritesRefused,
    /// The manifest that was applied server-side has duplicates in a list.
    AppliesRefused,
    /// The server cannot track its field owners.
    Untracked,
    /// The server lets an edit through, as long as it leaves the invalid value alone.
    Ratcheted,
    /// The manifest that was applied server-side has a field that goes, though no value is lost.
    ManifestOutdated,
    Defaulted,
    MergedAnew,
}

/// Objects, and the rules that they break.
#[derive(Default)]
pub struct InvalidObjects {
    pub objects: Objects,
    pub rules: BTreeSet<BrokenRule>,
}

impl InvalidObjects {
    pub fn overlay(&mut self, other: &Self) {
        self.objects.overlay(&other.objects);
        self.rules.extend(other.rules.iter().cloned());
    }
}
