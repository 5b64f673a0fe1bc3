//! The work on one resource: a migration, tried again with backoff for as long as it is blocked.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Context;
use super::merge::MergedRequest;
use super::outcome::JobOutcome;
use super::retry::{self, FinishedAttempt, Retry};
use crate::api::{Checkpoint, CrdRevision, Phase, Reason, Report};
use crate::check::removal::Removal;
use crate::cluster::{crds, discovery};
use crate::migrate::{MigrationOutcome, Options, Progress, Reporter};
use crate::model::text::printable;
use crate::model::{History, Obstacle, StaleObjects, Target, target};
use crate::survey::Removals;

/// How often mere counts are worth a status write.
const COUNTS_EVERY: Duration = Duration::from_secs(2);
/// Of a request that something else holds. They span about four minutes.
const FRESH_RETRIES: u32 = 6;
const WATCH_LAG: Duration = Duration::from_secs(30);

pub struct JobState {
    pub report: Report,
    pub checkpoint: Option<Checkpoint>,
    /// It stays in place through a retry, so that the conditions do not flap.
    pub outcome: Option<JobOutcome>,
    pub next_attempt: Option<Time>,
    /// When the present wait ends, and how many objects the pass has before it, where that is known.
    pub waiting_until: Option<Time>,
    pub total_objects: Option<u64>,
}

impl JobState {
    pub fn new(report: Report, checkpoint: Option<Checkpoint>) -> Self {
        Self { report, checkpoint, outcome: None, next_attempt: None, waiting_until: None, total_objects: None }
    }
}

/// How a job begins.
pub struct JobStart {
    pub force: bool,
    pub resume: Option<Checkpoint>,
    /// Every request that it serves is Ready, and is only being checked again.
    pub is_recheck: bool,
}

/// Dropping it stops the work.
pub struct Job {
    pub request: MergedRequest,
    pub state: watch::Receiver<JobState>,
    pub _task: Option<AbortOnDropHandle<()>>,
}

impl Job {
    pub fn start(
        context: &Arc<Context>,
        wake: &Arc<Notify>,
        report: Report,
        request: MergedRequest,
        JobStart { force, resume, is_recheck }: JobStart,
    ) -> Self {
        let options = Options {
            dry_run: request.dry_run,
            force,
            retire: request.retire.clone(),
            accepted: request.accepted.clone(),
            store: context.store.clone(),
            soak: if request.soaks { context.soak } else { Duration::ZERO },
            ..Options::default()
        };
        let name = report.name.clone();
        let (sender, state) = watch::channel(JobState::new(report, resume));
        let worker = Worker { context: context.clone(), wake: wake.clone(), name, options, state: sender };
        Self { request, state, _task: Some(AbortOnDropHandle::new(tokio::task::spawn_local(worker.run(is_recheck)))) }
    }
}

struct Worker {
    context: Arc<Context>,
    wake: Arc<Notify>,
    name: String,
    options: Options,
    state: watch::Sender<JobState>,
}

impl Worker {
    async fn run(mut self, is_recheck: bool) {
        let mut earlier = 0;
        loop {
            let (migration, busy) = self.attempt().await;
            let (revision, mut removals) = (migration.crd.clone(), Removals::new());
            let mut pass_ended = Instant::now();
            if migration.report.phase == Phase::Current {
                self.options.force = false;
                if let Some(revision) = &revision
                    && !self.options.dry_run
                {
                    self.wait_for_watch(revision).await;
                    let has_written = migration.report.objects.migrated > 0;
                    self.context.versions.after_pass(&self.name, has_written);
                    pass_ended = Instant::now();
                    if migration.report_for(&self.options.retire).phase == Phase::Current {
                        removals = self.removals(is_recheck && earlier == 0 && !has_written, earlier).await;
                    }
                }
            }
            let outcome = JobOutcome { migration, pass_ended, removals };
            let (retire, stale) = (&self.options.retire, &outcome.migration.stale);
            let report = outcome.report_for(retire);
            log(&report);
            let retry = retry::decide(&FinishedAttempt { report: &report, retire, stale, busy, earlier });
            let pause = if let Retry::After(pause) = retry { Some(pause) } else { None };
            self.update(|state| (state.outcome, state.next_attempt) = (Some(outcome), pause.and_then(time_after)));
            if retry == Retry::Never {
                return;
            }

            tokio::select! {
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => earlier += 1,
                () = self.wait_for_change(revision.as_ref()) => {
                    earlier = 0;
                    self.update(|state| {
                        (state.outcome, state.next_attempt) = (None, None);
                        state.report.enter(Phase::Pending, Reason::NeedsMigration, "the CRD changed: starting again");
                    });
                }
            }
        }
    }

