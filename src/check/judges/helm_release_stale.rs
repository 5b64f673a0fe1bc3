use super::phrases::{repoint, repoint_later};
use crate::check::{Code, CrdFacts, Evidence, Facts, Finding, Fix, FixCommand, HelmUse, Judge, JudgeRule, Repair};
use crate::model::HelmReleaseId;
use crate::model::text::shell_word;

pub const JUDGE: Judge =
    Judge::new(Code::HelmReleaseStale, "whether a Helm release names a version that goes", JudgeRule::EachCrd(find))
        .warns_only()
        .needs_cluster();

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let all = &facts.dependents.helm_uses;
    let mut findings: Vec<_> =
        all.found.iter().filter(|stored| stored.crd == crd.name()).map(|stored| finding(crd, stored)).collect();
    if crd.may_have_stale_references(&facts.options) {
        findings.extend(all.gap.iter().map(|gap| JUDGE.unchecked(crd.name(), gap)));
    }
    findings
}

fn finding(crd: &CrdFacts, HelmUse { version, release, is_pending, .. }: &HelmUse) -> Finding {
    let HelmReleaseId { namespace, name, .. } = release;
    let message = format!(
        "the stored Helm release {namespace}/{name} names the kind {} at {version}. Without that version, Helm fails to upgrade or uninstall it",
        crd.now.names.kind
    );
    let (warning, repoint) = (|fix| JUDGE.warning(crd.name(), &message, fix), repoint(crd, version));
    if *is_pending {
        let history = FixCommand::Helm(format!("history {} -n {}", shell_word(name), shell_word(namespace)));
        let fix = Fix::run("the release is pending, so it is left alone. See that through first", history);
        warning(fix).with_evidence(Evidence::PendingHelmRelease)
    } else if repoint.to.is_some() {
        warning(Fix::prepare()).with_repair(Repair::RepointHelmRelease { release: release.clone(), repoint })
    } else {
        warning(repoint_later(crd, version))
    }
}
