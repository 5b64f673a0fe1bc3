//! What the scheduler remembers of one request and one resource.

use super::claims::Claim;
use super::job::Job;
use crate::api::{Checkpoint, CrdRevision, Phase, Reason, Report, ResourceStatus, Warning};
use crate::model::crd::History;
use crate::model::retire;

/// What one request has achieved on one resource.
#[derive(Default)]
pub struct Memory {
    done: Option<Done>,
    run_id: Option<String>,
    pub checkpoint: Option<Checkpoint>,
    /// What earlier passes did that no later pass can find out again.
    record: Vec<Warning>,
}

struct Done {
    generation: i64,
    crd: Option<CrdRevision>,
    report: Report,
}

impl Memory {
    pub fn recall(claim: &Claim, resource: &str) -> Self {
        let Some(status) = &claim.request.status else { return Self::default() };
        let Some(entry) = status.resources.iter().find(|entry| entry.report.name == resource) else {
            return Self { run_id: status.observed_run_id.clone(), ..Self::default() };
        };
        let done =
            Done { generation: status.observed_generation, crd: entry.crd.clone(), report: entry.report.clone() };
        let mut memory = Self {
            done: Some(done).filter(|done| is_final(&done.report)),
            run_id: entry.run_id.clone(),
            checkpoint: entry.checkpoint.clone(),
            record: Vec::new(),
        };
        if status.observed_generation == claim.generation {
            memory.keep_record(claim, &entry.report);
        }
        memory
    }

    /// Forgets what a change of the request or of the CRD has made void.
    pub fn review(&mut self, claim: &Claim, crd: Option<&History>) {
        self.checkpoint.take_if(|checkpoint| checkpoint.generation != claim.generation);
        self.done.take_if(|done| {
            let holds = match (crd, &done.crd) {
                (Some(crd), Some(revision)) => {
                    crd.is_steady_since(revision) && crd.crd.stored_versions == done.report.stored_versions
                }
                (crd, revision) => crd.is_none() && revision.is_none(),
            };
            !holds || done.generation != claim.generation
        });
    }

    /// Keeps the first and the latest warning of each kind.
    fn keep_record(&mut self, claim: &Claim, report: &Report) {
        let is_lasting = |warning: &&Warning| {
            matches!(warning.reason, Reason::LossAccepted | Reason::OldVersionWriters | Reason::OwnershipDropped)
        };
        for warning in report.warnings.iter().filter(is_lasting).filter(|_| !claim.request.spec.dry_run) {
            if !self.record.contains(warning) {
                match self.record.iter_mut().filter(|kept| kept.reason == warning.reason).nth(1) {
                    Some(latest) => latest.clone_from(warning),
                    None => self.record.push(warning.clone()),
                }
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.done.is_none()
    }

    /// The entry for the status. `report` is how things stand unless the work is done.
    pub fn entry(&self, report: Report) -> ResourceStatus {
        let mut report = self.done.as_ref().map_or(report, |done| done.report.clone());
        report.warnings.retain(|warning| !self.record.contains(warning));
        report.warnings.splice(0..0, self.record.iter().cloned());
        let crd = self.done.as_ref().and_then(|done| done.crd.clone());
        ResourceStatus { report, crd, run_id: self.run_id.clone(), checkpoint: self.checkpoint.clone() }
    }

    pub fn forces(&self, claim: &Claim) -> bool {
        claim.request.spec.run_id.is_some() && claim.request.spec.run_id != self.run_id
    }

    /// Takes in what the job has come to, and returns the report as this request sees it.
    pub fn learn(&mut self, claim: &Claim, job: &Job) -> Report {
        let state = job.state.borrow();
        self.checkpoint =
            state.checkpoint.clone().map(|checkpoint| Checkpoint { generation: claim.generation, ..checkpoint });
        let Some(outcome) = &state.outcome else { return state.report.clone() };
        let mut report = outcome.report.clone();
        self.keep_record(claim, &report);
        if report.phase == Phase::Current && !job.wish.dry_run {
            self.run_id = claim.request.spec.run_id.clone().or(self.run_id.take());
        }
        retire::judge(&mut report, &claim.retire(), &outcome.holders);
        if is_final(&report) {
            self.done = Some(Done { generation: claim.generation, crd: outcome.crd.clone(), report: report.clone() });
        }
        report
    }
}

fn is_final(report: &Report) -> bool {
    report.phase == Phase::Current || report.reason == Some(Reason::DryRun)
}
