use std::collections::BTreeSet;

use super::phrases::{ADD_OBJECTS, broken_rules, unevaluated};
use crate::check::{
    Code, CrdFacts, Facts, Finding, Fix, InvalidObjects, Judge, JudgeRule, Observation, RuleViolations, Severity,
};
use crate::model::text::list;
use crate::model::validate::BrokenRule;

pub const JUDGE: Judge =
    Judge::new(Code::ObjectsInvalid, "whether stored objects pass the new schema", JudgeRule::EachCrd(find));

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let (mut all, mut tightened, mut findings) = (RuleViolations::default(), BTreeSet::new(), Vec::new());
    for validation in &crd.objects.validations {
        match &validation.seen {
            Observation::Objects(invalid) => {
                all.unwritable.overlay(&invalid.unwritable);
                all.editable.overlay(&invalid.editable);
                all.defaulted.overlay(&invalid.defaulted);
                all.merged_anew.overlay(&invalid.merged_anew);
                all.unevaluated.extend(invalid.unevaluated.iter().cloned());
            }
            Observation::NoObjects | Observation::Unserved => tightened.extend(validation.tightened.iter().cloned()),
            Observation::Unknown(gap) => findings.push(JUDGE.unchecked(crd.name(), gap)),
        }
    }
    let (severity, refused) = refused_writes(crd);
    findings.extend(invalid(crd, all.unwritable, severity, &refused));
    let scopes = list(BTreeSet::from_iter(all.editable.rules.iter().map(BrokenRule::scope)), 10);
    let ratcheted = if facts.has_cluster() {
        format!("This cluster ratchets, so it still takes an edit that changes nothing in {scopes}")
    } else {
        format!(
            "Before Kubernetes 1.30 every write of them is refused. From then on, an edit passes if it changes nothing in {scopes}"
        )
    };
    findings.extend(invalid(crd, all.editable, Severity::Warning, &ratcheted));
    let advice = "if that default does not suit them, set another value in their manifests";
    findings.extend(affected(crd, all.defaulted, "would gain a value from a new default", advice));
    let advice = "after the install, apply their manifests unchanged before you remove anything from them. Until then, a \
                  server-side apply may keep what it drops, or conflict with another field manager";
    findings.extend(affected(crd, all.merged_anew, "would be merged in another way", advice));
    if !tightened.is_empty() {
        let rules = broken_rules(&tightened);
        let message = format!("the release has new rules or defaults, which may not suit existing objects: {rules}");
        findings.push(JUDGE.warning(crd.name(), message, Fix::by_hand(ADD_OBJECTS)).with_paths(paths(&tightened)));
    }
    if !all.unevaluated.is_empty() {
        findings.push(unevaluated(&JUDGE, crd.name(), &all.unevaluated).with_paths(paths(&all.unevaluated)));
    }
    findings
}

fn invalid(crd: &CrdFacts, found: InvalidObjects, severity: Severity, effect: &str) -> Option<Finding> {
    let InvalidObjects { objects, rules } = found;
    rules.first()?;
    let message = format!(
        "{objects} would break the new schema: {}. {effect}. OLM refuses such an upgrade",
        broken_rules(&rules)
    );
    let unsettable: Vec<_> = paths(&rules).filter(|path| crd.new_fields.contains(path)).collect();
    let fix = Fix::by_hand(if unsettable.is_empty() {
        "edit those objects so that they pass, before you install the release".to_owned()
    } else {
        format!(
            "the installed schema prunes {}, so have each edit set that once the release is installed, or ask for a release that \
             gives it a default",
            list(unsettable, 10)
        )
    });
    Some(JUDGE.finding(severity, crd.name(), message, fix).with_paths(paths(&rules)).with_objects(objects))
}

fn affected(crd: &CrdFacts, found: InvalidObjects, effect: &str, advice: &str) -> Option<Finding> {
    let InvalidObjects { objects, rules } = found;
    rules.first()?;
    let message = format!("{objects} {effect}: {}", broken_rules(&rules));
    Some(JUDGE.warning(crd.name(), message, Fix::by_hand(advice)).with_paths(paths(&rules)).with_objects(objects))
}

fn paths(rules: &BTreeSet<BrokenRule>) -> impl Iterator<Item = String> {
    rules.iter().map(|rule| rule.path.clone()).filter(|path| !path.is_empty())
}

/// A write is held only against the schema of the version that it goes through.
fn refused_writes(crd: &CrdFacts) -> (Severity, String) {
    let refuses = |seen: &Observation<RuleViolations>| matches!(seen, Observation::Objects(invalid) if invalid.unwritable.objects.count > 0);
    let refusing = crd.objects.validations.iter().filter(|validation| refuses(&validation.seen));
    let versions: BTreeSet<_> = refusing.map(|validation| validation.version.clone()).collect();
    if crd.next.served().all(|version| versions.contains(&version.name)) {
        (Severity::Blocker, "Every write of them will be refused".to_owned())
    } else {
        (Severity::Warning, format!("Every write of them through {} will be refused", list(versions, 10)))
    }
}
