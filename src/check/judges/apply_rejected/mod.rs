mod refusal;

use std::collections::BTreeMap;

use crate::check::{
    ApplyFacts, CheckOptions, Code, CrdFacts, Facts, Finding, Fix, FixCommand, Judge, JudgeRule, NewCrd, Refusal,
    Repair, UnknownFields,
};
use crate::model::text::shell_word;
use crate::model::{Method, ReleaseOwner};
use crate::release::ChartPart;

pub const JUDGE: Judge =
    Judge::new(Code::ApplyRejected, "whether the API server accepts the CRD", JudgeRule::Release(find)).needs_cluster();

fn find(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = facts.new_crds.iter().flat_map(|crd| creation(crd, &facts.options)).collect();
    for crd in &facts.crds {
        findings.extend(update(crd, &facts.options));
        if facts.has_cluster() {
            findings.extend(foreign_to_helm(crd, facts));
        }
    }
    findings
}

fn creation(crd: &NewCrd, options: &CheckOptions) -> Vec<Finding> {
    let refused = |refusal: &Refusal| {
        let depends_on_method = matches!(refusal, Refusal::AnnotationTooLong | Refusal::UnknownFields { .. });
        let is_deciding = options.method.is_some() || crd.origin.deployer.is_some() || !depends_on_method;
        refusal::finding(&crd.next.name, Some(&crd.origin), &[], refusal, is_deciding)
    };
    let unchecked = crd.creation.gap.iter().map(|gap| JUDGE.unchecked(&crd.next.name, gap));
    crd.creation.found.iter().map(refused).chain(unchecked).collect()
}

fn update(crd: &CrdFacts, options: &CheckOptions) -> Vec<Finding> {
    let mut refusals: BTreeMap<&Refusal, Vec<Method>> = BTreeMap::new();
    for apply in &crd.applies {
        stopping(apply).for_each(|refusal| refusals.entry(refusal).or_default().push(apply.method));
    }
    let is_common = |methods: &Vec<Method>| methods.len() == crd.applies.len();
    // With no method known to decide, a refusal blocks if no method gets past it, or if none gets through at all.
    let none_works =
        crd.applies.iter().all(|apply| stopping(apply).next().is_some()) && !refusals.values().any(is_common);
    let deciding =
        crd.deciding_method(options).filter(|method| crd.applies.iter().any(|apply| apply.method == *method));
    let refused = |(refusal, methods): (&Refusal, Vec<Method>)| {
        let is_deciding = deciding.map_or(is_common(&methods) || none_works, |method| methods.contains(&method));
        let finding = refusal::finding(crd.name(), crd.origin.as_ref(), &methods, refusal, is_deciding);
        match (refusal, &crd.unknown_fields) {
            (Refusal::PruningOff, UnknownFields::Pruned(edit)) => {
                Finding { fix: Fix::prepare(), ..finding.with_repair(Repair::Edit(edit.clone())) }
            }
            _ => finding,
        }
    };
    refusals.into_iter().map(refused).chain(untried(crd, deciding)).collect()
}

/// The gap that matters most. A method that will not be used could have given only a warning.
fn untried(crd: &CrdFacts, deciding: Option<Method>) -> Option<Finding> {
    let one_works = crd.applies.iter().any(|apply| apply.refusals.gap.is_none() && stopping(apply).next().is_none());
    let gaps = crd.applies.iter().filter_map(|apply| {
        Some((apply.refusals.gap.as_ref()?, deciding.map_or(!one_works, |method| method == apply.method)))
    });
    let (gap, may_block) = gaps.min_by_key(|(gap, may_block)| (!gap.is_failure(), !may_block))?;
    Some(JUDGE.unchecked_if(may_block, crd.name(), gap))
}

fn stopping(apply: &ApplyFacts) -> impl Iterator<Item = &Refusal> {
    let is_forced_through = |refusal: &Refusal| matches!(refusal, Refusal::Conflict { .. }) && apply.installer.forces();
    apply.refusals.found.iter().filter(move |refusal| !is_forced_through(refusal))
}

/// Helm refuses a template whose object exists and is not the release's. A CRD that came from `crds/` is nobody's.
fn foreign_to_helm(crd: &CrdFacts, Facts { options, owners, .. }: &Facts) -> Option<Finding> {
    let origin = crd.origin.as_ref()?;
    let helm_owner = owners.iter().find(|owner| matches!(owner, ReleaseOwner::Helm { .. }));
    let is_by_helm = options.method.map_or(options.is_chart && helm_owner.is_some(), |method| method == Method::Helm);
    let is_template = matches!(origin.part, ChartPart::Template | ChartPart::Unknown);
    // Flux has Helm take over what exists.
    if !is_by_helm || !is_template || origin.deployer.is_some() {
        return None;
    }
    let Some((namespace, name)) = crd.provenance.helm_release.clone() else {
        if let (ChartPart::Template, Some(ReleaseOwner::Helm { namespace, name })) = (origin.part, helm_owner) {
            return Some(needs_adoption(crd.name(), namespace, name));
        }
        let came_from_crds_folder = crd.provenance.owners.iter().any(|owner| owner.manager.contains("helm"));
        let is_refused = origin.part == ChartPart::Template || !crd.is_unchanged || !came_from_crds_folder;
        let message = "this Helm release does not own the CRD. In the chart's crds/, `helm upgrade` skips it. Among its \
                       templates, Helm refuses it (\"invalid ownership metadata\")";
        let advice = "for crds/, apply the CRD with kubectl, and check with that --method. For a template, add \
                      --take-ownership to `helm upgrade`";
        return is_refused.then(|| JUDGE.warning(crd.name(), message, Fix::by_hand(advice)));
    };
    let owner = ReleaseOwner::Helm { namespace, name };
    let message = format!("the CRD belongs to {owner}, so Helm refuses it (\"invalid ownership metadata\")");
    let advice =
        "leave the CRD out of this release. To move it here, ignore this, and add --take-ownership to `helm upgrade`";
    (options.helm_release.is_some() && !owners.contains(&owner))
        .then(|| JUDGE.blocker(crd.name(), message, Fix::by_hand(advice)))
}

fn needs_adoption(crd: &str, namespace: &str, name: &str) -> Finding {
    let message = "the CRD is among the chart's templates, and the Helm release does not own it, as when it came from crds/. \
                   Helm refuses to adopt it (\"invalid ownership metadata\")";
    let marks = serde_json::json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace},
    }});
    let patch = format!("patch crd {} --type merge -p {}", shell_word(crd), shell_word(&marks.to_string()));
    JUDGE.blocker(crd, message, Fix::run("give the CRD to the release", FixCommand::Kubectl(patch)))
}
