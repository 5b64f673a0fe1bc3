use super::{about_manifests, manifests_by};
use crate::upgrade::facts::{Facts, Manifest, ManifestFault};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(facts: &Facts) -> Vec<Finding> {
    let mut findings =
        Vec::from_iter(facts.manifests.as_ref().err().map(|gap| Finding::unchecked("", Code::ManifestInvalid, gap)));
    let invalid = manifests_by(facts, |manifest| match &manifest.fault {
        ManifestFault::Invalid { crd, .. } => Some(crd.clone()),
        _ => None,
    });
    for (crd, manifests) in invalid {
        let paths: Vec<_> = manifests.iter().flat_map(paths).collect();
        findings.push(
            about_manifests(&crd, manifests, |manifests| Cause::ManifestsInvalid { manifests }).with_paths(paths),
        );
    }
    let unevaluated = manifests_by(facts, |manifest| match &manifest.fault {
        ManifestFault::Unevaluated { crd, rules } => Some((crd.clone(), rules.iter().cloned().collect())),
        _ => None,
    });
    for ((crd, rules), manifests) in unevaluated {
        findings
            .push(about_manifests(&crd, manifests, |_| Cause::RulesUnevaluated { code: Code::ManifestInvalid, rules }));
    }
    findings
}

fn paths(manifest: &Manifest) -> Vec<String> {
    let ManifestFault::Invalid { broken, unknown_fields, .. } = &manifest.fault else { return Vec::new() };
    broken.iter().map(|rule| &rule.path).chain(unknown_fields).filter(|path| !path.is_empty()).cloned().collect()
}
