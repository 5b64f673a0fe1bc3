use crate::upgrade::facts::{Facts, Gap, RemovedCrd};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(facts: &Facts) -> Vec<Finding> {
    match &facts.removed_crds {
        Ok(removed) => removed.iter().map(finding).collect(),
        Err(gap) => vec![Finding::unchecked("customresourcedefinitions.apiextensions.k8s.io", Code::CrdRemoved, gap)],
    }
}

fn finding(crd: &RemovedCrd) -> Finding {
    let may_have_objects = match &crd.objects {
        Ok(objects) => objects.count > 0,
        Err(gap) => *gap != Gap::NoCluster,
    };
    let cause =
        Cause::CrdRemoved { owner: crd.owner.clone(), is_in_crds_folder: crd.is_in_crds_folder, may_have_objects };
    Finding { objects: crd.objects.clone().ok(), ..Finding::new(&crd.name, cause) }
}
