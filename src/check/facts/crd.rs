//! The facts about one CRD that the cluster and the release both have.

use std::collections::BTreeSet;

use serde_json::Value;

use super::apply::ApplyFacts;
use super::gap::{Fact, Partial};
use super::objects::{ObjectFacts, PruneTime};
use crate::api::Report;
use crate::check::options::CheckOptions;
use crate::model::crd::trim::UnverifiedTrim;
use crate::model::{Crd, Edit, Installer, Method, Obstacle, Provenance, StorageMove};
use crate::release::Origin;

/// One CRD as it is, and as the release will leave it.
pub struct CrdFacts {
    pub now: Crd,
    pub next: Crd,
    pub origin: Option<Origin>,
    /// Whether the release's document says nothing but what the cluster has.
    pub is_unchanged: bool,
    pub provenance: Provenance,
    pub storage_fix: StorageFix,
    pub unknown_fields: UnknownFields,
    /// The versions that nothing may name afterwards: they go, or are no longer served.
    pub leaving: BTreeSet<String>,
    /// Whether objects at the old stored versions fit the next storage version as they are.
    pub fits_unconverted: bool,
    /// Paths that the release's schemas have, and the live ones lack.
    pub new_fields: BTreeSet<String>,
    /// What else the release's CRD allows, and the live one does not. It is known only where that one may stay.
    pub new_features: BTreeSet<String>,
    /// The fewest served versions that between them show every stored value.
    pub full_views: BTreeSet<String>,
    pub collision: Option<Collision>,
    pub applies: Vec<ApplyFacts>,
    /// Whether our own guard has refused a dry run of the install.
    pub is_refused_by_guard: bool,
    pub objects: ObjectFacts,
    /// A dry run of the migration, where it is due and goes through a conversion webhook. Before a move of storage, it only
    /// compares the two versions' views.
    pub dry_run: Option<Fact<Report>>,
    /// Only for a release that should be installed already.
    pub serving: Partial<ServingFault>,
}

impl CrdFacts {
    /// For a CRD that stays as it is. `live` is its JSON.
    pub fn unchanged(now: Crd, live: &Value) -> Self {
        Self {
            next: now.clone(),
            now,
            origin: None,
            is_unchanged: true,
            provenance: Provenance::of(live),
            storage_fix: StorageFix::NotNeeded,
            unknown_fields: UnknownFields::AsTheReleaseSays,
            leaving: BTreeSet::new(),
            fits_unconverted: true,
            new_fields: BTreeSet::new(),
            new_features: BTreeSet::new(),
            full_views: BTreeSet::new(),
            collision: None,
            applies: Vec::new(),
            is_refused_by_guard: false,
            objects: ObjectFacts::not_read(),
            dry_run: None,
            serving: Partial::default(),
        }
    }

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
        options.includes_gone_versions() && self.now.generation != 1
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
        let is_stale =
            self.leaving.contains(version) || (options.includes_gone_versions() && !self.next.serves(version));
        (group == self.now.group && *kind == self.now.names.kind && is_stale).then_some(version)
    }

    /// Whether the objects must be rewritten before the release is installed.
    pub fn needs_migration(&self, options: &CheckOptions) -> bool {
        if options.migrates_none {
            return false;
        }
        options.migrates_all
            || self.drops(&self.now.storage_version)
            || self.old_versions().iter().any(|version| self.drops(version))
            || (self.drops_webhook() && self.now.needs_migration())
            || self.objects.metadata.as_ref().is_ok_and(|metadata| metadata.stale.objects.count > 0)
            || self.objects.mixed.as_ref().is_ok_and(|mixed| mixed.count > 0)
            || self.objects.prunings.iter().any(|pruning| pruning.when == PruneTime::Unserved && pruning.may_lose())
    }

    /// Whether that migration goes through a conversion webhook, to a version that can be read.
    pub fn converts_by_webhook(&self, options: &CheckOptions) -> bool {
        let can_be_read =
            matches!(self.storage_fix, StorageFix::NotNeeded | StorageFix::Move(StorageMove { was_served: true, .. }));
        self.now.webhook.is_some() && can_be_read && self.needs_migration(options)
    }

    /// The method whose refusal is a blocker, if one is known.
    pub fn deciding_method(&self, options: &CheckOptions) -> Option<Method> {
        options.for_origin(self.origin.as_ref()).method.or(self.provenance.last_method())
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
    Move(StorageMove),
    /// No version is shared. This entry of `spec.versions`, the release's storage version, can be added.
    Add(Value),
    /// Only an older version is left, and nobody asked for a rollback.
    OnlyOlder,
    /// No version is shared, and only a webhook could convert.
    Impossible,
}

/// What becomes of `preserveUnknownFields: true`, which only a CRD from apiextensions v1beta1 can have.
#[derive(Clone, Debug, PartialEq)]
pub enum UnknownFields {
    /// The live CRD and the release agree.
    AsTheReleaseSays,
    /// The release does not mention it, and its installer leaves it on.
    StayPreserved,
    /// The objects are judged as pruned by the release. This edit brings that about, if the install cannot.
    Pruned(Edit),
}

/// Names that another CRD of the group holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Collision {
    pub other: String,
    pub names: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServingFault {
    NotEstablished { said: String },
    BadCaBundle,
    Unreadable { version: String, cause: Obstacle },
}
