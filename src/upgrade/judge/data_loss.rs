use std::collections::BTreeSet;

use crate::api::{Reason, Report};
use crate::model::remedy::Blocker;
use crate::upgrade::facts::{
    CrdFacts, Facts, Gap, Loss, ObjectName, Objects, PreferredVersion, Pruning, Seen, StorageFix, When,
};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    if crd.objects.are_none() && facts.server.is_some() {
        return Vec::new();
    }
    let migrates = crd.needs_migration(&facts.options);
    let comes_about = |pruning: &&Pruning| match pruning.when {
        When::Install => true,
        When::Migration => migrates && !is_cleared_by_owners(crd, pruning),
        When::Unmigrated => !migrates,
        When::Unserved => false,
    };
    let prunings: Vec<_> = crd.objects.prunings.iter().filter(comes_about).collect();
    let (by_kubectl, by_storage): (Vec<_>, Vec<_>) = prunings.iter().partition(|pruning| pruning.preferred.is_some());
    let is_saved = facts.options.has_saved_values;
    let mut findings = seen(crd, &by_storage, is_saved);
    findings.extend(seen(crd, &by_kubectl, is_saved));
    if !is_saved {
        findings.extend(status_pruned(crd, &prunings));
    }
    findings.extend(unseen(crd, &prunings, facts));
    findings.extend(crd.objects.prunings.iter().filter_map(|pruning| schema_cut(crd, pruning)));
    findings.extend(through_webhook(crd, migrates));
    findings
}

/// For an unserved version that `storedVersions` does not list, a migration goes by each object's `managedFields`. It
/// refuses none if they all have some, and none names that version.
fn is_cleared_by_owners(crd: &CrdFacts, pruning: &Pruning) -> bool {
    matches!(pruning.seen, Seen::Unserved)
        && crd.doubt_about(&pruning.version).is_some()
        && crd
            .objects
            .census
            .as_ref()
            .is_ok_and(|census| !census.has_untracked && !census.writes.contains_key(&pruning.version))
}

/// The same objects show through each version, so all that was seen makes one finding, and one more for what is accepted.
fn seen(crd: &CrdFacts, prunings: &[&Pruning], is_saved: bool) -> Vec<Finding> {
    let (mut refused, mut accepted) = (Loss::default(), Loss::default());
    let mut by_install = false;
    for pruning in prunings {
        let Seen::Objects(losses) = &pruning.seen else { continue };
        overlay(&mut refused, &losses.refused);
        overlay(&mut accepted, &losses.accepted);
        by_install |= losses.accepted.objects.count > 0 && pruning.when != When::Migration;
    }
    // The version that shows the most of what is at stake is the one to read the objects through.
    let paths_shown = |pruning: &&&Pruning| match &pruning.seen {
        Seen::Objects(losses) => Some(losses.refused.paths.len() + losses.accepted.paths.len()),
        _ => None,
    };
    let preferred = prunings.iter().max_by_key(paths_shown).and_then(|pruning| {
        Some(PreferredVersion { name: pruning.preferred.clone()?, shown_at: pruning.version.clone() })
    });
    let causes = [
        Cause::Pruned { roots: refused.roots.clone(), misfits: refused.misfits.clone(), preferred: preferred.clone() },
        Cause::PrunedWithConsent {
            misfits: accepted.misfits.clone(),
            by_install,
            is_saved: is_saved && by_install,
            preferred,
        },
    ];
    let finding = |(cause, loss): (Cause, Loss)| {
        let paths = loss.paths.into_iter().chain(loss.misfits.into_keys());
        (loss.objects.count > 0).then(|| Finding::new(crd.name(), cause).with_paths(paths).with_objects(loss.objects))
    };
    causes.into_iter().zip([refused, accepted]).filter_map(finding).collect()
}

fn status_pruned(crd: &CrdFacts, prunings: &[&Pruning]) -> Option<Finding> {
    let mut all = Loss::default();
    for pruning in prunings.iter().filter(|pruning| pruning.when != When::Migration) {
        if let Seen::Objects(losses) = &pruning.seen {
            overlay(&mut all, &losses.status);
        }
    }
    let has_any = all.objects.count > 0;
    has_any.then(|| Finding::new(crd.name(), Cause::StatusPruned).with_paths(all.paths).with_objects(all.objects))
}

fn overlay(all: &mut Loss, one: &Loss) {
    all.objects.overlay(&one.objects);
    all.paths.extend(one.paths.clone());
    all.roots.extend(one.roots.clone());
    all.misfits.extend(one.misfits.clone());
}

