//! From facts to findings, one file a code. No judge sees another's result, and none changes anything.

mod admission_rule_stale;
mod apply_rejected;
mod competing_installers;
mod conversion_unavailable;
mod crd_missing;
mod crd_not_served;
mod crd_removed;
mod data_loss;
mod helm_release_stale;
mod manifest_invalid;
mod manifest_uses_dropped_version;
mod no_common_version;
mod objects_invalid;
mod stale_field_owners;
mod stale_owner_references;
mod storage_version_dropped;
mod stored_version_dropped;
mod unreadable_edit;
mod version_in_use;

use std::collections::BTreeMap;

pub use data_loss::lost_in_conversion;

use super::Checked;
use super::facts::{CrdFacts, Facts, Gap, Manifest, StorageFix};
use super::finding::{Cause, Code, Finding, Repoint};

fn judge(code: Code, facts: &Facts) -> Vec<Finding> {
    let each_crd =
        |judge: fn(&CrdFacts, &Facts) -> Vec<Finding>| facts.crds.iter().flat_map(|crd| judge(crd, facts)).collect();
    match code {
        Code::StoredVersionDropped => each_crd(stored_version_dropped::judge),
        Code::StorageVersionDropped => each_crd(storage_version_dropped::judge),
        Code::NoCommonVersion => each_crd(no_common_version::judge),
        Code::StaleFieldOwners => each_crd(stale_field_owners::judge),
        Code::DataLoss => each_crd(data_loss::judge),
        Code::CrdRemoved => crd_removed::judge(facts),
        Code::ConversionUnavailable => each_crd(conversion_unavailable::judge),
        Code::ApplyRejected => apply_rejected::judge(facts),
        Code::CrdNotServed => crd_not_served::judge(facts),
        Code::ObjectsInvalid => each_crd(objects_invalid::judge),
        Code::ManifestInvalid => manifest_invalid::judge(facts),
        Code::ManifestUsesDroppedVersion => manifest_uses_dropped_version::judge(facts),
        Code::CrdMissing => crd_missing::judge(facts),
        Code::VersionInUse => each_crd(version_in_use::judge),
        Code::StaleOwnerReferences => each_crd(stale_owner_references::judge),
        Code::HelmReleaseStale => each_crd(helm_release_stale::judge),
        Code::AdmissionRuleStale => each_crd(admission_rule_stale::judge),
        Code::CompetingInstallers => each_crd(competing_installers::judge),
        Code::UnreadableEdit => each_crd(unreadable_edit::judge),
    }
}

/// Files can show some of what these codes are about, but never all of it.
const NEED_A_CLUSTER: [Code; 8] = [
    Code::StaleFieldOwners,
    Code::ConversionUnavailable,
    Code::ApplyRejected,
    Code::VersionInUse,
    Code::StaleOwnerReferences,
    Code::HelmReleaseStale,
    Code::AdmissionRuleStale,
    Code::CompetingInstallers,
];

pub fn all(facts: Facts) -> Checked {
    let (mut findings, mut skipped) = (Vec::new(), BTreeMap::new());
    if facts.server.is_none() {
        skipped.extend(NEED_A_CLUSTER.map(|code| (code, Gap::NoCluster)));
    }
    for mut finding in Code::all().flat_map(|code| judge(code, &facts)) {
        if let Cause::Unchecked { code, gap, .. } = &finding.cause {
            if gap.replaces(skipped.get(code)) {
                skipped.insert(*code, gap.clone());
            }
            // What the user chose not to show us is listed, but only a look that failed is a finding.
            if !gap.is_failure() {
                continue;
            }
        }
        complete(&mut finding, &facts);
        findings.push(finding);
    }
    findings.sort_by_cached_key(|finding| (finding.severity(), finding.resource.clone(), finding.code()));
    findings.dedup();
    Checked { facts, findings, skipped }
}

/// Adds what every finding has: the place of its CRD, unless it has places of its own, and whether it is ignored.
pub fn complete(finding: &mut Finding, facts: &Facts) {
    if finding.locations.is_empty() {
        let changed = facts.crds.iter().find(|crd| crd.name() == finding.resource).and_then(|crd| crd.origin.as_ref());
        let new = || facts.new_crds.iter().find(|crd| crd.next.name == finding.resource).map(|crd| &crd.origin);
        finding.locations.extend(changed.or_else(new).map(|origin| origin.place.clone()));
    }
    finding.is_ignored = facts.options.ignored.iter().any(|ignore| ignore.covers(finding));
}

/// A finding whose evidence is these manifests.
fn about_manifests(resource: &str, manifests: Vec<Manifest>, cause: impl FnOnce(Vec<Manifest>) -> Cause) -> Finding {
    let objects = manifests.iter().map(|manifest| manifest.name.clone()).collect();
    let locations = manifests.iter().map(|manifest| manifest.place.clone()).collect();
    Finding { locations, ..Finding::new(resource, cause(manifests)).with_objects(objects) }
}

/// The manifests that have a key, by that key.
fn manifests_by<K: Ord>(facts: &Facts, key: impl Fn(&Manifest) -> Option<K>) -> BTreeMap<K, Vec<Manifest>> {
    let mut groups: BTreeMap<K, Vec<Manifest>> = BTreeMap::new();
    for manifest in facts.manifests.iter().flatten() {
        if let Some(key) = key(manifest) {
            groups.entry(key).or_default().push(manifest.clone());
        }
    }
    groups
}

/// A reference may be repointed only at a version that is served by then, or it would be broken until the install.
fn repoint(crd: &CrdFacts, from: &str) -> Repoint {
    let to = match &crd.storage_fix {
        StorageFix::Add(entry) => entry["name"].as_str().filter(|version| crd.next.serves(version)),
        _ => crd.successor().filter(|version| crd.now.serves(version)),
    };
    Repoint {
        group: crd.now.group.clone(),
        kind: crd.now.names.kind.clone(),
        from: from.to_owned(),
        to: to.map(str::to_owned),
    }
}

#[cfg(test)]
mod tests;
