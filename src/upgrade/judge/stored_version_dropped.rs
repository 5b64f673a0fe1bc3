use std::collections::BTreeSet;

use crate::upgrade::facts::{CrdFacts, Facts, StorageFix};
use crate::upgrade::finding::{Cause, Finding};

pub fn judge(crd: &CrdFacts, _: &Facts) -> Vec<Finding> {
    let lost = crd.objects.lost_version.clone().filter(|version| crd.drops(version));
    let lost = lost.map(|version| Cause::StoredAtLostVersion { version });
    lost.into_iter().chain(old_versions(crd)).map(|cause| Finding::new(crd.name(), cause)).collect()
}

fn old_versions(crd: &CrdFacts) -> Option<Cause> {
    // With no version in common, that finding names the stored ones.
    if matches!(crd.storage_fix, StorageFix::Add(_) | StorageFix::Impossible) {
        return None;
    }
    let old: BTreeSet<String> = crd.now.old_stored_versions().cloned().collect();
    let dropped: BTreeSet<String> = old.iter().filter(|version| crd.drops(version)).cloned().collect();
    if !dropped.is_empty() {
        Some(Cause::StoredVersionDropped { versions: dropped })
    } else if crd.drops_webhook() && !old.is_empty() {
        Some(Cause::WebhookDropped { versions: old, fit: crd.fits_unconverted })
    } else {
        None
    }
}