    /// What else needs the versions to retire. That takes a sweep of the whole cluster, so the last one's answer stands if it
    /// only confirms a Ready request, or a block that has lasted.
    async fn removals(&self, is_recheck: bool, earlier_attempts: u32) -> Removals {
        let Context { engine, versions, recheck, .. } = &*self.context;
        let Some(History { crd, .. }) = engine.catalog.get(&self.name) else { return Removals::new() };
        let retired: Vec<_> = self.options.retire.iter().filter(|version| crd.version(version).is_some()).collect();
        if retired.is_empty() {
            return Removals::new();
        }
        if let Some(last) = versions.last_answer(&crd) {
            let is_held = retired.iter().any(|version| last.get(*version).is_some_and(|it| !it.holds.is_empty()));
            let has_lasted = earlier_attempts > FRESH_RETRIES && recheck.is_some();
            if (is_held && has_lasted) || (!is_held && is_recheck) {
                return last;
            }
        }
        self.update(|state| {
            state.report.enter(Phase::Running, Reason::Migrating, "looking for what else needs the old version")
        });
        versions.sweep().await;
        versions.last_answer(&crd).unwrap_or_else(|| {
            let changed = Obstacle::new(Reason::CrdUnstable, "the CRD changed while its dependents were looked at");
            retired.into_iter().map(|version| (version.clone(), Removal::held_by(changed.clone()))).collect()
        })
    }

    /// Until the watch shows the trim, the scheduler would take the CRD to need another pass.
    async fn wait_for_watch(&self, revision: &CrdRevision) {
        let is_trimmed_or_changed = |seen: Option<&History>| {
            seen.is_none_or(|seen| !seen.crd.needs_migration() || !seen.is_steady_since(revision))
        };
        let _ = timeout(WATCH_LAG, self.context.engine.catalog.until(&self.name, is_trimmed_or_changed)).await;
    }

    async fn wait_for_change(&self, revision: Option<&CrdRevision>) {
        let has_changed =
            |seen: Option<&History>| seen.zip(revision).is_some_and(|(seen, revision)| !seen.is_steady_since(revision));
        // The pause is for a watch that is behind, which would make the CRD look changed again and again.
        tokio::join!(self.context.engine.catalog.until(&self.name, has_changed), sleep(Duration::from_secs(1)));
    }

    /// Also returns how long objects were worked on.
    async fn attempt(&self) -> (MigrationOutcome, Duration) {
        let target = match self.target().await {
            Ok(Some(target)) => target,
            missing => {
                let mut report = Report { name: self.name.clone(), ..Report::default() };
                report.enter(
                    Phase::Pending,
                    Reason::NoMatch,
                    format!("waiting for a CRD named {} to be installed", self.name),
                );
                missing.err().into_iter().for_each(|obstacle| obstacle.mark(&mut report));
                return (
                    MigrationOutcome { report, stale: StaleObjects::default(), crd: None, successor: None },
                    Duration::ZERO,
                );
            }
        };
        let options = Options { resume: self.state.borrow().checkpoint.clone(), ..self.options.clone() };
        let reporter = Reporter::default();
        let mut progress = reporter.subscribe();
        let mut migration = std::pin::pin!(self.context.engine.migrate(&target, &options, &reporter));
        let mut published = LastPublished { progress: Progress::default(), at: Instant::now(), running_since: None };
        let outcome = loop {
            tokio::select! {
                outcome = &mut migration => break outcome,
                Ok(()) = progress.changed() => self.publish(&progress.borrow_and_update(), &mut published),
            }
        };
        self.publish(&reporter.borrow(), &mut published);
        (outcome, published.running_since.map(|since| since.elapsed()).unwrap_or_default())
    }

