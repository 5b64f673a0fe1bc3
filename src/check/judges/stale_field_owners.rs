use crate::check::{Code, CrdFacts, Facts, Finding, Fix, Judge, JudgeRule, Repair, StaleManagers};
use crate::model::text::list;

pub const JUDGE: Judge =
    Judge::new(Code::StaleFieldOwners, "whether managedFields name a version that goes", JudgeRule::OncePerCrd(find))
        .needs_cluster();

fn find(crd: &CrdFacts, _: &Facts) -> Option<Finding> {
    match crd.objects.metadata.as_ref().map(|metadata| &metadata.stale) {
        Ok(StaleManagers { objects, versions, managers }) if objects.count > 0 => {
            let message = format!(
                "the managedFields of {objects} name {}, for {}. Once that is gone, every server-side apply of them fails",
                list(versions, 10),
                list(managers, 10)
            );
            let finding = JUDGE.blocker(crd.name(), message, Fix::prepare());
            Some(finding.with_objects(objects.clone()).with_repair(Repair::migrate(versions.clone(), None)))
        }
        Err(gap) if crd.leaving.iter().any(|version| crd.drops(version)) => Some(JUDGE.unchecked(crd.name(), gap)),
        _ => mixed_owners(crd),
    }
}

fn mixed_owners(crd: &CrdFacts) -> Option<Finding> {
    match &crd.objects.mixed {
        Ok(mixed) if mixed.count == 0 => None,
        Ok(mixed) => {
            let finding = JUDGE.blocker(crd.name(), mixed.describe(), Fix::prepare());
            Some(finding.with_repair(Repair::migrate([], None)))
        }
        // The release is not the cause of what may be there.
        Err(gap) => Some(JUDGE.unchecked_if(false, crd.name(), gap)),
    }
}
