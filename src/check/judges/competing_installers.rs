use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::Value;

use crate::api::PRODUCT;
use crate::check::{Code, CrdFacts, Facts, Finding, Fix, FixCommand, Judge, JudgeRule};
use crate::model::install::installer::is_by_hand;
use crate::model::text::{list, shell_word};

pub const JUDGE: Judge =
    Judge::new(Code::CompetingInstallers, "whether two installers write the CRD", JudgeRule::OncePerCrd(find))
        .warns_only()
        .needs_cluster();

/// An installer that was replaced keeps some fields for ever. Two that fight both write again and again.
const LATELY: SignedDuration = SignedDuration::from_hours(7 * 24);

fn find(crd: &CrdFacts, facts: &Facts) -> Option<Finding> {
    let now = facts.server_time?;
    let managers: BTreeSet<_> = (crd.provenance.owners.iter())
        .filter(|owner| owner.manager != PRODUCT && !is_by_hand(&owner.manager))
        // Helm writes a CRD from a chart's crds/ only once, and leaves it to whoever applies it next.
        .filter(|owner| owner.manager != "helm" || crd.provenance.helm_release.is_some())
        .filter(|owner| owner.time.is_some_and(|time| now.duration_since(time) < LATELY))
        .filter(|owner| owner.fields.get("f:spec").is_some_and(owns_more_than_ca_bundle))
        .map(|owner| owner.manager.clone())
        .collect();
    let message = format!(
        "{} have all written the CRD's spec in the last week. If more than one still runs, they will undo each other's versions",
        list(&managers, 10)
    );
    let show = FixCommand::Kubectl(format!("get crd {} -o yaml --show-managed-fields", shell_word(crd.name())));
    let fix = Fix::run("leave the CRD to one installer. This shows who owns what", show);
    (managers.len() > 1).then(|| JUDGE.warning(crd.name(), message, fix))
}

fn owns_more_than_ca_bundle(fields: &Value) -> bool {
    let mut named =
        fields.as_object().into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "." | "f:caBundle"));
    named.any(|(_, below)| below.as_object().is_some_and(|below| below.is_empty()) || owns_more_than_ca_bundle(below))
}
