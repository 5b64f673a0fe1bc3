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
    let is_ours = |rule: &&AdmissionRule| has(&rule.api_groups, &crd.now.group) && !subresources(rule, crd).is_empty();
    let still_fires = |rule: &&AdmissionRule| crd.next.served().any(|version| has(&rule.api_versions, &version.name));
    let (firing, silent): (Vec<_>, Vec<_>) = hook.rules.iter().filter(is_ours).partition(still_fires);
    // Many a webhook has one rule for each version.
    let fires_for = |operation: &str, subresource: &str| {
        firing.iter().any(|other| has(&other.operations, operation) && has(&subresources(other, crd), subresource))
    };
    let is_covered = |rule: &&AdmissionRule| {
        subresources(rule, crd)
            .iter()
            .all(|subresource| rule.operations.iter().all(|operation| fires_for(operation, subresource)))
    };
    let named = silent.into_iter().filter(|rule| !is_covered(rule)).flat_map(|rule| &rule.api_versions);
    let versions: BTreeSet<_> = named.filter(|version| crd.leaving.contains(*version)).cloned().collect();
    versions.first()?;
    let cause =
        Cause::AdmissionRuleStale { hook: hook.clone(), versions, successor: crd.successor().map(str::to_owned) };
    Some(Finding { locations: Vec::from_iter(hook.place.clone()), ..Finding::new(crd.name(), cause) })
}

/// Those of the CRD that a rule names. The main resource is the empty one.
fn subresources(rule: &AdmissionRule, crd: &CrdFacts) -> Vec<String> {
    let named = rule.resources.iter().map(|resource| resource.split_once('/').unwrap_or((resource, "")));
    named
        .filter(|(plural, _)| *plural == "*" || *plural == crd.now.names.plural)
        .map(|(_, part)| part.to_owned())
        .collect()
}

fn has(names: &[String], wanted: &str) -> bool {
    names.iter().any(|name| name == "*" || name == wanted)
}
