//! Keeps the answer to "which old versions could be dropped today, and what holds the others?".
//!
//! A sweep reads every CRD that has such a version, and what may depend on it. It runs at full speed when a CRD has changed
//! or a request waits for it, and otherwise slowly in the background.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::Context;
use super::mixed_repair::{MixedRepair, PendingRepair};
use super::scope::{self, Scope};
use crate::api::Reason;
use crate::check::removal::Removal;
use crate::cluster::{Cluster, Crds};
use crate::migrate::owner_usage;
use crate::model::text::printable;
use crate::model::{Crd, Obstacle};
use crate::survey::{RemovalSurvey, Removals};

/// In the background. With the default `--recheck`, that is a request every two seconds.
const REQUESTS_A_PERIOD: u32 = 150;
const DEFAULT_PERIOD: Duration = Duration::from_secs(300);
/// After a sweep at full speed, the next one waits for this many times as long as it took.
const REST: u32 = 3;
const LEAST_REST: Duration = Duration::from_millis(500);
const AFTER_ERROR: Duration = Duration::from_secs(10);
const SCANS_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct VersionTracker {
    tracked: watch::Sender<Tracked>,
    /// Someone waits for a sweep that begins no earlier than this.
    wanted: watch::Sender<Option<Instant>>,
}

#[derive(Default)]
pub struct Tracked {
    /// When the last complete sweep began.
    started: Option<Instant>,
    /// By name, each with the CRD as that sweep had it.
    answers: BTreeMap<String, (Arc<Crd>, Removals)>,
    repairs: BTreeMap<String, MixedRepair>,
}

impl Tracked {
    fn answer(&self, crd: &Crd) -> Option<&Removals> {
        let (then, removals) = self.answers.get(&crd.name)?;
        let stores_alike = || crd.other_versions().all(|it| crd.may_store(&it.name) == then.may_store(&it.name));
        (then.uid == crd.uid && then.encoding == crd.encoding && stores_alike()).then_some(removals)
    }

    /// `None` until a sweep has seen the CRD as it is.
    fn removal(&self, crd: &Crd, version: &str, scope: &Scope) -> Option<Removal> {
        let out_of_scope = || (!scope.reaches(&crd.group)).then(|| Removal::held_by(scope::out_of_scope(&crd.group)));
        out_of_scope().or_else(|| Removal::of_stored(crd, version)).or_else(|| self.answer(crd)?.get(version).cloned())
    }

    pub fn pending_repairs(&self) -> BTreeMap<String, PendingRepair> {
        self.repairs.iter().filter_map(|(name, repair)| Some((name.clone(), repair.pending.clone()?))).collect()
    }
}

impl VersionTracker {
    pub(super) fn subscribe(&self) -> watch::Receiver<Tracked> {
        self.tracked.subscribe()
    }

    /// By the last sweep, if that has seen the CRD as it is.
    pub(super) fn last_answer(&self, crd: &Crd) -> Option<Removals> {
        self.tracked.borrow().answer(crd).cloned()
    }

    /// Waits for a sweep that begins after this call.
    pub(super) async fn sweep(&self) {
        let now = Some(Instant::now());
        self.wanted.send_replace(now);
        // We hold the sender, so the channel cannot close.
        let _ = self.subscribe().wait_for(|tracked| tracked.started >= now).await;
    }

    /// Takes in that a pass over this CRD has ended well, and whether it wrote any object.
    pub(super) fn after_pass(&self, name: &str, has_written: bool) {
        let now = Instant::now();
        let was_pending = self.tracked.send_if_modified(|tracked| {
            let repair = tracked.repairs.get_mut(name).filter(|repair| repair.pending.is_some());
            repair.map(|repair| repair.repaired(now)).is_some()
        });
        if has_written || was_pending {
            self.wanted.send_replace(Some(now));
        }
    }

    /// For a replica that no longer leads.
    pub(super) fn clear(&self) {
        self.tracked.send_replace(Tracked::default());
    }
}

pub async fn run(context: &Context) -> Infallible {
    tokio::select! {
        never = keep_sweeping(context) => never,
        never = keep_metrics(context) => never,
    }
}

async fn keep_sweeping(context: &Context) -> Infallible {
    let (cluster, mut rested) = (&context.engine.cluster, Instant::now());
    loop {
        let in_background = async {
            let Some(period) = context.recheck else { return pending().await };
            let last = context.versions.tracked.borrow().started.unwrap_or(rested);
            sleep_until(rested.max(last + period)).await;
            sweep(context, &cluster.slowed(period / REQUESTS_A_PERIOD)).await
        };
        let ending = tokio::select! {
            ending = in_background => ending,
            () = needs_sweep(context) => {
                sleep_until(rested).await;
                let started = Instant::now();
                let ending = sweep(context, cluster).await;
                rested = Instant::now() + LEAST_REST.max(REST * started.elapsed());
                ending
            }
        };
        if let Err(Obstacle { reason, message, .. }) = ending {
            tracing::warn!(%reason, cause = printable(&message), "which versions can go is not known; trying again");
            rested = Instant::now() + AFTER_ERROR;
        }
    }
}

