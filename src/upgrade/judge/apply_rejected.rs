use std::collections::BTreeMap;

use crate::upgrade::CheckOptions;
use crate::upgrade::facts::{Apply, CrdFacts, Facts, NewCrd, Refusal};
use crate::upgrade::finding::{Cause, Code, Finding};
use crate::upgrade::installer::Method;
use crate::upgrade::membership::ReleaseOwner;
use crate::upgrade::release::Part;

pub fn judge(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = facts.new_crds.iter().flat_map(|crd| creation(crd, &facts.options)).collect();
    for crd in &facts.crds {
        findings.extend(update(crd, &facts.options));
        let foreign = foreign_to_helm(crd, facts).filter(|_| facts.server.is_some());
        findings.extend(foreign.map(|cause| Finding::new(crd.name(), cause)));
    }
    findings
}

fn creation(crd: &NewCrd, options: &CheckOptions) -> Vec<Finding> {
    let refused = |refusal: &Refusal| {
        let depends_on_method = matches!(refusal, Refusal::AnnotationTooLong | Refusal::UnknownFields { .. });
        let is_deciding = options.method.is_some() || !depends_on_method;
        Finding::new(&crd.next.name, Cause::ApplyRefused { methods: Vec::new(), refusal: refusal.clone(), is_deciding })
    };
    let unchecked = crd.creation.gap.iter().map(|gap| Finding::unchecked(&crd.next.name, Code::ApplyRejected, gap));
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
        Finding::new(crd.name(), Cause::ApplyRefused { methods, refusal: refusal.clone(), is_deciding })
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
    Some(Finding::new(crd.name(), Cause::Unchecked { code: Code::ApplyRejected, gap: gap.clone(), may_block }))
}

fn stopping(apply: &Apply) -> impl Iterator<Item = &Refusal> {
    let is_forced_through = |refusal: &Refusal| matches!(refusal, Refusal::Conflict { .. }) && apply.installer.forces();
    apply.refusals.found.iter().filter(move |refusal| !is_forced_through(refusal))
}

/// Helm refuses a template whose object exists and is not the release's. A CRD that came from `crds/` is nobody's.
fn foreign_to_helm(crd: &CrdFacts, Facts { options, owners, .. }: &Facts) -> Option<Cause> {
    let origin = crd.origin.as_ref()?;
    if options.method != Some(Method::Helm) || origin.is_skipped(options.method) || origin.part == Part::Hook {
        return None;
    }
    let Some((namespace, name)) = crd.provenance.helm_release.clone() else {
        let came_from_crds_folder = crd.provenance.owners.iter().any(|owner| owner.manager.contains("helm"));
        let is_refused = origin.part == Part::Template || !crd.is_unchanged || !came_from_crds_folder;
        return is_refused.then_some(Cause::NotOwnedByHelm);
    };
    let owner = ReleaseOwner::Helm { namespace: namespace.clone(), name: name.clone() };
    (options.helm_release.is_some() && !owners.contains(&owner))
        .then_some(Cause::OwnedByOtherRelease { namespace, name })
}
