//! From the state of a request's resources to its status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::claims::Claim;
use crate::api::{MigrationStatus, Phase, Reason, Report, ResourceStatus};
use crate::cluster::Crds;
use crate::model::target::{self, Target, TargetError};
use crate::model::{retire, text};

pub const READY: &str = "Ready";
pub const STALLED: &str = "Stalled";
const RECONCILING: &str = "Reconciling";

const MOST_RESOURCES: usize = 100;
const MOST_FAILURES: usize = 10;
const MOST_BYTES: usize = 96 << 10;
const LONGEST_MESSAGE: usize = 1500;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Ready,
    Reconciling,
    Stalled,
    /// Not ready, and nothing is being done about it, as asked.
    Idle,
}

pub fn compose(
    claim: &Claim,
    mut entries: Vec<ResourceStatus>,
    crds: &Crds,
    previous: Option<&MigrationStatus>,
    now: Timestamp,
) -> MigrationStatus {
    let matched = claim.resources.iter().filter_map(|name| crds.get(*name)).map(|history| &*history.crd);
    if let Some(first) = entries.first_mut() {
        first.report.warnings.retain(|warning| warning.reason != Reason::UnknownVersion);
        first.report.warnings.extend(retire::unknown_versions(&claim.retire(), matched));
    }
    entries.iter_mut().for_each(|entry| advise(&mut entry.report, claim, crds));
    let reports: Vec<&Report> = entries.iter().map(|entry| &entry.report).collect();
    let (standing, reason, message) = sum_up(&reports, &claim.unmatched, claim.request.spec.dry_run);
    let current = reports.iter().filter(|report| report.phase == Phase::Current).count();

    let condition = |(kind, holds): (&str, bool)| {
        let status = if holds { "True" } else { "False" };
        let earlier = previous.and_then(|status| status.conditions.iter().find(|condition| condition.type_ == kind));
        let since =
            earlier.filter(|earlier| earlier.status == status).map(|earlier| earlier.last_transition_time.clone());
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: if holds || kind == READY { tidy(&message) } else { String::new() },
            observed_generation: Some(claim.generation),
            last_transition_time: since.unwrap_or_else(|| Time(Timestamp::from_second(now.as_second()).unwrap_or(now))),
        }
    };
    let run_id = claim.request.spec.run_id.clone().filter(|_| standing == Standing::Ready);
    MigrationStatus {
        observed_generation: claim.generation,
        observed_run_id: run_id.or_else(|| previous?.observed_run_id.clone()),
        current: Some(format!("{current}/{}", reports.len())),
        conditions: [(READY, Standing::Ready), (RECONCILING, Standing::Reconciling), (STALLED, Standing::Stalled)]
            .map(|(kind, when)| condition((kind, standing == when)))
            .into(),
        resources: cap(entries),
    }
}

/// Adds what only the request explains.
fn advise(report: &mut Report, claim: &Claim, crds: &Crds) {
    let advice = match report.reason {
        Some(Reason::DataLoss | Reason::AdmissionMutates | Reason::LossUnchecked) if claim.is_automatic() => {
            "This request is automatic and accepts no loss: write one of your own, under another name".to_owned()
        }
        Some(Reason::DryRun) => "While this request exists, there is no automatic migration of it".to_owned(),
        Some(reason @ (Reason::NoMatch | Reason::OutOfScope)) if !crds.contains_key(&report.name) => {
            let known: Vec<_> = crds.values().map(|history| Target::Custom(history.crd.clone())).collect();
            let meant = match target::resolve(&report.name, &known) {
                Ok(found) => found.first().map(|target| target.name()),
                Err(TargetError::NoMatch { nearest, .. }) => nearest.filter(|_| reason == Reason::NoMatch),
                Err(TargetError::Ambiguous { names, .. }) => Some(names.join(" or ")),
            };
            let Some(meant) = meant else { return };
            format!("If you meant {meant}, give that full name")
        }
        _ => return,
    };
    report.message =
        report.message.take().map(|message| format!("{}. {advice}", text::clip(&message, LONGEST_MESSAGE - 400)));
}

