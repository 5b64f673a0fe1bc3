//! The scheduler and the state that it keeps, with jobs whose results the test gives.

use std::cell::RefCell;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;
use crate::api::StorageMigration;
use crate::controller::job::JobState;
use crate::controller::outcome::JobOutcome;
use crate::controller::scope::Groups;
use crate::migrate::MigrationOutcome;
use crate::model::Definition;
use crate::survey::testing::widgets;

/// Plays rounds for one request on Widgets. Each step gives the request's spec, the CRD's `storedVersions`, and the phase in
/// which the latest job ends before that round, if it does. Returns what each round has shown and started.
fn play(steps: &[(Value, &str, Option<Phase>)]) -> Vec<String> {
    let scope = Scope { groups: Groups::All, automatic: true, include: Vec::new(), exclude: Vec::new() };
    let jobs: RefCell<Vec<(watch::Sender<JobState>, bool)>> = RefCell::default();
    let start = |report, request, JobStart { force, resume, .. }| {
        let (sender, state) = watch::channel(JobState::new(report, resume));
        jobs.borrow_mut().push((sender, force));
        Job { request, state, _task: None }
    };
    let (mut scheduler, mut generation) = (Scheduler::new(&scope, None, &start), 0);
    let mut shown = Vec::new();
    for (index, (spec, stored, ends_in)) in steps.iter().enumerate() {
        let crd = Definition::from_value(&widgets("v1alpha1 v1*").storing(stored).0).unwrap().crd;
        if let Some(phase) = *ends_in {
            let report = Report { phase, reason: phase.is_stuck().then_some(Reason::DataLoss), ..crd.report() };
            let migration =
                MigrationOutcome { report, stale: Default::default(), crd: Some(crd.revision()), successor: None };
            let outcome = JobOutcome { migration, pass_ended: Instant::now(), removals: Default::default() };
            jobs.borrow().last().unwrap().0.send_modify(|state| state.outcome = Some(outcome));
        }
        generation += i64::from(index == 0 || steps[index - 1].0 != *spec);
        let mut request = json!({"metadata": {"name": "mine", "uid": "u", "generation": generation}, "spec": spec});
        request["spec"]["resources"] = json!([crd.name]);
        let requests = [Arc::new(serde_json::from_value::<StorageMigration>(request).unwrap())];
        let (crds, before) = (Crds::from([(crd.name.clone(), History::record(None, crd))]), jobs.borrow().len());
        let report = scheduler.round(&MatchedRequest::all(&requests, &crds), &crds)["u"][0].report.clone();
        let job = match jobs.borrow().get(before) {
            Some((_, force)) => {
                if *force {
                    "forced"
                } else {
                    "started"
                }
            }
            None if jobs.borrow().iter().all(|(job, _)| job.is_closed()) => "none",
            None => "kept",
        };
        shown.push(format!("{} {job}", report.reason.map_or(report.phase.to_string(), |reason| reason.to_string())));
    }
    shown
}

const STALE: &str = "v1alpha1 v1";

#[test]
fn a_finished_request_runs_again_only_for_a_new_stored_version_or_an_edit() {
    let done = Some(Phase::Current);
    let shown = play(&[
        (json!({}), STALE, None),
        (json!({}), STALE, None),
        (json!({}), "v1", done),
        (json!({}), STALE, None),
        (json!({}), "v1", done),
        (json!({"runId": "1"}), "v1", None),
        (json!({"runId": "1"}), "v1", done),
        (json!({"runId": "1", "retireVersions": ["v1"]}), "v1", None),
        (json!({"runId": "1", "retireVersions": ["v1"]}), "v1", done),
    ]);
    let expected = "NeedsMigration started, NeedsMigration kept, Current none, NeedsMigration started, Current none, \
                    NeedsMigration forced, Current none, NeedsMigration started, StillStorageVersion kept";
    assert_eq!(shown.join(", "), expected);
}

#[test]
fn a_blocked_job_is_kept_for_its_retries_until_the_request_is_suspended_or_edited() {
    let shown = play(&[
        (json!({}), STALE, None),
        (json!({}), STALE, Some(Phase::Blocked)),
        (json!({"suspend": true}), STALE, None),
        (json!({"allowDataLoss": ["spec"]}), STALE, None),
    ]);
    assert_eq!(shown, ["NeedsMigration started", "DataLoss kept", "Suspended none", "NeedsMigration started"]);
}
