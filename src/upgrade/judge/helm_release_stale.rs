use super::repoint;
use crate::upgrade::facts::{CrdFacts, Facts, HelmUse};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let finding = |stored: &HelmUse| {
        Finding::new(
            crd.name(),
            Cause::HelmReleaseStale { repoint: repoint(crd, &stored.version), stored: stored.clone() },
        )
    };
    let mut findings: Vec<_> =
        facts.dependents.helm_uses.found.iter().filter(|stored| stored.crd == crd.name()).map(finding).collect();
    if crd.may_have_stale_references(&facts.options) {
        findings.extend(
            facts
                .dependents
                .helm_uses
                .gap
                .iter()
                .map(|gap| Finding::unchecked(crd.name(), Code::HelmReleaseStale, gap)),
        );
    }
    findings
}
