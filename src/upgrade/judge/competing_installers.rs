use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::Value;

use crate::api::PRODUCT;
use crate::upgrade::facts::{CrdFacts, Facts};
use crate::upgrade::finding::{Cause, Finding};
use crate::upgrade::installer::is_by_hand;

/// An installer that was replaced keeps some fields for ever. Two that fight both write again and again.
const LATELY: SignedDuration = SignedDuration::from_hours(7 * 24);

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let Some(server) = &facts.server else { return Vec::new() };
    let managers: BTreeSet<_> = (crd.provenance.owners.iter())
        .filter(|owner| owner.manager != PRODUCT && !is_by_hand(&owner.manager))
        .filter(|owner| owner.time.is_some_and(|time| server.time.duration_since(time) < LATELY))
        .filter(|owner| owner.fields.get("f:spec").is_some_and(owns_more_than_ca_bundle))
        .map(|owner| owner.manager.clone())
        .collect();
    Vec::from_iter((managers.len() > 1).then(|| Finding::new(crd.name(), Cause::CompetingInstallers { managers })))
}

fn owns_more_than_ca_bundle(fields: &Value) -> bool {
    let mut named =
        fields.as_object().into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "." | "f:caBundle"));
    named.any(|(_, below)| below.as_object().is_some_and(|below| below.is_empty()) || owns_more_than_ca_bundle(below))
}
