use std::collections::BTreeSet;

use super::phrases::{NO_MATCHES, manifest_list};
use crate::check::{Code, Facts, Finding, Fix, FixCommand, Judge, JudgeRule, Manifest, ManifestFault, Severity};
use crate::model::Method;
use crate::model::text::{list, shell_word};
use crate::release::{ChartPart, Origin};

pub const JUDGE: Judge =
    Judge::new(Code::CrdMissing, "whether the cluster will have every kind that is needed", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    let options = &facts.options;
    let missing = |name: &str, origin: &Origin, lacks: &str, effect: &str| {
        let skipped = match origin.deployer {
            _ if options.installed => "",
            Some(_) => ", and Flux skips this chart's crds/",
            None => ", and `helm upgrade` skips a chart's crds/",
        };
        let is_installed = facts.crds.iter().any(|crd| crd.name() == name);
        let message = format!("the cluster lacks {lacks}{skipped}, so {effect}");
        // What the install will bring is not missing.
        (options.installed || origin.is_skipped(options.method, is_installed)).then(|| {
            let finding = JUDGE.finding(Severity::blocker_if(options.installed), name, message, apply(origin));
            // Where no command finds the CRD, the user has to.
            let is_by_hand = finding.fix.command.is_none() && origin.deployer.is_none();
            finding.caused_at(is_by_hand.then_some(&origin.place))
        })
    };
    let fails = format!("the operator fails with {NO_MATCHES}");
    let mut findings: Vec<_> =
        facts.new_crds.iter().filter_map(|crd| missing(&crd.next.name, &crd.origin, "this CRD", &fails)).collect();
    for crd in &facts.crds {
        let Some(origin) = &crd.origin else { continue };
        let versions: BTreeSet<_> =
            crd.next.served().map(|version| &version.name).filter(|name| !crd.now.serves(name)).collect();
        let finding = if !versions.is_empty() {
            missing(crd.name(), origin, &format!("its version {}", list(versions, 10)), &fails)
        } else if !crd.new_fields.is_empty() {
            let fields = format!("its fields {}", list(&crd.new_fields, 10));
            missing(crd.name(), origin, &fields, "what the operator writes there is pruned")
        } else if !crd.new_features.is_empty() {
            missing(crd.name(), origin, &list(&crd.new_features, 10), "the operator's requests that need that fail")
        } else {
            None
        };
        findings.extend(finding.map(|finding| finding.with_paths(crd.new_fields.clone())));
    }
    findings.extend(undefined_kinds(facts));
    findings.extend(kinds_defined_too_late(facts));
    for manifest in facts.manifests.iter().flatten() {
        if let ManifestFault::Unknown(gap) = &manifest.fault {
            findings.push(JUDGE.unchecked(&resource(manifest), gap));
        }
    }
    findings
}

/// Applying a whole rendered chart would install the operator behind its installer's back.
fn apply(origin: &Origin) -> Fix {
    match &origin.deployer {
        Some(deployer) if origin.is_skipped(None, true) => {
            return Fix::by_hand(format!(
                "set spec.upgrade.crds to CreateReplace in {}, then check again",
                deployer.name
            ));
        }
        Some(deployer) => return Fix::by_hand(format!("see in the status of {} why it is not applied", deployer.name)),
        None => {}
    }
    if origin.can_be_applied_alone {
        let apply = format!("apply --server-side --force-conflicts -f {}", shell_word(&origin.place.file));
        return Fix::run("once nothing blocks it, apply the CRD", FixCommand::Kubectl(apply));
    }
    if let Some(folder) = origin.chart_crds_folder() {
        let apply = format!("apply --server-side --force-conflicts --recursive -f {}", shell_word(folder));
        return Fix::run("once nothing blocks it, apply the chart's crds/", FixCommand::Kubectl(apply));
    }
    if origin.part == ChartPart::CrdsFolder {
        // Helm 3 prints the files with nothing between them, and kubectl then takes them for one.
        let advice =
            "once nothing blocks it, apply the chart's crds/. Use Helm 4, unless each of its files begins with ---";
        return Fix::run(advice, FixCommand::ApplyChartCrds);
    }
    Fix::by_hand("once nothing blocks it, apply the CRD with kubectl, and nothing else of its file")
}

fn undefined_kinds(facts: &Facts) -> Vec<Finding> {
    let undefined = facts.manifests_by(|manifest| {
        let key = (resource(manifest), manifest.api_version.clone(), manifest.kind.clone());
        (manifest.fault == ManifestFault::Undefined).then_some(key)
    });
    let mut findings = Vec::new();
    for ((resource, api_version, kind), manifests) in undefined {
        let message = format!(
            "neither the release nor the cluster defines {kind} in {api_version}, so the install fails with {NO_MATCHES} at {}",
            manifest_list(&manifests)
        );
        let advice =
            "first install what defines that kind, such as the operator's chart of CRDs, or correct the apiVersion";
        findings.push(JUDGE.blocker(&resource, message, Fix::by_hand(advice)).with_manifests(&manifests));
    }
    findings
}

fn kinds_defined_too_late(facts: &Facts) -> Vec<Finding> {
    let method = facts.options.method;
    // Only a first install applies a chart's crds/, and then only those that the cluster lacks.
    let is_skipped =
        |name: &str| facts.options.helm_release.is_some() || facts.crds.iter().any(|crd| crd.name() == name);
    let too_late = facts.manifests_by(|manifest| match &manifest.fault {
        ManifestFault::DefinedTooLate { crd, is_in_crds_folder } if matches!(method, None | Some(Method::Helm)) => {
            (!is_in_crds_folder || is_skipped(crd)).then(|| (crd.clone(), *is_in_crds_folder))
        }
        _ => None,
    });
    let mut findings = Vec::new();
    for ((crd, is_skipped), manifests) in too_late {
        let (cause, advice) = if is_skipped {
            (
                "`helm upgrade` skips this CRD in the chart's crds/",
                "first apply the CRD yourself, as the warning CrdMissing shows",
            )
        } else {
            (
                "Helm looks up every kind before it applies this CRD's template",
                "upgrade in two steps: first without those objects, and then with them",
            )
        };
        let message = format!("{cause}, so it fails with {NO_MATCHES} at {}", manifest_list(&manifests));
        let finding = JUDGE.finding(Severity::blocker_if(method.is_some()), &crd, message, Fix::by_hand(advice));
        findings.push(finding.with_manifests(&manifests));
    }
    findings
}

fn resource(manifest: &Manifest) -> String {
    match manifest.api_version.split_once('/') {
        Some((group, _)) => format!("{}.{group}", manifest.kind),
        None => manifest.kind.clone(),
    }
}