fn sum_up(reports: &[&Report], unmatched: &[&str], dry_run: bool) -> (Standing, Reason, String) {
    let standing = |report: &Report| match (report.phase, report.reason) {
        (Phase::Current, _) => (5, Standing::Ready),
        (Phase::Blocked | Phase::Unreadable, _) => (0, Standing::Stalled),
        (Phase::Running, _) => (1, Standing::Reconciling),
        (Phase::Waiting, _) => (2, Standing::Reconciling),
        (Phase::Pending, Some(Reason::Suspended | Reason::StandingAside | Reason::DryRun)) => (4, Standing::Idle),
        (Phase::Pending, _) => (3, Standing::Reconciling),
    };
    let open: Vec<_> = reports.iter().filter(|report| report.phase != Phase::Current).collect();
    if let Some(worst) = open.iter().min_by_key(|report| standing(report).0) {
        let others = if open.len() > 1 { format!(" (and {} more)", open.len() - 1) } else { String::new() };
        let message = format!("{}{others}: {}", worst.name, worst.message.as_deref().unwrap_or_default());
        (standing(worst).1, worst.reason.unwrap_or(Reason::Unknown), message)
    } else if !unmatched.is_empty() {
        (
            Standing::Reconciling,
            Reason::NoMatch,
            format!("waiting for a CRD that matches {}", text::list(unmatched, 10)),
        )
    } else if dry_run {
        (Standing::Idle, Reason::DryRun, "there is nothing to migrate. A dry run is never Ready".to_owned())
    } else {
        (Standing::Ready, Reason::Migrated, "every object is stored at its storage version".to_owned())
    }
}

/// Keeps first what a restarted controller could not find out again, then what needs attention.
fn cap(mut entries: Vec<ResourceStatus>) -> Vec<ResourceStatus> {
    entries.sort_by_key(|ResourceStatus { report, checkpoint, .. }| {
        let is_done_built_in = report.storage_version.is_none() && report.phase == Phase::Current;
        (
            checkpoint.is_none(),
            !is_done_built_in,
            !report.phase.is_stuck(),
            report.phase == Phase::Current,
            report.warnings.is_empty(),
        )
    });
    let mut bytes = 0;
    let mut kept: Vec<_> = (entries.into_iter().take(MOST_RESOURCES).map(shorten))
        .take_while(|entry| {
            bytes += serde_json::to_vec(entry).map_or(0, |json| json.len());
            bytes <= MOST_BYTES
        })
        .collect();
    kept.sort_by(|a, b| a.report.name.cmp(&b.report.name));
    kept
}

fn shorten(mut entry: ResourceStatus) -> ResourceStatus {
    let report = &mut entry.report;
    report.failures.truncate(MOST_FAILURES);
    let messages = report.failures.iter_mut().map(|failure| &mut failure.message);
    for message in
        messages.chain(report.warnings.iter_mut().map(|warning| &mut warning.message)).chain(&mut report.message)
    {
        *message = tidy(message);
    }
    entry
}

fn tidy(message: &str) -> String {
    text::clip(&text::printable(message), LONGEST_MESSAGE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Failure;

    #[test]
    fn a_thousand_blocked_crds_make_a_small_status_that_keeps_the_checkpoint() {
        let failure = Failure {
            namespace: None,
            name: "w".into(),
            reason: Reason::DataLoss,
            message: "x".repeat(5000),
            paths: Vec::new(),
        };
        let entry = |index: usize| ResourceStatus {
            report: Report {
                name: format!("crd{index:04}"),
                phase: Phase::Blocked,
                failures: vec![failure.clone(); 20],
                ..Report::default()
            },
            checkpoint: (index == 999).then(Default::default),
            ..ResourceStatus::default()
        };
        let kept = cap((0..1000).map(entry).collect());
        assert!(serde_json::to_vec(&kept).unwrap().len() < 100_000);
        assert_eq!(kept.last().unwrap().report.name, "crd0999");
    }
}
