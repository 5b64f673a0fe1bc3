use std::collections::BTreeSet;

use super::phrases::{add_newer_version, release_in_between};
use crate::check::{Code, CrdFacts, Facts, Finding, Fix, Judge, JudgeRule, Repair, StorageFix};
use crate::model::Edit;
use crate::model::text::list;

pub const JUDGE: Judge = Judge::new(
    Code::NoCommonVersion,
    "whether the release shares a version with the live CRD",
    JudgeRule::OncePerCrd(find),
);

fn find(crd: &CrdFacts, _: &Facts) -> Option<Finding> {
    let (storage, stored) = (&crd.now.storage_version, BTreeSet::from_iter(crd.now.stored_versions.clone()));
    let shown = list(&stored, 10);
    let message =
        format!("the release shares no version with the live CRD, which stores {shown}, so it will be refused");
    match &crd.storage_fix {
        StorageFix::Add(entry) => {
            let repair = Repair::migrate(stored, Some(Edit::AddVersion(entry.clone())));
            Some(JUDGE.blocker(crd.name(), message, Fix::prepare()).with_repair(repair))
        }
        StorageFix::Impossible if crd.next.versions.is_empty() => {
            let message = format!("without {storage} no version would be left, and a CRD needs one");
            Some(JUDGE.blocker(crd.name(), message, add_newer_version(storage)))
        }
        StorageFix::Impossible => Some(JUDGE.blocker(
            crd.name(),
            message,
            Fix::by_hand(release_in_between(&shown, &crd.next.storage_version)),
        )),
        _ => None,
    }
}
