use super::repoint;
use crate::upgrade::facts::{Children, CrdFacts, Facts};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let finding = |children: &Children| {
        let cause = Cause::StaleOwnerReferences {
            repoint: repoint(crd, &children.version),
            resources: children.resources.clone(),
        };
        Finding::new(crd.name(), cause).with_objects(children.objects.clone())
    };
    let mut findings: Vec<_> =
        facts.dependents.children.found.iter().filter(|children| children.crd == crd.name()).map(finding).collect();
    if crd.may_have_stale_children(&facts.options) {
        findings.extend(
            facts
                .dependents
                .children
                .gap
                .iter()
                .map(|gap| Finding::unchecked(crd.name(), Code::StaleOwnerReferences, gap)),
        );
    }
    findings
}
