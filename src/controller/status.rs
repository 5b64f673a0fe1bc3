//! From the state of a request's resources to its status.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::causes::{self, BlockCause};
use super::matching::MatchedRequest;
use crate::api::{ALLOW_DATA_LOSS_ANNOTATION, MigrationStatus, PRODUCT, Phase, Reason, Report, ResourceStatus};
use crate::cluster::Crds;
use crate::model::migration::retire;
use crate::model::target::{self, TargetError};
use crate::model::{Target, text};

pub const READY: &str = "Ready";
pub const STALLED: &str = "Stalled";
const RECONCILING: &str = "Reconciling";

const MOST_RESOURCES: usize = 100;
const MOST_FAILURES: usize = 10;
const MOST_BYTES: usize = 96 << 10;
const LONGEST_MESSAGE: usize = 1500;

#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    Ready,
    Reconciling,
    Stalled,
    /// Not ready, and nothing is being done about it, as asked.
    Idle,
}

pub fn compose(
    request: &MatchedRequest,
    mut entries: Vec<ResourceStatus>,
    crds: &Crds,
    previous: Option<&MigrationStatus>,
    now: Timestamp,
) -> MigrationStatus {
    let matched = request.resources.iter().filter_map(|name| crds.get(*name)).map(|history| &*history.crd);
    if let Some(first) = entries.first_mut() {
        first.report.warnings.retain(|warning| warning.reason != Reason::UnknownVersion);
        first.report.warnings.extend(retire::unknown_versions(&request.retire(), matched));
    }
    for entry in &mut entries {
        advise(&mut entry.report, request, crds);
        mention_storage_version(&mut entry.report, request);
    }
    let reports: Vec<&Report> = entries.iter().map(|entry| &entry.report).collect();
    let (summary, reason, message) = sum_up(&reports, &request.unmatched, request.object.spec.dry_run);
    let current = reports.iter().filter(|report| report.phase == Phase::Current).count();

    let new_condition = |(kind, holds): (&str, bool)| {
        let status = if holds { "True" } else { "False" };
        let earlier = previous.and_then(|status| condition(status, kind));
        let since =
            earlier.filter(|earlier| earlier.status == status).map(|earlier| earlier.last_transition_time.clone());
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: if holds || kind == READY { tidy(&message) } else { String::new() },
            observed_generation: Some(request.generation),
            last_transition_time: since.unwrap_or_else(|| Time(Timestamp::from_second(now.as_second()).unwrap_or(now))),
        }
    };
    let run_id = if summary == Readiness::Ready { request.object.spec.run_id.clone() } else { None };
    MigrationStatus {
        observed_generation: request.generation,
        observed_run_id: run_id.or_else(|| previous?.observed_run_id.clone()),
        current: Some(format!("{current}/{}", reports.len())),
        progress: progress(&entries),
        waiting_until: entries.iter().filter_map(|entry| entry.waiting_until.clone()).max(),
        conditions: [(READY, Readiness::Ready), (RECONCILING, Readiness::Reconciling), (STALLED, Readiness::Stalled)]
            .map(|(kind, when)| new_condition((kind, summary == when)))
            .into(),
        resources: cap(entries),
    }
}

fn progress(entries: &[ResourceStatus]) -> Option<String> {
    let (mut migrated, mut total) = (0, 0);
    for ResourceStatus { report: Report { objects, .. }, total_objects, .. } in entries {
        migrated += objects.migrated;
        total += total_objects.unwrap_or(0).max(objects.migrated + objects.failed);
    }
    (total > 0).then(|| format!("{migrated}/{total}"))
}

pub fn condition<'a>(status: &'a MigrationStatus, kind: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|condition| condition.type_ == kind)
}

/// Adds what only the request explains.
fn advise(report: &mut Report, request: &MatchedRequest, crds: &Crds) {
    let advice = match report.reason {
        Some(Reason::DataLoss | Reason::AdmissionMutates | Reason::LossUnchecked) if request.is_automatic() => {
            format!(
                "This request is automatic and accepts no loss: write one of your own, under another name, or list the paths \
                 in the CRD's annotation {ALLOW_DATA_LOSS_ANNOTATION}"
            )
        }
        Some(Reason::DryRun) => "While this request exists, there is no automatic migration of it".to_owned(),
        Some(reason @ (Reason::NoMatch | Reason::OutOfScope)) if !crds.contains_key(&report.name) => {
            let known: Vec<_> = crds.values().map(|history| Target::Custom(history.crd.clone())).collect();
            let meant = match target::resolve(&report.name, &known) {
                Ok(found) => found.first().map(|target| target.name()),
                Err(TargetError::NoMatch { nearest, .. }) if reason == Reason::NoMatch => nearest,
                Err(TargetError::NoMatch { .. }) => None,
                Err(TargetError::Ambiguous { names, .. }) => Some(names.join(" or ")),
            };
            let Some(meant) = meant else { return };
            format!("If you meant {meant}, give that full name")
        }
        _ => return,
    };
    append(report, &advice);
}

