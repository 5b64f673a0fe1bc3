//! The narrower schemas that a CRD's objects will have to fit, and when.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::change::CrdChange;
use crate::check::facts::{PruneTime, StorageFix};
use crate::model::crd::version::priority;
use crate::model::loss::{self, Transform};
use crate::model::saved::{self, SavedValue};
use crate::model::server::ServerVersion;
use crate::model::{AcceptedLoss, Crd, ObjectView, Schema, path};

/// What the live `version` shows, by the schema `from`, will have to fit the schema `to`.
#[derive(Clone, PartialEq)]
pub struct Narrowing {
    pub version: String,
    pub when: PruneTime,
    pub from: Arc<Schema>,
    pub to: Arc<Schema>,
    /// The version that kubectl will prefer, if `to` is that one's schema.
    pub preferred: Option<String>,
    /// This narrowing does not answer for a value that one of these schemas lacks.
    pub within: Vec<Arc<Schema>>,
}

impl Narrowing {
    /// The paths that it would prune, whether or not an object holds them.
    pub fn at_risk(&self) -> BTreeSet<String> {
        let mut paths = self.from.paths_missing_in(&self.to);
        for schema in &self.within {
            let outside = self.from.paths_missing_in(schema);
            paths.retain(|at| !outside.iter().any(|outside| path::is_within(at, outside)));
        }
        paths
    }

    pub fn may_harm(&self) -> bool {
        !self.at_risk().is_empty() || self.from.is_retyped_in(&self.to)
    }

    /// The part of an object that this narrowing answers for.
    pub fn at_stake<'v>(&self, value: &'v Value) -> Cow<'v, Value> {
        let mut value = Cow::Borrowed(value);
        self.within.iter().for_each(|schema| schema.prune(value.to_mut()));
        value
    }

    /// Whether the object's types are right until it meets this narrowing.
    pub fn was_fit(&self, value: &Value, server: ServerVersion) -> bool {
        self.within.iter().chain([&self.from]).all(|schema| schema.violation_on(server, value).is_none())
    }

    pub fn values_to_save(&self, value: &Value, accepted: &AcceptedLoss) -> Vec<SavedValue> {
        let value = self.at_stake(value);
        let (before, after) = (ObjectView { value: &value, schema: &self.from }, self.to.decoded(&value));
        saved::to_save(before, &after, &loss::compare(before, &after, Transform::Pruning), accepted)
    }
}

/// Only those that could harm an object.
pub fn of(change: &CrdChange, fix: &StorageFix) -> Vec<Narrowing> {
    let (now, next) = (&change.now, &change.next);
    let (stored_at, migrated_to) = match fix {
        StorageFix::Move(step) => (step.to.as_str(), now.schema(&step.to)),
        StorageFix::Add(_) => (next.crd.storage_version.as_str(), next.storage_schema()),
        StorageFix::NotNeeded => (now.crd.storage_version.as_str(), now.storage_schema()),
        StorageFix::OnlyOlder | StorageFix::Impossible => return Vec::new(),
    };
    let (mut all, mut by_kubectl) = (Vec::new(), Vec::new());
    for version in now.crd.versions.iter().map(|version| version.name.as_str()) {
        let narrowing = |to: &Arc<Schema>, when| Narrowing {
            version: version.to_owned(),
            when,
            from: now.schema(version).clone(),
            to: to.clone(),
            preferred: None,
            within: Vec::new(),
        };
        let (may_store, is_kept) = (now.crd.may_store(version), next.crd.version(version).is_some());
        if is_kept && (version == stored_at || (now.crd.serves(version) && next.crd.serves(version))) {
            all.push(narrowing(next.schema(version), PruneTime::Install));
        } else if is_kept && may_store {
            // The server prunes by the schema of the version that an object is stored at, as it reads it.
            all.push(narrowing(next.schema(version), PruneTime::Unserved));
        }
        if may_store && now.crd.webhook.is_none() {
            all.push(narrowing(migrated_to, PruneTime::Migration));
        }
        // With no webhook in the release, the next write of any client prunes by its storage version, and by the version
        // that it goes through. A doubt about storedVersions alone is no reason to hold up a release that drops nothing.
        let is_listed = now.crd.stored_versions.iter().any(|stored| stored == version);
        let loses_webhook = may_store && now.crd.webhook.is_some();
        if next.crd.webhook.is_none() && (is_listed || loses_webhook || version == stored_at) {
            // With no version in common, the migration brings the values of every stored version along.
            let stays = version == stored_at || matches!(fix, StorageFix::Add(_));
            all.push(narrowing(
                next.storage_schema(),
                if version == stored_at { PruneTime::Install } else { PruneTime::Unmigrated },
            ));
            // What a version's own schema loses is judged above.
            by_kubectl.extend(preferred(&next.crd).filter(|name| *name != version).map(|name| Narrowing {
                preferred: Some(name.to_owned()),
                // What the storage version lacks is lost whichever version is used, and has a finding of its own.
                within: vec![next.storage_schema().clone()],
                ..narrowing(next.schema(name), if stays { PruneTime::Install } else { PruneTime::Unmigrated })
            }));
        }
    }
    all.extend(without_needless_blind_spots(change, &by_kubectl));
    all.retain(Narrowing::may_harm);
    all
}

/// kubectl uses the served version of the highest priority. `None` if that is the storage version.
pub fn preferred(crd: &Crd) -> Option<&str> {
    let highest = crd.served().map(|version| version.name.as_str()).max_by_key(|name| priority(name));
    highest.filter(|name| *name != crd.storage_version)
}

/// An unserved version cannot be looked through. That leaves no doubt where a served one shows the same paths.
fn without_needless_blind_spots(change: &CrdChange, all: &[Narrowing]) -> Vec<Narrowing> {
    let is_served = |narrowing: &&Narrowing| change.now.crd.serves(&narrowing.version);
    let shown: BTreeSet<_> = all.iter().filter(is_served).flat_map(Narrowing::at_risk).collect();
    all.iter().filter(|narrowing| is_served(narrowing) || !narrowing.at_risk().is_subset(&shown)).cloned().collect()
}
