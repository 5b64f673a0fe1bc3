//! From facts to findings, one file a code. No judge sees another's result.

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
mod not_rendered;
mod objects_invalid;
mod phrases;
mod release_too_large;
mod stale_field_owners;
mod stale_owner_references;
mod storage_version_dropped;
mod stored_version_dropped;
mod unreadable_edit;
mod version_in_use;

use std::collections::BTreeMap;

use super::{Code, Evidence, Facts, Finding, Fix, Gap, Judge, Repair};
use crate::api::Report;
use crate::model::Obstacle;

fn judge_of(code: Code) -> Judge {
    match code {
        Code::StoredVersionDropped => stored_version_dropped::JUDGE,
        Code::StorageVersionDropped => storage_version_dropped::JUDGE,
        Code::NoCommonVersion => no_common_version::JUDGE,
        Code::StaleFieldOwners => stale_field_owners::JUDGE,
        Code::DataLoss => data_loss::JUDGE,
        Code::CrdRemoved => crd_removed::JUDGE,
        Code::ConversionUnavailable => conversion_unavailable::JUDGE,
        Code::ApplyRejected => apply_rejected::JUDGE,
        Code::CrdNotServed => crd_not_served::JUDGE,
        Code::ObjectsInvalid => objects_invalid::JUDGE,
        Code::ManifestInvalid => manifest_invalid::JUDGE,
        Code::ManifestUsesDroppedVersion => manifest_uses_dropped_version::JUDGE,
        Code::CrdMissing => crd_missing::JUDGE,
        Code::VersionInUse => version_in_use::JUDGE,
        Code::StaleOwnerReferences => stale_owner_references::JUDGE,
        Code::HelmReleaseStale => helm_release_stale::JUDGE,
        Code::AdmissionRuleStale => admission_rule_stale::JUDGE,
        Code::CompetingInstallers => competing_installers::JUDGE,
        Code::UnreadableEdit => unreadable_edit::JUDGE,
        Code::ReleaseTooLarge => release_too_large::JUDGE,
        Code::NotRendered => not_rendered::JUDGE,
    }
}

/// What a code is about.
pub fn question(code: Code) -> &'static str {
    judge_of(code).question
}

pub struct Checked {
    pub facts: Facts,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// The codes that were not looked for in full, each with the first cause, or the first failure.
    pub skipped: BTreeMap<Code, Gap>,
}

pub fn judge(facts: Facts) -> Checked {
    let (mut findings, mut skipped) = (Vec::new(), BTreeMap::new());
    for judge in Code::all().map(judge_of) {
        if judge.needs_cluster && !facts.has_cluster() {
            skipped.insert(judge.code, Gap::NoCluster);
        }
        for finding in judge.find(&facts) {
            if let Evidence::Unchecked(gap) = &finding.evidence {
                if gap.replaces(skipped.get(&judge.code)) {
                    skipped.insert(judge.code, gap.clone());
                }
                // What the user chose not to show us is listed as skipped. Only a check that failed is a finding.
                if !gap.is_failure() {
                    continue;
                }
            }
            if !is_about_unapplied_crd(&finding, &facts) {
                findings.push(complete(finding, &facts));
            }
        }
    }
    findings.sort_by_cached_key(|finding| (finding.severity, finding.resource.clone(), finding.code));
    findings.dedup();
    // Files with no CRD hold nothing that a cluster could tell more about.
    if !facts.has_cluster() && facts.crds.is_empty() && facts.new_crds.is_empty() && findings.is_empty() {
        skipped.retain(|_, gap| *gap != Gap::NoCluster);
    }
    Checked { facts, findings, skipped }
}

/// Flux will not apply a CRD in a chart's `crds/` unless it is told to, so all that can go wrong is its absence.
fn is_about_unapplied_crd(finding: &Finding, facts: &Facts) -> bool {
    let origin = facts.crds.iter().find(|crd| crd.name() == finding.resource).and_then(|crd| crd.origin.as_ref());
    !matches!(finding.code, Code::CrdMissing | Code::CrdRemoved)
        && !facts.options.installed
        && origin.is_some_and(|origin| origin.deployer.is_some() && origin.is_skipped(None, true))
}

impl Checked {
    /// Adds the loss that a trial move of storage found. Once storage is back, no survey can see it.
    pub fn add_trial(&mut self, report: &Report) {
        if let Some(loss) = data_loss::lost_in_conversion(report) {
            self.findings
                .retain(|other| other.resource != loss.resource || other.evidence != Evidence::ConversionUntried);
            self.findings.insert(0, complete(loss, &self.facts));
        }
    }

    /// For references that are left after their repair. The same command again would get no further.
    pub fn add_failed_repair(&mut self, cause: &Obstacle) {
        for finding in self.findings.iter_mut().filter(|it| it.repair.as_ref().is_some_and(Repair::repoints)) {
            (finding.fix, finding.repair) = (Fix::by_hand(&cause.message), None);
            finding.evidence = Evidence::RepairFailed;
        }
    }
}

/// Adds what every finding has: the place of its CRD, unless it has places of its own, and whether it is ignored.
fn complete(mut finding: Finding, facts: &Facts) -> Finding {
    if finding.locations.is_empty() {
        let changed = facts.crds.iter().find(|crd| crd.name() == finding.resource).and_then(|crd| crd.origin.as_ref());
        let new = || facts.new_crds.iter().find(|crd| crd.next.name == finding.resource).map(|crd| &crd.origin);
        match changed.or_else(new) {
            // In a repository of many deployers, nothing else tells where the CRD comes from.
            Some(origin) if origin.deployer.is_some() => finding = finding.caused_at(Some(&origin.place)),
            origin => finding.locations.extend(origin.map(|origin| origin.place.clone())),
        }
    }
    finding.is_ignored = facts.options.ignored.iter().any(|ignore| finding.is_covered_by(ignore));
    finding
}

#[cfg(test)]
mod tests;
