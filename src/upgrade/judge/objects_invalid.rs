use std::collections::BTreeSet;

use crate::model::validate::BrokenRule;
use crate::upgrade::facts::{Breach, CrdFacts, Facts, Invalid, Seen};
use crate::upgrade::finding::{Cause, Code, Finding, Writes};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let (mut all, mut tightened, mut findings) = (Invalid::default(), BTreeSet::new(), Vec::new());
    for validation in &crd.objects.validations {
        match &validation.seen {
            Seen::Objects(invalid) => {
                all.unwritable.overlay(&invalid.unwritable);
                all.editable.overlay(&invalid.editable);
                all.unevaluated.extend(invalid.unevaluated.iter().cloned());
            }
            Seen::NoObjects | Seen::Unserved => tightened.extend(validation.tightened.iter().cloned()),
            Seen::Unknown(gap) => findings.push(Finding::unchecked(crd.name(), Code::ObjectsInvalid, gap)),
        }
    }
    let about = |rules: &BTreeSet<BrokenRule>, cause| {
        let paths = rules.iter().map(|rule| rule.path.clone()).filter(|path| !path.is_empty());
        (!rules.is_empty()).then(|| Finding::new(crd.name(), cause).with_paths(paths))
    };
    let breach = |Breach { objects, rules }, refused| {
        about(&rules, Cause::ObjectsInvalid { rules: rules.clone(), refused })
            .map(|finding| finding.with_objects(objects))
    };
    findings.extend(breach(all.unwritable, refused_writes(crd)));
    let has_cluster = facts.server.is_some();
    findings.extend(breach(all.editable, if has_cluster { Writes::OfTheValue } else { Writes::DependOnServer }));
    findings.extend(about(&tightened, Cause::RulesTightened { rules: tightened.clone() }));
    let unevaluated = Cause::RulesUnevaluated { code: Code::ObjectsInvalid, rules: all.unevaluated.clone() };
    findings.extend(about(&all.unevaluated, unevaluated));
    findings
}

/// A write is held only against the schema of the version that it goes through.
fn refused_writes(crd: &CrdFacts) -> Writes {
    let refuses = |seen: &Seen<Invalid>| matches!(seen, Seen::Objects(invalid) if invalid.unwritable.objects.count > 0);
    let refusing = crd.objects.validations.iter().filter(|validation| refuses(&validation.seen));
    let versions: BTreeSet<_> = refusing.map(|validation| validation.version.clone()).collect();
    if crd.next.served().all(|version| versions.contains(&version.name)) {
        Writes::All
    } else {
        Writes::Through(versions)
    }
}
