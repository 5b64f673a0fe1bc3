use super::conversion_unavailable::is_conversion;
use crate::upgrade::facts::{CrdFacts, Facts, ServingFault};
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
        findings.extend(serves_nothing(crd, facts));
        findings.extend(crd.serving.gap.iter().map(|gap| Finding::unchecked(crd.name(), Code::CrdNotServed, gap)));
    }
    findings
}

fn serves_nothing(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let is_news = crd.now.served().next().is_some() || facts.options.installed;
    let is_empty = crd.objects.are_none() && facts.server.is_some() && crd.now.served().next().is_some();
    if !is_news || is_empty || crd.next.versions.is_empty() || crd.next.served().next().is_some() {
        return Vec::new();
    }
    let has_objects = crd.objects.census.as_ref().is_ok_and(|census| census.count > 0);
    let mut findings = vec![Finding::new(crd.name(), Cause::NoVersionServed { has_objects })];
    // Objects that could not be counted would have made it a blocker.
    if let Err(gap) = &crd.objects.census {
        findings.push(Finding::unchecked(crd.name(), Code::CrdNotServed, gap));
    }
    findings
}