/// Where the objects cannot be seen, all that the schema allows is at stake.
fn unseen(crd: &CrdFacts, prunings: &[&Pruning], facts: &Facts) -> Vec<Finding> {
    let at_risk = |is_wanted: &dyn Fn(&Pruning) -> bool| -> BTreeSet<String> {
        prunings.iter().filter(|pruning| is_wanted(pruning)).flat_map(|pruning| pruning.at_risk.clone()).collect()
    };
    let mut findings = Vec::new();
    for version in crd.now.version_names() {
        let paths = at_risk(&|pruning| pruning.version == version && matches!(pruning.seen, Seen::Unserved));
        let refused = paths.iter().filter(|path| !facts.options.accepted.covers(path)).cloned().collect();
        let cause = Cause::PrunedUnseen { version, refused, migrates: crd.needs_migration(&facts.options) };
        findings.push(Finding::new(crd.name(), cause).with_paths(paths));
    }
    let removed = at_risk(&|pruning| matches!(pruning.seen, Seen::NoObjects) && pruning.preferred.is_none());
    findings.push(Finding::new(crd.name(), Cause::FieldsRemoved).with_paths(removed));
    if let Some(version) = prunings.iter().find_map(|pruning| pruning.preferred.clone()) {
        let hidden = at_risk(&|pruning| matches!(pruning.seen, Seen::NoObjects) && pruning.preferred.is_some());
        findings.push(Finding::new(crd.name(), Cause::PreferredVersionNarrower { version }).with_paths(hidden));
    }
    findings.retain(|finding| !finding.paths.is_empty());
    for pruning in prunings {
        if let Seen::Unknown(gap) = &pruning.seen {
            findings.push(Finding::unchecked(crd.name(), Code::DataLoss, gap));
        }
    }
    findings
}

fn schema_cut(crd: &CrdFacts, pruning: &Pruning) -> Option<Finding> {
    if pruning.when != When::Unserved || !pruning.may_lose() {
        return None;
    }
    let step = match &crd.storage_fix {
        StorageFix::Move(step) => Some(step.clone()),
        _ => None,
    };
    let is_certain = !matches!(pruning.seen, Seen::NoObjects);
    let finding = Finding::new(
        crd.name(),
        Cause::StoredSchemaCut {
            version: pruning.version.clone(),
            step,
            is_certain,
            doubt: crd.doubt_about(&pruning.version),
        },
    );
    let Seen::Objects(losses) = &pruning.seen else { return Some(finding.with_paths(pruning.at_risk.clone())) };
    let mut loss = losses.refused.clone();
    overlay(&mut loss, &losses.accepted);
    Some(finding.with_paths(loss.paths.into_iter().chain(loss.misfits.into_keys())).with_objects(loss.objects))
}

/// Only the API server can run a conversion webhook, and only towards the live storage version.
fn through_webhook(crd: &CrdFacts, migrates: bool) -> Vec<Finding> {
    let (now, next) = (&crd.now, &crd.next);
    let finding = |cause| Finding::new(crd.name(), cause);
    let unchecked = |gap| Finding::unchecked(crd.name(), Code::DataLoss, gap);
    let mut findings = Vec::new();
    match crd.storage_fix {
        StorageFix::Impossible if !next.versions.is_empty() => findings.push(unchecked(&Gap::NeedsWebhook)),
        StorageFix::Move(_) if now.webhook.is_some() && migrates => findings.push(finding(Cause::ConversionUntried)),
        StorageFix::NotNeeded if crd.drops_webhook() && next.storage_version != now.storage_version => {
            let (from, to) = (now.storage_version.clone(), next.storage_version.clone());
            findings.push(finding(Cause::WebhookDroppedWithMove { from, to }));
        }
        _ => {}
    }
    match &crd.rehearsal {
        Some(Ok(report)) => findings.extend(lost_in_conversion(report).or_else(|| rehearsed(report))),
        Some(Err(gap)) => findings.push(unchecked(gap)),
        None => {}
    }
    if findings.iter().any(|finding| finding.cause == Cause::LostInConversion) {
        findings.retain(|finding| finding.cause != Cause::ConversionUntried);
    }
    findings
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
    let paths = lossy().flat_map(|failure| failure.paths.clone());
    Some(Finding::new(&report.name, Cause::LostInConversion).with_paths(paths).with_objects(objects))
}

fn rehearsed(report: &Report) -> Option<Finding> {
    let unchecked = |reason, message: &str| {
        Finding::unchecked(&report.name, Code::DataLoss, &Gap::Failed(Blocker::new(reason, message)))
    };
    if report.phase.is_stuck() {
        return Some(unchecked(report.reason?, report.message.as_ref()?));
    }
    report.warnings.iter().find_map(|warning| match warning.reason {
        Reason::LossAccepted => {
            Some(Finding::new(&report.name, Cause::LostInConversionWithConsent { said: warning.message.clone() }))
        }
        Reason::LossUnchecked => Some(unchecked(warning.reason, &warning.message)),
        _ => None,
    })
}
