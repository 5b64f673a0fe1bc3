//! What the scheduler knows of one request's work on one resource.

use std::time::Duration;

use tokio::time::Instant;

use super::job::{Job, JobState};
use super::matching::MatchedRequest;
use crate::api::{Checkpoint, CrdRevision, Phase, Reason, Report, ResourceStatus, SavedValues, Warning};
use crate::model::{Crd, History};

#[derive(Default)]
pub struct ResourceState {
    done: Option<Done>,
    run_id: Option<String>,
    pub checkpoint: Option<Checkpoint>,
    /// What earlier passes did that no later pass can find out again.
    lasting_warnings: Vec<Warning>,
    saved_values: Option<SavedValues>,
    /// A block to show until a new job has a result, so that another request's arrival does not make the conditions flap.
    pub earlier_block: Option<Report>,
}

struct Done {
    generation: i64,
    crd: Option<CrdRevision>,
    report: Report,
    /// `None` if it was before this process led.
    at: Option<Instant>,
    /// When its pass ended. A sweep may have followed.
    pass_ended: Option<Instant>,
    /// The result is shown while it is checked again, until something is found.
    is_being_rechecked: bool,
}

impl Done {
    fn earlier(generation: i64, crd: Option<CrdRevision>, report: Report) -> Self {
        Self { generation, crd, report, at: None, pass_ended: None, is_being_rechecked: false }
    }
}

impl ResourceState {
    /// What an earlier leader left in the request's status, or on the CRD.
    pub fn restore(request: &MatchedRequest, resource: &str, crd: Option<&Crd>) -> Self {
        let Some(status) = &request.object.status else { return Self::default() };
        let Some(entry) = status.resources.iter().find(|entry| entry.report.name == resource) else {
            // The status holds only so many resources. For the others, the CRD's record spares a second scan.
            let mut state = Self { run_id: status.observed_run_id.clone(), ..Self::default() };
            if let Some(crd) = crd
                && status.observed_generation == request.generation
                && !state.forces_pass(request)
                && is_settled_by_record(request, crd)
            {
                let report = Report { phase: Phase::Current, ..crd.report() };
                state.done = Some(Done::earlier(request.generation, Some(crd.revision()), report));
            }
            return state;
        };
        let done = || Done::earlier(status.observed_generation, entry.crd.clone(), entry.report.clone());
        let mut state = Self {
            done: is_final(&entry.report).then(done),
            run_id: entry.run_id.clone(),
            checkpoint: entry.checkpoint.clone(),
            saved_values: entry.report.saved_values.clone(),
            ..Self::default()
        };
        if status.observed_generation == request.generation {
            state.keep_lasting_warnings(request, &entry.report);
        } else {
            // No edit of the request brings lost values back.
            let lost = entry.report.warnings.iter().filter(|warning| warning.reason == Reason::ValuesLost);
            state.lasting_warnings.extend(lost.cloned());
        }
        state
    }

    /// Forgets what a change of the request or of the CRD has made void.
    pub fn discard_outdated(&mut self, request: &MatchedRequest, crd: Option<&History>) {
        self.checkpoint.take_if(|checkpoint| checkpoint.generation != request.generation);
        self.done.take_if(|done| {
            let holds = match (crd, &done.crd) {
                (Some(crd), Some(revision)) => {
                    // A failure of Kubernetes' own migrator changes neither the generation nor storedVersions.
                    let is_due = crd.crd.needs_migration() && !request.object.spec.dry_run;
                    !is_due && crd.is_steady_since(revision) && crd.crd.stored_versions == done.report.stored_versions
                }
                (crd, revision) => crd.is_none() && revision.is_none(),
            };
            !holds || done.generation != request.generation
        });
    }

    /// Opens finished work again once `interval` has passed. Returns when that will be, if it is still to come.
    pub fn recheck_if_due(&mut self, interval: Duration, now: Instant) -> Option<Instant> {
        let done = self.done.as_mut()?;
        let later = done.at.map(|at| at + interval).filter(|due| *due > now);
        done.is_being_rechecked = later.is_none();
        later
    }

    /// Opens finished work again, unless its pass ended after this time.
    pub fn reopen_if_older(&mut self, time: Instant) {
        self.done.take_if(|done| done.pass_ended.is_none_or(|ended| ended < time));
    }

    pub fn is_being_rechecked(&self) -> bool {
        self.done.as_ref().is_some_and(|done| done.is_being_rechecked)
    }

    pub fn is_open(&self) -> bool {
        self.done.as_ref().is_none_or(|done| done.is_being_rechecked)
    }

    pub fn forces_pass(&self, request: &MatchedRequest) -> bool {
        request.object.spec.run_id.is_some() && request.object.spec.run_id != self.run_id
    }

