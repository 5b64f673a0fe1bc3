use std::collections::BTreeSet;

use super::{about_manifests, manifests_by};
use crate::upgrade::facts::{CrdFacts, Facts, Manifest, ManifestFault};
use crate::upgrade::finding::{Cause, Code, Finding, Lack};
use crate::upgrade::installer::Method;
use crate::upgrade::release::Origin;

pub fn judge(facts: &Facts) -> Vec<Finding> {
    let options = &facts.options;
    // What the install will bring is no news.
    let missing = |name: &str, origin: &Origin, lacks| {
        let cause = Cause::CrdMissing { lacks, origin: origin.clone(), should_be_installed: options.installed };
        (options.installed || origin.is_skipped(options.method)).then(|| Finding::new(name, cause))
    };
    let mut findings: Vec<_> =
        facts.new_crds.iter().filter_map(|crd| missing(&crd.next.name, &crd.origin, Lack::Crd)).collect();
    for crd in &facts.crds {
        let finding = crd.origin.as_ref().zip(lack(crd)).and_then(|(origin, lacks)| missing(crd.name(), origin, lacks));
        findings.extend(finding.map(|finding| finding.with_paths(crd.new_fields.clone())));
    }
    findings.extend(kinds(facts));
    findings
}

fn lack(crd: &CrdFacts) -> Option<Lack> {
    let served = crd.next.served().map(|version| &version.name);
    let versions: BTreeSet<_> = served.filter(|name| !crd.now.serves(name)).cloned().collect();
    if versions.is_empty() {
        (!crd.new_fields.is_empty()).then_some(Lack::Fields)
    } else {
        Some(Lack::Versions(versions))
    }
}

/// Objects of the release whose kind the API server will not know when they are applied.
fn kinds(facts: &Facts) -> Vec<Finding> {
    let resource = |manifest: &Manifest| match manifest.api_version.split_once('/') {
        Some((group, _)) => format!("{}.{group}", manifest.kind),
        None => manifest.kind.clone(),
    };
    let mut findings = Vec::new();
    let undefined = manifests_by(facts, |manifest| {
        (manifest.fault == ManifestFault::Undefined).then(|| (resource(manifest), manifest.api_version.clone()))
    });
    for ((resource, _), manifests) in undefined {
        findings.push(about_manifests(&resource, manifests, |manifests| Cause::KindUndefined { manifests }));
    }
    let method = facts.options.method;
    // Only a first install applies a chart's crds/, and then only those that the cluster lacks.
    let is_skipped =
        |name: &str| facts.options.helm_release.is_some() || facts.crds.iter().any(|crd| crd.name() == name);
    let too_late = manifests_by(facts, |manifest| match &manifest.fault {
        ManifestFault::DefinedTooLate { crd, is_in_crds_folder } if matches!(method, None | Some(Method::Helm)) => {
            (!is_in_crds_folder || is_skipped(crd)).then(|| (crd.clone(), *is_in_crds_folder))
        }
        _ => None,
    });
    for ((crd, is_skipped), manifests) in too_late {
        findings.push(about_manifests(&crd, manifests, |manifests| Cause::KindDefinedTooLate {
            manifests,
            is_helm: method.is_some(),
            is_skipped,
        }));
    }
    for manifest in facts.manifests.iter().flatten() {
        if let ManifestFault::Unknown(gap) = &manifest.fault {
            findings.push(Finding::unchecked(&resource(manifest), Code::CrdMissing, gap));
        }
    }
    findings
}
