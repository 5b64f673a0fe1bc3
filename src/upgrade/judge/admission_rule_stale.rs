use std::collections::BTreeSet;

use crate::upgrade::facts::{AdmissionHook, AdmissionRule, CrdFacts, Facts};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    if crd.leaving.is_empty() {
        return Vec::new();
    }
    let stale = facts.dependents.admission.found.iter().filter_map(|hook| finding(crd, hook));
    let unchecked =
        facts.dependents.admission.gap.iter().map(|gap| Finding::unchecked(crd.name(), Code::AdmissionRuleStale, gap));
    stale.chain(unchecked).collect()
}

fn finding(crd: &CrdFacts, hook: &AdmissionHook) -> Option<Finding> {
    let is_ours = |rule: &&AdmissionRule| {
        let mut resources = rule.resources.iter().filter_map(|resource| resource.split('/').next());
        has(&rule.api_groups, &crd.now.group)
            && resources.any(|resource| resource == "*" || resource == crd.now.names.plural)
    };
    let still_fires = |rule: &&AdmissionRule| crd.next.served().any(|version| has(&rule.api_versions, &version.name));
    let (firing, silent): (Vec<_>, Vec<_>) = hook.rules.iter().filter(is_ours).partition(still_fires);
    // Many a webhook has one rule for each version.
    let is_covered = |rule: &&AdmissionRule| {
        rule.operations.iter().all(|operation| firing.iter().any(|other| has(&other.operations, operation)))
            && !firing.is_empty()
    };
    let named = silent.into_iter().filter(|rule| !is_covered(rule)).flat_map(|rule| &rule.api_versions);
    let versions: BTreeSet<_> = named.filter(|version| crd.leaving.contains(*version)).cloned().collect();
    versions.first()?;
    let cause =
        Cause::AdmissionRuleStale { hook: hook.clone(), versions, successor: crd.successor().map(str::to_owned) };
    Some(Finding { locations: Vec::from_iter(hook.place.clone()), ..Finding::new(crd.name(), cause) })
}

fn has(names: &[String], wanted: &str) -> bool {
    names.iter().any(|name| name == "*" || name == wanted)
}
