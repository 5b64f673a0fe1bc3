use std::collections::BTreeSet;

use crate::upgrade::facts::{CrdFacts, Facts, StorageFix};
use crate::upgrade::finding::{Cause, Finding};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let lost = crd.objects.lost_version.clone().filter(|version| crd.drops(version));
    let lost = lost.map(|version| Cause::StoredAtLostVersion { version });
    lost.into_iter().chain(old_versions(crd, facts)).map(|cause| Finding::new(crd.name(), cause)).collect()
}

fn old_versions(crd: &CrdFacts, facts: &Facts) -> Vec<Cause> {
    // With no version in common, that finding names the stored ones.
    if matches!(crd.storage_fix, StorageFix::Add(_) | StorageFix::Impossible) {
        return Vec::new();
    }
    let mut old = crd.old_versions();
    // The API server goes by its list even with no objects. A doubt about that list is only about objects.
    if crd.objects.are_none() && facts.server.is_some() {
        old.retain(|version| crd.doubt_about(version).is_none());
    }
    let dropped = old.iter().filter(|version| crd.drops(version)).cloned();
    let (listed, unlisted): (BTreeSet<_>, BTreeSet<_>) =
        dropped.partition(|version| crd.doubt_about(version).is_none());
    let mut causes = Vec::new();
    if !listed.is_empty() {
        causes.push(Cause::StoredVersionDropped { versions: listed });
    }
    if let Some(doubt) = unlisted.first().and_then(|version| crd.doubt_about(version)) {
        causes.push(Cause::UnlistedVersionDropped { versions: unlisted, doubt });
    }
    if causes.is_empty() && crd.drops_webhook() && !old.is_empty() {
        let doubt = old.iter().find_map(|version| crd.doubt_about(version));
        causes.push(Cause::WebhookDropped { versions: old, fit: crd.fits_unconverted, doubt });
    }
    causes
}
