//! The work on one resource: a migration, tried again with backoff for as long as it is blocked.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Context;
use super::claims::Wish;
use crate::api::{Checkpoint, Phase, Reason, Report};
use crate::cluster::{crds, discovery};
use crate::migrate::{Options, Outcome, Progress, Reporter};
use crate::model::crd::History;
use crate::model::remedy::Blocker;
use crate::model::retire::{self, Holders};
use crate::model::target::{self, Target};
use crate::model::text::printable;

const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// How often mere counts are worth a status write.
const COUNTS_EVERY: Duration = Duration::from_secs(2);
const WATCH_LAG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct State {
    pub report: Report,
    pub checkpoint: Option<Checkpoint>,
    /// It stays in place through a retry, so that the conditions do not flap.
    pub outcome: Option<Outcome>,
}

/// Dropping it stops the work.
pub struct Job {
    pub wish: Wish,
    pub state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl Job {
    pub fn start(
        context: &Arc<Context>,
        wake: &Arc<Notify>,
        report: Report,
        wish: Wish,
        force: bool,
        resume: Option<Checkpoint>,
    ) -> Self {
        let options = Options {
            dry_run: wish.dry_run,
            force,
            retire: wish.retire.clone(),
            accepted: wish.accepted.clone(),
            soak: if wish.is_automatic { context.soak } else { Duration::ZERO },
            ..Options::default()
        };
        let name = report.name.clone();
        let (sender, state) = watch::channel(State { report, checkpoint: resume, outcome: None });
        let worker = Worker { context: context.clone(), wake: wake.clone(), name, options, state: sender };
        Self { wish, state, _task: AbortOnDropHandle::new(tokio::task::spawn_local(worker.run())) }
    }
}

struct Worker {
    context: Arc<Context>,
    wake: Arc<Notify>,
    name: String,
    options: Options,
    state: watch::Sender<State>,
}

impl Worker {
    async fn run(mut self) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let (outcome, busy) = self.attempt().await;
            let mut verdict = outcome.report.clone();
            retire::judge(&mut verdict, &self.options.retire, &outcome.holders);
            log(&verdict);
            let revision = outcome.crd.clone();
            let is_steady = |seen: Option<&History>| {
                seen.zip(revision.as_ref()).is_none_or(|(seen, revision)| seen.is_steady_since(revision))
            };
            let catalog = &self.context.engine.catalog;
            if let Some(revision) = revision.as_ref().filter(|_| outcome.report.phase == Phase::Current) {
                // Until the watch shows the trim, the scheduler would take the CRD to need another pass.
                let is_trimmed = |seen: Option<&History>| {
                    seen.is_none_or(|seen| seen.crd.uid == revision.uid && !seen.crd.needs_migration())
                };
                let _ =
                    timeout(WATCH_LAG, catalog.until(&self.name, |seen| is_trimmed(seen) || !is_steady(seen))).await;
            }
            self.options.force &= outcome.report.phase != Phase::Current;
            // Only a change of the CRD can help one whose only trouble is its storage version.
            let is_held = self.options.retire.iter().any(|version| {
                Some(version) != verdict.storage_version.as_ref() && outcome.holders.of(version).is_some()
            });
            let awaits_crd = verdict.reason == Some(Reason::StillStorageVersion) && !is_held;
            self.update(|state| state.outcome = Some(outcome));
            // A CRD's arrival is watched, but not a built-in's, whose discovery may only have failed for a moment.
            let group = target::group_of(&self.name);
            let may_be_built_in =
                verdict.reason == Some(Reason::NoMatch) && (!group.contains('.') || group.ends_with(".k8s.io"));
            if !verdict.phase.is_stuck() && !may_be_built_in {
                return;
            }

