//! One CRD as it is, beside the release's: all that can be told from the two alone.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pruning_off;
use crate::api::Reason;
use crate::check::facts::{CrdFacts, StorageFix, UnknownFields};
use crate::model::crd::edit::open_version;
use crate::model::crd::json::version_entry;
use crate::model::crd::version::{is_older, priority};
use crate::model::{Definition, Obstacle, StorageMove, validate};
use crate::release::Retirement;

pub struct CrdChange {
    pub now: Definition,
    pub next: Definition,
    pub now_value: Value,
    pub next_value: Value,
}

pub fn unreadable(error: serde_json::Error) -> Obstacle {
    Obstacle::new(Reason::RequestFailed, format!("a CRD cannot be understood: {error}"))
}

impl CrdChange {
    pub fn new(now_value: Value, next_value: Value) -> Result<Self, Obstacle> {
        let [now, next] = [&now_value, &next_value].map(|crd| Definition::from_value(crd).map_err(unreadable));
        Ok(Self { now: now?, next: next?, now_value, next_value })
    }

    /// The facts that take no request. `retirement` is set if the user has only named versions to drop.
    pub fn facts(&self, retirement: Option<&Retirement>) -> CrdFacts {
        let Self { now, next, .. } = self;
        let leaves =
            |name: &String| next.crd.version(name).is_none() || (now.crd.serves(name) && !next.crd.serves(name));
        let mut facts = CrdFacts {
            next: next.crd.clone(),
            is_unchanged: false,
            storage_fix: self.storage_fix(retirement.is_none_or(|retirement| retirement.is_named)),
            leaving: now.crd.version_names().into_iter().filter(leaves).collect(),
            full_views: self.full_views(),
            ..CrdFacts::unchanged(now.crd.clone(), &self.now_value)
        };
        if pruning_off::are_preserved(&self.now_value) && !pruning_off::are_preserved(&self.next_value) {
            let edit = pruning_off::start_pruning(now, &self.now_value, next);
            facts.unknown_fields = UnknownFields::Pruned(edit);
        }
        // References outlive the version that they name, so one that is gone already can still be asked about.
        if let Some(Retirement { versions, is_named: true }) = retirement {
            facts.leaving.extend(versions.clone());
        }
        let fits = |version: &String| now.schema(version).paths_missing_in(next.storage_schema()).is_empty();
        facts.fits_unconverted = facts.old_versions().iter().all(fits);
        for version in next.crd.served().filter(|version| now.crd.serves(&version.name)) {
            facts.new_fields.extend(next.schema(&version.name).paths_missing_in(now.schema(&version.name)));
        }
        facts
    }

    /// What the release's CRD allows and the live one does not, besides versions and fields.
    pub fn new_features(&self) -> BTreeSet<String> {
        let Self { now, next, .. } = self;
        let short_names = next.crd.names.short_names.iter().filter(|name| !now.crd.names.short_names.contains(name));
        let mut features: BTreeSet<_> = short_names.map(|name| format!("the short name {name}")).collect();
        for version in next.crd.served().map(|version| &version.name).filter(|name| now.crd.serves(name)) {
            let entries = version_entry(&self.now_value, version).zip(version_entry(&self.next_value, version));
            let Some((ours, theirs)) = entries else { continue };
            let is_new = |name: &&str| ours["subresources"][name].is_null() && !theirs["subresources"][name].is_null();
            features
                .extend(["status", "scale"].into_iter().filter(is_new).map(|name| format!("the {name} subresource")));
            let selectable = |entry: &Value| -> BTreeSet<String> {
                let fields = entry["selectableFields"].as_array().into_iter().flatten();
                fields.filter_map(|field| Some(format!("the field selector {}", field["jsonPath"].as_str()?))).collect()
            };
            features.extend(&selectable(theirs) - &selectable(ours));
            let lifted = validate::lifted(now.schema(version), next.schema(version));
            features.extend(lifted.iter().map(|rule| format!("a looser rule than {rule}")));
        }
        features
    }

    fn storage_fix(&self, may_roll_back: bool) -> StorageFix {
        let (now, next) = (&self.now.crd, &self.next.crd);
        let storage = &now.storage_version;
        let is_dropped = next.version(storage).is_none();
        let is_cut =
            *storage != next.storage_version && self.is_cut(storage) && now.version(&next.storage_version).is_some();
        if !is_dropped && !is_cut {
            return StorageFix::NotNeeded;
        }
        let shared = now.versions.iter().filter(|version| next.version(&version.name).is_some());
        match shared
            .max_by_key(|version| (version.name == next.storage_version, version.served, priority(&version.name)))
        {
            Some(to) if !may_roll_back && is_older(&to.name, storage) => StorageFix::OnlyOlder,
            Some(to) => {
                StorageFix::Move(StorageMove { from: storage.clone(), to: to.name.clone(), was_served: to.served })
            }
            None => match version_entry(&self.next_value, &next.storage_version) {
                Some(entry) if now.webhook.is_none() && next.webhook.is_none() => {
                    let mut entry = entry.clone();
                    entry["served"] = true.into();
                    // While pruning is off, the API server would refuse a schema that has a default.
                    if pruning_off::are_preserved(&self.now_value) {
                        entry["schema"] = open_version(&next.storage_version, true)["schema"].take();
                    }
                    StorageFix::Add(entry)
                }
                _ => StorageFix::Impossible,
            },
        }
    }

    /// With a webhook, any view is as good as another. Without one, a version shows only what its own schema has.
    fn full_views(&self) -> BTreeSet<String> {
        let Definition { crd, .. } = &self.now;
        let covers = |wide: &str, narrow: &str| {
            crd.webhook.is_some() || self.now.schema(narrow).paths_missing_in(self.now.schema(wide)).is_empty()
        };
        let mut views: Vec<&str> = Vec::new();
        for version in crd.served().map(|version| &version.name).filter(|name| crd.may_store(name)) {
            if !views.iter().any(|view| covers(view, version)) {
                views.retain(|view| !covers(version, view));
                views.push(version);
            }
        }
        if views.is_empty() {
            views.extend(crd.served().next().map(|version| version.name.as_str()));
        }
        views.into_iter().map(str::to_owned).collect()
    }

    /// Whether the release keeps the version only as a name: unserved, and with less of a schema.
    fn is_cut(&self, version: &str) -> bool {
        !self.next.crd.serves(version)
            && !self.now.schema(version).paths_missing_in(self.next.schema(version)).is_empty()
    }
}
