use super::phrases::unevaluated;
use crate::check::{Code, Facts, Finding, Fix, Judge, JudgeRule, Manifest, ManifestFault};
use crate::model::text::{count, list};

pub const JUDGE: Judge =
    Judge::new(Code::ManifestInvalid, "whether the release's objects pass the new schema", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::from_iter(facts.manifests.as_ref().err().map(|gap| JUDGE.unchecked("", gap)));
    let invalid = facts.manifests_by(|manifest| match &manifest.fault {
        ManifestFault::Invalid { crd, .. } => Some(crd.clone()),
        _ => None,
    });
    for (crd, manifests) in invalid {
        let faults = list(manifests.iter().map(|manifest| format!("{manifest}: {}", faults(manifest))), 10);
        let message = format!("the new schema refuses {}: {faults}", count(manifests.len() as u64, "manifest"));
        let finding = JUDGE.blocker(&crd, message, Fix::by_hand("correct those manifests"));
        findings.push(finding.with_manifests(&manifests).with_paths(manifests.into_iter().flat_map(paths)));
    }
    let undecided = facts.manifests_by(|manifest| match &manifest.fault {
        ManifestFault::Unevaluated { crd, rules } => Some((crd.clone(), rules.iter().cloned().collect())),
        _ => None,
    });
    for ((crd, rules), manifests) in undecided {
        findings.push(unevaluated(&JUDGE, &crd, &rules).with_manifests(&manifests));
    }
    findings
}

fn faults(manifest: &Manifest) -> String {
    let ManifestFault::Invalid { broken, unknown_fields, .. } = &manifest.fault else { return String::new() };
    let unknown = unknown_fields.iter().map(|path| format!("{path} is not in the schema"));
    list(broken.iter().map(ToString::to_string).chain(unknown), 3)
}

fn paths(manifest: &Manifest) -> Vec<String> {
    let ManifestFault::Invalid { broken, unknown_fields, .. } = &manifest.fault else { return Vec::new() };
    broken.iter().map(|rule| &rule.path).chain(unknown_fields).filter(|path| !path.is_empty()).cloned().collect()
}
