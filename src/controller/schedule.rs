//! Keeps one job running for each resource that some request is not done with, and works out every request's status.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::job::{Job, JobStart};
use super::matching::{self, MatchedRequest};
use super::merge::{self, JobChange, Membership, MergedRequest, OpenRequest};
use super::mixed_repair::PendingRepair;
use super::publish::DesiredStatuses;
use super::requests::Requests;
use super::scope::Scope;
use super::state::{self, ResourceState};
use super::{Context, status};
use crate::api::{Phase, Reason, Report, ResourceStatus};
use crate::cluster::Crds;
use crate::model::{Crd, History};

/// Changes that come together are handled together. It also bounds the rate of status writes.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

pub async fn run(context: &Arc<Context>, mut requests: Requests, desired: &DesiredStatuses) {
    let mut catalog = context.engine.catalog.subscribe();
    let mut tracked = context.versions.subscribe();
    let wake = Arc::new(Notify::new());
    let start = |report, request, start| Job::start(context, &wake, report, request, start);
    let mut scheduler = Scheduler::new(&context.scope, context.recheck, &start);
    loop {
        {
            let (objects, crds) = (requests.snapshot(), catalog.borrow_and_update());
            let matched = MatchedRequest::all(&objects, &crds);
            scheduler.repairs = tracked.borrow_and_update().pending_repairs();
            let mut entries = scheduler.round(&matched, &crds);
            context.health.metrics.set_blocked(entries.values().flatten().map(|entry| &entry.report));
            desired.replace(matched.iter().map(|request| {
                let previous = desired.get(request.uid).or_else(|| request.object.status.clone());
                let entries = entries.remove(request.uid).unwrap_or_default();
                (request.object, status::compose(request, entries, &crds, previous.as_ref(), jiff::Timestamp::now()))
            }));
        }
        sleep(BETWEEN_ROUNDS).await;
        tokio::select! {
            () = requests.changed() => {}
            Ok(()) = catalog.changed() => {}
            Ok(()) = tracked.changed() => {}
            () = wake.notified() => {}
            () = sleep_until(scheduler.next_recheck.unwrap_or_else(Instant::now)), if scheduler.next_recheck.is_some() => {}
        }
    }
}

/// Takes the first report, what is asked, and how to begin.
type StartJob<'a> = &'a dyn Fn(Report, MergedRequest, JobStart) -> Job;

struct Scheduler<'a> {
    scope: &'a Scope,
    recheck: Option<Duration>,
    start_job: StartJob<'a>,
    /// By request's uid and resource. The status is only its copy for the next leader: it is capped, and it lags.
    states: HashMap<(String, String), ResourceState>,
    /// By resource, and whether it is a dry run.
    jobs: HashMap<(String, bool), RunningJob>,
    /// When this round began.
    now: Instant,
    /// By resource.
    repairs: BTreeMap<String, PendingRepair>,
    next_recheck: Option<Instant>,
}

struct RunningJob {
    job: Job,
    /// The generation of each request that it works for, by uid.
    members: BTreeMap<String, i64>,
}

/// One request's part in one resource, for the length of a round.
struct Registration<'a> {
    request: &'a MatchedRequest<'a>,
    state: ResourceState,
    may_work: bool,
    report: Report,
}

impl<'a> Scheduler<'a> {
    fn new(scope: &'a Scope, recheck: Option<Duration>, start_job: StartJob<'a>) -> Self {
        Self {
            scope,
            recheck,
            start_job,
            states: HashMap::new(),
            jobs: HashMap::new(),
            now: Instant::now(),
            repairs: BTreeMap::new(),
            next_recheck: None,
        }
    }

