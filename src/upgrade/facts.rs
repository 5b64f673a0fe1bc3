//! All that a survey learns. Objects are summaries here: counts, paths, and the first names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::CheckOptions;
use super::edit::{Move, Record};
use super::installer::{Installer, Method, Provenance};
use super::membership::{Marks, ReleaseOwner};
use super::release::Origin;
use crate::api::Report;
use crate::manifest::{Document, Place};
use crate::model::crd::Crd;
use crate::model::object::Identity;
use crate::model::remedy::Blocker;
use crate::model::schema::Schema;
use crate::model::trim::UnverifiedTrim;
use crate::model::validate::BrokenRule;
use crate::model::watches::Watches;

/// Known, or unknown with the cause. No judge can read a look that failed as "nothing found".
pub type Fact<T> = Result<T, Gap>;

/// Why something is not known.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// It was tried, and failed.
    Failed(Blocker),
    NoCluster,
    /// RBAC refuses a dry run. The read-only role is meant to lack that right, as it is the right to write.
    MayNotDryRun,
    /// RBAC refuses a list of Secrets or ConfigMaps, as it is meant to for the read-only role, and no Helm release was named.
    MayNotReadSecrets,
    /// The input may be only a part of the release.
    PartialRelease,
    /// Nothing tells which installed release the input replaces, if any.
    NoOwner,
    /// Versions are retired, and there is no release to look at.
    NoRelease,
    /// Only a conversion webhook that is not installed yet could tell.
    NeedsWebhook,
    /// Nothing depends on it, as when the release leaves a CRD as it is.
    NotAsked,
}

impl Gap {
    /// Whether a look was wanted and went wrong. Any other gap is only listed as skipped.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// Whether it takes the place of the gap that is known so far. The first one stays, unless it would hide a failure.
    pub fn replaces(&self, known: Option<&Self>) -> bool {
        known.is_none_or(|known| !known.is_failure() && self.is_failure())
    }
}

/// What a search found, and why there may be more.
#[derive(Clone, Debug)]
pub struct Partial<T> {
    pub found: Vec<T>,
    pub gap: Option<Gap>,
}

impl<T> Default for Partial<T> {
    fn default() -> Self {
        Self { found: Vec::new(), gap: None }
    }
}

impl<T> Partial<T> {
    pub fn unknown(gap: Gap) -> Self {
        Self { found: Vec::new(), gap: Some(gap) }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if gap.replaces(self.gap.as_ref()) {
            self.gap = Some(gap);
        }
    }
}

pub struct Facts {
    pub options: CheckOptions,
    /// `None` without a cluster.
    pub server: Option<Server>,
    /// The release's CRDs that the cluster has.
    pub crds: Vec<CrdFacts>,
    pub new_crds: Vec<NewCrd>,
    /// Whose objects the input replaces, if it is a whole release.
    pub owners: BTreeSet<ReleaseOwner>,
    pub removed_crds: Fact<Vec<RemovedCrd>>,
    /// The release's other objects, where something is amiss.
    pub manifests: Fact<Vec<Manifest>>,
    pub dependents: Dependents,
}

/// What else relies on the versions that go.
#[derive(Default)]
pub struct Dependents {
    pub watchers: Partial<Watchers>,
    pub children: Partial<Children>,
    pub helm_uses: Partial<HelmUse>,
    pub admission: Partial<AdmissionHook>,
}

impl Dependents {
    pub fn unknown(gap: &Gap) -> Self {
        Self {
            watchers: Partial::unknown(gap.clone()),
            children: Partial::unknown(gap.clone()),
            helm_uses: Partial::unknown(gap.clone()),
            admission: Partial::unknown(gap.clone()),
        }
    }
}

pub struct Server {
    pub time: Timestamp,
}