/// Whatever else blocks the resource, mending it will not make this request Ready.
fn mention_storage_version(report: &mut Report, request: &MatchedRequest) {
    if let Some(storage) = report.storage_version.clone()
        && report.phase.is_stuck()
        && report.reason != Some(Reason::StillStorageVersion)
        && request.object.spec.retire_versions.contains(&storage)
    {
        append(
            report,
            &format!("Also StillStorageVersion: {storage} cannot be retired while it is the storage version"),
        );
    }
}

fn append(report: &mut Report, sentence: &str) {
    let room = LONGEST_MESSAGE.saturating_sub(sentence.len() + 2);
    report.message = report.message.take().map(|message| format!("{}. {sentence}", text::clip(&message, room)));
}

fn sum_up(reports: &[&Report], unmatched: &[&str], dry_run: bool) -> (Readiness, Reason, String) {
    let urgency = |report: &Report| match (report.phase, report.reason) {
        (Phase::Running, _) => (0, Readiness::Reconciling),
        (Phase::Waiting, _) => (1, Readiness::Reconciling),
        (_, Some(Reason::Suspended | Reason::StandingAside | Reason::DryRun)) => (3, Readiness::Idle),
        _ => (2, Readiness::Reconciling),
    };
    let open: Vec<_> = reports.iter().filter(|report| report.phase != Phase::Current).collect();
    let mut causes = causes::all(reports);
    if let Some(reason) = causes.first().map(|first| first.reason) {
        let absent = reports.iter().filter(|report| report.reason == Some(Reason::NoMatch)).map(|report| &*report.name);
        let absent: Vec<_> = absent.chain(unmatched.iter().copied()).collect();
        if !absent.is_empty() {
            causes.push(BlockCause { reason: Reason::NoMatch, message: waiting_for(&absent) });
        }
        (Readiness::Stalled, reason, join(&causes))
    } else if let Some(first) = open.iter().min_by_key(|report| urgency(report).0) {
        let names = causes::name_and_count(first, open.len());
        let message = format!("{names}: {}", first.message.as_deref().unwrap_or_default());
        (urgency(first).1, first.reason.unwrap_or(Reason::Unknown), message)
    } else if !unmatched.is_empty() {
        (Readiness::Reconciling, Reason::NoMatch, waiting_for(unmatched))
    } else if dry_run {
        (Readiness::Idle, Reason::DryRun, "there is nothing to migrate. A dry run is never Ready".to_owned())
    } else {
        let mut message = "every object is stored at its storage version".to_owned();
        if let Some((report, _)) = causes::values_lost(reports) {
            message += &format!(
                ", but another client's write has removed values of {}. See its warning ValuesLost",
                report.name
            );
        }
        let warnings = reports.iter().flat_map(|report| &report.warnings);
        if let Some(gaps) = warnings.filter(|it| it.reason == Reason::NotLookedAt).max_by_key(|it| it.message.len()) {
            message += &format!(". {}. `{PRODUCT} check --retire` looks with your own rights", gaps.message);
        }
        (Readiness::Ready, Reason::Migrated, message)
    }
}

fn waiting_for(patterns: &[&str]) -> String {
    format!("waiting for a CRD that matches {}", text::list(patterns, 10))
}

/// Each cause gets an equal share of the message, so that a long one cuts off no other.
fn join(causes: &[BlockCause]) -> String {
    let share = LONGEST_MESSAGE / causes.len().max(1);
    let parts = causes.iter().enumerate().map(|(index, BlockCause { reason, message })| {
        let part = if index == 0 { message.clone() } else { format!(". Also {reason}: {message}") };
        text::clip(&text::printable(&part), share)
    });
    parts.collect()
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
            causes::values_lost(&[report]).is_none(),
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
    // The first failure of each reason stays, however late it came.
    let reasons: BTreeSet<_> = report.failures.iter().map(|failure| failure.reason).collect();
    let (mut seen, mut spare) = (BTreeSet::new(), MOST_FAILURES.saturating_sub(reasons.len()));
    report.failures.retain(|failure| {
        let is_first = seen.insert(failure.reason);
        let has_room = !is_first && spare > 0;
        spare -= usize::from(has_room);
        is_first || has_room
    });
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

    #[test]
    fn a_long_and_frequent_cause_crowds_out_no_other() {
        let failure =
            |reason| Failure { namespace: None, name: "w".into(), reason, message: "no".into(), paths: vec![] };
        let mut failures = vec![failure(Reason::DataLoss); 50];
        failures.push(failure(Reason::AdmissionDenied));
        let mut report = Report { name: "a".into(), failures, ..Report::default() };
        report.enter(Phase::Blocked, Reason::DataLoss, "x".repeat(5000));

        let (_, reason, message) = sum_up(&[&report], &["*.b"], false);
        let kept = shorten(ResourceStatus { report, ..ResourceStatus::default() }).report.failures;

        assert_eq!(reason, Reason::DataLoss);
        let ending = "Also AdmissionDenied: a: w: no. Also NoMatch: waiting for a CRD that matches *.b";
        assert!(tidy(&message).ends_with(ending), "{message}");
        assert_eq!((kept.len(), kept[MOST_FAILURES - 1].reason), (MOST_FAILURES, Reason::AdmissionDenied));
    }
}