            // A resource that stays blocked keeps the API server busy for a third of the time at most.
            let pause = backoff.max(busy * 2);
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
            tokio::select! {
                () = sleep(pause), if !awaits_crd => {}
                // The second is for a watch that is behind, which would make it look changed again and again.
                _ = futures::future::join(catalog.until(&self.name, |seen| !is_steady(seen)), sleep(Duration::from_secs(1))) => {
                    backoff = FIRST_BACKOFF;
                    self.update(|state| {
                        state.outcome = None;
                        state.report.enter(Phase::Pending, Reason::NeedsMigration, "the CRD changed: starting again");
                    });
                }
            }
        }
    }

    /// Also returns how long objects were worked on.
    async fn attempt(&self) -> (Outcome, Duration) {
        let target = match self.target().await {
            Ok(Some(target)) => target,
            missing => {
                let mut report = Report { name: self.name.clone(), ..Report::default() };
                report.enter(
                    Phase::Pending,
                    Reason::NoMatch,
                    format!("waiting for a CRD named {} to be installed", self.name),
                );
                missing.err().into_iter().for_each(|blocker| blocker.mark(&mut report));
                return (Outcome { report, holders: Holders::default(), crd: None }, Duration::ZERO);
            }
        };
        let options = Options { resume: self.state.borrow().checkpoint.clone(), ..self.options.clone() };
        let reporter = Reporter::default();
        let mut progress = reporter.subscribe();
        let mut migration = std::pin::pin!(self.context.engine.migrate(&target, &options, &reporter));
        let mut relay = Relay { counted: Progress::default(), at: Instant::now(), running_since: None };
        let outcome = loop {
            tokio::select! {
                outcome = &mut migration => break outcome,
                Ok(()) = progress.changed() => self.relay(&progress.borrow_and_update(), &mut relay),
            }
        };
        self.relay(&reporter.borrow(), &mut relay);
        (outcome, relay.running_since.map(|since| since.elapsed()).unwrap_or_default())
    }

    async fn target(&self) -> Result<Option<Target>, Blocker> {
        let engine = &self.context.engine;
        if let Some(history) = engine.catalog.get(&self.name) {
            return Ok(Some(Target::Custom(history.crd)));
        }
        let group = target::group_of(&self.name);
        let found = discovery::built_ins(&engine.cluster, |candidate| candidate == group).await?;
        let Some(resource) = found.into_iter().find(|resource| resource.name() == self.name) else { return Ok(None) };
        // A CRD that the watch has not shown yet must not be rewritten without its checks.
        let is_custom = crds::read(&engine.cluster, crds::one(&self.name)).await?.is_some();
        Ok((!is_custom).then_some(Target::BuiltIn(resource)))
    }

    fn relay(&self, progress: &Progress, relay: &mut Relay) {
        self.context.health.metrics.count(&relay.counted, progress);
        (relay.counted.done, relay.counted.trims) = (progress.done, progress.trims);
        let report = &progress.report;
        let is_news = report.phase != relay.counted.report.phase
            || report.message != relay.counted.report.message
            || progress.until != relay.counted.until;
        if !is_news && self.state.borrow().checkpoint == progress.checkpoint && relay.at.elapsed() < COUNTS_EVERY {
            return;
        }
        relay.at = Instant::now();
        (relay.counted.report.phase, relay.counted.report.message, relay.counted.until) =
            (report.phase, report.message.clone(), progress.until);
        if report.phase == Phase::Running {
            relay.running_since.get_or_insert(relay.at);
        }

        // How it ended is told by the outcome alone, which is not Current before the versions to retire are judged.
        let mut report = Some(report.clone()).filter(|report| matches!(report.phase, Phase::Waiting | Phase::Running));
        if let Some(report) = &mut report {
            if let Some((until, why)) = progress.until.zip(report.message.as_mut()) {
                let end = jiff::Timestamp::now()
                    .saturating_add(until.saturating_duration_since(relay.at))
                    .unwrap_or_default();
                *why = format!("waiting until {end:.0}: {why}");
            }
            if is_news && self.state.borrow().outcome.is_none() {
                log(report);
            }
        }
        self.update(|state| {
            state.checkpoint.clone_from(&progress.checkpoint);
            report.into_iter().for_each(|report| state.report = report);
        });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        self.wake.notify_one();
    }
}

/// What was last passed on of a migration's progress.
struct Relay {
    counted: Progress,
    at: Instant,
    running_since: Option<Instant>,
}

fn log(report: &Report) {
    let (resource, phase, objects) = (&report.name, report.phase, report.objects);
    let reason = report.reason.unwrap_or(Reason::Migrated);
    let message = printable(report.message.as_deref().unwrap_or("every object is at the storage version"));
    if phase.is_stuck() {
        tracing::warn!(%resource, %phase, %reason, objects.migrated, objects.failed, "{message}");
    } else {
        tracing::info!(%resource, %phase, %reason, objects.migrated, "{message}");
    }
    for warning in report.warnings.iter().filter(|_| !matches!(phase, Phase::Waiting | Phase::Running)) {
        tracing::warn!(%resource, reason = %warning.reason, "{}", printable(&warning.message));
    }
}