    async fn target(&self) -> Result<Option<Target>, Obstacle> {
        let engine = &self.context.engine;
        if let Some(history) = engine.catalog.get(&self.name) {
            return Ok(Some(Target::Custom(history.crd)));
        }
        let group = target::group_of(&self.name);
        let found = discovery::discover(&engine.cluster, |candidate| candidate == group).await?.resources;
        let Some(resource) = found.into_iter().find(|resource| resource.name() == self.name) else { return Ok(None) };
        // A CRD that the watch has not shown yet must not be rewritten without its checks.
        let is_custom = crds::read(&engine.cluster, crds::one(&self.name)).await?.is_some();
        Ok((!is_custom).then_some(Target::BuiltIn(resource)))
    }

    fn publish(&self, progress: &Progress, published: &mut LastPublished) {
        self.context.health.metrics.count(&self.name, &published.progress, progress);
        let (report, is_news) = (&progress.report, published.is_news(progress));
        let has_new_checkpoint = self.state.borrow().checkpoint != progress.checkpoint;
        if !published.update(progress, has_new_checkpoint, Instant::now()) {
            return;
        }

        // How it ended is told by the outcome alone, which is not Current before the versions to retire are judged.
        let mut report = Some(report.clone()).filter(|report| matches!(report.phase, Phase::Waiting | Phase::Running));
        let until = progress.until.and_then(|until| time_after(until.saturating_duration_since(published.at)));
        if let Some(report) = &mut report {
            if let Some((Time(end), why)) = until.as_ref().zip(report.message.as_mut()) {
                *why = format!("waiting until {end:.0}: {why}");
            }
            if is_news && self.state.borrow().outcome.is_none() {
                log(report);
            }
        }
        self.update(|state| {
            state.checkpoint.clone_from(&progress.checkpoint);
            (state.waiting_until, state.total_objects) = (until, progress.total);
            report.into_iter().for_each(|report| state.report = report);
        });
    }

    fn update(&self, change: impl FnOnce(&mut JobState)) {
        self.state.send_modify(change);
        self.wake.notify_one();
    }
}

/// What was last passed on of a migration's progress.
struct LastPublished {
    progress: Progress,
    at: Instant,
    running_since: Option<Instant>,
}

impl LastPublished {
    fn is_news(&self, progress: &Progress) -> bool {
        let (last, report) = (&self.progress, &progress.report);
        (report.phase, &report.message, progress.until) != (last.report.phase, &last.report.message, last.until)
    }

    /// Notes the progress, and returns whether it is worth a status write.
    fn update(&mut self, progress: &Progress, has_new_checkpoint: bool, now: Instant) -> bool {
        let phase = progress.report.phase;
        // While it waits, no later change would bring along what was saved meanwhile.
        let is_due =
            self.is_news(progress) || phase == Phase::Waiting || has_new_checkpoint || now >= self.at + COUNTS_EVERY;
        let Progress { done, trims, values_lost, until, .. } = *progress;
        let report = Report { phase, message: progress.report.message.clone(), ..Report::default() };
        self.progress = Progress { report, done, trims, values_lost, until, ..Progress::default() };
        if is_due {
            self.at = now;
        }
        if phase == Phase::Running {
            self.running_since.get_or_insert(now);
        }
        is_due
    }
}

/// Rounded up to the whole second that the API stores.
pub fn time_after(pause: Duration) -> Option<Time> {
    Timestamp::from_second(Timestamp::now().checked_add(pause).ok()?.as_second() + 1).ok().map(Time)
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
    if matches!(phase, Phase::Waiting | Phase::Running) {
        return;
    }
    for warning in &report.warnings {
        tracing::warn!(%resource, reason = %warning.reason, "{}", printable(&warning.message));
    }
    if let Some(saved) = &report.saved_values {
        tracing::info!(%resource, objects = saved.objects, restore = %saved.restore, "values are saved in {}", saved.place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_alone_are_published_only_now_and_then() {
        let start = Instant::now();
        let mut last = LastPublished { progress: Progress::default(), at: start, running_since: None };
        for (second, phase, has_new_checkpoint, is_published) in [
            (0, Phase::Waiting, false, true),
            (0, Phase::Waiting, false, true),
            (1, Phase::Running, false, true),
            (2, Phase::Running, false, false),
            (2, Phase::Running, true, true),
            (4, Phase::Running, false, true),
        ] {
            let progress = Progress { report: Report { phase, ..Report::default() }, ..Progress::default() };
            let now = start + Duration::from_secs(second);
            assert_eq!(last.update(&progress, has_new_checkpoint, now), is_published, "{phase} at {second}");
        }
        assert_eq!(last.running_since, Some(start + Duration::from_secs(1)));
    }
}
