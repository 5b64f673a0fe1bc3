use std::collections::BTreeSet;

use crate::check::{AdmissionHook, Code, CrdFacts, Facts, Finding, Fix, Judge, JudgeRule};
use crate::model::server::admission::{AdmissionRule, names};
use crate::model::text::list;

pub const JUDGE: Judge = Judge::new(
    Code::AdmissionRuleStale,
    "whether an admission rule names only a version that goes",
    JudgeRule::EachCrd(find),
)
.warns_only()
.needs_cluster();

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    if crd.leaving.is_empty() {
        return Vec::new();
    }
    let all = &facts.dependents.admission;
    let stale = all.found.iter().filter_map(|hook| finding(crd, hook));
    stale.chain(all.gap.iter().map(|gap| JUDGE.unchecked(crd.name(), gap))).collect()
}

fn finding(crd: &CrdFacts, hook: &AdmissionHook) -> Option<Finding> {
    let is_ours =
        |rule: &&AdmissionRule| names(&rule.api_groups, &crd.now.group) && !subresources(rule, crd).is_empty();
    let still_fires = |rule: &&AdmissionRule| crd.next.served().any(|version| names(&rule.api_versions, &version.name));
    let (firing, silent): (Vec<_>, Vec<_>) = hook.set.rules.iter().filter(is_ours).partition(still_fires);
    // Many a webhook has one rule for each version.
    let fires_for = |operation: &str, subresource: &str| {
        firing.iter().any(|other| names(&other.operations, operation) && names(&subresources(other, crd), subresource))
    };
    let is_covered = |rule: &&AdmissionRule| {
        subresources(rule, crd)
            .iter()
            .all(|subresource| rule.operations.iter().all(|operation| fires_for(operation, subresource)))
    };
    let named = silent.into_iter().filter(|rule| !is_covered(rule)).flat_map(|rule| &rule.api_versions);
    let versions: BTreeSet<_> = named.filter(|version| crd.leaving.contains(*version)).cloned().collect();
    versions.first()?;
    let webhook = hook.set.webhook.as_ref().map(|name| format!("the webhook {name} in ")).unwrap_or_default();
    let message = format!(
        "a rule of {webhook}the {} {} names only {}, so it no longer fires once that is not served",
        hook.kind,
        hook.name,
        list(versions, 10)
    );
    let successor = crd.successor().unwrap_or("a served version");
    let advice =
        format!("add {successor} to that rule's apiVersions, and see that it can handle objects of that version");
    Some(Finding {
        locations: Vec::from_iter(hook.place.clone()),
        ..JUDGE.warning(crd.name(), message, Fix::by_hand(advice))
    })
}

/// Those of the CRD that a rule names. The main resource is the empty one.
fn subresources(rule: &AdmissionRule, crd: &CrdFacts) -> Vec<String> {
    let named = rule.resources.iter().map(|resource| resource.split_once('/').unwrap_or((resource, "")));
    let ours = named.filter(|(plural, _)| *plural == "*" || *plural == crd.now.names.plural);
    ours.map(|(_, part)| part.to_owned()).collect()
}
