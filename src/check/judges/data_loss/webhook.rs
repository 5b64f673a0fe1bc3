//! Loss in a conversion webhook. Only the API server can run one, and only towards the live storage version.

use std::collections::BTreeSet;

use super::{JUDGE, move_or_accept, save_accepted};
use crate::api::{Reason, Report};
use crate::check::judges::phrases::release_in_between;
use crate::check::{CrdFacts, Evidence, Finding, Fix, Gap, ObjectName, Objects, Severity, StorageFix};
use crate::model::text::list;
use crate::model::{MOST_PATHS, Obstacle};

pub fn findings(crd: &CrdFacts, migrates: bool) -> Vec<Finding> {
    let (from, to) = (&crd.now.storage_version, &crd.next.storage_version);
    let unknown =
        |message: &str, advice: &str| JUDGE.finding(Severity::Unknown, crd.name(), message, Fix::by_hand(advice));
    let tried = match &crd.dry_run {
        Some(Ok(report)) => lost_in_conversion(report).or_else(|| other_result(report)),
        Some(Err(gap)) => Some(JUDGE.unchecked(crd.name(), gap)),
        None => None,
    };
    let has_found_loss = tried.as_ref().is_some_and(Finding::is_blocker);
    let untried = match crd.storage_fix {
        StorageFix::Impossible if !crd.next.versions.is_empty() => {
            Some(JUDGE.unchecked(crd.name(), &Gap::NeedsWebhook))
        }
        StorageFix::Move(_) if crd.now.webhook.is_some() && migrates && !has_found_loss => {
            let message = "whether the conversion webhook keeps every value can be proven only once storage has moved";
            let advice = "`prepare` saves what is at stake, tries every object, and moves storage back if one would lose a value";
            Some(unknown(message, advice).with_evidence(Evidence::ConversionUntried))
        }
        StorageFix::NotNeeded if crd.drops_webhook() && from != to => {
            let message = format!(
                "the release moves storage from {from} to {to} and drops the webhook, so whatever that converts stays unconverted"
            );
            let (ignore, otherwise) = (JUDGE.ignore_flag(crd.name()), release_in_between(from, to));
            Some(unknown(&message, &format!("if {from} and {to} mean the same, add {ignore}. If not, {otherwise}")))
        }
        _ => None,
    };
    untried.into_iter().chain(tried).collect()
}

/// The loss that a dry run of a migration found.
pub fn lost_in_conversion(report: &Report) -> Option<Finding> {
    let lossy = || report.failures.iter().filter(|failure| failure.reason == Reason::DataLoss);
    let mut objects: Objects =
        lossy().map(|failure| ObjectName::new(failure.namespace.as_deref(), &failure.name)).collect();
    if objects.count == 0 {
        return None;
    }
    // A report names only its first failures.
    if objects.count == report.failures.len() as u64 {
        objects.count = objects.count.max(report.objects.failed);
    }
    let paths: BTreeSet<_> = lossy().flat_map(|failure| failure.paths.clone()).collect();
    let message = format!("in the conversion, {objects} would lose or change {}", list(&paths, MOST_PATHS));
    let finding = JUDGE.blocker(&report.name, message, move_or_accept()).with_paths(paths.clone());
    Some(finding.with_objects(objects).with_evidence(Evidence::Loss { to_accept: paths }))
}

/// For a dry run that refused no object for a loss.
fn other_result(report: &Report) -> Option<Finding> {
    let unchecked = |reason, message: &str| JUDGE.unchecked(&report.name, &Gap::Failed(Obstacle::new(reason, message)));
    if report.phase.is_stuck() {
        return Some(unchecked(report.reason?, report.message.as_ref()?));
    }
    report.warnings.iter().find_map(|warning| match warning.reason {
        Reason::LossAccepted => {
            let evidence = Evidence::AcceptedLoss { by_install: false, is_saved: false };
            Some(JUDGE.warning(&report.name, &warning.message, save_accepted()).with_evidence(evidence))
        }
        Reason::LossUnchecked => Some(unchecked(warning.reason, &warning.message)),
        _ => None,
    })
}