/// One CRD as it is, and as the release will leave it.
pub struct CrdFacts {
    pub now: Crd,
    pub next: Crd,
    pub origin: Option<Origin>,
    /// Whether the release's document says nothing but what the cluster has.
    pub is_unchanged: bool,
    pub provenance: Provenance,
    /// Left by a run that did not finish.
    pub record: Option<Record>,
    pub storage_fix: StorageFix,
    /// The versions that nothing may name afterwards: they go, or are no longer served.
    pub leaving: BTreeSet<String>,
    /// Whether objects at the old stored versions fit the next storage version as they are.
    pub fits_unconverted: bool,
    /// Paths that the release's schemas have, and the live ones lack.
    pub new_fields: BTreeSet<String>,
    /// The fewest served versions that between them show every stored value.
    pub full_views: BTreeSet<String>,
    pub collision: Option<Collision>,
    pub applies: Vec<Apply>,
    pub objects: ObjectFacts,
    /// A dry run of the migration, where it is due and goes through a conversion webhook. Before a move of storage, it only
    /// compares the two versions' views.
    pub rehearsal: Option<Fact<Report>>,
    /// Only for a release that should be installed already.
    pub serving: Partial<ServingFault>,
}

impl CrdFacts {
    pub fn name(&self) -> &str {
        &self.now.name
    }

    pub fn drops(&self, version: &str) -> bool {
        self.next.version(version).is_none()
    }

    pub fn drops_webhook(&self) -> bool {
        self.now.webhook.is_some() && self.next.webhook.is_none()
    }

    /// Why objects may be stored at this version although `storedVersions` does not list it.
    pub fn doubt_about(&self, version: &str) -> Option<UnverifiedTrim> {
        if self.now.stored_versions.iter().any(|stored| stored == version) { None } else { self.now.unverified_trim() }
    }

    /// The versions that objects may be stored at, other than the storage version.
    pub fn old_versions(&self) -> BTreeSet<String> {
        let all = self.now.version_names().into_iter().chain(self.now.stored_versions.iter().cloned());
        all.filter(|version| *version != self.now.storage_version && self.now.may_store(version)).collect()
    }

    /// A version that will be served, and if possible is already.
    pub fn successor(&self) -> Option<&str> {
        let served = || self.next.served().map(|version| version.name.as_str());
        served().find(|name| self.now.serves(name)).or(served().next())
    }

    /// A CRD whose spec has never changed has never had another version.
    fn may_have_lost_versions(&self, options: &CheckOptions) -> bool {
        options.looks_back() && self.now.generation != 1
    }

    pub fn may_have_stale_references(&self, options: &CheckOptions) -> bool {
        !self.leaving.is_empty() || self.may_have_lost_versions(options)
    }

    /// While a version is served, the garbage collector leaves no child of an owner that is gone.
    pub fn may_have_stale_children(&self, options: &CheckOptions) -> bool {
        self.leaving.iter().any(|version| !self.objects.are_none() || !self.now.serves(version))
            || self.may_have_lost_versions(options)
    }

    /// The version that a reference names, if it is to this kind and will not resolve.
    pub fn stale_version<'a>(
        &self,
        (api_version, kind): &'a (String, String),
        options: &CheckOptions,
    ) -> Option<&'a str> {
        let (group, version) = api_version.split_once('/')?;
        let is_stale = self.leaving.contains(version) || (options.looks_back() && !self.next.serves(version));
        (group == self.now.group && *kind == self.now.names.kind && is_stale).then_some(version)
    }

    /// Whether the objects must be rewritten before the release is installed.
    pub fn needs_migration(&self, options: &CheckOptions) -> bool {
        options.migrates_all
            || self.drops(&self.now.storage_version)
            || self.old_versions().iter().any(|version| self.drops(version))
            || (self.drops_webhook() && self.now.needs_migration())
            || self.objects.census.as_ref().is_ok_and(|census| census.stale.objects.count > 0)
            || self.objects.prunings.iter().any(|pruning| pruning.when == When::Unserved && pruning.may_lose())
    }

    /// The method whose refusal is a blocker, if one is known.
    pub fn deciding_method(&self, options: &CheckOptions) -> Option<Method> {
        options.method.or(self.provenance.last_method())
    }

    /// Who gets back the fields that an edit of ours takes.
    pub fn installer(&self, options: &CheckOptions) -> Option<Installer> {
        let deciding = self.applies.iter().find(|apply| Some(apply.method) == self.deciding_method(options));
        deciding.map(|apply| apply.installer.clone()).or_else(|| self.provenance.last_installer())
    }
}

