use std::collections::{BTreeMap, BTreeSet};

use super::phrases::{ADD_OBJECTS, broken_rules, unevaluated};
use crate::check::{
    Code, Consequence, CrdFacts, Facts, Finding, Fix, InvalidObjects, Judge, JudgeRule, Observation, Severity,
};
use crate::model::path;
use crate::model::text::list;
use crate::model::validate::BrokenRule;

pub const JUDGE: Judge =
    Judge::new(Code::ObjectsInvalid, "whether stored objects pass the new schema", JudgeRule::EachCrd(find));

/// What the versions of the release show, taken together.
#[derive(Default)]
struct Affected {
    found: InvalidObjects,
    through: BTreeSet<String>,
}

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let mut all: BTreeMap<Consequence, Affected> = BTreeMap::new();
    let (mut tightened, mut undecided, mut findings) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for validation in &crd.objects.validations {
        match &validation.seen {
            Observation::Objects(invalid) => {
                for (consequence, found) in &invalid.by_consequence {
                    let affected = all.entry(*consequence).or_default();
                    affected.found.overlay(found);
                    affected.through.insert(validation.version.clone());
                }
                undecided.extend(invalid.unevaluated.iter().cloned());
            }
            Observation::NoObjects | Observation::Unserved => tightened.extend(validation.tightened.iter().cloned()),
            Observation::Unknown(gap) => findings.push(JUDGE.unchecked(crd.name(), gap)),
        }
    }
    findings.extend(all.into_iter().map(|(consequence, affected)| finding(crd, facts, consequence, affected)));
    if !tightened.is_empty() {
        let rules = broken_rules(&tightened);
        let message = format!("the release has new rules or defaults, which may not suit existing objects: {rules}");
        findings.push(JUDGE.warning(crd.name(), message, Fix::by_hand(ADD_OBJECTS)).with_paths(paths(&tightened)));
    }
    if !undecided.is_empty() {
        findings.push(unevaluated(&JUDGE, crd.name(), &undecided).with_paths(paths(&undecided)));
    }
    findings
}

fn finding(crd: &CrdFacts, facts: &Facts, consequence: Consequence, affected: Affected) -> Finding {
    let Affected { found: InvalidObjects { objects, rules }, through } = affected;
    // A write is held only against the schema of the version that it goes through.
    let is_everywhere = crd.next.served().all(|version| through.contains(&version.name));
    let through = if is_everywhere { String::new() } else { format!(" through {}", list(through, 10)) };
    let named = broken_rules(&rules);
    let breaks = |effect: String| format!("would break the new schema: {named}. {effect}. OLM refuses such an upgrade");
    let (blocks, effect, advice) = match consequence {
        Consequence::WritesRefused => {
            (true, breaks(format!("Every write of them{through} will be refused")), mend(crd, &rules))
        }
        Consequence::StatusWritesRefused => (
            true,
            breaks(format!("Every change of their status{through} will be refused, unless it mends that too")),
            format!(
                "if the release's operator mends that in its first write of status, add {}. Otherwise, {}",
                JUDGE.ignore_flag(crd.name()),
                mend_status(crd, &rules)
            ),
        ),
        Consequence::AppliesRefused => (
            true,
            breaks(format!("Every server-side apply of their manifests{through} will be refused")),
            "remove the duplicates from their manifests and apply those, before you install the release".to_owned(),
        ),
        Consequence::Untracked => (
            true,
            format!("cannot be applied server-side{through}, and any other write wipes their field owners: {named}"),
            format!(
                "correct those values with `kubectl edit`, and then apply their manifests again{}",
                status_hint(&rules)
            ),
        ),
        Consequence::Ratcheted => (false, breaks(ratcheted(&rules, facts)), mend(crd, &rules)),
        Consequence::ManifestOutdated => (
            false,
            format!(
                "would lose no value, but their manifests hold what the new schema refuses in a server-side apply: {named}"
            ),
            "remove those fields from their manifests".to_owned(),
        ),
        Consequence::Defaulted => (
            false,
            format!("would gain a value from a new default: {named}"),
            "if that default does not suit them, set another value in their manifests".to_owned(),
        ),
        Consequence::MergedAnew => (
            false,
            format!("would be merged in another way: {named}"),
            "after the install, apply their manifests unchanged before you remove anything from them. Until then, a \
             server-side apply may keep what it drops, or conflict with another field manager"
                .to_owned(),
        ),
    };
    let severity = Severity::blocker_if(blocks && is_everywhere);
    let finding = JUDGE.finding(severity, crd.name(), format!("{objects} {effect}"), Fix::by_hand(advice));
    finding.with_paths(paths(&rules)).with_objects(objects)
}

fn ratcheted(rules: &BTreeSet<BrokenRule>, facts: &Facts) -> String {
    let scopes = list(BTreeSet::from_iter(rules.iter().map(BrokenRule::scope)), 10);
    if facts.has_cluster() {
        format!("This cluster ratchets, so it still takes an edit that changes nothing in {scopes}")
    } else {
        format!(
            "Before Kubernetes 1.30 every write of them is refused. From then on, an edit passes if it changes nothing in {scopes}"
        )
    }
}

fn mend(crd: &CrdFacts, rules: &BTreeSet<BrokenRule>) -> String {
    match unsettable(crd, rules) {
        None => format!("edit those objects so that they pass, before you install the release{}", status_hint(rules)),
        Some(paths) => format!(
            "the installed schema prunes {paths}, so have each edit set that once the release is installed, or ask for a \
             release that gives it a default"
        ),
    }
}

fn mend_status(crd: &CrdFacts, rules: &BTreeSet<BrokenRule>) -> String {
    match unsettable(crd, rules) {
        None => mend(crd, rules),
        Some(paths) => format!("ask for a release that gives {paths} a default. The installed schema prunes it"),
    }
}

fn status_hint(rules: &BTreeSet<BrokenRule>) -> &'static str {
    let is_about_status = rules.iter().any(|rule| path::is_within(&rule.path, "status"));
    if is_about_status { ". To edit status, kubectl needs --subresource=status" } else { "" }
}

fn unsettable(crd: &CrdFacts, rules: &BTreeSet<BrokenRule>) -> Option<String> {
    let paths: Vec<_> = paths(rules).filter(|path| crd.new_fields.contains(path)).collect();
    (!paths.is_empty()).then(|| list(paths, 10))
}

fn paths(rules: &BTreeSet<BrokenRule>) -> impl Iterator<Item = String> {
    rules.iter().map(|rule| rule.path.clone()).filter(|path| !path.is_empty())
}
