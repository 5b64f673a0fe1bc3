//! The API server counts watches but names no client, so RBAC and `managedFields` give what evidence there is.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::api::PRODUCT;
use crate::check::{Code, CrdFacts, Facts, Finding, Fix, Judge, JudgeRule, Severity};
use crate::model::crd::record::LATELY;
use crate::model::server::watches::Watches;
use crate::model::text::list;

pub const JUDGE: Judge =
    Judge::new(Code::VersionInUse, "whether clients use a version that goes", JudgeRule::EachCrd(find))
        .warns_only()
        .needs_cluster();

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let Some(now) = facts.server_time else { return Vec::new() };
    let (all, mut findings) = (&facts.dependents.watchers, Vec::new());
    for version in crd.leaving.iter().filter(|version| crd.now.serves(version)) {
        let watchers = all.found.iter().find(|watchers| watchers.crd == crd.name() && watchers.version == *version);
        let writers = recent_writers(crd, version, now);
        if watchers.is_some() || !writers.is_empty() {
            let (watches, suspects) = watchers.map(|found| (found.open, found.suspects.clone())).unwrap_or_default();
            let severity =
                if watches.has_client() || !writers.is_empty() { Severity::Warning } else { Severity::Unknown };
            let clients = clients(watches, &suspects, &writers);
            let message = format!("clients that still use {version} will fail once it is not served: {clients}");
            let advice = format!(
                "update those clients first. The audit log names them: look for objectRef.apiVersion {version}"
            );
            findings.push(JUDGE.finding(severity, crd.name(), message, Fix::by_hand(advice)));
        }
        let gap = all.gap.as_ref().or(crd.objects.metadata.as_ref().err());
        findings.extend(gap.map(|gap| JUDGE.unchecked(crd.name(), gap)));
    }
    findings
}

fn clients(watches: Watches, suspects: &BTreeSet<String>, writers: &BTreeSet<String>) -> String {
    let open = match watches.cluster_wide + watches.narrower {
        0 => None,
        1 if watches.has_client() => Some("one watch is open".to_owned()),
        1 => Some("one watch is open, which may be the garbage collector's".to_owned()),
        count => Some(format!("{count} watches are open, of which one at most is the garbage collector's")),
    };
    let suspects = (!suspects.is_empty()).then(|| format!("RBAC lets these watch it by name: {}", list(suspects, 10)));
    let writers = (!writers.is_empty()).then(|| format!("it was written in the last day by {}", list(writers, 10)));
    [open, suspects, writers].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// A migration relabels `managedFields`, so the writers from before it are read from our record on the CRD.
fn recent_writers(crd: &CrdFacts, version: &str, now: Timestamp) -> BTreeSet<String> {
    let seen = crd.objects.metadata.iter().filter_map(|metadata| metadata.writes.get(version)).flat_map(Clone::clone);
    let recorded = crd.now.writers();
    let writes =
        seen.filter(|(manager, time)| !recorded.accounts_for(manager, *time)).chain(crd.now.recorded_writers(version));
    let recent = writes.filter(|(manager, time)| manager != PRODUCT && now.duration_since(*time) < LATELY);
    recent.map(|(manager, _)| manager).collect()
}