async fn needs_sweep(context: &Context) {
    let VersionTracker { tracked, wanted } = &context.versions;
    let (mut catalog, mut wanted) = (context.engine.catalog.subscribe(), wanted.subscribe());
    let has_unseen = |crds: &Crds| to_sweep(crds, &context.scope).any(|crd| tracked.borrow().answer(crd).is_none());
    tokio::select! {
        Ok(_) = catalog.wait_for(has_unseen) => {}
        _ = wanted.wait_for(|wanted| *wanted > tracked.borrow().started) => {}
    }
}

/// A version at which objects may be stored cannot go, whatever else holds it.
fn to_sweep<'a>(crds: &'a Crds, scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Crd>> {
    let has_candidate = |crd: &Crd| crd.other_versions().any(|version| !crd.may_store(&version.name));
    crds.values()
        .map(|history| &history.crd)
        .filter(move |crd| crd.is_established() && scope.reaches(&crd.group) && has_candidate(crd))
}

async fn sweep(context: &Context, cluster: &Cluster) -> Result<(), Obstacle> {
    let (engine, started) = (&context.engine, Instant::now());
    let crds: Vec<_> = to_sweep(&engine.catalog.subscribe().borrow(), &context.scope).cloned().collect();
    let scan = async |crd: &Arc<Crd>| {
        let usage = owner_usage(cluster, crd, &[].into(), &AtomicU64::new(0)).await;
        if let Ok(usage) = &usage {
            note_mixed_owners(context, &crd.name, (usage.mixed.count > 0).then(|| usage.mixed.describe()), started);
        }
        usage
    };
    let usages: Vec<_> = stream::iter(&crds).map(scan).buffered(SCANS_AT_ONCE).collect().await;

    let (all, has_group) = (engine.catalog.all(), |group: &str| context.scope.reaches(group));
    let all_crds = &Vec::from_iter(all.iter().map(Arc::as_ref));
    let survey = RemovalSurvey { cluster, servers: &engine.servers, all_crds, has_group: &has_group };
    let removals = survey.run(&Vec::from_iter(crds.iter().map(Arc::as_ref).zip(&usages))).await?;
    context.versions.tracked.send_modify(|tracked| {
        tracked.started = Some(started);
        let answer = |(crd, mut removals): (Arc<Crd>, Removals)| {
            if tracked.repairs.get(&crd.name).is_some_and(|repair| repair.is_unproven(started, period(context))) {
                let by_owners = |removal: &Removal| removal.holds.iter().any(|hold| hold.reason == Reason::StaleOwners);
                removals.extend(tracked.answer(&crd).cloned().into_iter().flatten().filter(|(_, it)| by_owners(it)));
            }
            (crd.name.clone(), (crd, removals))
        };
        tracked.answers = crds.into_iter().zip(removals).map(answer).collect();
        tracked.repairs.retain(|name, repair| tracked.answers.contains_key(name) && *repair != MixedRepair::default());
    });
    Ok(())
}

fn period(context: &Context) -> Duration {
    context.recheck.unwrap_or(DEFAULT_PERIOD)
}

fn note_mixed_owners(context: &Context, name: &str, found: Option<String>, started: Instant) {
    context.versions.tracked.send_if_modified(|tracked| {
        let repair = tracked.repairs.entry(name.to_owned()).or_default();
        let before = repair.pending.clone();
        repair.observe(found, started, Instant::now(), period(context));
        if let (None, Some(pending)) = (&before, &repair.pending) {
            tracing::warn!(resource = name, "{}", printable(&pending.description));
        }
        before != repair.pending
    });
}

async fn keep_metrics(context: &Context) -> Infallible {
    let (mut catalog, mut tracked) = (context.engine.catalog.subscribe(), context.versions.subscribe());
    loop {
        {
            let (crds, tracked) = (catalog.borrow_and_update(), tracked.borrow_and_update());
            let versions =
                crds.values().flat_map(|history| history.crd.other_versions().map(|version| (&*history.crd, version)));
            let known = versions
                .filter_map(|(crd, it)| Some((&*crd.name, it, tracked.removal(crd, &it.name, &context.scope)?)));
            context.health.metrics.set_versions(known);
        }
        sleep(LEAST_REST).await;
        tokio::select! {
            Ok(()) = catalog.changed() => {}
            _ = tracked.changed() => {}
        }
    }
}