    /// Returns each request's entries, by its uid. Jobs and states that no request covers any more are dropped.
    fn round<'r>(&mut self, requests: &'r [MatchedRequest<'r>], crds: &Crds) -> HashMap<&'r str, Vec<ResourceStatus>> {
        let (mut states, mut jobs) = (std::mem::take(&mut self.states), std::mem::take(&mut self.jobs));
        self.now = Instant::now();
        self.next_recheck = self.repairs.values().map(|repair| repair.due).filter(|due| *due > self.now).min();
        let mut entries: HashMap<_, Vec<_>> = HashMap::new();
        for (resource, covering) in matching::by_resource(requests) {
            let history = crds.get(resource);
            let crd = history.map(|history| &*history.crd);
            let mut starting =
                crd.map_or_else(|| Report { name: resource.to_owned(), ..Report::default() }, |crd| crd.report());
            starting.enter(Phase::Pending, crd.map_or(Reason::NeedsMigration, Crd::pending_reason), "starting");

            for dry_run in [false, true] {
                let mut registrations = Vec::new();
                for request in covering.iter().filter(|request| request.object.spec.dry_run == dry_run) {
                    let state = states.remove(&(request.uid.to_owned(), resource.to_owned()));
                    let state = state.unwrap_or_else(|| ResourceState::restore(request, resource, crd));
                    let obstacle = merge::obstacle(request, resource, crd, &covering, self.scope);
                    let mut report = starting.clone();
                    if let Some(obstacle) = &obstacle {
                        report.enter(obstacle.phase, obstacle.reason, &obstacle.message);
                    }
                    registrations.push(Registration { request, state, may_work: obstacle.is_none(), report });
                }
                let key = (resource.to_owned(), dry_run);
                let running = self.update_job(jobs.remove(&key), &mut registrations, history, &starting, dry_run);
                for Registration { request, state, report, may_work } in registrations {
                    let mut entry = state.entry(report, running.as_ref().map(|it| it.job.state.borrow()).as_deref());
                    if let Some(repair) = self.repairs.get(resource).filter(|repair| repair.due > self.now)
                        && may_work
                        && !dry_run
                        // A gate answers for its own versions, and each of its rechecks repairs.
                        && request.retire().is_empty()
                    {
                        repair.mark_undone(&mut entry);
                    }
                    entries.entry(request.uid).or_default().push(entry);
                    self.states.insert((request.uid.to_owned(), resource.to_owned()), state);
                }
                self.jobs.extend(running.map(|running| (key, running)));
            }
        }
        entries
    }

    /// Keeps, replaces or ends the job on one resource.
    fn update_job(
        &mut self,
        running: Option<RunningJob>,
        registrations: &mut [Registration],
        crd: Option<&History>,
        starting: &Report,
        dry_run: bool,
    ) -> Option<RunningJob> {
        let working: Vec<_> = registrations.iter().filter(|each| each.may_work).map(|each| each.request).collect();
        let merged = MergedRequest::of(&working, crd.map(|history| &*history.crd), dry_run);
        let running = running.filter(|running| running.job.request == merged);

        let mut open = Vec::new();
        for registration in registrations {
            let membership = registration.follow(running.as_ref());
            registration.state.discard_outdated(registration.request, crd);
            if registration.may_work {
                self.recheck_if_due(registration, crd);
                if let Some(repair) =
                    self.repairs.get(&starting.name).filter(|repair| !dry_run && repair.due <= self.now)
                {
                    registration.state.reopen_if_older(repair.due);
                }
                if registration.state.is_open() {
                    open.push((registration, membership));
                }
            }
        }

        // A built-in resource is rewritten for each request anew, as nothing else shows that a pass began late enough.
        let can_join = merged.is_custom && running.as_ref().is_some_and(|it| it.job.state.borrow().outcome.is_none());
        let needs: Vec<_> = open.iter().map(|(registration, membership)| registration.as_open(*membership)).collect();
        let job = match merge::job_change(&needs, can_join) {
            JobChange::Stop => return None,
            JobChange::Keep => running?.job,
            JobChange::Start { force, resume } => {
                for (registration, _) in &mut open {
                    let is_blocked = registration.report.phase.is_stuck();
                    registration.state.earlier_block = is_blocked.then(|| registration.report.clone());
                    if !is_blocked {
                        registration.report = starting.clone();
                    }
                }
                let is_recheck = open.iter().all(|(registration, _)| registration.state.is_being_rechecked());
                (self.start_job)(starting.clone(), merged, JobStart { force, resume, is_recheck })
            }
        };
        let members = open.iter().map(|(each, _)| (each.request.uid.to_owned(), each.request.generation)).collect();
        Some(RunningJob { job, members })
    }

    fn recheck_if_due(&mut self, registration: &mut Registration, crd: Option<&History>) {
        if let Some(interval) = self.recheck
            && crd.is_some_and(|history| state::can_go_stale(registration.request, &history.crd))
        {
            let due = registration.state.recheck_if_due(interval, self.now);
            self.next_recheck = self.next_recheck.into_iter().chain(due).min();
        }
    }
}

impl Registration<'_> {
    /// Takes in the job's progress, if the job works for this request.
    fn follow(&mut self, running: Option<&RunningJob>) -> Membership {
        let Some((running, generation)) = running.and_then(|it| Some((it, *it.members.get(self.request.uid)?))) else {
            return Membership::Newcomer;
        };
        if generation != self.request.generation || !self.may_work {
            return Membership::Outdated;
        }
        self.report = self.state.update_from(self.request, &running.job);
        // Once it has a result, the job has nothing more to give, should that result turn out to be void.
        if self.state.is_open() { Membership::Member } else { Membership::Outdated }
    }

    fn as_open(&self, membership: Membership) -> OpenRequest {
        let (forces_pass, checkpoint) = (self.state.forces_pass(self.request), self.state.checkpoint.clone());
        OpenRequest { membership, forces_pass, checkpoint }
    }
}

#[cfg(test)]
mod tests;
