use super::phrases::add_newer_version;
use crate::check::{Code, CrdFacts, Facts, Finding, Fix, Judge, JudgeRule, Repair, StorageFix};
use crate::model::Edit;
use crate::model::crd::version::is_older;

pub const JUDGE: Judge = Judge::new(
    Code::StorageVersionDropped,
    "whether the release lacks the storage version",
    JudgeRule::OncePerCrd(find),
);

fn find(crd: &CrdFacts, _: &Facts) -> Option<Finding> {
    let (storage, next) = (&crd.now.storage_version, &crd.next.storage_version);
    match &crd.storage_fix {
        StorageFix::Move(step) if crd.drops(storage) => {
            let is_rollback = crd.now.old_stored_versions().any(|version| version == next) || is_older(next, storage);
            let message = format!(
                "the release lacks the live storage version {storage}{}, so it will be refused until the objects are moved to {}",
                if is_rollback { " (a rollback)" } else { "" },
                step.to
            );
            let repair = Repair::migrate([storage.clone()], Some(Edit::MoveStorage(step.clone())));
            Some(JUDGE.blocker(crd.name(), message, Fix::prepare()).with_repair(repair))
        }
        StorageFix::OnlyOlder => {
            let message = format!("{storage} is the storage version, and the CRD has no newer one");
            Some(JUDGE.blocker(crd.name(), message, add_newer_version(storage)))
        }
        _ => None,
    }
}
