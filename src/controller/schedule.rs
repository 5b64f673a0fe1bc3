//! Keeps one job running for each resource that some request is not done with, and works out every request's status.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::claims::{self, Claim, Wish};
use super::job::Job;
use super::memory::Memory;
use super::publish::Board;
use super::requests::Requests;
use super::{Context, status};
use crate::api::{Phase, Reason, Report, ResourceStatus};
use crate::cluster::Crds;
use crate::model::crd::History;

/// Changes that come together are handled together. It also bounds the rate of status writes.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

pub async fn run(context: &Arc<Context>, mut requests: Requests, board: &Board) {
    let mut catalog = context.engine.catalog.subscribe();
    let mut scheduler = Scheduler { context, wake: Arc::default(), memory: HashMap::new(), shifts: HashMap::new() };
    loop {
        {
            let (all, crds) = (requests.snapshot(), catalog.borrow_and_update());
            let claims = Claim::all(&all, &crds);
            let mut entries = scheduler.round(&claims, &crds);
            let stuck = entries.values().flatten().filter(|entry| entry.report.phase.is_stuck());
            let blocked: BTreeMap<_, _> =
                stuck.filter_map(|entry| Some((&entry.report.name, entry.report.reason?))).collect();
            context.health.metrics.set_blocked(blocked.into_values());
            board.post(claims.iter().map(|claim| {
                let previous = board.get(claim.uid).or_else(|| claim.request.status.clone());
                let entries = entries.remove(claim.uid).unwrap_or_default();
                (claim.request, status::compose(claim, entries, &crds, previous.as_ref(), jiff::Timestamp::now()))
            }));
        }
        tokio::time::sleep(BETWEEN_ROUNDS).await;
        tokio::select! {
            () = requests.changed() => {}
            Ok(()) = catalog.changed() => {}
            () = scheduler.wake.notified() => {}
        }
    }
}

struct Scheduler<'a> {
    context: &'a Arc<Context>,
    wake: Arc<Notify>,
    /// By request's uid and resource. The status is only its copy for the next leader: it is capped, and it lags.
    memory: HashMap<(String, String), Memory>,
    /// By resource, and whether it is a dry run.
    shifts: HashMap<(String, bool), Shift>,
}

/// A job, and the generation of each request that it works for.
struct Shift {
    job: Job,
    members: BTreeMap<String, i64>,
}

impl Scheduler<'_> {
    /// Returns each request's entries, by its uid. Jobs and memories that nothing claims any more are dropped.
    fn round<'c>(&mut self, claims: &'c [Claim<'c>], crds: &Crds) -> HashMap<&'c str, Vec<ResourceStatus>> {
        let (mut memories, mut shifts) = (std::mem::take(&mut self.memory), std::mem::take(&mut self.shifts));
        let mut entries: HashMap<_, Vec<_>> = HashMap::new();
        for (resource, covering) in claims::by_resource(claims) {
            let history = crds.get(resource);
            let crd = history.map(|history| &*history.crd);
            let mut waiting =
                crd.map_or_else(|| Report { name: resource.to_owned(), ..Report::default() }, |crd| crd.report());
            waiting.enter(Phase::Pending, Reason::NeedsMigration, "starting");

            for dry_run in [false, true] {
                let mut seats: Vec<Seat> = Vec::new();
                for claim in covering.iter().filter(|claim| claim.request.spec.dry_run == dry_run) {
                    let key = (claim.uid.to_owned(), resource.to_owned());
                    let memory = memories.remove(&key).unwrap_or_else(|| Memory::recall(claim, resource));
                    let hold = claim.hold(resource, crd, &covering, &self.context.scope);
                    let mut report = waiting.clone();
                    hold.iter().for_each(|(phase, reason, message)| report.enter(*phase, *reason, message));
                    seats.push(Seat { claim, memory, is_held: hold.is_some(), report });
                }
                let key = (resource.to_owned(), dry_run);
                if let Some(shift) = self.staff(shifts.remove(&key), &mut seats, history, &waiting, dry_run) {
                    self.shifts.insert(key, shift);
                }
                for Seat { claim, memory, report, .. } in seats {
                    entries.entry(claim.uid).or_default().push(memory.entry(report));
                    self.memory.insert((claim.uid.to_owned(), resource.to_owned()), memory);
                }
            }
        }
        entries
    }

    /// Keeps, replaces or ends the job on one resource.
    fn staff(
        &self,
        shift: Option<Shift>,
        seats: &mut [Seat],
        crd: Option<&History>,
        waiting: &Report,
        dry_run: bool,
    ) -> Option<Shift> {
        let active: Vec<&Claim> = seats.iter().filter(|seat| !seat.is_held).map(|seat| seat.claim).collect();
        let wish = Wish::of(&active, crd.is_some(), dry_run);
        let mut shift = shift.filter(|shift| shift.job.wish == wish);
        let mut open = Vec::new();
        for seat in seats {
            let generation = shift.as_ref().and_then(|shift| shift.members.get(seat.claim.uid)).copied();
            let mut is_served = generation == Some(seat.claim.generation) && !seat.is_held;
            if let Some(shift) = shift.as_ref().filter(|_| is_served) {
                seat.report = seat.memory.learn(seat.claim, &shift.job);
                // Should the result be void already, this job has nothing more to give.
                is_served = seat.memory.is_open();
            }
            seat.memory.review(seat.claim, crd);
            if !seat.is_held && seat.memory.is_open() {
                open.push((seat, generation, is_served));
            }
        }
        if open.is_empty() {
            return None;
        }

        // A newcomer can share a pass that is under way, unless it asks for one of its own from the start.
        let can_share =
            shift.as_ref().is_some_and(|shift| shift.job.state.borrow().outcome.is_none()) && wish.is_custom;
        let fits = |(seat, generation, is_served): &(&mut Seat, Option<i64>, bool)| {
            *is_served || (can_share && generation.is_none() && !seat.memory.forces(seat.claim))
        };
        let job = match shift.take().filter(|_| open.iter().all(fits)) {
            Some(shift) => shift.job,
            None => {
                let force = open.iter().any(|(seat, ..)| seat.memory.forces(seat.claim));
                let checkpoints: Option<Vec<_>> =
                    open.iter().map(|(seat, ..)| seat.memory.checkpoint.clone()).collect();
                let resume =
                    checkpoints.and_then(|all| all.into_iter().min_by_key(|checkpoint| checkpoint.objects.migrated));
                open.iter_mut().for_each(|(seat, ..)| seat.report = waiting.clone());
                Job::start(self.context, &self.wake, waiting.clone(), wish, force, resume)
            }
        };
        Some(Shift {
            job,
            members: open.iter().map(|(seat, ..)| (seat.claim.uid.to_owned(), seat.claim.generation)).collect(),
        })
    }
}

/// One request's place at one resource, for the length of a round.
struct Seat<'a> {
    claim: &'a Claim<'a>,
    memory: Memory,
    is_held: bool,
    report: Report,
}