    /// The entry for the status. `report` is how things stand unless the work is done.
    pub fn entry(&self, report: Report, job: Option<&JobState>) -> ResourceStatus {
        let mut report = self.done.as_ref().map_or(report, |done| done.report.clone());
        report.warnings.retain(|warning| !self.lasting_warnings.contains(warning));
        report.warnings.splice(0..0, self.lasting_warnings.iter().cloned());
        report.saved_values = report.saved_values.or_else(|| self.saved_values.clone());
        let job_if = |applies: bool| if applies { job } else { None };
        ResourceStatus {
            next_attempt_time: job_if(report.phase.is_stuck()).and_then(|job| job.next_attempt.clone()),
            waiting_until: job_if(report.phase == Phase::Waiting).and_then(|job| job.waiting_until.clone()),
            total_objects: job_if(report.phase == Phase::Running).and_then(|job| job.total_objects),
            report,
            crd: self.done.as_ref().and_then(|done| done.crd.clone()),
            run_id: self.run_id.clone(),
            checkpoint: self.checkpoint.clone(),
        }
    }

    /// Takes in what the job has come to, and returns the report as this request sees it.
    pub fn update_from(&mut self, request: &MatchedRequest, job: &Job) -> Report {
        let state = job.state.borrow();
        self.checkpoint =
            state.checkpoint.clone().map(|checkpoint| Checkpoint { generation: request.generation, ..checkpoint });
        let Some(outcome) = &state.outcome else {
            if has_found_work(&state.report) {
                self.done = None;
            }
            return self.earlier_block.clone().unwrap_or_else(|| state.report.clone());
        };
        self.earlier_block = None;
        self.keep_lasting_warnings(request, &outcome.migration.report);
        self.saved_values = outcome.migration.report.saved_values.clone().or(self.saved_values.take());
        if outcome.migration.report.phase == Phase::Current && !job.request.dry_run {
            self.run_id = request.object.spec.run_id.clone().or(self.run_id.take());
        }
        let report = outcome.report_for(&request.retire());
        let (pass_ended, outcome) = (Some(outcome.pass_ended), &outcome.migration);
        // A recheck that finds nothing leaves the status as it is, with the counts of the pass that did the work.
        let confirmed = self.done.take().filter(|done| done.crd == outcome.crd && !has_found_work(&report));
        self.done = is_final(&report).then(|| Done {
            generation: request.generation,
            crd: outcome.crd.clone(),
            report: confirmed.map_or_else(|| report.clone(), |done| done.report),
            at: Some(Instant::now()),
            pass_ended,
            is_being_rechecked: false,
        });
        report
    }

    /// Keeps the first and the latest warning of each kind.
    fn keep_lasting_warnings(&mut self, request: &MatchedRequest, report: &Report) {
        if request.object.spec.dry_run {
            return;
        }
        let is_lasting = |warning: &&Warning| {
            matches!(
                warning.reason,
                Reason::LossAccepted | Reason::OldVersionWriters | Reason::OwnershipDropped | Reason::ValuesLost
            )
        };
        for warning in report.warnings.iter().filter(is_lasting) {
            if !self.lasting_warnings.contains(warning) {
                match self.lasting_warnings.iter_mut().filter(|kept| kept.reason == warning.reason).nth(1) {
                    Some(latest) => latest.clone_from(warning),
                    None => self.lasting_warnings.push(warning.clone()),
                }
            }
        }
    }
}

/// Whether a client can undo a finished request with no change of the CRD, by writing a version that it retires.
pub fn can_go_stale(request: &MatchedRequest, crd: &Crd) -> bool {
    let spec = &request.object.spec;
    !spec.dry_run && crd.served().any(|version| spec.retire_versions.contains(&version.name))
}

fn is_settled_by_record(request: &MatchedRequest, crd: &Crd) -> bool {
    let spec = &request.object.spec;
    let retires_present_version = spec.retire_versions.iter().any(|version| crd.version(version).is_some());
    !spec.dry_run && !retires_present_version && !crd.needs_migration() && crd.owners_were_checked()
}

fn has_found_work(report: &Report) -> bool {
    report.objects != Default::default()
}

fn is_final(report: &Report) -> bool {
    report.phase == Phase::Current || report.reason == Some(Reason::DryRun)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::api::StorageMigration;
    use crate::cluster::Crds;

    #[test]
    fn a_new_leader_keeps_what_is_done_unless_the_request_was_edited() {
        let warnings = ["ValuesLost", "LossAccepted"].map(|reason| json!({"reason": reason, "message": ""}));
        let entry = json!({"name": "secrets", "phase": "Current", "warnings": warnings});
        for (generation, is_open, kept_warnings) in [(1, false, 2), (2, true, 1)] {
            let object = json!({"metadata": {"generation": generation}, "spec": {},
                                "status": {"observedGeneration": 1, "resources": [entry]}});
            let (objects, crds) =
                ([Arc::new(serde_json::from_value::<StorageMigration>(object).unwrap())], Crds::new());
            let request = &MatchedRequest::all(&objects, &crds)[0];
            let mut state = ResourceState::restore(request, "secrets", None);
            state.discard_outdated(request, None);
            let warnings = state.entry(Report::default(), None).report.warnings;
            assert_eq!((state.is_open(), warnings.len()), (is_open, kept_warnings), "generation {generation}");
        }
    }
}
