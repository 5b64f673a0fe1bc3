use super::phrases::{repoint, repoint_later};
use crate::check::{Children, Code, CrdFacts, Facts, Finding, Fix, Judge, JudgeRule, Repair};

pub const JUDGE: Judge = Judge::new(
    Code::StaleOwnerReferences,
    "whether ownerReferences name a version that goes",
    JudgeRule::EachCrd(find),
)
.warns_only()
.needs_cluster();

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let all = &facts.dependents.children;
    let mut findings: Vec<_> =
        all.found.iter().filter(|children| children.crd == crd.name()).map(|children| finding(crd, children)).collect();
    if crd.may_have_stale_children(&facts.options) {
        findings.extend(all.gap.iter().map(|gap| JUDGE.unchecked(crd.name(), gap)));
    }
    findings
}

fn finding(crd: &CrdFacts, Children { version, objects, resources, .. }: &Children) -> Finding {
    let message = format!(
        "the ownerReferences of {objects} name {version}. Without that version, they are never garbage-collected"
    );
    let repoint = repoint(crd, version);
    let (fix, repair) = match repoint.to {
        Some(_) => (Fix::prepare(), Some(Repair::RepointOwnerReferences { resources: resources.clone(), repoint })),
        None => (repoint_later(crd, version), None),
    };
    JUDGE.warning(crd.name(), message, fix).with_objects(objects.clone()).with_repair(repair)
}
