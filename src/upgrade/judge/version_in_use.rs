//! The API server counts watches but names no client, so RBAC and `managedFields` give what evidence there is.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::api::PRODUCT;
use crate::upgrade::facts::{CrdFacts, Facts};
use crate::upgrade::finding::{Cause, Code, Finding};

const LATELY: SignedDuration = SignedDuration::from_hours(24);

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let Some(server) = &facts.server else { return Vec::new() };
    let mut findings = Vec::new();
    for version in crd.leaving.iter().filter(|version| crd.now.serves(version)) {
        let watchers = facts
            .dependents
            .watchers
            .found
            .iter()
            .find(|watchers| watchers.crd == crd.name() && watchers.version == *version);
        let writers = recent_writers(crd, version, server.time);
        if watchers.is_some() || !writers.is_empty() {
            let (watches, suspects) = watchers.map(|found| (found.open, found.suspects.clone())).unwrap_or_default();
            findings.push(Finding::new(
                crd.name(),
                Cause::VersionInUse { version: version.clone(), watches, suspects, writers },
            ));
        }
        let gap = facts.dependents.watchers.gap.as_ref().or(crd.objects.census.as_ref().err());
        findings.extend(gap.map(|gap| Finding::unchecked(crd.name(), Code::VersionInUse, gap)));
    }
    findings
}

/// A migration relabels `managedFields`, and so leaves what they told on the CRD.
fn recent_writers(crd: &CrdFacts, version: &str, now: Timestamp) -> BTreeSet<String> {
    let seen = crd.objects.census.iter().filter_map(|census| census.writes.get(version)).flat_map(Clone::clone);
    let writes = seen.chain(crd.now.recorded_writers(version));
    writes
        .filter(|(manager, time)| manager != PRODUCT && now.duration_since(*time) < LATELY)
        .map(|(manager, _)| manager)
        .collect()
}