/// How the objects can get off a storage version that the release does without.
#[derive(Clone, Debug, PartialEq)]
pub enum StorageFix {
    NotNeeded,
    Move(Move),
    /// No version is shared. This entry of `spec.versions`, the release's storage version, can be added.
    Add(Value),
    /// Only an older version is left, and nobody asked for a rollback.
    OnlyOlder,
    /// No version is shared, and only a webhook could convert.
    Impossible,
}

/// A CRD that the cluster lacks.
pub struct NewCrd {
    pub next: Crd,
    pub origin: Origin,
    pub collision: Option<Collision>,
    pub creation: Partial<Refusal>,
}

/// A CRD that its installer will delete.
pub struct RemovedCrd {
    pub name: String,
    /// `None` where only the former release tells that it was a member.
    pub owner: Option<ReleaseOwner>,
    pub marks: Marks,
    pub is_in_crds_folder: bool,
    pub objects: Fact<Objects>,
}

/// Names that another CRD of the group holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Collision {
    pub other: String,
    pub names: BTreeSet<String>,
}

/// What the API server would say to one way of installing a CRD.
pub struct Apply {
    pub method: Method,
    pub installer: Installer,
    pub refusals: Partial<Refusal>,
}

/// Why the API server refuses a CRD, apart from `storedVersions`, which has findings of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Conflict {
        fields: BTreeSet<String>,
        managers: BTreeSet<String>,
    },
    LeftoverWebhook,
    /// Of apiextensions v1beta1. It goes away if `newcomer`, a version that only the release has, is added first.
    LeftoverSchema {
        newcomer: Option<String>,
    },
    Immutable {
        field: String,
    },
    AnnotationTooLong,
    TooLarge,
    OldApiVersion,
    UnknownFields {
        said: String,
    },
    Invalid {
        said: String,
    },
    Denied {
        said: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServingFault {
    NotEstablished { said: String },
    BadCaBundle,
    Unreadable { version: String, cause: Blocker },
}

pub struct ObjectFacts {
    pub census: Fact<Census>,
    /// A version at which an object is stored, and which the live CRD lacks or has only for a rescue.
    pub lost_version: Option<String>,
    pub prunings: Vec<Pruning>,
    pub validations: Vec<Validation>,
}

impl ObjectFacts {
    pub fn unchanged() -> Self {
        Self { census: Err(Gap::NotAsked), lost_version: None, prunings: Vec::new(), validations: Vec::new() }
    }

    pub fn are_none(&self) -> bool {
        self.census.as_ref().is_ok_and(|census| census.count == 0)
    }
}

/// What the objects' metadata tells.
#[derive(Default)]
pub struct Census {
    pub count: u64,
    /// Whether some cannot be read at the version that a migration would write.
    pub conversion_fails: bool,
    pub stale: StaleManagers,
    /// Whether some have no `managedFields`.
    pub has_untracked: bool,
    /// By version and field manager, the latest write.
    pub writes: BTreeMap<String, BTreeMap<String, Timestamp>>,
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
    pub when: When,
    /// The version that kubectl will prefer, if the narrower schema is that one's and not the storage version's.
    pub preferred: Option<String>,
    /// What the narrower schema lacks, whether or not an object holds it.
    pub at_risk: BTreeSet<String>,
    /// The narrower schema, if it removes a value that an object holds, even one whose loss blocks nothing.
    pub removes_values: Option<Schema>,
    pub seen: Seen<Losses>,
}

/// The version that kubectl will use unless it is told another, where that cannot hold all that is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct PreferredVersion {
    pub name: String,
    /// A live version that shows the values.
    pub shown_at: String,
}

