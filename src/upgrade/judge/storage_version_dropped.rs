use crate::model::version::is_older;
use crate::upgrade::facts::{CrdFacts, Facts, StorageFix};
use crate::upgrade::finding::{Cause, Finding};

pub fn judge(crd: &CrdFacts, _: &Facts) -> Vec<Finding> {
    let (storage, next) = (&crd.now.storage_version, &crd.next.storage_version);
    let cause = match &crd.storage_fix {
        StorageFix::Move(step) if crd.drops(storage) => {
            let was_storage = crd.now.old_stored_versions().any(|version| version == next);
            Cause::StorageVersionDropped { step: step.clone(), is_rollback: was_storage || is_older(next, storage) }
        }
        StorageFix::OnlyOlder => Cause::OnlyOlderVersionLeft { storage: storage.clone() },
        _ => return Vec::new(),
    };
    vec![Finding::new(crd.name(), cause)]
}
