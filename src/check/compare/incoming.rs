//! A change of one CRD that is about to be stored. No migration comes before it, and its sender is not known.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::CrdChange;
use super::narrowing::{self, Narrowing};
use super::objects::ObjectChecks;
use crate::check::facts::{CrdFacts, PruneTime, StorageFix};
use crate::model::server::ServerVersion;
use crate::model::{AcceptedLoss, Crd, Definition, path};

pub struct IncomingChange {
    change: CrdChange,
    /// Only what this change newly puts at risk.
    pub narrowings: Vec<Narrowing>,
    /// By the annotation of the live CRD, or of the incoming one.
    pub accepted: AcceptedLoss,
}

impl IncomingChange {
    pub fn new(now: Definition, next: Definition) -> Self {
        let accepted = now.crd.overrides.accepted.union(&next.crd.overrides.accepted);
        // Only installers and validation rules need the CRDs' JSON, and neither is judged here.
        let change = CrdChange { now, next, now_value: Value::Null, next_value: Value::Null };
        let mut narrowings: Vec<Narrowing> = Vec::new();
        for mut narrowing in narrowing::of(&change, &StorageFix::NotNeeded) {
            match narrowing.when {
                PruneTime::Migration => continue,
                PruneTime::Unserved => narrowing.when = PruneTime::Unmigrated,
                PruneTime::Install | PruneTime::Unmigrated => {}
            }
            if change.now.crd.webhook.is_none() {
                leave_out_earlier_loss(&mut narrowing, &change);
                read_through_widest_view(&mut narrowing, &change.now);
            }
            if narrowing.may_harm() && !narrowings.contains(&narrowing) {
                narrowings.push(narrowing);
            }
        }
        Self { change, narrowings, accepted }
    }

    pub fn now(&self) -> &Crd {
        &self.change.now.crd
    }

    pub fn next(&self) -> &Crd {
        &self.change.next.crd
    }

    /// The facts that take no request.
    pub fn facts(&self) -> CrdFacts {
        CrdFacts { storage_fix: StorageFix::NotNeeded, ..self.change.facts(None) }
    }

    pub fn checks(&self, server: ServerVersion) -> ObjectChecks {
        ObjectChecks::for_unknown_sender(&self.narrowings, &self.accepted, server)
    }

    /// The versions that go, although objects may be stored at them.
    pub fn stranded_versions(&self) -> BTreeSet<String> {
        let mut versions = BTreeSet::from_iter(self.now().version_names());
        versions.retain(|version| self.next().version(version).is_none() && self.now().may_store(version));
        versions
    }

    /// Whether the two CRDs alone leave a doubt.
    pub fn needs_objects(&self) -> bool {
        !self.narrowings.is_empty() || !self.stranded_versions().is_empty()
    }

    /// Whether that doubt is about more than values of `status`, whose loss blocks nothing.
    pub fn may_block(&self) -> bool {
        let reaches_beyond_status = |narrowing: &Narrowing| {
            narrowing.at_risk().iter().any(|at| !path::is_within(at, "status"))
                || narrowing.from.is_retyped_in(&narrowing.to)
        };
        self.narrowings.iter().any(reaches_beyond_status) || !self.stranded_versions().is_empty()
    }
}

/// With no webhook, any write already prunes by the live storage version, and kubectl's by the version that it prefers.
/// That is no reason to refuse a later change. But a version's own schema decides what can still be read and rescued.
fn leave_out_earlier_loss(narrowing: &mut Narrowing, CrdChange { now, next, .. }: &CrdChange) {
    let is_own_schema = std::sync::Arc::ptr_eq(&narrowing.to, next.schema(&narrowing.version));
    if !is_own_schema && narrowing.version != now.crd.storage_version {
        narrowing.within.push(now.storage_schema().clone());
    }
    if narrowing.preferred.is_some() {
        narrowing.within.extend(narrowing::preferred(&now.crd).map(|version| now.schema(version).clone()));
    }
}

/// With no webhook, a version shows all that a narrower one does. So one list can serve several versions.
fn read_through_widest_view(narrowing: &mut Narrowing, now: &Definition) {
    let shows_all_of = |wide: &str, narrow: &str| now.schema(narrow).paths_missing_in(now.schema(wide)).is_empty();
    let width = |wide: &&str| now.crd.versions.iter().filter(|narrow| shows_all_of(wide, &narrow.name)).count();
    let mut views: Vec<_> = now.crd.served().map(|version| version.name.as_str()).collect();
    views.retain(|wide| shows_all_of(wide, &narrowing.version));
    // Of equals the last wins, and that should be the storage version.
    let Some(widest) = views.into_iter().rev().max_by_key(width) else { return };
    if !shows_all_of(&narrowing.version, widest) {
        narrowing.within.push(narrowing.from.clone());
    }
    widest.clone_into(&mut narrowing.version);
}
