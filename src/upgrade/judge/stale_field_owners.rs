use crate::upgrade::facts::{CrdFacts, Facts, StaleManagers};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(crd: &CrdFacts, _: &Facts) -> Vec<Finding> {
    match crd.objects.census.as_ref().map(|census| &census.stale) {
        Ok(StaleManagers { objects, versions, managers }) if objects.count > 0 => {
            let cause = Cause::StaleFieldOwners { versions: versions.clone(), managers: managers.clone() };
            vec![Finding::new(crd.name(), cause).with_objects(objects.clone())]
        }
        Err(gap) if crd.leaving.iter().any(|version| crd.drops(version)) => {
            vec![Finding::unchecked(crd.name(), Code::StaleFieldOwners, gap)]
        }
        _ => Vec::new(),
    }
}
