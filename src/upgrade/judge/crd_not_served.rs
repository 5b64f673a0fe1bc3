use super::conversion_unavailable::is_conversion;
use crate::upgrade::facts::{Facts, ServingFault};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(facts: &Facts) -> Vec<Finding> {
    let new = facts.new_crds.iter().map(|crd| (&crd.next.name, &crd.collision));
    let collisions = new.chain(facts.crds.iter().map(|crd| (&crd.next.name, &crd.collision)));
    let mut findings: Vec<_> = collisions
        .filter_map(|(name, collision)| Some(Finding::new(name, Cause::NamesTaken(collision.clone()?))))
        .collect();
    for crd in facts.crds.iter().filter(|crd| crd.collision.is_none()) {
        let is_webhooks = |fault: &&ServingFault| matches!(fault, ServingFault::Unreadable { cause, .. } if is_conversion(cause.reason));
        let fault = crd.serving.found.iter().find(|fault| !is_webhooks(fault));
        findings.extend(fault.map(|fault| Finding::new(crd.name(), Cause::NotServed(fault.clone()))));
        findings.extend(crd.serving.gap.iter().map(|gap| Finding::unchecked(crd.name(), Code::CrdNotServed, gap)));
    }
    findings
}