impl Pruning {
    pub fn may_lose(&self) -> bool {
        match &self.seen {
            Seen::Objects(losses) => losses.refused.objects.count + losses.accepted.objects.count > 0,
            Seen::Unserved | Seen::NoObjects | Seen::Unknown(_) => !self.at_risk.is_empty(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// Once the release is installed.
    Install,
    Migration,
    /// Once the release is installed, unless a migration came first.
    Unmigrated,
    /// The release keeps the stored version, unserved, with less of a schema. A migration saves the values.
    Unserved,
}

/// What came of a look at the objects through one version.
#[derive(Clone)]
pub enum Seen<T> {
    Objects(T),
    Unserved,
    /// There is no cluster, and the files hold no object of this kind.
    NoObjects,
    Unknown(Gap),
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

/// The objects, held against the rules of one version of the release.
pub struct Validation {
    pub version: String,
    /// The rules that are new or tighter, where there are no objects to try them on.
    pub tightened: Vec<BrokenRule>,
    pub seen: Seen<Invalid>,
}

#[derive(Default)]
pub struct Invalid {
    /// Every write of these through this version would be refused.
    pub unwritable: Breach,
    /// The server lets an edit of these through, as long as it leaves the invalid value alone.
    pub editable: Breach,
    pub unevaluated: BTreeSet<BrokenRule>,
}

/// Objects, and the rules that they break.
#[derive(Default)]
pub struct Breach {
    pub objects: Objects,
    pub rules: BTreeSet<BrokenRule>,
}

impl Breach {
    pub fn overlay(&mut self, other: &Self) {
        self.objects.overlay(&other.objects);
        self.rules.extend(other.rules.iter().cloned());
    }
}

/// An object that comes with the release.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub place: Place,
    pub name: ObjectName,
    pub api_version: String,
    pub kind: String,
    /// Whether `convert` could rewrite it.
    pub is_local_file: bool,
    pub fault: ManifestFault,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ManifestFault {
    Unserved {
        crd: String,
        successor: Option<String>,
    },
    Invalid {
        crd: String,
        broken: Vec<BrokenRule>,
        unknown_fields: Vec<String>,
    },
    Unevaluated {
        crd: String,
        rules: Vec<BrokenRule>,
    },
    /// Neither the release nor the cluster has its kind.
    Undefined,
    /// It is a Helm template, and only the same chart brings its kind or version.
    DefinedTooLate {
        crd: String,
        is_in_crds_folder: bool,
    },
    /// Whether the cluster has its kind is not known.
    Unknown(Gap),
}

/// The open watches on a version that goes.
pub struct Watchers {
    pub crd: String,
    pub version: String,
    pub open: Watches,
    /// Those whom RBAC lets watch the resource by name.
    pub suspects: BTreeSet<String>,
}

/// The objects whose `ownerReferences` name a version that goes.
pub struct Children {
    pub crd: String,
    pub version: String,
    pub objects: Objects,
    /// The resources that they are of.
    pub resources: BTreeSet<String>,
}

/// A stored Helm release whose manifest names a version that goes.
#[derive(Clone, Debug, PartialEq)]
pub struct HelmUse {
    pub crd: String,
    pub version: String,
    pub release: crate::cluster::helm::Location,
    pub is_pending: bool,
}

/// One admission webhook, policy or binding, as it will be after the install.
#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionHook {
    /// Of the object that holds it.
    pub kind: String,
    pub name: String,
    pub webhook: Option<String>,
    pub place: Option<Place>,
    pub rules: Vec<AdmissionRule>,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<String>,
}

/// How many objects, and the first of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Objects {
    pub count: u64,
    pub named: BTreeSet<ObjectName>,
}

impl Objects {
    const MOST_NAMED: usize = 1000;

    pub fn add(&mut self, name: impl Into<ObjectName>) {
        self.count += 1;
        if self.named.len() < Self::MOST_NAMED {
            self.named.insert(name.into());
        }
    }

    /// Takes in another look at the same resource, which may have seen the same objects.
    pub fn overlay(&mut self, other: &Self) {
        self.named.extend(other.named.iter().cloned());
        self.count = self.count.max(other.count).max(self.named.len() as u64);
        self.named = std::mem::take(&mut self.named).into_iter().take(Self::MOST_NAMED).collect();
    }
}

impl FromIterator<ObjectName> for Objects {
    fn from_iter<T: IntoIterator<Item = ObjectName>>(names: T) -> Self {
        let mut objects = Self::default();
        names.into_iter().for_each(|name| objects.add(name));
        objects
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectName {
    /// Only where it is not the finding's own resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { resource: None, namespace: namespace.map(str::to_owned), name: name.to_owned() }
    }
}

impl From<&Identity> for ObjectName {
    fn from(id: &Identity) -> Self {
        Self::new(id.namespace.as_deref(), &id.name)
    }
}

impl From<&Document> for ObjectName {
    fn from(document: &Document) -> Self {
        Self::new(document.namespace.as_deref(), &document.name)
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(f, "{resource} ")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)
    }
}
