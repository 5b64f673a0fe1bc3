use crate::upgrade::facts::{CrdFacts, Facts, StorageFix};
use crate::upgrade::finding::{Cause, Finding};

pub fn judge(crd: &CrdFacts, _: &Facts) -> Vec<Finding> {
    let stored = crd.now.stored_versions.iter().cloned().collect();
    let cause = match &crd.storage_fix {
        StorageFix::Add(entry) => Cause::NoCommonVersion { stored, entry: entry.clone() },
        StorageFix::Impossible if crd.next.versions.is_empty() => {
            Cause::NoVersionLeft { storage: crd.now.storage_version.clone() }
        }
        StorageFix::Impossible => Cause::NeedsReleaseBetween { stored, next: crd.next.storage_version.clone() },
        _ => return Vec::new(),
    };
    vec![Finding::new(crd.name(), cause)]
}
